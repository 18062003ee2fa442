"""What a planned experiment would determine, before any data exist."""

import copy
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
from ..identification.rig.rig import Rig
from ..identification.sides import has_two_sides, joined_correlations, link_side, motor_side
from ..identification.single_shooting.estimator import evidence_at
from ..identification.single_shooting.misfit import Misfit
from ..identification.single_shooting.starts import NUDGE, REPEATABLE
from ..identification.single_shooting.stretch import Stretch
from ..identification.study import Study
from ..mechanism.cycle import rhythms
from ..mechanism.ties import transmissions
from ..robotics.limits import JointMotion, Use, uses
from ..simulation.run import simulate
from .places import ranked_places, sensor_to_place, with_candidates
from .rehearsal import checked, planned_times, rehearsed
from .result import Plan

_STEP_MARGIN = 4
"""A later solve may take this many times the steps of the first, so that none runs on and on."""


def plan(
    study: Study,
    *,
    place: str | bool | None = None,
    progress: bool = True,
    time_limit: float | None = TIME_LIMIT,
) -> Plan:
    """Predict the intervals that a fit would give, if the mechanism's values were the true ones.

    It allows for the same tolerances as `fit`, but assumes that there is no fault, that the noise
    is white and that the fit finds its optimum. So it is the best case.

    Args:
        study: The mechanism and the parameters to fit. The samples are at `study.times`, or at
            those of the first recording if the mechanism has measured inputs. With neither, they
            cover three cycles of its drives. A sensor without `noise` is given 1 % of its signal.
        place: The name of an accelerometer or a gyro for which to rank places and axes. True is the
            first such sensor, and False is none. By default it is the first, if a joint's clearance
            is fitted.
        progress: Whether to show a bar on a terminal, and elsewhere a line now and then.
        time_limit: The time (s), by default 600, after which it starts no further solve and gives
            up. None is no limit.

    Returns:
        The `parameters` with their intervals, their `correlations`, the `warnings` to expect, the
        motion's `uses` of the study's limits, and the ranked `places`.

    Raises:
        InputError: If a parameter's bounds are missing, or the times or a noise have no default.
        ComputationError: If the mechanism cannot be simulated, or not within the time limit.
    """
    require_type(study, Study, "study", "a Study, as diffclear.load returns")
    limit = seconds_allowed(time_limit)
    if study.learned_values():
        problem = "a plan needs bounds for each. Leave out the values that are to be learned."
        raise InputError(problem, "fit.parameters")
    sensor = sensor_to_place(study, place)
    times = planned_times(study)
    with progress_bar(progress) as display:
        monitor = Monitor(display, limit)
        try:
            used = limit_uses(study)
            monitor.check()
            study = rehearsed(study)
            sides = [motor_side(study), link_side(study)] if has_two_sides(study) else [study]
            plans = [_plan(side, sensor, monitor) for side in sides]
        except OutOfTime:
            problem = (
                f"the plan took more than {limit:g} s. Shorten the motion, or allow more time."
            )
            raise ComputationError(problem) from None
    estimates = {}
    correlations = {}
    warnings = [diagnosis.about_limit(use) for use in used if use.is_beyond]
    for side in plans:
        estimates.update(side.parameters)
        correlations.update(side.correlations)
        warnings += side.warnings
    return Plan(
        parameters=estimates,
        correlations=joined_correlations(correlations),
        warnings=tuple(warnings),
        uses=used,
        places=plans[-1].places,
        times=times,
        noise={name: float(each.noise or 0.0) for name, each in study.mechanism.sensors.items()},
        in_windows=any(each.in_windows for each in plans),
    )


