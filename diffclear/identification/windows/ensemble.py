"""Free runs of the model: how fast they diverge, and which of them pass close to the data.

A running machine keeps to a small part of its state space. Free runs find that part by
themselves, so they are far better guesses than points in a box, and need no bounds.
"""

from typing import NamedTuple

import numpy as np

from ..._errors import ComputationError
from ...simulation.batch import in_parallel
from .chart import Chart
from .course import Course
from .window import Window

_SHORTEST = 64
"""The fewest samples in a window."""

_SURVEYED = 4096
"""How many samples the runs of a survey cover."""


class Survey(NamedTuple):
    spread: np.ndarray
    """How much each entry of the state differs between runs."""
    length: int
    """The samples in a window."""
    sway: np.ndarray
    """How much each sensor differs between runs, in units of its noise."""


def survey(course: Course, points: np.ndarray) -> Survey:
    """A window is a quarter of the time that a small error takes to grow a hundredfold."""
    end = min(len(course), _SURVEYED)
    runs = in_parallel(lambda point: course.run(point, course.assembled(point, 0), 0, end), points)
    kept = [
        (point, run)
        for point, run in zip(points, runs, strict=True)
        if np.isfinite(run.states).all()
    ]
    if len(kept) < 2:
        raise ComputationError(
            "the trial points failed to simulate. Run `diffclear simulate` with values from "
            "within the bounds to see why."
        )
    states = np.array([run.states for _, run in kept])
    spread = np.sqrt(np.mean(np.diff(states, axis=0) ** 2, axis=1) / 2)
    spread = np.maximum(np.median(spread, axis=0), 1e-6 * np.abs(states).max(axis=(0, 1)) + 1e-12)
    course.usual_steps = max(run.steps for _, run in kept)
    first = end // 8

    def hundredfold(pair: tuple) -> int:
        point, run = pair
        chart = Chart(course, spread, first, point, run.states[first])
        state, _ = chart.place(point, np.full(chart.size, 3e-4 / np.sqrt(max(chart.size, 1))))
        other = course.run(point, state, first, end).states
        apart = np.linalg.norm((other - run.states[first:]) / spread, axis=1) > 3e-2
        # Runs part for a moment at every impact. They have diverged once they mostly stay apart.
        return int(np.argmin(np.cumsum(np.r_[0, 2 * apart - 1])))

    length = np.quantile(in_parallel(hundredfold, kept), 0.25) / 4
    residuals = np.array([run.residuals for _, run in kept])
    sway = np.median(np.sqrt(np.mean(np.diff(residuals, axis=0) ** 2, axis=1)), axis=0)
    return Survey(spread, int(min(max(min(length, len(course) / 8), _SHORTEST), len(course))), sway)


def seeds(
    course: Course, starts: list[Window], first: int, end: int, length: int, count: int
) -> list[Window]:
    """The windows of `length` in which the runs from `starts` come unusually close to the data.

    They begin between the samples `first` and `end`.
    """
    stop = min(end + length, len(course))
    openings = np.arange(min(first, stop - length), stop - length + 1, max(length // 4, 1))

    def follow(start: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        residuals, states, _ = course.run(start.point, start.state, start.first, stop)
        offsets = residuals.sum(axis=0) / np.maximum(course.present[start.first : stop].sum(0), 1)
        residuals = residuals - offsets * course.present[start.first : stop]
        residuals[:, course.impulsive] = np.cumsum(residuals[:, course.impulsive], axis=0)
        rows = np.maximum(openings - start.first, 0)
        misfits = np.array([residuals[row : row + length].var(axis=0) for row in rows])
        return np.nan_to_num(misfits, nan=np.inf), states[rows], offsets

    misfits, states, offsets = map(np.array, zip(*in_parallel(follow, starts), strict=True))
    misfits += np.where(course.impulsive, length / 6, 1.0)  # What noise alone would give.
    with np.errstate(invalid="ignore"):
        scores = np.log(misfits / np.quantile(misfits, 0.3, axis=0, method="lower")).mean(axis=2)
    # The best few runs at each opening, so that one lucky stretch cannot take every place.
    runs = np.argsort(scores, axis=0)[: max(2, count // len(openings) + 1)]
    ranked = sorted(
        (scores[r, at], r, at) for row in runs for at, r in enumerate(row) if scores[r, at] < np.inf
    )
    return [
        Window(
            int(openings[at]),
            int(openings[at]) + length,
            _without_bias(course, starts[run].point, offsets[run]),
            states[run, at],
        )
        for _, run, at in ranked[:count]
    ]


def _without_bias(course: Course, point: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The point with each fitted bias set so that its sensor's mean residual is zero."""
    keys, scaling = course.model.keys, course.model.scaling
    values = scaling.values(point)
    for sensor, offset in zip(course.model.mechanism.sensors, offsets * course.noise, strict=True):
        if f"sensors.{sensor}.bias" in keys:
            values[keys.index(f"sensors.{sensor}.bias")] -= np.nan_to_num(offset)
    return scaling.point(list(values))
