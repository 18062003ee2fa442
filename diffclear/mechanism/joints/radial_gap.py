"""A pin that can tilt in its bore."""

from collections.abc import Iterator, Sequence

from ..._fields import (
    Direction,
    DirectionLike,
    Flag,
    Number,
    OptionalVector,
    OrDict,
    Real,
    Requirement,
    Vector,
)
from ..._part import Nested
from ..algebra import Vec, direction, normalized, plane_axes
from ..outputs import XY
from ..surfaces import (
    ContactGeometry,
    ContactLike,
    FrictionElement,
    Interface,
    OptionalFriction,
    contact_field,
    friction_field,
)
from .axis import TravelInitial
from .base import AbstractJoint
from .cylindrical import Cylindrical
from .hinge import AbstractHinge
from .journal import Journal, lever
from .loads import thrust_friction
from .motions import ANGLE, ECCENTRICITY, TILT, TRAVEL, Motion
from .pin import RevoluteInitial
from .revolute import Revolute


class RadialGapInitial(RevoluteInitial, TravelInitial):
    """The initial state of a loose pin, with its tilt (rad) about two axes and its travel."""

    tilt: OptionalVector = Vector("rad", sizes=(2,)).field(None)
    tilt_rate: OptionalVector = Vector("rad/s", sizes=(2,)).field(None)


class RadialGap(AbstractHinge, Journal):
    """A loose pin on the child, which can tilt in the parent's bore and touches at its ends.

    The bore is centred on `parent_at`. The contacts at its ends are called `back` and `front`.

    The bodies, attachment points and `stops` are fields of `AbstractJoint`. The angle's spring,
    dampers, `friction_torque`, prescribed motion, `mimic` and `latch` are those of `AbstractHinge`.

    Args:
        axis: The bore's axis, in the parent's frame, as a name such as `"x"` or a vector.
        clearance: The bearing's radius less the journal's (m).
        journal_radius: The journal's radius (m), which may be given in place of `clearance`.
        bearing_radius: The bore's radius (m).
        bearing_length: The bore's length (m), which must be over ten times the clearance.
        slides: Whether the pin can also slide along the bore.
        contact: The contact law at each end, or the name of a shared one.
        friction: The friction law in the contact, or the name of a shared one. By default there is
            none.
        initial: A dict of the starting `angle` (rad), `eccentricity` (m) and `tilt` (rad), the last
            two as pairs, and `position` (m) if it slides. Their rates are `angular_velocity`,
            `eccentricity_rate`, `tilt_rate` and `velocity`. Unless its play is given a start, the
            pin is seated by its weight. The rest is zero by default.
    """

    kind = "radial_gap"

    axis: DirectionLike = Direction().field("z")
    bearing_length: Real = Number("m", above=0).field()
    slides: bool = Flag().field(False)
    contact: ContactLike = contact_field()
    friction: OptionalFriction = friction_field()
    initial: OrDict[RadialGapInitial] = Nested(RadialGapInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from self.size_requirements()
        yield from super().requirements()
        problem = "must be over ten times the clearance, or the pin could topple. Check both units."
        is_long = self.bearing_length > 10 * self.radial_clearance()
        yield Requirement("bearing_length", is_long, problem)
        if self.slides:
            return
        for key in ("position", "velocity"):
            problem = "must be 0 unless the pin can slide. Set slides = true."
            yield Requirement(f"initial.{key}", getattr(self.initial, key) == 0, problem)

    def motions(self) -> tuple[Motion, ...]:
        across = plane_axes(self.axis)
        along = (direction(self.axis),)
        offset = Motion(ECCENTRICITY, across, XY, play=self.radial_clearance())
        tilt = Motion(TILT, across, XY, play=2 * self.radial_clearance() / self.bearing_length)
        turn = Motion(ANGLE, along)
        if self.slides:
            return offset, tilt, Motion(TRAVEL, along), turn
        return offset, tilt, turn

    def play(self) -> Interface:
        curvature = self.curvature()
        return Interface(self.contact, self.friction, self._touches, ("back", "front"), curvature)

    def thrust_rubs(self) -> Iterator[FrictionElement]:
        if not self.slides and self.friction is not None:
            (turn,) = self.rows(ANGLE)
            yield thrust_friction(self.friction, self.axis, turn, self.bearing_radius)

    def without_play(self) -> AbstractJoint:
        return self.recast(Cylindrical if self.slides else Revolute)

    def _touches(self, position: Sequence[Real]) -> list[ContactGeometry]:
        placement = self.placement(position)
        bore = direction(self.axis)
        first, second = plane_axes(self.axis)
        pin = placement.freedoms[-1].angular  # The last freedom turns about the tilted pin.
        slant = pin * (1 / (pin @ bore))  # The way along the pin, for a unit along the bore.
        touches = []
        for end in (-0.5, 0.5):
            # From the pin's pivot to where its axis leaves the bore.
            reach = slant * (end * self.bearing_length - placement.shift @ bore)
            centre = placement.shift + reach
            outward, distance = normalized(Vec((centre @ first, centre @ second)))
            normal = first * outward[0] + second * outward[1]
            penetration = distance - self.radial_clearance()
            arm = reach + normal * lever(self.bearing_radius, self.radial_clearance(), penetration)
            tangents = placement.row(arm, bore.cross(normal)), placement.row(arm, pin)
            # The contact stays at the bore's end, so a slanted pin also closes it by sliding.
            closing = placement.row(reach, normal - bore * (normal @ slant))
            touches.append(ContactGeometry(penetration, closing, tangents))
        return touches
