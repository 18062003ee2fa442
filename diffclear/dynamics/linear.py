"""Gaussian elimination in plain arithmetic, for all the linear systems of a solve.

`jnp.linalg` and lineax call LAPACK, and a loop with such a call is not compiled as one CPU kernel.
The elimination comes in two forms, to suit the two ways in which a matrix is held:

- `factorize` takes separate scalars. Structural zeros fold, but the rows keep their order and the
  program grows with the cube of the size. Choose it for a few unknowns with positive pivots.
- `solve`, `inverse` and `eliminated` take arrays. Each is one loop, whatever the size.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._fields import Real
from ..mechanism.algebra import Vec, mul, sub


class Factorization(NamedTuple):
    """A matrix of scalars as `L D U`, where `L` and `U` are triangular with unit diagonals."""

    lower: list[list[Real]]
    """The rows of `L`, to the left of the diagonal."""
    upper: list[list[Real]]
    """The columns of `U`, above the diagonal."""
    pivots: list[Real]
    """The diagonal of `D`."""
    reciprocals: list[Real]
    """The factors that take the place of a division by each pivot."""

    def solve(self, right: Iterable[Real]) -> Vec:
        """Return the vector that the matrix maps to `right`."""
        values = list(map(mul, _forward_substitution(self.lower, right), self.reciprocals))
        for i in reversed(range(len(values))):
            for j in range(i):
                values[j] = sub(values[j], mul(self.upper[i][j], values[i]))
        return Vec(values)


def factorize(
    rows: Sequence[Sequence[Real]],
    reciprocal: Callable[[int, Real], Real],
    *,
    symmetric: bool = False,
) -> Factorization:
    """Factorise a square matrix of scalars, without exchanging rows.

    Args:
        rows: The matrix.
        reciprocal: Maps a pivot's index and value to its reciprocal. Through it the caller decides
            what becomes of a pivot that vanishes.
        symmetric: Whether to read the lower triangle alone, which halves the work.
    """
    lower: list[list[Real]] = []
    upper: list[list[Real]] = []
    pivots: list[Real] = []
    reciprocals: list[Real] = []
    # Each pass borders the factors with one more row of L and column of U, each scaled by D.
    for i, row in enumerate(rows):
        scaled_row = _forward_substitution(upper, row[:i])
        if symmetric:
            scaled_column = scaled_row
        else:
            scaled_column = _forward_substitution(lower, (above[i] for above in rows[:i]))
        lower.append(list(map(mul, scaled_row, reciprocals)))
        upper.append(lower[i] if symmetric else list(map(mul, scaled_column, reciprocals)))
        pivots.append(sub(row[i], Vec(scaled_row) @ Vec(upper[i])))
        reciprocals.append(reciprocal(i, pivots[i]))
    return Factorization(lower, upper, pivots, reciprocals)


def _forward_substitution(lower: Sequence[Sequence[Real]], right: Iterable[Real]) -> list[Real]:
    values: list[Real] = []
    for row, entry in zip(lower, right, strict=True):
        values.append(sub(entry, Vec(row) @ Vec(values)))
    return values


def product(
    matrix: Float[Array, "rows columns"], vector: Float[Array | np.ndarray, " columns"]
) -> Float[Array, " rows"]:
    """Return `matrix @ vector` as a sum, for which XLA calls no library even in a batch."""
    return jnp.sum(matrix * vector[None, :], axis=1)


def solve(
    matrix: Float[Array, "size size"], right: Float[Array, "size columns"]
) -> Float[Array, "size columns"]:
    """Solve `matrix @ x = right` by Gauss-Jordan elimination with partial pivoting."""
    size = len(matrix)

    def eliminate(carry: tuple[Array, Array], column: Array) -> tuple[tuple[Array, Array], Array]:
        # Masks stand in for exchanges of rows, which would be scatters.
        augmented, used = carry
        entries = augmented[:, column]
        pivot = jnp.argmax(jnp.where(used, -1.0, jnp.abs(entries)))
        row = augmented[pivot] / entries[pivot]
        is_pivot = jnp.arange(size) == pivot
        reduced = augmented - entries[:, None] * row[None, :]
        return (jnp.where(is_pivot[:, None], row[None, :], reduced), used | is_pivot), pivot

    start = jnp.hstack([matrix, right]), jnp.zeros(size, dtype=bool)
    (augmented, _), pivots = jax.lax.scan(eliminate, start, jnp.arange(size))
    return augmented[pivots, size:]


def inverse(matrix: Float[Array, "size size"]) -> Float[Array, "size size"]:
    """Invert a matrix that is to be applied several times by `product`."""
    return solve(matrix, jnp.eye(len(matrix)))


def damped_pseudoinverse(
    matrix: Float[Array, "rows columns"], damping: Real
) -> Float[Array, "columns rows"]:
    """Return the least-squares inverse, with `damping` added to the normal equations' diagonal."""
    normal = jnp.sum(matrix[:, :, None] * matrix[:, None, :], axis=0)
    return solve(normal + damping * jnp.eye(len(normal)), matrix.T)


class Elimination(NamedTuple):
    """A matrix after some steps of Gauss-Jordan elimination, and the rows that were the pivots.

    A pivot's row is in reduced echelon form. The other rows hold the Schur complement.
    """

    matrix: Float[Array, "rows columns"]
    is_pivot: Bool[Array, " rows"]


def eliminated(
    matrix: Float[Array, "rows columns"], allowed: Array | np.ndarray | None = None
) -> Elimination:
    """Eliminate in order each unknown that is `allowed`, or all of them, skipping redundant ones.

    The matrix is positive semidefinite, and may have further columns on its right. A diagonal entry
    that is lost in the rounding counts as zero.
    """
    rows = jnp.arange(len(matrix))
    allowed = jnp.ones(len(matrix), bool) if allowed is None else jnp.asarray(allowed)
    diagonal = jnp.abs(jnp.diagonal(jax.lax.stop_gradient(matrix)))
    least = jnp.maximum(1e-10 * diagonal, 1e-14 * jnp.max(diagonal, initial=0.0))

    def eliminate(matrix: Array, index: Array) -> tuple[Array, Array]:
        pivot = matrix[index, index]
        counts = allowed[index] & (pivot > least[index])
        row = matrix[index] / jnp.where(counts, pivot, 1.0)
        reduced = matrix - matrix[:, index][:, None] * row[None, :]
        reduced = jnp.where((rows == index)[:, None], row[None, :], reduced)
        return jnp.where(counts, reduced, matrix), counts

    matrix, is_pivot = jax.lax.scan(eliminate, matrix, rows)
    # What is left in the row of a redundant unknown is only rounding.
    is_blocked = ~is_pivot & (jnp.diagonal(matrix) <= least)
    return Elimination(jnp.where(is_blocked[:, None], 0.0, matrix), is_pivot)
