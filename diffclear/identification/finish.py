"""The last stage of a fit: plain least squares, at a tolerance that makes the Jacobian right."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from ..simulation.batch import in_parallel
from .landscape import Landscape
from .problem import Problem
from .search import TIGHTEST, Stage, tighter

GRADIENT_ERROR = 0.005
"""The relative error that is allowed in each column of the Jacobian."""


class Linear(NamedTuple):
    """One sensor's residuals, in units of its noise, and their derivatives, in time order."""

    residuals: np.ndarray
    jacobian: np.ndarray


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
    """How far each column of one Jacobian is from that of a tighter solve, relative to its size."""
    rough, fine = (np.concatenate([part.jacobian for part in side]) for side in (loose, tight))
    # A column that moves chi-squared by less than one has nothing to converge to.
    return np.linalg.norm(rough - fine, axis=0) / np.maximum(np.linalg.norm(fine, axis=0), 1.0)


def converged_tolerance(problem: Problem, stage: Stage) -> float:
    tolerance = stage.tolerance
    while tolerance > 2 * TIGHTEST:
        pair = at_two_tolerances(problem, stage.horizon, tolerance, stage.point)
        if not gradient_errors(*pair).max() > GRADIENT_ERROR:
            break
        tolerance /= 10
    return tolerance


def polish(problem: Problem, landscape: Landscape, point: np.ndarray) -> np.ndarray:
    """The maximum-likelihood point, with each sensor weighted by its own misfit."""
    counted = problem.counted(landscape.horizon)
    squares = (landscape.residuals(point) ** 2).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)
    if not np.isfinite(squares).all():
        return point
    weights = 1 / np.sqrt(np.maximum(squares, 1e-6))
    return least_squares(
        lambda point: (landscape.residuals(point) * weights)[counted],
        point,
        lambda point: (landscape.jacobian(point) * weights[:, None])[counted],  # type: ignore
        bounds=(0, 1),
        x_scale="jac",
        ftol=0.01 / counted.sum(),
        xtol=1e-13,
        max_nfev=25,
    ).x
