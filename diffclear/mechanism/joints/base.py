"""What every joint provides to the dynamics."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..._fields import Axis, Part, Real, Text, Vector
from ...laws.friction import tanh_friction
from ..algebra import IDENTITY, ZERO, Mat, Vec, Z, quaternion, rotation_about, rotation_of, total
from ..body import GROUND
from ..sensor import Output


class JointState(NamedTuple):
    """A joint's coordinates, one velocity for each freedom, and one speed for each gap."""

    position: tuple[Real, ...] = ()
    velocity: tuple[Real, ...] = ()
    impact_speed: tuple[Real, ...] = ()


class Freedom(NamedTuple):
    """The child's motion for a unit of one joint velocity."""

    angular: Vec = ZERO
    linear: Vec = ZERO


class Motion(NamedTuple):
    """The child's shift from the parent's attachment and its turn there, in the parent's axes.

    The freedoms must be constant in those axes. `angle` is the turn about z, in a plane.
    """

    freedoms: tuple[Freedom, ...] = ()
    shift: Vec = ZERO
    rotation: Mat = IDENTITY
    angle: Real = 0.0


class Gap(NamedTuple):
    """A smooth measure of overlap (m) that passes upward through zero as a force begins."""

    overlap: Real
    rate: Real


EffortLaw: TypeAlias = Callable[[JointState], Sequence[Real]]
"""The force or torque along each freedom that the joint itself exerts on the child."""

Readings: TypeAlias = dict[str, Any]


class AbstractJoint(Part):
    """A joint that holds `child` on `parent`.

    - `parent_at`, `child_at` (m): where the joint is in each body's frame; by default its origin.
    - `child_rotation` (rad): how the child is turned when the joint's coordinates are zero, as
      an angle about z or a rotation vector. By default its axes are the parent's.
    """

    tag = "type"
    effort = ""
    """What an actuator exerts along the last freedom: "force", "torque" or nothing."""

    parent: str = Text().field(GROUND)
    child: str = Text().field()
    parent_at: Any = Vector("m").field(None)
    child_at: Any = Vector("m").field(None)
    child_rotation: Any = Vector("rad", sizes=(1, 3)).field(None)

    @abc.abstractmethod
    def initial_state(self) -> JointState: ...

    @abc.abstractmethod
    def motion(self, position: tuple[Real, ...]) -> Motion: ...

    @abc.abstractmethod
    def moves_in_plane(self) -> bool:
        """Whether, by structure, its freedoms lie in the parent's xy plane."""

    @abc.abstractmethod
    def outputs(self) -> dict[str, Output]:
        """What `readings` reports."""

    @abc.abstractmethod
    def readings(self, state: JointState, acceleration: Sequence[Real], axes: Mat) -> Readings:
        """The joint's own outputs. `axes` turns the parent's axes into the world's."""

    def position_rate(self, state: JointState) -> Sequence[Real]:
        return state.velocity

    def effort_law(self) -> EffortLaw:
        return lambda state: (0.0,) * len(state.velocity)

    def gaps(self, state: JointState) -> Sequence[Gap]:
        return ()

    def error_scale(self, state: JointState) -> JointState:
        """The size against which the solver weighs each state's error, when that state is small."""
        return JointState(*((1.0,) * len(group) for group in state))

    def remark(self) -> str:
        """What a description of the mechanism should say beside the joint's type."""
        return ""

    def in_plane(self) -> bool:
        return self.moves_in_plane() and not isinstance(self.child_rotation, tuple)

    def mounting(self) -> Motion:
        """The fixed turn given by `child_rotation`."""
        turn = self.child_rotation
        if turn is None:
            return Motion()
        if isinstance(turn, tuple):
            return Motion(rotation=rotation_of(quaternion(Vec(turn))))
        return Motion(rotation=rotation_about(Z, turn), angle=turn)


def is_z(axis: Any) -> bool:
    return isinstance(axis, Axis) and axis.index == 2


def resistance(
    stretch: Real,
    speed: Real,
    *,
    stiffness: Real | None,
    damping: Real | None,
    drag: Real | None,
    friction: Real | None,
    friction_speed: Real,
) -> Real:
    """The effort of a spring, a damper, quadratic drag and Coulomb friction on one coordinate."""
    return -total(
        (
            0.0 if stiffness is None else stiffness * stretch,
            0.0 if damping is None else damping * speed,
            0.0 if drag is None else drag * speed * abs(speed),
            0.0 if friction is None else tanh_friction(speed, friction, friction_speed),
        )
    )
