"""Friction in joints without play, where it follows the reaction that it helps to cause.

The reactions are linear in the friction's efforts, so Newton's method runs on those few numbers
and not on the whole mechanism. It starts from no friction, and so finds the solution that is
continuous with that of a smooth joint. Where there is none, the joint jams.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from .._fields import Real
from ..laws.friction import AbstractFriction, Components, resist
from ..mechanism.algebra import (
    Mat,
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
from .multibody import AppliedLoad
from .newton import find_root
from .spatial import join, split


class FrictionForce(NamedTuple):
    """The friction (N) on a joint's child along each row, its law's state rate, and the slip."""

    friction: Components
    deflection_rate: Components = ()
    slip: Components = ()


class JointFriction(NamedTuple):
    """The friction in each bearing, and by joint whether it has no consistent solution."""

    forces: list[FrictionForce]
    is_jammed: dict[str, Array]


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
        components = []
        for load in self.element.loads:
            components += [row @ reactions[self.joint] for row in load.components]
        return Vec(components)

    def normal_load(self, components: Vec) -> Real:
        """Return the normal load (N): the preload, plus each term's weighted magnitude."""
        entries = iter(components)
        terms = [self.element.preload]
        for weight, picks in self.element.loads:
            part = Vec(islice(entries, len(picks)))
            terms.append(mul(weight, norm(part)))
        return total(terms)

    def resisted(self, vector: Vec, components: Vec) -> Vec:
        """Return the part of a slip or a force that friction acts on. A ball spins freely."""
        if not self.element.is_ball:
            return vector
        axis, _ = normalized(components)
        return across(vector, axis)

    def sense(self, components: Vec) -> Real:
        """Return the sign with which the law takes slips and gives forces."""
        return jnp.where(components[0] < 0, -1.0, 1.0) if self.element.is_mesh else 1.0

    def slip(self, components: Vec) -> Components:
        """Return the sliding speed along each row."""
        speeds = Vec(row @ self.velocity for row in self.element.rows)
        return self.resisted(speeds, components).entries

    def force(self, components: Vec, deflection: Components, gain: Real = 0.0) -> FrictionForce:
        """Evaluate the friction law under this load, and limit its force to any cap.

        `gain` is how much the load changes for a unit of friction's effort.
        """
        slip = self.slip(components)
        sense = self.sense(components)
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
            if element.loads:
                element = _in_world_axes(element, dynamics.frames[joint.parent].rotation)
            result.append(Bearing(name, element, Vec(state.velocity)))
    return result


def _in_world_axes(element: FrictionElement, axes: Mat) -> FrictionElement:
    """Turn an element's load terms from the `axes` of its joint's parent into the world's."""

    def turned(row: Vec) -> Vec:
        angular, linear = split(row)
        return join(axes @ angular, axes @ linear)

    loads = [
        load._replace(components=tuple(map(turned, load.components))) for load in element.loads
    ]
    return element._replace(loads=tuple(loads))


class _Unknown(NamedTuple):
    """An effort of friction along one `freedom` of a `joint`."""

    joint: str
    freedom: int
    gains: dict[int, Vec]
    """By each loaded bearing's index, the change in its load components for a unit effort."""


def solve_joint_friction(
    dynamics: ForwardDynamics,
    bearings: Sequence[Bearing],
    deflections: Sequence[Components],
    applied: list[AppliedLoad],
) -> JointFriction:
    """Return each bearing's friction, with the `applied` loads acting, and which joints jam."""
    # Friction that has only a preload is known at once, and counts as one more applied load.
    forces = {}
    loaded = {}
    for index, bearing in enumerate(bearings):
        if bearing.element.loads:
            loaded[index] = bearing
        else:
            forces[index] = bearing.force(Vec(()), deflections[index])
    if not loaded:
        return JointFriction(list(forces.values()), {})
    known = [bearings[index].applied_load(force.friction) for index, force in forces.items()]
    frictionless = dynamics.reactions(dynamics.motion(applied + known))
    base = {index: bearing.load_components(frictionless) for index, bearing in loaded.items()}
    unknowns = _unknown_efforts(dynamics, loaded)

    def forces_under(efforts: Sequence[Real]) -> dict[int, FrictionForce]:
        """Evaluate each loaded bearing's law, under the load that these efforts cause."""
        found = {}
        for index, bearing in loaded.items():
            gains = [unknown.gains[index] for unknown in unknowns]
            components = combination([base[index], *gains], (1.0, *efforts))
            gain = norm(Vec(entry for column in gains for entry in column))
            found[index] = bearing.force(components, deflections[index], gain)
        return found

    def residual(efforts: list[Real]) -> list[Real]:
        """Return the efforts, less those of the friction under the loads that they cause."""
        frictions = forces_under(efforts).items()
        loads = [loaded[index].applied_load(force.friction) for index, force in frictions]
        caused = []
        for joint, freedom, _ in unknowns:
            caused.append(total(each.load[freedom] for each in loads if each.joint == joint))
        return list(Vec(efforts) - Vec(caused))

    efforts: list[Real] = []
    is_jammed: dict[str, Array] = {}
    if unknowns:
        efforts, failed = find_root(residual, len(unknowns))
        for unknown, flag in zip(unknowns, failed, strict=True):
            is_jammed[unknown.joint] = flag | is_jammed.get(unknown.joint, False)
    forces |= forces_under(efforts)
    return JointFriction([forces[index] for index in range(len(bearings))], is_jammed)


def _unknown_efforts(dynamics: ForwardDynamics, loaded: Mapping[int, Bearing]) -> list[_Unknown]:
    """List the efforts of the `loaded` bearings that can, by structure, change one of the loads."""
    rows_by_joint: dict[str, list[Vec]] = {}
    for bearing in loaded.values():
        rows_by_joint.setdefault(bearing.joint, []).extend(bearing.element.rows)
    unknowns = []
    for joint, rows in rows_by_joint.items():
        size = len(rows[0])
        for freedom in range(size):
            if all(is_zero(row[freedom]) for row in rows):
                continue
            unit = AppliedLoad(joint, None, unit_row(freedom, size))
            reactions = dynamics.reactions(dynamics.response([unit]))
            gains = {index: bearing.load_components(reactions) for index, bearing in loaded.items()}
            if not all(is_zero(entry) for column in gains.values() for entry in column):
                unknowns.append(_Unknown(joint, freedom, gains))
    return unknowns
