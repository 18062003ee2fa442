"""The bias that noise in the measured inputs gives the estimates: errors in variables.

Least squares takes the inputs to be exact. It therefore shrinks whatever multiplies a noisy one,
such as an inertia that multiplies an encoder's second derivative, however long the record is.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..mechanism.joints.readings import EFFORT_UNITS
from ..mechanism.mechanism import Mechanism
from . import diagnosis
from .estimator import AbstractEstimator, Solution
from .inputs import following, is_imposed
from .least_squares import prior_rows, sensor_weights
from .noise import noise_level
from .problem import Problem
from .recording import Recording
from .residuals import by_sensor
from .single_shooting.estimator import SingleShooting
from .single_shooting.misfit import RecordMisfit
from .uncertainty import equilibrated_inverse, weighted_rows

_NEGLIGIBLE = 0.2
"""A bias of under so many standard deviations adds less than 2 % to an interval."""

_INERTIAL = (".mass", ".inertia", ".rotor_inertia")
"""A key that contains one of these multiplies an acceleration."""


class Attenuation(NamedTuple):
    """What the inputs' noise does to each coordinate of the unit cube."""

    bias: np.ndarray
    """The size of the shift in the estimate."""
    share: np.ndarray
    """The part of the information about it that is only that noise, from 0 to 1."""


def with_attenuation(
    problem: Problem, estimator: AbstractEstimator, solution: Solution, rng: np.random.Generator
) -> Solution:
    """Widen the intervals by the bias that the inputs' noise causes, and warn if it is large."""
    mechanism = problem.study.mechanism
    if not mechanism.measured_inputs():
        return solution
    is_smooth = isinstance(estimator, SingleShooting) and not mechanism.interfaces()
    bias, share = (_remeasured if is_smooth else _bounded)(problem, solution, rng)
    uncertainty, reported = solution.uncertainty, list(problem.reported)
    if np.any(bias[reported] > _NEGLIGIBLE * uncertainty.deviations[reported]):
        uncertainty = uncertainty.widened(inputs=bias)
    warnings = [*solution.warnings, *diagnosis.about_inputs(problem.reported, share)]
    return solution._replace(uncertainty=uncertainty, warnings=warnings)


def _remeasured(problem: Problem, solution: Solution, rng: np.random.Generator) -> Attenuation:
    """Add as much noise again to the inputs, and see what it does to the normal equations.

    This is the simulation step of SIMEX (Cook and Stefanski 1994),
    doi:10.1080/01621459.1994.10476871, with one Gauss-Newton step in place of a second fit.
    """
    point = solution.point
    weights = sensor_weights(problem, by_sensor(problem, solution.trajectories))
    noisier = problem.with_inputs([_noisier(r, rng) for r in problem.study.recordings])
    before, after = (
        weighted_rows(RecordMisfit(case, solution.horizon, solution.tolerance).rows(point), weights)
        for case in (problem, noisier)
    )
    prior = prior_rows(problem, point).jacobian
    # A prior ten times as wide as the bounds keeps the equations solvable.
    normal, added = prior.T @ prior + 0.01 * np.eye(problem.size), np.zeros((problem.size,) * 2)
    gradient, believable = np.zeros(problem.size), 1.0
    for old, new in zip(before, after, strict=True):
        residuals, jacobian = new.residuals - old.residuals, new.jacobian - old.jacobian
        normal += old.jacobian.T @ old.jacobian
        added += jacobian.T @ jacobian
        gradient += jacobian.T @ residuals
        # A broadband excitation looks like noise, but true noise would have left its residual.
        if (power := residuals @ residuals) > 0:
            believable = min(believable, old.residuals @ old.residuals / power)
    if not np.isfinite(added).all():
        return _bounded(problem, solution, rng)
    inverse = believable * equilibrated_inverse(normal)
    share = np.diag(inverse @ added @ inverse) / np.diag(inverse)
    return Attenuation(np.abs(inverse @ gradient), np.minimum(share, 1.0))


def _noisier(recording: Recording, rng: np.random.Generator) -> Recording:
    """Return a copy in which each input has had its own level of white noise added to it."""
    if recording.unfiltered is not None:
        return dataclasses.replace(recording, unfiltered=_noisier(recording.unfiltered, rng))
    inputs = {
        column: values + rng.normal(0.0, noise_level(values), len(values))
        for column, values in recording.inputs.items()
    }
    return dataclasses.replace(recording, inputs=inputs)


def _bounded(problem: Problem, solution: Solution, rng: np.random.Generator) -> Attenuation:
    """Take each inertial value to be shrunk as by the noisiest motion, if a sensor reads a load.

    This serves where contacts or unknown states keep two runs from being compared.
    """
    study = problem.study
    reads_loads = set(EFFORT_UNITS.values()) & set(study.mechanism.sensor_units().values())
    shares = [
        share
        for recording in (study.recordings if reads_loads else ())
        for share in _noise_shares(study.mechanism, recording, rng)
    ]
    is_inertial = [any(part in key for part in _INERTIAL) for key in problem.unknowns.keys.values()]
    share = max(shares, default=0.0) * np.array(is_inertial)
    return Attenuation(share * problem.unknowns.scaling.sizes(solution.point), share)


def _noise_shares(
    mechanism: Mechanism, recording: Recording, rng: np.random.Generator
) -> Iterator[float]:
    """Yield the noise's part of each motion's mean square acceleration, within any bandwidth."""
    inputs = mechanism.measured_inputs()
    motions = {key: signal for key, (signal, _) in inputs.items() if is_imposed(key)}
    if recording.band is not None:
        bandwidth = float(recording.band.bandwidth)
        cutoffs = {key: min(m.smoothing or np.inf, bandwidth) for key, m in motions.items()}
        mechanism = mechanism.with_values(
            {key: dataclasses.replace(motions[key], smoothing=cutoffs[key]) for key in motions}
        )
    before = following(mechanism, recording).measured_inputs()
    after = following(mechanism, _noisier(recording, rng)).measured_inputs()
    for key in motions:
        # A cubic's second coefficient is half its acceleration at its knot.
        old, new = (signals[key][0].polynomials[:, 1] for signals in (before, after))
        power = np.mean(old**2)
        yield min(float(np.mean((new - old) ** 2) / power), 1.0) if power > 0 else 0.0
