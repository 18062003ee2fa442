"""From an estimator's solution to the result of a fit: its intervals, warnings and findings."""

import dataclasses
import math
from collections.abc import Collection, Mapping

import numpy as np

from ..mechanism.beams.mesh import beams
from ..mechanism.cycle import lags
from ..mechanism.joints.wear import RATE_ERROR
from ..mechanism.mechanism import Mechanism
from ..recordings import bands
from . import diagnosis, verdict
from .assessment import Uncertainty, assess
from .attenuation import attenuation
from .curves import curves
from .estimator import Options, Solution
from .figures import figures
from .findings import differences, missing_motions
from .law_curves import law_curves
from .problem import Problem
from .remarks import remarks
from .residuals import by_sensor, sensor_fits
from .result import Allowance, Curves, Estimate, FitResult, FitWarning
from .steadiness import typical


def judged(solution: Solution, options: Options) -> tuple[Uncertainty, list[FitWarning]]:
    """Return a solution's uncertainty, and every reason to doubt it."""
    problem = solution.problem
    sensors = by_sensor(problem, solution.trajectories)
    followed = [sensor for sensor in sensors if len(sensor.values)]
    missed = [sensors[index] for index in solution.missed]
    is_lost = len(missed) == len(followed)
    uncertainty = assess(solution.point, solution.prior, solution.evidence)

    imperfect = [sensor for sensor in followed if sensor.exceeds_noise and sensor not in missed]
    warnings = [diagnosis.about_misfit(sensor, is_poor=False) for sensor in imperfect]
    if is_lost:
        warnings += [diagnosis.about_misfit(sensor, is_poor=True) for sensor in missed]
    elif missed:
        without = assess(solution.point, solution.prior, solution.evidence, solution.missed)
        warnings += diagnosis.about_missed(problem, missed, uncertainty, without)
        uncertainty = without

    cells = _discretization_errors(problem, solution.point)
    if np.any(cells):
        uncertainty = uncertainty.widened({"cells": cells})
    if solution.excerpts:
        uncertainty = uncertainty.widened({"excerpts": _spread(solution)})
    if problem.study.mechanism.measured_inputs():
        bias, share = attenuation(solution, options.rng.spawn(1)[0])
        uncertainty = uncertainty.widened({"inputs": bias})
        warnings += diagnosis.about_inputs(problem.reported, share)

    condemned = {warning.parameter for warning in warnings if warning.code == "poor_fit"}
    warnings = [*_about_each_parameter(solution, uncertainty, condemned, is_lost), *warnings]
    measured = sum(len(sensor.values) for sensor in followed)
    unknowns = int(np.sum(solution.prior.weights == 0))
    warnings += diagnosis.about_size(measured, unknowns)
    warnings += diagnosis.about_signals(followed)
    warnings += diagnosis.about_inertias(problem, solution.point)
    if not is_lost and (missing_motions(followed) or not solution.is_followed):
        warnings += diagnosis.about_losses(problem)
    if options.descent.has_stalled:
        warnings.append(diagnosis.STALLED)
    return uncertainty, [*warnings, *solution.warnings]


def _about_each_parameter(
    solution: Solution, uncertainty: Uncertainty, condemned: Collection[str | None], is_lost: bool
) -> list[FitWarning]:
    """Give each parameter that is in doubt one reason. The `condemned` have theirs already."""
    problem = solution.problem
    warnings = diagnosis.about_parameters(problem, solution.point, uncertainty)
    warnings = [warning for warning in warnings if warning.parameter not in condemned]
    if is_lost:  # What a run that is unlike the record cannot determine, the right one might.
        warnings = [warning for warning in warnings if warning.code == "on_bound"]
    if not solution.evidence.is_checked:
        warnings = [diagnosis.UNCHECKED]

    # That a contact is never struck replaces any other reason, but that of having no effect.
    without_effect = {warning.parameter for warning in warnings if warning.code == "no_effect"}
    unstruck = {
        warning.parameter: warning
        for warning in diagnosis.about_impacts(problem, solution.trajectories)
        if warning.parameter not in without_effect
    }
    others = [warning for warning in warnings if warning.parameter not in unstruck]
    return [*others, *unstruck.values()]


def _spread(solution: Solution) -> np.ndarray:
    """Return the root mean square by which the excerpts' own values differ from the solution's.

    The interval then holds the values that the machine had along the record, not only their mean.
    """
    problem = solution.problem
    scaling = problem.unknowns.scaling
    values = scaling.values(solution.point)
    spreads = np.zeros(problem.size)
    for index, name in problem.reported.items():
        if own := [part.values[name] for part in solution.excerpts if name in part.values]:
            spreads[index] = np.sqrt(np.mean((typical(own) - values[index]) ** 2))
    return spreads / scaling.slopes(solution.point)


