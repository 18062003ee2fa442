"""The fit of recordings whose initial state is unknown."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._errors import ComputationError
from ...simulation.batch import in_parallel
from ..curves import Followed
from ..descent import Descent
from ..finish import GRADIENT_ERROR, TIGHTEST, gradient_errors, tighter
from ..optimum import Optimum
from ..problem import Problem
from ..result import Windows
from ..scan import sobol_points
from .chart import Chart
from .course import Course
from .ensemble import Survey, survey
from .pooling import Piece, linear_model, pool, refitted, squares
from .tracking import Tracker
from .window import Belief


def prepared(problem: Problem, index: int, points: np.ndarray) -> tuple[Course, Survey]:
    """A recording's course, compiled, and its survey from runs at `points`."""
    course = Course(problem, index)

    def compile_jacobian() -> None:
        point = points[0]
        chart = Chart(course, np.ones(len(course.movable)), 0, point, course.assembled(point, 0))
        course.linearized(point, *chart.place(point, np.zeros(chart.size)), 0, 1)

    # The longest compilation goes on beside the survey.
    jobs = (compile_jacobian, lambda: survey(course, points))
    found: Any = in_parallel(lambda job: job(), jobs)[1]
    if problem.study.window is not None:
        rate = (len(course) - 1) / (course.times[-1] - course.times[0])
        found = found._replace(length=int(np.clip(problem.study.window * rate, 16, len(course))))
    return course, found


def fit_in_windows(
    problem: Problem,
    descent: Descent,
    rng: np.random.Generator,
    report: Callable[[str, float], None],
    held: dict[int, float] | None = None,
) -> Optimum:
    """`held` has the coordinates that are known already."""
    held = held or {}
    free = ~np.isin(np.arange(problem.size), list(held))
    point, curvature = problem.point({}), np.diag(1e10 * ~free)
    point[~free] = [held[index] for index in sorted(held)]
    trackers, count = [], len(problem.study.recordings)
    for index, used in enumerate(problem.unknowns.used_by):
        course, found = prepared(problem, index, sobol_points(8, len(used), rng))
        own = np.ix_(used, used)
        tracker = Tracker(
            course,
            found,
            descent,
            rng,
            Belief(point[used], curvature[own]),
            lambda text, done, before=index: report(text, 0.85 * (before + done) / count),
        )
        for stage in (tracker.anchor, tracker.fill):
            stage()
            point[used], curvature[own] = tracker.belief
            _note(problem, point, [Piece(course, found.spread, w) for w in tracker.windows])
        trackers.append(tracker)
    point[~free] = [held[index] for index in sorted(held)]

    report("pooling the windows", 0.85)
    pieces = [Piece(t.course, t.survey.spread, window) for t in trackers for window in t.windows]
    tracker_of = {id(tracker.course): tracker for tracker in trackers}
    weights = np.ones(len(problem.noise))
    tolerance = float(problem.study.solver.tolerance)
    pair, locked = None, []
    while pieces:
        counts = sum(p.course.present[p.window.first : p.window.end].sum(axis=0) for p in pieces)
        weights = problem.weights(squares(pieces) / np.maximum(counts, 1))
        pieces, point = pool(pieces, point, free, weights, descent)
        _note(problem, point, pieces)
        locked = [piece for piece in pieces if tracker_of[id(piece.course)].is_locked(piece.window)]
        if not pieces or len(pieces) > len(locked) > 0:
            pieces = locked
            continue
        pair = [
            linear_model(pieces, problem.size, weights, tighter(tolerance, by)) for by in (1, 30)
        ]
        if tolerance < 2 * TIGHTEST or not gradient_errors(*pair).max() > 4 * GRADIENT_ERROR:
            break
        tolerance /= 10
        for tracker in trackers:
            tracker.course.tolerance = np.float64(tolerance)
    if not pieces or pair is None:
        raise ComputationError(
            "the model could not be run through any window of the recording. Check that "
            "`diffclear simulate` works with values from within the bounds."
        )

    def profiled(index: int, start: np.ndarray) -> float:
        moved, _ = pool(pieces, start, free & (np.arange(len(free)) != index), weights, descent)
        whole = _samples(moved) == _samples(pieces)  # A window that is dropped would cost nothing.
        if not whole:
            return np.inf
        # A state that is left short of its best would make the interval too narrow.
        settled = in_parallel(lambda piece: refitted(piece, descent), moved)
        return sum(
            min(float(squares([p]) @ weights**2) for p in two)
            for two in zip(moved, settled, strict=True)
        )

    states = sum(Chart(p.course, p.spread, p.window.first, *p.window[2:]).size for p in pieces)
    return Optimum(
        point=point,
        tolerance=tolerance,
        fitted=pair[0],
        tighter=pair[1],
        weights=weights,
        unknowns=problem.size + states,
        sways=np.median([tracker.survey.sway for tracker in trackers], axis=0),
        profiled=profiled,
        horizon=problem.duration,
        followed=[_followed(tracker, pieces) for tracker in trackers],
        windows=_counted(trackers, locked),
    )


def _note(problem: Problem, point: np.ndarray, pieces: list[Piece]) -> None:
    if count := _samples(pieces):
        problem.note(point, squares(pieces).sum() / count, count / problem.present.sum())


def _followed(tracker: Tracker, pieces: list[Piece]) -> Followed:
    course = tracker.course
    residuals = np.full(course.measured.shape, np.nan)
    states = np.full((len(course), len(course.movable)), np.nan)
    for first, end, point, state in (piece.window for piece in pieces if piece.course is course):
        residuals[first:end], states[first:end], _ = course.run(point, state, first, end)
    return Followed(residuals, states)


def _samples(pieces: list[Piece]) -> int:
    return sum(int(p.course.present[p.window.first : p.window.end].sum()) for p in pieces)


def _counted(trackers: list[Tracker], pieces: list[Piece]) -> Windows:
    set_aside = 0
    for tracker in trackers:
        own = [piece.window for piece in pieces if piece.course is tracker.course]
        edges = np.array([0, *(edge for window in own for edge in window[:2]), len(tracker.course)])
        set_aside += int(np.sum(np.round((edges[1::2] - edges[::2]) / tracker.length)))
    course, length = trackers[0].course, trackers[0].length
    return Windows(
        locked=len(pieces),
        set_aside=set_aside,
        coverage=_samples(pieces) / sum(int(tracker.course.present.sum()) for tracker in trackers),
        length=float((course.times[-1] - course.times[0]) * length / (len(course) - 1)),
    )
