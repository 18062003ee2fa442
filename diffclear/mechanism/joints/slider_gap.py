"""A slider that rattles in its guide."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._fields import Direction, DirectionLike, Number, OrDict, Real, Requirement, Role
from ..._part import Nested
from ...laws.contact import Curvature
from ..algebra import Vec, are_apart, direction, is_zero, plane_axes
from ..surfaces import (
    ContactGeometry,
    ContactLike,
    Interface,
    OptionalFriction,
    contact_field,
    curvature_requirements,
    friction_field,
)
from .axis import AbstractSlide, TravelInitial
from .base import AbstractJoint
from .motions import ECCENTRICITY, TILT, TRAVEL, Motion
from .prismatic import Prismatic

_CORNERS = {
    "back_lower": (-0.5, -0.5),
    "front_lower": (0.5, -0.5),
    "back_upper": (-0.5, 0.5),
    "front_upper": (0.5, 0.5),
}
"""Each corner's place from the block's centre, as shares of its length and of its height."""


class SliderGapInitial(TravelInitial):
    """The initial state of a loose slider, with its sideways offset (m) and its tilt (rad)."""

    eccentricity: Real | None = Number("m").field(None)
    eccentricity_rate: Real | None = Number("m/s").field(None)
    tilt: Real | None = Number("rad").field(None)
    tilt_rate: Real | None = Number("rad/s").field(None)


class SliderGap(AbstractSlide):
    """A block that rattles between two walls of the parent, and meets them with its corners.

    The contacts are called `back_lower`, `front_lower`, `back_upper` and `front_upper`.

    The bodies, attachment points and `stops` are fields of `AbstractJoint`. The travel's spring,
    dampers, `friction_force`, prescribed motion and `mimic` are those of `AbstractSlide`.

    Args:
        axis: The direction of the walls, in the parent's frame, as a name such as `"x"` or a
            vector.
        tilt_axis: The axis about which the block tilts, in the same frame.
        clearance: The gap (m) on each side of a centred block.
        length: The block's length (m) along the walls.
        height: The block's height (m) between the walls.
        contact: The contact law at each corner, or the name of a shared one. It needs a stiffness,
            not materials.
        friction: The friction law in the contact, or the name of a shared one. By default there is
            none.
        initial: A dict of the starting `position` (m), `eccentricity` (m) and `tilt` (rad), and
            their rates `velocity`, `eccentricity_rate` and `tilt_rate`. Unless its play is given a
            start, the block is seated by its weight. The rest is zero by default.
    """

    kind = "slider_gap"

    axis: DirectionLike = Direction().field("x")
    tilt_axis: DirectionLike = Direction().field("z")
    clearance: Real = Number("m", above=0, role=Role.PLAY).field()
    length: Real = Number("m", above=0).field()
    height: Real = Number("m", at_least=0).field()
    contact: ContactLike = contact_field()
    friction: OptionalFriction = friction_field()
    initial: OrDict[SliderGapInitial] = Nested(SliderGapInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        apart = are_apart(self.axis, self.tilt_axis)
        yield Requirement("tilt_axis", apart, "must not be parallel to axis.")
        yield from super().requirements()
        yield from curvature_requirements(self.contact, Curvature())
        # The block's diagonal must be longer than the walls are apart.
        wedges = (self.height + 2 * self.clearance) ** 2 < self.length**2 + self.height**2
        problem = "is so large that the slider could turn right round. Check its unit."
        yield Requirement("clearance", wedges, problem)

    def _axes(self) -> tuple[Vec, Vec]:
        return plane_axes(self.tilt_axis, self.axis)

    def motions(self) -> tuple[Motion, ...]:
        along, up = self._axes()
        return (
            Motion(ECCENTRICITY, (up,), play=self.clearance),
            Motion(TILT, (direction(self.tilt_axis),), play=2 * self.clearance / self.length),
            Motion(TRAVEL, (along,)),
        )

    def play(self) -> Interface:
        return Interface(self.contact, self.friction, self._touches, tuple(_CORNERS))

    def without_play(self) -> AbstractJoint:
        along = self.axis if self._is_square() else tuple(self._axes()[0])
        return replace(self.recast(Prismatic), axis=along)

    def _is_square(self) -> bool:
        return is_zero(direction(self.axis) @ direction(self.tilt_axis))

    def _touches(self, position: Sequence[Real]) -> list[ContactGeometry]:
        placement = self.placement(position)
        along, up = self._axes()
        touches = []
        for end, side in _CORNERS.values():
            corner = placement.rotation @ (along * (end * self.length) + up * (side * self.height))
            wall = up * (2 * side)  # The unit normal into this corner's wall.
            penetration = 2 * side * position[0] + wall @ corner - self.height / 2 - self.clearance
            arm = corner - wall * (penetration / 2)  # Action and reaction share one point.
            closing = placement.row(arm, wall)
            slip = placement.row(arm, along)
            touches.append(ContactGeometry(penetration, closing, (slip,)))
        return touches
