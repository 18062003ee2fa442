"""Friction laws without a state. All are zero at rest, so a load below the limit creeps."""

from collections.abc import Iterator

import jax.numpy as jnp

from .._fields import Number, Real, Requirement
from .friction import (
    HOLDING_SPEED,
    RATTLING_SPEED,
    AbstractFrictionCurve,
    Limits,
    isotropic,
    static_or_dynamic,
)
from .smooth import cubic_step, odd_step, power


def tanh_friction(slip: Real, dynamic: Real, slip_speed: Real) -> Real:
    """Compute Coulomb friction with its jump replaced by `tanh(slip / slip_speed)`.

    Args:
        slip: The slip velocity (m/s).
        dynamic: The coefficient in sliding.
        slip_speed: The speed (m/s) at which the friction has 76 % of that value.

    Returns:
        The friction per unit of normal load, with the sign of the slip.
    """
    return dynamic * jnp.tanh(slip / slip_speed)


def ramp_friction(slip: Real, dynamic: Real, slip_speed: Real) -> Real:
    """Compute Coulomb friction with its jump replaced by a straight ramp.

    Args:
        slip: The slip velocity (m/s).
        dynamic: The coefficient in sliding.
        slip_speed: The speed (m/s) at which the ramp reaches that value.

    Returns:
        The friction per unit of normal load, with the sign of the slip.
    """
    return dynamic * jnp.clip(slip / slip_speed, -1.0, 1.0)


def static_dynamic_friction(
    slip: Real, static: Real, dynamic: Real, slip_speed: Real, dynamic_speed: Real
) -> Real:
    """Compute friction that rises to a static peak and then falls, by cubic steps.

    This is the curve of Liu and Bai, doi:10.5755/j02.mech.26580, with its signs corrected so that
    it always dissipates.

    Args:
        slip: The slip velocity (m/s).
        static: The coefficient at the peak.
        dynamic: The coefficient in fast sliding.
        slip_speed: The speed (m/s) of the peak.
        dynamic_speed: The speed (m/s) from which the coefficient is `dynamic`.

    Returns:
        The friction per unit of normal load, with the sign of the slip.
    """
    fallen = cubic_step(jnp.abs(slip), slip_speed, dynamic_speed)
    return odd_step(slip / slip_speed) * (static + (dynamic - static) * fallen)


def stribeck_curve(
    speed: Real, static: Real, dynamic: Real, stribeck_speed: Real, exponent: Real = 2.0
) -> Real:
    """Compute the magnitude of the friction coefficient in steady sliding.

    Args:
        speed: The slip speed (m/s), whose sign is ignored.
        static: The coefficient at rest.
        dynamic: The coefficient in fast sliding.
        stribeck_speed: The speed (m/s) at which the excess over `dynamic` has fallen by a factor of
            e.
        exponent: The power of the speed in that fall. 2 gives a Gaussian.

    Returns:
        `dynamic + (static - dynamic) * exp(-abs(speed / stribeck_speed) ** exponent)`.
    """
    return dynamic + (static - dynamic) * jnp.exp(-power(jnp.abs(speed) / stribeck_speed, exponent))


def brown_mcphee_friction(slip: Real, static: Real, dynamic: Real, slip_speed: Real) -> Real:
    """Compute the dry friction of Brown and McPhee (2016), doi:10.1115/1.4033658.

    Args:
        slip: The slip velocity (m/s).
        static: The coefficient at the peak.
        dynamic: The coefficient in fast sliding.
        slip_speed: The speed (m/s) of the peak.

    Returns:
        The friction per unit of normal load, with the sign of the slip.
    """
    x = slip / slip_speed
    return dynamic * jnp.tanh(4 * x) + (static - dynamic) * x / (x * x / 4 + 0.75) ** 2


class AbstractCoulombFriction(AbstractFrictionCurve):
    """A curve that rises over `slip_speed` (m/s) and ends at the coefficient `dynamic`."""

    dynamic: Real = Number(at_least=0).field(tolerance_factor=3.0)
    slip_speed: Real | None = Number("m/s", above=0).field(None, tolerance_factor=1.4)

    def peak(self) -> Real:
        return getattr(self, "static", self.dynamic)

    def rise_speed(self) -> Real:
        return RATTLING_SPEED if self.slip_speed is None else self.slip_speed


