"""Dahl's and the LuGre law, in which the surfaces flex before they slide.

Both are written per unit of normal load, so that they hold where the load varies or vanishes.
"""

from .._fields import Number, Real
from .curves import stribeck_curve
from .friction import AbstractFriction, Components, Limits, Resistance, alike
from .smooth import length


def bristle_rate(slip: Real, deflection: Real, speed: Real, limit: Real) -> Real:
    """How fast a deflection (m) grows, when steady sliding at `speed` bends it to `limit` (m)."""
    return slip - speed * deflection / limit


class DahlFriction(AbstractFriction):
    """Friction that depends on travel and not on speed, as in ball bearings and cables.

    It builds up to `dynamic` with the initial slope `stiffness` (1/m).
    """

    kind = "dahl"

    dynamic: Real = Number(above=0).field()
    stiffness: Real = Number("1/m", above=0).field()

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        speed, limit = length(slip), self.deflection_scale()
        return Resistance(
            tuple(self.stiffness * bent for bent in deflection),
            tuple(bristle_rate(*pair, speed, limit) for pair in zip(slip, deflection, strict=True)),
        )

    def peak(self) -> Real:
        return self.dynamic

    def limits(self, speed: Real) -> Limits:
        return alike(self.dynamic)

    def deflection_scale(self) -> Real:
        return self.dynamic / self.stiffness


class LuGreFriction(AbstractFriction):
    """Dahl's law with a Stribeck curve: stick-slip, pre-sliding and lag, for servo axes.

    `stiffness` (1/m), `damping` (s/m) and `viscous` (s/m) are the usual sigma 0, 1 and 2, each
    divided by the normal load.
    """

    kind = "lugre"

    static: Real = Number(above=0).field()
    dynamic: Real = Number(above=0).field()
    stribeck_speed: Real = Number("m/s", above=0).field()
    exponent: Real = Number(above=0).field(2.0)
    stiffness: Real = Number("1/m", above=0).field()
    damping: Real = Number("s/m", at_least=0).field(0.0)
    viscous: Real = Number("s/m", at_least=0).field(0.0)

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        speed, coefficients, rates = length(slip), [], []
        limit = self._level(speed) / self.stiffness
        for sliding, bent in zip(slip, deflection, strict=True):
            rates.append(bristle_rate(sliding, bent, speed, limit))
            rubbing = self.damping * rates[-1] + self.viscous * sliding
            coefficients.append(self.stiffness * bent + rubbing)
        return Resistance(tuple(coefficients), tuple(rates))

    def peak(self) -> Real:
        return self.static

    def limits(self, speed: Real) -> Limits:
        return alike(self._level(speed) + self.viscous * speed)

    def _level(self, speed: Real) -> Real:
        return stribeck_curve(speed, self.static, self.dynamic, self.stribeck_speed, self.exponent)

    def deflection_scale(self) -> Real:
        return self.dynamic / self.stiffness
