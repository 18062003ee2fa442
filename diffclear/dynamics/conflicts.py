"""Drives that contradict one another through a closed loop, and starting values it overrules."""

import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._fields import Real, is_traced
from ..mechanism.joints.base import AbstractJoint, JointState
from ..mechanism.joints.motions import slices
from ..mechanism.mechanism import Mechanism
from ..mechanism.topology import coupled_joints
from .assembly import Assembly, Freedoms, assemble
from .loops import Closure
from .system import System

_APART = 1e-4
"""The opening of a loop (rad, or in sizes of the mechanism) at which its drives have parted."""
_ROUNDING = 0.01
"""The change in a starting value that is put down to its having been rounded."""


class Conflict(NamedTuple):
    description: Array
    """An index into `descriptions`, or -1 if no drives conflict."""
    time: Real
    """When the run ended."""
    states: Float[Array, "times state"]
    """Infinite from the sample at which the drives had parted."""


def _drives(mechanism: Mechanism) -> list[list[str]]:
    """For each loop, the driven joints whose motions it ties together."""
    groups = coupled_joints(mechanism.topology(), mechanism.joints)
    return [[name for name in group if mechanism.joints[name].is_driven()] for group in groups]


def descriptions(mechanism: Mechanism) -> tuple[str, ...]:
    """For each loop, a conflict of speeds and then one of positions, in words."""
    found = []
    for loop, drives in zip(mechanism.topology().loops, _drives(mechanism), strict=True):
        *others, last = map(repr, drives or [loop])
        for what in ("speed", "position"):
            found.append(
                f"the {what}s prescribed for joints {', '.join(others)} and {last} conflict"
                if others
                else f"the {what} prescribed for joint {last} conflicts with the loop through "
                f"{loop!r}, which is rigid or at a dead centre"
            )
    return tuple(found)


def find_conflict(
    system: System,
    assembly: Assembly,
    times: Float[Array, " times"],
    states: Float[Array, "times state"],
    end: Real,
    stalled: Real,
) -> Conflict:
    """Whether drives conflict in a run that went on to `end`, where it may have `stalled`.

    Drives can conflict at the start, or agree there and part later. An adaptive solver then
    stalls, but one with fixed steps goes on with the loop open, which the `states` show.
    """
    index = jnp.array(-1)
    for loop, drives in enumerate(_drives(system.mechanism)):
        if not drives or not assembly.surplus:
            continue
        open_here = assembly.open_loop == loop
        end = jnp.where(open_here, times[0], end)
        index = jnp.where(open_here & assembly.reaches, 2 * loop, index)
        if len(drives) == 1:
            continue
        surplus = jnp.any(jnp.stack([assembly.surplus[name] for name in drives]))
        index = jnp.where(open_here & ~assembly.reaches & surplus, 2 * loop + 1, index)
        parted = stalled
        if system.rigid:
            apart = surplus & (_openings(system, times, states)[:, loop] > _APART)
            parted = apart.any()
            end = jnp.where(parted, times[apart.argmax()], end)
            states = jnp.where((parted & (times >= end))[:, None], jnp.inf, states)
        index = jnp.where((assembly.open_loop < 0) & parted & surplus, 2 * loop, index)
    return Conflict(index, end, states)


def _openings(system: System, times: Array, states: Array) -> Float[Array, "times loops"]:
    freedoms = Freedoms(system)

    def opening(time: Real, state: Array) -> Array:
        joints = system.posed(time, system.unpack(state)[0]).states
        mismatch = jnp.abs(freedoms.mismatch(joints, Closure.position))
        return jnp.where(jnp.isfinite(state).all(), mismatch.reshape(len(system.loops), -1), 0.0)

    return jax.vmap(opening)(times, jax.lax.stop_gradient(states)).max(axis=-1)


def warn_of_overruled_values(mechanism: Mechanism, start: Real) -> None:
    """Warn if closing the loops changes a starting value that was not meant to be rough.

    Those are the speeds other than zero, and the positions of joints with `keep_initial`. Nothing
    is computed unless one of them has a rival in its loop, nor while values are traced.
    """
    groups = coupled_joints(mechanism.topology(), mechanism.joints)
    if not groups or any(map(is_traced, jax.tree.leaves((mechanism, start)))):
        return
    joints = mechanism.joints
    groups = [[name for name in group if _is_stated(joints[name])] for group in groups]
    rivals = {
        name: [other for other in group if other != name]
        for group in groups
        for name in group
        if len(group) > 1 and not joints[name].is_driven()
    }
    if not rivals:
        return
    assembled, size, open_loop = _assembled(mechanism, start)
    if is_traced(open_loop) or open_loop >= 0:
        return
    for name, others in rivals.items():
        for key, given, found, unit in _overruled(joints[name], assembled[name], float(size)):
            warnings.warn(
                f"joints.{name}.initial.{key}: {given:.4g} {unit} conflicts with what is given for "
                f"{' and '.join(map(repr, others))} in the same loop, so the run starts from "
                f"{found:.4g} {unit}. Remove it, or make them agree.",
                stacklevel=3,
            )


def _is_stated(joint: AbstractJoint) -> bool:
    moves = any(not is_traced(speed) and speed != 0 for speed in joint.initial_state().velocity)
    return joint.is_driven() or joint.keep_initial or moves


@jax.jit
def _assembled(mechanism: Mechanism, start: Real) -> tuple[dict[str, JointState], Real, Array]:
    system = System(mechanism)
    assembly = assemble(system, start)
    return system.unpack(assembly.state)[0], system.size(), assembly.open_loop


def _overruled(
    joint: AbstractJoint, found: JointState, size: float
) -> list[tuple[str, float, float, str]]:
    """The key, given value, assembled value and unit of each stated value that has changed."""
    given, changed = joint.initial_state(), []
    for motion, own, rates in slices(joint.motions()):
        kind = motion.kind
        positions = (motion.coordinates(state.position[own]) for state in (given, found))
        for before, after in zip(*positions, strict=True) if joint.keep_initial else ():
            if abs(after - before) > _ROUNDING * (1.0 if kind.turns else size):
                changed.append((kind.position, before, after, kind.unit))
        for before, after in zip(given.velocity[rates], found.velocity[rates], strict=True):
            if before != 0 and not np.isclose(after, before, rtol=_ROUNDING, atol=0):
                changed.append((kind.velocity, before, after, f"{kind.unit}/s"))
    return changed
