"""The universal joint."""

from collections.abc import Iterator, Sequence

from ..._fields import (
    Direction,
    DirectionLike,
    Number,
    NumberOrPair,
    OptionalPerAxis,
    OrDict,
    Pair,
    Real,
    Requirement,
    VectorLike,
    ensured,
)
from ..._part import Nested, Part
from ..algebra import Vec, are_apart, direction, plane_axes, rotation_about
from ..surfaces import FrictionElement, OptionalFriction, friction_field
from .base import AbstractJoint
from .loads import force_term, friction_size_requirements
from .motions import ANGLE, JointState, Motion
from .springs import Springs, spring_efforts


class UniversalInitial(Part):
    """The initial angles (rad) and angular velocities (rad/s) of a cross's two pins."""

    angle: VectorLike = Pair("rad").field((0.0, 0.0))
    angular_velocity: VectorLike = Pair("rad/s").field((0.0, 0.0))


class Universal(AbstractJoint):
    """A cross or gimbal, which turns about an axis of the parent and then about a second.

    Each field for a spring or a damper takes one number for both pins, or a pair. `parent`,
    `child`, `parent_at` (m), `child_at` (m), `child_rotation` (rad), `stops` and `keep_initial`
    come from `AbstractJoint`.

    Args:
        axis: The first pin's axis, in the parent's frame, as a name such as `"x"` or a vector.
        second_axis: The second pin's axis, in the parent's frame at zero angles.
        friction: A friction law, which acts on each pin under its radial and axial load.
        bearing_radius: The pins' radius (m). Friction needs it.
        stiffness: The stiffness (N m/rad) of springs on the pins.
        rest_angle: The angles (rad) at which those are slack.
        damping: The viscous damping (N m s/rad) of the pins.
        initial: A dict of the starting `angle` (rad) and `angular_velocity` (rad/s), as pairs. Each
            is zero by default.
    """

    kind = "universal"

    axis: DirectionLike = Direction().field("x")
    second_axis: DirectionLike = Direction().field("z")
    friction: OptionalFriction = friction_field()
    bearing_radius: Real | None = Number("m", above=0).field(None)
    stiffness: OptionalPerAxis = NumberOrPair("N m/rad", at_least=0).field(None)
    rest_angle: OptionalPerAxis = NumberOrPair("rad").field(None)
    damping: OptionalPerAxis = NumberOrPair("N m s/rad", at_least=0).field(None)
    initial: OrDict[UniversalInitial] = Nested(UniversalInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        apart = are_apart(self.axis, self.second_axis)
        yield Requirement("second_axis", apart, "must not be parallel to axis.")
        yield from friction_size_requirements(self, "bearing_radius")

    def motions(self) -> tuple[Motion, ...]:
        axes = direction(self.axis), direction(self.second_axis)
        return (Motion(ANGLE, axes, ("first", "second")),)

    def passive(self, state: JointState) -> Vec:
        (motion,) = self.motions()
        springs = Springs(self.stiffness, self.damping, self.rest_angle)
        return spring_efforts(motion, state.position, state.velocity, springs)

    def rubs(self, position: Sequence[Real]) -> Sequence[FrictionElement]:
        if self.friction is None:
            return ()
        # The second pin turns with the cross, and its load is wanted in the parent's axes.
        cross = rotation_about(direction(self.axis), position[0])
        pins = direction(self.axis), cross @ direction(self.second_axis)
        radial = plane_axes(self.axis), [cross @ axis for axis in plane_axes(self.second_axis)]
        return [
            FrictionElement(
                self.friction,
                (row * ensured(self.bearing_radius),),
                (force_term(across), force_term((pin,))),
            )
            for row, across, pin in zip(self.rows(ANGLE), radial, pins, strict=True)
        ]
