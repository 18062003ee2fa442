"""Fixed steps that end on each switch, and samples read between them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..._fields import Condition, Real
from ..._jax.tangents import is_pushing_forward, max_over_directions, tangent_of
from ..._jax.xla.compiling import marked
from ..solver import Solver
from ..status import Outcome, Termination, overruled
from .events import Events, EventState, unless_in_conflict

_DEFAULT_STEPS = 100_000
_FEWEST_STEPS = 100
_SHORTEST_STEP = 1e-10
SWITCH_MARGIN = 1e-6
"""A switch that comes within this share of a step counts as past."""
_SLIGHT = 1e-3
"""A tangent is negligible while it changes by less than this share of what the state does."""
_NO_OSCILLATION = np.array([0.0, 1.0])
"""The count and the growth of a motion that does not alternate."""

Advance = Callable[[Real, Real, Array, Array], tuple[Array, Array, Array]]
"""One step, from the time, its length, the state and the last forces.

It returns the next state, the step's forces, and whether they converged.
"""


class SteppingResult(NamedTuple):
    """The states and forces at the sample times. They are infinite from where the run failed."""

    states: Array
    forces: Array
    """The mean forces since the sample before, so that no impact's impulse is missed."""
    termination: Termination


class _Point(NamedTuple):
    """The state at one time, with the impulse of each force since the start."""

    time: Array
    state: Array
    impulses: Array


class _Progress(NamedTuple):
    """The loop's carry: the two ends of the last step, its forces, and how the run is going."""

    before: _Point
    now: _Point
    forces: Array
    oscillation: Array
    """For how many steps the state has turned back further than it came, and the growth in all.

    A second row has the same for its tangent, which shows it even where the state is at rest.
    """
    code: Array
    steps: Array
    events: EventState | None
    """It is None if no event's time needs a derivative."""


def step_length(solver: Solver, span: Real) -> Real:
    """Return the step (s) for a run that lasts `span`. There are always at least a hundred."""
    step = span / _DEFAULT_STEPS if solver.step is None else solver.step
    if solver.max_step is not None:
        step = jnp.minimum(step, solver.max_step)
    return jax.lax.stop_gradient(jnp.minimum(step, span / _FEWEST_STEPS).clip(min=_SHORTEST_STEP))


def _oscillation(last: _Progress, state: Array) -> Array:
    """Update `_Progress.oscillation` for a step that ends at `state`.

    Springs and dampers are explicit, so a step too long for them makes the motion alternate.
    """
    before = last.now.state - last.before.state
    after = state - last.now.state
    changes = [(before, after)]
    if is_pushing_forward():
        # A variable with next to no effect leaves only chatter. An instability soon outgrows that.
        matters = jnp.sum(tangent_of(after) ** 2) > _SLIGHT**2 * jnp.sum(after**2)
        changes.append((tangent_of(before), tangent_of(after) * matters))
    rows = []
    for (before, after), (count, product) in zip(changes, last.oscillation, strict=True):
        growth = -jnp.sum(before * after) / (jnp.sum(before**2) + 1e-300)
        grown = jnp.array([count + 1, product * growth])
        rows.append(jnp.where(growth > 1, grown, _NO_OSCILLATION))
    return jax.lax.stop_gradient(jnp.stack(rows))


def _is_unstable(oscillation: Array) -> Array:
    """Return whether the state or its tangent has grown a hundredfold in eight or more swings."""
    growth = jnp.max(jnp.where(oscillation[:, 0] >= 8, oscillation[:, 1], 0.0))
    if is_pushing_forward():
        growth = max_over_directions(growth)
    return growth > 100


