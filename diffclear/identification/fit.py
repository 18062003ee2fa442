"""`fit`: choose an estimator, run it, and judge its solution."""

import dataclasses
import math
from collections.abc import Callable

import jax
import numpy as np
import optax

from .._defaults import TIME_LIMIT
from .._errors import ComputationError, InputError, located, require_signature, require_type
from .._fields import Number
from .._progress import progress_bar
from ..mechanism.beams.mesh import beams
from ..mechanism.joints.wear import RATE_ERROR
from ..simulation.devices import find_device
from ..sweeps.cluster import Client, check_cluster
from . import diagnosis, verdict
from .attenuation import with_attenuation
from .curves import curves
from .descent import Descent
from .estimator import AbstractEstimator, ModelMismatch, Options, Solution
from .findings import differences, remarks
from .law_curves import law_curves
from .monitor import Monitor, OutOfTime
from .multiple_shooting.estimator import MultipleShooting
from .posterior.sampler import check_request, with_posterior
from .problem import Problem
from .profile import profile
from .residuals import by_sensor, sensor_fits
from .result import Curves, Estimate, FitResult, FitWarning
from .single_shooting.estimator import SingleShooting
from .study import Study
from .synthetic.estimator import SyntheticLikelihood
from .tolerances import with_ordinary_tolerances
from .training import Training
from .uncertainty import Uncertainty
from .validation import validate

_CHECKS = "profiles and validation"


def fit(
    study: Study,
    optimizer: optax.GradientTransformation | None = None,
    seed: int = 0,
    *,
    finish: bool = True,
    profiles: bool = False,
    device: str = "cpu",
    progress: bool = True,
    estimator: AbstractEstimator | None = None,
    time_limit: float | None = TIME_LIMIT,
    client: Client | None = None,
    samples: int | None = None,
    checkpoint: Callable[[FitResult], None] | None = None,
) -> FitResult:
    """Find a study's parameters from its recordings. It needs bounds, but no good guess.

    It first takes the model to be the rig. If the residuals stay well above the noise, it allows
    ordinary tolerances, unless the study states its `uncertain` values, and fits again. Parameters
    without bounds, such as a network's weights, are trained from their present values.

    Args:
        study: The mechanism, its recordings and the parameters to fit.
        optimizer: Any optax optimiser, for shooting. It is given preconditioned gradients and its
            steps are rescaled to fit, so its rate hardly matters. The default, `optax.sgd(1.0)`,
            amounts to the Levenberg-Marquardt method and is the fastest.
        seed: The seed of every random choice. The same seed gives the same result.
        finish: Whether least squares follows the optimiser. Without it, the result is the
            optimiser's, and there is no second fit. Windows are always pooled by least squares.
        profiles: Whether to trace each parameter's profile likelihood too, which takes several
            refits.
        device: "cpu" or "gpu". Shooting takes a few runs at a time, and is far faster on the CPU.
        progress: Whether to show a bar on a terminal, and elsewhere a line now and then.
        estimator: A `SingleShooting`, `MultipleShooting` or `SyntheticLikelihood` to use alone. By
            default one is chosen from the study and from the residuals.
        time_limit: The time (s), by default 600, after which the best values so far come back as
            doubtful. None is no limit.
        client: A Dask client or a scheduler's address, for the runs of `SyntheticLikelihood`.
        samples: How many posterior samples to draw in each of four NUTS chains, within the time
            limit, as `result.posterior`. 500 is usual, and None draws none. It needs the `sampling`
            extra.
        checkpoint: A function that is given the result so far, before any profiles or validation
            and before any sampling, so that it can save it. That result has the warning
            `unfinished`.

    Returns:
        The estimates with their intervals, the warnings and the fitted mechanism. Check its
        `status` before relying on the values.

    Raises:
        InputError: If the study has nothing to fit, or an argument is not valid.
        ComputationError: If no trial point can be simulated.
    """
    require_type(study, Study, "study", "a Study, as diffclear.load returns")
    accepted = "SingleShooting(), MultipleShooting() or SyntheticLikelihood()"
    require_type(estimator, AbstractEstimator | None, "estimator", accepted)
    require_type(seed, int | np.integer | None, "seed", "a whole number")
    with located("time_limit"):
        is_unlimited = time_limit in (None, math.inf)
        limit = math.inf if is_unlimited else float(Number("s").convert(time_limit))
        if limit <= 0:
            raise InputError(f"must be a positive time, not {limit:g} s.")
    descent = Descent(optax.sgd(1.0) if optimizer is None else optimizer)
    check_request(samples, estimator)
    check_cluster(client)
    if checkpoint is not None:
        require_signature(checkpoint, ["result"], "checkpoint")
    options = Options(descent, np.random.default_rng(seed), finish, device=device, client=client)
    with jax.default_device(find_device(device)), progress_bar(progress) as display:
        problem = Problem(study, Monitor(display, limit))
        try:
            problem, estimator, solution = _solve(problem, estimator, options)
            solution = with_attenuation(problem, estimator, solution, options.rng.spawn(1)[0])
        except OutOfTime:
            return _best_so_far(problem, limit, seed)
        result = _build_result(problem, estimator, solution, options, seed)
        if profiles or study.validation:
            if checkpoint is not None:
                checkpoint(_in_doubt(result, [diagnosis.about_unfinished(_CHECKS)]))
            result = _checked(result, problem, estimator, solution, options, profiles, limit)
        if samples:
            if checkpoint is not None:
                unsampled = (*result.warnings, diagnosis.about_unfinished("sampling"))
                checkpoint(dataclasses.replace(result, warnings=unsampled))
            result = with_posterior(result, problem, solution, options, samples)
        return result


