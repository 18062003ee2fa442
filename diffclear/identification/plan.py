"""What a planned experiment would determine, before any data exist."""

import dataclasses

import numpy as np

from .._errors import ComputationError, InputError
from ..simulation.run import simulate
from . import diagnosis, judge
from .finish import Linear, at_two_tolerances, converged_tolerance, gradient_errors, tighter
from .problem import Problem
from .recording import Recording
from .result import Plan
from .scan import sobol_points
from .study import Study
from .uncertainty import uncertainty
from .windows.pooling import Piece, linear_model
from .windows.shooting import prepared
from .windows.window import Window


def plan(study: Study) -> Plan:
    """The intervals that a fit would give, if the mechanism's values were the true ones.

    It takes the samples from `study.times`, or from the recording that has its measured inputs,
    and needs each sensor's `noise`. It assumes that the model is right and that the fit finds
    its optimum, so it is the best that can be hoped for.
    """
    driving = (
        study.recordings[0] if study.mechanism.measured_inputs() and study.recordings else None
    )
    times = study.times if driving is None else driving.times
    if times is None:
        raise InputError("is missing. A plan needs the duration and rate to record at.", "simulate")
    for name, sensor in study.mechanism.sensors.items():
        if sensor.noise is None:
            problem = "is missing. A plan needs the standard deviation of each sensor's noise."
            raise InputError(problem, f"sensors.{name}.noise")
    run = simulate(study.mechanism, times, study.solver, start=float(times[0]))
    if not run.status.ok:
        raise ComputationError(run.status.message)
    foreseen = Recording(times, run.sensors, inputs=driving.inputs if driving else {})
    problem = Problem(dataclasses.replace(study, recordings=foreseen, validation=()))
    point, tolerance = problem.point({}), float(study.solver.tolerance)
    if study.initial_state == "unknown":
        pair = _in_windows(problem, point, tighter(tolerance, 10))
    else:
        tolerance = converged_tolerance(problem, problem.duration, tolerance, point)
        pair = at_two_tolerances(problem, problem.duration, tolerance, point)
    spread = uncertainty(pair[0], pair[1], np.ones(len(problem.noise)), None)
    names = problem.unknowns.names
    warnings = (
        *diagnosis.about_parameters(names, point, spread),
        *diagnosis.about_gradients(names, gradient_errors(*pair)),
    )
    return Plan(
        parameters=judge.estimates(problem, point, spread),
        correlations=judge.correlations(problem, spread),
        warnings=tuple(w for w in warnings if w.parameter in problem.reported.values()),
    )


def _in_windows(problem: Problem, point: np.ndarray, tolerance: float) -> list[list[Linear]]:
    course, found = prepared(problem, 0, sobol_points(8, problem.size, np.random.default_rng(0)))
    states = course.run(point, course.assembled(point, 0), 0, len(course)).states
    pieces = [
        Piece(
            course,
            found.spread,
            Window(first, min(first + found.length, len(course)), point, states[first]),
        )
        for first in range(0, len(course), found.length)
    ]
    weights = np.ones(len(problem.noise))
    return [linear_model(pieces, problem.size, weights, tighter(tolerance, by)) for by in (1, 30)]
