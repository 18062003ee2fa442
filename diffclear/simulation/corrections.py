"""After each step, loops are closed, impact speeds latched and spent deflections forgotten."""

import jax.numpy as jnp
from jax.lax import stop_gradient

from .._fields import Real
from ..dynamics.system import State
from ..laws.smooth import root
from .equations import Equations


def corrected(
    equations: Equations, t0: Real, t1: Real, y0: State, y1: State, error: State, most_open: Real
) -> tuple[State, State]:
    """A step's end and its error, which is huge if it opened a loop by more than `most_open`."""
    if equations.system.loops:
        y1, opening = equations.closed(t1, y1)
        error = jnp.where(opening > most_open, 1e100, 0.0) + error
    return _latched(equations, t0, t1, y0, y1), error


def with_saltation(
    equations: Equations, t0: Real, t1: Real, y0: State, y1: State, error: State
) -> tuple[State, State]:
    """A step's end and its error, with the derivative of a contact force that jumps within it.

    The steps move with one jump, which accounts for that one. They cannot move with a second that
    comes at the same moment, so its impulse is added to the tangents. No value changes.
    """
    system = equations.system
    leads, any_crossed = [], False
    for before, after, jumps in zip(
        equations.gaps(t0, y0), equations.gaps(t1, y1), system.jumps, strict=True
    ):
        crossed = jumps & ((before.overlap > 0) != (after.overlap > 0)) & (before.rate != 0)
        speed = stop_gradient(jnp.where(crossed, jnp.abs(before.rate), jnp.inf))
        leads.append((before.overlap - stop_gradient(before.overlap)) / speed)
        any_crossed |= crossed
    # A method's estimate can miss most of a jump, so all the tangents' change counts as error.
    change = jnp.where(any_crossed, y1 - y0, 0.0)
    error += change - stop_gradient(change)
    return y1 + equations.impulse(*stop_gradient((t1, y1)), leads), error


def _latched(equations: Equations, t0: Real, t1: Real, y0: State, y1: State) -> State:
    """In free flight, each impact speed becomes that at which the contact will next touch."""
    first = len(y1) - equations.system.gap_count
    duration = jnp.where(t1 > t0, t1 - t0, 1.0)
    speeds = []
    for before, after, held in zip(
        equations.gaps(t0, y0), equations.gaps(t1, y1), y1[first:], strict=True
    ):
        bend = (after.rate - before.rate) / duration
        at_touch = root(after.rate**2 - 2 * bend * after.overlap)
        # A step aimed at the touch may end just past it, and still counts as flight.
        in_flight = after.overlap < 0.1 * jnp.maximum(-before.overlap, 0.0)
        speeds.append(jnp.where(in_flight, at_touch, held))
    if equations.system.has_deflections:
        speeds = [*equations.kept_deflections(t1, y1), *equations.system.blank.jams, *speeds]
    tail = jnp.array(speeds)
    return jnp.concatenate([y1[: len(y1) - len(tail)], tail])
