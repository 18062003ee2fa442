"""Friction in joints without play, where it follows the reaction that it helps to cause.

The reactions are linear in the friction's efforts, so Newton's method runs on those few numbers
and not on the whole mechanism. It starts from no friction, and so finds the solution that is
continuous with that of a smooth joint. Where there is none, the joint jams.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .._fields import Real
from ..laws.friction import AbstractFriction, Components, resist
from ..mechanism.algebra import (
    IDENTITY,
    Vec,
    across,
    combination,
    is_zero,
    mul,
    norm,
    normalized,
    total,
    unit_row,
)
from ..mechanism.surfaces import FrictionElement
from .forward import ForwardDynamics
from .linear import Factorization, factorize
from .multibody import AppliedLoad
from .spatial import join, split

_LEAST_PIVOT = 1e-3
"""A joint counts as jammed once its friction multiplies its own load a thousandfold."""

_TOLERANCE, _MOST_ITERATIONS = 1e-9, 30

_Function = Callable[[list[Real]], list[Real]]


class FrictionForce(NamedTuple):
    """The friction (N) on a joint's child along each row, its law's state rate, and the slip."""

    friction: Components
    deflection_rate: Components = ()
    slip: Components = ()


class Bearing(NamedTuple):
    """A joint's friction element at one instant, with the joint's velocities.

    The element's load terms have been turned into world axes, so they apply to a reaction as it is.
    Wherever a method takes `components`, they are the result of `load_components`.
    """

    joint: str
    element: FrictionElement
    velocity: Vec

    def load_components(self, reactions: Mapping[str, Vec]) -> Vec:
        """Return the components of the joint's reaction that press the surfaces together."""
        return Vec(
            c @ reactions[self.joint] for load in self.element.loads for c in load.components
        )

    def normal_load(self, components: Vec) -> Real:
        """Return the normal load (N): the preload, plus each term's weighted magnitude."""
        entries = iter(components)
        parts = [
            (weight, Vec(next(entries) for _ in picks)) for weight, picks in self.element.loads
        ]
        return total((self.element.preload, *(mul(weight, norm(part)) for weight, part in parts)))

    def resisted(self, vector: Vec, components: Vec) -> Vec:
        """Return the part of a slip or a force that friction acts on. A ball spins freely."""
        return across(vector, normalized(components)[0]) if self.element.is_ball else vector

    def sense(self, components: Vec) -> Real:
        """Return the sign with which the law takes slips and gives forces."""
        return jnp.where(components[0] < 0, -1.0, 1.0) if self.element.is_mesh else 1.0

    def slip(self, components: Vec) -> Components:
        """Return the sliding speed along each row."""
        return self.resisted(
            Vec(row @ self.velocity for row in self.element.rows), components
        ).entries

    def force(self, components: Vec, deflection: Components, gain: Real = 0.0) -> FrictionForce:
        """Evaluate the friction law under this load, and limit its force to any cap.

        `gain` is how much the load changes for a unit of friction's effort.
        """
        slip, sense = self.slip(components), self.sense(components)
        coefficients, rates = resist(self.element.law, (Vec(slip) * sense).entries, deflection)
        force = Vec(coefficients) * mul(-self.normal_load(components), sense)
        if deflection:  # Bristles stay bent the old way when the load moves round a ball.
            force = self.resisted(force, components)
        elif self.element.is_ball and not is_zero(gain):
            force *= self._share_left_by_spin(Vec(slip), Vec(coefficients), gain)
        if self.element.cap is not None:
            force *= self.element.cap / jnp.maximum(norm(force), self.element.cap)
        return FrictionForce(force.entries, rates, slip)

    def _share_left_by_spin(self, slip: Vec, coefficients: Vec, gain: Real) -> Real:
        """Return the share of its friction with which a spinning ball resists a small `slip`.

        Friction tilts the load, and with it the axis of the free spin. That changes the slip by the
        tilt times the spin, so a smaller slip has no definite direction, and its friction fades.
        """
        rows = self.element.rows
        spin = Vec(row @ self.velocity for row in rows) - slip
        law = self.element.law
        coefficient = law.peak() if isinstance(law, AbstractFriction) else norm(coefficients)
        tilt = coefficient * norm(rows[0]) * gain / 2
        return norm(slip) / jnp.sqrt(slip @ slip + tilt**2 * (spin @ spin) + 1e-60)

    def applied_load(self, friction: Components) -> AppliedLoad:
        """Return the friction as efforts along the joint's freedoms."""
        return AppliedLoad(self.joint, None, combination(self.element.rows, friction))


