"""Locking on to a recording somewhere, and following it from there, window by window."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...simulation.batch import in_parallel
from ..diagnosis import LEAST_COVERAGE
from ..estimator import Options
from ..forward import Window
from ..parameters import sobol_points
from ..tiles import noise_margin
from .survey import Survey, closest_windows
from .window import QuadraticPrior, WindowFit, fit_window

_STRETCH = 5
"""The windows that one batch of free runs covers."""

_ATTEMPTS = 5
"""The batches that may seek a first lock."""

_QUICK_TRIALS = (2, 24)
"""Where another estimator is left, the fewest and the most windows to try for a first lock."""

_QUICK_WORK = 2e6
"""The work that is allowed between those. A window costs its steps times the states squared."""

_QUICK_MISSES = 3
"""There, a pass that has covered little ends after so many stretches in a row fail to lock."""


def gaps(windows: Sequence[Window], samples: int) -> Iterator[tuple[int, int]]:
    """Yield the ends of each stretch that ordered `windows` leave uncovered. It may be empty."""
    first = 0
    for window in windows:
        yield first, window.first
        first = window.end
    yield first, samples


@dataclasses.dataclass
class Tracker:
    """Covers one recording with locked windows, which are those whose residuals are at the noise.

    Each window that locks adds its information about the parameters to `running_prior`. `report`
    takes a text and the share of the work that is done.
    """

    survey: Survey
    runs: int
    options: Options
    running_prior: QuadraticPrior
    report: Callable[[str, float], None]
    expected: float = 1.0
    """The mean square residual of a window that is locked on, in units of the noise."""

    def __post_init__(self) -> None:
        self.forward = self.survey.forward
        self.length = self.survey.length
        self.windows: list[Window] = []
        """The locked windows, in order. They do not overlap."""

    def is_locked(self, window: Window, since: int = 0) -> bool:
        """Whether the window's residuals, from the sample `since` on, are at the noise."""
        count = self.survey.count(window._replace(first=max(since, window.first)))
        return self.forward.mean_square(window, since) < self.expected * noise_margin(count + 1)

    def find_first_lock(self) -> None:
        """Find a first chain of locked windows, and with it the parameters.

        If none reaches the noise, the last estimator takes the best window's misfit as `expected`.
        """
        total = len(self.forward)
        initial_prior = self.running_prior
        tried = []
        for fitted in itertools.islice(self._first_trials(), self._trial_limit()):
            tried.append(fitted)
            if self.is_locked(fitted.window):
                chain = self._chain(fitted, total)
                present = self.forward.present
                # One window can be explained by wrong values. Two in a row cannot.
                share = present[chain[0].first : chain[-1].end].sum() / present.sum()
                if share >= min(2 * self.length / total, 0.5):
                    self._keep(chain, total)
                    return
                self.running_prior = initial_prior
        if tried and self.options.is_last:
            best = min(tried, key=lambda fitted: self.forward.mean_square(fitted.window))
            self.expected = max(2 * self.forward.mean_square(best.window), self.expected)
            self._keep(self._chain(best, total), total)

    def _first_trials(self) -> Iterator[WindowFit]:
        """Yield fitted windows from one stretch of the recording after another."""
        total = len(self.forward)
        span = _STRETCH * self.length
        for attempt in range(_ATTEMPTS):
            self.report("searching for a first lock", 0.0)
            first = attempt * span % max(total - 2 * self.length, 1)
            end = max(min(first + span, total - self.length + 1), first + 1)
            yield from self._trial_windows(first, end, self.runs, max(self.runs // 8, 1))

    def _trial_limit(self) -> int | None:
        """Return how many windows to try for a first lock, or None if there is no limit.

        The work grows as the square of the states, since a Jacobian has a column for each.
        """
        if self.options.is_last:
            return None
        work = max(self.survey.steps * self.length * len(self.survey.spread) ** 2, 1)
        return int(np.clip(_QUICK_WORK / work, *_QUICK_TRIALS))

    def fill(self, runs: int) -> None:
        """Try to lock on to each stretch that is not yet covered, with `runs` free runs on it."""
        cursor = 0
        misses = 0
        while (gap := self._next_gap(cursor)) is not None:
            first, limit = gap
            self.report("locking on", self.covered())
            end = min(limit, first + _STRETCH * self.length)
            trials = self._trial_windows(first, end - self.length // 3, runs, runs // 6)
            fitted = next((trial for trial in trials if self.is_locked(trial.window)), None)
            cursor = end
            misses += 1
            if fitted is not None and first <= fitted.window.first < limit:
                self._keep(self._chain(fitted, limit), limit)
                cursor = first
                misses = 0
            is_behind = self.covered() < LEAST_COVERAGE * end / len(self.forward)
            if is_behind and misses >= _QUICK_MISSES and not self.options.is_last:
                return

    def covered(self) -> float:
        """Return the share of the recording's samples that lie in locked windows."""
        return sum(window.end - window.first for window in self.windows) / len(self.forward)

    def _next_gap(self, cursor: int) -> tuple[int, int] | None:
        """Return the ends of the next uncovered stretch that is longer than half a window."""
        for first, end in gaps(self.windows, len(self.forward)):
            if end - max(first, cursor) > self.length // 2:
                return max(first, cursor), end
        return None

    def _starts(self, first: int, count: int) -> list[Window]:
        """Return the starts of `count` free runs that will pass the sample `first`.

        They continue the window just before it, or else leave the model's initial state. Their
        parameters scatter as far as `running_prior` allows, and their velocities are disturbed.
        """
        forward = self.forward
        survey = self.survey
        rng = self.options.rng
        # Along each axis of the prior, the points are drawn in to its width. A uniform value has a
        # variance of 1/12, which is a curvature of 24 in chi-squared.
        curvatures, axes = np.linalg.eigh(self.running_prior.curvature)
        contractions = 1 - 1 / np.sqrt(1 + np.maximum(curvatures, 0) / 24)
        known = (axes * contractions) @ axes.T
        points = sobol_points(count, survey.prior, rng)
        points = np.clip(points + (self.running_prior.centre - points) @ known, 0, 1)

        draws = rng.standard_normal((count, len(survey.spread)))
        speed_changes = draws * survey.spread * survey.is_speed
        speed_changes *= np.geomspace(0.01, 1, count)[:, None]
        before = [w for w in self.windows if first - self.length <= w.end <= first]
        is_driven = any(joint.is_driven() for joint in forward.model.mechanism.joints.values())
        run_in = survey.seconds if is_driven else 0.0

        def start(index: int) -> Window:
            point = points[index]
            if before:
                last = before[-1]
                last = forward.restarted(last, max(last.first, last.end - self.length // 4))
            else:
                lead = run_in * (1 + index / count)
                last = Window(first, first, point, forward.free_state(point, first, lead))
            state, _ = survey.coordinates(last).shifted(point, speed_changes[index])
            return last._replace(point=point, state=state)

        return in_parallel(start, range(count))

    def _fit_once(self, window: Window, *, smooth: bool) -> WindowFit:
        return fit_window(
            self.survey, self.options.descent, window, self.running_prior, smooth=smooth
        )

    def _fit_fully(self, window: Window) -> WindowFit:
        """Fit a window, with its residuals smoothed at first if any sensor is impulsive."""
        if self.survey.impulsive.any():
            window = self._fit_once(window, smooth=True).window
        return self._fit_once(window, smooth=False)

    def _trial_windows(self, first: int, end: int, runs: int, count: int) -> Iterator[WindowFit]:
        """Lazily yield full windows, grown from the `count` best short matches of free runs."""
        short = max(self.length // 3, min(24, self.length))
        tried = closest_windows(self.survey, self._starts(first, runs), first, end, short, count)
        for batch in range(0, len(tried), 8):
            seeds = tried[batch : batch + 8]
            trials = in_parallel(lambda seed: self._fit_once(seed, smooth=True), seeds)
            # Tracking runs forwards, so of the seeds that reach the noise the earliest is best.
            trials = [trial for trial in trials if np.isfinite(trial.loss)]
            trials.sort(key=lambda trial: (max(trial.loss, 1.0), trial.window.first))
            grown = in_parallel(self._grow, trials[:2])
            yield from (full for full in grown if np.isfinite(full.loss))

    def _grow(self, trial: WindowFit) -> WindowFit:
        """Lengthen a short window by stages to the full length, refitting it at each."""
        window = trial.window
        end = min(window.first + self.length, len(self.forward))
        while (longer := window.first + int(1.45 * (window.end - window.first))) < end:
            window = self._fit_once(window._replace(end=longer), smooth=True).window
        return self._fit_fully(window._replace(end=end))

    def _chain(self, fitted: WindowFit, limit: int) -> list[Window]:
        """Follow the record with overlapping windows, up to a loss of lock or to `limit`."""
        chain = []
        new_share = 1.0
        while True:
            window = fitted.window
            chain.append(window)
            # The windows overlap, so each adds only the information of its new samples.
            curvature = self.running_prior.curvature + new_share * fitted.information
            self.running_prior = QuadraticPrior(window.point, curvature)
            in_chain = (window.end - chain[0].first) / len(self.forward)
            self.report("following the record", self.covered() + in_chain)
            advanced = self._advanced(window, limit) if window.end < limit else None
            if advanced is None:
                return chain
            fitted, new_share = advanced

    def _advanced(self, window: Window, limit: int) -> tuple[WindowFit, float] | None:
        """Return the next locked window and the share of it that is new, or None if none locks.

        It starts from the run of this `window`. If it does not lock, a smaller advance is tried.
        """
        for new_share in (1 / 2, 1 / 4, 1 / 8):
            end = min(window.end + max(int(new_share * self.length), 1), limit)
            trial = self.forward.restarted(window, max(window.first, end - self.length))
            trial = trial._replace(end=end)
            is_near = self.forward.mean_square(trial) < 3 * self.expected
            fitted = self._fit_once(trial, smooth=False) if is_near else self._fit_fully(trial)
            # The new samples are judged alone too, so that the old ones cannot hide their misfit.
            if self.is_locked(fitted.window) and self.is_locked(fitted.window, since=window.end):
                return fitted, new_share
        return None

    def _keep(self, chain: list[Window], limit: int) -> None:
        """Cut a chain into windows that do not overlap, and add them to `windows`."""
        cursor = chain[0].first
        limit = min(limit, chain[-1].end)
        while cursor < limit:
            window = [window for window in chain if window.first <= cursor][-1]
            window = self.forward.restarted(window, cursor)._replace(end=min(window.end, limit))
            self.windows.append(window)
            cursor = window.end
        self.windows.sort(key=lambda window: window.first)
