"""The derivatives of the times of impacts, and of jumps in a user's forces, between fixed steps.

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
from ..crossings import Passage
from ..method import StepInterpolant
from ..switches import Switches
from .projection import TOUCHING

_SHORTEST_FLIGHT = 4
"""A gap that closes within so many steps of opening is in lasting contact, and has no impact."""

_AGREEMENT, _NEGLIGIBLE = 1e-2, 1e-9
"""Events move together if their times' derivatives agree to this share, or to this much (s)."""

_CONFLICT = (
    'solver.method: "moreau" cannot differentiate this run. Two impacts, jumps or switches come '
    "within a step or two of each other, and the variables move them apart. Shorten solver.step if "
    'they do not coincide, or differentiate the smooth model, with method = "auto".'
)


class EventState(NamedTuple):
    """What the steps so far have shown of the events."""

    flights: Array
    """For how many steps each gap has been open."""
    outcomes: Array
    """The outcomes of the switches in the last step."""
    is_disturbed: Array
    """Whether the last step had an event or a break, so that it does not show the motion's rate."""
    conflict: Array
    """Zero, with a derivative that is not if two events could not both be followed."""


class Events(NamedTuple):
    """The impacts of a system, and the jumps in its user's forces.

    Attributes:
        overlaps: Gives the penetration of each contact, at a time and a state.
        drifted: Moves a state on for some time at constant velocities, as half of a step does.
        switches: Those of the user's forces, if they have any.
    """

    overlaps: Callable[[Real, Array], Array]
    drifted: Callable[[Array, Real], Array]
    switches: Switches | None

    def begin(self, time: Real, state: Array) -> EventState:
        is_open = self.overlaps(time, state) <= -TOUCHING
        outcomes = jnp.zeros(0) if self.switches is None else self.switches.outcomes(time, state)
        flights = jnp.where(is_open, _SHORTEST_FLIGHT, 0)
        return EventState(flights, stop_gradient(outcomes), jnp.array(False), jnp.zeros(()))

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
        middle = stop_gradient((time + step / 2, self.drifted(state, step / 2)))
        is_closed = self.overlaps(*middle) > -TOUCHING
        happens = is_closed & (last.flights >= _SHORTEST_FLIGHT)
        outcomes = last.outcomes
        if (switches := self.switches) is not None:
            outcomes = switches.outcomes(*middle)
            # A switch that turns only because an earlier one did has no time of its own.
            _, unaided = switches.holding(*middle, jnp.asarray(switches.jumps), last.outcomes)
            turns = switches.jumps & (outcomes != last.outcomes) & (unaided != last.outcomes)
            happens = jnp.concatenate([happens, turns])

        levels = self._levels(time, state)
        point, direction = stop_gradient(((time, state), (jnp.ones(()), rate)))
        speeds = jax.jvp(self._levels, point, direction)[1]
        happens &= speeds != 0
        delays = jnp.where(happens, stop_gradient(levels) - levels, 0.0)
        delays /= jnp.where(happens, speeds, 1.0)
        delay = jnp.where(last.is_disturbed | is_cut, 0.0, delays[jnp.argmax(happens)])
        conflict = _disagreement(jnp.where(happens, delays - delay, 0.0), time + delay)
        flights = jnp.where(is_closed, 0, last.flights + 1)
        is_disturbed = jnp.any(happens) | is_cut
        return delay, EventState(flights, outcomes, is_disturbed, last.conflict + conflict)

    def _levels(self, time: Real, state: Array) -> Array:
        of_switches = np.zeros(0) if self.switches is None else self.switches.levels(time, state)
        return jnp.concatenate([self.overlaps(time, state), of_switches])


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
