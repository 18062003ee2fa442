"""What every joint provides to the dynamics."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..._fields import Axis, Flag, Part, Real, Text, Vector
from ..algebra import IDENTITY, ZERO, Mat, Vec, Z, quaternion, rotation_about, rotation_of
from ..body import GROUND
from ..outputs import Output


class JointState(NamedTuple):
    """A joint's coordinates, one velocity for each freedom, and one speed for each gap."""

    position: tuple[Real, ...] = ()
    velocity: tuple[Real, ...] = ()
    impact_speed: tuple[Real, ...] = ()


class Freedom(NamedTuple):
    """The child's motion for a unit of one joint velocity."""

    angular: Vec = ZERO
    linear: Vec = ZERO


class Placement(NamedTuple):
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


class Drive(NamedTuple):
    """The prescribed motion of a joint's last coordinate."""

    position: Real
    velocity: Real
    acceleration: Real


EffortLaw: TypeAlias = Callable[[JointState], Sequence[Real]]
"""The force or torque along each freedom that the joint itself exerts on the child."""

Readings: TypeAlias = dict[str, Any]


class AbstractJoint(Part):
    """A joint that holds `child` on `parent`.

    - `parent_at`, `child_at` (m): where the joint is in each body's frame; by default its origin.
    - `child_rotation` (rad): how the child is turned when the joint's coordinates are zero, as
      an angle about z or a rotation vector. By default its axes are the parent's.
    - `keep_initial`: in a closed loop, adjust other joints' initial values rather than these.
    """

    tag = "type"
    effort = ""
    """What an actuator exerts along the last freedom: "force", "torque" or nothing."""

    parent: str = Text().field(GROUND)
    child: str = Text().field()
    parent_at: Any = Vector("m").field(None)
    child_at: Any = Vector("m").field(None)
    child_rotation: Any = Vector("rad", sizes=(1, 3)).field(None)
    keep_initial: bool = Flag().field(False)

    @abc.abstractmethod
    def initial_state(self) -> JointState: ...

    @abc.abstractmethod
    def placement(self, position: tuple[Real, ...]) -> Placement: ...

    @abc.abstractmethod
    def moves_in_plane(self) -> bool:
        """Whether, by structure, its freedoms lie in the parent's xy plane."""

    @abc.abstractmethod
    def outputs(self) -> dict[str, Output]:
        """What `readings` reports."""

    @abc.abstractmethod
    def readings(self, state: JointState, acceleration: Sequence[Real], axes: Mat) -> Readings:
        """The joint's own outputs. `axes` turns the parent's axes into the world's."""

    def is_driven(self) -> bool:
        return False

    def drive(self, time: Real) -> Drive:
        raise NotImplementedError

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

    def mounting(self) -> Placement:
        """The fixed turn given by `child_rotation`."""
        turn = self.child_rotation
        if turn is None:
            return Placement()
        if isinstance(turn, tuple):
            return Placement(rotation=rotation_of(quaternion(Vec(turn))))
        return Placement(rotation=rotation_about(Z, turn), angle=turn)


def is_z(axis: Any) -> bool:
    return isinstance(axis, Axis) and axis.index == 2
