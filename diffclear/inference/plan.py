"""What a planned experiment would determine, before any data exist."""

import dataclasses

import numpy as np

from .._defaults import TIME_LIMIT
from .._errors import ComputationError, InputError, require_type
from .._progress import progress_bar
from ..identification import diagnosis, verdict
from ..identification.assessment import Evidence, assess
from ..identification.forward import Window
from ..identification.monitor import Monitor, OutOfTime, seconds_allowed
from ..identification.multiple_shooting.pooling import Segment, pooled_evidence
from ..identification.multiple_shooting.survey import survey
from ..identification.problem import Problem
from ..identification.result import Plan
from ..identification.rig.rig import Rig
from ..identification.sides import has_two_sides, link_side, motor_side
from ..identification.single_shooting.estimator import evidence_at
from ..identification.single_shooting.misfit import Misfit, Stretch
from ..identification.study import Study
from ..mechanism.ties import transmissions
from ..recordings.recording import Recording
from ..robotics.limits import JointMotion, Use, uses
from ..simulation.run import Run, simulate


def plan(study: Study, *, progress: bool = True, time_limit: float | None = TIME_LIMIT) -> Plan:
    """Predict the intervals that a fit would give, if the mechanism's values were the true ones.

    It allows for the same tolerances as `fit`, but assumes that there is no fault, that the noise
    is white and that the fit finds its optimum. So it is the best case.

    Args:
        study: The mechanism and the parameters to fit. Each sensor needs its `noise`. The samples
            are at `study.times`, or at those of the first recording if the mechanism has measured
            inputs.
        progress: Whether to show a bar on a terminal, and elsewhere a line now and then.
        time_limit: The time (s), by default 600, after which it gives up. None is no limit.

    Returns:
        The `parameters` with their intervals, their `correlations`, the `warnings` to expect, and
        the motion's `uses` of the study's limits.

    Raises:
        InputError: If the times, a sensor's noise or a parameter's bounds are missing.
        ComputationError: If the mechanism cannot be simulated, or not within the time limit.
    """
    require_type(study, Study, "study", "a Study, as diffclear.load returns")
    limit = seconds_allowed(time_limit)
    if study.learned_values():
        problem = "a plan needs bounds for each. Leave out the values that are to be learned."
        raise InputError(problem, "fit.parameters")
    _times(study)
    for name, sensor in study.mechanism.sensors.items():
        if sensor.noise is None:
            problem = "is missing. A plan needs the standard deviation of each sensor's noise."
            raise InputError(problem, f"sensors.{name}.noise")
    with progress_bar(progress) as display:
        monitor = Monitor(display, limit)
        try:
            used = limit_uses(study)
            monitor.check()
            study = dataclasses.replace(study, recordings=_simulated(study), validation=())
            sides = [motor_side(study), link_side(study)] if has_two_sides(study) else [study]
            plans = [_plan(Problem(side, monitor).on(Rig.toleranced(side))) for side in sides]
        except OutOfTime:
            problem = (
                f"the plan took more than {limit:g} s. Shorten the motion, or allow more time."
            )
            raise ComputationError(problem) from None
    estimates = {name: estimate for each in plans for name, estimate in each.parameters.items()}
    rows = {name: row for each in plans for name, row in each.correlations.items()}
    return Plan(
        parameters=estimates,
        correlations={a: {b: rows[a].get(b, 0.0) for b in rows} for a in rows},
        warnings=(
            *map(diagnosis.about_limit, (u for u in used if u.is_beyond)),
            *(w for each in plans for w in each.warnings),
        ),
        uses=used,
    )


def _driving(study: Study) -> Recording | None:
    """Return the recording whose inputs the mechanism follows, if it has any."""
    is_driven = study.mechanism.measured_inputs() and study.recordings
    return study.recordings[0] if is_driven else None


def _times(study: Study) -> np.ndarray:
    driving = _driving(study)
    times = study.times if driving is None else driving.as_recorded.times
    if times is None:
        raise InputError("is missing. A plan needs the duration and rate to record at.", "simulate")
    return times


def _checked(run: Run) -> Run:
    if not run.status.ok:
        raise ComputationError(run.status.message)
    return run


def _simulated(study: Study) -> Recording:
    """Return the recording that the planned experiment would give, without its noise."""
    times = _times(study)
    driving = _driving(study)
    run = _checked(
        simulate(study.mechanism, times, study.solver, start=float(times[0]), outputs=())
    )
    recording = Recording(times, run.sensors, inputs=driving.as_recorded.inputs if driving else {})
    return recording.below(float(driving.band.bandwidth)) if driving and driving.band else recording


def limit_uses(study: Study) -> tuple[Use, ...]:
    """Return the extremes of the planned motion of each joint that has limits, with rigid gears."""
    if not study.limits:
        return ()
    mechanism = study.mechanism.with_rigid_gears()
    keys = {}
    for name in study.limits:
        joint = mechanism.joints[name]
        names = *joint.motions()[-1].kind[:3], f"drive_{joint.effort}"
        keys[name] = [f"joints.{name}.{output}" for output in names]
    gears = transmissions(mechanism.joints)
    wanted = [key for own in keys.values() for key in own]
    wanted += [f"joints.{name}.drive_torque" for name in gears]
    times = _times(study)
    run = _checked(simulate(mechanism, times, study.solver, start=float(times[0]), outputs=wanted))
    motions = {name: JointMotion(*(np.asarray(run[key]) for key in keys[name])) for name in keys}
    for name, gear in gears.items():
        if gear.joint in motions:  # Its limit is on the motor, whose own losses count too.
            effort = np.asarray(run[f"joints.{name}.drive_torque"]) * gear.reduction()
            motions[gear.joint] = motions[gear.joint]._replace(effort=effort)
    kinds = {name: mechanism.joints[name].effort for name in keys}
    return uses(times, motions, study.limits, kinds)


def _plan(problem: Problem) -> Plan:
    problem.monitor.report("differentiating", 0.5)
    point = problem.point({})
    evidence = (_in_windows if problem.has_unknown_state else _in_one_run)(problem)
    uncertainty = assess(point, problem.unknowns.prior, evidence)
    warnings = tuple(diagnosis.about_parameters(problem, point, uncertainty))
    estimates = verdict.estimates(problem, point, uncertainty, warnings)
    return Plan(estimates, verdict.correlations(problem, uncertainty), warnings)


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
