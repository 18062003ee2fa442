"""The contact forces of one step, by Gauss-Seidel iteration on projections.

Each force in turn moves against its own speed, and is put back into its set. Between sweeps they
keep a share of their last move, as in Fletcher and Reeves' conjugate gradients.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..._fields import Real
from ...laws.friction import Limits
from ...mechanism.algebra import Vec, is_zero, mul, norm, total

_LEAST_MOBILITY = 1e-30
"""Lets friction saturate along a row that nothing can move, such as a driven one."""

TOUCHING = 1e-12
"""A gap (m) this narrow is closed, so that rounding cannot open one that starts at rest."""


class Block(NamedTuple):
    """Forces that share one set. `project(forces, own, change)` puts `own - change` into it."""

    rows: range
    project: Callable[[Vec, Vec, Vec], Vec]


def pushing(row: int, closed: Any) -> Block:
    """Signorini's condition: a closed contact pushes, and only while it is not opening."""

    def project(forces: Vec, own: Vec, change: Vec) -> Vec:
        return Vec((jnp.where(closed, jnp.maximum(own[0] - change[0], 0.0), 0.0),))

    return Block(range(row, row + 1), project)


def within_limits(
    own: Vec, change: Vec, limits: Limits, load: Real, cap: Real | None = None
) -> Vec:
    """Coulomb's law: into an interval, or in a plane into two half ellipses."""
    forward, backward, lateral = (
        limit * load if cap is None else jnp.minimum(limit * load, cap) for limit in limits
    )
    if len(own) == 1:
        return Vec((jnp.clip(own[0] - change[0], -forward, backward),))
    axes = [jnp.where(own[0] < change[0], forward, backward), *[lateral] * (len(own) - 1)]
    longest = jnp.maximum(axes[0], lateral)
    shares = [jnp.maximum(axis / jnp.where(longest > 0, longest, 1.0), 1e-9) for axis in axes]
    # Stretched so that the ellipse is a circle, the nearest point lies along the radius.
    trial = own - Vec(mul(entry, share**2) for entry, share in zip(change, shares, strict=True))
    size = norm(Vec(entry / share for entry, share in zip(trial, shares, strict=True)))
    outside = size > longest
    return trial * jnp.where(outside, longest / jnp.where(outside, size, 1.0), 1.0)


class _Sweep(NamedTuple):
    forces: list[Real]
    momentum: list[Real]
    pace: Real
    """The square of the last change."""
    count: Any
    moving: Any


class Problem(NamedTuple):
    """At the end of a step, the rows' speeds are `offsets + step * mobility @ forces`."""

    mobility: Sequence[Vec]
    offsets: Vec
    blocks: Sequence[Block]
    step: Real

    def solve(self, guess: Sequence[Real], tolerance: Real, most: int) -> tuple[Vec, Any]:
        """The forces, and whether a sweep changed them by less than `tolerance` of their size.

        Forces are compared by the speeds that they cause, so that a light contact counts too.
        """
        if not self.blocks:
            return Vec(()), jnp.array(True)
        offsets, scales = self.offsets * (1 / self.step), []
        for rows, _ in self.blocks:
            sums = (total(abs(self.mobility[i][j]) for j in rows) for i in rows)
            scales.append(reduce(jnp.maximum, sums) + _LEAST_MOBILITY)

        weights = [s for (rows, _), s in zip(self.blocks, scales, strict=True) for _ in rows]

        def sweep(last: _Sweep) -> _Sweep:
            began = Vec(last.forces) + Vec(last.momentum)
            forces = list(began)
            for (rows, project), scale in zip(self.blocks, scales, strict=True):
                everything, own = Vec(forces), Vec(forces[i] for i in rows)
                speeds = Vec(offsets[i] + self.mobility[i] @ everything for i in rows)
                forces[rows.start : rows.stop] = project(everything, own, speeds * (1 / scale))
            change = Vec(forces) - began
            pace, size = (
                jax.lax.stop_gradient(
                    total((a * b) ** 2 for a, b in zip(own, weights, strict=True))
                )
                for own in (change, forces)
            )
            # Where contacts are redundant, plain sweeps only creep along.
            kept = jnp.where(pace < 1.001 * last.pace, pace / (last.pace + 1e-300), 0.0)
            momentum = list((Vec(last.momentum) + change) * kept)
            return _Sweep(forces, momentum, pace, last.count + 1, pace > tolerance**2 * size)

        start = _Sweep(list(guess), [jnp.zeros(())] * len(guess), 0.0, 0, True)
        end = jax.lax.while_loop(lambda last: last.moving & (last.count < most), sweep, start)
        return Vec(end.forces), ~jnp.asarray(end.moving)


def final_velocity(start: Real, changes: Sequence[Real], tolerance: Real) -> Real:
    """Their sum, or exactly zero where that is within the iteration's error: what sticks stays."""
    velocity = total((start, *changes))
    size = total(abs(change) for change in changes if not is_zero(change))
    error = jnp.where(jnp.abs(velocity) <= 10 * tolerance * size, velocity, 0.0)
    return velocity - jax.lax.stop_gradient(error)
