"""`MultipleShooting`: the estimator for recordings whose initial state is unknown."""

import dataclasses

import numpy as np

from ..._errors import ComputationError
from ...simulation.batch import in_parallel
from .. import diagnosis
from ..assessment import REFINEMENT
from ..estimator import AbstractEstimator, Followed, Options, Solution, Unsuited
from ..forward import Trajectory
from ..problem import Problem
from ..residuals import by_sensor
from ..result import Windows
from ..rig.rig import Rig
from .pooling import Segment, pool_windows, pooled_evidence
from .survey import survey
from .tracking import Tracker, gaps
from .window import QuadraticPrior, fit_window

_REFILLS = (48, 96)
"""The free runs on each stretch that is not yet covered, in each later pass over the recording."""

_HELD_CURVATURE = 1e10
"""The curvature of the prior of a coordinate whose value is known."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultipleShooting(AbstractEstimator):
    """Fits short windows of each recording, each from its own initial state, to shared parameters.

    It is for a machine that is chaotic, or that does not forget its start. `fit` turns to it when
    the study's `initial_state` is `"unknown"` and no single run follows the record. With contacts,
    the model must match the rig.

    Free runs of the model supply plausible states. A window is *locked* once its residuals are down
    to the noise. Each locked window starts the next, and least squares then pools them all.
    Stretches that never lock are set aside, and counted in the result's `windows`. A window's
    length is the study's `window`, or else follows from how fast the model's runs diverge.

    The method is that of Bock and Plitt (1984), doi:10.1016/S1474-6670(17)61205-9, without the
    constraints that join each window's end to the next one's start.

    Args:
        runs: The number of free runs in one attempt at a first lock. An eighth as many of their
            closest matches to the data are refined. Raise it if no window locks.
    """

    def estimate(self, problem: Problem, options: Options) -> Solution:
        """Cover the recordings with windows, and pool them. `fit` calls this."""
        toleranced = problem.on(Rig.toleranced(problem.study))
        # The tolerances slow the search, so they wait unless this is a rig's last chance.
        problem = toleranced if options.is_last else problem
        trackers, point = track_recordings(problem, self.runs, options)
        problem.monitor.report("pooling the windows", 1.0)
        pooled = PooledFit(problem, options, trackers, point)
        tolerance = float(problem.study.solver.tolerance)
        pooled.run(tolerance)
        if problem.size < toleranced.size:
            pooled = pooled.on(toleranced)
        tolerance /= REFINEMENT
        pooled.run(tolerance)
        problem = pooled.problem
        trajectories = pooled.trajectories()
        sensors = by_sensor(problem, trajectories)
        windows = window_summary(pooled.trackers, pooled.locked)
        return Solution(
            problem=problem,
            point=pooled.point,
            prior=problem.unknowns.prior,
            evidence=pooled_evidence(problem, pooled.segments, pooled.weights, tolerance),
            trajectories=trajectories,
            missed=[index for index, sensor in enumerate(sensors) if sensor.is_missed],
            profile=pooled.profile,
            tolerance=tolerance,
            horizon=problem.duration,
            warnings=list(diagnosis.about_windows(windows)),
            windows=windows,
        )

    def follow(self, problem: Problem, options: Options) -> Followed:
        """Find the states of a held-out recording's windows. `fit` calls this."""
        trackers, point = track_recordings(problem, self.runs, options)
        pooled = PooledFit(problem, options, trackers, point)
        pooled.run(float(problem.study.solver.tolerance))
        coverage = window_summary(pooled.trackers, pooled.locked).coverage
        return Followed(pooled.point, pooled.trajectories(), coverage)


def track_recordings(
    problem: Problem, runs: int, options: Options
) -> tuple[list[Tracker], np.ndarray]:
    """Cover each recording in turn with locked windows, handing on what is known of the point.

    Returns:
        A tracker with the windows of each recording, and the latest estimate of the point.

    Raises:
        Unsuited: If too little of a recording locks, and another estimator is left.
    """
    count = len(problem.forwards)
    held = list(options.held)
    point = problem.point({})
    point[held] = list(options.held.values())
    curvature = np.diag(2 * problem.unknowns.prior.weights**2)
    curvature[held, held] = _HELD_CURVATURE
    trackers = []
    for index, used in enumerate(problem.unknowns.used_by):
        block = np.ix_(used, used)
        tracker = Tracker(
            survey(problem, index, options.rng),
            runs,
            options,
            QuadraticPrior(point[used], curvature[block]),
            lambda text, done, i=index: problem.monitor.report(text, (i + done) / count),
        )
        trackers.append(tracker)
        tracker.find_first_lock()
        if tracker.windows or options.is_last:
            for refill in _REFILLS:
                point[used] = tracker.running_prior.centre
                _record_checkpoint(problem, point, _segments(trackers))
                tracker.fill(refill)
        point[used] = tracker.running_prior.centre
        curvature[block] = tracker.running_prior.curvature
        if not options.is_last and tracker.covered() < diagnosis.LEAST_COVERAGE:
            raise Unsuited
    point[held] = list(options.held.values())
    return trackers, point


