"""Locking on to a recording somewhere, and following it from there, window by window."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from ...simulation.batch import in_parallel
from ..descent import Descent
from ..scan import sobol_points
from .chart import Chart
from .course import Course
from .ensemble import Survey, seeds
from .window import Belief, Refined, Window, refine

_STRETCH = 5
"""How many windows' lengths of the record one ensemble of free runs covers."""

_ROUNDS = 5
"""How many ensembles are tried for a first lock before the misfit is put down to the model."""


@dataclasses.dataclass
class Tracker:
    course: Course
    survey: Survey
    descent: Descent
    rng: np.random.Generator
    belief: Belief
    report: Callable[[str, float], None]
    expected: float = 1.0
    """The mean square residual of a window that is locked on, in units of the noise."""

    def __post_init__(self) -> None:
        self.length = self.survey.length
        self.windows: list[Window] = []
        """Those that are locked on. They do not overlap."""

    def is_locked(self, window: Window, since: int = 0) -> bool:
        count = self.course.present[max(since, window.first) : window.end].sum()
        return window.level(self.course, since) < self.expected * (1.3 + 6 / np.sqrt(count + 1))

    def anchor(self) -> None:
        """Find a first chain of windows, and with it the parameters."""
        course, blank, found = self.course, self.belief, []
        for attempt in range(_ROUNDS):
            self.report("searching for a first lock", 0.0)
            first = attempt * _STRETCH * self.length % max(len(course) - 2 * self.length, 1)
            end = min(first + _STRETCH * self.length, len(course) - self.length + 1)
            for grown in self._grown(first, max(end, first + 1), runs=256, count=32):
                found.append(grown)
                if self.is_locked(grown.window):
                    chain = self._chain(grown, len(course))
                    # One window can be explained by wrong values. Two in a row cannot.
                    share = (
                        course.present[chain[0].first : chain[-1].end].sum() / course.present.sum()
                    )
                    if share >= min(2 * self.length / len(course), 0.5):
                        return self._keep(chain, len(course))
                    self.belief = blank
        if found:
            best = min(found, key=lambda grown: grown.window.level(course))
            self.expected = max(2 * best.window.level(course), self.expected)
            self._keep(self._chain(best, len(course)), len(course))

    def fill(self) -> None:
        """Try twice to lock on to every stretch that is not yet covered."""
        for runs in (48, 96):
            cursor = 0
            while (gap := self._next_gap(cursor)) is not None:
                first, limit = gap
                self.report("locking on", self.covered())
                end = min(limit, first + _STRETCH * self.length)
                locked = (
                    g
                    for g in self._grown(first, end - self.length // 3, runs, runs // 6)
                    if self.is_locked(g.window)
                )
                grown = next(locked, None)
                cursor = end
                if grown is not None and first <= grown.window.first < limit:
                    self._keep(self._chain(grown, limit), limit)
                    cursor = first

    def covered(self) -> float:
        return sum(window.end - window.first for window in self.windows) / len(self.course)

    def _next_gap(self, cursor: int) -> tuple[int, int] | None:
        edges = [0, *(edge for window in self.windows for edge in window[:2]), len(self.course)]
        for first, end in zip(edges[::2], edges[1::2], strict=True):
            if end - max(first, cursor) > self.length // 2:
                return max(first, cursor), end
        return None

    def _starts(self, first: int, count: int) -> list[Window]:
        """Runs that pass the sample `first`, from the window before it or the model's start."""
        course, spread = self.course, self.survey.spread
        size = len(self.belief.centre)
        curvatures, axes = np.linalg.eigh(self.belief.curvature)
        known = (axes * (1 - 1 / np.sqrt(1 + np.maximum(curvatures, 0) / 24))) @ axes.T
        points = sobol_points(count, size, self.rng)
        points = np.clip(points + (self.belief.centre - points) @ known, 0, 1)
        jolts = self.rng.standard_normal((count, len(spread))) * spread * course.is_speed
        jolts *= np.geomspace(0.01, 1, count)[:, None]
        before = [w for w in self.windows if first - self.length <= w.end <= first]
        run_in = (course.times[-1] - course.times[0]) * self.length / len(course) * course.is_driven

        def start(index: int) -> Window:
            point = points[index]
            if before:
                last = before[-1]
                last = last.restarted(course, max(last.first, last.end - self.length // 4))
            else:
                lead = run_in * (1 + index / count)
                last = Window(first, first, point, course.assembled(point, first, lead))
            chart = Chart(course, spread, last.first, last.point, last.state)
            return last._replace(point=point, state=chart.shifted(point, jolts[index])[0])

        return in_parallel(start, range(count))

    def _refine(self, window: Window, *, smooth: bool) -> Refined:
        spread = self.survey.spread
        return refine(self.course, spread, self.descent, window, self.belief, smooth=smooth)

    def _fitted(self, window: Window) -> Refined:
        if self.course.impulsive.any():
            window = self._refine(window, smooth=True).window
        return self._refine(window, smooth=False)

    def _grown(self, first: int, end: int, runs: int, count: int) -> Iterator[Refined]:
        """Full windows, grown from the most promising seeds, for as long as they are asked for."""
        short = max(self.length // 3, min(24, self.length))
        tried = seeds(self.course, self._starts(first, runs), first, end, short, count)
        for batch in range(0, len(tried), 8):
            trials = in_parallel(
                lambda seed: self._refine(seed, smooth=True), tried[batch : batch + 8]
            )
            # Tracking runs forwards, so of the seeds that reach the noise the earliest is best.
            trials = [trial for trial in trials if np.isfinite(trial.loss)]
            trials.sort(key=lambda trial: (max(trial.loss, 1.0), trial.window.first))
            yield from (g for g in in_parallel(self._grow, trials[:2]) if np.isfinite(g.loss))

    def _grow(self, trial: Refined) -> Refined:
        window = trial.window
        end = min(window.first + self.length, len(self.course))
        while (longer := window.first + int(1.45 * (window.end - window.first))) < end:
            window = self._refine(window._replace(end=longer), smooth=True).window
        return self._fitted(window._replace(end=end))

    def _chain(self, grown: Refined, limit: int) -> list[Window]:
        """Overlapping windows, each started from the last, until the lock is lost or `limit`."""
        chain, fresh = [], 1.0
        while True:
            window = grown.window
            chain.append(window)
            self.belief = Belief(window.point, self.belief.curvature + fresh * grown.information)
            self.report(
                "following the record",
                self.covered() + (window.end - chain[0].first) / len(self.course),
            )
            if window.end >= limit:
                return chain
            for fresh in (1 / 2, 1 / 4, 1 / 8):
                end = min(window.end + max(int(fresh * self.length), 1), limit)
                trial = window.restarted(self.course, max(window.first, end - self.length))
                trial = trial._replace(end=end)
                near = trial.level(self.course) < 3 * self.expected
                grown = self._refine(trial, smooth=False) if near else self._fitted(trial)
                if self.is_locked(grown.window) and self.is_locked(grown.window, window.end):
                    break
            else:
                return chain

    def _keep(self, chain: list[Window], limit: int) -> None:
        """Cut a chain into windows that do not overlap."""
        cursor, limit = chain[0].first, min(limit, chain[-1].end)
        while cursor < limit:
            window = [window for window in chain if window.first <= cursor][-1]
            window = window.restarted(self.course, cursor)._replace(end=min(window.end, limit))
            self.windows.append(window)
            cursor = window.end
        self.windows.sort(key=lambda window: window.first)
