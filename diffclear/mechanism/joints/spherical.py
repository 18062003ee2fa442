"""The ball joint, ideal or with a gap."""

from collections.abc import Iterator, Sequence

from ..._fields import (
    Number,
    OptionalPerAxis,
    OptionalVector,
    OrDict,
    Real,
    Requirement,
    Text,
    Vector,
    VectorLike,
    ensured,
)
from ..._part import Nested, Part
from ..algebra import IDENTITY, ZERO, Vec, across, normalized
from ..outputs import XYZ
from ..surfaces import (
    ContactGeometry,
    ContactLike,
    FrictionElement,
    Interface,
    OptionalFriction,
    contact_field,
    friction_field,
)
from .base import AbstractJoint
from .journal import Journal, lever
from .loads import ball_friction, friction_size_requirements
from .motions import BALL, ECCENTRICITY, ROTATION, JointState, Motion
from .springs import Springs, spring_efforts


class BallInitial(Part):
    """The initial rotation vector (rad) and angular velocity (rad/s) of a ball."""

    rotation: VectorLike = Vector("rad", sizes=(3,)).field((0.0, 0.0, 0.0))
    angular_velocity: VectorLike = Vector("rad/s", sizes=(3,)).field((0.0, 0.0, 0.0))


class AbstractBall(AbstractJoint):
    """A joint whose last motion is a free rotation, which a spring and a damper may resist."""

    stiffness: OptionalPerAxis = Vector("N m/rad", at_least=0, sizes=(1, 3)).field(None)
    damping: OptionalPerAxis = Vector("N m s/rad", at_least=0, sizes=(1, 3)).field(None)

    def passive(self, state: JointState) -> Vec:
        springs = Springs(self.stiffness, self.damping)
        quaternion = state.position[-4:]
        torque = spring_efforts(BALL, quaternion, state.velocity[-3:], springs)
        across_play = (0.0,) * (len(state.velocity) - 3)
        return Vec((*across_play, *torque))


class Spherical(AbstractBall):
    """A ball joint.

    `parent`, `child`, `parent_at` (m), `child_at` (m), `child_rotation` (rad), `stops` and
    `keep_initial` come from `AbstractJoint`.

    Args:
        friction: A friction law. It acts at the one point where the load presses, so a spin about
            the load meets none.
        bearing_radius: The socket's radius (m). Friction needs it.
        stiffness: The stiffness (N m/rad) of a spring on the rotation vector, as one number or one
            for each of the parent's axes.
        damping: The viscous damping (N m s/rad) of the angular velocity, in the same forms.
        initial: A dict of the starting `rotation` (rad, a rotation vector) and `angular_velocity`
            (rad/s). Each is zero by default.
    """

    kind = "spherical"

    friction: OptionalFriction = friction_field()
    bearing_radius: Real | None = Number("m", above=0).field(None)
    initial: OrDict[BallInitial] = Nested(BallInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from friction_size_requirements(self, "bearing_radius")

    def motions(self) -> tuple[Motion, ...]:
        return (BALL,)

    def rubs(self, position: Sequence[Real]) -> Sequence[FrictionElement]:
        if self.friction is None:
            return ()
        return (ball_friction(self.friction, self.rows(ROTATION), ensured(self.bearing_radius)),)


class SphericalGapInitial(BallInitial):
    """The initial state of a loose ball, with its eccentricity (m) and that one's rate."""

    eccentricity: OptionalVector = Vector("m", sizes=(3,)).field(None)
    eccentricity_rate: OptionalVector = Vector("m/s", sizes=(3,)).field(None)


class SphericalGap(AbstractBall, Journal):
    """A ball that is loose in its socket.

    `stiffness` (N m/rad) and `damping` (N m s/rad) are as in `Spherical`. `parent`, `child`,
    `parent_at` (m), `child_at` (m), `child_rotation` (rad), `stops` and `keep_initial` come from
    `AbstractJoint`.

    Args:
        clearance: The bearing's radius less the journal's (m).
        journal_radius: The journal's radius (m), which may be given in place of `clearance`.
        bearing_radius: The socket's radius (m).
        bearing_on: The body that has the socket: "parent" or "child".
        contact: The contact law, or the name of a shared one.
        friction: The friction law in the contact, or the name of a shared one. By default there is
            none.
        initial: A dict of the starting `rotation` (rad), `angular_velocity` (rad/s), `eccentricity`
            (m) and `eccentricity_rate` (m/s), with three components each. Without those two, the
            ball is seated by its weight. The rest is zero by default.
    """

    kind = "spherical_gap"

    bearing_on: str = Text(("parent", "child")).field("parent")
    contact: ContactLike = contact_field()
    friction: OptionalFriction = friction_field()
    initial: OrDict[SphericalGapInitial] = Nested(SphericalGapInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from self.size_requirements()
        yield from super().requirements()

    def motions(self) -> tuple[Motion, ...]:
        return Motion(ECCENTRICITY, IDENTITY.rows, XYZ, self.radial_clearance()), BALL

    def play(self) -> Interface:
        curvature = self.curvature()
        return Interface(self.contact, self.friction, self._touches, curvature=curvature)

    def without_play(self) -> AbstractJoint:
        return self.recast(Spherical)

    def _touches(self, position: Sequence[Real]) -> list[ContactGeometry]:
        normal, distance = normalized(Vec(position[:3]))
        penetration = distance - self.radial_clearance()
        arm = normal * lever(
            self.bearing_radius, self.radial_clearance(), penetration, self.bearing_on
        )
        # No pair of tangents is smooth over a whole sphere, so the slip has three components.
        tangents = (Vec((*across(axis, normal), *arm.cross(axis))) for axis in IDENTITY.rows)
        return [ContactGeometry(penetration, Vec((*normal, *ZERO)), tuple(tangents))]