class PooledFit:
    """The joint least-squares fit of the windows of all the recordings.

    `run` updates the common `point`, the sensors' `weights` and the `segments` that were fitted.
    `locked` holds those of them that reach the noise.
    """

    def __init__(
        self, problem: Problem, options: Options, trackers: list[Tracker], point: np.ndarray
    ) -> None:
        self.problem = problem
        self.trackers = trackers
        self._options = options
        self._free = problem.unknowns.prior.holding(options.held).free
        self.segments = _segments(trackers)
        self.point = point
        self.locked: list[Segment] = []
        self.weights = np.ones(len(problem.noise))

    def on(self, problem: Problem) -> "PooledFit":
        """Return the same windows in a `problem` that has further unknowns after these."""
        point = np.r_[self.point, problem.point({})[len(self.point) :]]
        trackers = []
        for index, tracker in enumerate(self.trackers):
            forward = dataclasses.replace(
                problem.forwards[index],
                tolerance=tracker.forward.tolerance,
                step_budget=tracker.forward.step_budget,
            )
            surveyed = dataclasses.replace(tracker.survey, forward=forward)
            moved = dataclasses.replace(tracker, survey=surveyed)
            moved.windows = [
                segment.window._replace(point=point[forward.used])
                for segment in self.segments
                if segment.recording == index
            ]
            trackers.append(moved)
        return PooledFit(problem, self._options, trackers, point)

    def trajectories(self) -> list[Trajectory]:
        return _trajectories(self.trackers, self.segments)

    def refit(
        self, segments: list[Segment], start: np.ndarray, held: int | None = None
    ) -> tuple[list[Segment], np.ndarray]:
        """Return `segments` at their best common point, and that point, without storing them.

        The coordinate with the index `held` keeps its value in `start`.
        """
        free = self._free & (np.arange(len(start)) != held)
        prior = self.problem.unknowns.prior
        return pool_windows(segments, start, free, self.weights, prior, self._options.descent)

    def run(self, tolerance: float) -> None:
        """Pool the windows, and again without any that lose their lock on the way."""
        problem = self.problem
        trackers = self.trackers
        segments = [segment.at_tolerance(tolerance) for segment in self.segments]
        for tracker in trackers:
            tracker.forward = tracker.forward.at_tolerance(tolerance)
        while segments:
            sensors = by_sensor(problem, _trajectories(trackers, segments))
            levels = [sensor.stated_noise or sensor.mean_square**0.5 for sensor in sensors]
            self.weights = 1 / np.maximum(levels, 1e-3)
            segments, self.point = self.refit(segments, self.point)
            _record_checkpoint(problem, self.point, segments)
            self.locked = [s for s in segments if trackers[s.recording].is_locked(s.window)]
            # Either no window has lost its lock, or there is no better set to go on with.
            if segments and len(self.locked) in (0, len(segments)):
                self.segments = segments
                return
            segments = self.locked
        raise ComputationError(
            "the model could not be run through any window of the recording. Check that "
            "`diffclear simulate` works with values from within the bounds."
        )

    def profile(self, index: int, start: np.ndarray) -> float:
        """Return the least chi-squared near `start`, with the coordinate of that index held."""
        segments, point = self.refit(self.segments, start, index)
        if _measured_count(segments) != _measured_count(self.segments):
            return np.inf  # A dropped window would otherwise cost nothing.

        def least(segment: Segment) -> float:
            # A state that is left short of its best would make the interval too narrow.
            settled = fit_window(segment.survey, self._options.descent, segment.window).window
            both = segment, segment._replace(window=settled)
            return min(float(version.squares() @ self.weights**2) for version in both)

        prior = np.sum(self.problem.unknowns.prior.residuals(point) ** 2)
        return sum(in_parallel(least, segments)) + prior


def _segments(trackers: list[Tracker]) -> list[Segment]:
    segments = []
    for index, tracker in enumerate(trackers):
        segments += [Segment(index, tracker.survey, window) for window in tracker.windows]
    return segments


def _measured_count(segments: list[Segment]) -> int:
    return sum(segment.survey.count(segment.window) for segment in segments)


def _record_checkpoint(problem: Problem, point: np.ndarray, segments: list[Segment]) -> None:
    """Add the windows' misfit and coverage to the fit's history."""
    if count := _measured_count(segments):
        squares = np.sum(in_parallel(Segment.squares, segments))
        problem.note(point, squares / count, count / len(problem.ages))


def _trajectories(trackers: list[Tracker], segments: list[Segment]) -> list[Trajectory]:
    """Join the windows' runs along each recording, with NaN where there is no window."""

    def unfollowed(tracker: Tracker) -> Trajectory:
        states = np.full((len(tracker.forward), len(tracker.survey.spread)), np.nan)
        return Trajectory(np.full(tracker.forward.measured.shape, np.nan), states, 0)

    trajectories = [unfollowed(tracker) for tracker in trackers]
    runs = in_parallel(lambda segment: segment.forward.run(segment.window), segments)
    for segment, run in zip(segments, runs, strict=True):
        whole = trajectories[segment.recording]
        whole.residuals[segment.rows] = run.residuals
        whole.states[segment.rows] = run.states
    return trajectories


def window_summary(trackers: list[Tracker], locked: list[Segment]) -> Windows:
    """Count the windows that locked and those that were set aside, and find the share covered."""
    set_aside = 0
    for index, tracker in enumerate(trackers):
        windows = [segment.window for segment in locked if segment.recording == index]
        for first, end in gaps(windows, len(tracker.forward)):
            set_aside += round((end - first) / tracker.length)
    measured = sum(int(tracker.forward.present.sum()) for tracker in trackers)
    coverage = _measured_count(locked) / measured
    return Windows(len(locked), set_aside, coverage, trackers[0].survey.seconds)
