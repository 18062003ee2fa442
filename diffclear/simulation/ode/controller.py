"""`simulate`'s step-size control, as a controller that `diffrax.diffeqsolve` accepts."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, PyTree

from ..._fields import Real
from ..._jax.switches import can_spoil_a_derivative
from ...dynamics.contact_forces import Gap
from ...dynamics.start.roots import frozen
from ...dynamics.system import State, System
from ..adaptive import shortest_step
from ..equations import switches_of, traced_once
from ..method import Rate
from ..stepping import ControllerState, LandingController, choose
from .probes import fastest_mode, inspect_switches, rms, stiffening

_LOOKAHEAD = 2.5
"""An impact speed relaxes at four times the rate at which its gap closes. A step that went further
towards the touch would be unstable, which spoils the derivatives long before the motion."""

_CALM = 1e-3
"""A step with less than this share of the tolerance shows nothing of how a disturbance fares."""
_LONGEST_TURN = 0.5
"""The next is then held to this many radians of the fastest mode, for the derivatives' sake."""

_MOST_STIFFENING = 0.1
"""How many more radians the fastest mode may turn in a step at one end's rate than the other's."""

_TOGETHER = 0.01
"""Two touches within this share of a step are one event, and the steps move with only one."""

_USE_SIMULATE = "Pass your diffrax solver to simulate as Solver(method=...), which gets them right."
_COINCIDENT = f"derivatives are refused, since two contacts close at once. {_USE_SIMULATE}"
_OWN_JUMP = f"derivatives are refused, since the run crosses a jump in your code. {_USE_SIMULATE}"
_BACKWARDS = "t1: must be after t0, since contacts and loads cannot be followed backwards."


class EventFunctions(eqx.Module):
    """What the controller needs of a mechanism, as functions that are pytrees."""

    rate: Rate
    """The system's own rate, without what the term adds."""
    gaps: Callable[[Array, State], Gap]
    next_break: Callable[[Array], Array | None]
    inspect: Callable[[Array, Array, State, State], tuple[State, Array]] | None
    """Gives a step's missed error and whether it jumped, if the user's code has switches."""
    levels: Callable[[Array, State], Array] | None
    """Gives the levels of those switches."""
    gap_count: int = eqx.field(static=True)

    @classmethod
    def of(cls, system: System, rate: Rate) -> Self:
        """Trace the functions of a system, whose `rate` is that of the term."""
        time = jnp.zeros(())
        state = jnp.zeros(system.layout.size)
        inspect = None
        levels = None
        switches = switches_of(system, system.rate, can_spoil_a_derivative)
        if switches is not None:
            inspection = partial(inspect_switches, switches, jax.jit(rate))
            inspect = _converted(inspection, time, time, state, state)
            levels = _converted(switches.levels, time, state)
        gaps = _converted(system.gaps, time, state)
        next_break = _converted(system.next_break, time)
        physical_rate = _converted(traced_once(system, System.rate, time, state), time, state)
        return cls(physical_rate, gaps, next_break, inspect, levels, system.gap_count)


def _converted(function: Callable, *example: Array) -> Callable:
    """Return a function as a pytree, whose leaves are the arrays that it closes over."""
    # equinox leaves a function alone unless it is a closure.
    return eqx.filter_closure_convert(lambda *arguments: function(*arguments), *example)


class _State(NamedTuple):
    """What the controller carries from step to step."""

    control: ControllerState
    gaps: Gap
    min_step: Array
    touches: Array
    """The time at which each gap last closed."""
    mode: State | None
    """An estimate of the fastest mode. It is None for an implicit solver, which damps that."""


