"""The last stage of a fit: plain least squares, at a tolerance that makes the Jacobian right."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from ..simulation.batch import in_parallel
from .landscape import Landscape
from .problem import Problem

TIGHTEST = 1e-12
"""The tolerance beyond which rounding undoes any further gain."""

GRADIENT_ERROR = 0.005
"""The relative error that is allowed in each column of the Jacobian."""

UNRELIABLE = 0.1
"""The relative error of a column at which its interval cannot be trusted."""


class Linear(NamedTuple):
    """One sensor's residuals, in units of its noise, and their derivatives, in time order."""

    residuals: np.ndarray
    jacobian: np.ndarray
    windows: np.ndarray | None = None
    """The window that each row belongs to."""


def tighter(tolerance: float, by: float) -> float:
    return max(tolerance / by, 1e-14)


def by_sensor(problem: Problem, landscape: Landscape, point: np.ndarray) -> list[Linear]:
    residuals, jacobian = landscape.residuals(point), landscape.jacobian(point)
    counted = problem.counted(landscape.horizon).T
    return [Linear(residuals[rows, i], jacobian[rows, i]) for i, rows in enumerate(counted)]


def at_two_tolerances(
    problem: Problem, horizon: float, tolerance: float, point: np.ndarray
) -> list[list[Linear]]:
    pair = [problem.landscape(horizon, tighter(tolerance, by)) for by in (1, 30)]
    return in_parallel(lambda landscape: by_sensor(problem, landscape, point), pair)


def gradient_errors(loose: list[Linear], tight: list[Linear]) -> np.ndarray:
    """How far each column of one Jacobian is from that of a tighter solve, relative to it.

    It is NaN if that solve failed.
    """
    rough, fine = (np.concatenate([part.jacobian for part in side]) for side in (loose, tight))
    if not all(np.isfinite(part.residuals).all() for part in tight):
        return np.full(fine.shape[1], np.nan)
    # A column that moves chi-squared by less than one has nothing to converge to.
    return np.linalg.norm(rough - fine, axis=0) / np.maximum(np.linalg.norm(fine, axis=0), 1.0)


def converged_tolerance(
    problem: Problem, horizon: float, tolerance: float, point: np.ndarray
) -> float:
    while tolerance > 2 * TIGHTEST:
        pair = at_two_tolerances(problem, horizon, tolerance, point)
        if not gradient_errors(*pair).max() > GRADIENT_ERROR:
            break
        tolerance /= 10
    return tolerance


def polish(
    landscape: Landscape,
    counted: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    held: int | None = None,
) -> tuple[np.ndarray, float]:
    """The least-squares point and its chi-squared, with the coordinate `held` left as it is."""
    free = np.arange(len(start)) != held

    def whole(part: np.ndarray) -> np.ndarray:
        point = start.copy()
        point[free] = part
        return point

    def residuals(part: np.ndarray) -> np.ndarray:
        return (landscape.residuals(whole(part)) * weights)[counted]

    def jacobian(part: np.ndarray) -> np.ndarray:
        return (landscape.jacobian(whole(part)) * weights[:, None])[counted][:, free]

    at_start = float(np.sum(residuals(start[free]) ** 2))
    if not (free.any() and np.isfinite(at_start)):
        return start, float(np.nan_to_num(at_start, nan=np.inf))
    limits = {"ftol": 0.01 / counted.sum(), "xtol": 1e-13, "max_nfev": 25}
    found = least_squares(residuals, start[free], jacobian, (0, 1), x_scale="jac", **limits)  # type: ignore
    return whole(found.x), 2 * found.cost
