"""Friction laws without a state. All are zero at rest, so a load below the limit creeps."""

from collections.abc import Iterator

import jax.numpy as jnp

from .._fields import Number, Real, Requirement
from .friction import AbstractFrictionCurve, Limits, alike, sticking
from .smooth import cubic_step, odd_step, power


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
    fallen = cubic_step(jnp.abs(slip), slip_speed, dynamic_speed)
    return odd_step(slip / slip_speed) * (static + (dynamic - static) * fallen)


def stribeck_curve(
    speed: Real, static: Real, dynamic: Real, stribeck_speed: Real, exponent: Real = 2.0
) -> Real:
    """The size of the coefficient in steady sliding: `static` at rest, falling to `dynamic`."""
    return dynamic + (static - dynamic) * jnp.exp(-power(jnp.abs(speed) / stribeck_speed, exponent))


def brown_mcphee_friction(slip: Real, static: Real, dynamic: Real, slip_speed: Real) -> Real:
    """Brown and McPhee's dry friction, which peaks at `static` at `slip_speed`."""
    x = slip / slip_speed
    return dynamic * jnp.tanh(4 * x) + (static - dynamic) * x / (x * x / 4 + 0.75) ** 2


class AbstractCoulombFriction(AbstractFrictionCurve):
    """A curve with the sliding coefficient `dynamic`, which rises over `slip_speed` (m/s)."""

    dynamic: Real = Number(at_least=0).field()
    slip_speed: Real = Number("m/s", above=0).field(1e-3)

    def peak(self) -> Real:
        return getattr(self, "static", self.dynamic)


class TanhFriction(AbstractCoulombFriction):
    """Smooth Coulomb friction: the cheapest law to integrate and differentiate."""

    kind = "tanh"

    def __call__(self, slip: Real) -> Real:
        return tanh_friction(slip, self.dynamic, self.slip_speed)

    def limits(self, speed: Real) -> Limits:
        return alike(self.dynamic)


class RampFriction(AbstractCoulombFriction):
    """Coulomb friction with a linear ramp through zero, as many other simulators have it."""

    kind = "ramp"

    def __call__(self, slip: Real) -> Real:
        return ramp_friction(slip, self.dynamic, self.slip_speed)

    def limits(self, speed: Real) -> Limits:
        return alike(self.dynamic)


class StaticDynamicFriction(AbstractCoulombFriction):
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

    def limits(self, speed: Real) -> Limits:
        return alike(self(jnp.maximum(speed, self.slip_speed)))


class StribeckFriction(AbstractCoulombFriction):
    """For lubricated surfaces: a fall over `stribeck_speed` (m/s), then a `viscous` rise (s/m).

    `slip_speed` is by default a tenth of `stribeck_speed`, so that the peak is nearly `static`.
    """

    kind = "stribeck"

    static: Real = Number(at_least=0).field()
    stribeck_speed: Real = Number("m/s", above=0).field()
    exponent: Real = Number(above=0).field(2.0)
    viscous: Real = Number("s/m", at_least=0).field(0.0)
    slip_speed: Real | None = Number("m/s", above=0).field(None)

    def __call__(self, slip: Real) -> Real:
        level = stribeck_curve(slip, self.static, self.dynamic, self.stribeck_speed, self.exponent)
        rise = self.stribeck_speed / 10 if self.slip_speed is None else self.slip_speed
        return tanh_friction(slip, level, rise) + self.viscous * slip

    def limits(self, speed: Real) -> Limits:
        level = stribeck_curve(speed, self.static, self.dynamic, self.stribeck_speed, self.exponent)
        return alike(level + self.viscous * speed)


class BrownMcPheeFriction(AbstractCoulombFriction):
    """A static peak in a curve without corners: the best of its kind for gradients."""

    kind = "brown-mcphee"

    static: Real = Number(at_least=0).field()
    viscous: Real = Number("s/m", at_least=0).field(0.0)

    def __call__(self, slip: Real) -> Real:
        dry = brown_mcphee_friction(slip, self.static, self.dynamic, self.slip_speed)
        return dry + self.viscous * slip

    def limits(self, speed: Real) -> Limits:
        dry = sticking(speed, self.static, self.dynamic)
        return alike(dry + self.viscous * speed)
