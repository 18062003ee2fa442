"""The derivatives of the times of events: impacts, reversals of slip, and a user's jumps.

The step in which a contact closes is a whole number, which has no derivative. So before that step
the state and the clock are both moved along the motion, by a time that is zero and has the
derivative of the event's. The later steps then move with the event, as the smooth solver's do.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array

from ..._fields import Real
from ..._jax.switches import Switches
from ..crossings import Passage
from ..method import StepInterpolant
from .projection import TOUCHING

_SHORTEST_FLIGHT = 4
"""A gap that closes within so many steps of opening is in lasting contact, and has no impact."""

_SLIDING = 1e-6
"""A slip (m/s) that is more than the iteration can leave in surfaces that stick."""

_SETTLING = 4
"""The steps after which a slip that was about to stop has either stuck or reversed."""

_AGREEMENT = 1e-2
"""Events move together if their times' derivatives agree to this share."""
_NEGLIGIBLE = 1e-9
"""They also do if those differ by less than this (s)."""

_CONFLICT = (
    'solver.method: "moreau" cannot differentiate this run. Two impacts, jumps or reversals come '
    "within a step or two of each other and the variables move them apart, or friction breaks away "
    'from a static level. Differentiate the smooth model, with method = "auto".'
)


class _Stops(NamedTuple):
    """What is known of each direction of slip."""

    senses: Array
    """The sign with which it slides, or last slid if it has yet to stop. Otherwise zero."""
    stopped_from: Array
    """The sign that it had before it last stopped."""
    ages: Array
    """The steps since then."""
    lags: Array
    """Zero, with the part of that stop's delay which the steps did not follow."""
    is_held: Array
    """Whether a static level above the sliding one holds it."""


class EventState(NamedTuple):
    """What the steps so far have shown of the events."""

    flights: Array
    """For how many steps each gap has been open."""
    outcomes: Array
    """The outcomes of the switches in the last step."""
    stops: _Stops
    had_event: Array
    calm: Array
    """The steps since an event or a break. The last shows the motion's rate only if it was calm."""
    conflict: Array
    """Zero, with a derivative that is not if the steps could not follow an event."""


