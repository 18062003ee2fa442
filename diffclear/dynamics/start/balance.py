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

_MOST_SWEEPS = 2000
_MOST_NEWTON_STEPS = 400
_MOST_HALVINGS = 80
_TOLERANCE = 1e-7
"""Newton's method ends at a step of this share of each displacement's width."""


def bounded_efforts(mobility: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Return the efforts within bounds that leave the least acceleration, and that acceleration.

    `mobility` has the acceleration without them as its last column. The method is projected
    Gauss-Seidel iteration.
    """
    matrix = mobility[:, :-1]
    free = mobility[:, -1]
    diagonal = jnp.diagonal(matrix)
    places = jnp.arange(len(free))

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


class _Iterate(NamedTuple):
    """A point of Newton's method, and whether the step to it was still long."""

    count: Array
    point: Array
    moves: Array


def equilibrium(force: Callable[[Array], Array], widths: Array, is_play: Array) -> Array:
    """Return the displacement from zero at which a `force` with a potential vanishes.

    Newton's method alone would leap from free play deep into a wall, so each step ends where the
    force along it has fallen to nearly nothing. The `widths` are the displacement's scales. Across
    play a step is no longer than that, since a tilt of many turns would find a false seat.
    """

    zeros = jnp.zeros(len(widths))
    # The iteration runs without derivatives, and `root_of` gives them to its result.
    traced = eqx.filter_closure_convert(force, zeros)
    force = frozen(traced)
    widths = lax.stop_gradient(widths)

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

        zero = jnp.zeros(())
        one = jnp.ones(())
        # The whole step is tried first. If the force still pushes along it there, it is taken.
        first = _Bracket(jnp.array(0), zero, one, one, one * jnp.inf)
        return lax.while_loop(is_unfinished, halve, first).share

    def newton(last: _Iterate) -> _Iterate:
        point = last.point
        units = jnp.eye(len(point))
        values, slopes = lax.map(lambda unit: jax.jvp(force, (point,), (unit,)), units)
        step = -solve(slopes.T, values[0][:, None])[:, 0]
        # A block that stands on one corner is unstable, and Newton's step then leads uphill.
        step *= jnp.where(jnp.sum(values[0] * step) < 0, -1.0, 1.0)
        moves = jnp.any(jnp.abs(step) > _TOLERANCE * widths)
        step /= jnp.max(is_play * jnp.abs(step) / (2 * widths + jnp.abs(point)), initial=1.0)
        count = last.count + 1
        share = line_search(point, step, first_slope=jnp.sum(values[0] * step))
        return _Iterate(count, point + share * step, moves)

    def goes_on(last: _Iterate) -> Array:
        return last.moves & (last.count < _MOST_NEWTON_STEPS)

    last = lax.while_loop(goes_on, newton, _Iterate(jnp.array(0), zeros, jnp.array(True)))
    return root_of(traced, last.point)
