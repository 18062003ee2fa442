"""What the joints with a round clearance share."""

from collections.abc import Iterator
from typing import Any

from ..._fields import Real, Requirement


def lever(radius: Real, clearance: Real, penetration: Real, bearing_on: str = "parent") -> Real:
    """From the child's centre to the contact, along the eccentricity.

    Action and reaction share one point, midway through the overlap, so that angular momentum is
    kept.
    """
    if bearing_on == "parent":
        return radius - clearance - penetration / 2
    return -(radius + penetration / 2)


def fits_its_bearing(joint: Any) -> Iterator[Requirement]:
    problem = "must be smaller than bearing_radius. Check both units: a bare number is in m."
    yield Requirement("clearance", joint.clearance < joint.bearing_radius, problem)
