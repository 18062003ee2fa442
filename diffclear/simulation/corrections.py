"""After each step, loops are closed, impact speeds latched and spent deflections forgotten."""

import jax.numpy as jnp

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
