"""The bias that noise in the measured inputs gives the estimates: errors in variables.

Least squares takes the inputs to be exact. It therefore shrinks whatever multiplies a noisy one,
such as an inertia that multiplies an encoder's second derivative, however long the record is.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._fields import Role
from ..mechanism.joints.readings import EFFORT_UNITS
from ..mechanism.mechanism import Mechanism
from ..recordings.inputs import following, is_imposed
from ..recordings.noise import noise_level
from ..recordings.recording import Recording
from .assessment import equilibrated_inverse
from .estimator import Solution
from .single_shooting.misfit import Misfit, weighted_gram
from .single_shooting.stretch import Stretch


class Attenuation(NamedTuple):
    """What the inputs' noise does to each coordinate of the unit cube."""

    bias: np.ndarray
    """The size of the shift in the estimate."""
    share: np.ndarray
    """The part of the information about it that is only that noise, from 0 to 1."""


def attenuation(solution: Solution, rng: np.random.Generator) -> Attenuation:
    """Work out what the noise in the measured inputs does to a solution.

    As much noise again is added to them, to measure its effect on the normal equations. This is
    the simulation step of SIMEX (Cook and Stefanski 1994), doi:10.1080/01621459.1994.10476871, with
    one Gauss-Newton step in place of a second fit.
    """
    problem = solution.problem
    point = solution.point
    if solution.windows or problem.study.mechanism.interfaces():
        return _bounded(solution, rng)
    before = Stretch(problem, solution.horizon, solution.tolerance)
    noisier = problem.with_inputs([_noisier(r, rng) for r in problem.study.recordings])
    after = dataclasses.replace(before, problem=noisier)
    misfit = Misfit.at(before, point, solution.prior).evened(point)
    residuals = before.residuals(point)
    added_residuals = after.residuals(point) - residuals
    columns = np.flatnonzero(misfit.moving)
    jacobian = before.jacobian(point, columns)
    curvature = np.asarray(misfit.linearize_with(point, jacobian).curvature) / 2
    added_jacobian = after.jacobian(point, columns)
    added_jacobian -= jacobian
    if not np.isfinite(added_jacobian).all():
        return _bounded(solution, rng)

    # A broadband excitation looks like noise, but true noise would have left its residual.
    sensors = before.tiling.spread(before.tiling.sensors)
    present = np.bincount(sensors, residuals**2)
    added = np.bincount(sensors, added_residuals**2)
    believable = np.min(present[added > 0] / added[added > 0], initial=1.0)
    weights = believable * before.tiling.spread(misfit.weighing.weights(residuals))
    inverse = equilibrated_inverse(curvature + 0.01 * np.eye(problem.size))
    gains = inverse[:, misfit.moving]
    share = np.diag(gains @ weighted_gram(added_jacobian, weights) @ gains.T) / np.diag(inverse)
    bias = gains @ ((weights * added_residuals) @ added_jacobian)
    return Attenuation(np.abs(bias), np.minimum(share, 1.0))


def _noisier(recording: Recording, rng: np.random.Generator) -> Recording:
    """Return a copy in which each input has had its own level of white noise added to it."""
    if recording.unfiltered is not None:
        return dataclasses.replace(recording, unfiltered=_noisier(recording.unfiltered, rng))
    inputs = {
        column: values + rng.normal(0.0, noise_level(values), len(values))
        for column, values in recording.inputs.items()
    }
    return dataclasses.replace(recording, inputs=inputs)


def _bounded(solution: Solution, rng: np.random.Generator) -> Attenuation:
    """Take each inertial value to be shrunk as by the noisiest motion, if a sensor reads a load.

    This serves where contacts or unknown states keep two runs from being compared.
    """
    problem = solution.problem
    study = problem.study
    reads_loads = set(EFFORT_UNITS.values()) & set(study.mechanism.sensor_units().values())
    shares = []
    if reads_loads:
        for recording in study.recordings:
            shares += _noise_shares(study.mechanism, recording, rng)
    share = max(shares, default=0.0) * problem.has_role(Role.INERTIA)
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