class OdeController(diffrax.AbstractAdaptiveStepSizeController):
    """The controller that `Ode.controller` returns."""

    rtol: Real
    atol: PyTree[Real]
    events: EventFunctions
    select: Callable[[PyTree], State] = eqx.field(static=True)
    norm: Callable[[PyTree], Real] = eqx.field(default=rms, static=True)
    direction: Real = 1

    def wrap(self, direction: Real) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        return eqx.tree_at(lambda controller: controller.direction, self, direction)

    def init(  # pyright: ignore[reportIncompatibleMethodOverride]
        self,
        terms: PyTree[diffrax.AbstractTerm],
        t0: Array,
        t1: Array,
        y0: PyTree[Array],
        dt0: Array | None,
        args: PyTree,
        func: Callable,
        error_order: Real | None,
    ) -> tuple[Array, _State]:
        min_step = jnp.asarray(shortest_step(t0, t1[None]))
        events = self.events
        if events.gap_count or events.inspect is not None or events.next_break(t0) is not None:
            min_step = eqx.error_if(min_step, (self.direction < 0) & (t0 < t1), _BACKWARDS)
        control = self._landing(min_step).begin(t0, dt0)
        state = self.select(y0)
        touches = jnp.full(events.gap_count, -jnp.inf)
        # diffrax does not name the solver to a controller, but `func` is one of its bound methods.
        is_implicit = isinstance(getattr(func, "__self__", None), diffrax.AbstractImplicitSolver)
        mode = None if is_implicit else jnp.zeros_like(state)
        return control.end, _State(control, events.gaps(t0, state), min_step, touches, mode)

    def adapt_step_size(  # pyright: ignore[reportIncompatibleMethodOverride]
        self,
        t0: Array,
        t1: Array,
        y0: PyTree[Array],
        y1_candidate: PyTree[Array],
        args: PyTree,
        y_error: PyTree[Array] | None,
        error_order: Real,
        controller_state: _State,
    ) -> tuple[Array, Array, Array, Array, _State, diffrax.RESULTS]:
        if y_error is None:
            raise ValueError("ode.controller needs a solver with an error estimate, as Tsit5 has.")
        last = controller_state
        events = self.events
        before = self.select(y0)
        after = self.select(y1_candidate)
        jumped = None
        if events.inspect is not None:
            inspect, step = frozen((events.inspect, (t0, t1, before, after)))
            missed, jumped = inspect(*step)
            y_error = eqx.tree_at(self.select, y_error, replace_fn=lambda e: jnp.abs(e) + missed)
        error = self._error(*stop_gradient((y0, y1_candidate, y_error)))
        landing = self._landing(last.min_step)
        mode = last.mode
        if mode is not None:
            frequency, mode = fastest_mode(*frozen((events.rate, t0, before, mode)))
            longest = jnp.maximum(_LONGEST_TURN / frequency, 2 * last.min_step)
            landing = landing._replace(max_step=jnp.where(error < _CALM, longest, jnp.inf))
            if events.inspect is not None:
                step = frozen((events.rate, t0, t1, before, after, mode, frequency))
                turn = stiffening(*step)
                error = jnp.maximum(error, (turn / _MOST_STIFFENING) ** error_order)
        keep = error < 1

        gaps = events.gaps(t1, after)
        # diffrax may have cut the step short, at the end of the solve.
        tried = last.control._replace(start=t0, end=t1)
        control = landing.adapt(tried, last.gaps, gaps, error, tried.jammed, error_order)
        end = control.end
        touches, coincide = _touches(last, stop_gradient(gaps), keep, *stop_gradient((t0, t1)))
        # The checks are added to the step's end as zeros, so that a derivative has to pass through
        # them.
        if len(touches) > 1:
            end += _zero_unless_differentiated(_COINCIDENT, gaps.overlap, coincide)
        if events.levels is not None and jumped is not None:
            end += _zero_unless_differentiated(_OWN_JUMP, events.levels(t0, before), keep & jumped)
        state = _State(control, choose(keep, gaps, last.gaps), last.min_step, touches, mode)
        results = diffrax.RESULTS
        result = results.where(control.stalled, results.dt_min_reached, results.successful)
        return keep, control.start, end, control.jumped, state, result

    def _landing(self, min_step: Array) -> LandingController:
        def next_break(time: Real) -> Array | None:
            return self.events.next_break(jnp.asarray(time, dtype=float))

        # The term's gain for impact speeds is singular at a touch, so each is treated as a jump.
        jumps = np.ones(self.events.gap_count, bool)
        return LandingController(jumps, next_break, jnp.inf, min_step, jnp.inf, _LOOKAHEAD)

    def _error(self, y0: PyTree[Array], y1: PyTree[Array], y_error: PyTree[Array]) -> Array:
        """Return the step's error as a multiple of the tolerance."""
        rtol, atol = stop_gradient((self.rtol, self.atol))

        def scaled(atol: Real, *parts: PyTree[Array]) -> PyTree[Array]:
            return jax.tree.map(
                lambda a, b, error: error / (atol + rtol * jnp.maximum(jnp.abs(a), jnp.abs(b))),
                *parts,
            )

        return jnp.asarray(self.norm(jax.tree.map(scaled, atol, y0, y1, y_error)))


def _touches(last: _State, gaps: Gap, keep: Array, t0: Array, t1: Array) -> tuple[Array, Array]:
    """Return when each gap last closed, and whether one has just closed together with another."""
    before = stop_gradient(last.gaps.overlap)
    closes = keep & (before <= 0) & (gaps.overlap > 0)
    share = before / jnp.where(closes, before - gaps.overlap, 1.0)
    touches = jnp.where(closes, t0 + share * (t1 - t0), last.touches)
    is_near = jnp.abs(touches[:, None] - touches[None, :]) < _TOGETHER * (t1 - t0)
    return touches, jnp.any(closes & (jnp.sum(is_near, axis=1) > 1))


def _zero_unless_differentiated(message: str, values: Real, condition: Array) -> Array:
    """Return zero. If the `values` are differentiated while `condition` holds, raise an error."""

    @jax.custom_jvp
    def zero(values: Real, condition: Array) -> Array:
        return jnp.zeros(())

    @zero.defjvp
    def checked(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
        # The tangent needs the check, since a reverse pass drops values that it does not use.
        checked_zero = eqx.error_if(jnp.zeros(()), primals[1], message)
        return jnp.zeros(()), checked_zero * jnp.sum(tangents[0])

    return zero(values, condition)
