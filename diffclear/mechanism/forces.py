"""Forces and torques applied to bodies or across joints."""

import abc
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._errors import InputError, suggest
from .._fields import Direction, Nested, Part, Real, Text, Vector
from .algebra import ZERO, Vec, direction, vector
from .body import GROUND, Body, Frame
from .joints.base import AbstractJoint
from .signals import AbstractSignal


class BodyLoad(NamedTuple):
    """A force through a body's pivot and a torque about it, in world axes."""

    body: str
    torque: Vec
    force: Vec


class JointLoad(NamedTuple):
    """A force or torque along a joint's axis: on the child, and back on the parent."""

    joint: str
    effort: Real


def _signal(unit: str) -> Any:
    return Nested(AbstractSignal, or_function=True, unit=unit).field()


def check_body(key: str, name: str, bodies: Mapping[str, Body], *, or_ground: bool) -> None:
    known = [*bodies, GROUND] if or_ground else list(bodies)
    if name not in known:
        raise InputError(f"there is no body {name!r}. {suggest(name, known)}", key)


class AbstractForce(Part):
    """A load whose `value` is a number, a signal, or any JAX function of time."""

    tag = "type"

    value: Any = _signal("")

    def level(self, time: Real) -> Real:
        return self.value(time) if callable(self.value) else self.value

    @abc.abstractmethod
    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        """Raise `InputError` unless everything that the load acts on exists."""

    @abc.abstractmethod
    def loads(self, time: Real, frames: Mapping[str, Frame]) -> Iterator[BodyLoad | JointLoad]: ...


class Force(AbstractForce):
    """A force (N) on `body` at the point `at` (m, in its own frame; by default its origin).

    `direction` is fixed in the world, or with `frame="body"` turns with the body.
    """

    kind = "force"

    value: Any = _signal("N")
    body: str = Text().field()
    direction: Any = Direction().field()
    at: Any = Vector("m").field(None)
    frame: str = Text(("world", "body")).field("world")

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        check_body("body", self.body, bodies, or_ground=False)

    def loads(self, time: Real, frames: Mapping[str, Frame]) -> Iterator[BodyLoad | JointLoad]:
        axes = frames[self.body if self.frame == "body" else GROUND].rotation
        force = (axes @ direction(self.direction)) * self.level(time)
        yield BodyLoad(self.body, frames[self.body].arm(vector(self.at)).cross(force), force)


class Torque(AbstractForce):
    """A torque (N m) on `body`, with the opposite torque on `reaction_body`.

    `axis` is fixed in the world, or with `frame="body"` turns with the body.
    """

    kind = "torque"

    value: Any = _signal("N m")
    body: str = Text().field()
    reaction_body: str = Text().field(GROUND)
    axis: Any = Direction().field("z")
    frame: str = Text(("world", "body")).field("world")

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        check_body("body", self.body, bodies, or_ground=False)
        check_body("reaction_body", self.reaction_body, bodies, or_ground=True)

    def loads(self, time: Real, frames: Mapping[str, Frame]) -> Iterator[BodyLoad | JointLoad]:
        axes = frames[self.body if self.frame == "body" else GROUND].rotation
        torque = (axes @ direction(self.axis)) * self.level(time)
        yield BodyLoad(self.body, torque, ZERO)
        yield BodyLoad(self.reaction_body, -torque, ZERO)


class AbstractJointForce(AbstractForce):
    """An actuator in `joint`, which acts on the child and reacts on the parent."""

    effort = ""

    joint: str = Text().field()

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        if self.joint not in joints:
            cure = suggest(self.joint, joints)
            raise InputError(f"there is no joint {self.joint!r}. {cure}", "joint")
        if joints[self.joint].effort != self.effort:
            raise InputError(
                f"the {joints[self.joint].kind} joint {self.joint!r} has no axis for a "
                f'{self.effort}. Load its body with type = "{self.effort}" instead.',
                "joint",
            )

    def loads(self, time: Real, frames: Mapping[str, Frame]) -> Iterator[BodyLoad | JointLoad]:
        yield JointLoad(self.joint, self.level(time))


class JointTorque(AbstractJointForce):
    """A motor (N m) in a revolute or planar joint."""

    kind = "joint_torque"
    effort = "torque"

    value: Any = _signal("N m")


class JointForce(AbstractJointForce):
    """An actuator (N) along a prismatic joint."""

    kind = "joint_force"
    effort = "force"

    value: Any = _signal("N")
