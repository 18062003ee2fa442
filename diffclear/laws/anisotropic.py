"""Friction that depends on the direction of sliding."""

import jax.numpy as jnp

from .._fields import Number, Real
from .friction import RATTLING_SPEED, AbstractFriction, Components, Limits, Resistance
from .smooth import along


def anisotropic_friction(slip: Real, forward: Real, backward: Real, slip_speed: Real) -> Real:
    """Compute a friction coefficient whose level depends on the direction of slip.

    Args:
        slip: The slip velocity (m/s).
        forward: The coefficient against positive slip.
        backward: The coefficient against negative slip.
        slip_speed: The speed (m/s) over which the coefficient rises from zero.

    Returns:
        The friction per unit of normal load, with the sign of the slip.
    """
    return _level(slip, forward, backward, slip_speed) * jnp.tanh(slip / slip_speed)


def _level(slip: Real, forward: Real, backward: Real, slip_speed: Real) -> Real:
    """Blend smoothly from `backward` at negative slip to `forward` at positive slip."""
    return (forward + backward + (forward - backward) * jnp.tanh(slip / slip_speed)) / 2


class AnisotropicFriction(AbstractFriction):
    """Friction that differs forwards, backwards and sideways, as on bristles or scales.

    Where the surfaces can also slide sideways, the limit is two half ellipses through `lateral`.

    Args:
        forward: The coefficient against positive slip along the first direction of the joint or
            contact.
        backward: The coefficient against negative slip along that direction.
        lateral: The coefficient against sideways slip. By default it is the mean of the other two.
        slip_speed: The speed (m/s) over which the friction rises from zero. Its default is as in
            `TanhFriction`.
    """

    kind = "anisotropic"

    forward: Real = Number(at_least=0).field()
    backward: Real = Number(at_least=0).field()
    lateral: Real | None = Number(at_least=0).field(None)
    slip_speed: Real | None = Number("m/s", above=0).field(None, tolerance_factor=1.4)

    def rise_speed(self) -> Real:
        return RATTLING_SPEED if self.slip_speed is None else self.slip_speed

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        rise_speed = self.rise_speed()
        if len(slip) == 1:
            coefficient = anisotropic_friction(slip[0], self.forward, self.backward, rise_speed)
            return Resistance((coefficient,))
        lengthwise = _level(slip[0], self.forward, self.backward, rise_speed)
        lateral = self.limits(0.0).lateral
        semi_axes = [lengthwise] + [lateral] * (len(slip) - 1)
        rising = along(lambda speed: jnp.tanh(speed / rise_speed), slip)
        # The point of the ellipse that dissipates most is a^2 v / |a v|, for semi-axes a and a slip
        # v. `rising` has the direction of v, so it needs the factor a^2 |v| / |a v|. The tiny
        # terms keep that ratio finite at rest.
        plain = sum(entry**2 for entry in slip) + 1e-60
        stretched = sum((a * entry) ** 2 for a, entry in zip(semi_axes, slip, strict=True))
        scale = jnp.sqrt(plain / (stretched + 1e-60 * (lengthwise**2 + 1e-12)))
        return Resistance(tuple(a * a * scale * r for a, r in zip(semi_axes, rising, strict=True)))

    def peak(self) -> Real:
        return jnp.maximum(self.forward, self.backward)

    def limits(self, speed: Real) -> Limits:
        lateral = (self.forward + self.backward) / 2 if self.lateral is None else self.lateral
        return Limits(self.forward, self.backward, lateral)
