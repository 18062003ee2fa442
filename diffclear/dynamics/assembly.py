"""The assembly of a mechanism: the one state in which a run starts.

Each stage works on what the one before has left, with all the gears and mimics in place:

1. The loops are closed on their drawn branch (`start/branches.py`).
2. Each latch takes its side from that pose.
3. Whatever the weight and the springs press on is seated (`start/seating.py`).
4. The speeds are made to suit the loops.
5. Filters settle, and controllers take up the weight (`System.settled`).
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from .._fields import Real
from ..laws.smooth import root
from ..mechanism.algebra import norm, vector
from .contact_forces import sites
from .layout import AuxiliaryStates, JointStates
from .linear import damped_pseudoinverse, product
from .start.branches import ORDERS, closed_positions
from .start.freedoms import Freedoms, Jacobian, independent_columns
from .start.seating import has_seats, seated
from .system import State, System

_CLOSED = 1e-7
"""The residual (rad, or in sizes of the mechanism) under which a loop counts as closed."""


class Assembly(NamedTuple):
    """An initial state vector, and how far its loops could be closed and its parts seated."""

    state: State
    open_loop: Array
    """The index of the loop that is furthest from closed, or -1 if all are closed."""
    closes_in_position: Array
    """Whether the loops are closed in position, so that only speeds can have left one open."""
    redundant_drives: Mapping[str, Array]
    """For each driven joint, whether the loops would fix its motion without that drive."""
    is_seated: Array
    """Whether the parts that give under the weight were found a place of rest."""

    @classmethod
    def closed(cls, state: State) -> "Assembly":
        """Return the assembly of a state that needs no closing."""
        return cls(state, jnp.array(-1), jnp.array(True), {}, jnp.array(True))


def assemble(system: System, time: Real) -> Assembly:
    """Find the state at `time` (s). Derivatives follow from the implicit function theorem."""
    freedoms = Freedoms(system.mechanism)
    pose = closed_positions(freedoms, time)
    auxiliary = system.latched_at_start(time, pose.joints)
    joints = pose.joints
    jacobian = pose.jacobian
    is_seated = jnp.array(True)
    if has_seats(system):
        joints, jacobian, is_seated = seated(system, freedoms, time, joints, auxiliary)
        auxiliary = _as_if_set_down(system, time, pose.joints, joints, auxiliary)
    opening = jnp.abs(pose.opening)
    open_loop = jnp.array(-1)
    if system.loops:
        joints, opening_rate = _closed_speeds(freedoms, joints, jacobian)
        # A loop that is open in position cannot be seated, nor its speeds be judged.
        residuals = jnp.where(opening.max() < _CLOSED, opening_rate * is_seated, opening)
        residuals = residuals.reshape(len(system.loops), -1).max(axis=1)
        open_loop = jnp.where(residuals.max() < _CLOSED, -1, jnp.argmax(residuals))
    # JAX's loops have sorted the joints by name, and the state vector has the mechanism's order.
    in_order = {name: joints[name] for name in system.initial_states}
    state = system.settled(time, in_order, auxiliary)
    redundant_drives = {name: pose.independent[place] for name, place in freedoms.driven.items()}
    return Assembly(state, open_loop, jnp.all(opening < _CLOSED), redundant_drives, is_seated)


def _as_if_set_down(
    system: System, time: Real, before: JointStates, after: JointStates, auxiliary: AuxiliaryStates
) -> AuxiliaryStates:
    """Give each contact that was seated the impact speed of a fall through its own depth.

    A law that divides by that speed then damps the seat about as it would an impact. With the least
    speed that it allows, the seat would be overdamped, and take several times the steps.
    """
    if system.rigid:
        return auxiliary
    gravity = norm(vector(system.mechanism.gravity))
    speeds = []
    unloaded = sites(system.dynamics(time, before, auxiliary))
    loaded = sites(system.dynamics(time, after, auxiliary))
    for old, new in zip(unloaded, loaded, strict=True):
        sunk = new.geometry.penetration - jnp.maximum(old.geometry.penetration, 0.0)
        speeds.append(root(2 * gravity * sunk))
    return auxiliary._replace(impact_speeds=speeds)


def _closed_speeds(
    freedoms: Freedoms, joints: JointStates, jacobian: Jacobian
) -> tuple[JointStates, Array]:
    """Adjust the speeds to suit the loops, and return them with the share that still does not.

    A speed of zero was probably left out, so those give way before any that is stated.
    """
    stated = lax.stop_gradient(freedoms.velocities(joints))
    order = freedoms.order
    is_left_out = (stated[order] == 0) & ~freedoms.yields[order]
    # The order is gone through twice: first for the speeds that were left out, and then for all.
    allowed = jnp.concatenate([is_left_out, jnp.ones(len(order), bool)])
    adjusted = independent_columns(jacobian, np.tile(order, 2), allowed)
    inverse = damped_pseudoinverse(jacobian * adjusted[None, :], 1e-13)

    def corrected(joints: JointStates, _: None) -> tuple[JointStates, Array]:
        rate = freedoms.opening_rate(joints)
        speeds = freedoms.velocities(joints)
        fastest = jnp.maximum(jnp.max(jnp.abs(stated)), jnp.max(jnp.abs(speeds)))
        share = jnp.abs(lax.stop_gradient(rate / (fastest + 1e-30)))
        return freedoms.with_velocities(joints, speeds - product(inverse, rate)), share

    # The first step finds the values, and the others their derivatives.
    joints, shares = lax.scan(corrected, joints, length=1 + ORDERS)
    return joints, shares[-1]
