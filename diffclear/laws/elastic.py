"""Elastic contact forces (N) against penetration (m). All are zero out of contact."""

import jax.numpy as jnp

from .._fields import Real
from .smooth import power, root


def contact_modulus(
    youngs_modulus: Real, poisson_ratio: Real, other_modulus: Real, other_ratio: Real
) -> Real:
    """The combined modulus E* (Pa) of two materials pressed together."""
    return 1 / ((1 - poisson_ratio**2) / youngs_modulus + (1 - other_ratio**2) / other_modulus)


def hertz_stiffness(modulus: Real, radius: Real, clearance: Real | None = None) -> Real:
    """Hertz's K (N/m^1.5) for a ball on a plane, or a socket with a ball `clearance` smaller."""
    effective = radius if clearance is None else radius * (radius - clearance) / clearance
    return 4 / 3 * modulus * jnp.sqrt(effective)


def hertz_force(penetration: Real, stiffness: Real, exponent: Real = 1.5) -> Real:
    """`stiffness * penetration ** exponent`. An exponent of 1 is a linear spring."""
    # `pow` returns at once for an exponent of zero, so this form is quickest in the usual case.
    return stiffness * penetration * root(penetration) * power(penetration, exponent - 1.5)


def liu_force(penetration: Real, modulus: Real, clearance: Real, length: Real) -> Real:
    """Liu's law for a pin in a close-fitting hole: his line load times the bearing's length."""
    depth = jnp.maximum(penetration, 0.0)
    return jnp.pi / 2 * length * modulus * depth * root(depth / (2 * (clearance + depth)))


def bai_zhao_force(
    penetration: Real,
    modulus: Real,
    clearance: Real,
    length: Real,
    exponent: Real = 1.0,
    reference_depth: Real = 1.0,
) -> Real:
    """The elastic part of Bai and Zhao's hybrid: the slope of Liu's law used as a stiffness.

    The published formula has no length and is a force in no unit system. It is recovered, in
    metres, with `length` and `reference_depth` of 1 m and `exponent` 1.5.
    """
    depth = jnp.maximum(penetration, 0.0)
    reach = clearance + depth
    slope = jnp.pi / 8 * modulus * root(2 * depth / reach) * (3 * clearance + 2 * depth) / reach
    return length * slope * reference_depth * power(depth / reference_depth, exponent)
