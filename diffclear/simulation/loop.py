"""The loop that takes adaptive steps and fills in the samples.

`diffeqsolve` checks its sample times by calling back into Python. That keeps a solve out of the
compilation cache and ties it to the host, so the steps are taken here.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import equinox.internal as eqxi
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree

from .._fields import Real
from ..dynamics.contact_forces import Gap
from ..dynamics.system import State
from .devices import find_device
from .lanes.evaluation import LANES
from .lanes.queue import ActiveRuns, advance_together
from .method import StepInterpolant
from .step_error import Sizes
from .stepping import ControllerState
from .tangents import is_pushing_forward
from .vmapping import Arrays, closure_converted, mapped, merged, selected, with_batch_rule

STRETCH = 256
"""The number of steps from one checkpoint of a tape to the next."""


class LoopState(NamedTuple):
    """All that one step hands to the next."""

    control: ControllerState
    state: State
    gaps: Gap
    method_state: PyTree[Array]
    sizes: Sizes | None
    """The error norm's running sizes. It is None in a replay, where the errors are known."""
    outcomes: Array | None
    """Where the last step left the switches in the user's code, if there are any."""

    def flattened(self) -> tuple[Array, Callable[[Array], "LoopState"]]:
        """Return the point as a checkpoint's vector, and the function that turns one back."""
        return ravel_pytree(self._replace(sizes=None))


class StepResult(NamedTuple):
    """A step that was tried: the point from which to go on, and the motion within the step."""

    point: LoopState
    interpolant: StepInterpolant
    error: Array
    """The estimated error as a multiple of the tolerance."""

    @property
    def kept(self) -> Array:
        return self.error < 1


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


_Advance = Callable[[LoopState, PyTree[Array]], tuple[StepResult, PyTree[Array]]]
"""A step from a point, together with the update of what a watcher has seen."""


def take_adaptive_steps(
    step: Callable[[LoopState], StepResult],
    first: LoopState,
    times: Array,
    budget: Real,
    max_steps: int,
    *,
    see: Callable[[PyTree[Array], StepResult], PyTree[Array]] = lambda seen, _: seen,
    seen: PyTree[Array] = None,
    taped: bool = False,
    lanes: bool = True,
) -> LoopResult:
    """Step on to the end, or until the steps exceed `budget` or reach `max_steps`.

    Args:
        step: Tries one step from a point.
        first: The point at the start.
        times: The sample times, counted from the start.
        budget: A limit on the steps that may be traced.
        max_steps: A limit that is static, and so can set the length of a tape.
        see: Updates `seen` after each step.
        seen: What a watcher has seen at the start.
        taped: Whether to record the steps for reverse mode.
        lanes: Whether `vmap` may put the runs of a large batch into a CPU's vector lanes.
    """

    def advance(point: LoopState, seen: PyTree[Array]) -> tuple[StepResult, PyTree[Array]]:
        result = step(point)
        return result, see(seen, result)

    tape = None
    if taped:
        vector = first.flattened()[0]
        checkpoints = jnp.tile(vector, (max_steps // STRETCH + 2, 1))
        tape = Tape(jnp.zeros(max_steps), checkpoints, jnp.array(0), jnp.array(0))
    samples = jnp.full((len(times), len(first.state)), jnp.inf)
    initial = LoopResult(first, jnp.array(0), samples, seen, tape)
    last_step = jnp.minimum(budget, max_steps - 1)
    if is_pushing_forward() or find_device(None).platform != "cpu":
        return _finish(advance, times, last_step, initial)

    explicit, constants = closure_converted(advance, first, seen)
    leaves, structure = jax.tree.flatten((constants, times, last_step, initial))

    def alone(leaves: Arrays) -> Arrays:
        constants, *rest = structure.unflatten(leaves)
        return jax.tree.leaves(_finish(partial(explicit, constants), *rest))

    def together(size: int, is_batched: Sequence[bool], leaves: Arrays) -> Arrays:
        if size < LANES or not lanes:
            return mapped(alone, size, is_batched, leaves)
        flags, values = structure.unflatten(is_batched), structure.unflatten(leaves)
        advanced = jax.tree.leaves(_in_lanes(explicit, size, flags, *values))
        fixed = len(leaves) - len(advanced)

        def finish(run: Array, batch: Arrays) -> Arrays:
            """Take one run's last steps in place, since the samples of a batch are large."""
            fixed_leaves = [
                leaf[run] if flag else leaf
                for leaf, flag in zip(leaves[:fixed], is_batched[:fixed], strict=True)
            ]
            finished = alone([*fixed_leaves, *(leaf[run] for leaf in batch)])
            return [
                *map(
                    partial(jax.lax.dynamic_update_index_in_dim, index=run, axis=0), batch, finished
                )
            ]

        return jax.lax.fori_loop(0, size, finish, advanced)

    return jax.tree.structure(initial).unflatten(with_batch_rule(alone, together)(leaves))


def _is_unfinished(point: LoopState, last_step: Real) -> Array:
    control = point.control
    return ~(control.arrived | control.stalled | (control.steps > last_step))


def _finish(advance: _Advance, times: Array, last_step: Real, initial: LoopResult) -> LoopResult:
    """Take the remaining steps of one run."""
    loop = partial(eqxi.while_loop, kind="lax")

    def take_step(progress: LoopResult) -> LoopResult:
        (result, seen), tape = advance(progress.point, progress.seen), progress.tape
        saved, samples = loop(
            lambda pair: (
                result.kept & (pair[0] < len(times)) & (times[pair[0]] <= result.interpolant.end)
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


def _in_lanes(
    advance: Callable[[Arrays, LoopState, PyTree[Array]], tuple[StepResult, PyTree[Array]]],
    size: int,
    is_batched: PyTree[bool],
    constants: Arrays,
    times: Array,
    last_step: Array,
    initial: LoopResult,
) -> LoopResult:
    """Take most of the steps of a batch. `is_batched` has a flag for each array that follows."""
    varies = is_batched[0]
    last_step, initial = jax.tree.map(
        lambda leaf, flag: leaf if flag else jnp.broadcast_to(leaf, (size, *jnp.shape(leaf))),
        (last_step, initial),
        is_batched[2:],
    )

    def one_step(
        per_run: Arrays, carry: PyTree[Array]
    ) -> tuple[PyTree[Array], StepInterpolant, Array]:
        result, seen = advance(merged(constants, varies, per_run[1:]), *carry)
        return (result.point, seen), result.interpolant, result.kept

    (point, seen), saved, samples = advance_together(
        one_step,
        lambda per_run, carry: _is_unfinished(carry[0], per_run[0]),
        [last_step, *selected(constants, varies)],
        jnp.atleast_2d(times),
        ActiveRuns((initial.point, initial.seen), initial.saved, initial.samples),
    )
    return LoopResult(point, saved, samples, seen, None)