def _on_recorded_clock(
    problem: Problem, point: np.ndarray, allowances: Mapping[str, Allowance]
) -> tuple[Mechanism, dict[str, Allowance]]:
    """Return the fitted mechanism and its allowances, with the phases of the first recording."""
    mechanism = problem.mechanism_at(point)
    keys = problem.unknowns.keys
    allowances = {name: each for name, each in allowances.items() if keys.get(name, name) == name}
    shift = problem.study.recordings[0].shift
    if not shift:
        return mechanism, allowances
    values = mechanism.values()
    changes = lags(mechanism, shift)
    for key in changes.keys() & allowances.keys():
        value, unit, interval, allowed = allowances[key]
        change = changes[key]
        if interval is not None:
            interval = (interval[0] + change, interval[1] + change)
        allowed = allowed[0] + change, allowed[1] + change
        allowances[key] = Allowance(value + change, unit, interval, allowed)
    phases = {key: values.get(key, 0.0) + change for key, change in changes.items()}
    return mechanism.with_values(phases), allowances


def _discretization_errors(problem: Problem, point: np.ndarray) -> np.ndarray:
    """Return the error that beams' cells and wear's bins give each parameter.

    The parameters absorb those errors, which therefore leave hardly any residual.
    """
    cells = [beam.cell_error() for beam in beams(problem.study.mechanism).values()]
    shares = np.zeros(problem.size)
    for index, name in problem.reported.items():
        of_bins = RATE_ERROR if ".wear." in problem.unknowns.keys[name] else 0.0
        shares[index] = math.hypot(max(cells, default=0.0), of_bins)
    return shares * problem.unknowns.scaling.sizes(point)


def result_of(
    solution: Solution,
    uncertainty: Uncertainty,
    warnings: list[FitWarning],
    estimator: str,
    options: Options,
    seed: int,
) -> FitResult:
    """Turn a solution into the result, with its findings."""
    problem = solution.problem
    point = solution.point
    estimates = verdict.estimates(problem, point, uncertainty, warnings)
    allowances = verdict.allowances(problem, point, uncertainty, solution.prior.free)
    found = differences(solution, uncertainty, allowances if verdict.is_sound(warnings) else {})
    mechanism, allowances = _on_recorded_clock(problem, point, allowances)
    ranking = verdict.loosest(problem, point, uncertainty, options.rng)
    sensors = [s for s in by_sensor(problem, solution.trajectories) if len(s.values)]
    return FitResult(
        parameters=estimates,
        bounds=problem.bounds(),
        nominal=problem.nominal_values(),
        units=problem.study.shown_units(),
        drawn=problem.study.mechanism,
        limits=problem.study.limits,
        sensors=sensor_fits(problem, solution.trajectories),
        warnings=tuple(warnings),
        correlations=verdict.correlations(problem, uncertainty),
        profiles={},
        validation={},
        windows=solution.windows,
        mechanism=mechanism,
        solver=dataclasses.replace(problem.study.solver, tolerance=solution.tolerance),
        horizon=solution.horizon,
        seed=seed,
        curves=curves(problem, point, solution.trajectories),
        history=tuple(problem.monitor.history),
        uncertain=allowances,
        findings=(*found, *remarks(solution, uncertainty, estimates)),
        loosest=ranking if any(estimates[name].usable for name in ranking) else {},
        figures=figures(problem, point, uncertainty, warnings, options.rng),
        bands={s.name: bands.highest_frequency(s.times, s.believed_bands()) for s in sensors},
        estimator=estimator,
        learned=problem.learned_at(point),
        excerpts=tuple(solution.excerpts),
        laws=law_curves(problem, point, solution.trajectories),
    )


def in_doubt(result: FitResult, warnings: list[FitWarning]) -> FitResult:
    """Return `result` with `warnings` about the whole fit, and so with no usable estimate."""
    return dataclasses.replace(
        result,
        parameters={name: _unusable(estimate) for name, estimate in result.parameters.items()},
        figures={name: _unusable(figure) for name, figure in result.figures.items()},
        warnings=(*result.warnings, *warnings),
        loosest={},
    )


def _unusable(estimate: Estimate) -> Estimate:
    rebound = None if estimate.rebound is None else _unusable(estimate.rebound)
    return estimate._replace(usable=False, rebound=rebound)


def best_so_far(problem: Problem, limit: float, seed: int) -> FitResult:
    """Return the result of a fit that ran out of time: its last checkpoint, with no intervals."""
    history = problem.monitor.history
    study = problem.study
    units = problem.units()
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
        drawn=problem.study.mechanism,
        limits=problem.study.limits,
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
