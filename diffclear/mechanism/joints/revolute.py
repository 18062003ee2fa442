"""The revolute joint, ideal or with radial clearance."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._fields import Direction, Nested, Number, Real, Requirement, Text, Vector
from ...laws.contact import Curvature
from ..algebra import Vec, direction, normalized, plane_axes
from ..outputs import XY
from ..surfaces import Interface, Rub, Touch, contact_field, friction_field
from .axis import AbstractHinge, AngleInitial
from .base import AbstractJoint
from .journal import fits_its_bearing, lever
from .loads import pressing, sized_for_friction, sleeve
from .motions import ANGLE, ECCENTRICITY, Motion


class RevoluteInitial(AngleInitial):
    eccentricity: Any = Vector("m", sizes=(2,)).field(None)
    eccentricity_rate: Any = Vector("m/s", sizes=(2,)).field(None)


class AbstractPin(AbstractHinge):
    """A pin that turns about `axis`, and may float in the plane normal to it."""

    axis: Any = Direction().field("z")
    clearance: Any = Number("m").field(None)
    bearing_radius: Any = Number("m", above=0).field(None)
    bearing_on: str = Text(("parent", "child")).field("parent")
    contact: Any = contact_field(None)
    friction: Any = friction_field()
    initial: Any = Nested(RevoluteInitial).field({})

    def motions(self) -> tuple[Motion, ...]:
        turn = Motion(ANGLE, (direction(self.axis),))
        if self.clearance is None:
            return (turn,)
        return Motion(ECCENTRICITY, plane_axes(self.axis), XY, self.clearance), turn

    def play(self) -> Interface | None:
        if self.clearance is None:
            return None
        curvature = Curvature(self.bearing_radius, self.clearance)
        return Interface(self.contact, self.friction, self._touches, curvature=curvature)

    def without_play(self) -> AbstractJoint:
        return self if self.clearance is None else self.recast(Revolute)

    def _touches(self, position: Sequence[Real]) -> list[Touch]:
        normal, distance = normalized(Vec(position[:2]))
        penetration = distance - self.clearance
        arm = lever(self.bearing_radius, self.clearance, penetration, self.bearing_on)
        return [Touch(penetration, Vec((*normal, 0.0)), (Vec((-normal[1], normal[0], arm)),))]


class Revolute(AbstractPin):
    """A hinge about `axis`, which is given in the parent's frame.

    Without a clearance, `friction` acts at `bearing_radius` (m) on the radial load; on the axial
    load too if there is a flange out to `outer_radius` (m), and on the bending moment if there is
    a `bearing_length` (m).

    With a radial `clearance` (m), the journal floats in its bearing and meets it under the
    `contact` and `friction` laws. `bearing_on` says which body has the hole. `initial` maps
    `angle`, `angular_velocity`, `eccentricity` and `eccentricity_rate` to their values.
    """

    kind = "revolute"

    outer_radius: Real | None = Number("m", at_least=0).field(None)
    bearing_length: Real | None = Number("m", at_least=0).field(None)

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.clearance is None:
            for key, value in (
                ("contact", self.contact),
                ("initial.eccentricity", self.initial.eccentricity),
                ("initial.eccentricity_rate", self.initial.eccentricity_rate),
            ):
                problem = "acts only in a joint with a clearance. Give one, or remove this key."
                yield Requirement(key, value is None, problem)
            yield from sized_for_friction(self, "bearing_radius", "outer_radius", "bearing_length")
            if self.outer_radius is not None:
                holds = (self.outer_radius == 0) | (self.outer_radius >= self.bearing_radius)
                problem = "must be at least bearing_radius, or 0 for no flange."
                yield Requirement("outer_radius", holds, problem)
            return
        problem = "must be greater than 0. Leave the key out for an ideal joint."
        yield Requirement("clearance", self.clearance > 0, problem)
        for key in ("bearing_radius", "contact"):
            problem = "is missing. A joint with a clearance needs it."
            yield Requirement(key, getattr(self, key) is not None, problem)
        for key in ("outer_radius", "bearing_length"):
            problem = (
                'acts only without a clearance. For a pin that tilts, use type = "radial_gap".'
            )
            yield Requirement(key, getattr(self, key) is None, problem)
        yield from fits_its_bearing(self)

    def bearing_rubs(self, position: Sequence[Real]) -> Sequence[Rub]:
        radius, outer = self.bearing_radius, self.outer_radius
        loads = sleeve(plane_axes(self.axis), self.bearing_length)
        if outer is not None:
            weight = (outer > 0) * (radius + outer) / (2 * radius)
            loads += (pressing((direction(self.axis),), weight),)
        return (Rub(self.friction, (Vec((radius,)),), loads),)


class InPlaneGap(AbstractPin):
    """A `Revolute` with a clearance, under the name that it has beside the other gap joints."""

    kind = "in_plane_gap"

    clearance: Any = Number("m", above=0).field()
    bearing_radius: Any = Number("m", above=0).field()
    contact: Any = contact_field()

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from fits_its_bearing(self)
