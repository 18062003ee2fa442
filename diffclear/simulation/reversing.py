"""Reverse-mode derivatives of the adaptive loop, from a tape of its steps.

The way back takes each stretch of steps again from a checkpoint. An error estimate is a small
difference, so rounding alone would make that replay choose other steps, miss the next
checkpoint, and spoil the gradient. The replay therefore uses the errors on the tape.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from .._fields import Real
from .interpolation import Piece
from .loop import STRETCH, Marched, Point, Step, march

_UNKNOWN = -1.0
"""The error that is foretold of a step that has not been taken before."""


def march_reversibly(
    step: Callable[[Point, Array | None], Step], first: Point, times: Array, budget: Real, most: int
) -> Marched:
    """`march`, with a gradient for its samples. `step` may be told its error in advance."""
    vector, unravel = ravel_pytree(first)

    def flat_step(vector: Array, error: Array) -> Any:
        taken = step(unravel(vector), error)
        return ravel_pytree(taken.point)[0], taken.piece, taken.error

    closed = eqx.filter_closure_convert(flat_step, vector, jnp.float64(_UNKNOWN))
    return _marched((closed, vector, times), budget, unravel, most)


def _forwards(inputs: Any, budget: Real, unravel: Any, most: int, taped: bool) -> Marched:
    flat_step, first, times = inputs

    def step(point: Point) -> Step:
        vector, piece, error = flat_step(ravel_pytree(point)[0], jnp.float64(_UNKNOWN))
        return Step(unravel(vector), piece, error)

    return march(step, unravel(first), times, budget, most, taped=taped)


@eqx.filter_custom_vjp
def _marched(inputs: Any, budget: Real, unravel: Any, most: int) -> Marched:
    return _forwards(inputs, budget, unravel, most, taped=False)


@_marched.def_fwd
def _with_a_tape(_: Any, inputs: Any, *others: Any) -> Any:
    marched = _forwards(inputs, *others, taped=True)  # type: ignore
    return marched._replace(tape=None), (marched.tape, marched.point.course.steps, marched.saved)


@_marched.def_bwd
def _backwards(kept: Any, pulls: Marched, perturbed: Any, inputs: Any, *_: Any) -> Any:
    """A pull is a cotangent: the derivative of the final result by the thing named."""
    (tape, steps, saved), (flat_step, first, times) = kept, inputs
    if pulls.samples is None:
        return jax.tree.map(lambda _: None, inputs)
    varied, fixed = eqx.partition(flat_step, perturbed[0])
    stretches = -(-steps // STRETCH)

    def step_back(vectors: Array, last: Array, back: Array, totals: Any) -> Any:
        on_vector, on_varied, on_times, left = totals
        vector, error = vectors[(last - back) % STRETCH], tape.errors[last - back]
        (_, piece), pull_back = jax.vjp(
            lambda varied, vector: eqx.combine(varied, fixed)(vector, error)[:2], varied, vector
        )
        on_piece, on_times, left = _gather(piece, error < 1, times, pulls.samples, on_times, left)
        more, on_vector = pull_back((on_vector, on_piece))
        return on_vector, jax.tree.map(jnp.add, on_varied, more), on_times, left

    def stretch_back(back: Array, totals: Any) -> Any:
        index = stretches - 1 - back
        begin = index * STRETCH
        length = jnp.minimum(steps - begin, STRETCH)

        def replay(offset: Array, pair: Any) -> Any:
            vector, vectors = pair
            return flat_step(vector, tape.errors[begin + offset])[0], vectors.at[offset].set(vector)

        blank = jnp.zeros((STRETCH, len(first)))
        _, vectors = jax.lax.fori_loop(0, length, replay, (tape.checkpoints[index], blank))
        return jax.lax.fori_loop(0, length, partial(step_back, vectors, begin + length - 1), totals)

    zeros = jax.tree.map(jnp.zeros_like, (first, varied, times))
    on_first, on_varied, on_times, _ = jax.lax.fori_loop(
        0, stretches, stretch_back, (*zeros, saved)
    )
    return eqx.filter((on_varied, on_first, on_times), perturbed, is_leaf=lambda own: own is None)


def _gather(
    piece: Piece, kept: Array, times: Array, on_samples: Array, on_times: Array, left: Array
) -> tuple[Piece, Array, Array]:
    """Pass the pulls of the samples within a step to its piece. `left` counts the earlier ones."""

    def is_within(totals: Any) -> Array:
        return kept & (totals[2] > 0) & (times[totals[2] - 1] >= piece.start)

    def add(totals: Any) -> Any:
        on_piece, on_times, index = *totals[:2], totals[2] - 1
        more, on_time = jax.vjp(Piece.at, piece, times[index])[1](on_samples[index])
        return jax.tree.map(jnp.add, on_piece, more), on_times.at[index].set(on_time), index

    return jax.lax.while_loop(is_within, add, (jax.tree.map(jnp.zeros_like, piece), on_times, left))
