"""The limits of a machine's joints, and how much of each a motion uses."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .._fields import Number, Real, Requirement
from .._part import Part

_RATES = ("speed", "acceleration", "effort")
_USUAL_SPEED = {"torque": 2.0, "force": 0.5}
"""The top speed (rad/s or m/s) of a joint that has no rating, by its kind of effort."""


class Limits(Part):
    """What a hinge or a slide may do, on the link's side of any gear. None is no limit.

    Args:
        lower: The least angle (rad) or travel (m).
        upper: The greatest.
        speed: The greatest speed (rad/s or m/s), either way.
        acceleration: The greatest acceleration (rad/s^2 or m/s^2).
        effort: The greatest torque (N m) or force (N) of its drive.
    """

    lower: Real | None = Number().field(None)
    upper: Real | None = Number().field(None)
    speed: Real | None = Number(above=0).field(None)
    acceleration: Real | None = Number(above=0).field(None)
    effort: Real | None = Number(above=0).field(None)

    def requirements(self) -> Iterator[Requirement]:
        if self.lower is not None and self.upper is not None:
            yield Requirement("upper", self.upper > self.lower, "must be greater than lower.")


def limit_units(effort: str) -> dict[str, str]:
    """Return the SI unit of each field of `Limits`, for a joint that takes this kind of effort."""
    unit = "rad" if effort == "torque" else "m"
    return {
        "lower": unit,
        "upper": unit,
        "speed": f"{unit}/s",
        "acceleration": f"{unit}/s^2",
        "effort": "N m" if effort == "torque" else "N",
    }


def top_speed(effort: str, rated: Real | None) -> float:
    """Return the speed (rad/s or m/s) up to which a joint is taken to run.

    That is its `rated` speed, up to five times what is usual for its kind of `effort`.
    """
    usual = _USUAL_SPEED[effort]
    return min(abs(float(rated or usual)), 5 * usual)


class JointMotion(NamedTuple):
    """One joint's samples along a motion, in SI units."""

    position: np.ndarray
    speed: np.ndarray
    acceleration: np.ndarray
    effort: np.ndarray


class Use(NamedTuple):
    """The extreme of one quantity along a motion, beside its limit.

    Args:
        joint: The joint's name.
        quantity: The field of `Limits`.
        value: The extreme, in SI units.
        limit: The limit, or None if there is none.
        unit: The SI unit of both.
        time: When (s) the extreme is reached.
    """

    joint: str
    quantity: str
    value: float
    limit: float | None
    unit: str
    time: float

    @property
    def is_beyond(self) -> bool:
        """Whether the limit is broken."""
        if self.limit is None:
            return False
        return self.value < self.limit if self.quantity == "lower" else self.value > self.limit


def uses(
    times: np.ndarray,
    motions: Mapping[str, JointMotion],
    limits: Mapping[str, Limits],
    efforts: Mapping[str, str],
) -> tuple[Use, ...]:
    """Return the extremes of each joint's motion. `efforts` has the kind that each takes."""
    found = []
    for name, motion in motions.items():
        sizes = {"lower": -motion.position, "upper": motion.position}
        sizes |= {quantity: np.abs(getattr(motion, quantity)) for quantity in _RATES}
        for quantity, unit in limit_units(efforts[name]).items():
            worst = np.argmax(sizes[quantity])
            value = sizes[quantity][worst] * (-1 if quantity == "lower" else 1)
            limit = getattr(limits.get(name), quantity, None)
            limit = None if limit is None else float(limit)
            found.append(Use(name, quantity, float(value), limit, unit, float(times[worst])))
    return tuple(found)
