"""Corrections to the end of each step: for loops, jumps, impact speeds and jams."""

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from .._fields import Real
from ..dynamics.contact_forces import Gap
from ..dynamics.system import State
from ..laws.smooth import root
from .equations import Equations
from .stepping import ControllerState


def with_closed_loops(
    equations: Equations, time: Real, state: State, error: State, most_open: Real
) -> tuple[State, State]:
    """Project a step's end on to the loops, and return it with the step's error.

    The error is huge if the step had opened a loop by more than `most_open`, so that it is refused.
    """
    if not equations.system.loops:
        return state, error
    state, opening = equations.closed(time, state)
    return state, jnp.where(opening > most_open, 1e100, 0.0) + error


def with_saltation(
    equations: Equations, time: Real, before: Gap, y0: State, y1: State, error: State
) -> tuple[State, State]:
    """Return a step's end and error, with the derivative of a contact force that jumps in it.

    The steps move with one jump, which accounts for that one. They cannot move with a second that
    comes at the same moment, so its impulse is added to the tangents. No value changes. This is the
    saltation term of Kong, Payne, Zhu and Johnson (2024), arXiv:2306.06862.
    """
    crossed = (before.overlap > 0) != (equations.gaps(time, y1).overlap > 0)
    crossed &= equations.system.jumps & (before.rate != 0)
    speeds = stop_gradient(jnp.where(crossed, jnp.abs(before.rate), jnp.inf))
    # These are zero, with the derivative of how much sooner each gap is crossed.
    advances = (before.overlap - stop_gradient(before.overlap)) / speeds
    # A method's estimate can miss most of a jump, so all the tangents' change counts as error.
    change = jnp.where(jnp.any(crossed), y1 - y0, 0.0)
    error += change - stop_gradient(change)
    return y1 + equations.impulse(*stop_gradient((time, y1)), jnp.asarray(advances)), error


def with_impact_speeds(
    equations: Equations, t0: Real, t1: Real, before: Gap, after: Gap, y1: State
) -> State:
    """Return a step's end with its impact speeds latched, and spent deflections erased.

    In free flight, each impact speed becomes that at which the contact will next touch.
    """
    acceleration = (after.rate - before.rate) / jnp.where(t1 > t0, t1 - t0, 1.0)
    at_touch = root(after.rate**2 - 2 * acceleration * after.overlap)
    # A step aimed at the touch may end just past it, and still counts as flight.
    in_flight = after.overlap < 0.1 * jnp.maximum(-before.overlap, 0.0)
    # The state vector ends with the deflections, the jams and the impact speeds, in that order.
    tail = jnp.where(in_flight, at_touch, y1[len(y1) - equations.system.gap_count :])
    if equations.system.has_deflections:
        tail = jnp.concatenate([equations.kept_deflections(t1, y1), tail])
    return jnp.concatenate([y1[: len(y1) - len(tail)], tail])


def with_jams(
    equations: Equations, last: ControllerState, error: Array, change: State, y_error: State
) -> tuple[Array, Array]:
    """Return the step's error, made huge if a joint jammed in it, and that joint's index."""
    if not equations.system.jammable:
        return error, last.jammed

    def jams(change: State) -> Array:
        _, auxiliary = equations.system.unpack(stop_gradient(change))
        return jnp.abs(jnp.array(auxiliary.jams))

    jam_times = jams(change) + jams(y_error)
    step = stop_gradient(last.end - last.start)
    blocked = (jnp.max(jam_times) > 1e-6 * step) & jnp.isfinite(error)
    error = jnp.where(blocked, 1e100, error)
    # The blame outlasts a kept step, since the steps then shrink towards the jam until they stall.
    unblocked = jnp.where(error < 1, last.jammed, -1)
    return error, jnp.where(blocked, jnp.argmax(jam_times), unblocked)