def limit_uses(study: Study) -> tuple[Use, ...]:
    """Return the extremes of the planned motion of each joint that has limits, with rigid gears."""
    if not study.limits:
        return ()
    mechanism = study.mechanism.with_rigid_gears()
    keys = {}
    for name in study.limits:
        joint = mechanism.joints[name]
        position, speed, acceleration = joint.motions()[-1].kind[:3]
        names = (position, speed, acceleration, f"drive_{joint.effort}")
        keys[name] = [f"joints.{name}.{output}" for output in names]
    gears = transmissions(mechanism.joints)
    wanted = [key for own in keys.values() for key in own]
    wanted += [f"joints.{name}.drive_torque" for name in gears]
    times = planned_times(study)
    run = checked(simulate(mechanism, times, study.solver, start=float(times[0]), outputs=wanted))
    motions = {name: JointMotion(*(np.asarray(run[key]) for key in keys[name])) for name in keys}
    for name, gear in gears.items():
        if gear.joint in motions:  # Its limit is on the motor, whose own losses count too.
            effort = np.asarray(run[f"joints.{name}.drive_torque"]) * gear.reduction()
            motions[gear.joint] = motions[gear.joint]._replace(effort=effort)
    kinds = {name: mechanism.joints[name].effort for name in keys}
    return uses(times, motions, study.limits, kinds)


def _plan(study: Study, sensor: str | None, monitor: Monitor) -> Plan:
    """Plan a rehearsed study, and rank the places for its `sensor` if it has that one."""
    rig = Rig.disturbed(study)._replace(disturbances=None)
    if sensor not in study.mechanism.sensors:
        sensor = None
    problem = Problem(with_candidates(study, sensor) if sensor else study, monitor).on(rig)
    # The rehearsal had neither a run-in nor the candidates.
    needs_record = bool(rig.cycle or sensor)
    point = problem.point({})
    if rig.cycle:
        point[-1] = 1.0  # The longest run-in.
    stretch = Stretch(problem, problem.duration, float(study.solver.tolerance))
    if needs_record:
        stretch = _on_own_record(stretch, point)
    in_windows = problem.has_unknown_state and not _follows_record(stretch, point)
    monitor.report("differentiating", 0.5)
    if in_windows:
        problem = Problem(study, monitor).on(Rig.toleranced(study))
        return _assessed(problem, problem.point({}), _in_windows(problem))._replace(in_windows=True)

    stretch = stretch.accurate(point, Misfit.at(stretch, point, problem.unknowns.prior).weighing)
    if needs_record:
        stretch = _on_own_record(stretch, point)
    evidence = evidence_at(Misfit.at(stretch, point, problem.unknowns.prior), point)
    if sensor is None:
        return _assessed(problem, point, evidence)
    # The solver's pull is summed over all the candidates, and so belongs to none.
    evidence = evidence._replace(pulls={})
    own = evidence._replace(information=evidence.information[: len(study.mechanism.sensors)])
    places = ranked_places(stretch.problem, point, evidence, sensor)
    return _assessed(problem, point, own)._replace(places=places)


def _assessed(problem: Problem, point: np.ndarray, evidence: Evidence) -> Plan:
    uncertainty = assess(point, problem.unknowns.prior, evidence)
    warnings = tuple(diagnosis.about_parameters(problem, point, uncertainty))
    estimates = verdict.estimates(problem, point, uncertainty, warnings)
    return Plan(estimates, verdict.correlations(problem, uncertainty), warnings)


def _on_own_record(stretch: Stretch, point: np.ndarray) -> Stretch:
    """Return the stretch whose record is its own run at a point, with a budget to suit that run."""
    ((forward, _),) = stretch.spans
    (run,) = stretch.runs(point)
    if not np.isfinite(run.residuals).all():
        raise ComputationError(stretch.status(point).message)
    measured = forward.measured + run.residuals * forward.noise
    budget = _STEP_MARGIN * run.steps + 1000.0
    problem = copy.copy(stretch.problem)
    problem.forwards = [dataclasses.replace(forward, measured=measured, step_budget=budget)]
    return dataclasses.replace(stretch, problem=problem)


def _follows_record(stretch: Stretch, point: np.ndarray) -> bool:
    """Whether one run can follow a record: something sets its phase, and it is not chaotic."""
    problem = stretch.problem
    mechanism = problem.mechanism
    if problem.study.is_running and not (any(rhythms(mechanism)) or mechanism.measured_inputs()):
        return False
    nudged = point.copy()
    fitted = list(problem.reported)
    nudged[fitted] += NUDGE * np.where(point[fitted] < 0.5, 1.0, -1.0)
    weighing = Misfit.at(stretch, point, problem.unknowns.prior).weighing
    return weighing.followed(stretch.residuals(nudged), stretch.measured) >= REPEATABLE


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
