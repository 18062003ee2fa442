"""The planar joint."""

from collections.abc import Sequence
from typing import Any

from ..._fields import Direction, Nested, Number, Part, Real, Vector
from ..algebra import Mat, direction, mul, plane_axes, rotation_about
from ..outputs import XY, Output
from .base import AbstractJoint, Freedom, JointState, Placement, Readings, is_z

TURNING = {
    "angle": Output("rad"),
    "angular_velocity": Output("rad/s"),
    "angular_acceleration": Output("rad/s^2"),
}


def turning(state: JointState, acceleration: Sequence[Real]) -> Readings:
    """The readings of a joint whose last coordinate is an angle."""
    values = (state.position[-1], state.velocity[-1], acceleration[-1])
    return dict(zip(TURNING, values, strict=True))


def planar_placement(axis: Any, position: tuple[Real, ...]) -> Placement:
    """A shift along the two axes of the plane, if `position` has one, and a turn about `axis`."""
    normal = direction(axis)
    *shift, angle = position
    turn = Placement(
        (Freedom(angular=normal),),
        rotation=rotation_about(normal, angle),
        angle=mul(normal[2], angle),
    )
    if not shift:
        return turn
    first, second = plane_axes(axis)
    return turn._replace(
        freedoms=(Freedom(linear=first), Freedom(linear=second), *turn.freedoms),
        shift=first * shift[0] + second * shift[1],
    )


class PlanarInitial(Part):
    position: Any = Vector("m", sizes=(2,)).field((0.0, 0.0))
    angle: Real = Number("rad").field(0.0)
    velocity: Any = Vector("m/s", sizes=(2,)).field((0.0, 0.0))
    angular_velocity: Real = Number("rad/s").field(0.0)


class Planar(AbstractJoint):
    """Free motion in the plane normal to `axis`: the floating base of a planar mechanism.

    `initial` maps `position`, `angle`, `velocity` and `angular_velocity` to their values.
    """

    kind = "planar"
    effort = "torque"

    axis: Any = Direction().field("z")
    initial: Any = Nested(PlanarInitial).field({})

    def initial_state(self) -> JointState:
        start = self.initial
        return JointState((*start.position, start.angle), (*start.velocity, start.angular_velocity))

    def placement(self, position: tuple[Real, ...]) -> Placement:
        return planar_placement(self.axis, position)

    def moves_in_plane(self) -> bool:
        return is_z(self.axis)

    def outputs(self) -> dict[str, Output]:
        return {
            "position": Output("m", XY),
            "velocity": Output("m/s", XY),
            "acceleration": Output("m/s^2", XY),
            **TURNING,
        }

    def readings(self, state: JointState, acceleration: Sequence[Real], axes: Mat) -> Readings:
        return {
            "position": state.position[:2],
            "velocity": state.velocity[:2],
            "acceleration": acceleration[:2],
            **turning(state, acceleration),
        }
