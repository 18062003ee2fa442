"""An electromagnet and its armature."""

from collections.abc import Iterator

import jax.numpy as jnp

from .._fields import (
    Direction,
    DirectionLike,
    Number,
    OptionalSeries,
    Real,
    Requirement,
    Series,
    ensured,
)
from .._part import Nested
from .algebra import ZERO, direction
from .forces import AbstractLink, BodyLoad
from .points import Frames
from .signals import AbstractSignal, Signal, level


class Electromagnet(AbstractLink):
    """A magnet on one body, which pulls an armature on another across an air gap.

    Give either `holding_force` and `reach`, for a pull of `holding_force / (1 + gap / reach)**2`,
    or a table of `gaps` and `forces`.

    Args:
        body: The name of the body that carries the armature.
        at: The armature's place (m) in that body's frame. By default it is the origin.
        other_body: The name of the body that carries the magnet.
        other_at: The pole face's place (m) in that body's frame. By default it is the origin.
        direction: The direction in which the gap is measured from the face, in the axes of
            `other_body`.
        holding_force: The pull (N) at a gap of zero.
        reach: The gap (m) at which the pull has fallen to a quarter.
        gaps: The table's gaps (m), in increasing order.
        forces: The pull (N) at each of those gaps. It is interpolated linearly, and held beyond the
            ends.
        switching: A factor on the pull, 1 for on and 0 for off, as a number, a signal or a JAX
            function of time.
    """

    kind = "electromagnet"

    direction: DirectionLike = Direction().field()
    holding_force: Real | None = Number("N", at_least=0).field(None)
    reach: Real | None = Number("m", above=0).field(None)
    gaps: OptionalSeries = Series("m").field(None)
    forces: OptionalSeries = Series("N").field(None)
    switching: Signal = Nested(AbstractSignal, or_function=True, unit="").field(1.0)

    def requirements(self) -> Iterator[Requirement]:
        names = ("holding_force", "reach", "gaps", "forces")
        given = {name for name in names if getattr(self, name) is not None}
        one_curve = given in ({"holding_force", "reach"}, {"gaps", "forces"})
        problem = "give either holding_force and reach, or a table of gaps and forces."
        yield Requirement("holding_force", one_curve, problem)
        if self.gaps is not None:
            problem = f"needs one entry for each of the {len(self.gaps)} gaps."
            yield Requirement("forces", len(ensured(self.forces)) == len(self.gaps), problem)
            yield Requirement("gaps", self.gaps[1:] > self.gaps[:-1], "must increase.")

    def _pull(self, gap: Real) -> Real:
        if self.gaps is not None:
            return jnp.interp(gap, self.gaps, ensured(self.forces))
        # A soft stop lets the gap go below zero, but must not let the pull grow without limit.
        return ensured(self.holding_force) / jnp.maximum(1 + gap / ensured(self.reach), 0.5) ** 2

    def loads(self, time: Real, frames: Frames) -> Iterator[BodyLoad]:
        armature, face, span = self.ends(frames)
        outward = face.rotation @ direction(self.direction)
        switched_on = level(self.switching, time)
        gap = -(span @ outward)
        pull = outward * -(switched_on * self._pull(gap))
        yield BodyLoad(armature, ZERO, pull)
        # The armature may be off the face's axis. The torque puts the reaction on the pull's line.
        yield BodyLoad(face, span.cross(pull), -pull)