def _solve(
    problem: Problem, chosen: AbstractEstimator | None, options: Options
) -> tuple[Problem, AbstractEstimator, Solution]:
    """Fit the model as it is, and again with tolerances if it proves not to be the rig."""
    study = problem.study
    if study.learned_values():
        return _learn(problem, chosen or SingleShooting(), options)
    first = chosen or (MultipleShooting() if problem.has_unknown_state else SingleShooting())
    # Impacts make the misfit of a wrong model too rough for any descent.
    has_rough_misfit = study.mechanism.interfaces() and not problem.is_steered
    second = chosen or (SyntheticLikelihood() if has_rough_misfit else first)
    if not options.finish:
        return problem, first, first.estimate(problem, options)

    # A solution that follows the whole record, and the windows that locked on, if there are any.
    following, windows = None, None
    if not isinstance(first, SyntheticLikelihood):
        is_last = second is first and study.uncertain is not None
        patient = is_last or isinstance(second, SingleShooting)
        try:
            solution = first.estimate(problem, options._replace(patient=patient))
        except ModelMismatch as mismatch:
            windows = mismatch.windows
        else:
            sensors, windows = by_sensor(problem, solution.trajectories), solution.windows
            is_whole = solution.horizon == problem.duration
            if is_whole and verdict.is_sound(solution.warnings):
                following, second = solution, first
            if is_last or not any(sensor.exceeds_noise for sensor in sensors):
                return problem, first, solution

    if study.uncertain is None:
        problem.monitor.report("allowing for tolerances", 0.0)
        problem = Problem(
            with_ordinary_tolerances(problem, add_losses=not following), problem.monitor
        )
    if following:
        start = np.r_[following.point, problem.point({})[len(following.point) :]]
        options = options._replace(start=start)
    solution = second.estimate(problem, options)
    return problem, second, solution._replace(windows=solution.windows or windows)


def _learn(
    problem: Problem, estimator: AbstractEstimator, options: Options
) -> tuple[Problem, AbstractEstimator, Solution]:
    """Train the values that have no bounds, and then finish and assess as in any other fit."""
    if problem.has_unknown_state or not isinstance(estimator, SingleShooting):
        raise InputError(
            "values without bounds are fitted only by single shooting, from a known start. Fit the "
            "initial values too, prescribe the measured motion, or train on an Objective.",
            "fit.parameters",
        )
    problem, start, warnings = Training().run(problem, options)
    solution = estimator.estimate(problem, options._replace(start=start))
    return problem, estimator, solution._replace(warnings=[*solution.warnings, *warnings])


def _with_discretization_error(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty
) -> Uncertainty:
    """Widen the uncertainty by the error of beams' cells and of wear's bins.

    The parameters absorb those errors, which therefore leave hardly any residual.
    """
    of_beams = max(
        (beam.cell_error() for beam in beams(problem.study.mechanism).values()), default=0
    )
    shares, scaling = np.zeros(problem.size), problem.unknowns.scaling
    for index, name in problem.reported.items():
        shares[index] = math.hypot(of_beams, RATE_ERROR * (".wear." in problem.unknowns.keys[name]))
    if not shares.any():
        return uncertainty
    return uncertainty.widened(cells=shares * scaling.sizes(point))


