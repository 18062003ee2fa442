"""The least-squares fit of one set of parameters to all the windows.

Each window's state is eliminated from its own rows, so a Gauss-Newton step costs one pass over the
record, however many windows it has. The elimination is a linearised form of variable projection:
Golub and Pereyra (1973), doi:10.1137/0710036.
"""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from ...simulation.batch import in_parallel
from ..assessment import REFINEMENT, Evidence, Linearized, linear_evidence
from ..descent import Descent
from ..forward import ForwardModel, Window
from ..parameters import PriorRows
from ..problem import Problem
from ..residuals import weighing_of
from ..tiles import Tiling
from .coordinates import StateCoordinates
from .survey import Survey
from .window import fit_window

_STATE_PRIOR = 0.1
"""The precision of a weak prior, which keeps a state that is hardly seen within a few spreads."""

_FEWEST_SAMPLES = 16
"""A window is not halved into parts with fewer samples."""


class Segment(NamedTuple):
    """A window, with the index and the survey of the recording that it belongs to."""

    recording: int
    survey: Survey
    window: Window

    @property
    def forward(self) -> ForwardModel:
        return self.survey.forward

    @property
    def rows(self) -> slice:
        """The window's samples in its recording."""
        return slice(self.window.first, self.window.end)

    def at_tolerance(self, tolerance: float) -> "Segment":
        forward = self.forward.at_tolerance(tolerance)
        return self._replace(survey=dataclasses.replace(self.survey, forward=forward))

    def squares(self) -> np.ndarray:
        """Return the sum of each sensor's squared residuals."""
        return np.sum(self.forward.run(self.window).residuals ** 2, axis=0)

    def halves(self) -> list["Segment"]:
        """Split the run into two windows, or return it whole if it is too short."""
        window = self.window
        middle = (self.window.first + self.window.end) // 2
        if middle - window.first < _FEWEST_SAMPLES:
            return [self]
        halves = window._replace(end=middle), self.forward.restarted(window, middle)
        return [self._replace(window=half) for half in halves]

    def is_at(self, point: np.ndarray) -> bool:
        """Whether the window's parameters are those of the common `point`."""
        return np.array_equal(point[self.forward.used], self.window.point)


class ReducedRows(NamedTuple):
    """A window's rows, with whatever its state could explain taken out of the Jacobian."""

    residuals: np.ndarray
    jacobian: np.ndarray
    coordinates: StateCoordinates
    response: np.ndarray
    """The state's best offset: a column for a unit step in each unknown, and a last for no step."""


