"""What the joints with a round clearance share."""

from collections.abc import Iterator, Sequence

import jax.numpy as jnp

from ..._fields import Number, Real, Requirement, Role
from ..._part import Part
from ...laws.contact import Curvature


def lever(radius: Real, clearance: Real, penetration: Real, bearing_on: str = "parent") -> Real:
    """Return the distance (m) from the child's centre to the contact, along the eccentricity.

    Action and reaction share one point, midway through the overlap, so that angular momentum is
    kept.
    """
    if bearing_on == "parent":
        return radius - clearance - penetration / 2
    return -(radius + penetration / 2)


def eccentricity_angle(position: Sequence[Real]) -> Real:
    """Return the direction (rad) of a pin's offset from the joint's first axis, or 0 if centred."""
    x, y = position[:2]
    # At the very centre, arctan2 would have a derivative of NaN.
    return jnp.arctan2(y, jnp.where(x**2 + y**2 > 0, x, 1.0))


class Journal(Part):
    """A pin or ball in a bearing, whose size is given by `clearance` or `journal_radius` (m)."""

    clearance: Real = Number("m", role=Role.PLAY).field(None)
    journal_radius: Real = Number("m", above=0).field(None)
    bearing_radius: Real = Number("m", above=0).field(None)

    def is_loose(self) -> bool:
        """Return whether the joint has a clearance."""
        return self.clearance is not None or self.journal_radius is not None

    def radial_clearance(self) -> Real:
        """Return the bearing's radius less the journal's (m), whichever way that was given."""
        if self.journal_radius is None:
            return self.clearance
        return self.bearing_radius - self.journal_radius

    def curvature(self) -> Curvature:
        """Return the sizes from which a contact law can derive its stiffness."""
        return Curvature(self.bearing_radius, self.radial_clearance())

    def size_requirements(self) -> Iterator[Requirement]:
        """Yield a loose joint's conditions on its sizes, to check before any that uses them."""
        yield Requirement("clearance", self.is_loose(), "is missing. Add it, or journal_radius.")
        one_way = self.clearance is None or self.journal_radius is None
        yield Requirement("journal_radius", one_way, "give either this or clearance, and not both.")
        problem = "is missing. A joint with a clearance needs it."
        yield Requirement("bearing_radius", self.bearing_radius is not None, problem)
        key = "journal_radius" if self.clearance is None else "clearance"
        problem = 'must be greater than 0. Leave the key out for an ideal joint, of no "gap" type.'
        yield Requirement(key, getattr(self, key) > 0, problem)
        problem = "must be smaller than bearing_radius. Check both units: a bare number is in m."
        yield Requirement(key, getattr(self, key) < self.bearing_radius, problem)
