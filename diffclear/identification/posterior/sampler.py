"""Adds posterior samples to a fit, or a warning that says why it has none."""

import copy
import dataclasses
import importlib
from collections.abc import Iterator
from itertools import compress

import jax
import jax.numpy as jnp
import numpy as np

from ..._errors import ComputationError, InputError, wrong_type
from ...recordings.noise import correlation_length
from ..estimator import AbstractEstimator, Options, Solution
from ..monitor import OutOfTime
from ..points import PointLayout
from ..problem import Problem
from ..residuals import by_sensor
from ..result import FitResult, FitWarning
from ..rig.rig import Rig
from ..synthetic.estimator import SyntheticLikelihood
from ..traced import traced_misfit
from ..verdict import is_sound
from .density import LogDensity
from .samples import EFFECTIVE_DRAWS, R_HAT, Sampling

_FEWEST_DRAWS = 10
"""R-hat cannot be worked out from chains with fewer draws than this."""

_CORRELATED = 1.5
"""So many residuals for each independent one make a white-noise interval a fifth too narrow."""

_NARROWER = 0.7
"""A converged interval with under this share of the fit's width is not so by chance."""

_NO_LIKELIHOOD = "compares statistics of runs, and so has no likelihood of the record to sample."


def check_request(samples: object, estimator: AbstractEstimator | None) -> None:
    """Raise before the fit whatever would stop `samples` from being drawn after it.

    `samples` is the user's unchecked argument, and None asks for no sampling.
    """
    if samples is None:
        return
    if not isinstance(samples, int | np.integer) or samples < _FEWEST_DRAWS:
        accepted = (
            f"the draws of each chain: a whole number of at least {_FEWEST_DRAWS}, such as 500"
        )
        raise wrong_type(samples, "samples", accepted)
    if isinstance(estimator, SyntheticLikelihood):
        problem = f"SyntheticLikelihood {_NO_LIKELIHOOD}"
        raise InputError(f"{problem} Leave out one of the two.", "samples")
    try:
        importlib.import_module("blackjax")
    except ImportError:
        problem = 'needs blackjax. Run: pip install "diffclear[sampling]"'
        raise InputError(problem, "samples") from None


def with_posterior(
    result: FitResult, solution: Solution, options: Options, count: int
) -> FitResult:
    """Return `result` with `count` draws of each chain, or with a warning of why it has none.

    A warning about the samples leaves the fit's estimates usable.
    """
    problem = solution.problem
    sampling = None
    reason = _reason_not_to_sample(result, problem, solution)
    if not reason:
        try:
            sampling = _sample(solution, options, count)
        except OutOfTime:
            reason = "the time limit came first. Raise it."
        except ComputationError as error:
            reason = str(error)
    if sampling is None:
        warnings = [FitWarning("no_posterior", None, f"No samples were drawn: {reason}")]
    else:
        warnings = [*_about_chains(sampling, count), *_about_noise(problem, solution)]
        warnings = warnings or list(_about_widths(result, sampling))
    return dataclasses.replace(result, sampling=sampling, warnings=(*result.warnings, *warnings))


def _reason_not_to_sample(result: FitResult, problem: Problem, solution: Solution) -> str:
    """Return why samples would mean nothing, or an empty string if they can be drawn."""
    instead = "Use the fit's intervals, which allow for the misfit, or model what the rig adds."
    if result.estimator == SyntheticLikelihood.__name__:
        return f"no single run follows this record. The fit {_NO_LIKELIHOOD} {instead}"
    if not is_sound(result.warnings):
        return "the fit itself is in doubt. Deal with its other warnings first."
    if not problem.reported:
        return "only parameters that have bounds are sampled, and this study has none."
    if solution.faults:
        return f"the rig has a fault that only the fit's own model holds. {instead}"
    sensors = by_sensor(problem, solution.trajectories)
    if problem.study.mechanism.interfaces() and any(sensor.exceeds_noise for sensor in sensors):
        return f"the residuals are not noise, and impacts make such a misfit too rough. {instead}"
    return ""


def _sample(solution: Solution, options: Options, count: int) -> Sampling:
    """Draw `count` samples in each chain, from the density around the solution.

    Raises:
        OutOfTime: If the time limit leaves too few draws to judge.
    """
    from . import convergence, nuts  # They need blackjax.

    problem, best = _without_faults(solution)
    monitor = problem.monitor
    monitor.report("preparing to sample", 0.0)
    monitor.check()
    density = _density(problem, best, solution, options)
    tolerance = nuts.smooth_tolerance(density, solution.tolerance, options.rng, monitor)
    chains = nuts.draw(density._at_tolerance(tolerance), count, options.rng, monitor)
    if len(chains[0]) < _FEWEST_DRAWS:
        raise OutOfTime

    statistics = {
        name: np.array([[getattr(draw, name) for draw in chain] for chain in chains])
        for name in nuts.Draw._fields
    }
    positions = statistics.pop("position")
    drawn = jax.device_get(jax.jit(jax.vmap(jax.vmap(density.values)))(positions))
    values = {name: drawn[name] for name in (*problem.reported.values(), *problem.priors)}
    units = problem.units()
    marginals = {name: convergence.marginal(draws, units[name]) for name, draws in values.items()}
    return Sampling(values, statistics, marginals, tolerance)


