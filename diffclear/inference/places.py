"""Where a sensor would best be put, from one run that reads it at every candidate place.

A candidate borrows its gain, bias, filters, tilt and misplacement from the sensor itself. So the
candidates add no unknowns, and the Jacobian has no more columns than it would without them.
"""

import copy
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from .._errors import InputError, require_type, suggest
from .._fields import OptionalVector, Real, Text, Vector
from ..identification import diagnosis, verdict
from ..identification.assessment import Evidence, assess
from ..identification.problem import Problem
from ..identification.study import Study
from ..mechanism.algebra import Vec, direction, quaternion, rotation_of, vector
from ..mechanism.body import GROUND
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import AbstractSensor, Accelerometer, Gyro
from ..mechanism.states import Snapshot, States
from ..recordings.recording import Recording
from .result import Place

_SHARED = ("delay", "lowpass", "lowpass_order", "resonance", "noise", "resolution")
"""The fields that a candidate needs a copy of, since they are read without a snapshot."""

_ALIKE = 0.1
"""Two candidates are one if their signals differ by less than this share of the noise."""


class Candidate(AbstractSensor):
    """The sensor `of`, moved to `body`, shifted by `shift` (m), and turned by `turn` (rad)."""

    of: str = Text().field()
    body: str = Text().field()
    shift: OptionalVector = Vector("m").field()
    turn: OptionalVector = Vector("rad").field()

    def moved(self, mechanism: Mechanism) -> Accelerometer | Gyro:
        """Return the sensor as it would be here."""
        sensor = copy.copy(mechanism.sensors[self.of])
        assert isinstance(sensor, Accelerometer | Gyro)
        at = vector(sensor.at) + vector(self.shift)
        axis = rotation_of(quaternion(vector(self.turn))) @ direction(sensor.axis)
        vars(sensor).update(body=self.body, at=tuple(at), axis=tuple(axis))
        return sensor

    def si_unit(self, mechanism: Mechanism) -> str:
        return mechanism.sensors[self.of].si_unit(mechanism)

    def quantity(self, now: Snapshot) -> Real:
        return self.moved(now.mechanism).quantity(now)

    def rates(self, now: Snapshot, states: States) -> States:
        return self.moved(now.mechanism).rates(now, states)

    def reading(self, now: Snapshot, state: Sequence[Real]) -> Real:
        return self.moved(now.mechanism).reading(now, state)


def sensor_to_place(study: Study, place: str | bool | None) -> str | None:
    """Return the name of the sensor that the argument `place` of `plan` stands for, if any."""
    require_type(place, str | bool | None, "place", "a sensor's name, True or False")
    mechanism = study.mechanism
    movable = [n for n, each in mechanism.sensors.items() if isinstance(each, Accelerometer | Gyro)]
    if place is None:
        loose = (name for name, joint in mechanism.joints.items() if joint.play() is not None)
        place = bool(movable) and any(f"joints.{n}.clearance" in study.parameters for n in loose)
    if place is False:
        return None
    if not movable:
        raise InputError("needs a sensor that is an accelerometer or a gyro. Add one.", "place")
    if place is True:
        return movable[0]
    if place not in movable:
        problem = f"there is no accelerometer or gyro {place!r}. {suggest(place, movable)}"
        raise InputError(problem, "place")
    return place


def with_candidates(study: Study, name: str) -> Study:
    """Return the study with a `Candidate` after its own sensors for each place of sensor `name`.

    Their signals in its recording are only copies of that sensor's.
    """
    mechanism = study.mechanism
    sensor = mechanism.sensors[name]
    assert isinstance(sensor, Accelerometer | Gyro)
    shared = {field: getattr(sensor, field) for field in _SHARED}
    origin = _array(vector(sensor.at))
    along = _array(direction(sensor.axis))
    prefix = "_".join(mechanism.sensors)  # No sensor's own name can begin with this and go on.
    candidates = {}
    for index, (body, point, axis) in enumerate(_mounts(mechanism, sensor)):
        candidates[f"{prefix}_{index}"] = Candidate(
            of=name, body=body, shift=tuple(point - origin), turn=_turn(along, axis), **shared
        )
    (recording,) = study.recordings
    plain = recording.as_recorded
    signals = {**plain.signals, **dict.fromkeys(candidates, plain.signals[name])}
    widened = Recording(plain.times, signals, inputs=plain.inputs)
    if recording.band is not None:
        widened = widened.below(float(recording.band.bandwidth))
    mechanism = mechanism._with_fields(sensors={**mechanism.sensors, **candidates})
    return dataclasses.replace(study, mechanism=mechanism, recordings=widened)


