"""The loop under `push_forward`, which carries every direction's tangents beside the motion."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import zero_from_primal
from jaxtyping import Array

from .._jax.jaxprs import equation_count
from .._jax.tangents import all_directions, own_direction
from .._jax.vmapping import (
    Arrays,
    are_nonzero,
    selected,
)
from .loop import (
    LoopInput,
    LoopResult,
    OpenAdvance,
    beginning,
    finish,
    finish_alone,
    finish_in_any_batch,
)
from .step import LoopState, split_off_tangents, step_with_tangents
from .stepping import ControllerState

_VECTOR = 8
"""The numbers in the widest vector of a CPU."""

_LONG_STEP = 5000
"""The operations in a long step. A four-bar's has some 2,500, and a spatial loop's 8,000."""

_Ending = tuple[ControllerState, Array, Array]
"""The controller's last state, and the number and values of the samples."""


def finish_with_tangents(advance: OpenAdvance, run: LoopInput) -> LoopResult:
    """Take the steps of one run under `push_forward`. Only its samples have derivatives.

    JAX's derivative of the loop would be a loop that `vmap` knows no rule for. So the step is
    differentiated instead, and the same loop as ever carries the tangents beside the motion.
    """
    operations = equation_count(jax.make_jaxpr(advance)(run.constants, run.initial.point, None))

    @jax.custom_jvp
    def solve(constants: Arrays, times: Array, last_step: Array, first: LoopState) -> _Ending:
        blank = beginning(first, None, len(times), first.state.shape)
        last = finish(partial(advance, constants), times, last_step, blank)
        return last.point.control, last.saved, last.samples

    @partial(solve.defjvp, symbolic_zeros=True)
    def _(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[_Ending, _Ending]:
        constants, times, last_step, first = primals
        constant_changes, time_changes, _, first_change = tangents
        moves = are_nonzero(constant_changes)
        changes = [all_directions(change) for change in selected(constant_changes, moves)]
        # Each sample's time, and later its state, is followed by its tangent in every direction.
        moments = jnp.column_stack([times, all_directions(time_changes)])
        point, carried = split_off_tangents(first, first_change)
        # The tangents travel in the place of what a watcher has seen.
        blank = beginning(point, carried, len(times), (len(first.state), moments.shape[1]))
        pushed = LoopInput((constants, changes), moments, last_step, blank)
        width = _padded_width(moments.shape[1] - 1, operations)
        step = jax.jit(partial(step_with_tangents, advance, moves))
        alone = partial(_finish_in_whole_vectors, width)
        last = finish_in_any_batch(step, pushed, alone=alone)
        rest = last.point.control, last.saved
        zeros = jax.tree.map(partial(zero_from_primal, symbolic_zeros=True), rest)
        slopes = own_direction(last.samples[..., 1:])
        samples = last.samples[..., 0]
        return (*rest, samples), (*zeros, jnp.where(samples == jnp.inf, 0.0, slopes))

    first = run.initial.point
    control, saved, samples = solve(run.constants, run.times, run.last_step, first)
    return LoopResult(first._replace(control=control), saved, samples, None, None)


def _padded_width(directions: int, operations: int) -> int:
    """Return how many directions to carry, so that they fill the CPU's vectors.

    A long step takes two vectors at least. With one, LLVM would see no loops in it, only one block,
    and the memory that it needs for a block grows with the square of the length.
    """
    if operations > _LONG_STEP:
        directions = max(directions, 2 * _VECTOR)
    if directions <= _VECTOR // 2:
        return 1 if directions == 1 else _VECTOR // 2
    return directions + -directions % _VECTOR


def _finish_in_whole_vectors(width: int, advance: OpenAdvance, run: LoopInput) -> LoopResult:
    """Finish a run with tangents, padded with zeros to so many directions."""
    directions = run.times.shape[1] - 1
    spare = width - directions

    def padded(array: Array) -> Array:
        leading = [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, [*leading, (0, spare)])

    constants, changes = run.constants
    point, saved, samples, tangents, _ = run.initial
    blank = jnp.full((*samples.shape[:2], 1 + width), jnp.inf)
    initial = LoopResult(point, saved, blank, jax.tree.map(padded, tangents), None)
    changes = [padded(change) for change in changes]
    wide = LoopInput((constants, changes), padded(run.times), run.last_step, initial)
    last = finish_alone(advance, wide)
    tangents = jax.tree.map(lambda array: array[..., :directions], last.seen)
    return last._replace(samples=last.samples[..., : 1 + directions], seen=tangents)