class TanhFriction(AbstractCoulombFriction):
    """Coulomb friction smoothed by a tanh, which is the cheapest law to run and differentiate.

    Args:
        dynamic: The coefficient in sliding.
        slip_speed: The speed (m/s) over which the friction rises from zero. By default it is
            1e-6, so that a load is held, and 1e-3 across a joint's play.
    """

    kind = "tanh"

    def __call__(self, slip: Real) -> Real:
        return tanh_friction(slip, self.dynamic, self.rise_speed())

    def limits(self, speed: Real) -> Limits:
        return isotropic(self.dynamic)


class RampFriction(AbstractCoulombFriction):
    """Coulomb friction with a linear ramp through zero, as many other simulators have it.

    Args:
        dynamic: The coefficient in sliding.
        slip_speed: The speed (m/s) at which the ramp reaches `dynamic`. Its default is as in
            `TanhFriction`.
    """

    kind = "ramp"

    def __call__(self, slip: Real) -> Real:
        return ramp_friction(slip, self.dynamic, self.rise_speed())

    def limits(self, speed: Real) -> Limits:
        return isotropic(self.dynamic)


class StaticDynamicFriction(AbstractCoulombFriction):
    """Friction for surfaces that grip harder when slow, as in `static_dynamic_friction`.

    Args:
        static: The coefficient at the peak.
        dynamic: The coefficient in fast sliding.
        slip_speed: The speed (m/s) of the peak.
        dynamic_speed: The speed (m/s) from which the coefficient is `dynamic`. It must exceed
            `slip_speed`.
    """

    kind = "static-dynamic"

    static: Real = Number(at_least=0).field()
    slip_speed: Real = Number("m/s", above=0).field(1e-3, tolerance_factor=1.4)
    dynamic_speed: Real = Number("m/s", above=0).field()

    def requirements(self) -> Iterator[Requirement]:
        holds = self.dynamic_speed > self.slip_speed
        yield Requirement("dynamic_speed", holds, "must be greater than slip_speed.")

    def __call__(self, slip: Real) -> Real:
        return static_dynamic_friction(
            slip, self.static, self.dynamic, self.slip_speed, self.dynamic_speed
        )

    def limits(self, speed: Real) -> Limits:
        return isotropic(self(jnp.maximum(speed, self.slip_speed)))


class StribeckFriction(AbstractCoulombFriction):
    """Friction for lubricated surfaces, which falls with speed and then rises viscously.

    The coefficient is `stribeck_curve(slip) * tanh(slip / slip_speed) + viscous * slip`.

    Args:
        static: The value of the Stribeck curve at rest.
        dynamic: Its value in fast sliding.
        stribeck_speed: The speed (m/s) over which it falls from the one to the other.
        exponent: The power of the speed in that fall.
        viscous: The growth (s/m) of the coefficient with the slip speed.
        slip_speed: The speed (m/s) over which the friction rises from zero. By default it is
            1e-6, so that the peak is `static` whatever the `stribeck_speed`.
    """

    kind = "stribeck"

    static: Real = Number(at_least=0).field()
    stribeck_speed: Real = Number("m/s", above=0).field()
    exponent: Real = Number(above=0).field(2.0)
    viscous: Real = Number("s/m", at_least=0).field(0.0)

    def rise_speed(self) -> Real:
        return HOLDING_SPEED if self.slip_speed is None else self.slip_speed

    def __call__(self, slip: Real) -> Real:
        level = stribeck_curve(slip, self.static, self.dynamic, self.stribeck_speed, self.exponent)
        return tanh_friction(slip, level, self.rise_speed()) + self.viscous * slip

    def limits(self, speed: Real) -> Limits:
        level = stribeck_curve(speed, self.static, self.dynamic, self.stribeck_speed, self.exponent)
        return isotropic(level + self.viscous * speed)


class BrownMcPheeFriction(AbstractCoulombFriction):
    """Friction with a static peak and no corners, which suits gradients.

    The curve is that of Brown and McPhee (2016), doi:10.1115/1.4033658.

    Args:
        static: The coefficient at the peak.
        dynamic: The coefficient in fast sliding, without the viscous term.
        slip_speed: The speed (m/s) of the peak.
        viscous: The growth (s/m) of the coefficient with the slip speed.
    """

    kind = "brown-mcphee"

    static: Real = Number(at_least=0).field()
    slip_speed: Real = Number("m/s", above=0).field(1e-3, tolerance_factor=1.4)
    viscous: Real = Number("s/m", at_least=0).field(0.0)

    def __call__(self, slip: Real) -> Real:
        dry = brown_mcphee_friction(slip, self.static, self.dynamic, self.slip_speed)
        return dry + self.viscous * slip

    def limits(self, speed: Real) -> Limits:
        dry = static_or_dynamic(speed, self.static, self.dynamic)
        return isotropic(dry + self.viscous * speed)
