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
    loop = partial(eqxi.while_loop, kind="lax")

    def take_step(progress: LoopResult) -> LoopResult:
        (result, seen), tape = advance(progress.point, progress.seen), progress.tape
        saved, samples = loop(
            lambda pair: (
                result.kept
                & (pair[0] < len(times))
                & (time_of(times[pair[0]]) <= result.interpolant.end)
            ),
            lambda pair: (
                pair[0] + 1,
                pair[1].at[pair[0]].set(result.interpolant.at(times[pair[0]])),
            ),
            (progress.saved, progress.samples),
            buffers=lambda pair: pair[1],
        )
        if tape is not None:
            # Each step overwrites the coming checkpoint, until its stretch is complete.
            count, vector = progress.point.control.steps, result.point.flattened()[0]
            checkpoints = tape.checkpoints.at[count // STRETCH + 1].set(vector)
            tape = Tape(tape.errors.at[count].set(result.error), checkpoints, count + 1, saved)
        return LoopResult(result.point, saved, samples, seen, tape)

    return loop(
        lambda progress: _is_unfinished(progress.point, last_step),
        take_step,
        initial,
        buffers=lambda progress: (progress.samples, *(progress.tape or ())[:2]),
    )


def finish_in_any_batch(
    advance: OpenAdvance, run: LoopInput, *, lanes: bool = True, alone: _Finish | None = None
) -> LoopResult:
    """Take the steps of one run, with a rule by which `vmap` puts a batch into the vector lanes.

    A run that has no lane is finished by `alone`, if that is given.
    """
    leaves, structure = jax.tree.flatten(run)

    def one(leaves: Arrays) -> Arrays:
        return jax.tree.leaves((alone or finish_alone)(advance, structure.unflatten(leaves)))

    def together(size: int, is_batched: Sequence[bool], leaves: Arrays) -> Arrays:
        if size < FEWEST_RUNS or not lanes:
            return mapped(one, size, is_batched, leaves)
        flags, runs = map(structure.unflatten, (is_batched, leaves))
        return jax.tree.leaves(_in_lanes(advance, size, flags, runs))

    return jax.tree.structure(run.initial).unflatten(with_batch_rule(one, together)(leaves))


def finish_alone(advance: OpenAdvance, run: LoopInput) -> LoopResult:
    return finish(partial(advance, run.constants), run.times, run.last_step, run.initial)


def _in_lanes(advance: OpenAdvance, size: int, is_batched: Any, runs: LoopInput) -> LoopResult:
    """Take the steps of a batch. `is_batched` has a flag for each array of the `runs`."""
    constants, structure = jax.tree.flatten(runs.constants)
    varies = jax.tree.leaves(is_batched.constants)
    last_step, initial = jax.tree.map(
        lambda leaf, flag: leaf if flag else jnp.broadcast_to(leaf, (size, *jnp.shape(leaf))),
        (runs.last_step, runs.initial),
        (is_batched.last_step, is_batched.initial),
    )

    def one_step(per_run: Arrays, carry: PyTree[Array]) -> tuple[PyTree[Array], Path, Array]:
        result, seen = advance(structure.unflatten(merged(constants, varies, per_run[1:])), *carry)
        return (result.point, seen), result.interpolant, result.kept

    (point, seen), saved, samples = advance_together(
        one_step,
        lambda per_run, carry: _is_unfinished(carry[0], per_run[0]),
        [last_step, *selected(constants, varies)],
        runs.times if is_batched.times else runs.times[None],
        Runs((initial.point, initial.seen), initial.saved, initial.samples),
    )
    return LoopResult(point, saved, samples, seen, None)
