"""Building blocks whose values and derivatives are finite everywhere."""

from collections.abc import Callable, Sequence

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


def odd_step(x: Real, shape: str = "cubic") -> Real:
    """From -1 at x = -1 to 1 at x = 1, and level beyond, along a "cubic" or a "haversine"."""
    x = jnp.clip(x, -1.0, 1.0)
    return x * (3 - x * x) / 2 if shape == "cubic" else jnp.sin(jnp.pi / 2 * x)


def length(components: Sequence[Real]) -> Real:
    """The length of a vector, with a derivative of zero where it vanishes."""
    return root(sum(component * component for component in components))


def along(curve: Callable[[Real], Real], components: Sequence[Real]) -> tuple[Real, ...]:
    """An odd function of one number, applied to a vector's length and given its direction."""
    if len(components) == 1:
        return (curve(components[0]),)
    # The floor keeps the slope at zero, which a guard would lose.
    size = jnp.sqrt(sum(component * component for component in components) + 1e-60)
    scale = curve(size) / size
    return tuple(scale * component for component in components)