def _without_faults(solution: Solution) -> tuple[Problem, np.ndarray]:
    """Return the problem with only the values that the fit left free, and its optimum."""
    fitted = solution.problem
    free = set(compress(fitted.unknowns.names, solution.prior.free))
    priors = {key: prior for key, prior in fitted.rig.priors.items() if key in free}
    problem = fitted.on(Rig(fitted.rig.additions, priors, is_timed=fitted.rig.is_timed))
    return problem, solution.point[fitted.unknowns.indices(problem.unknowns.names)]


def _density(
    problem: Problem, best: np.ndarray, solution: Solution, options: Options
) -> LogDensity:
    """Return the density around the `best` point, with the solution's horizon and tolerance."""
    aside = copy.copy(problem)
    aside.monitor = problem.monitor.aside()  # Finding the windows again is no stage of the search.
    misfit = traced_misfit(aside, options._replace(held=dict(enumerate(best))))
    misfit = dataclasses.replace(
        misfit, horizon=np.float64(solution.horizon), tolerance=np.float64(solution.tolerance)
    )
    layout = PointLayout.of(problem, misfit)
    point = np.r_[best, layout.default[problem.size :]]  # The states of any windows come last.
    return LogDensity.around(jax.device_put(misfit), jax.device_put(layout), jnp.asarray(point))


def _about_chains(sampling: Sampling, wanted: int) -> Iterator[FitWarning]:
    """Warn if the chains have not converged, or were stopped short of the `wanted` draws."""
    faults = []
    cures = []
    unsettled = {key: each for key, each in sampling.marginals.items() if not each.has_converged}
    if unsettled:
        name, worst = max(unsettled.items(), key=lambda pair: pair[1].r_hat)
        effective = min(worst.ess_bulk, worst.ess_tail)
        faults.append(
            f"{name} has an R-hat of {worst.r_hat:.3f} and {effective:.0f} effective draws, "
            f"where under {R_HAT} and at least {EFFECTIVE_DRAWS} are needed"
        )
        cures.append("Ask for more samples." if sampling.draws == wanted else "Raise the limit.")
    if sampling.divergences:
        faults.append(f"{sampling.divergences} trajectories diverged")
        cures.append("Fix any value that the data hardly determine, or tighten solver.tolerance.")
    stopped = ""
    if sampling.draws < wanted:
        stopped = f"The time limit stopped each chain at {sampling.draws} of its {wanted} draws. "
    if faults:
        message = f"{stopped}The samples have not converged: {'; '.join(faults)}. {' '.join(cures)}"
        yield FitWarning("posterior_unconverged", None, message)
    elif stopped:
        yield FitWarning("posterior_cut_short", None, f"{stopped}They have converged.")


def _about_noise(problem: Problem, solution: Solution) -> Iterator[FitWarning]:
    """Warn if any sensor's residuals are not the white noise that the density assumes."""
    for sensor in by_sensor(problem, solution.trajectories):
        if len(sensor.values) and (
            sensor.exceeds_noise or correlation_length(sensor.values) > _CORRELATED
        ):
            message = (
                f"The samples assume white noise, and the residual of sensor {sensor.name} is more "
                "than that, so they are too close together. Use the fit's intervals, which allow "
                "for it, or model what is missing."
            )
            yield FitWarning("posterior_too_narrow", None, message)
            return


def _about_widths(result: FitResult, sampling: Sampling) -> Iterator[FitWarning]:
    """Warn of each posterior interval that is much narrower than the fit's.

    The fit widens an interval for errors of the model that could hide in the noise.
    """
    for name, estimate in result.parameters.items():
        if estimate.usable and estimate.interval and name in sampling.marginals:
            share = np.ptp(sampling.marginals[name].interval) / np.ptp(estimate.interval)
            if share < _NARROWER:
                message = (
                    f"The posterior of {name} has {share:.0%} of the width of the fit's interval, "
                    "which also allows for errors of the model that the residuals do not show. "
                    "Quote the fit's."
                )
                yield FitWarning("posterior_narrower", name, message)
