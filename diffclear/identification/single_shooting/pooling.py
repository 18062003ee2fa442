"""From the fit of a long record's steadiest excerpt to that of all its excerpts.

Each is first fitted alone, in the parameters and what belongs to it, such as its speed and phase.
That shows how well the estimates repeat, and whether they change along the record. One descent on
all of them together then narrows the intervals.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from ..._errors import ComputationError
from ..._fields import ensured
from ...mechanism.cycle import cycle_of
from ...recordings.recording import Recording
from ...simulation.batch import in_parallel
from ..assessment import Rival
from ..baseline import Baseline
from ..estimator import Options, Solution
from ..parameters import PriorRows
from ..problem import Problem
from ..result import Excerpt
from ..rig.kinds import Fault
from ..study import Study
from .estimator import solution_of
from .found import Found
from .search import Search

_EFFORT = 0.1
"""The share of a whole search's work that each further step gets. All start near their optima."""

LOST_SHARE = 0.15
"""A run from a baseline has lost its recording if it follows so much less of it than that did."""


def refitted(solution: Solution, sampled: Study, options: Options) -> list[Found]:
    """Fit each excerpt of a study near the steadiest's `solution`, and drop any that is lost."""
    fitted = solution.problem
    sources = [recording.source for recording in fitted.study.recordings]
    fitted.monitor.report("fitting the other excerpts", 1.0)

    def refit(task: tuple[Recording, np.random.Generator]) -> Found | None:
        recording, rng = task
        unknown = np.ones(fitted.size)
        index = sources.index(recording.source)
        baseline = Baseline.of(solution, unknown, index)
        study = dataclasses.replace(sampled, recordings=recording, validation=())
        problem, start, prior = baseline.applied(Problem(study, fitted.monitor.aside()))
        start = _starting_at(problem, start, _cycles_at_start(solution, index))
        is_shared = (prior.weights > 0) & ~problem.unknowns.is_separate
        held = {int(index): float(start[index]) for index in np.flatnonzero(is_shared)}
        own = options._replace(rng=rng, held=held, prior=prior, effort=_EFFORT, is_last=True)
        try:
            search = Search(problem, own._replace(start=None), runs=64)
            found = search.near(start)
            if found.in_step() < solution.in_step - LOST_SHARE:
                found = max(found, search.run(), key=Found.in_step)
        except ComputationError:
            return None
        return found if found.is_in_step() else None

    tasks = zip(sampled.recordings, options.rng.spawn(len(sampled.recordings)), strict=True)
    return [found for found in in_parallel(refit, tasks) if found is not None]


def _cycles_at_start(solution: Solution, index: int) -> float:
    """Return the drives' phase, in cycles, at which the run-in of one recording begins."""
    problem = solution.problem
    forward = problem.forwards[index]
    return forward.start(solution.point[forward.used]) / _period(problem, index)


def _starting_at(problem: Problem, point: np.ndarray, phase: float) -> np.ndarray:
    """Return a point of one recording whose run-in begins at a `phase` of the drives, in cycles.

    That phase chooses among orbits. It also sets the speed of the last impact before a pin seats,
    and so the damping of a pin that then stays seated.
    """
    (forward,) = problem.forwards
    period = _period(problem, 0)
    middle = forward.start(np.full_like(point, 0.5))
    whole_cycles = round(middle / period - phase)
    return forward.starting_near(point, (whole_cycles + phase) * period)


def _period(problem: Problem, index: int) -> float:
    """Return the duration (s) of the machine's cycle in one recording."""
    study = problem.study
    return ensured(cycle_of(study.mechanism)) / study.recordings[index].pace


def summaries(parts: Sequence[Found]) -> tuple[Excerpt, ...]:
    """Return the parameters' values in each excerpt."""
    excerpts = []
    for part in parts:
        problem = part.misfit.stretch.problem
        (recording,) = problem.study.recordings
        named = problem.reported_values(part.point)
        span = float(recording.times[0]), float(recording.times[-1])
        excerpts.append(Excerpt(recording.source, span, recording.pace, named))
    return tuple(excerpts)


def pooled(solution: Solution, sampled: Study, options: Options) -> Solution:
    """Return the solution of all the excerpts, or else the same one with what they show."""
    parts = refitted(solution, sampled, options)
    solution = solution._replace(excerpts=summaries(parts))
    problems = [part.misfit.stretch.problem for part in parts]
    recordings = [problem.study.recordings[0] for problem in problems]
    sources = {recording.source for recording in recordings}
    if len(parts) == len(sources) or len(sources) < len(solution.problem.study.recordings):
        return solution

    study = dataclasses.replace(sampled, recordings=recordings)
    joint = Problem(study, solution.problem.monitor).on(solution.problem.rig)
    joint = joint.with_models({"disturbances": p.forwards[0].model.disturbances} for p in problems)
    start, prior = _joint_start(joint, parts, solution)
    joint.monitor.report("pooling the excerpts", 1.0)
    own = options._replace(start=start, prior=prior, effort=_EFFORT)
    try:
        found = Search(joint, own, runs=1).run()
    except ComputationError:
        return solution
    if found.in_step() < solution.in_step - LOST_SHARE:  # No one value suits them all.
        return solution
    together = solution_of(found._replace(faults=tuple(_shared_faults(solution, joint))), options)
    evidence = together.evidence._replace(rivals=list(_rivals(solution, together)))
    return together._replace(excerpts=solution.excerpts, evidence=evidence)


def _rivals(steadiest: Solution, together: Solution) -> Iterator[Rival]:
    """Yield the steadiest excerpt's rivals beside the pooled optimum. No other has tested them."""
    fitted = slice(len(steadiest.problem.unknowns.fitted))
    for point, rise in steadiest.evidence.rivals:
        rival = together.point.copy()
        rival[fitted] += (point - steadiest.point)[fitted]
        yield Rival(rival, rise)


def _joint_start(
    joint: Problem, parts: Sequence[Found], steadiest: Solution
) -> tuple[np.ndarray, PriorRows]:
    """Return the median of the excerpts' own optima, and the prior for all of them together."""
    points = np.full((len(parts), joint.size), np.nan)
    centre = np.empty(joint.size)
    weights = np.empty(joint.size)
    for row, part, used in zip(points, parts, joint.unknowns.used_by, strict=True):
        row[used] = part.point
        centre[used] = part.misfit.prior.centre
        weights[used] = part.misfit.prior.weights
    # The refits held what is shared, and that gets its tolerances back.
    first = joint.unknowns.used_by[0]
    is_shared = ~joint.unknowns.is_separate[first]
    earlier = steadiest.problem.unknowns.used_by[0][is_shared]
    centre[first[is_shared]] = steadiest.prior.centre[earlier]
    weights[first[is_shared]] = steadiest.prior.weights[earlier]
    return np.nanmedian(points, axis=0), PriorRows(centre, weights)


def _shared_faults(steadiest: Solution, joint: Problem) -> Iterator[Fault]:
    """Yield the steadiest excerpt's faults that all the excerpts share, as `joint` indexes them."""
    for known in steadiest.faults:
        if steadiest.problem.unknowns.is_separate[known.indices].any():
            continue
        for fault in joint.faults:
            if (fault.kind, fault.owner) == (known.kind, known.owner):
                yield fault._replace(is_clear=known.is_clear)
