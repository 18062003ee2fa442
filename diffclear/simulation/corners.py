"""Whether a motion crosses a corner of its equations, where second derivatives go wrong.

At a corner the first derivatives' own equations jump, and JAX leaves out the change in the time of
that jump. The error does not shrink with the tolerance.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from .._errors import InputError
from .._fields import Real
from .._jax.switches import may_be_rough
from .._jax.tangents import max_over_directions, tangent_of
from ..dynamics.system import State, System
from .crossings import Crossing, Passage
from .equations import switches_of
from .method import StepInterpolant

_Tree = TypeVar("_Tree")

_NARROW = 1e-9
_WIDE = 1e-6
"""Two distances either side of a crossing, as shares of the run. A change across the wide one that
is mostly there across the narrow one is a jump. At Hertz's first touch, a thirtieth of it is."""

_ROUNDING = 1e-8
"""A jump is noise if it is less than this share of the largest rate, or moves no state this far."""

_MOST_CROSSINGS = 1000


class CornerWatcher:
    """A `Watcher` that sees whether a run crosses a jump or a corner whose time varies.

    It must be run under `push_forward`. A built-in signal's corners fall between the steps, which
    move with them, so they do no harm.
    """

    def __init__(self, system: System, duration: Real) -> None:
        self._rate = jax.jit(system.rate)
        self._switches = switches_of(system, self._rate, may_be_rough, whole=True)
        self._duration = stop_gradient(duration)

    def begin(self, time: Real, state: State, /) -> Array:
        return jnp.zeros(())

    def see(
        self, seen: Array, t0: Real, t1: Real, path: Callable[[Real], State], kept: Array, /
    ) -> Array:
        switches = self._switches
        if switches is None:
            return seen
        step = StepInterpolant(lambda share: path(t0 + share * (t1 - t0)), t0, t1)
        passage = Passage(switches, step, 0.0, switches.outcomes(*stop_gradient((t0, path(t0)))))

        def update(found: Array, crossing: Crossing) -> Array:
            time, state = passage.point(crossing.right)
            shifts = tangent_of(switches.levels(time, state))
            moves = jnp.any((crossing.after != crossing.before) & (shifts != 0))
            slope = jax.jvp(path, (time,), (jnp.ones(()),))[1]
            is_rough = self._is_rough(*stop_gradient((time, state, slope)))
            return jnp.maximum(found, max_over_directions(1.0 * (moves & is_rough)))

        found, _ = passage.fold(update, seen, jnp.where(kept, _MOST_CROSSINGS, 0))
        return found

    def _is_rough(self, time: Real, state: State, slope: State) -> Array:
        """Return whether the rate, or its slope along the motion, jumps at this point."""

        def with_slope(delay: Array) -> Array:
            point = time + delay, state + delay * slope
            rate, change = jax.jvp(self._rate, point, (jnp.ones(()), slope))
            return jnp.stack([rate, change * self._duration]) * self._duration

        delays = self._duration * jnp.array([-_WIDE, -_NARROW, _NARROW, _WIDE])
        early, before, after, late = jax.lax.map(with_slope, delays)
        jump = jnp.abs(after - before)
        noise = _ROUNDING * jnp.max(jnp.abs(after), axis=1, keepdims=True, initial=1.0)
        beside = jnp.abs(before - early) + jnp.abs(late - after)
        return jnp.any(jump > jnp.maximum(beside, noise))


def refusing_corners(tree: _Tree, has_corners: Callable[[_Tree], bool], cure: str) -> _Tree:
    """Return `tree`. To differentiate it twice raises `InputError` if the model `has_corners`.

    This is for solves that cannot be watched, so it refuses whether or not a corner is reached.
    """

    @jax.custom_jvp
    def once(tree: _Tree) -> _Tree:
        return tree

    @jax.custom_jvp
    def twice(tree: _Tree) -> _Tree:
        return tree

    # The first derivative's rule leaves `twice` in the trace, so only a second calls that one's
    # rule.
    @partial(once.defjvp, symbolic_zeros=True)
    def _(primals: tuple[_Tree], tangents: tuple[_Tree]) -> tuple[_Tree, _Tree]:
        return twice(*primals), tangents[0]

    @partial(twice.defjvp, symbolic_zeros=True)
    def _(primals: tuple[_Tree], tangents: tuple[_Tree]) -> tuple[_Tree, _Tree]:
        if has_corners(*primals):
            problem = "second derivatives are refused, since a force has a corner or a jump"
            raise InputError(f"{problem}, across which they would be wrong. {cure}")
        return primals[0], tangents[0]

    return once(tree)
