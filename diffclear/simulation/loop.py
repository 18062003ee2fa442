"""The loop that takes adaptive steps and fills in the samples.

`diffeqsolve` checks its sample times by calling back into Python. That keeps a solve out of the
compilation cache and ties it to the host, so the steps are taken here.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox.internal as eqxi
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from .._fields import Real
from .._jax.lanes.queue import FEWEST_RUNS, Path, Runs, advance_together, time_of
from .._jax.vmapping import (
    Arrays,
    mapped,
    merged,
    selected,
    with_batch_rule,
)
from .step import LoopState, StepResult

STRETCH = 256
"""The number of steps from one checkpoint of a tape to the next."""


class Tape(NamedTuple):
    """A record from which to take the same steps again: each one's error, and checkpoints."""

    errors: Array
    checkpoints: Array
    steps: Array
    saved: Array
    """The number of samples that the steps reached."""


class LoopResult(NamedTuple):
    """The progress of a run. Samples that it has not reached are infinite."""

    point: LoopState
    saved: Array
    """The number of `samples` that are filled in."""
    samples: Float[Array, "times state"]
    seen: PyTree[Array]
    tape: Tape | None


class LoopInput(NamedTuple):
    """All that the loop needs of a run. The `constants` are what its step would close over."""

    constants: PyTree[Array]
    times: Array
    last_step: Array
    initial: LoopResult


_Advance = Callable[[LoopState, PyTree[Array]], tuple[StepResult, PyTree[Array]]]
"""A step from a point, together with the update of what a watcher has seen."""
OpenAdvance = Callable[[PyTree[Array], LoopState, PyTree[Array]], tuple[StepResult, PyTree[Array]]]
"""The same, with a run's constants as a first argument."""
_Finish = Callable[[OpenAdvance, LoopInput], LoopResult]


def beginning(
    first: LoopState, seen: PyTree[Array], count: int, shape: tuple[int, ...]
) -> LoopResult:
    """Return a run that has yet to take a step towards so many samples, each of this `shape`."""
    return LoopResult(first, jnp.array(0), jnp.full((count, *shape), jnp.inf), seen, None)


def _is_unfinished(point: LoopState, last_step: Real) -> Array:
    control = point.control
    return ~(control.arrived | control.stalled | (control.steps > last_step))


def finish(advance: _Advance, times: Array, last_step: Real, initial: LoopResult) -> LoopResult:
    """Take the remaining steps of one run."""

    def take_step(progress: LoopResult) -> LoopResult:
        result, seen = advance(progress.point, progress.seen)
        saved, samples = _with_samples(result, times, progress.saved, progress.samples)
        tape = progress.tape
        if tape is not None:
            tape = _with_step(tape, progress.point.control.steps, result, saved)
        return LoopResult(result.point, saved, samples, seen, tape)

    def buffers(progress: LoopResult) -> tuple[Array, ...]:
        if progress.tape is None:
            return (progress.samples,)
        return progress.samples, progress.tape.errors, progress.tape.checkpoints

    # Under `vmap`, equinox writes its buffers in place, where JAX's loop would select whole copies.
    return eqxi.while_loop(
        lambda progress: _is_unfinished(progress.point, last_step),
        take_step,
        initial,
        buffers=buffers,
        kind="lax",
    )


def _with_samples(
    result: StepResult, times: Array, saved: Array, samples: Array
) -> tuple[Array, Array]:
    """Fill in the samples that fall within a kept step. Return their new count, and the samples."""

    def is_due(carry: tuple[Array, Array]) -> Array:
        index, _ = carry
        is_left = result.kept & (index < len(times))
        return is_left & (time_of(times[index]) <= result.interpolant.end)

    def save(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        index, samples = carry
        return index + 1, samples.at[index].set(result.interpolant.at(times[index]))

    return eqxi.while_loop(
        is_due, save, (saved, samples), buffers=lambda carry: carry[1], kind="lax"
    )


def _with_step(tape: Tape, index: Array, result: StepResult, saved: Array) -> Tape:
    """Record the step with this `index`, after which so many samples are `saved`."""
    vector, _ = result.point.flattened()
    # Each step overwrites the coming checkpoint, until its stretch is complete.
    checkpoints = tape.checkpoints.at[index // STRETCH + 1].set(vector)
    return Tape(tape.errors.at[index].set(result.error), checkpoints, index + 1, saved)


def finish_in_any_batch(
    advance: OpenAdvance, run: LoopInput, *, lanes: bool = True, alone: _Finish | None = None
) -> LoopResult:
    """Take the steps of one run, with a rule by which `vmap` puts a batch into the vector lanes.

    A run that has no lane is finished by `alone`, if that is given.
    """
    leaves, structure = jax.tree.flatten(run)

    def one(leaves: Arrays) -> Arrays:
        finish_one = alone or finish_alone
        return jax.tree.leaves(finish_one(advance, structure.unflatten(leaves)))

    def together(size: int, is_batched: Sequence[bool], leaves: Arrays) -> Arrays:
        if size < FEWEST_RUNS or not lanes:
            return mapped(one, size, is_batched, leaves)
        flags = structure.unflatten(is_batched)
        runs = structure.unflatten(leaves)
        return jax.tree.leaves(_in_lanes(advance, size, flags, runs))

    results = with_batch_rule(one, together)(leaves)
    return jax.tree.structure(run.initial).unflatten(results)


def finish_alone(advance: OpenAdvance, run: LoopInput) -> LoopResult:
    return finish(partial(advance, run.constants), run.times, run.last_step, run.initial)


def _in_lanes(advance: OpenAdvance, size: int, is_batched: Any, runs: LoopInput) -> LoopResult:
    """Take the steps of a batch. `is_batched` has a flag for each array of the `runs`."""
    constants, structure = jax.tree.flatten(runs.constants)
    varies = jax.tree.leaves(is_batched.constants)

    def for_each_run(leaf: Array, has_batch: bool) -> Array:
        return leaf if has_batch else jnp.broadcast_to(leaf, (size, *jnp.shape(leaf)))

    last_step = for_each_run(runs.last_step, is_batched.last_step)
    initial = jax.tree.map(for_each_run, runs.initial, is_batched.initial)

    # A lane holds its run's `last_step` and the constants that vary. It shares the others.
    def one_step(per_run: Arrays, carry: PyTree[Array]) -> tuple[PyTree[Array], Path, Array]:
        _, *own = per_run
        point, seen = carry
        result, seen = advance(structure.unflatten(merged(constants, varies, own)), point, seen)
        return (result.point, seen), result.interpolant, result.kept

    def is_unfinished(per_run: Arrays, carry: PyTree[Array]) -> Array:
        last_step, *_ = per_run
        point, _ = carry
        return _is_unfinished(point, last_step)

    (point, seen), saved, samples = advance_together(
        one_step,
        is_unfinished,
        [last_step, *selected(constants, varies)],
        runs.times if is_batched.times else runs.times[None],
        Runs((initial.point, initial.seen), initial.saved, initial.samples),
    )
    return LoopResult(point, saved, samples, seen, None)
