"""Step-size control that ends steps where contacts open and close, and where loads jump.

Landing there saves rejected steps, but the main gain is in the derivatives. A contact force has
an infinite curvature at first touch. If the steps stay put while a parameter moves the impact
across them, the solver's small error varies so fast that its derivative swamps the true one.
Here the time of each landing is differentiated, so the steps move with the impact, and the
derivatives are about as accurate as the motion.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array

from .._fields import Condition, Real
from ..dynamics.contact_forces import Gap
from ..laws.smooth import root

_Tree = TypeVar("_Tree")

# The events at which a step may be aimed. Each is the sign of the overlap's rate there.
_TOUCH = 1.0
_RELEASE = -1.0
_NEITHER = 0.0


_SAFETY = 0.8
"""The share of the longest step that the error would allow which is asked for."""

# The limits of the factor by which a step may differ from the one before.
_LEAST_FACTOR = 0.2
_GREATEST_FACTOR = 10.0


class ControllerState(NamedTuple):
    """The next step to try, and what the controller remembers of those before it."""

    start: Array
    end: Array
    jumped: Array
    """Whether a load jumped at the step's start."""
    proposed: Array
    """The step that the error estimate asked for, before it was cut short."""
    entry_step: Array
    """The length of the last step that was accepted straight after a touch."""
    entering: Array
    """Whether the step being tried starts at a touch."""
    target: Array
    """The event on which the step should end: `_TOUCH`, `_RELEASE` or `_NEITHER`."""
    gap_accelerations: Array
    """The second derivative of each gap over the last accepted step."""
    finite: Array
    """Whether the last step's error was a number."""
    jammed: Array
    """The index of the joint that jammed in the last refused step, or -1."""
    steps: Array
    """The number of steps that have been tried."""
    arrived: Array
    """Whether an accepted step has passed the end of the run."""
    stalled: Array
    """Whether the proposed step is shorter than the shortest that is allowed."""


class _Landing(NamedTuple):
    """A step of some `length` towards an event, which is `wait` away.

    `shift` is zero, and has the derivative of the event's time.
    """

    wait: Real
    length: Real
    shift: Real
    target: Real


def choose(condition: Condition, if_true: _Tree, if_false: _Tree) -> _Tree:
    """Select between two pytrees of one structure, as `jnp.where` does between arrays."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def _rough_power(base: Array, exponent: Real) -> Array:
    """Return a power in single precision, which XLA works out in the vector lanes.

    In double precision it calls the C library once for each lane.
    """
    logarithm = jnp.log(base.astype(jnp.float32))
    return jnp.exp(logarithm * jnp.float32(exponent)).astype(float)


def _proposed_step(step: Array, error: Array, error_order: Real, wanted: Array) -> Array:
    """Return the length that the `error` of a `step` asks for. That step was `wanted` so long."""
    factor = _SAFETY * _rough_power(error, -1 / error_order)
    proposed = step * jnp.clip(factor, _LEAST_FACTOR, _GREATEST_FACTOR)
    # An easy step that was cut short says nothing against the one that was wanted.
    cut_short = (factor > 1) & (step < 0.99 * wanted)
    return jnp.where(cut_short, jnp.maximum(proposed, wanted), proposed)


def _next_crossing(
    gap: Gap, acceleration: Real, time: Real, least: Real, entry_step: Real, jumps: np.ndarray
) -> _Landing:
    """Predict each gap's next zero on a parabola, ignoring any that is sooner than `least`."""
    overlap, rate = stop_gradient(gap)
    speed = root(rate**2 - 2 * acceleration * overlap)
    wait = jnp.inf
    slope = 1.0
    for candidate in (speed, -speed):
        # This form of the roots holds even when the gap does not bend.
        solvable = (speed > 0) & (rate + candidate != 0)
        span = -2 * overlap / jnp.where(solvable, rate + candidate, 1.0)
        sooner = solvable & (span > least) & (span < wait)
        wait, slope = choose(sooner, (span, candidate), (wait, slope))
    # Only the derivative of this time is used. It is the change of the overlap that is predicted
    # there, over its rate.
    moment = time - (gap.overlap + jnp.where(wait < jnp.inf, wait, 0.0) * gap.rate) / slope
    # From far off, stop short of a touch and aim again, for a true landing and impact speed.
    far = (slope > 0) & ((wait > 8 * entry_step) | (jnp.abs(slope - rate) > 0.05 * slope))
    # A step whose length varies must not feel a jump, so one of those is only ever approached.
    length, target = choose(far | jumps, (0.95 * wait, _NEITHER), (wait, jnp.sign(slope)))
    return _Landing(wait, length, moment - stop_gradient(moment), target)


