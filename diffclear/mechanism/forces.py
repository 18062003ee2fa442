"""Forces and torques applied to bodies or across joints."""

import abc
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from .._errors import InputError
from .._fields import Direction, DirectionLike, Number, OptionalVector, Real, Text, Vector
from .._part import Nested
from .algebra import IDENTITY, ZERO, Vec, direction, normalized
from .body import GROUND, Body
from .joints.base import AbstractJoint
from .names import check_body, check_joint
from .outputs import XYZ, Output
from .points import Frames, Point
from .signals import AbstractSignal, Signal, level
from .states import AbstractStatefulPart, Snapshot, States


class BodyLoad(NamedTuple):
    """A force through a point of a body and a torque, in world axes."""

    point: Point
    torque: Vec
    force: Vec


class JointLoad(NamedTuple):
    """A force or torque along a joint's axis: on the child, and back on the parent."""

    joint: str
    effort: str
    """Whether it is a "force" or a "torque"."""
    value: Real


def _signal(unit: str) -> Signal:
    return Nested(AbstractSignal, or_function=True, unit=unit).field(tolerance_factor=1.03)


Load: TypeAlias = BodyLoad | JointLoad

_EXERTED = {"force": Output("N", XYZ), "torque": Output("N m", XYZ)}


def joint_effort_output(effort: str) -> dict[str, Output]:
    """Name the output of an actuator that exerts this `effort` along a joint's axis."""
    return {effort: Output(_EXERTED[effort].unit)}


class AbstractForce(AbstractStatefulPart):
    """The base class of forces, torques and controllers, which may have states of their own.

    A subclass declares its numbers as fields, which then have keys and can be fitted. It must
    provide `exert(now, states)`. It may also provide:

    - `states()`, which returns the initial value of each state by name, as a number, a tuple or a
      1-D array;
    - `rates(now, states)`, which it needs if it has states, and which returns their time
      derivatives under the same names;
    - `states_at_start(now)`, where the initial values depend on the mechanism's;
    - a class attribute `kind`, by which a config can then name it.

    A run reports each state as `forces.NAME.STATE`, and the first load as `forces.NAME.force` and
    `forces.NAME.torque`.
    """

    tag = "type"
    _exerts = ("force", "torque")

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        """Raise `InputError` unless everything that the load acts on exists."""

    @abc.abstractmethod
    def exert(self, now: Snapshot, states: States) -> Iterable["AbstractForce | Load"]:
        """Yield or return the loads that act at this instant.

        Args:
            now: The mechanism's time, positions and velocities, other forces' states, and the
                sensors that read those or have a filter. It lacks the accelerations and reactions,
                since they follow from the loads.
            states: The present value of each of this force's states, by name.

        Returns:
            Forces without states, such as `JointTorque(joint=..., value=...)`, `Force` or `Spring`.
        """

    @classmethod
    def _signal_of(cls, fields: Mapping[str, object], joints: Mapping[str, AbstractJoint]) -> str:
        """Return what `{signal}` means in a force with these fields, where its joints decide."""
        return ""

    def _outputs(self, joints: Mapping[str, AbstractJoint]) -> dict[str, Output]:
        """List what a run reports of the force: its first load, in world axes, and its states."""
        return {name: _EXERTED[name] for name in self._exerts} | self.state_outputs()

    def _output_values(self, now: Snapshot, states: States) -> dict[str, Real]:
        """Compute those of the `_outputs` that are neither states nor the first load."""
        return {}

    def resolved(self, now: Snapshot, states: States) -> Iterator[Load]:
        """Yield what `exert` gives, with each force among that replaced by its loads."""
        exerted = self.exert(now, states)
        # A user may return one force alone, or by mistake a number. An array is iterable too.
        is_listed = isinstance(exerted, Iterable) and not hasattr(exerted, "shape")
        if isinstance(exerted, AbstractForce) or not is_listed:
            exerted = [exerted]
        for load in exerted:
            if isinstance(load, BodyLoad | JointLoad):
                yield load
            elif isinstance(load, AbstractForce) and not load.states():
                load.check_names(now.mechanism.bodies, now.mechanism.joints)
                yield from load.resolved(now, {})
            else:
                raise InputError(
                    "must yield forces without states of their own, such as JointTorque(joint=..., "
                    f"value=...), Force, Torque or Spring, not {type(load).__name__}.",
                    "exert",
                )


class AbstractStatelessForce(AbstractForce):
    """A force that depends on the time and the bodies' frames alone."""

    @abc.abstractmethod
    def loads(self, time: Real, frames: Frames) -> Iterator[Load]:
        """Yield the loads that act at this `time` (s), with the bodies at these `frames`."""

    def exert(self, now: Snapshot, states: States) -> Iterator[Load]:
        return self.loads(now.time, now.frames)


class AbstractTimedForce(AbstractStatelessForce):
    """A load whose `value` is a number, a signal, or any JAX function of time."""

    value: Signal = _signal("")

    def level(self, time: Real) -> Real:
        """Evaluate `value` at this `time` (s)."""
        return level(self.value, time)


class AbstractLink(AbstractStatelessForce):
    """A load between the point `at` (m) of `body` and `other_at` of `other_body`."""

    _exerts = ("force",)

    body: str = Text().field()
    at: OptionalVector = Vector("m").field(None)
    other_body: str = Text().field(GROUND)
    other_at: OptionalVector = Vector("m").field(None)

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        check_body("body", self.body, bodies, or_ground=True)
        check_body("other_body", self.other_body, bodies, or_ground=True)

    def ends(self, frames: Frames) -> tuple[Point, Point, Vec]:
        """Return the two points, and the vector from the first to the other in world axes."""
        near = frames.point(self.body, self.at)
        far = frames.point(self.other_body, self.other_at)
        return near, far, far.position - near.position