def bearings(dynamics: ForwardDynamics) -> list[Bearing]:
    """List the mechanism's friction elements, in an order that depends on its structure alone."""
    result = []
    for name, joint in dynamics.mechanism.joints.items():
        state = dynamics.states[name]
        thrust = joint.thrust_rubs() if dynamics.mechanism.is_loaded_across else ()
        for element in (*joint.rubs(state.position), *thrust):
            axes = dynamics.frames[joint.parent].rotation if element.loads else IDENTITY
            loads = tuple(
                load._replace(
                    components=tuple(join(*(axes @ v for v in split(c))) for c in load.components)
                )
                for load in element.loads
            )
            result.append(Bearing(name, element._replace(loads=loads), Vec(state.velocity)))
    return result


def solve_joint_friction(
    dynamics: ForwardDynamics,
    bearings: Sequence[Bearing],
    deflections: Sequence[Components],
    applied: list[AppliedLoad],
) -> tuple[list[FrictionForce], dict[str, Array]]:
    """Return each bearing's friction, with the `applied` loads acting, and which joints jam."""
    forces = {
        index: bearing.force(Vec(()), deflections[index])
        for index, bearing in enumerate(bearings)
        if not bearing.element.loads
    }
    loaded = {index: bearing for index, bearing in enumerate(bearings) if index not in forces}
    if not loaded:
        return list(forces.values()), {}
    known = [bearings[index].applied_load(force.friction) for index, force in forces.items()]
    frictionless = dynamics.reactions(dynamics.motion(applied + known))
    base = {index: bearing.load_components(frictionless) for index, bearing in loaded.items()}

    # An effort is an unknown only if, by structure, it can change one of the loads.
    gains: dict[tuple[str, int], dict[int, Vec]] = {}
    for name in dict.fromkeys(bearing.joint for bearing in loaded.values()):
        rows = [row for b in loaded.values() if b.joint == name for row in b.element.rows]
        for freedom in range(len(rows[0])):
            if not all(is_zero(row[freedom]) for row in rows):
                unit = AppliedLoad(name, None, unit_row(freedom, len(rows[0])))
                reactions = dynamics.reactions(dynamics.response([unit]))
                gain = {
                    index: bearing.load_components(reactions) for index, bearing in loaded.items()
                }
                if not all(is_zero(entry) for column in gain.values() for entry in column):
                    gains[name, freedom] = gain

    def forces_under(efforts: Sequence[Real]) -> dict[int, FrictionForce]:
        return {
            index: bearing.force(
                combination([base[index], *(g[index] for g in gains.values())], (1.0, *efforts)),
                deflections[index],
                norm(Vec(entry for g in gains.values() for entry in g[index])),
            )
            for index, bearing in loaded.items()
        }

    def residual(efforts: list[Real]) -> list[Real]:
        """Return the efforts, less those of the friction under the loads that they cause."""
        loads = [
            loaded[i].applied_load(force.friction) for i, force in forces_under(efforts).items()
        ]
        caused = (
            total(p.load[freedom] for p in loads if p.joint == name) for name, freedom in gains
        )
        return list(Vec(efforts) - Vec(caused))

    efforts, failed = _find_root(residual, len(gains)) if gains else ([], [])
    jammed: dict[str, Array] = {}
    for (name, _), flag in zip(gains, failed, strict=True):
        jammed[name] = flag | jammed.get(name, False)
    forces |= forces_under(efforts)
    return [forces[index] for index in range(len(bearings))], jammed


