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
from ..forward import Window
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

    def at_tolerance(self, tolerance: float) -> "Segment":
        forward = self.survey.forward.at_tolerance(tolerance)
        return self._replace(survey=dataclasses.replace(self.survey, forward=forward))

    def squares(self) -> np.ndarray:
        """Return the sum of each sensor's squared residuals."""
        return np.sum(self.survey.forward.run(self.window).residuals ** 2, axis=0)

    def halves(self) -> list["Segment"]:
        """Split the run into two windows, or return it whole if it is too short."""
        window, middle = self.window, (self.window.first + self.window.end) // 2
        if middle - window.first < _FEWEST_SAMPLES:
            return [self]
        halves = window._replace(end=middle), self.survey.forward.restarted(window, middle)
        return [self._replace(window=half) for half in halves]

    def is_at(self, point: np.ndarray) -> bool:
        """Whether the window's parameters are those of the common `point`."""
        return np.array_equal(point[self.survey.forward.used], self.window.point)


class ReducedRows(NamedTuple):
    """A window's rows, with whatever its state could explain taken out of the Jacobian."""

    residuals: np.ndarray
    jacobian: np.ndarray
    coordinates: StateCoordinates
    response: np.ndarray
    """The state's best offset: a column for a unit step in each unknown, and a last for no step."""


def _without_overflow(values: np.ndarray) -> np.ndarray:
    """Put zero where a run failed or blew up, so that its window does not affect the fit."""
    return np.where(np.abs(values) < 1e50, values, 0.0)


def _eliminate_state(segment: Segment, weights: np.ndarray) -> ReducedRows:
    """Linearise a window, and project the columns of its state out of its Jacobian."""
    _, survey, window = segment
    coordinates, size = survey.coordinates(window), len(window.point)
    _, tangents = coordinates.place(window.point, np.zeros(coordinates.size))
    residuals, jacobian = survey.forward.linearize(window, tangents)
    both, states = np.dstack([jacobian[..., :size], residuals]), jacobian[..., size:]
    rows = _without_overflow(states * weights[:, None]).reshape(residuals.size, -1)
    right = _without_overflow(both * weights[:, None]).reshape(residuals.size, -1)
    # Diverging runs make these columns nearly parallel, too much so for the normal equations.
    rows = np.vstack([rows, np.sqrt(_STATE_PRIOR) * np.eye(coordinates.size)])
    response = -np.linalg.lstsq(rows, np.pad(right, ((0, coordinates.size), (0, 0))))[0]
    return ReducedRows(residuals, (both + states @ response)[..., :-1], coordinates, response)


def pooled_evidence(
    problem: Problem, segments: list[Segment], weights: np.ndarray, tolerance: float
) -> Evidence:
    """Return the evidence of all the windows, with their states eliminated."""
    present = np.concatenate([s.forward.present[w.first : w.end] for _, s, w in segments])
    sensors = np.flatnonzero(present.any(axis=0)).tolist()
    tiling = Tiling(present.sum(axis=0)[sensors].tolist(), sensors)
    prior = problem.unknowns.prior

    def signals(tables: Iterable[np.ndarray]) -> list[np.ndarray]:
        whole = np.concatenate(list(tables))
        return [whole[present[:, sensor], sensor] for sensor in sensors]

    def solved(tolerance: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
        parts = in_parallel(
            lambda s: _eliminate_state(s.at_tolerance(tolerance), weights), segments
        )
        selections = (np.eye(problem.size)[s.survey.forward.used][:, prior.free] for s in segments)
        jacobians = (part.jacobian @ s for part, s in zip(parts, selections, strict=True))
        return signals(part.residuals for part in parts), signals(jacobians)

    fitted = solved(tolerance)
    refined = solved(max(tolerance / REFINEMENT, 1e-14))
    measured = signals(
        s.forward.measured[w.first : w.end] / s.forward.noise for _, s, w in segments
    )
    return linear_evidence(
        weighing_of(problem, tiling, sensors, fitted[0], measured),
        tiling.coefficients(measured),
        Linearized(*map(tiling.coefficients, fitted)),
        Linearized(*map(tiling.coefficients, refined)),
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
        # Only a triangle of each window's rows is kept, so memory does not grow with the record.
        triangles = [np.column_stack([np.diag(np.hypot(prior.weights, 1)), prior.residuals(point)])]
        for (_, survey, window), part in zip(segments, parts, strict=True):
            used = survey.forward.used
            residuals = part.residuals + part.jacobian @ (point[used] - window.point)
            rows = np.dstack([part.jacobian @ np.eye(len(point))[used], residuals])
            rows = _without_overflow(rows * weights[:, None]).reshape(residuals.size, -1)
            triangles.append(np.asarray(np.linalg.qr(rows, mode="r")))
        rows, step = np.vstack(triangles), np.zeros(len(point))
        if free.any():
            room = (-point[free], 1 - point[free])
            step[free] = lsq_linear(rows[:, :-1][:, free], -rows[:, -1], room, "bvls").x
        were_together = all(segment.is_at(point) for segment in segments)
        point = np.clip(point + step, 0, 1)
        pairs = zip(segments, parts, strict=True)
        moved = in_parallel(lambda pair, to=point: _move_window(*pair, to, descent), pairs)
        segments = [segment for outcome in moved for segment in outcome]
        is_settled = were_together and np.sum((rows[:, :-1] @ step) ** 2) < 0.1
        if is_settled and all(segment.is_at(point) for segment in segments):
            break
    return [segment for segment in segments if segment.is_at(point)], point


def _move_window(
    segment: Segment, part: ReducedRows, common: np.ndarray, descent: Descent
) -> list[Segment]:
    """Move a window to the `common` point, with its state following the linear model or refitted.

    A window that is too sensitive to follow is halved, and its halves wait for the next step.
    """
    _, survey, window = segment
    point, count = common[survey.forward.used], max(survey.count(window), 1)
    step, mean_square = point - window.point, survey.forward.mean_square
    expected = np.sum((part.residuals + part.jacobian @ step) ** 2) / count

    def placed(offset: np.ndarray) -> Window:
        return window._replace(point=point, state=part.coordinates.place(point, offset)[0])

    moved = placed(part.response @ np.r_[step, 1])
    if mean_square(moved) > expected * (1 + 1 / count):
        # Without the state's own correction, which is the less linear part.
        moved = placed(part.response[:, :-1] @ step)
        if mean_square(moved) > expected * (1 + 3 / count):
            moved = fit_window(survey, descent, moved, steps=4).window
    if mean_square(moved) > expected * (1 + 30 / count) and len(halves := segment.halves()) > 1:
        return halves
    return [segment._replace(window=moved)]
