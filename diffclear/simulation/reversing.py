"""Reverse-mode derivatives of the adaptive loop, from a tape of its steps.

The way back takes each stretch of steps again from a checkpoint. An error estimate is a small
difference, so rounding alone would make that replay choose other steps, miss the next
checkpoint, and spoil the gradient. The replay therefore uses the errors on the tape.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .loop import STRETCH, Tape
from .method import StepInterpolant
from .step import LoopState, StepResult

_Inputs = tuple[Callable[[Array, Array], tuple[Array, StepInterpolant]], Array, Array, Tape]
"""A step on flattened points, which is a pytree; the first point; the sample times; the tape."""


class _Totals(NamedTuple):
    """The cotangents so far on the way back, and how many samples are `left` before here."""

    on_point: Array
    on_constants: PyTree[Array]
    on_times: Array
    left: Array


class _Gathered(NamedTuple):
    """The cotangents that a step's samples have given so far, and how many samples are `left`."""

    on_interpolant: StepInterpolant
    on_times: Array
    left: Array


def replay(
    step: Callable[[LoopState, Array], StepResult], first: LoopState, times: Array, tape: Tape
) -> Array:
    """Return zeros that stand for the samples of a taped run, and have their gradient.

    `step` is told its error in advance.
    """
    vector, unravel = first.flattened()

    def flat_step(vector: Array, error: Array) -> tuple[Array, StepInterpolant]:
        result = step(unravel(vector), error)
        return result.point.flattened()[0], result.interpolant

    closed = eqx.filter_closure_convert(flat_step, vector, jnp.float64(0.0))
    # The tape is among the inputs, since a second derivative passes through its checkpoints.
    return _samples((closed, vector, times, tape), (len(times), len(first.state)))


@eqx.filter_custom_vjp
def _samples(inputs: _Inputs, shape: tuple[int, int]) -> Array:
    return jnp.zeros(shape)


@_samples.def_fwd
def _forwards(
    perturbed: PyTree[bool], inputs: _Inputs, shape: tuple[int, int]
) -> tuple[Array, None]:
    return jnp.zeros(shape), None


@_samples.def_bwd
def _backwards(
    _: None, on_samples: Array, perturbed: PyTree[bool], inputs: _Inputs, shape: tuple[int, int]
) -> PyTree[Array | None]:
    """Go back through the steps, one stretch between checkpoints at a time.

    Each `on_` is a cotangent: the derivative of the final result by the thing named.
    """
    flat_step, first, times, tape = inputs
    steps = tape.steps
    varied, fixed = eqx.partition(flat_step, perturbed[0])
    stretches = -(-steps // STRETCH)  # This rounds up.

    def step_back(vectors: Array, last: Array, back: Array, totals: _Totals) -> _Totals:
        """Go through the step `back` places before the `last` of a stretch of these `vectors`."""
        index = last - back
        vector = vectors[index % STRETCH]
        error = tape.errors[index]
        (_, interpolant), pull_back = jax.vjp(
            lambda varied, vector: eqx.combine(varied, fixed)(vector, error), varied, vector
        )
        on_interpolant, on_times, left = _gather(
            interpolant, error < 1, times, on_samples, totals.on_times, totals.left
        )
        more, on_point = pull_back((totals.on_point, on_interpolant))
        return _Totals(on_point, jax.tree.map(jnp.add, totals.on_constants, more), on_times, left)

    def stretch_back(back: Array, totals: _Totals) -> _Totals:
        """Take a stretch again from its checkpoint, keeping each point, and go back through it."""
        index = stretches - 1 - back
        begin = index * STRETCH
        length = jnp.minimum(steps - begin, STRETCH)

        def retake(offset: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            vector, vectors = carry
            following, _ = flat_step(vector, tape.errors[begin + offset])
            return following, vectors.at[offset].set(vector)

        blank = jnp.zeros((STRETCH, len(first)))
        _, vectors = jax.lax.fori_loop(0, length, retake, (tape.checkpoints[index], blank))
        return jax.lax.fori_loop(0, length, partial(step_back, vectors, begin + length - 1), totals)

    zeros = jax.tree.map(jnp.zeros_like, (first, varied, times))
    totals = jax.lax.fori_loop(0, stretches, stretch_back, _Totals(*zeros, left=tape.saved))
    on_tape = jax.tree.map(lambda _: None, tape)
    cotangents = (totals.on_constants, totals.on_point, totals.on_times, on_tape)
    return eqx.filter(cotangents, perturbed, is_leaf=lambda leaf: leaf is None)


def _gather(
    interpolant: StepInterpolant,
    kept: Array,
    times: Array,
    on_samples: Array,
    on_times: Array,
    left: Array,
) -> _Gathered:
    """Pass the cotangents of a step's samples to its interpolant, the latest first."""

    def is_within(totals: _Gathered) -> Array:
        return kept & (totals.left > 0) & (times[totals.left - 1] >= interpolant.start)

    def add(totals: _Gathered) -> _Gathered:
        index = totals.left - 1
        _, pull_back = jax.vjp(StepInterpolant.at, interpolant, times[index])
        more, on_time = pull_back(on_samples[index])
        on_interpolant = jax.tree.map(jnp.add, totals.on_interpolant, more)
        return _Gathered(on_interpolant, totals.on_times.at[index].set(on_time), index)

    return jax.lax.while_loop(
        is_within, add, _Gathered(jax.tree.map(jnp.zeros_like, interpolant), on_times, left)
    )
