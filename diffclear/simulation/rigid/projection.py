"""The contact forces of one step, by projected Gauss-Seidel iteration.

Each force in turn moves against its own speed, and is projected back on to its admissible set.
Between sweeps the forces keep a share of their last move, as in the nonsmooth nonlinear conjugate
gradient method of Silcowitz-Hansen, Niebe and Erleben (2010).
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..._fields import Condition, Real
from ...laws.friction import Limits
from ...mechanism.algebra import Vec, is_zero, mul, norm, total

_LEAST_MOBILITY = 1e-30
"""A floor that lets friction saturate along a row that nothing can move, such as a driven one."""

TOUCHING = 1e-12
"""A gap (m) this narrow is closed, so that rounding cannot open one that starts at rest."""


class Block(NamedTuple):
    """The forces along some `rows`, which share one admissible set.

    `project(forces, current, change)` projects `current - change` on to that set. `current` holds
    the block's forces, and `forces` those of all the rows, on which the set may depend.
    """

    rows: range
    project: Callable[[Vec, Vec, Vec], Vec]


def unilateral_block(row: int, closed: Condition) -> Block:
    """Return the block for Signorini's condition: a closed contact pushes unless it is opening."""

    def project(forces: Vec, current: Vec, change: Vec) -> Vec:
        return Vec((jnp.where(closed, jnp.maximum(current[0] - change[0], 0.0), 0.0),))

    return Block(range(row, row + 1), project)


def project_friction(
    current: Vec, change: Vec, limits: Limits, load: Real, cap: Real | None = None
) -> Vec:
    """Project `current - change` on to the set of Coulomb's law under a normal `load`.

    The set is an interval, or in a plane two half ellipses. No axis of it is longer than `cap`.
    """
    forward, backward, lateral = (
        limit * load if cap is None else jnp.minimum(limit * load, cap) for limit in limits
    )
    if len(current) == 1:
        return Vec((jnp.clip(current[0] - change[0], -forward, backward),))
    # The force opposes the slip, so one that resists forward slip is negative.
    lengthwise = jnp.where(current[0] < change[0], forward, backward)
    axes = [lengthwise] + [lateral] * (len(current) - 1)
    longest = jnp.maximum(lengthwise, lateral)
    shares = [jnp.maximum(axis / jnp.where(longest > 0, longest, 1.0), 1e-9) for axis in axes]
    # Stretched so that the ellipse is a circle, the nearest point lies along the radius.
    trial = current - Vec(mul(entry, share**2) for entry, share in zip(change, shares, strict=True))
    size = norm(Vec(entry / share for entry, share in zip(trial, shares, strict=True)))
    outside = size > longest
    return trial * jnp.where(outside, longest / jnp.where(outside, size, 1.0), 1.0)


class _Iterate(NamedTuple):
    """The forces after a sweep, and what the acceleration of the next one needs."""

    forces: list[Real]
    upcoming: list[Real]
    """The forces from which the next sweep begins."""
    change: list[Real]
    momentum: list[Real]
    relaxation: Real
    count: int | Array
    unconverged: Condition


class ContactSolution(NamedTuple):
    """The mean force along each row in a step, and the speed at its end."""

    forces: Vec
    speeds: Vec
    """The speeds, which are exactly zero where they are within the iteration's error."""
    converged: Array


class ContactProblem(NamedTuple):
    """The complementarity problem of one step, with the Delassus matrix `mobility`.

    At the end of the step, the rows' speeds are `offsets + step * mobility @ forces`.
    """

    mobility: Sequence[Vec]
    offsets: Vec
    blocks: Sequence[Block]
    step: Real

    def _scales(self) -> list[Real]:
        """Return, for each row, a bound on the mobility of its block, by which a move is divided.

        It is the block's largest absolute row sum, which no eigenvalue exceeds. A projection needs
        all the rows of its block to be scaled alike.
        """
        scales = []
        for rows, _ in self.blocks:
            sums = (total(abs(self.mobility[i][j]) for j in rows) for i in rows)
            scales += [reduce(jnp.maximum, sums) + _LEAST_MOBILITY] * len(rows)
        return scales

    def solve(self, guess: Sequence[Real], tolerance: Real, max_iterations: int) -> ContactSolution:
        """Sweep until that changes the forces by less than `tolerance` of their size.

        Forces are compared by the speeds that they cause, so that a light contact counts too.
        """
        if not self.blocks:
            return ContactSolution(Vec(()), Vec(()), jnp.array(True))
        offsets = self.offsets * (1 / self.step)
        scales = self._scales()

        def weighted(forces: Iterable[Real]) -> Vec:
            return Vec(jax.lax.stop_gradient(list(map(mul, forces, scales))))

        def rates(forces: Vec, rows: Iterable[int]) -> Vec:
            return Vec(offsets[i] + self.mobility[i] @ forces for i in rows)

        def sweep(last: _Iterate) -> _Iterate:
            forces = list(last.upcoming)
            for rows, project in self.blocks:
                current = Vec(forces[i] for i in rows)
                change = rates(Vec(forces), rows)
                projected = project(Vec(forces), current, change * (1 / scales[rows.start]))
                forces[rows.start : rows.stop] = projected
            change = Vec(forces) - Vec(last.upcoming)
            now = weighted(change)
            before = weighted(last.change)
            size = weighted(forces)
            growth = now @ now / (before @ before + 1e-300)
            turn = now @ before / (before @ before + 1e-300)
            # Friction that eases its own load overshoots, so sweeps that swing are cut short.
            unaided = Vec(last.momentum) @ Vec(last.momentum) == 0
            relaxation = last.relaxation * jnp.where((turn < -0.5) & unaided, 0.5, 1.0)
            # Where contacts are redundant, plain sweeps only creep along.
            kept = jnp.where((turn > 0) & (growth < 1.001), growth, 0.0)
            momentum = (Vec(last.momentum) + change * relaxation) * kept
            upcoming = Vec(last.upcoming) + change * relaxation + momentum
            unconverged = now @ now > tolerance**2 * (size @ size)
            return _Iterate(
                forces=forces,
                upcoming=list(upcoming),
                change=list(change),
                momentum=list(momentum),
                relaxation=relaxation,
                count=last.count + 1,
                unconverged=unconverged,
            )

        zeros: list[Real] = [jnp.zeros(())] * len(guess)
        start = _Iterate(list(guess), list(guess), zeros, zeros, 1.0, 0, True)
        end = jax.lax.while_loop(
            lambda last: last.unconverged & (last.count < max_iterations), sweep, start
        )
        forces = Vec(end.forces)
        size = norm(weighted(end.forces))
        speeds = Vec(
            jnp.where(jnp.abs(rate) > 10 * tolerance * size, rate * self.step, 0.0)
            for rate in rates(forces, range(len(guess)))
        )
        # If the problem itself is not finite, the iteration is not to blame.
        is_well_posed = jnp.isfinite(offsets @ offsets)
        diverged = is_well_posed & ~jnp.isfinite(weighted(forces) @ weighted(forces))
        return ContactSolution(forces, speeds, ~(diverged | end.unconverged))


def final_velocity(start: Real, changes: Sequence[Real], tolerance: Real) -> Real:
    """Sum a velocity and its changes. A sum within the iteration's error is exactly zero.

    So a body that sticks does not creep. The derivative is that of the plain sum.
    """
    velocity = total((start, *changes))
    size = total(abs(change) for change in changes if not is_zero(change))
    error = jnp.where(jnp.abs(velocity) <= 10 * tolerance * size, velocity, 0.0)
    return velocity - jax.lax.stop_gradient(error)
