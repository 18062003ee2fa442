"""Friction laws: resistance per unit of normal load, with the sign of the slip (m/s).

All are zero at rest, so a steady load below the limit creeps at less than `slip_speed`.
"""

import abc
from collections.abc import Iterator

import jax.numpy as jnp

from .._fields import Number, Part, Real, Requirement
from .smooth import cubic_step


def tanh_friction(slip: Real, dynamic: Real, slip_speed: Real) -> Real:
    """Coulomb friction with its jump replaced by `tanh(slip / slip_speed)`."""
    return dynamic * jnp.tanh(slip / slip_speed)


def ramp_friction(slip: Real, dynamic: Real, slip_speed: Real) -> Real:
    """Coulomb friction that rises linearly to its full value at `slip_speed`."""
    return dynamic * jnp.clip(slip / slip_speed, -1.0, 1.0)


def static_dynamic_friction(
    slip: Real, static: Real, dynamic: Real, slip_speed: Real, dynamic_speed: Real
) -> Real:
    """A curve that peaks at `static` at `slip_speed` and falls to `dynamic` at `dynamic_speed`.

    This is Liu and Bai's curve with its signs corrected, so that it always dissipates.
    """
    direction = 2 * cubic_step(slip, -slip_speed, slip_speed) - 1
    fallen = cubic_step(jnp.abs(slip), slip_speed, dynamic_speed)
    return direction * (static + (dynamic - static) * fallen)


class AbstractFriction(Part):
    """A friction law with the sliding coefficient `dynamic`, reached about `slip_speed` (m/s)."""

    tag = "law"

    dynamic: Real = Number(at_least=0).field()
    slip_speed: Real = Number("m/s", above=0).field(1e-3)

    @abc.abstractmethod
    def __call__(self, slip: Real) -> Real:
        """Resistance per unit of normal load."""


class TanhFriction(AbstractFriction):
    """Smooth Coulomb friction: the cheapest law to integrate and differentiate."""

    kind = "tanh"

    def __call__(self, slip: Real) -> Real:
        return tanh_friction(slip, self.dynamic, self.slip_speed)


class RampFriction(AbstractFriction):
    """Coulomb friction with a linear ramp through zero, as many other simulators have it."""

    kind = "ramp"

    def __call__(self, slip: Real) -> Real:
        return ramp_friction(slip, self.dynamic, self.slip_speed)


class StaticDynamicFriction(AbstractFriction):
    """For surfaces that grip harder (`static`) when slow than above `dynamic_speed` (m/s)."""

    kind = "static-dynamic"

    static: Real = Number(at_least=0).field()
    dynamic_speed: Real = Number("m/s", above=0).field()

    def requirements(self) -> Iterator[Requirement]:
        holds = self.dynamic_speed > self.slip_speed
        yield Requirement("dynamic_speed", holds, "must be greater than slip_speed.")

    def __call__(self, slip: Real) -> Real:
        return static_dynamic_friction(
            slip, self.static, self.dynamic, self.slip_speed, self.dynamic_speed
        )
