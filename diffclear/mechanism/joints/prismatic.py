"""The prismatic joint."""

from collections.abc import Sequence
from typing import Any

from ..._fields import Direction, Nested, Number, Part, Real
from ..algebra import Mat, direction
from ..outputs import Output
from ..signals import AbstractSignal
from .axis import AbstractAxisJoint
from .base import EffortLaw, Freedom, JointState, Placement, Readings


class PrismaticInitial(Part):
    position: Real = Number("m").field(0.0)
    velocity: Real = Number("m/s").field(0.0)


class Prismatic(AbstractAxisJoint):
    """A slide along `axis`, which is given in the parent's frame.

    It may have a spring (`stiffness` about `rest_position`), viscous `damping`, quadratic
    `drag`, and a constant Coulomb `friction_force` that builds up over `friction_speed`.
    `initial` maps `position` and `velocity` to their values.

    To prescribe the travel, give a constant `speed` (m/s) or a `motion` (m) as a function of time.
    """

    kind = "prismatic"
    effort = "force"

    axis: Any = Direction().field("x")
    stiffness: Real | None = Number("N/m", at_least=0).field(None)
    rest_position: Real = Number("m").field(0.0)
    damping: Real | None = Number("N s/m", at_least=0).field(None)
    drag: Real | None = Number("N s^2/m^2", at_least=0).field(None)
    friction_force: Real | None = Number("N", at_least=0).field(None)
    friction_speed: Real = Number("m/s", above=0).field(1e-3)
    speed: Real | None = Number("m/s").field(None)
    motion: Any = Nested(AbstractSignal, or_function=True, unit="m").field(None)
    initial: Any = Nested(PrismaticInitial).field({})

    def start(self) -> Real:
        return self.initial.position

    def initial_state(self) -> JointState:
        return JointState((self.initial.position,), (self.initial.velocity,))

    def placement(self, position: tuple[Real, ...]) -> Placement:
        axis = direction(self.axis)
        return Placement((Freedom(linear=axis),), shift=axis * position[0])

    def moves_in_plane(self) -> bool:
        return len(self.axis) == 2 if isinstance(self.axis, tuple) else self.axis.index != 2

    def effort_law(self) -> EffortLaw:
        def efforts(state: JointState) -> Sequence[Real]:
            stretch = state.position[0] - self.rest_position
            return (self.resistance(stretch, state.velocity[0], self.friction_force),)

        return efforts

    def outputs(self) -> dict[str, Output]:
        return {"position": Output("m"), "velocity": Output("m/s"), "acceleration": Output("m/s^2")}

    def readings(self, state: JointState, acceleration: Sequence[Real], axes: Mat) -> Readings:
        return {
            "position": state.position[0],
            "velocity": state.velocity[0],
            "acceleration": acceleration[0],
        }
