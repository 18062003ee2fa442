"""A latch that catches a hinge at an angle."""

from collections.abc import Callable, Iterator

import jax.numpy as jnp

from ..._fields import Flag, Number, OptionalVector, Real, Requirement, Text, Vector
from ..._part import Part
from ...laws.contact import Hertz
from ..surfaces import ContactGeometry, Interface

ROUNDING = 1e-9
"""A hinge that starts within this (rad) of its latch's angle starts at it."""

_CLEAR = 1.0
"""The gap (m) that stands for a pawl which has not dropped."""


class Latch(Part):
    """A stop for a hinge, with a pawl that drops behind the hinge when it first gets there.

    Give it as a hinge's `latch`. The run then reports whether the hinge is `latched`.

    Args:
        angle: The angle (rad) of the stop. A hinge that starts there starts latched.
        stiffness: The stiffness (N m/rad) of the stop and of the pawl.
        play: The angle (rad) by which the latched hinge can go back before it meets the pawl.
        restitution: The coefficient of restitution at the stop and at the pawl.
        direction: Whether the hinge arrives as its angle is "rising" or "falling". By default that
            follows from its angle at the start.
        at: The point (m) of the child on which the latch acts, so that it loads the pin.
        couple: Whether it is a pure couple instead. A loose hinge needs one of the two.
    """

    angle: Real = Number("rad").field()
    stiffness: Real = Number("N m/rad", above=0).field(tolerance_factor=3.0)
    play: Real = Number("rad", at_least=0).field(0.0)
    restitution: Real = Number(above=0, at_most=1).field(0.5)
    direction: str | None = Text(("rising", "falling")).field(None)
    at: OptionalVector = Vector("m").field(None)
    couple: bool = Flag().field(False)

    def requirements(self) -> Iterator[Requirement]:
        problem = "contradicts the place `at`. Give one of them."
        yield Requirement("couple", self.at is None or not self.couple, problem)

    def sense(self, start: Real) -> Real:
        """Return 1 if a hinge that begins at the angle `start` arrives rising, and otherwise -1."""
        if self.direction is None:
            return jnp.where(self.angle + ROUNDING < start, -1.0, 1.0)
        return 1.0 if self.direction == "rising" else -1.0

    def interface(
        self, flank: Callable[..., ContactGeometry], radius: Real, sense: Real, latched: Real
    ) -> Interface:
        """Describe the contacts at the stop and at the pawl.

        Args:
            flank: The hinge's contact geometry, as a function of `(position, limit, side)`.
            radius: The radius (m) at which the latch acts.
            sense: 1 if the hinge arrives rising, and otherwise -1.
            latched: 1 if the pawl has dropped, and otherwise 0.
        """

        def touches(position: tuple[Real, ...]) -> list[ContactGeometry]:
            pawl = flank(position, self.angle - sense * self.play, -sense)
            depth = jnp.where(latched > 0.5, pawl.penetration, -_CLEAR)
            pawl = pawl._replace(penetration=depth, is_slack=latched)
            return [flank(position, self.angle, sense), pawl]

        stiffness = self.stiffness / radius**2  # From N m/rad to N/m at that radius.
        law = Hertz(stiffness=stiffness, exponent=1.0, restitution=self.restitution)
        return Interface(law, None, touches, ("stop", "pawl"), lever=radius)
