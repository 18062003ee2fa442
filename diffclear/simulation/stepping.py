"""Step-size control that ends steps where contacts open and close, and where loads jump.

Landing there saves rejected steps, but the main gain is in the derivatives. A contact force has
an infinite curvature at first touch. If the steps stay put while a parameter moves the impact
across them, the solver's small error varies so fast that its derivative swamps the true one.
Here the time of each landing is differentiated, so the steps move with the impact, and the
derivatives are about as accurate as the motion.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State
from ..dynamics.touching import Gap
from ..laws.smooth import root
from .equations import Equations

_Tree = TypeVar("_Tree")

_TOUCH, _RELEASE, _NEITHER = 1.0, -1.0, 0.0


class Memory(NamedTuple):
    wanted: Array
    """The step that the error estimate asked for, before it was cut short."""
    entry: Array
    """The last step that was accepted straight after a touch."""
    entering: Array
    """Whether the step being tried starts at a touch."""
    aim: Array
    """What the step being tried should end on."""
    bends: Array
    """The second derivative of each gap over the last accepted step."""
    finite: Array
    """Whether the last step's error was a number."""
    jammed: Array
    """The index of the joint that jammed in the last refused step, or -1."""
    time: Array
    """How far the solve has got."""
    steps: Array


class _Landing(NamedTuple):
    """A step that ends on an event. `shift` is zero, and has the derivative of the event's time."""

    wait: Real
    length: Real
    shift: Real
    aim: Real


def _rms(error: State) -> Array:
    return jnp.sqrt(jnp.sum(error**2) / max(len(error), 1))


def _choose(condition: Array, if_true: _Tree, if_false: _Tree) -> _Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def _next_crossing(
    gap: Gap, bend: Real, time: Real, least: Real, entry: Real, jumps: bool
) -> _Landing:
    """The step to a gap's next zero on a parabola, ignoring any that is less than `least` away."""
    overlap, rate = stop_gradient(gap)
    speed = root(rate**2 - 2 * bend * overlap)
    wait, slope = jnp.inf, 1.0
    for candidate in (speed, -speed):
        # This form of the roots holds even when the gap does not bend.
        solvable = (speed > 0) & (rate + candidate != 0)
        span = -2 * overlap / jnp.where(solvable, rate + candidate, 1.0)
        sooner = solvable & (span > least) & (span < wait)
        wait, slope = _choose(sooner, (span, candidate), (wait, slope))
    moment = time - (gap.overlap + jnp.where(wait < jnp.inf, wait, 0.0) * gap.rate) / slope
    # From far off, stop short of a touch and aim again, for a true landing and impact speed.
    far = (slope > 0) & ((wait > 8 * entry) | (jnp.abs(slope - rate) > 0.05 * slope))
    # A step whose length varies must not feel a jump, so one of those is only ever approached.
    length, aim = _choose(far | jumps, (0.95 * wait, _NEITHER), (wait, jnp.sign(slope)))
    return _Landing(wait, length, moment - stop_gradient(moment), aim)


