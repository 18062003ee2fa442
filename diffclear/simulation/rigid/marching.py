"""Fixed steps that end on each switch, and samples read between them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..._fields import Real
from ..solver import Solver
from ..status import Ending, Outcome

DEFAULT_STEPS = 100_000

Advance = Callable[[Real, Real, Array, Array], tuple[Array, Array, Any]]
"""From the time, step, state and last forces: the next state, its forces, and their convergence."""


class March(NamedTuple):
    """Infinite from where the run failed."""

    states: Array
    forces: Array
    """The mean since the sample before, so that no impact's impulse is missed."""
    ending: Ending


class _Point(NamedTuple):
    time: Array
    state: Array
    impulses: Array


def step_of(solver: Solver, span: Real) -> Real:
    step = jnp.maximum(span / DEFAULT_STEPS, 1e-9) if solver.step is None else solver.step
    return jax.lax.stop_gradient(
        step if solver.max_step is None else jnp.minimum(step, solver.max_step)
    )


def march(
    advance: Advance,
    state: Array,
    force_count: int,
    times: Array,
    start: Real,
    step: Real,
    next_break: Callable[[Real], Real | None],
    max_steps: int,
) -> March:
    def take_step(carry: tuple) -> tuple:
        _, now, forces, _, steps = carry
        end, upcoming = now.time + step, next_break(now.time + 1e-6 * step)
        if upcoming is not None:
            # The last two steps share what is left, so that neither is a sliver.
            left = jnp.where(jnp.isfinite(upcoming), upcoming - now.time, 3 * step)
            end = jnp.where(left < 2 * step, now.time + left / jnp.where(left > step, 2, 1), end)
        state, forces, converged = advance(now.time, end - now.time, now.state, forces)
        code = jnp.where(steps < max_steps, Outcome.OK.value, Outcome.TOO_MANY_FIXED_STEPS.value)
        code = jnp.where(converged, code, Outcome.NOT_CONVERGED.value)
        code = jnp.where(jnp.all(jnp.isfinite(state)), code, Outcome.NOT_FINITE.value)
        return (
            now,
            _Point(end, state, now.impulses + (end - now.time) * forces),
            forces,
            code,
            steps + 1,
        )

    def reach(carry: tuple, time: Array) -> tuple:
        def short(inner: tuple) -> Array:
            _, now, _, code, steps = inner
            return (code == Outcome.OK.value) & ((now.time < time) | (steps == 0))

        inner, last = carry
        before, now, forces, code, _ = inner = jax.lax.while_loop(short, take_step, inner)
        share = (time - before.time) / jnp.where(
            now.time > before.time, now.time - before.time, 1.0
        )
        sample = jax.tree.map(lambda a, b: a + share * (b - a), before, now)._replace(time=time)
        apart = time - last.time > 1e-6 * step
        mean = (sample.impulses - last.impulses) / jnp.where(apart, time - last.time, 1.0)
        void = jnp.where(code == Outcome.OK.value, 0.0, jnp.inf)
        return (inner, sample), (sample.state + void, jnp.where(apart, mean, forces) + void)

    first = _Point(jnp.asarray(start, dtype=float), state, jnp.zeros(force_count))
    inner = (first, first, first.impulses, jnp.array(Outcome.OK.value), jnp.array(0))
    ((before, now, _, code, steps), _), (states, forces) = jax.lax.scan(
        reach, (inner, first), times
    )
    reached = jnp.where(code == Outcome.OK.value, now.time, before.time)
    return March(states, forces, Ending(code, reached, steps))
