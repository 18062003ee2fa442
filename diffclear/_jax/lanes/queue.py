"""A queue of solves, of which each lane takes the next as soon as its own has finished."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from .evaluation import in_lanes, item, with_item

_Result = TypeVar("_Result")

LANES = 16
"""The runs that step together. Fewer hide less latency, and more overflow the first cache."""

_LANES_WITH_TANGENTS = 8
"""The same for runs that carry tangents, each of which takes several times the room."""

FEWEST_RUNS = 8
"""Fewer runs than this are about as quick one at a time, and quicker to compile."""


class Path(Protocol):
    """A pytree that gives the samples within one step, up to the time of its `end`."""

    @property
    def end(self) -> ArrayLike: ...

    def at(self, moment: Array, /) -> Array: ...


class Runs(NamedTuple):
    """Solves that are under way. Each array has the runs along its first axis."""

    carry: PyTree[Array]
    saved: Int[Array, " runs"]
    """The number of each run's `samples` that are filled in."""
    samples: Float[Array, "runs times *sample"]


class _Lanes(NamedTuple):
    """The runs that are in the lanes, along the last axis. A `run` beyond the last is idle."""

    run: Array
    constants: list[Array]
    carry: PyTree[Array]
    saved: Array
    upcoming: Array
    """The moment of the next sample."""


class _Saving(NamedTuple):
    """What changes as samples are written: two fields of `_Lanes`, and one of `Runs`."""

    saved: Array
    upcoming: Array
    samples: Array


def time_of(moment: Array) -> Array:
    """Return the time of a sample's moment, which may be followed by that time's tangents."""
    return jnp.ravel(moment)[0]


def _in_lanes(function: Callable[..., _Result], *arguments: PyTree[Array]) -> _Result:
    return in_lanes(lambda *own: (function(*own), None), *arguments)[0]


def advance_together(
    advance: Callable[[list[Array], PyTree[Array]], tuple[PyTree[Array], Path, Array]],
    is_unfinished: Callable[[list[Array], PyTree[Array]], Array],
    constants: list[Array],
    moments: Array,
    runs: Runs,
) -> Runs:
    """Step all the runs to their ends.

    `advance` takes one run's `constants` and carry, and returns its next carry, the step's path,
    and whether the step was kept. `moments` has those of each run's samples, or one set for all.
    """
    count = len(runs.saved)
    # With tangents, each moment has a last axis for them.
    width = LANES if moments.ndim == 2 else _LANES_WITH_TANGENTS

    def moment_of(run: Array, index: Array) -> Array:
        """Return the moment of a run's sample. One beyond the last never comes."""
        # A dynamic slice clamps its indices, so one set of moments serves every run.
        place = (run, index) + (0,) * (moments.ndim - 2)
        moment = lax.dynamic_slice(moments, place, (1, 1, *moments.shape[2:]))[0, 0]
        return jnp.where(index < moments.shape[1], moment, jnp.nan)

    def save(lanes: _Lanes, paths: Path, kept: Array, samples: Array) -> tuple[_Lanes, Array]:
        """Write the samples that a step has passed. Each round takes one from each lane."""

        def are_due(upcoming: Array) -> Array:
            times = upcoming.reshape(-1, width)[0]  # Any further rows are the times' tangents.
            return kept & (lanes.run < count) & (times <= paths.end)

        def one_round(progress: _Saving) -> _Saving:
            due = are_due(progress.upcoming)
            values = _in_lanes(lambda path, moment: path.at(moment), paths, progress.upcoming)

            def next_due(lane: Array) -> Array:
                return lax.while_loop(lambda n: (n < width) & ~item(due, n), lambda n: n + 1, lane)

            def write(writing: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                lane, saved, samples = writing
                index = item(saved, lane)
                value = item(values, lane, -1)
                place = (item(lanes.run, lane), index) + (0,) * value.ndim
                samples = lax.dynamic_update_slice(samples, value[None, None], place)
                return next_due(lane + 1), with_item(saved, index + 1, lane), samples

            first = next_due(jnp.array(0)), progress.saved, progress.samples
            _, saved, samples = lax.while_loop(lambda writing: writing[0] < width, write, first)
            # These are read after the writes, not beside them. The newest XLA will not make one
            # kernel of a loop in which two independent operations each touch a large array.
            upcoming = jax.vmap(moment_of, out_axes=-1)(lanes.run, saved)
            return _Saving(saved, upcoming, samples)

        saved, upcoming, samples = lax.while_loop(
            lambda progress: jnp.any(are_due(progress.upcoming)),
            one_round,
            _Saving(lanes.saved, lanes.upcoming, samples),
        )
        return lanes._replace(saved=saved, upcoming=upcoming), samples

    def step(both: tuple[_Lanes, Array]) -> tuple[_Lanes, Array]:
        lanes, samples = both
        carry, paths, kept = _in_lanes(advance, lanes.constants, lanes.carry)
        return save(lanes._replace(carry=carry), paths, kept, samples)

    def is_done(lanes: _Lanes) -> Array:
        return (lanes.run < count) & ~_in_lanes(is_unfinished, lanes.constants, lanes.carry)

    def retire_one(retired: Array, both: tuple[_Lanes, Runs]) -> tuple[_Lanes, Runs]:
        """Step until a run is done, store it, and refill its lane from the queue."""
        lanes, runs = both
        lanes, samples = lax.while_loop(
            lambda both: ~jnp.any(is_done(both[0])), step, (lanes, runs.samples)
        )
        lane = jnp.argmax(is_done(lanes))
        run = item(lanes.run, lane)
        carry, saved = jax.tree.map(
            lambda queued, leaf: with_item(queued, item(leaf, lane, -1), run),
            (runs.carry, runs.saved),
            (lanes.carry, lanes.saved),
        )
        # The first `width` runs began in the lanes, and each that retired let one more in.
        following = width + retired
        fresh = _Lanes(following, *jax.tree.map(lambda leaf: item(leaf, following), queued))
        lanes = jax.tree.map(lambda leaf, new: with_item(leaf, new, lane, -1), lanes, fresh)
        return lanes, Runs(carry, saved, samples)

    queued = constants, runs.carry, runs.saved, jax.vmap(moment_of)(jnp.arange(count), runs.saved)
    first = jnp.arange(width)
    # With fewer runs than lanes, the idle lanes step copies of the last run.
    initial = jax.tree.map(lambda leaf: jnp.moveaxis(leaf[first.clip(0, count - 1)], 0, -1), queued)
    return lax.fori_loop(0, count, retire_one, (_Lanes(first, *initial), runs))[1]
