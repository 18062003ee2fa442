"""Checks of a step that stand in for the error of its derivatives, which diffrax does not show."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PyTree

from ..._fields import Real
from ..._jax.switches import Switches
from ...dynamics.system import State
from ..crossings import Crossing, Passage, missed_error
from ..method import Rate, StepInterpolant

_LEAST_JUMP = 1e-3
"""A switch is a jump if more than this share of the rate's change in its step comes at once."""

_MOST_STEEPENING = 1.02
"""A step is refused if the rate is this much steeper at a switch than at one of its ends. Sharp
friction could turn within it, which harms only the derivatives."""
_BRIEFEST_TURN = 1e-12
"""A step that is this brief (s) is let pass all the same."""


def rms(tree: PyTree[Array]) -> Array:
    return jnp.sqrt(jnp.mean(ravel_pytree(tree)[0] ** 2))


def inspect_switches(
    switches: Switches, rate: Rate, t0: Array, t1: Array, y0: State, y1: State
) -> tuple[State, Array]:
    """Return the error that a step may have missed at the switches, and whether one was a jump."""
    length = t1 - t0
    first = rate(t0, y0)
    last = rate(t1, y1)

    def hermite(share: Real) -> State:
        """diffrax does not show a controller the step's own interpolation."""
        ends = (1 - share) * (length * first - (y1 - y0)) - share * (length * last - (y1 - y0))
        return y0 + share * (y1 - y0 + (1 - share) * ends)

    passage = Passage(switches, StepInterpolant(hermite, t0, t1), 0.0, switches.outcomes(t0, y0))

    def note_jump(jumped: Array, crossing: Crossing) -> Array:
        before, after = (rate(*passage.point(share)) for share in (crossing.left, crossing.right))
        least = _LEAST_JUMP * jnp.abs(last - first) + 1e-8 * jnp.max(jnp.abs(before))
        may_jump = jnp.any(switches.jumps & (crossing.before != crossing.after))
        return jumped | (may_jump & jnp.any(jnp.abs(after - before) > least))

    def note_steepness(is_steep: Array, crossing: Crossing) -> Array:
        def slope(share: Array) -> Array:
            return jnp.abs(jax.jvp(rate, passage.point(share), (length, y1 - y0))[1])

        start, left, right, end = jax.lax.map(
            slope, jnp.array([0, crossing.left, crossing.right, 1])
        )
        middle = jnp.minimum(left, right)
        limit = _MOST_STEEPENING * jnp.minimum(start, end) + 1e-3 * jnp.max(jnp.abs(first))
        return is_steep | jnp.any(middle > limit)

    missed = missed_error(passage, rate).states
    # A sharp turn may also throw a step back, so that it ends short of the switch that it met.
    is_thrown = jnp.any(switches.outcomes(t1, y0 + length * first) != passage.outcomes(1.0))
    is_steep, _ = passage.fold(note_steepness, is_thrown)
    missed += jnp.where(is_steep & (length > _BRIEFEST_TURN), 1e100, 0.0)
    return missed, passage.fold(note_jump, jnp.array(False))[0]


def fastest_mode(rate: Rate, time: Array, state: State, mode: State) -> tuple[Array, State]:
    """Improve an estimate of the fastest mode by power iteration, and give its rate (1/s)."""
    # Some of every mode is kept in it, since the fastest one changes as contacts close.
    mode += 1e-3 * np.random.default_rng(0).uniform(0.5, 1.5, len(state))
    _, jacobian = jax.linearize(lambda state: rate(time, state), state)

    def iterate(mode: State, _: None) -> tuple[State, Array]:
        image = jnp.nan_to_num(jacobian(mode))
        size = rms(image) + 1e-100
        return image / size, size

    # The first product brings out a new mode. Two more turn an oscillation back on to itself,
    # whatever the states' units.
    mode, growths = jax.lax.scan(iterate, mode, length=3)
    return jnp.sqrt(growths[1] * growths[2]), mode


def stiffening(
    rate: Rate, t0: Array, t1: Array, y0: State, y1: State, mode: State, frequency: Array
) -> Array:
    """Return how much the fastest mode's `frequency` changes in a step, times the step's length.

    A user's law may turn so sharply that the step's own end is thrown clear of the turn. So the
    place that the step set out for is tried as well.
    """
    ends = jnp.stack([y1, y0 + (t1 - t0) * rate(t0, y0)])
    later = jax.lax.map(lambda end: fastest_mode(rate, t1, end, mode)[0], ends)
    return (t1 - t0) * jnp.max(jnp.abs(later - frequency))
