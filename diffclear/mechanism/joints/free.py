"""The free joint."""

from collections.abc import Sequence
from typing import Any

from ..._fields import Nested, Part, Real, Vector
from ..algebra import IDENTITY, Mat, Vec, quaternion, rotation_of
from ..outputs import XYZ, Output
from .base import AbstractJoint, Freedom, JointState, Placement, Readings

_FREEDOMS = (
    *(Freedom(linear=axis) for axis in IDENTITY.rows),
    *(Freedom(angular=axis) for axis in IDENTITY.rows),
)


class FreeInitial(Part):
    position: Any = Vector("m", sizes=(3,)).field((0.0, 0.0, 0.0))
    rotation: Any = Vector("rad", sizes=(3,)).field((0.0, 0.0, 0.0))
    velocity: Any = Vector("m/s", sizes=(3,)).field((0.0, 0.0, 0.0))
    angular_velocity: Any = Vector("rad/s", sizes=(3,)).field((0.0, 0.0, 0.0))


class Free(AbstractJoint):
    """No constraint at all: the floating base of a spatial mechanism.

    `initial` maps `position`, `rotation` (a rotation vector), `velocity` and `angular_velocity`
    to their values, all in the parent's axes.
    """

    kind = "free"

    initial: Any = Nested(FreeInitial).field({})

    def initial_state(self) -> JointState:
        start = self.initial
        return JointState(
            (*start.position, *quaternion(Vec(start.rotation))),
            (*start.velocity, *start.angular_velocity),
        )

    def placement(self, position: tuple[Real, ...]) -> Placement:
        return Placement(_FREEDOMS, Vec(position[:3]), rotation_of(position[3:]))

    def position_rate(self, state: JointState) -> Sequence[Real]:
        scalar, part = state.position[3], Vec(state.position[4:])
        half_spin = Vec(state.velocity[3:]) * 0.5
        turning = half_spin * scalar + half_spin.cross(part)
        return (*state.velocity[:3], -(half_spin @ part), *turning)

    def moves_in_plane(self) -> bool:
        return False

    def outputs(self) -> dict[str, Output]:
        return {
            "position": Output("m", XYZ),
            "velocity": Output("m/s", XYZ),
            "acceleration": Output("m/s^2", XYZ),
            "angular_velocity": Output("rad/s", XYZ),
            "angular_acceleration": Output("rad/s^2", XYZ),
        }

    def readings(self, state: JointState, acceleration: Sequence[Real], axes: Mat) -> Readings:
        return {
            "position": state.position[:3],
            "velocity": state.velocity[:3],
            "acceleration": acceleration[:3],
            "angular_velocity": state.velocity[3:],
            "angular_acceleration": acceleration[3:],
        }