def _weighted_rows(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weigh a `(times, sensors, columns)` table by sensor, and give it a row for each value."""
    weighted = table * weights[:, None]
    # Where a run failed or blew up there is zero, so that its window does not affect the fit.
    weighted = np.where(np.abs(weighted) < 1e50, weighted, 0.0)
    return weighted.reshape(table.shape[0] * table.shape[1], -1)


def _eliminate_state(segment: Segment, weights: np.ndarray) -> ReducedRows:
    """Linearise a window, and project the columns of its state out of its Jacobian."""
    _, survey, window = segment
    coordinates = survey.coordinates(window)
    size = len(window.point)
    _, tangents = coordinates.place(window.point, np.zeros(coordinates.size))
    residuals, jacobian = survey.forward.linearize(window, tangents)
    by_state = jacobian[..., size:]
    # The state's offset is to cancel each of these columns: the point's, and last the residuals.
    targets = np.dstack([jacobian[..., :size], residuals])
    rows = _weighted_rows(by_state, weights)
    right = _weighted_rows(targets, weights)
    # Diverging runs make these columns nearly parallel, too much so for the normal equations.
    rows = np.vstack([rows, np.sqrt(_STATE_PRIOR) * np.eye(coordinates.size)])
    right = np.pad(right, ((0, coordinates.size), (0, 0)))
    response = -np.linalg.lstsq(rows, right)[0]
    reduced = targets + by_state @ response
    return ReducedRows(residuals, reduced[..., :-1], coordinates, response)


def pooled_evidence(
    problem: Problem, segments: list[Segment], weights: np.ndarray, tolerance: float
) -> Evidence:
    """Return the evidence of all the windows, with their states eliminated."""
    present = np.concatenate([each.forward.present[each.rows] for each in segments])
    sensors = np.flatnonzero(present.any(axis=0)).tolist()
    tiling = Tiling(present.sum(axis=0)[sensors].tolist(), sensors)
    prior = problem.unknowns.prior

    def signals(tables: Iterable[np.ndarray]) -> list[np.ndarray]:
        whole = np.concatenate(list(tables))
        return [whole[present[:, sensor], sensor] for sensor in sensors]

    def solved(tolerance: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the residuals and the Jacobian of each sensor, with the windows end to end."""
        solves = [segment.at_tolerance(tolerance) for segment in segments]
        parts = in_parallel(lambda segment: _eliminate_state(segment, weights), solves)
        jacobians = []
        for segment, part in zip(segments, parts, strict=True):
            selection = np.eye(problem.size)[segment.forward.used][:, prior.free]
            jacobians.append(part.jacobian @ selection)
        return signals(part.residuals for part in parts), signals(jacobians)

    residuals, jacobians = solved(tolerance)
    finer_residuals, finer_jacobians = solved(max(tolerance / REFINEMENT, 1e-14))
    measured = signals(each.forward.measured[each.rows] / each.forward.noise for each in segments)
    return linear_evidence(
        weighing_of(problem, tiling, sensors, residuals, measured),
        tiling.coefficients(measured),
        Linearized(tiling.coefficients(residuals), tiling.coefficients(jacobians)),
        Linearized(tiling.coefficients(finer_residuals), tiling.coefficients(finer_jacobians)),
        prior,
        len(weights),
    )


def pool_windows(
    segments: list[Segment],
    point: np.ndarray,
    free: np.ndarray,
    weights: np.ndarray,
    prior: PriorRows,
    descent: Descent,
) -> tuple[list[Segment], np.ndarray]:
    """Move the windows to their best common point by Gauss-Newton steps in its `free` coordinates.

    Returns:
        The windows that reached that point, some perhaps halved, and the point.
    """
    for _ in range(8):
        parts = in_parallel(lambda segment: _eliminate_state(segment, weights), segments)
        rows = _pooled_rows(segments, parts, point, weights, prior)
        jacobian = rows[:, :-1]
        step = np.zeros(len(point))
        if free.any():
            room = (-point[free], 1 - point[free])
            step[free] = lsq_linear(jacobian[:, free], -rows[:, -1], room, "bvls").x
        were_together = all(segment.is_at(point) for segment in segments)
        point = np.clip(point + step, 0, 1)
        pairs = zip(segments, parts, strict=True)
        moved = in_parallel(lambda pair, to=point: _move_window(*pair, to, descent), pairs)
        segments = [segment for outcome in moved for segment in outcome]
        is_settled = were_together and np.sum((jacobian @ step) ** 2) < 0.1
        if is_settled and all(segment.is_at(point) for segment in segments):
            break
    return [segment for segment in segments if segment.is_at(point)], point


def _pooled_rows(
    segments: list[Segment],
    parts: list[ReducedRows],
    point: np.ndarray,
    weights: np.ndarray,
    prior: PriorRows,
) -> np.ndarray:
    """Return the Jacobian of the prior and all the windows, with the residuals as a last column."""
    # Only a triangle of each window's rows is kept, so memory does not grow with the record.
    triangles = [np.column_stack([np.diag(np.hypot(prior.weights, 1)), prior.residuals(point)])]
    for segment, part in zip(segments, parts, strict=True):
        used = segment.forward.used
        # A window may still be at a point of its own, so its residuals are carried to this one.
        residuals = part.residuals + part.jacobian @ (point[used] - segment.window.point)
        table = np.dstack([part.jacobian @ np.eye(len(point))[used], residuals])
        triangles.append(np.asarray(np.linalg.qr(_weighted_rows(table, weights), mode="r")))
    return np.vstack(triangles)


def _move_window(
    segment: Segment, part: ReducedRows, common: np.ndarray, descent: Descent
) -> list[Segment]:
    """Move a window to the `common` point, with its state following the linear model or refitted.

    A window that is too sensitive to follow is halved, and its halves wait for the next step.
    """
    _, survey, window = segment
    point = common[survey.forward.used]
    count = max(survey.count(window), 1)
    step = point - window.point
    mean_square = survey.forward.mean_square
    expected = np.sum((part.residuals + part.jacobian @ step) ** 2) / count

    def placed(offset: np.ndarray) -> Window:
        return window._replace(point=point, state=part.coordinates.place(point, offset)[0])

    moved = placed(part.response @ np.r_[step, 1])
    if mean_square(moved) > expected * (1 + 1 / count):
        # Without the state's own correction, which is the less linear part.
        moved = placed(part.response[:, :-1] @ step)
        if mean_square(moved) > expected * (1 + 3 / count):
            moved = fit_window(survey, descent, moved, steps=4).window
    if mean_square(moved) > expected * (1 + 30 / count):
        halves = segment.halves()
        if len(halves) > 1:
            return halves
    return [segment._replace(window=moved)]
