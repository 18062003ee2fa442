"""A mechanism's freedoms as one vector, and the choice of those that are adjusted to close it."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ..._fields import Real
from ...mechanism.algebra import Vec, stacked, unstacked, vector
from ...mechanism.joints.base import JointState
from ...mechanism.joints.motions import Motion
from ...mechanism.mechanism import Mechanism
from ...mechanism.ties import eliminate, transmissions
from ...mechanism.topology import coupled_joints
from ..drivetrain import with_main, with_relations
from ..kinematics import kinematics
from ..layout import JointStates
from ..linear import product
from ..loops import Closure
from ..spatial import used_entries

Change = Float[Array, " freedoms"]
"""A move or a speed along each freedom, in units of `Freedoms.scales`."""
Mask = Bool[Array, " freedoms"]
Jacobian = Float[Array, "conditions freedoms"]


class Freedom(NamedTuple):
    """A joint, and the index of one of its freedoms."""

    joint: str
    index: int


def size_of(mechanism: Mechanism) -> Real:
    """Return a length (m) that is typical of the mechanism."""
    joints = mechanism.joints.values()
    points = [vector(at) for joint in joints for at in (joint.parent_at, joint.child_at)]
    square = reduce(jnp.maximum, (point @ point for point in points))
    return jnp.sqrt(jnp.where(square > 0, square, 1.0))


def closure_scales(mechanism: Mechanism) -> Array:
    """Return the scale of each of the loops' residuals: one radian, or the mechanism's size."""
    entries = np.tile(used_entries(mechanism.planar), len(mechanism.topology().loops))
    return jnp.where(entries < 3, 1.0, size_of(mechanism))


def moved(
    mechanism: Mechanism, joints: JointStates, step: Mapping[str, tuple[Real, ...]]
) -> dict[str, JointState]:
    """Return the states after a small `step` in position along each joint's freedoms."""
    result = {}
    for name, state in joints.items():
        change = mechanism.joints[name].position_rate(state._replace(velocity=step[name]))
        result[name] = state._replace(position=tuple(Vec(state.position) + Vec(change)))
    return result