def take_fixed_steps(
    advance: Advance,
    state: Array,
    force_count: int,
    times: Array,
    start: Real,
    step: Real,
    next_break: Callable[[Real], Real | None],
    max_steps: int,
    events: Events,
    *,
    is_locked: Callable[[Real, Array], Condition] = lambda time, state: False,
    is_differentiated: bool = True,
) -> SteppingResult:
    """Step from `state` at `start`, and interpolate linearly to each of the `times`.

    Args:
        advance: Takes one step.
        state: The initial state.
        force_count: The number of contact and friction forces.
        times: The sample times (s).
        start: The time (s) of the initial state.
        step: The length (s) of a step that no switch cuts short.
        next_break: Gives the first switch after a time, or None if there never is one.
        max_steps: The number of steps after which the run fails.
        events: The impacts, and the switches of the user's forces.
        is_locked: Says whether drives hold a loop open, at a time and state.
        is_differentiated: Whether the steps may have to move with the events.
    """

    def step_end(now: _Point) -> tuple[Array, Array]:
        """Return where the next step ends, and whether a break has cut it short."""
        margin = SWITCH_MARGIN * step
        upcoming = next_break(now.time + margin)
        if upcoming is None and events.switches is None:
            return now.time + step, jnp.array(False)
        upcoming = jnp.inf if upcoming is None else upcoming
        left = jnp.where(jnp.isfinite(upcoming), upcoming - now.time, 3 * step)
        is_cut = left < 2 * step
        if events.switches is not None:
            wait = margin + events.next_switch(now.time + margin, now.state, 2 * step)
            is_sooner = wait < left - margin
            left = jnp.where(is_sooner, wait, left)
            is_cut &= ~is_sooner
        # The last two steps share what is left, so that neither is a sliver.
        length = jnp.where(left < 2 * step, left / jnp.where(left > step, 2, 1), step)
        return now.time + length, is_cut

    def take_step(last: _Progress) -> _Progress:
        now = last.now
        event_state = last.events
        end, is_cut = step_end(now)
        if event_state is not None:
            # The step's start is moved along the motion, by a delay that is zero but has a
            # derivative.
            elapsed = jnp.where(last.steps > 0, now.time - last.before.time, jnp.inf)
            rate = jax.lax.stop_gradient((now.state - last.before.state) / elapsed)
            delay, event_state = events.delay(
                event_state, now.time, now.state, rate, end - now.time, is_cut
            )
            rates = _Point(jnp.ones(()), rate, jax.lax.stop_gradient(last.forces))
            now = jax.tree.map(lambda value, rate: value + delay * rate, now, rates)
            end += delay
        state, forces, converged = advance(now.time, end - now.time, now.state, last.forces)
        code = jnp.array(Outcome.OK.value)
        oscillation = _oscillation(last, state)
        reasons = [
            (Outcome.TOO_MANY_FIXED_STEPS, last.steps >= max_steps),
            (Outcome.UNSTABLE, _is_unstable(oscillation)),
            (Outcome.NOT_FINITE, ~jnp.all(jnp.isfinite(state))),
            (Outcome.NOT_CONVERGED, ~converged),
            (Outcome.DRIVES_CONFLICT, is_locked(end, state)),
        ]
        code = overruled(code, reasons)
        point = _Point(end, state, now.impulses + (end - now.time) * forces)
        return _Progress(now, point, forces, oscillation, code, last.steps + 1, event_state)

    def step_to_sample(
        carry: tuple[_Progress, _Point], time: Array
    ) -> tuple[tuple[_Progress, _Point], tuple[Array, Array]]:
        def is_short(progress: _Progress) -> Array:
            return (progress.code == Outcome.OK.value) & (
                (progress.now.time < time) | (progress.steps == 0)
            )

        progress, last = carry
        progress = jax.lax.while_loop(is_short, marked(take_step), progress)
        before = progress.before
        now = progress.now
        share = (time - before.time) / (now.time - before.time)
        sample = jax.tree.map(lambda a, b: a + share * (b - a), before, now)._replace(time=time)
        # Samples that coincide have no time between them to average over, and take the step's
        # forces.
        apart = time - last.time > 1e-6 * step
        mean = (sample.impulses - last.impulses) / jnp.where(apart, time - last.time, 1.0)
        failure_mask = jnp.where(progress.code == Outcome.OK.value, 0.0, jnp.inf)
        forces = jnp.where(apart, mean, progress.forces)
        return (progress, sample), (sample.state + failure_mask, forces + failure_mask)

    first = _Point(jnp.asarray(start, dtype=float), state, jnp.zeros(force_count))
    calm = jnp.tile(_NO_OSCILLATION, (2 if is_pushing_forward() else 1, 1))
    event_state = events.begin(first.time, state) if is_differentiated else None
    beginning = _Progress(
        before=first,
        now=first,
        forces=first.impulses,
        oscillation=calm,
        code=jnp.array(Outcome.OK.value),
        steps=jnp.array(0),
        events=event_state,
    )
    (end, _), (states, forces) = jax.lax.scan(step_to_sample, (beginning, first), times)
    if end.events is not None:
        states = unless_in_conflict(states, end.events.conflict)
        forces = unless_in_conflict(forces, end.events.conflict)
    reached = jnp.where(end.code == Outcome.OK.value, end.now.time, end.before.time)
    return SteppingResult(states, forces, Termination(end.code, reached, end.steps))