class Spring(AbstractLink):
    """A linear spring and damper, which act along the line between two points.

    Args:
        body: The name of the body at one end.
        at: The point (m) in that body's frame. By default it is the origin.
        other_body: The name of the body at the other end.
        other_at: The point (m) in that body's frame. By default it is the origin.
        stiffness: The spring's stiffness (N/m).
        rest_length: The length (m) at which the spring is slack.
        damping: The damping coefficient (N s/m).
    """

    kind = "spring"

    stiffness: Real = Number("N/m", at_least=0).field(0.0, tolerance_factor=1.05)
    rest_length: Real = Number("m", at_least=0).field(0.0)
    damping: Real = Number("N s/m", at_least=0).field(0.0, tolerance_factor=1.2)

    def loads(self, time: Real, frames: Frames) -> Iterator[Load]:
        near, far, span = self.ends(frames)
        along, _ = normalized(span)
        stretching = along @ (far.velocity - near.velocity)
        # k (span - rest_length along), so that a spring without a rest length is exactly linear
        # even where its ends meet and it has no direction.
        pull = span * self.stiffness + along * (
            self.damping * stretching - self.stiffness * self.rest_length
        )
        yield BodyLoad(near, ZERO, pull)
        yield BodyLoad(far, ZERO, -pull)


class Force(AbstractTimedForce):
    """A force on a point of a body.

    Args:
        value: The force (N), as a number, a signal such as `Sine`, or a JAX function of time.
        body: The name of the body.
        direction: The direction of a positive force, as an axis such as `"-y"` or a vector of any
            length.
        at: The point (m) in the body's frame. By default it is the origin.
        frame: "world" for a direction that is fixed, or "body" for one that turns with the body.
    """

    kind = "force"
    _exerts = ("force",)

    value: Signal = _signal("N")
    body: str = Text().field()
    direction: DirectionLike = Direction().field()
    at: OptionalVector = Vector("m").field(None)
    frame: str = Text(("world", "body")).field("world")

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        check_body("body", self.body, bodies, or_ground=False)

    def loads(self, time: Real, frames: Frames) -> Iterator[Load]:
        point = frames.point(self.body, self.at)
        axes = point.rotation if self.frame == "body" else IDENTITY
        yield BodyLoad(point, ZERO, (axes @ direction(self.direction)) * self.level(time))


class Torque(AbstractTimedForce):
    """A torque on a body, with the opposite torque on another.

    Args:
        value: The torque (N m), as a number, a signal such as `Sine`, or a JAX function of time.
        body: The name of the body.
        reaction_body: The name of the body that takes the opposite torque.
        at: The point (m) of `body` at which it acts, which matters only on a beam. By default it is
            the origin.
        reaction_at: The same for `reaction_body`.
        axis: The axis of a positive torque, such as `"z"` or a vector of any length.
        frame: "world" for an axis that is fixed, or "body" for one that turns with the body.
    """

    kind = "torque"
    _exerts = ("torque",)

    value: Signal = _signal("N m")
    body: str = Text().field()
    reaction_body: str = Text().field(GROUND)
    at: OptionalVector = Vector("m").field(None)
    reaction_at: OptionalVector = Vector("m").field(None)
    axis: DirectionLike = Direction().field("z")
    frame: str = Text(("world", "body")).field("world")

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        check_body("body", self.body, bodies, or_ground=False)
        check_body("reaction_body", self.reaction_body, bodies, or_ground=True)

    def loads(self, time: Real, frames: Frames) -> Iterator[Load]:
        point = frames.point(self.body, self.at)
        axes = point.rotation if self.frame == "body" else IDENTITY
        torque = (axes @ direction(self.axis)) * self.level(time)
        yield BodyLoad(point, torque, ZERO)
        yield BodyLoad(frames.point(self.reaction_body, self.reaction_at), -torque, ZERO)


class AbstractJointForce(AbstractTimedForce):
    """An actuator in `joint`, which acts on the child and reacts on the parent."""

    effort = ""

    joint: str = Text().field()

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        check_joint(self.joint, joints, self.effort)

    def _outputs(self, joints: Mapping[str, AbstractJoint]) -> dict[str, Output]:
        return joint_effort_output(self.effort) | self.state_outputs()

    def loads(self, time: Real, frames: Frames) -> Iterator[Load]:
        yield JointLoad(self.joint, self.effort, self.level(time))


class JointTorque(AbstractJointForce):
    """A motor in a joint that turns about one axis. It acts on the child, and on the parent.

    Args:
        value: The torque (N m) on the child, as a number, a signal, or a JAX function of time.
        joint: The name of the joint, or of a `Gear` or `Screw` to drive the motor's side.
    """

    kind = "joint_torque"
    effort = "torque"

    value: Signal = _signal("N m")


class JointForce(AbstractJointForce):
    """An actuator in a joint that slides along one axis. It acts on the child and the parent.

    Args:
        value: The force (N) on the child, as a number, a signal, or a JAX function of time.
        joint: The name of the joint.
    """

    kind = "joint_force"
    effort = "force"

    value: Signal = _signal("N")
