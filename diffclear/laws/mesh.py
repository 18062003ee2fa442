"""The force between the flanks of a gear, and its losses, both as seen at the output."""

import jax.numpy as jnp

from .._fields import Number, Real
from .friction import AbstractFriction, Components, Limits, Resistance, isotropic


def mesh_spring(twist: Real, stiffness: Real, stiffening: Real | None) -> Real:
    """Compute the effort of a mesh's spring, which rises faster than its `twist` if it stiffens."""
    linear = stiffness * twist
    return linear if stiffening is None else linear * (1 + stiffening * jnp.abs(linear))


def flank_force(spring: Real, rate: Real, damping: Real | None, dissipation: Real | None) -> Real:
    """Add to a flank's `spring` force that of a damper, which never exceeds it.

    So the force neither jumps at first touch nor pulls. This is the law of `ElastoBacklash` in the
    Modelica Standard Library. A `dissipation` adds Hunt and Crossley's damper, which grows with the
    spring's force.
    """
    force = spring
    if damping is not None:
        force = spring + jnp.clip(damping * rate, -spring, spring)
    if dissipation is not None:
        force = jnp.maximum(force + spring * dissipation * rate, 0.0)
    return force


class MeshLoss(AbstractFriction):
    """A gear's efficiency as friction. The slip is positive while the motor drives the load."""

    efficiency: Real = Number().field()
    backdrive_efficiency: Real | None = Number().field(None)
    slip_speed: Real = Number().field()

    def limits(self, speed: Real) -> Limits:
        # Each loss is a share of the load's effort: the motor must supply load / efficiency, and
        # when it is driven it receives load * backdrive_efficiency.
        driving = 1 / self.efficiency - 1
        if self.backdrive_efficiency is None:
            return isotropic(driving)
        return Limits(driving, 1 - self.backdrive_efficiency, driving)

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        driving, driven, _ = self.limits(0.0)
        sense = jnp.tanh(slip[0] / self.slip_speed)
        coefficient = sense * (driving + driven + sense * (driving - driven)) / 2
        return Resistance((coefficient,))
