"""Newton's method on a few separate scalars, for the efforts of friction that follows its load."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .._fields import Real
from ..mechanism.algebra import Vec, unit_row
from .linear import Factorization, factorize

_LEAST_PIVOT = 1e-3
"""A joint counts as jammed once its friction multiplies its own load a thousandfold."""

_TOLERANCE = 1e-9
_MOST_ITERATIONS = 30

_Function = Callable[[list[Real]], list[Real]]


class _NewtonState(NamedTuple):
    """An iterate, with the step that led to it and the pivots of the Jacobian before that step."""

    iterations: int | Array
    point: list[Real]
    step: list[Real]
    pivots: list[Real]
    misfit: Real = jnp.inf
    """The squared residual before that step."""
    share: Real = 1.0
    """How much of that step was taken."""

    def unconverged(self) -> list[Array]:
        """Return whether the last step still changed each unknown."""
        tolerance = _TOLERANCE * reduce(jnp.maximum, map(jnp.abs, self.point))
        return [jnp.abs(change) > tolerance for change in self.step]

    def locked(self) -> list[Array]:
        """Return whether each unknown's pivot shows that its joint is self-locking."""
        return [jnp.less(pivot, _LEAST_PIVOT) for pivot in self.pivots]


def find_root(residual: _Function, size: int) -> tuple[list[Real], list[Array]]:
    """Return the root that Newton's method reaches from zero, and which unknowns it failed on.

    After a failure the root is zero. Derivatives follow from the implicit function theorem.
    """
    zeros: list[Real] = [jnp.zeros(())] * size
    root, failures = jax.lax.custom_root(
        residual, zeros, partial(_newton, zeros), _tangent_solve, has_aux=True
    )
    flags = [failure > 0 for failure in failures]
    failed = _any(flags)
    return [jnp.where(failed, 0.0, entry) for entry in root], flags  # No derivative either.


def _factorized(jacobian: _Function, size: int) -> Factorization:
    """Factorise a linear function. A pivot that locks is passed over, to stay finite."""
    columns = []
    for index in range(size):
        columns.append(jacobian([jnp.asarray(entry) for entry in unit_row(index, size)]))

    def reciprocal(_: int, pivot: Real) -> Real:
        return 1 / jnp.where(pivot < _LEAST_PIVOT, 1.0, pivot)

    return factorize(list(zip(*columns, strict=True)), reciprocal)


def _newton(
    zeros: list[Real], residual: _Function, guess: list[Real]
) -> tuple[list[Real], list[Real]]:
    """Iterate from the `guess`, and return the root with a flag for each unknown that failed."""
    size = len(guess)

    def iterate(last: _NewtonState) -> _NewtonState:
        value, jacobian = jax.linearize(residual, last.point)
        factors = _factorized(jacobian, size)
        step = factors.solve(value)
        point = Vec(last.point) - step
        misfit = Vec(value) @ Vec(value)
        count = last.iterations + 1
        ahead = _NewtonState(count, list(point), list(step), factors.pivots, misfit)
        if size == 1:
            return ahead
        # Friction saturates, so whole steps can leap to and fro across the root.
        half = last.share / 2
        halfway = list(Vec(last.point) + Vec(last.step) * half)
        back = last._replace(iterations=count, point=halfway, share=half)
        return jax.tree.map(partial(jnp.where, misfit > last.misfit), back, ahead)

    def is_unfinished(last: _NewtonState) -> Array:
        # With several unknowns an early iterate can lock where the solution does not.
        hopeless = _any(last.locked()) & (size == 1)
        goes_on = _any(last.unconverged()) & ~hopeless & (last.iterations < _MOST_ITERATIONS)
        return goes_on | (last.iterations == 0)

    end = jax.lax.while_loop(is_unfinished, iterate, _NewtonState(0, guess, zeros, zeros))
    # If any unknown locks, it takes the blame for those that then fail to converge.
    locked = end.locked()
    any_locked = _any(locked)
    flags = [
        jnp.where(any_locked, is_locked, is_unconverged)
        for is_locked, is_unconverged in zip(locked, end.unconverged(), strict=True)
    ]
    failed = _any(flags)
    root: list[Real] = [jnp.where(failed, 0.0, entry) for entry in end.point]
    # The flags are floats, since `custom_root` gives each result a tangent of its own type.
    return root, [flag.astype(float) for flag in flags]


def _tangent_solve(jacobian: _Function, right: list[Real]) -> list[Real]:
    # XLA fuses nothing across a branch. Without one it joins the tangents of the reactions and
    # of the motion into a fusion whose code grows exponentially, and never ends compiling.
    factors = _factorized(jacobian, len(right))
    return jax.lax.cond(
        jnp.isnan(factors.pivots[-1]),
        lambda right: [jnp.zeros(()) for _ in right],
        lambda right: [jnp.asarray(entry, float) for entry in factors.solve(right)],
        right,
    )


def _any(flags: Sequence[Array]) -> Array:
    return reduce(jnp.logical_or, flags)
