"""The fit of recordings that one run can follow from a known or fitted initial state."""

from collections.abc import Callable

import numpy as np

from .._errors import ComputationError
from ..simulation.batch import in_parallel
from .curves import in_one_run
from .descent import Descent
from .finish import (
    TIGHTEST,
    UNRELIABLE,
    at_two_tolerances,
    converged_tolerance,
    gradient_errors,
    polish,
)
from .landscape import Landscape
from .optimum import Optimum
from .problem import Problem
from .scan import sobol_points
from .search import Search


def fit_in_one_run(
    problem: Problem,
    descent: Descent,
    rng: np.random.Generator,
    report: Callable[[str, float], None],
    finish: bool,
) -> Optimum:
    stage = Search(problem, descent, rng, lambda text, done: report(text, 0.85 * done)).run()
    report("finishing", 0.85)
    tolerance = converged_tolerance(problem, stage.horizon, stage.tolerance, stage.point)
    point, counted = stage.point, problem.counted(stage.horizon)
    while True:
        landscape = problem.landscape(stage.horizon, tolerance)
        weights = _weights(problem, landscape, point)
        if finish:
            point, _ = polish(landscape, counted, weights, point)
        else:
            point = descent.run(landscape, point, 60, 0.003).point
        fitted, tighter = at_two_tolerances(problem, stage.horizon, tolerance, point)
        # While friction holds, derivatives that were right at one point can be wild at the next.
        if tolerance < 2 * TIGHTEST or not gradient_errors(fitted, tighter).max() > UNRELIABLE:
            break
        tolerance /= 10
    level = np.mean(landscape.residuals(point)[counted] ** 2)
    problem.note(point, level, counted.sum() / problem.present.sum())
    return Optimum(
        point=point,
        tolerance=tolerance,
        fitted=fitted,
        tighter=tighter,
        weights=weights,
        unknowns=problem.size,
        sways=_sways(problem, stage.horizon, point, rng),
        profiled=lambda index, start: polish(landscape, counted, weights, start, index)[1],
        horizon=stage.horizon,
        followed=in_one_run(problem, landscape, point),
        candidates=stage.candidates,
    )


def _weights(problem: Problem, landscape: Landscape, point: np.ndarray) -> np.ndarray:
    squares = _mean_squares(landscape.residuals(point), problem.counted(landscape.horizon))
    if not np.isfinite(squares).all():
        reason = landscape.status(point).message
        raise ComputationError(f"the best point fails at the final tolerance: {reason}")
    return problem.weights(squares)


def _mean_squares(residuals: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each sensor, of `(..., times, sensors)` residuals."""
    return (residuals**2).sum(axis=-2) / np.maximum(counted.sum(axis=0), 1)


def _sways(
    problem: Problem, horizon: float, point: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    landscape, counted = problem.landscape(horizon), problem.counted(horizon)
    runs = in_parallel(landscape.residuals, [point, *sobol_points(8, problem.size, rng)])
    squares = _mean_squares(np.array(runs[1:]) - runs[0], counted)
    return np.sqrt(np.median(np.nan_to_num(squares, nan=np.inf), axis=0))
