"""Dense linear algebra that stays inside the single CPU kernel, as LAPACK's would not."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def product(matrix: Array, vector: Array) -> Array:
    return jnp.sum(matrix * vector[None, :], axis=1)


def inverse(matrix: Array) -> Array:
    """By Gauss-Jordan elimination. Masks stand in for row swaps, which would be scatters."""
    size = len(matrix)

    def eliminate(carry: tuple[Array, Array], column: Array) -> Any:
        both, used = carry
        entries = both[:, column]
        pivot = jnp.argmax(jnp.where(used, -1.0, jnp.abs(entries)))
        row, chosen = both[pivot] / entries[pivot], jnp.arange(size) == pivot
        both = jnp.where(chosen[:, None], row[None, :], both - entries[:, None] * row[None, :])
        return (both, used | chosen), pivot

    start = jnp.hstack([matrix, jnp.eye(size)]), jnp.zeros(size, dtype=bool)
    (both, _), pivots = jax.lax.scan(eliminate, start, jnp.arange(size))
    return both[pivots, size:]