class Freedoms:
    """The freedoms of a `lowered` mechanism, scaled so that all count like angles of its links.

    An elastic gear ties its shaft to its joint as a rigid one does, and its transmission error is
    a freedom of its own. So a loop is closed through every kind of gear and mimic alike.
    """

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism = mechanism
        joints = mechanism.joints
        self.all = [
            Freedom(name, index)
            for name, joint in joints.items()
            for index in range(len(joint.freedom_motions()))
        ]
        self.place = {freedom: place for place, freedom in enumerate(self.all)}
        self.driven = {name: self.main(name) for name in joints if joints[name].is_driven()}
        """The place in the vector of each prescribed coordinate, by joint."""
        self._relations = eliminate(joints, self.driven, elastic=True)
        self.yields = self.mask(
            Freedom(name, give.index) for name, joint in joints.items() for give in joint.gives()
        )
        """Which freedoms only take up play, or deflect under load."""
        self.in_loops = {
            name for group in coupled_joints(mechanism.topology(), joints) for name in group
        }
        self.turns = np.array([self.motion(freedom).kind.turns for freedom in self.all], bool)
        """Which freedoms are rotations."""
        self.conditions = len(mechanism.topology().loops) * len(used_entries(mechanism.planar))
        """The number of the loops' residuals."""
        self.size = size_of(mechanism)
        self.scales = stacked([self._scale(freedom) for freedom in self.all])
        self.order = self._order_of_adjustment()
        """The places in the vector that may be adjusted, in the order in which they give way."""

    def motion(self, freedom: Freedom) -> Motion:
        """Return the motion of its joint to which a freedom belongs."""
        return self.mechanism.joints[freedom.joint].freedom_motions()[freedom.index]

    def main(self, joint: str) -> int:
        """Return the place in the vector of a joint's main coordinate."""
        return self.place[Freedom(joint, len(self.mechanism.joints[joint].freedom_motions()) - 1)]

    def mask(self, freedoms: Iterable[Freedom]) -> np.ndarray:
        return np.isin(np.arange(len(self.all)), [self.place[freedom] for freedom in freedoms])

    def _scale(self, freedom: Freedom) -> Real:
        shaft = transmissions(self.mechanism.joints).get(freedom.joint)
        if shaft is not None and self.place[freedom] == self.main(freedom.joint):
            return abs(shaft.reduction()) * (1.0 if shaft.output_effort == "torque" else self.size)
        return 1.0 if self.turns[self.place[freedom]] else self.size

    def _order_of_adjustment(self) -> np.ndarray:
        """Order the freedoms that neither a drive nor a tie determines.

        The joints that close loops give way first, then the tree's joints from the last to the
        first, then those with `keep_initial`, then what deflects, and last any play.
        """
        joints = self.mechanism.joints
        loops = self.mechanism.topology().loops
        determined = {*self.driven.values(), *map(self.main, self._relations)}

        def reluctance(place: int) -> tuple[bool | int, ...]:
            name = self.all[place].joint
            is_play = self.motion(self.all[place]).play is not None
            return is_play, self.yields[place], joints[name].keep_initial, name not in loops, -place

        free = (place for place in range(len(self.all)) if place not in determined)
        return np.array(sorted(free, key=reluctance), dtype=int)

    def by_joint(self, change: Change) -> dict[str, tuple[Real, ...]]:
        """Split a vector into each joint's entries, in SI units."""
        entries = iter(unstacked(change * self.scales))
        return {
            name: tuple(next(entries) for _ in joint.freedom_motions())
            for name, joint in self.mechanism.joints.items()
        }

    def tied(self, joints: JointStates) -> dict[str, JointState]:
        """Return the states, with each coordinate that a gear or a mimic determines put there."""
        tied = with_relations(self.mechanism.joints, self._relations, joints)
        # The states go round loops, whose carry must be arrays of one type and not structural
        # zeros.
        return jax.tree.map(lambda entry: jnp.asarray(entry, dtype=float), tied)

    def stated(self, time: Real) -> dict[str, JointState]:
        """Return the joints' initial states, with each drive where it is at `time` (s)."""
        states = {name: joint.initial_state() for name, joint in self.mechanism.joints.items()}
        for name in self.driven:
            position, velocity, _ = self.mechanism.drive(name, time)
            states[name] = with_main(states[name], position, velocity)
        return self.tied(states)

    def moved(self, joints: JointStates, change: Change) -> dict[str, JointState]:
        return self.tied(moved(self.mechanism, joints, self.by_joint(change)))

    def coordinates(self, joints: JointStates) -> Change:
        """Return the coordinate along each freedom. That of a ball is its rotation vector."""
        coordinates = []
        for name, joint in self.mechanism.joints.items():
            coordinates += joint.coordinates(joints[name].position)
        return stacked(coordinates) / self.scales

    def velocities(self, joints: JointStates) -> Change:
        return stacked([joints[name].velocity[index] for name, index in self.all]) / self.scales

    def with_velocities(self, joints: JointStates, speeds: Change) -> dict[str, JointState]:
        velocities = self.by_joint(speeds)
        moving = {name: joints[name]._replace(velocity=velocities[name]) for name in velocities}
        return self.tied(moving)

    def _closure(self, joints: JointStates) -> Closure:
        return Closure(self.mechanism, kinematics(self.mechanism, joints, {}).frames)

    def opening(self, joints: JointStates) -> Float[Array, " conditions"]:
        """Return how far each loop is from closed, in radians and in sizes of the mechanism."""
        return stacked(self._closure(joints).position()) / closure_scales(self.mechanism)

    def opening_rate(self, joints: JointStates) -> Float[Array, " conditions"]:
        return stacked(self._closure(joints).velocity()) / closure_scales(self.mechanism)

    def jacobian(self, joints: JointStates) -> Jacobian:
        """Return the loops' constraint Jacobian. The column of a tied coordinate is zero."""

        def column(unit: Change) -> Array:
            return self.opening_rate(self.with_velocities(joints, unit))

        return jax.lax.map(column, jnp.eye(len(self.all))).T


def independent_columns(
    jacobian: Jacobian, order: np.ndarray, allowed: Array | None = None
) -> Mask:
    """Mark each column that adds to the span of those before it in `order`.

    A column may be listed twice. It takes part only at the places that are `allowed`.
    """

    def add(
        carry: tuple[Array, Mask], item: tuple[Array, Array]
    ) -> tuple[tuple[Array, Mask], None]:
        # This is Gram-Schmidt: `projection` is on to the span of the columns chosen so far.
        projection, chosen = carry
        index, is_allowed = item
        column = jacobian[:, index]
        rest = column - product(projection, column)
        square = jnp.sum(rest**2)
        adds = is_allowed & (square > 1e-14)
        projection += rest[:, None] * rest[None, :] * jnp.where(adds, 1 / square, 0.0)
        return (projection, chosen | (adds & (jnp.arange(len(chosen)) == index))), None

    rows, columns = jacobian.shape
    start = jnp.zeros((rows, rows)), jnp.zeros(columns, bool)
    indices = jnp.asarray(order)
    if allowed is None:
        allowed = jnp.ones(len(order), bool)
    (_, chosen), _ = jax.lax.scan(add, start, (indices, allowed))
    return chosen