class _NewtonState(NamedTuple):
    """An iterate, with the step that led to it and the pivots of the Jacobian before that step."""

    iterations: int | Array
    point: list[Real]
    step: list[Real]
    pivots: list[Real]
    misfit: Real = jnp.inf
    """The squared residual before that step."""
    share: Real = 1.0
    """How much of that step was taken."""

    def unconverged(self) -> list[Array]:
        """Return whether the last step still changed each unknown."""
        tolerance = _TOLERANCE * reduce(jnp.maximum, map(jnp.abs, self.point))
        return [jnp.abs(change) > tolerance for change in self.step]

    def locked(self) -> list[Array]:
        """Return whether each unknown's pivot shows that its joint is self-locking."""
        return [jnp.less(pivot, _LEAST_PIVOT) for pivot in self.pivots]


def _find_root(residual: _Function, size: int) -> tuple[list[Real], list[Array]]:
    """Return the root that Newton's method reaches from zero, and which unknowns it failed on.

    After a failure the root is zero. Derivatives follow from the implicit function theorem.
    """
    zeros: list[Real] = [jnp.zeros(())] * size

    def factorized(jacobian: _Function) -> Factorization:
        columns = [jacobian([*map(jnp.asarray, unit_row(j, size))]) for j in range(size)]
        return factorize(
            list(zip(*columns, strict=True)),
            lambda _, pivot: 1 / jnp.where(pivot < _LEAST_PIVOT, 1.0, pivot),
        )

    def newton(residual: _Function, guess: list[Real]) -> tuple[list[Real], list[Real]]:
        def iterate(last: _NewtonState) -> _NewtonState:
            value, jacobian = jax.linearize(residual, last.point)
            factors = factorized(jacobian)
            step = factors.solve(value)
            point = Vec(last.point) - step
            misfit = Vec(value) @ Vec(value)
            count = last.iterations + 1
            ahead = _NewtonState(count, list(point), list(step), factors.pivots, misfit)
            if size == 1:
                return ahead
            # Friction saturates, so whole steps can leap to and fro across the root.
            half = last.share / 2
            halfway = list(Vec(last.point) + Vec(last.step) * half)
            back = last._replace(iterations=count, point=halfway, share=half)
            return jax.tree.map(partial(jnp.where, misfit > last.misfit), back, ahead)

        def is_unfinished(last: _NewtonState) -> Array:
            # With several unknowns an early iterate can lock where the solution does not.
            hopeless = _any(last.locked()) & (size == 1)
            goes_on = _any(last.unconverged()) & ~hopeless & (last.iterations < _MOST_ITERATIONS)
            return goes_on | (last.iterations == 0)

        end = jax.lax.while_loop(is_unfinished, iterate, _NewtonState(0, guess, zeros, zeros))
        locked = end.locked()
        any_locked = _any(locked)
        flags = [
            jnp.where(any_locked, *pair) for pair in zip(locked, end.unconverged(), strict=True)
        ]
        failed = _any(flags)
        # The flags are floats, since `custom_root` gives each result a tangent of its own type.
        return [jnp.where(failed, 0.0, x) for x in end.point], [f.astype(float) for f in flags]

    def tangent_solve(jacobian: _Function, right: list[Real]) -> list[Real]:
        # XLA fuses nothing across a branch. Without one it joins the tangents of the reactions and
        # of the motion into a fusion whose code grows exponentially, and never ends compiling.
        factors = factorized(jacobian)
        return jax.lax.cond(
            jnp.isnan(factors.pivots[-1]),
            lambda right: [jnp.zeros(()) for _ in right],
            lambda right: [jnp.asarray(entry, float) for entry in factors.solve(right)],
            right,
        )

    root, failures = jax.lax.custom_root(residual, zeros, newton, tangent_solve, has_aux=True)
    flags = [failure > 0 for failure in failures]
    failed = _any(flags)
    return [jnp.where(failed, 0.0, entry) for entry in root], flags  # No derivative either.


def _any(flags: Sequence[Array]) -> Array:
    return reduce(jnp.logical_or, flags)
