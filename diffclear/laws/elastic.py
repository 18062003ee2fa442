"""Elastic contact forces (N) against penetration (m). All are zero out of contact."""

import jax.numpy as jnp

from .._fields import Real
from .smooth import power, root


def contact_modulus(
    youngs_modulus: Real, poisson_ratio: Real, other_modulus: Real, other_ratio: Real
) -> Real:
    """Compute the combined modulus E* of two materials that are pressed together.

    Args:
        youngs_modulus: Young's modulus (Pa) of one material.
        poisson_ratio: Its Poisson's ratio.
        other_modulus: Young's modulus (Pa) of the other.
        other_ratio: Its Poisson's ratio.

    Returns:
        The modulus (Pa) whose inverse is the sum of each material's `(1 - ratio^2) / modulus`.
    """
    return 1 / ((1 - poisson_ratio**2) / youngs_modulus + (1 - other_ratio**2) / other_modulus)


def hertz_stiffness(modulus: Real, radius: Real, clearance: Real | None = None) -> Real:
    """Compute the stiffness of a ball on a plane or in a socket, after Hertz (1882).

    Args:
        modulus: The combined modulus E* (Pa), from `contact_modulus`.
        radius: The radius (m) of the ball on a plane, or else of the socket.
        clearance: The socket's radius less the ball's (m), or None for a plane.

    Returns:
        The factor K (N/m^1.5) for `hertz_force`.
    """
    effective = radius
    if clearance is not None:  # In a socket the curvatures subtract: 1 / (R - c) - 1 / R.
        effective = radius * (radius - clearance) / clearance
    return 4 / 3 * modulus * jnp.sqrt(effective)


def hertz_force(penetration: Real, stiffness: Real, exponent: Real = 1.5) -> Real:
    """Compute the elastic force `stiffness * penetration ** exponent`.

    Args:
        penetration: The overlap (m) of the surfaces.
        stiffness: The factor K (N/m^exponent).
        exponent: The power of the penetration. 1 is a linear spring.

    Returns:
        The force (N), which is zero out of contact.
    """
    # `pow` returns at once for an exponent of zero, so this form is quickest in the usual case.
    return stiffness * penetration * root(penetration) * power(penetration, exponent - 1.5)


def liu_force(penetration: Real, modulus: Real, clearance: Real, length: Real) -> Real:
    """Compute the elastic force on a pin in a close-fitting hole.

    It is the bearing's length times the line load of Liu, Zhang and Yang (2007),
    doi:10.1016/j.mechmachtheory.2006.02.006.

    Args:
        penetration: The overlap (m) of the surfaces.
        modulus: The combined modulus E* (Pa), from `contact_modulus`.
        clearance: The hole's radius less the pin's (m).
        length: The length (m) over which the pin bears.

    Returns:
        The force (N), which is zero out of contact.
    """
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
    """Compute the elastic force of the hybrid law, whose stiffness is the slope of Liu's.

    The formula of Bai and Zhao (2012), doi:10.1016/j.ijmecsci.2011.10.009, has no length and is a
    force in no unit system. It is recovered, in metres, with a `length` and a `reference_depth` of
    1 m and an `exponent` of 1.5.

    Args:
        penetration: The overlap (m) of the surfaces.
        modulus: The combined modulus E* (Pa), from `contact_modulus`.
        clearance: The hole's radius less the pin's (m).
        length: The length (m) over which the pin bears.
        exponent: The power of the penetration that multiplies the slope.
        reference_depth: The depth (m) by which the penetration is divided before it is raised to
            that power.

    Returns:
        The force (N), which is zero out of contact.
    """
    depth = jnp.maximum(penetration, 0.0)
    reach = clearance + depth
    slope = jnp.pi / 8 * modulus * root(2 * depth / reach) * (3 * clearance + 2 * depth) / reach
    return length * slope * reference_depth * power(depth / reference_depth, exponent)
