"""Where each state lies in the one flat vector that the solvers integrate."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from .._fields import Real
from ..laws.friction import Components
from ..mechanism.algebra import stacked, unstacked
from ..mechanism.joints.base import JointState
from ..mechanism.states import States

State = Float[Array, " state"]
JointStates = Mapping[str, JointState]


class AuxiliaryStates(NamedTuple):
    """The states other than the joints' coordinates, grouped by how a solver treats them.

    A new kind of part needs no new group: whatever it declares goes in the first.
    """

    declared: Mapping[str, States]
    """The states that parts declare, by each part's key. They follow that part's `rates`."""
    deflections: Sequence[Components] = ()
    """The friction law's state at each site and then each bearing. A step's end may erase one."""
    jams: Sequence[Real] = ()
    """For each joint that could jam, the time spent jammed. A step that adds any is refused."""
    impact_speeds: Sequence[Real] = ()
    """Each site's impact speed, which is constant within a step and latched after it."""
    speeds: Sequence[Real] = ()
    """The speed along each row. A rigid system has this and `forces` in place of the last three."""
    forces: Sequence[Components] = ()
    """The forces along the rows of each site and then of each bearing."""


class Layout:
    """The order of a state vector: the joints' positions, their velocities, and the auxiliaries.

    The shapes are those of `joints` and of `blank`, whose entries are all zero.
    """

    def __init__(self, joints: JointStates, blank: AuxiliaryStates) -> None:
        self._joints = {name: jax.tree.map(lambda _: 0.0, state) for name, state in joints.items()}
        self.blank = blank
        self.position_count = sum(len(state.position) for state in joints.values())
        """The number of the joints' positions, which come first."""
        velocity_count = sum(len(state.velocity) for state in joints.values())
        self._coordinates = self.position_count + velocity_count
        self.size = self._coordinates + len(list(_entries(blank)))

    def pack(self, joints: Iterable[JointState], auxiliary: AuxiliaryStates | None = None) -> State:
        """Join the states into one vector. The auxiliary ones are zero by default."""
        states = list(joints)
        positions = [entry for state in states for entry in state.position]
        velocities = [entry for state in states for entry in state.velocity]
        return stacked([*positions, *velocities, *_entries(auxiliary or self.blank)])

    def unpack(self, state: State | np.ndarray) -> tuple[dict[str, JointState], AuxiliaryStates]:
        """Split a vector into the joints' states and the auxiliary ones."""
        entries = iter(unstacked(state) if isinstance(state, jax.Array) else state)
        shapes = self._joints.values()
        positions = [tuple(islice(entries, len(shape.position))) for shape in shapes]
        velocities = [tuple(islice(entries, len(shape.velocity))) for shape in shapes]

        def taken(zero: Real) -> Real:
            """Take the next entry, or the next several if the state is a vector."""
            shape = np.shape(zero)
            return stacked(list(islice(entries, shape[0]))) if shape else next(entries)

        joints = dict(zip(self._joints, map(JointState, positions, velocities), strict=True))
        return joints, jax.tree.map(taken, self.blank)

    def filled(self, **levels: float | Mapping[str, float]) -> AuxiliaryStates:
        """Return auxiliary states with one level in each named group, and zero in the rest.

        The `declared` states may have a level for each part.
        """
        groups = {}
        for name, level in levels.items():
            # JAX sorts a plain dictionary's keys, and the declared states keep the parts' order.
            prefix = OrderedDict(level) if isinstance(level, Mapping) else level
            groups[name] = jax.tree.map(_raised, prefix, getattr(self.blank, name))
        return self.blank._replace(**groups)

    def mask(self, *groups: str) -> np.ndarray:
        """Return which entries of the vector belong to these groups of auxiliary states."""
        marks = _entries(self.filled(**dict.fromkeys(groups, 1.0)))
        return np.array([*[0.0] * self._coordinates, *marks]) > 0


def _raised(level: float, zeros: object) -> object:
    return jax.tree.map(lambda zero: zero + level, zeros)


def _entries(auxiliary: AuxiliaryStates) -> Iterator[Real]:
    for leaf in jax.tree.leaves(auxiliary):
        if getattr(leaf, "ndim", 0):
            yield from leaf
        else:
            yield leaf
