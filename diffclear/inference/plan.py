"""What a planned experiment would determine, before any data exist."""

import dataclasses

import numpy as np

from .._errors import ComputationError, InputError, require_type
from ..identification import diagnosis, verdict
from ..identification.assessment import Evidence, assess
from ..identification.forward import Window
from ..identification.multiple_shooting.pooling import Segment, pooled_evidence
from ..identification.multiple_shooting.survey import survey
from ..identification.problem import Problem
from ..identification.result import Plan
from ..identification.rig.rig import Rig
from ..identification.single_shooting.estimator import evidence_at
from ..identification.single_shooting.misfit import Misfit, Stretch
from ..identification.study import Study
from ..recordings.recording import Recording
from ..simulation.run import simulate


def plan(study: Study) -> Plan:
    """Predict the intervals that a fit would give, if the mechanism's values were the true ones.

    It allows for the same tolerances as `fit`, but assumes that there is no fault, that the noise
    is white and that the fit finds its optimum. So it is the best case.

    Args:
        study: The mechanism and the parameters to fit. Each sensor needs its `noise`. The samples
            are at `study.times`, or at those of the first recording if the mechanism has measured
            inputs.

    Returns:
        The `parameters` with their intervals, their `correlations`, and the `warnings` to expect.

    Raises:
        InputError: If the times, a sensor's noise or a parameter's bounds are missing.
        ComputationError: If the mechanism cannot be simulated.
    """
    require_type(study, Study, "study", "a Study, as diffclear.load returns")
    if study.learned_values():
        problem = "a plan needs bounds for each. Leave out the values that are to be learned."
        raise InputError(problem, "fit.parameters")
    driving = (
        study.recordings[0] if study.mechanism.measured_inputs() and study.recordings else None
    )
    driving = driving and (driving.unfiltered or driving)
    times = study.times if driving is None else driving.times
    if times is None:
        raise InputError("is missing. A plan needs the duration and rate to record at.", "simulate")
    for name, sensor in study.mechanism.sensors.items():
        if sensor.noise is None:
            problem = "is missing. A plan needs the standard deviation of each sensor's noise."
            raise InputError(problem, f"sensors.{name}.noise")
    run = simulate(study.mechanism, times, study.solver, start=float(times[0]), outputs=())
    if not run.status.ok:
        raise ComputationError(run.status.message)
    simulated = Recording(times, run.sensors, inputs=driving.inputs if driving else {})
    study = dataclasses.replace(study, recordings=simulated, validation=())
    problem = Problem(study).on(Rig.toleranced(study))
    point = problem.point({})
    evidence = (_in_windows if problem.has_unknown_state else _in_one_run)(problem)
    uncertainty = assess(point, problem.unknowns.prior, evidence)
    warnings = tuple(diagnosis.about_parameters(problem, point, uncertainty))
    return Plan(
        parameters=verdict.estimates(problem, point, uncertainty, warnings),
        correlations=verdict.correlations(problem, uncertainty),
        warnings=warnings,
    )


def _in_one_run(problem: Problem) -> Evidence:
    """Return the evidence that single shooting would have at the mechanism's values."""
    stretch = Stretch(problem, problem.duration, float(problem.study.solver.tolerance))
    point = problem.point({})
    misfit = Misfit.at(stretch, point, problem.unknowns.prior)
    accurate = stretch.accurate(point, misfit.weighing)
    return evidence_at(Misfit.at(accurate, point, misfit.prior), point)


def _in_windows(problem: Problem) -> Evidence:
    """Return the evidence that multiple shooting would have, with windows along one free run."""
    surveyed = survey(problem, 0, np.random.default_rng(0))
    point = problem.point({})
    forward = surveyed.forward
    states = forward.run(Window(0, len(forward), point, forward.free_state(point, 0))).states
    windows = [
        Window(first, min(first + surveyed.length, len(forward)), point, states[first])
        for first in range(0, len(forward), surveyed.length)
    ]
    segments = [Segment(0, surveyed, window) for window in windows]
    return pooled_evidence(problem, segments, np.ones(len(problem.noise)), forward.tolerance / 10)
