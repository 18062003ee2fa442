"""The ball joint, ideal or with a gap."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._fields import Nested, Number, Part, Real, Requirement, Text, Vector
from ...laws.contact import Curvature
from ..algebra import IDENTITY, ZERO, Vec, across, normalized
from ..outputs import XYZ
from ..surfaces import Interface, Rub, Touch, contact_field, friction_field
from .base import AbstractJoint
from .journal import fits_its_bearing, lever
from .loads import ball, sized_for_friction
from .motions import BALL, ECCENTRICITY, ROTATION, Motion


class BallInitial(Part):
    rotation: Any = Vector("rad", sizes=(3,)).field((0.0, 0.0, 0.0))
    angular_velocity: Any = Vector("rad/s", sizes=(3,)).field((0.0, 0.0, 0.0))


class Spherical(AbstractJoint):
    """A ball in a socket of `bearing_radius` (m).

    `friction` acts at the one point where the load presses, so a spin about the load meets none.
    `initial` maps `rotation` (a rotation vector) and `angular_velocity` to their values.
    """

    kind = "spherical"

    friction: Any = friction_field()
    bearing_radius: Real | None = Number("m", above=0).field(None)
    initial: Any = Nested(BallInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from sized_for_friction(self, "bearing_radius")

    def motions(self) -> tuple[Motion, ...]:
        return (BALL,)

    def rubs(self, position: Sequence[Real]) -> Sequence[Rub]:
        if self.friction is None:
            return ()
        return (ball(self.friction, self.rows(ROTATION), self.bearing_radius),)


class SphericalGapInitial(BallInitial):
    eccentricity: Any = Vector("m", sizes=(3,)).field((0.0, 0.0, 0.0))
    eccentricity_rate: Any = Vector("m/s", sizes=(3,)).field((0.0, 0.0, 0.0))


class SphericalGap(AbstractJoint):
    """A ball that is `clearance` (m) smaller in radius than its socket of `bearing_radius` (m).

    `bearing_on` says which body has the socket. `initial` maps `rotation`, `angular_velocity`,
    `eccentricity` and `eccentricity_rate` to their values.
    """

    kind = "spherical_gap"

    clearance: Real = Number("m", above=0).field()
    bearing_radius: Real = Number("m", above=0).field()
    bearing_on: str = Text(("parent", "child")).field("parent")
    contact: Any = contact_field()
    friction: Any = friction_field()
    initial: Any = Nested(SphericalGapInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from fits_its_bearing(self)

    def motions(self) -> tuple[Motion, ...]:
        return Motion(ECCENTRICITY, IDENTITY.rows, XYZ, self.clearance), BALL

    def play(self) -> Interface:
        curvature = Curvature(self.bearing_radius, self.clearance)
        return Interface(self.contact, self.friction, self._touches, curvature=curvature)

    def without_play(self) -> AbstractJoint:
        return self.recast(Spherical)

    def _touches(self, position: Sequence[Real]) -> list[Touch]:
        normal, distance = normalized(Vec(position[:3]))
        penetration = distance - self.clearance
        arm = normal * lever(self.bearing_radius, self.clearance, penetration, self.bearing_on)
        # No pair of tangents is smooth over a whole sphere, so the slip has three components.
        tangents = (Vec((*across(axis, normal), *arm.cross(axis))) for axis in IDENTITY.rows)
        return [Touch(penetration, Vec((*normal, *ZERO)), tuple(tangents))]
