"""Diagnoses for closed loops: drives that contradict one another, and overruled initial values."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Condition, Real, is_traced
from ..mechanism.algebra import stacked
from ..mechanism.joints.base import AbstractJoint, JointState
from ..mechanism.joints.motions import VELOCITIES, slices
from ..mechanism.mechanism import Mechanism
from ..mechanism.topology import coupled_joints
from .assembly import Assembly, assemble
from .start.freedoms import closure_scales, size_of
from .system import State, System

_APART = 1e-3
"""The opening of a loop (rad, or in sizes of the mechanism) that shows it to be locked."""
_ROUNDING = 0.01
"""The change in a starting value that is put down to its having been rounded."""


def _drives(mechanism: Mechanism) -> list[list[str]]:
    """Return, for each loop, the driven joints whose motions it ties together."""
    groups = coupled_joints(mechanism.topology(), mechanism.joints)
    return [[name for name in group if mechanism.joints[name].is_driven()] for group in groups]


def descriptions(mechanism: Mechanism) -> tuple[str, ...]:
    """Describe each loop's conflict of speeds and of positions, and last a loop that locks."""
    texts = []
    for loop, drives in zip(mechanism.topology().loops, _drives(mechanism), strict=True):
        *others, last = map(repr, drives or [loop])
        for what in ("speed", "position"):
            if others:
                joints = f"{', '.join(others)} and {last}"
                texts.append(f"the {what}s prescribed for joints {joints} conflict")
            else:
                texts.append(
                    f"the {what} prescribed for joint {last} conflicts with the loop through "
                    f"{loop!r}, which is rigid or at a dead centre"
                )
    if texts:
        texts.append("a drive has pushed its loop as far as the links allow")
    return tuple(texts)


def find_conflict(system: System, assembly: Assembly, stalled: Array, locked: Array) -> Array:
    """Return the index among the `descriptions` of the conflict that ended a run, or -1.

    Drives can conflict at the start, or agree there and part later. An adaptive solver has then
    `stalled`, which has other causes too, and one with fixed steps has found a loop `locked`.
    """
    at_limit = 2 * len(system.loops)  # The last of the descriptions follows two for each loop.
    index = jnp.where(locked & (assembly.open_loop < 0), at_limit, -1)
    for loop, drives in enumerate(_drives(system.mechanism)):
        if not drives or not assembly.redundant_drives:
            continue
        of_speeds = 2 * loop
        of_positions = 2 * loop + 1
        open_here = assembly.open_loop == loop
        index = jnp.where(open_here & assembly.closes_in_position, of_speeds, index)
        if len(drives) > 1:
            redundant = jnp.any(jnp.stack([assembly.redundant_drives[name] for name in drives]))
            parted = (assembly.open_loop < 0) & (stalled | locked)
            index = jnp.where(redundant & parted, of_speeds, index)
            start_apart = redundant & open_here & ~assembly.closes_in_position
            index = jnp.where(start_apart, of_positions, index)
    return index


def is_locked(system: System, time: Real, state: State) -> Condition:
    """Return whether drives hold a loop open in a `state` that was projected on to the loops."""
    if not any(_drives(system.mechanism)):
        return False
    closure = system.dynamics(time, system.unpack(state)[0]).closure
    opening = stacked(closure.position()) / closure_scales(system.mechanism)
    return jnp.max(jnp.abs(opening)) > _APART


def warn_of_overruled_values(mechanism: Mechanism, start: Real) -> None:
    """Warn if closing the loops changes a starting value that was not meant to be rough.

    Those are the speeds other than zero, and the positions of joints with `keep_initial`. Nothing
    is computed unless one of them has a rival in its loop, nor while values are traced.
    """
    groups = coupled_joints(mechanism.topology(), mechanism.joints)
    if not groups or any(map(is_traced, jax.tree.leaves((mechanism, start)))):
        return
    joints = mechanism.joints
    rivals = {}
    for group in groups:
        exact = [name for name in group if _is_stated(joints[name])]
        for name in exact:
            others = [other for other in exact if other != name]
            if others and not joints[name].is_driven():
                rivals[name] = others
    if not rivals:
        return
    assembled, size, open_loop = _assembled(mechanism, start)
    if is_traced(open_loop) or open_loop >= 0:
        return
    for name, others in rivals.items():
        for key, stated, actual, unit in _overruled(joints[name], assembled[name], float(size)):
            warnings.warn(
                f"joints.{name}.initial.{key}: {stated:.4g} {unit} conflicts with what is given "
                f"for {' and '.join(map(repr, others))} in the same loop, so the run starts from "
                f"{actual:.4g} {unit}. Remove it, or make them agree.",
                stacklevel=3,
            )


def _is_stated(joint: AbstractJoint) -> bool:
    """Return whether the joint's initial values are meant exactly.

    This is asked at every call of `simulate`, where `initial_state` would be too slow.
    """
    initial = getattr(joint, "initial", None)
    speeds = jax.tree.leaves([getattr(initial, name, None) for name in VELOCITIES])
    moves = any(not is_traced(speed) and speed != 0 for speed in speeds)
    return moves or joint.keep_initial or joint.is_driven()


@jax.jit
def _assembled(mechanism: Mechanism, start: Real) -> tuple[dict[str, JointState], Real, Array]:
    system = System(mechanism)
    assembly = assemble(system, start)
    return system.unpack(assembly.state)[0], size_of(system.mechanism), assembly.open_loop


def _overruled(
    joint: AbstractJoint, assembled: JointState, size: float
) -> list[tuple[str, float, float, str]]:
    """List the key, stated value, assembled value and unit of each value that has changed."""
    stated = joint.initial_state()
    changed = []
    for motion, coordinates, rates in slices(joint.motions()):
        kind = motion.kind
        if joint.keep_initial:
            given = motion.coordinates(stated.position[coordinates])
            found = motion.coordinates(assembled.position[coordinates])
            scale = 1.0 if kind.turns else size
            for before, after in zip(given, found, strict=True):
                if abs(after - before) > _ROUNDING * scale:
                    changed.append((kind.position, before, after, kind.unit))
        for before, after in zip(stated.velocity[rates], assembled.velocity[rates], strict=True):
            if before != 0 and not np.isclose(after, before, rtol=_ROUNDING, atol=0):
                changed.append((kind.velocity, before, after, f"{kind.unit}/s"))
    return changed