def ranked_places(
    problem: Problem, point: np.ndarray, evidence: Evidence, name: str
) -> tuple[Place, ...]:
    """Rank the present place of sensor `name` and its candidates. The other sensors stay.

    The best is the one whose worst-known play, or without plays whose worst-known parameter, has
    the narrowest interval for its bounds. A candidate that determines none of those is left out.
    """
    mechanism = problem.study.mechanism
    sensors = list(mechanism.sensors.values())
    present = list(mechanism.sensors).index(name)
    rivals = [present, *(i for i, each in enumerate(sensors) if isinstance(each, Candidate))]
    targets = problem.plays or list(problem.reported)
    scored = []
    for index in _distinct(problem, rivals):
        uncertainty = assess(point, problem.unknowns.prior, evidence, set(rivals) - {index})
        if index != present and not uncertainty.determined[targets].any():
            continue
        warnings = tuple(diagnosis.about_parameters(problem, point, uncertainty))
        estimates = verdict.estimates(problem, point, uncertainty, warnings)
        sensor = sensors[index]
        sensor = sensor.moved(mechanism) if isinstance(sensor, Candidate) else sensor
        assert isinstance(sensor, Accelerometer | Gyro)
        at = _rounded(vector(sensor.at))
        axis = _rounded(direction(sensor.axis))
        place = Place(name, sensor.body, at, axis, estimates, is_present=index == present)
        scored.append((uncertainty.deviations[targets].max(), place))
    return tuple(place for _, place in sorted(scored, key=lambda pair: pair[0]))


def _distinct(problem: Problem, rivals: Sequence[int]) -> list[int]:
    """Drop the candidates that read a constant, or the same as another, as along a slider."""
    (forward,) = problem.forwards
    signals = (forward.measured / forward.noise).T
    kept = [rivals[0]]
    for index in rivals[1:]:
        others = [0.0, *signals[kept], *-signals[kept]]
        if min(np.std(signals[index] - other) for other in others) > _ALIKE:
            kept.append(index)
    return kept


def _mounts(
    mechanism: Mechanism, sensor: Accelerometer | Gyro
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each body that is free to rattle, with each of a few points and each of its axes."""
    axes = np.eye(3)
    if mechanism.planar:
        axes = axes[2:] if isinstance(sensor, Gyro) else axes[:2]
    prescribed = _prescribed_bodies(mechanism)
    for name, body in mechanism.bodies.items():
        if name in prescribed:
            continue
        points = [body.centre()]
        if isinstance(sensor, Accelerometer) or body.beam is not None:
            points += _landmarks(mechanism, name)
            if sensor.body == name:
                points.append(vector(sensor.at))
        pinned = _pinned(mechanism, name, prescribed) if isinstance(sensor, Accelerometer) else ()
        distinct = [point for point in dict.fromkeys(map(_rounded, points)) if point not in pinned]
        for point, axis in itertools.product(distinct, axes):
            yield name, np.array(point), axis


def _landmarks(mechanism: Mechanism, body: str) -> list[Vec]:
    """Return the places of a body's joints, and the tip of a beam."""
    joints = [joint for joint in mechanism.joints.values() if joint.holds_body]
    points = [vector(joint.child_at) for joint in joints if joint.child == body]
    points += [vector(joint.parent_at) for joint in joints if joint.parent == body]
    if (beam := mechanism.bodies[body].beam) is not None:
        points.append(beam.along() * beam.length)
    return points


def _pinned(mechanism: Mechanism, body: str, others: set[str]) -> set[tuple[float, ...]]:
    """Return the points at which a body only turns on one of the `others`."""
    points = set()
    for joint in mechanism.joints.values():
        if joint.holds_body and all(motion.kind.turns for motion in joint.motions()):
            if joint.child == body and joint.parent in others:
                points.add(_rounded(vector(joint.child_at)))
            if joint.parent == body and joint.child in others:
                points.add(_rounded(vector(joint.parent_at)))
    return points


def _prescribed_bodies(mechanism: Mechanism) -> set[str]:
    """Name the bodies that only follow their drives, and so feel nothing of any play."""
    prescribed = mechanism.ties().prescribed
    bodies = {GROUND}
    for name in mechanism.topology().tree:
        joint = mechanism.joints[name]
        driven_freedoms = 1 if name in prescribed else 0
        is_led = len(joint.freedom_motions()) == driven_freedoms
        if is_led and joint.parent in bodies and mechanism.bodies[joint.child].beam is None:
            bodies.add(joint.child)
    return bodies


def _turn(start: np.ndarray, end: np.ndarray) -> tuple[float, ...]:
    """Return the least rotation vector that takes a unit vector to another, or to its opposite."""
    nearer = end if start @ end >= 0 else -end  # Half a turn could tip a planar axis's tilt over.
    return tuple(Rotation.align_vectors([nearer], [start])[0].as_rotvec())


def _array(vector: Vec) -> np.ndarray:
    return np.array([*vector], dtype=float)


def _rounded(vector: Vec) -> tuple[float, ...]:
    return tuple((np.round(_array(vector), 9) + 0.0).tolist())  # Adding zero turns -0.0 into 0.0.