class Events(NamedTuple):
    """The moments at which a system's velocities or forces jump.

    Attributes:
        overlaps: Gives the penetration of each contact, at a time and a state.
        slips: Gives the speed in each direction of friction, likewise.
        is_held: Says which of those are at rest in a state, under a level that drops as they slip.
        drifted: Moves a state on for some time at constant velocities, as half of a step does.
        switches: Those of the user's forces, if they have any.
    """

    overlaps: Callable[[Real, Array], Array]
    slips: Callable[[Real, Array], Array]
    is_held: Callable[[Array], Array]
    drifted: Callable[[Array, Real], Array]
    switches: Switches | None

    def begin(self, time: Real, state: Array) -> EventState | None:
        """Return the state at the start, or None if there can be no events."""
        time, state = stop_gradient((time, state))
        if not self._levels(time, state).size:
            return None
        flights = jnp.where(self.overlaps(time, state) > -TOUCHING, 0, _SHORTEST_FLIGHT)
        outcomes = jnp.zeros(0) if self.switches is None else self.switches.outcomes(time, state)
        zeros = jnp.zeros_like(self.slips(time, state))
        stops = _Stops(zeros, zeros, zeros.astype(int), zeros, zeros.astype(bool))
        return EventState(flights, outcomes, stops, jnp.array(False), jnp.array(0), jnp.zeros(()))

    def next_switch(self, time: Real, state: Array, horizon: Real) -> Real:
        """Return how long after `time` the clock turns a switch, or infinity beyond `horizon`."""
        assert self.switches is not None
        time, state = stop_gradient((time, state))
        held = StepInterpolant(lambda share: state, 0.0, horizon)
        passage = Passage(self.switches, held, time, self.switches.outcomes(time, state))
        share, _ = passage.fold(lambda _, crossing: crossing.right, jnp.array(jnp.inf), most=1)
        return share * horizon

    def delay(
        self, last: EventState, time: Real, state: Array, rate: Array, step: Real, is_cut: Array
    ) -> tuple[Real, EventState]:
        """Return a zero with the derivative of the time of any event in the coming step.

        `rate` is that of the state in the last step. A step that `is_cut` short by a break has to
        end there, so it cannot move with an event as well.
        """
        # Each event has a level, which crosses zero at it: the overlaps, the switches, and the
        # slips.
        levels = self._levels(time, state)
        point, direction = stop_gradient(((time, state), (jnp.ones(()), rate)))
        values, speeds = stop_gradient(jax.jvp(self._levels, point, direction))
        first_slip = len(levels) - len(last.stops.senses)
        slips = values[first_slip:]

        # Find the events of the coming step. Like the step itself, this looks at its middle.
        middle = stop_gradient((time + step / 2, self.drifted(state, step / 2)))
        is_closed = self.overlaps(*middle) > -TOUCHING
        outcomes, turns = self._turns(last.outcomes, *middle)
        senses = jnp.where(jnp.abs(slips) > _SLIDING, jnp.sign(slips), last.stops.senses)
        senses = jnp.where(last.had_event, 0.0, senses)
        slowing = -senses * speeds[first_slip:] * stop_gradient(step)
        stops = (senses * slips < 1.5 * slowing) & (slowing > 1e-6 * _SLIDING)
        impacts = is_closed & (last.flights >= _SHORTEST_FLIGHT)
        happens = jnp.concatenate([impacts, turns, stops]) & (speeds != 0)

        # A level that the variables raise brings its event forward by the rise over its speed. The
        # step follows the first event, and the others lag behind it by the difference.
        rises = levels - stop_gradient(levels)
        delays = jnp.where(happens, -rises, 0.0) / jnp.where(happens, speeds, 1.0)
        delay = jnp.where((last.calm == 0) | is_cut, 0.0, delays[jnp.argmax(happens)])
        lags = jnp.where(happens, delays - delay, 0.0)

        # Surfaces that stick forget when they did, so their lag matters only if they reverse.
        before = last.stops
        reversed_ = (before.ages == _SETTLING) & (before.stopped_from * slips < -1e-3 * _SLIDING)
        is_held = self.is_held(stop_gradient(state))
        breaks_away = before.is_held & ~is_held & (last.calm > _SETTLING)
        missed = [
            lags[:first_slip],
            jnp.where(reversed_, before.lags, 0.0),
            jnp.where(breaks_away, rises[first_slip:] / stop_gradient(step), 0.0),
        ]
        after = _Stops(
            senses=jnp.where(stops, 0.0, senses),
            stopped_from=jnp.where(stops, senses, before.stopped_from),
            ages=jnp.where(stops, 1, before.ages + 1),
            lags=jnp.where(stops, lags[first_slip:], before.lags),
            is_held=is_held,
        )
        had_event = jnp.any(happens)
        return _exactly_zero(delay), EventState(
            flights=jnp.where(is_closed, 0, last.flights + 1),
            outcomes=outcomes,
            stops=after,
            had_event=had_event,
            calm=jnp.where(had_event | is_cut, 0, last.calm + 1),
            conflict=last.conflict + _disagreement(jnp.concatenate(missed), time + delay),
        )

    def _turns(self, before: Array, time: Real, state: Array) -> tuple[Array, Array]:
        """Return the outcomes of the switches, and which have jumped since they were `before`."""
        switches = self.switches
        if switches is None:
            return before, before.astype(bool)
        outcomes = switches.outcomes(time, state)
        # A switch that turns only because an earlier one did has no time of its own.
        _, unaided = switches.holding(time, state, jnp.asarray(switches.jumps), before)
        return outcomes, (outcomes != before) & (unaided != before) & switches.jumps

    def _levels(self, time: Real, state: Array) -> Array:
        of_switches = np.zeros(0) if self.switches is None else self.switches.levels(time, state)
        return jnp.concatenate([self.overlaps(time, state), of_switches, self.slips(time, state)])


@jax.custom_jvp
def _exactly_zero(delay: Array) -> Array:
    """Return a delay as a constant, so that a run which is not differentiated drops its work."""
    return jnp.zeros(())


_exactly_zero.defjvp(lambda primals, tangents: (jnp.zeros(()), tangents[0]))


@jax.custom_jvp
def _disagreement(delays: Array, time: Real) -> Array:
    """Return a zero whose derivative is positive if any of the `delays` has one that matters."""
    return jnp.zeros(())


@_disagreement.defjvp
def _compare_tangents(
    primals: tuple[Array, Real], tangents: tuple[Array, Real]
) -> tuple[Array, Array]:
    # This is not linear, which is safe since fixed steps are only ever differentiated forwards.
    delays, time = tangents
    excess = jnp.max(jnp.abs(delays)) - _AGREEMENT * jnp.abs(time) - _NEGLIGIBLE
    return jnp.zeros(()), jnp.maximum(excess, 0.0)


@jax.custom_jvp
def unless_in_conflict(values: Array, conflict: Array) -> Array:
    """Return `values`. To differentiate them is an error if the events were in conflict."""
    return values


@unless_in_conflict.defjvp
def _refuse_conflict(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    changes, conflict = tangents
    return primals[0], eqx.error_if(changes, conflict > 0, _CONFLICT)
