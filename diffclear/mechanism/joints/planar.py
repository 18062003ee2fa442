"""The planar joint."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._fields import Direction, Nested, Number, Real, Requirement, Vector
from ...laws.base import LawName
from ...laws.friction import AbstractFriction
from ..algebra import add, direction, plane_axes
from ..outputs import XY
from ..surfaces import Rub, friction_field
from .axis import AngleInitial
from .base import AbstractJoint
from .loads import pressing, sized_for_friction
from .motions import ANGLE, TRAVEL, Motion


class PlanarInitial(AngleInitial):
    position: Any = Vector("m", sizes=(2,)).field((0.0, 0.0))
    velocity: Any = Vector("m/s", sizes=(2,)).field((0.0, 0.0))


class Planar(AbstractJoint):
    """Motion in the plane normal to `axis`: a puck on a table, or a planar mechanism's base.

    `friction` acts on the load normal to the plane. It resists sliding, and turning too if it has
    a `friction_arm` (m). `pre_force` (N) and `pre_torque` (N m) are the friction at its static
    peak without any load, and `max_friction_force` and `max_friction_torque` cap the totals.
    `initial` maps `position`, `angle`, `velocity` and `angular_velocity` to their values.
    """

    kind = "planar"

    axis: Any = Direction().field("z")
    friction: Any = friction_field()
    friction_arm: Real | None = Number("m", above=0).field(None)
    pre_force: Real | None = Number("N", at_least=0).field(None)
    pre_torque: Real | None = Number("N m", at_least=0).field(None)
    max_friction_force: Real | None = Number("N", above=0).field(None)
    max_friction_torque: Real | None = Number("N m", above=0).field(None)
    initial: Any = Nested(PlanarInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        of_torque = ("pre_torque", "max_friction_torque")
        of_force = ("pre_force", "max_friction_force")
        yield from sized_for_friction(self, "", "friction_arm", *of_force, *of_torque)
        for key in of_torque:
            holds = getattr(self, key) is None or self.friction_arm is not None
            yield Requirement("friction_arm", holds, f"is missing. {key} needs it.")
        for key in ("pre_force", "pre_torque"):
            if getattr(self, key) is not None and not isinstance(self.friction, LawName):
                grips = isinstance(self.friction, AbstractFriction) and self.friction.peak() > 0
                problem = "needs a built-in friction law with a coefficient above 0."
                yield Requirement(key, grips, problem)

    def motions(self) -> tuple[Motion, ...]:
        return Motion(TRAVEL, plane_axes(self.axis), XY), Motion(ANGLE, (direction(self.axis),))

    def rubs(self, position: Sequence[Real]) -> Iterator[Rub]:
        if self.friction is None:
            return
        loads, arm = (pressing((direction(self.axis),)),), self.friction_arm
        preload = 0.0 if self.pre_force is None else self.pre_force / self.friction.peak()
        yield Rub(self.friction, self.rows(TRAVEL), loads, preload, self.max_friction_force)
        if arm is not None:
            if self.pre_torque is not None:
                preload = add(preload, self.pre_torque / (arm * self.friction.peak()))
            cap = None if self.max_friction_torque is None else self.max_friction_torque / arm
            yield Rub(self.friction, (self.rows(ANGLE)[0] * arm,), loads, preload, cap)
