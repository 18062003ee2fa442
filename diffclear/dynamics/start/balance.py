"""The balance of forces in one pose: what slips or lifts off, and how far the rest gives."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from ..linear import product, solve
from .roots import frozen, root_of

_MOST_SWEEPS, _MOST_NEWTON_STEPS, _MOST_HALVINGS = 2000, 400, 80
_TOLERANCE = 1e-7


def bounded_efforts(mobility: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Return the efforts within bounds that leave the least acceleration, and that acceleration.

    `mobility` has the acceleration without them as its last column. The method is projected
    Gauss-Seidel iteration.
    """
    matrix, free = mobility[:, :-1], mobility[:, -1]
    diagonal, places = jnp.diagonal(matrix), jnp.arange(len(free))

    def relax(place: Array, efforts: Array) -> Array:
        acceleration = free[place] + jnp.sum(matrix[place] * efforts)
        step = jnp.where(diagonal[place] > 0, acceleration / diagonal[place], 0.0)
        effort = jnp.clip(efforts[place] - step, lower[place], upper[place])
        return jnp.where(places == place, effort, efforts)

    def sweep(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, efforts, _ = carry
        return count + 1, lax.fori_loop(0, len(free), relax, efforts), efforts

    def is_unfinished(carry: tuple[Array, Array, Array]) -> Array:
        count, efforts, before = carry
        change = jnp.sum(diagonal * (efforts - before) ** 2)
        return (change > 1e-26 * jnp.sum(diagonal * efforts**2)) & (count < _MOST_SWEEPS)

    zeros = jnp.zeros(len(free))
    _, efforts, _ = lax.while_loop(is_unfinished, sweep, (jnp.array(0), zeros, zeros + 1.0))
    return efforts, free + product(matrix, efforts)


class _Bracket(NamedTuple):
    """A search for the share of a step at which the force along it vanishes."""

    count: Array
    short: Array
    long: Array
    share: Array
    slope: Array


def equilibrium(force: Callable[[Array], Array], widths: Array, is_play: Array) -> Array:
    """Return the displacement from zero at which a `force` with a potential vanishes.

    Newton's method alone would leap from free play deep into a wall, so each step ends where the
    force along it has fallen to nearly nothing. The `widths` are the displacement's scales. Across
    play a step is no longer than that, since a tilt of many turns would find a false seat.
    """

    zeros = jnp.zeros(len(widths))
    traced = eqx.filter_closure_convert(force, zeros)
    force, widths = frozen(traced), lax.stop_gradient(widths)

    def line_search(point: Array, step: Array, first_slope: Array) -> Array:
        def halve(last: _Bracket) -> _Bracket:
            share = jnp.where(last.count == 0, 1.0, (last.short + last.long) / 2)
            slope = jnp.sum(force(point + share * step) * step)
            short = jnp.where(slope > 0, share, last.short)
            long = jnp.where(slope > 0, last.long, share)
            return _Bracket(last.count + 1, short, long, share, slope)

        def is_unfinished(last: _Bracket) -> Array:
            is_level = jnp.abs(last.slope) <= 0.3 * first_slope
            return ~is_level & (last.short < 1) & (last.count < _MOST_HALVINGS)

        zero, one = jnp.zeros(()), jnp.ones(())
        first = _Bracket(jnp.array(0), zero, one, one, one * jnp.inf)
        return lax.while_loop(is_unfinished, halve, first).share

    def newton(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, point, _ = carry
        units = jnp.eye(len(point))
        values, slopes = lax.map(lambda unit: jax.jvp(force, (point,), (unit,)), units)
        step = -solve(slopes.T, values[0][:, None])[:, 0]
        # A block that stands on one corner is unstable, and Newton's step then leads uphill.
        step *= jnp.where(jnp.sum(values[0] * step) < 0, -1.0, 1.0)
        moves = jnp.any(jnp.abs(step) > _TOLERANCE * widths)
        step /= jnp.max(is_play * jnp.abs(step) / (2 * widths + jnp.abs(point)), initial=1.0)
        return count + 1, point + line_search(point, step, jnp.sum(values[0] * step)) * step, moves

    first = jnp.array(0), zeros, jnp.array(True)
    _, root, _ = lax.while_loop(lambda c: c[2] & (c[0] < _MOST_NEWTON_STEPS), newton, first)
    return root_of(traced, root)