class LandingController(diffrax.AbstractAdaptiveStepSizeController):
    """An integral controller that lands on events, and ends the solve as an event at `end`."""

    equations: Equations = eqx.field(static=True)
    rtol: Real
    atol: Real
    max_step: Real
    min_step: Real
    end: Real
    budget: Real
    """A limit on the steps that, unlike diffrax's, can be traced."""
    norm: Callable[[State], Array] = _rms

    def wrap(self, direction: Any) -> "LandingController":
        return self

    def init(
        self,
        terms: Any,
        t0: Real,
        t1: Real,
        y0: State,
        dt0: Any,
        args: Any,
        func: Any,
        error_order: Any,
    ) -> tuple[Real, Memory]:
        # Steps can grow tenfold each time, so a tiny first one costs less than estimating it.
        step = jnp.minimum(jnp.maximum(1e-7, 1e3 * self.min_step), self.max_step)
        bends = jnp.zeros(self.equations.system.gap_count)
        fields = (step, jnp.inf, False, _NEITHER, bends, True, -1, t0, 0)
        memory = Memory(*map(jnp.asarray, fields))
        return self._limited(t0, t0 + step), memory

    def adapt_step_size(
        self,
        t0: Real,
        t1: Real,
        y0: State,
        y1_candidate: State,
        args: Any,
        y_error: Any,
        error_order: Any,
        controller_state: Memory,
    ) -> Any:
        memory, y1 = controller_state, y1_candidate
        step = stop_gradient(t1 - t0)
        size = jnp.maximum(jnp.abs(y0), jnp.abs(y1))
        scale = self.atol * self.equations.error_scale(y0) + self.rtol * size
        error = stop_gradient(self.norm(y_error / scale))
        jammed = memory.jammed
        if self.equations.system.jammable:
            spells = self._jams(y1 - y0) + self._jams(y_error)
            blocked = (jnp.max(spells) > 1e-6 * step) & jnp.isfinite(error)
            error = jnp.where(blocked, 1e100, error)
            jammed = jnp.where(blocked, jnp.argmax(spells), jnp.where(error < 1, jammed, -1))
        finite, keep = jnp.isfinite(error), error < 1

        factor = 0.8 * jnp.where(finite, error, jnp.inf) ** (-1 / error_order)
        wanted = step * jnp.clip(factor, 0.2, 10.0)
        # An easy step that was cut short says nothing against the one that was wanted.
        cut_short = (factor > 1) & (step < 0.99 * memory.wanted)
        wanted = jnp.where(cut_short, jnp.maximum(wanted, memory.wanted), wanted)
        entry = jnp.where(keep & memory.entering, step, memory.entry)
        entering = jnp.where(keep, memory.aim == _TOUCH, memory.entering)
        wanted = jnp.where(keep & entering, jnp.minimum(wanted, 1.2 * entry), wanted)
        wanted = jnp.minimum(wanted, self.max_step)

        start, jumped = jnp.where(keep, t1, t0), False
        upcoming = self.equations.next_break(t0)
        if upcoming is not None:
            jumped = keep & (upcoming - t1 <= self.min_step)
            start = jnp.where(jumped, upcoming + self.min_step / 4, start)

        landing = _Landing(wanted, wanted, start - stop_gradient(start), _NEITHER)
        least = 0.005 * jnp.minimum(wanted, entry) + self.min_step
        bends = []
        for before, after, bend, jumps in zip(
            self.equations.gaps(t0, y0),
            self.equations.gaps(t1, y1),
            memory.bends,
            self.equations.system.jumps,
            strict=True,
        ):
            bend = jnp.where(
                keep & (step > 0), stop_gradient(after.rate - before.rate) / step, bend
            )
            crossing = _next_crossing(
                _choose(keep, after, before), bend, start, least, entry, jumps
            )
            landing = _choose(crossing.wait < landing.wait, crossing, landing)
            bends.append(bend)
        end = self._limited(start, stop_gradient(start) + landing.length + landing.shift)

        results = diffrax.RESULTS
        result = results.where(keep & (t1 > self.end), results.event_occurred, results.successful)
        result = results.where(memory.steps > self.budget, results.max_steps_reached, result)
        result = results.where(wanted < self.min_step, results.dt_min_reached, result)
        aim, reached = jnp.asarray(landing.aim), stop_gradient(start)
        progress = (finite, jammed, reached, memory.steps + 1)
        memory = Memory(wanted, entry, entering, aim, jnp.array(bends), *progress)
        return keep, start, end, jumped, memory, result

    def _jams(self, change: State) -> Array:
        return jnp.abs(jnp.array(self.equations.system.unpack(stop_gradient(change))[1].jams))

    def _limited(self, start: Real, end: Real) -> Real:
        # A hair beyond the end, so that the last sample is inside a step, and never beyond it.
        end = jnp.minimum(end, jnp.maximum(self.end, start) + self.min_step)
        upcoming = self.equations.next_break(start)
        if upcoming is None:
            return end
        # Stop just short, so that the last stage still sees the load from before the jump.
        return jnp.minimum(end, jnp.maximum(upcoming - self.min_step / 2, start))
