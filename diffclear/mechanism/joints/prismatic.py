"""The prismatic, or translational, joint."""

from collections.abc import Iterator, Sequence

from ..._fields import Direction, DirectionLike, Number, OrDict, Real, Requirement, Text, ensured
from ..._part import Nested
from ..algebra import direction
from ..surfaces import FrictionElement, OptionalFriction, friction_field
from .axis import AbstractSlide, TravelInitial
from .loads import friction_size_requirements, moment_terms, sliding_sleeve_terms
from .motions import TRAVEL, Motion


class Prismatic(AbstractSlide):
    """A slide along one axis: a rail or a guide.

    The bodies, attachment points and `stops` are fields of `AbstractJoint`. The travel's spring,
    dampers, `friction_force`, prescribed motion and `mimic` are those of `AbstractSlide`.

    Args:
        axis: The direction of travel, in the parent's frame, as a name such as `"x"` or a vector.
        friction: A friction law, which acts on the normal load, and on those moments that have a
            size to carry them.
        bearing_length: The length (m) over which the bending moment is carried. Without it, that
            moment causes no friction.
        bearing_radius: The radius (m) at which torsion is carried. Without it, torsion causes no
            friction.
        bearing_on: "child" for a carriage on a rail, or "parent" for a rod in a fixed bush.
        initial: A dict of the starting `position` (m) and `velocity` (m/s). Each is zero by
            default.
    """

    kind = "prismatic"
    other_name = "translational"

    axis: DirectionLike = Direction().field("x")
    friction: OptionalFriction = friction_field()
    bearing_length: Real | None = Number("m", at_least=0).field(None)
    bearing_radius: Real | None = Number("m", at_least=0).field(None)
    bearing_on: str = Text(("parent", "child")).field("child")
    initial: OrDict[TravelInitial] = Nested(TravelInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from friction_size_requirements(self, "", "bearing_length", "bearing_radius")

    def motions(self) -> tuple[Motion, ...]:
        return (Motion(TRAVEL, (direction(self.axis),)),)

    def bearing_rubs(self, position: Sequence[Real]) -> Sequence[FrictionElement]:
        torsion = moment_terms((direction(self.axis),), self.bearing_radius)
        sleeve = sliding_sleeve_terms(self.axis, self.bearing_length, self.bearing_on, position[0])
        return (FrictionElement(ensured(self.friction), self.rows(TRAVEL), sleeve + torsion),)
