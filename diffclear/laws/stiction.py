"""Sliding and stiction, with the inputs of RecurDyn's joint friction.

The manual leaves out the blending functions and how the creep evolves, so both are reconstructed.
"""

from collections.abc import Iterator

import jax.numpy as jnp

from .._fields import Condition, Number, Real, Requirement, Text, ensured
from .friction import AbstractFriction, Components, Limits, Resistance, isotropic, static_or_dynamic
from .smooth import along, cubic_step, length, odd_step

_SLIDING = 1.5
"""The speed, in units of `slip_speed`, from which the surfaces simply slide."""


def _coefficients(
    slip: Components, creep: Components, static: Real, dynamic: Real, shape: str
) -> Components:
    """Compute the friction in each direction, from a slip and a creep in units of their limits."""
    speed = length(slip)
    # From 0 at the peak, where the speed is 1, to 1 where sliding is complete.
    fallen = (1 + odd_step(2 * (speed - 1) / (_SLIDING - 1) - 1, shape)) / 2
    level = static + (dynamic - static) * fallen
    # The creep's spring holds the whole load at rest, and has let go by the peak.
    grip = static * (1 - odd_step(speed, shape))
    sliding = along(lambda x: level * odd_step(x, shape), slip)
    holding = along(lambda x: grip * odd_step(x, shape), creep)
    return tuple(a + b for a, b in zip(sliding, holding, strict=True))


def stiction_friction(
    slip: Real,
    creep: Real,
    static: Real,
    dynamic: Real,
    slip_speed: Real,
    max_deflection: Real,
    shape: str = "cubic",
) -> Real:
    """Compute friction that is a spring at rest, and gives way to a peak and then to sliding.

    Args:
        slip: The slip velocity (m/s).
        creep: The deflection (m) that has built up while the surfaces stuck.
        static: The coefficient at the peak.
        dynamic: The coefficient from 1.5 times `slip_speed` on.
        slip_speed: The speed (m/s) of the peak.
        max_deflection: The creep (m) at which surfaces at rest reach `static`.
        shape: The steps between the regimes: "cubic" or "haversine".

    Returns:
        The friction per unit of normal load.
    """
    return _coefficients((slip / slip_speed,), (creep / max_deflection,), static, dynamic, shape)[0]


class StictionFriction(AbstractFriction):
    """Friction that holds still under a load below its static limit, where curves would creep.

    Its state is a small deflection, which acts as a spring while the surfaces stick. The inputs are
    those of RecurDyn's joint friction.

    Args:
        static: The coefficient at breakaway. Only `effect="sliding"` can do without it.
        dynamic: The coefficient in sliding. Only `effect="stiction"` can do without it.
        slip_speed: The speed (m/s) at which the coefficient is `static`. It is `dynamic` from 1.5
            times this.
        max_deflection: The deflection (m) at which a steady load reaches the static limit.
        effect: "both"; "stiction", which stays at `static` when it slides; or "sliding", which has
            no state and rises only to `dynamic`.
        shape: The steps between the regimes: "cubic" or "haversine".
    """

    kind = "stiction"

    static: Real | None = Number(at_least=0).field(None)
    dynamic: Real | None = Number(at_least=0).field(None, tolerance_factor=3.0)
    slip_speed: Real = Number("m/s", above=0).field(1e-3, tolerance_factor=1.4)
    max_deflection: Real = Number("m", above=0).field(1e-5)
    effect: str = Text(("both", "stiction", "sliding")).field("both")
    shape: str = Text(("cubic", "haversine")).field("cubic")

    def requirements(self) -> Iterator[Requirement]:
        for key, unused_by in (("static", "sliding"), ("dynamic", "stiction")):
            holds = getattr(self, key) is not None or self.effect == unused_by
            problem = f'is missing. Only effect = "{unused_by}" can do without.'
            yield Requirement(key, holds, problem)

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        relative_slip = tuple(entry / self.slip_speed for entry in slip)
        static, dynamic = self._levels()
        if self.effect == "sliding":
            return Resistance(along(lambda x: dynamic * odd_step(x, self.shape), relative_slip))
        creep = tuple(entry / self.max_deflection for entry in deflection)
        coefficients = _coefficients(relative_slip, creep, static, dynamic, self.shape)
        # The creep stops growing as sliding begins, and just past its limit. Both ends are
        # rounded where the force does not feel them, since a jump would spoil the gradients.
        creeping = 1 - cubic_step(length(relative_slip), 1.0, _SLIDING)
        size = length(creep)
        # Beyond the limit, the part of the slip that would lengthen the creep is taken out.
        outward = jnp.maximum(sum(a * b for a, b in zip(slip, creep, strict=True)), 0.0)
        blocked = cubic_step(size, 1.0, 1.05) * outward / jnp.maximum(size, 1.0) ** 2
        rates = (creeping * (a - blocked * b) for a, b in zip(slip, creep, strict=True))
        return Resistance(coefficients, tuple(rates))

    def peak(self) -> Real:
        return ensured(self.dynamic) if self.static is None else self.static

    def _levels(self) -> tuple[Real, Real]:
        """Return the coefficients at rest and in sliding, as `effect` chooses them."""
        static = self.dynamic if self.effect == "sliding" else self.static
        dynamic = self.static if self.effect == "stiction" else self.dynamic
        return ensured(static), ensured(dynamic)

    def limits(self, speed: Real) -> Limits:
        return isotropic(static_or_dynamic(speed, *self._levels()))

    def deflection_scale(self) -> Real | None:
        return None if self.effect == "sliding" else self.max_deflection

    def remembers(self, slip: Components) -> Condition:
        return length(slip) < _SLIDING * self.slip_speed
