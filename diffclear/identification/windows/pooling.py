"""One set of parameters for all the windows.

Each window's state is eliminated from its own rows, so a Gauss-Newton step costs one pass over
the record, however many windows it has.
"""

import copy
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from ...simulation.batch import in_parallel
from ..descent import Descent
from ..finish import Linear
from .chart import Chart
from .course import Course
from .window import Window, refine

_STATE_PRIOR = 0.1
"""Holds still a state that the window hardly sees, within a few of its spreads."""


class Piece(NamedTuple):
    course: Course
    spread: np.ndarray
    window: Window


class Reduced(NamedTuple):
    """A window's rows, with whatever its state could explain taken out of the Jacobian."""

    residuals: np.ndarray
    jacobian: np.ndarray
    chart: Chart
    response: np.ndarray
    """The state's best offset, as columns: for each unit step of the point, and for no step."""


def _tamed(values: np.ndarray) -> np.ndarray:
    """Zero where a run failed or went wild, so that its window pulls on nothing."""
    return np.where(np.abs(values) < 1e50, values, 0.0)


def reduced(piece: Piece, weights: np.ndarray, tolerance: float | None = None) -> Reduced:
    course, spread, (first, end, point, state) = piece
    if tolerance is not None:
        course = copy.copy(course)
        course.tolerance = np.float64(tolerance)
    chart = Chart(course, spread, first, point, state)
    _, tangents = chart.place(point, np.zeros(chart.size))
    residuals, jacobian = course.linearized(point, state, tangents, first, end)
    both = np.concatenate([jacobian[..., : len(point)], residuals[..., None]], axis=-1)
    states = jacobian[..., len(point) :]
    rows = _tamed(states * weights[:, None]).reshape(residuals.size, -1)
    right = _tamed(both * weights[:, None]).reshape(residuals.size, -1)
    # Diverging runs make these columns nearly parallel, too much so for the normal equations.
    rows = np.vstack([rows, np.sqrt(_STATE_PRIOR) * np.eye(chart.size)])
    response = -np.linalg.lstsq(rows, np.pad(right, ((0, chart.size), (0, 0))))[0]
    return Reduced(residuals, (both + states @ response)[..., :-1], chart, response)


def linear_model(
    pieces: list[Piece], size: int, weights: np.ndarray, tolerance: float
) -> list[Linear]:
    """The rows of all the windows, for each sensor, over all `size` unknowns."""
    parts = in_parallel(lambda piece: reduced(piece, weights, tolerance), pieces)
    present = np.concatenate([p.course.present[p.window.first : p.window.end] for p in pieces])
    residuals = np.concatenate([part.residuals for part in parts])
    jacobian = np.concatenate(
        [part.jacobian @ np.eye(size)[p.course.used] for p, part in zip(pieces, parts, strict=True)]
    )
    windows = np.repeat(np.arange(len(parts)), [len(part.residuals) for part in parts])
    return [
        Linear(residuals[rows, i], jacobian[rows, i], windows[rows])
        for i, rows in enumerate(present.T)
    ]


def squares(pieces: list[Piece]) -> np.ndarray:
    """The summed squared residual of each sensor."""

    def own(piece: Piece) -> np.ndarray:
        first, end, point, state = piece.window
        return np.sum(piece.course.run(point, state, first, end).residuals ** 2, axis=0)

    return np.sum(in_parallel(own, pieces), axis=0)


def pool(
    pieces: list[Piece], point: np.ndarray, free: np.ndarray, weights: np.ndarray, descent: Descent
) -> tuple[list[Piece], np.ndarray]:
    """The windows at their best common point, moving only its `free` coordinates."""
    for _ in range(8):
        parts = in_parallel(lambda piece: reduced(piece, weights), pieces)
        # Only a triangle of each window's rows is kept, so memory does not grow with the record.
        triangles = []
        for (course, _, window), part in zip(pieces, parts, strict=True):
            residuals = part.residuals + part.jacobian @ (point[course.used] - window.point)
            rows = np.dstack([part.jacobian @ np.eye(len(point))[course.used], residuals])
            rows = _tamed(rows * weights[:, None]).reshape(residuals.size, -1)
            triangles.append(np.linalg.qr(rows, mode="r"))
        rows = np.vstack([*triangles, np.eye(len(point), len(point) + 1)])
        step = np.zeros(len(point))
        if free.any():
            room = (-point[free], 1 - point[free])
            step[free] = lsq_linear(rows[:, :-1][:, free], -rows[:, -1], room, "bvls").x
        together = all(_is_at(piece, point) for piece in pieces)
        point = np.clip(point + step, 0, 1)
        pairs = zip(pieces, parts, strict=True)
        moved = in_parallel(lambda pair, to=point: _moved(*pair, to, descent), pairs)
        pieces = [piece for outcome in moved for piece in outcome]
        if (
            all(_is_at(p, point) for p in pieces)
            and together
            and np.sum((rows[:, :-1] @ step) ** 2) < 0.1
        ):
            break
    return [piece for piece in pieces if _is_at(piece, point)], point


def refitted(piece: Piece, descent: Descent) -> Piece:
    """With the state that suits its point best."""
    course, spread, window = piece
    return piece._replace(window=refine(course, spread, descent, window, None, smooth=False).window)


def _is_at(piece: Piece, point: np.ndarray) -> bool:
    return np.array_equal(point[piece.course.used], piece.window.point)


def _moved(piece: Piece, part: Reduced, common: np.ndarray, descent: Descent) -> list[Piece]:
    """A window at a new point, with its state following as the linear model says, or refitted.

    One that is too sensitive to follow is halved, and its halves wait for the next step.
    """
    course, spread, window = piece
    point, count = common[course.used], max(course.present[window.first : window.end].sum(), 1)
    step = point - window.point
    expected = np.sum((part.residuals + part.jacobian @ step) ** 2) / count
    moved = window._replace(
        point=point, state=part.chart.place(point, part.response @ np.r_[step, 1])[0]
    )
    if moved.level(course) > expected * (1 + 1 / count):
        # Without the state's own correction, which is the less linear part.
        moved = moved._replace(state=part.chart.place(point, part.response[:, :-1] @ step)[0])
        if moved.level(course) > expected * (1 + 3 / count):
            moved = refine(course, spread, descent, moved, None, smooth=False, steps=4).window
    middle = (window.first + window.end) // 2
    if moved.level(course) > expected * (1 + 30 / count) and middle - window.first >= 16:
        halves = window._replace(end=middle), window.restarted(course, middle)
        return [piece._replace(window=half) for half in halves]
    return [piece._replace(window=moved)]