class LandingController(NamedTuple):
    """An integral step-size controller that lands on events, and stops once it is past `end`.

    The control law is that of Hairer, Nørsett and Wanner (1993), doi:10.1007/978-3-540-78862-1.
    """

    jumps: np.ndarray
    """For each gap, whether a force jumps as it closes."""
    next_break: Callable[[Real], Real | None]
    """Gives the first jump or corner of a signal after a time, or None if there never is one."""
    max_step: Real
    min_step: Real
    end: Real
    lookahead: float = 1.0
    """Steps aim at an event once it is within so many, and cover that much less of the way."""

    def begin(self, start: Real = 0.0, step: Real | None = None) -> ControllerState:
        """Choose the first step, unless its length is given."""
        # Steps can grow tenfold each time, so a tiny first one costs less than estimating it.
        step = jnp.maximum(1e-7, 1e3 * self.min_step) if step is None else step
        step = jnp.minimum(step, self.max_step)
        return ControllerState(
            start=jnp.asarray(start),
            end=jnp.asarray(self._limited(start, start + step)),
            jumped=jnp.asarray(False),
            proposed=step,
            entry_step=jnp.asarray(jnp.inf),
            entering=jnp.asarray(False),
            target=jnp.asarray(_NEITHER),
            gap_accelerations=jnp.zeros(len(self.jumps)),
            finite=jnp.asarray(True),
            jammed=jnp.asarray(-1),
            steps=jnp.asarray(0),
            arrived=jnp.asarray(False),
            stalled=jnp.asarray(False),
        )

    def adapt(
        self,
        last: ControllerState,
        before: Gap,
        after: Gap,
        error: Array,
        jammed: Array,
        error_order: Real,
    ) -> ControllerState:
        """Choose the next step. The one that was tried is kept if its error is under 1."""
        step = stop_gradient(last.end - last.start)
        finite = jnp.isfinite(error)
        keep = error < 1
        proposed = _proposed_step(
            step, jnp.where(finite, error, jnp.inf), error_order, last.proposed
        )

        # The steps in flight are far too long for a contact, so a touch starts as the last one did.
        entry_step = jnp.where(keep & last.entering, step, last.entry_step)
        entering = jnp.where(keep, last.target == _TOUCH, last.entering)
        proposed = jnp.where(keep & entering, jnp.minimum(proposed, 1.2 * entry_step), proposed)
        proposed = jnp.minimum(proposed, self.max_step)

        start, jumped = self._next_start(last, keep)
        # A step that lands on no event keeps its length, so its end moves as its start does.
        start_shift = start - stop_gradient(start)
        landing = _Landing(proposed, proposed, start_shift, _NEITHER)
        accelerations = last.gap_accelerations
        if len(accelerations):
            measured = stop_gradient(after.rate - before.rate) / step
            gaps = choose(keep, after, before)
            accelerations = jnp.where(keep & (step > 0), measured, accelerations)
            landing = self._soonest(landing, gaps, accelerations, start, entry_step)
        end = self._limited(start, stop_gradient(start) + landing.length + landing.shift)

        return ControllerState(
            start=start,
            end=jnp.asarray(end),
            jumped=jumped,
            proposed=proposed,
            entry_step=entry_step,
            entering=entering,
            target=jnp.asarray(landing.target),
            gap_accelerations=accelerations,
            finite=finite,
            jammed=jammed,
            steps=last.steps + 1,
            arrived=keep & (last.end > self.end),
            stalled=proposed < self.min_step,
        )

    def _next_start(self, last: ControllerState, keep: Array) -> tuple[Array, Array]:
        """Return when the next step starts, and whether a load has jumped there."""
        start = jnp.where(keep, last.end, last.start)
        upcoming = self.next_break(last.start)
        if upcoming is None:
            return start, last.jumped
        # A step stops just short of a break, and the next starts just beyond it.
        reached = keep & (upcoming - last.end <= self.min_step)
        start = jnp.where(reached, upcoming + self.min_step / 4, start)
        return start, jnp.where(keep, reached, last.jumped)

    def _soonest(
        self, free: _Landing, gaps: Gap, accelerations: Array, start: Real, entry_step: Real
    ) -> _Landing:
        """Return the step to the first gap that opens or closes, or the `free` one if sooner."""
        jumps = self.jumps
        # A crossing sooner than this is the one on which the last step has just landed.
        least = 0.005 * jnp.minimum(free.wait, entry_step)
        crossings = _next_crossing(
            gaps, accelerations, start, least + self.min_step, entry_step, jumps
        )
        is_first = jnp.arange(len(accelerations)) == jnp.argmin(crossings.wait)
        first = jax.tree.map(lambda values: jnp.sum(jnp.where(is_first, values, 0.0)), crossings)
        if self.lookahead != 1:
            first = first._replace(
                wait=first.wait / self.lookahead, length=first.length / self.lookahead
            )
        landing = choose(first.wait < free.wait, first, free)
        if not jumps.any():
            return landing
        # A step that may feel one contact's jump keeps its length, whatever another's asks.
        waits = _next_crossing(gaps, accelerations, start, 0.0, entry_step, jumps).wait
        may_jump = jnp.any(jumps & (waits < 1.02 * landing.length))
        return landing._replace(shift=jnp.where(may_jump, free.shift, landing.shift))

    def _limited(self, start: Real, end: Real) -> Real:
        """Cut a step short at the end of the run, or at the next break in a signal."""
        # A hair beyond the end, so that the last sample is inside a step, and never beyond it.
        end = jnp.minimum(end, jnp.maximum(self.end, start) + self.min_step)
        upcoming = self.next_break(start)
        if upcoming is None:
            return end
        # Stop just short, so that the last stage still sees the load from before the jump.
        return jnp.minimum(end, jnp.maximum(upcoming - self.min_step / 2, start))
