"""The largest values that a run reaches, between its samples as well as at them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State


class Peaks(NamedTuple):
    """The `highest` values so far, and whether the `latest` can stand for a step's start."""

    highest: Array
    latest: Array
    """The values at the end of the last step."""
    begun: Array


class _Search(NamedTuple):
    """The state of the search for the peaks within one step."""

    turn: Array
    """Turns 0, 1 and 2 read the step's start, middle and end. Later ones read a vertex."""
    place: Array
    """Where to read next, from -1 at the step's start to 1 at its end."""
    time: Array
    state: State
    highest: Array
    start: Array
    middle: Array
    end: Array
    waiting: Array
    """Whether each entry needs another reading."""


class PeakWatcher(NamedTuple):
    """Finds the maximum of each entry of `read(time, state)` from time `first` to `last`.

    It reads the middle and the end of each step, and then wherever a parabola promises a record.
    So every peak is a value that the run did reach.
    """

    read: Callable[[Real, State], Array]
    first: Real
    last: Real
    jumps: bool
    """Whether a step may begin with values other than those with which the last one ended."""

    def begin(self, time: Real, state: State) -> Peaks:
        nothing = jnp.zeros(jax.eval_shape(self.read, time, state).shape)
        return Peaks(nothing, nothing, jnp.array(False))

    def see(
        self, seen: Peaks, t0: Real, t1: Real, path: Callable[[Real], State], kept: Array
    ) -> Peaks:
        t0 = jnp.maximum(t0, self.first)
        t1 = jnp.minimum(t1, self.last)
        counts = kept & (t1 >= t0)

        def moment(place: Array) -> tuple[Array, Array, State]:
            time = (t0 + t1) / 2 + place * (t1 - t0) / 2
            return place, time, path(time)

        # One loop makes every reading, so that the dynamics are compiled only once more. It carries
        # the state, since XLA can take for ever to compile them if they are fused with the path.
        def take_reading(search: _Search) -> _Search:
            turn = search.turn
            values = self.read(search.time, search.state)
            highest = jnp.maximum(search.highest, values)
            start = jnp.where(turn == 0, values, search.start)
            middle = jnp.where(turn == 1, values, search.middle)
            end = jnp.where(turn == 2, values, search.end)
            places, heights = _vertices(start, middle, end)
            # An entry is done once its parabola promises no record, or its vertex has been read.
            waiting = search.waiting & ((turn < 2) | (heights > highest * (1 + 1e-7)))
            waiting &= (turn < 3) | (places != search.place)
            vertex = jnp.max(jnp.where(waiting, places, -1.0))
            next_turn = turn + 1
            # The middle is at 0 and the end at 1, which are the numbers of the turns before them.
            next_moment = moment(jnp.where(turn < 2, turn, vertex))
            return _Search(next_turn, *next_moment, highest, start, middle, end, waiting)

        turn = seen.begun.astype(int)  # The start is not read again if the last step's end serves.
        waiting = jnp.ones(len(seen.highest), bool)
        latest = seen.latest
        first = _Search(turn, *moment(turn - 1.0), seen.highest, latest, latest, latest, waiting)
        done = jax.lax.while_loop(
            lambda search: counts & jnp.any(search.waiting), take_reading, first
        )
        return Peaks(done.highest, done.end, (seen.begun | counts) & (not self.jumps))


def _vertices(start: Array, middle: Array, end: Array) -> tuple[Array, Array]:
    """Return where parabolas through values at -1, 0 and 1 peak, and how high: 0 if not within."""
    slope = (end - start) / 2
    bend = 2 * middle - start - end
    within = jnp.abs(slope) < bend
    place = slope / jnp.where(within, bend, 1.0)
    return place, jnp.where(within, middle + slope * place / 2, 0.0)