def _build_result(
    problem: Problem,
    estimator: AbstractEstimator,
    solution: Solution,
    options: Options,
    seed: int,
) -> FitResult:
    """Turn a solution into the result, with its warnings and findings."""
    point, monitor = solution.point, problem.monitor
    uncertainty = _with_discretization_error(problem, point, solution.uncertainty)
    warnings = [*diagnosis.about_parameters(problem, point, uncertainty), *solution.warnings]
    warnings += diagnosis.about_inertias(problem, point)
    warnings += [diagnosis.STALLED] if options.descent.has_stalled else []
    sensors = sensor_fits(problem, solution.trajectories)
    solver = dataclasses.replace(problem.study.solver, tolerance=solution.tolerance)
    estimates = verdict.estimates(problem, point, uncertainty, warnings)
    allowances = verdict.allowances(problem, point, uncertainty)
    found = differences(problem, solution, allowances if verdict.is_sound(warnings) else {})
    differing = tuple(difference.sentence for difference in found)
    ranking = verdict.loosest(problem, point, uncertainty, options.rng)
    return FitResult(
        parameters=estimates,
        bounds=problem.bounds(),
        nominal=problem.nominal_values(),
        units=problem.study.shown_units(),
        sensors=sensors,
        warnings=tuple(warnings),
        correlations=verdict.correlations(problem, uncertainty),
        profiles={},
        validation={},
        windows=solution.windows,
        mechanism=problem.mechanism_at(point),
        solver=solver,
        horizon=solution.horizon,
        seed=seed,
        curves=curves(problem, point, solution.trajectories),
        history=tuple(monitor.history),
        uncertain=allowances,
        findings=(*differing, *remarks(problem, solution)),
        differences=differing,
        omissions=tuple(sentence for sentence, is_omission in found if is_omission),
        loosest=ranking if any(estimates[name].usable for name in ranking) else {},
        bands=solution.believed,
        estimator=type(estimator).__name__,
        learned=problem.learned_at(point),
        laws=law_curves(problem, point, solution.trajectories),
    )


def _checked(
    result: FitResult,
    problem: Problem,
    estimator: AbstractEstimator,
    solution: Solution,
    options: Options,
    profiles: bool,
    limit: float,
) -> FitResult:
    """Add any profiles and the validation. If those fail, the estimates come back in doubt."""
    monitor = problem.monitor
    likelihoods, validation, held_out = {}, {}, {}
    warnings = []
    try:
        for index, name in problem.reported.items() if profiles else ():
            monitor.report(f"profiling {name}", 1.0)
            if curve := profile(solution, problem.unknowns.scaling, index):
                likelihoods[name] = curve
        fitted = dataclasses.replace(
            problem.study, mechanism=result.mechanism, solver=result.solver, uncertain={}
        )
        for recording in fitted.validation:
            name = recording.name
            monitor.report(f"validating on {name}", 1.0)
            validation[name], held_out[name] = validate(
                fitted, recording, estimator, options, monitor
            )
            warnings += diagnosis.about_validation(name, validation[name], result.sensors)
    except OutOfTime:
        warnings.append(diagnosis.about_time(limit))
    except (ComputationError, InputError) as error:
        warnings.append(diagnosis.about_unfinished(_CHECKS, str(error)))
    result = dataclasses.replace(
        result, profiles=likelihoods, validation=validation, held_out=held_out
    )
    if not warnings:
        return result
    # What a fit in doubt made of the uncertain values says nothing of the rig.
    found = differences(problem, solution, {})
    differing = tuple(difference.sentence for difference in found)
    return dataclasses.replace(
        _in_doubt(result, warnings),
        findings=(*differing, *result.findings[len(result.differences) :]),
        differences=differing,
        omissions=tuple(sentence for sentence, is_omission in found if is_omission),
    )


def _in_doubt(result: FitResult, warnings: list[FitWarning]) -> FitResult:
    """Return `result` with `warnings` about the whole fit, and so with no usable estimate."""
    estimates = {
        name: estimate._replace(
            usable=False, rebound=estimate.rebound and estimate.rebound._replace(usable=False)
        )
        for name, estimate in result.parameters.items()
    }
    return dataclasses.replace(
        result, parameters=estimates, warnings=(*result.warnings, *warnings), loosest={}
    )


def _best_so_far(problem: Problem, limit: float, seed: int) -> FitResult:
    """Return the result of a fit that ran out of time: its last checkpoint, with no intervals."""
    history, study, units = problem.monitor.history, problem.study, problem.units()
    point = problem.point({**history[-1].values, **problem.monitor.learned} if history else {})
    values = problem.unknowns.scaling.values(point)
    return FitResult(
        parameters={
            name: Estimate(float(values[index]), units[name], None, usable=False)
            for index, name in problem.reported.items()
        },
        bounds=problem.bounds(),
        nominal=problem.nominal_values(),
        units=problem.study.shown_units(),
        sensors={},
        warnings=(diagnosis.about_time(limit),),
        correlations={},
        profiles={},
        validation={},
        windows=None,
        mechanism=problem.mechanism_at(point),
        solver=study.solver,
        horizon=0.0,
        seed=seed,
        curves={recording.name: Curves(recording, {}, {}) for recording in study.recordings},
        history=tuple(history),
        learned=problem.learned_at(point),
    )
