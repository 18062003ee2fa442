"""A sine and cosine of plain arithmetic. XLA's own call the C library, one lane at a time."""

import math
from functools import reduce

import jax.numpy as jnp
from jaxtyping import Array

_QUARTER_TURN = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
"""Pi / 2 in three parts (Cody and Waite, 1980). The first two have 33 bits, so that their multiples
are exact up to a million. Beyond that, the error is within the angle's own rounding."""


def sine_and_cosine(angle: Array) -> tuple[Array, Array]:
    """Sum the Taylor series about the nearest quarter turn, which is good to the last digit."""
    quarters = jnp.round(angle * (2 / math.pi))
    rest = reduce(lambda rest, part: rest - quarters * part, _QUARTER_TURN, angle)
    square = rest * rest

    def series(highest: int) -> Array:
        """Sum the terms after the first, up to this power, by Horner's rule."""
        terms = [(-1) ** (power // 2) / math.factorial(power) for power in range(highest, 1, -2)]
        return square * reduce(lambda total, term: total * square + term, terms)

    sine = rest + rest * series(17)
    cosine = 1 + series(16)
    # Each quarter turn swaps the two, and each half turn changes both signs.
    quadrant = quarters - 4 * jnp.floor(quarters / 4)
    is_odd = (quadrant == 1) | (quadrant == 3)
    sine, cosine = jnp.where(is_odd, cosine, sine), jnp.where(is_odd, -sine, cosine)
    sign = jnp.where(quadrant >= 2, -1.0, 1.0)
    return sign * sine, sign * cosine
