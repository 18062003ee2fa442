"""Taking adaptive steps, in the form of the loop that suits the transformations around it."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .._fields import Real
from .._jax.tangents import is_pushing_forward
from .._jax.vmapping import (
    closure_converted,
    has_own_rules,
)
from .loop import (
    STRETCH,
    LoopInput,
    LoopResult,
    Tape,
    beginning,
    finish,
    finish_in_any_batch,
)
from .step import LoopState, StepResult
from .tangent_loop import finish_with_tangents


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
        vector, _ = first.flattened()
        checkpoints = jnp.tile(vector, (max_steps // STRETCH + 2, 1))
        tape = Tape(jnp.zeros(max_steps), checkpoints, jnp.array(0), jnp.array(0))
    initial = beginning(first, seen, len(times), first.state.shape)._replace(tape=tape)
    last_step = jnp.minimum(budget, max_steps - 1)
    is_pushed = is_pushing_forward()
    # The loop that carries tangents has no room for a tape or a watcher, and needs the lanes.
    suits_tangent_loop = lanes and not taped and seen is None
    if not has_own_rules() or (is_pushed and not suits_tangent_loop):
        return finish(advance, times, last_step, initial)
    # A custom rule sees only its arguments, so all that the step closes over becomes one.
    explicit, constants = closure_converted(advance, first, seen)
    run = LoopInput(constants, times, last_step, initial)
    if is_pushed:
        return finish_with_tangents(explicit, run)
    return finish_in_any_batch(explicit, run, lanes=lanes)
