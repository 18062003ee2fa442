"""Dahl's and the LuGre law, in which the surfaces flex before they slide.

Both are written per unit of normal load, so that they hold where the load varies or vanishes.
"""

from .._fields import Number, Real
from .curves import stribeck_curve
from .friction import AbstractFriction, Components, Limits, Resistance, isotropic
from .smooth import length


def bristle_rate(slip: Real, deflection: Real, speed: Real, limit: Real) -> Real:
    """Compute the rate of the bristles' deflection in the Dahl and LuGre laws.

    Args:
        slip: The slip velocity (m/s) in one direction.
        deflection: The deflection (m) in that direction.
        speed: The magnitude (m/s) of the slip over all directions.
        limit: The deflection (m) that steady sliding at this speed reaches.

    Returns:
        `slip - speed * deflection / limit`, in m/s.
    """
    return slip - speed * deflection / limit


class DahlFriction(AbstractFriction):
    """Friction that builds up with travel and ignores speed, as in ball bearings and cables.

    The coefficient is `stiffness * z`, where the state `z` is a deflection (m) that follows
    `bristle_rate`. The law is that of Dahl (1968).

    Args:
        dynamic: The coefficient that steady sliding reaches.
        stiffness: The initial slope (1/m) of the coefficient against travel.
    """

    kind = "dahl"

    dynamic: Real = Number(above=0).field(tolerance_factor=3.0)
    stiffness: Real = Number("1/m", above=0).field()

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        speed = length(slip)
        limit = self.deflection_scale()
        coefficients = tuple(self.stiffness * bent for bent in deflection)
        rates = tuple(
            bristle_rate(sliding, bent, speed, limit)
            for sliding, bent in zip(slip, deflection, strict=True)
        )
        return Resistance(coefficients, rates)

    def peak(self) -> Real:
        return self.dynamic

    def limits(self, speed: Real) -> Limits:
        return isotropic(self.dynamic)

    def deflection_scale(self) -> Real:
        return self.dynamic / self.stiffness


class LuGreFriction(AbstractFriction):
    """Dahl's law with a Stribeck curve, for stick-slip, pre-sliding and lag in servo axes.

    The coefficient is `stiffness * z + damping * dz/dt + viscous * slip`, where the state `z` is a
    deflection (m) that follows `bristle_rate`. The three factors are the usual sigma 0, 1 and 2,
    each divided by the normal load. See Canudas de Wit, Olsson, Åström and Lischinsky (1995),
    doi:10.1109/9.376053.

    Args:
        static: The coefficient at breakaway.
        dynamic: The coefficient in fast sliding, without the viscous term.
        stribeck_speed: The speed (m/s) over which the coefficient falls from `static` to `dynamic`.
        exponent: The exponent of that fall, as in `stribeck_curve`.
        stiffness: The bristles' stiffness (1/m).
        damping: The bristles' damping (s/m).
        viscous: The growth (s/m) of the coefficient with the slip speed.
    """

    kind = "lugre"

    static: Real = Number(above=0).field()
    dynamic: Real = Number(above=0).field(tolerance_factor=3.0)
    stribeck_speed: Real = Number("m/s", above=0).field()
    exponent: Real = Number(above=0).field(2.0)
    stiffness: Real = Number("1/m", above=0).field()
    damping: Real = Number("s/m", at_least=0).field(0.0)
    viscous: Real = Number("s/m", at_least=0).field(0.0)

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        speed = length(slip)
        limit = self._level(speed) / self.stiffness
        coefficients = []
        rates = []
        for sliding, bent in zip(slip, deflection, strict=True):
            rate = bristle_rate(sliding, bent, speed, limit)
            viscous_part = self.damping * rate + self.viscous * sliding
            coefficients.append(self.stiffness * bent + viscous_part)
            rates.append(rate)
        return Resistance(tuple(coefficients), tuple(rates))

    def peak(self) -> Real:
        return self.static

    def limits(self, speed: Real) -> Limits:
        return isotropic(self._level(speed) + self.viscous * speed)

    def _level(self, speed: Real) -> Real:
        return stribeck_curve(speed, self.static, self.dynamic, self.stribeck_speed, self.exponent)

    def deflection_scale(self) -> Real:
        return self.dynamic / self.stiffness
