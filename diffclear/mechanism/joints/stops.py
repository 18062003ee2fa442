"""End stops and backlash on a joint's coordinate."""

from collections.abc import Iterator

from ..._fields import Flag, Number, OptionalVector, Real, Requirement, Role, Vector
from ..._part import Part
from ...laws.contact import Curvature
from ..algebra import Vec, mul
from ..surfaces import (
    ContactGeometry,
    ContactLike,
    OptionalFriction,
    contact_field,
    curvature_requirements,
    friction_field,
)


class Stop(Part):
    """End stops or backlash on one coordinate of a joint, given in that joint's `stops`.

    Give `lower`, `upper` or both, or else `backlash`. Each is in the coordinate's unit, m or rad.

    Args:
        lower: The least value of the coordinate.
        upper: The greatest value of the coordinate.
        backlash: The total play, centred on zero.
        radius: For an angle, the radius (m) at which the flanks meet. With the default of 1 m, a
            linear stiffness in N/m is the same number as in N m/rad.
        at: For a hinge's angle, in place of `radius`: the point (m) of the child that meets a face
            of the parent. The stop then loads the pin, and a loose pin lets the hinge go on.
        couple: Whether it is a pure couple instead, as with flanks all round. A loose hinge needs
            this or `at`.
        unless_prescribed: Whether it is left out if the coordinate's motion is prescribed, as a
            model file's limits are. Otherwise that is refused.
        contact: The contact law, or the name of a shared one. It needs a stiffness, not materials.
        friction: A friction law. On an angle, it resists the turning with a share of the flank's
            load, as in a gear mesh. On a slide, it resists the joint's other slides.
    """

    lower: Real | None = Number("{signal}").field(None)
    upper: Real | None = Number("{signal}").field(None)
    backlash: Real | None = Number("{signal}", above=0, role=Role.PLAY).field(None)
    radius: Real | None = Number("m", above=0).field(None)
    at: OptionalVector = Vector("m").field(None)
    couple: bool = Flag().field(False)
    unless_prescribed: bool = Flag().field(False)
    contact: ContactLike = contact_field()
    friction: OptionalFriction = friction_field()

    @classmethod
    def sketch(cls) -> str:
        return "stops.angle = { lower = ..., contact = ... }, under its coordinate's name"

    def requirements(self) -> Iterator[Requirement]:
        limited = self.lower is not None or self.upper is not None
        problem = "give either backlash, or one or both of lower and upper."
        yield Requirement("backlash", limited == (self.backlash is None), problem)
        if self.lower is not None and self.upper is not None:
            yield Requirement("upper", self.upper > self.lower, "must be greater than lower.")
        problem = "follows from the place `at`. Give one of them."
        yield Requirement("radius", self.at is None or self.radius is None, problem)
        problem = "contradicts the place `at`. Give one of them."
        yield Requirement("couple", self.at is None or not self.couple, problem)
        yield from curvature_requirements(self.contact, Curvature())

    def limits(self) -> dict[str, Real]:
        """Return the "lower" and "upper" limits that it has."""
        if self.backlash is not None:
            return {"lower": -self.backlash / 2, "upper": self.backlash / 2}
        both = {"lower": self.lower, "upper": self.upper}
        return {side: limit for side, limit in both.items() if limit is not None}

    def width(self) -> Real | None:
        """Return the distance between the limits, or None if there is only one."""
        limits = self.limits()
        return limits["upper"] - limits["lower"] if len(limits) == 2 else None

    def arm(self) -> Real:
        """Return the penetration (m) for a unit of the coordinate, for a stop without `at`."""
        return 1.0 if self.radius is None else self.radius

    def touches(
        self, coordinate: Real, row: Vec, tangents: tuple[Vec, ...]
    ) -> list[ContactGeometry]:
        """Compute the contact at each limit, from the coordinate and its Jacobian `row`."""
        outward = {"lower": -self.arm(), "upper": self.arm()}
        return [
            ContactGeometry(mul(coordinate - limit, outward[side]), row * outward[side], tangents)
            for side, limit in self.limits().items()
        ]
