"""Which estimator fits a study, and to which of its excerpts."""

from .._errors import InputError
from .estimator import AbstractEstimator, Options, Solution, Unsuited
from .excerpts import Excerpts
from .monitor import Monitor
from .multiple_shooting.estimator import MultipleShooting
from .problem import Problem
from .single_shooting.estimator import SingleShooting
from .single_shooting.pooling import pooled
from .synthetic.estimator import SyntheticLikelihood
from .training import train


def solve(
    excerpts: Excerpts,
    monitor: Monitor,
    chosen: AbstractEstimator | None,
    options: Options,
    *,
    pooling: bool = True,
) -> tuple[AbstractEstimator, Solution]:
    """Try each estimator that could suit a study, until one follows the record.

    One run's search needs only the steadiest excerpt. With `pooling`, the others are then added.
    """
    problem = Problem(excerpts.steadiest, monitor)
    if problem.study.learned_values():
        return _learn(problem, chosen or SingleShooting(), options)
    mechanism = problem.study.mechanism
    has_contacts = bool(mechanism.interfaces()) and not problem.is_prescribed
    waiting = [chosen or SingleShooting()]
    if chosen is None:
        if problem.has_unknown_state:
            waiting.append(MultipleShooting())
        if has_contacts and options.finish:
            waiting.append(SyntheticLikelihood())
    is_sampled = len(excerpts.sampled.recordings) > len(excerpts.steadiest.recordings)
    while True:  # The last estimator never raises `Unsuited`.
        estimator = waiting.pop(0)
        own = options._replace(is_last=not waiting)
        try:
            if is_sampled and not isinstance(estimator, SingleShooting):
                return estimator, estimator.estimate(Problem(excerpts.sampled, monitor), own)
            solution = estimator.estimate(problem, own)
            if is_sampled and pooling and solution.is_followed:
                solution = pooled(solution, excerpts.sampled, own)
            return estimator, solution
        except Unsuited as reason:
            # With contacts, windows lock on only if the model is right. One run would then have
            # followed too, unless the motion is chaotic or nothing sets its phase.
            if has_contacts and mechanism.ties().driven and not reason.is_chaotic:
                waiting = waiting[-1:]


def _learn(
    problem: Problem, estimator: AbstractEstimator, options: Options
) -> tuple[AbstractEstimator, Solution]:
    """Train the values that have no bounds, and then finish as in any other fit."""
    if problem.has_unknown_state or not isinstance(estimator, SingleShooting):
        raise InputError(
            "values without bounds are fitted only by single shooting, from a known start. Fit the "
            "initial values too, prescribe the measured motion, or train on an Objective.",
            "fit.parameters",
        )
    problem, start, warnings = train(problem, options)
    solution = estimator.estimate(problem, options._replace(start=start))
    return estimator, solution._replace(warnings=[*solution.warnings, *warnings])
