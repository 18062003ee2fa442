"""Contact laws with a viscous damper: Kelvin-Voigt, and the impact function of Adams."""

from collections.abc import Iterator

import jax.numpy as jnp

from .._fields import Flag, Number, Real, Requirement, ensured
from .contact import AbstractContact, Curvature, NormalForce
from .damping import pushing_damping_ratio
from .smooth import cubic_step, power


def kelvin_voigt_damping(restitution: Real, stiffness: Real, mass: Real) -> Real:
    """Compute the linear damper with which a mass on a linear spring rebounds at a ratio.

    The ratio is exact only if the contact's force may pull.

    Args:
        restitution: The rebound ratio, above 0 and at most 1.
        stiffness: The spring's stiffness (N/m).
        mass: The effective mass (kg) at the contact.

    Returns:
        The damping coefficient (N s/m).
    """
    decrement = -jnp.log(restitution)
    return 2 * jnp.sqrt(stiffness * mass) * decrement / jnp.hypot(jnp.pi, decrement)


def _pushing_damping(restitution: Real, stiffness: Real, mass: Real) -> Real:
    """Compute the damper (N s/m) that gives this rebound ratio where the force cannot pull."""
    return 2 * jnp.sqrt(stiffness * mass) * pushing_damping_ratio(restitution)


def impact_force(
    penetration: Real, rate: Real, stiffness: Real, exponent: Real, damping: Real, depth: Real
) -> Real:
    """Compute the impact function of Adams: a power law, and a damper that comes in gradually.

    Args:
        penetration: The overlap (m) of the surfaces.
        rate: The rate (m/s) of the penetration.
        stiffness: The factor (N/m^exponent) of the power law.
        exponent: The power of the penetration.
        damping: The full damping coefficient (N s/m).
        depth: The penetration (m) at which a cubic step brings the damper to that value.

    Returns:
        The force (N), which never pulls.
    """
    damper = damping * cubic_step(penetration, 0.0, depth)
    return jnp.maximum(stiffness * power(penetration, exponent) + damper * rate, 0.0)


class KelvinVoigt(AbstractContact):
    """A linear spring and damper, for rubber stops.

    Give either `damping`, or `restitution` with `mass`. The force jumps at first touch, unless
    there is an `onset_width` (m), which is inherited from `AbstractContact`.

    Args:
        stiffness: The spring's stiffness (N/m).
        damping: The damping coefficient (N s/m).
        restitution: The rebound ratio from which to work out the damping.
        mass: The effective mass (kg) at the contact.
        allow_tension: Whether the damper may pull as the surfaces part.
    """

    kind = "kelvin-voigt"

    stiffness: Real = Number("N/m", above=0).field(tolerance_factor=10.0)
    damping: Real | None = Number("N s/m", at_least=0).field(None, tolerance_factor=3.0)
    restitution: Real | None = Number(above=0, at_most=1).field(None)
    mass: Real | None = Number("kg", above=0).field(None)
    allow_tension: bool = Flag().field(False)

    def requirements(self) -> Iterator[Requirement]:
        one_way = (self.damping is None) != (self.restitution is None)
        yield Requirement("damping", one_way, "give either damping or restitution, and not both.")
        paired = (self.mass is None) == (self.restitution is None)
        problem = "goes with restitution: it is the mass that the contact feels. Give both or none."
        yield Requirement("mass", paired, problem)

    def rebound(self) -> Real:
        return super().rebound() if self.restitution is None else self.restitution

    def jumps(self) -> bool:
        return self.onset_width is None

    def bind(self, curvature: Curvature) -> NormalForce:
        damping = self.damping
        if damping is None:
            rule = kelvin_voigt_damping if self.allow_tension else _pushing_damping
            damping = rule(ensured(self.restitution), self.stiffness, ensured(self.mass))

        def force(penetration: Real, rate: Real, impact_speed: Real) -> Real:
            width = self.onset_width
            share = 1.0 if width is None else cubic_step(penetration, -width, width)
            total = self.stiffness * self.rounded(penetration) + share * damping * rate
            return total if self.allow_tension else jnp.maximum(total, 0.0)

        return force


class Impact(AbstractContact):
    """The impact function of Adams: a power law, and a damper that comes in gradually.

    Choose it to carry over a model that has these inputs. It never pulls, and its rebound varies
    with speed and mass. `onset_width` (m) is inherited from `AbstractContact`.

    Args:
        stiffness: The factor (N/m^exponent) of the power law.
        exponent: The power of the penetration.
        damping: The full damping coefficient (N s/m).
        damping_depth: The penetration (m) at which the damper reaches that value.
    """

    kind = "impact"

    stiffness: Real = Number("N/m^{exponent}", above=0).field(tolerance_factor=10.0)
    exponent: Real = Number(at_least=1).field(1.5)
    damping: Real = Number("N s/m", at_least=0).field(tolerance_factor=3.0)
    damping_depth: Real = Number("m", above=0).field()

    def bind(self, curvature: Curvature) -> NormalForce:
        def force(penetration: Real, rate: Real, impact_speed: Real) -> Real:
            depth = self.rounded(penetration)
            return impact_force(
                depth, rate, self.stiffness, self.exponent, self.damping, self.damping_depth
            )

        return force
