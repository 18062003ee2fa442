"""Building blocks whose values and derivatives are finite everywhere."""

import jax.numpy as jnp

from .._fields import Real


def power(base: Real, exponent: Real) -> Real:
    """`base ** exponent` for a positive base and zero otherwise."""
    # Guarding the argument, not just the result, keeps NaN out of the gradient.
    positive = base > 0
    return jnp.where(positive, jnp.where(positive, base, 1.0) ** exponent, 0.0)


def root(square: Real) -> Real:
    """The square root of a positive number and zero otherwise."""
    positive = square > 0
    return jnp.where(positive, jnp.sqrt(jnp.where(positive, square, 1.0)), 0.0)


def cubic_step(x: Real, start: Real, end: Real) -> Real:
    """Zero up to `start`, one from `end`, and a cubic with a continuous slope between."""
    u = jnp.clip((x - start) / (end - start), 0.0, 1.0)
    return u * u * (3 - 2 * u)


def smooth_onset(penetration: Real, width: Real) -> Real:
    """`max(penetration, 0)` with its corner rounded over `-width` to `width` (m).

    Two derivatives are continuous, and outside that band nothing changes: there is no force
    at a distance and no offset in contact.
    """
    x = jnp.clip(penetration / width, -1.0, 1.0)
    return jnp.where(penetration >= width, penetration, width * (1 + x) ** 3 * (3 - x) / 16)
