"""Whether a mechanism is stiff: whether some motion dies away far faster than anything moves.

The solver is compiled in, so this is structure. Like a beam's cuts it is decided while the values
are still numbers, from a rough rate of decay for each damper and each dry friction that sticks.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax

from .._fields import Real, ensured, is_traced
from ..laws.friction import AbstractFriction, sticking_speed
from .carried import Carried, carried_by_joints
from .forces import Spring
from .joints.axis import AbstractAxisJoint, is_coulomb_level
from .joints.base import AbstractJoint
from .joints.transmission import AbstractTransmission
from .motor import DCMotor
from .parts import Parts
from .pid import PID
from .ties import transmissions
from .topology import coupled_joints

_STIFF = 1e5
"""The rate (1/s) above which keeping explicit steps stable costs more than implicit ones do."""

_GRAVITY = 9.81
"""Friction that follows a load is taken to follow the weight on Earth."""


class _Decay(NamedTuple):
    """A motion that dies away at the rate `damping / inertia` (1/s)."""

    damping: Real
    inertia: Real


def is_stiff(mechanism: Parts, before: bool | None) -> bool:
    """Decide whether a mechanism is stiff. While values are traced, keep the choice made `before`.

    `mechanism` must hold its laws, and not name them.
    """
    moving = _kept_moving(mechanism)
    free = {name: joint for name, joint in mechanism.joints.items() if name not in moving}
    # This much is structure, so it holds for traced values too.
    if _holds_by_default(free.values(), mechanism):
        return True
    parts = mechanism.bodies, mechanism.joints, mechanism.contacts, mechanism.forces
    if any(map(is_traced, jax.tree.leaves(parts))):
        return bool(before)
    carried = carried_by_joints(mechanism)
    decays = []
    for name, joint in free.items():
        decays += _of_joint(joint, carried[name], carried)
    decays += _of_loads(mechanism, carried, moving)
    return any(damping > _STIFF * inertia > 0 for damping, inertia in decays)


def _holds_by_default(free: Iterable[AbstractJoint], mechanism: Parts) -> bool:
    """Whether any friction that can stick has the default speed, which is tiny so as to hold."""
    laws: list[object] = [contact.friction for contact in mechanism.contacts.values()]
    for joint in free:
        if isinstance(joint, AbstractAxisJoint) and joint.holds_by_default():
            return True
        laws += joint.holding_frictions().values()
    return any(isinstance(law, AbstractFriction) and law.holds_by_default() for law in laws)


def _kept_moving(mechanism: Parts) -> set[str]:
    """Name the joints that cannot stick: those prescribed, or in a loop that a crank turns."""
    joints = mechanism.joints
    ties = mechanism.ties()
    steady = {name for name in ties.driven if joints[name].steady_speed() is not None}
    steady |= {shaft.joint for name, shaft in transmissions(joints).items() if name in steady}
    moving = ties.prescribed | steady
    for loop in coupled_joints(mechanism.topology(), joints):
        if steady.intersection(loop):
            moving.update(loop)
    # The mesh of a prescribed shaft still damps its joint.
    for name in ties.prescribed:
        if getattr(joints[name], "mesh_damping", None) is not None:
            moving.remove(name)
    return moving


def _slope(law: object) -> Real:
    """Return a friction law's coefficient for a unit of slip speed, while it sticks."""
    speed = sticking_speed(law)
    return law.peak() / speed if isinstance(law, AbstractFriction) and speed is not None else 0.0


def _of_joint(joint: AbstractJoint, own: Carried, carried: dict[str, Carried]) -> Iterator[_Decay]:
    if isinstance(joint, AbstractTransmission) and joint.mesh_damping is not None:
        # The mesh acts on both its sides, and is stated as the output feels it.
        yield _Decay(joint.mesh_damping, carried[joint.joint].along(joint.output_effort))
        if not joint.is_driven():
            yield _Decay(joint.mesh_damping, own.moment * joint.reduction() ** 2)
    if joint.is_driven():
        return
    if isinstance(joint, AbstractAxisJoint):
        inertia = own.along(joint.effort)
        if joint.damping is not None:
            yield _Decay(joint.damping, inertia)
        friction = joint.constant_friction()
        if is_coulomb_level(friction):
            yield _Decay(friction / joint.rise_speed(), inertia)
        elif friction is not None:
            yield _Decay(_slope(friction), inertia)
    law = getattr(joint, "friction", None)
    if law is not None and joint.play() is None:
        radius = getattr(joint, "bearing_radius", None)
        if joint.effort == "force" or radius is None:
            yield _Decay(_slope(law) * _GRAVITY, 1.0)  # The mass cancels.
        else:
            yield _Decay(_slope(law) * _GRAVITY * own.mass * radius**2, own.moment)


def _of_loads(mechanism: Parts, carried: dict[str, Carried], moving: set[str]) -> Iterator[_Decay]:
    for contact in mechanism.contacts.values():
        yield _Decay(_slope(contact.friction) * _GRAVITY, 1.0)
    for force in mechanism.forces.values():
        if isinstance(force, Spring):
            for end in (force.body, force.other_body):
                if end in mechanism.bodies:
                    yield _Decay(force.damping, mechanism.bodies[end].mass)
        winding = force if isinstance(force, DCMotor) else getattr(force, "motor", None)
        if force.is_declared() and winding is not None and winding.inductance is not None:
            yield _Decay(ensured(winding.resistance), winding.inductance)
        if isinstance(force, PID) and force.period is None and force.joint not in moving:
            if force.filter_time is not None:
                yield _Decay(1.0, force.filter_time)
            elif force.kd is not None and force.motor is None and force.feedback is None:
                # Only then is `kd` a plain damper on the joint.
                effort = mechanism.joints[force.joint].effort
                yield _Decay(force.kd, carried[force.joint].along(effort))
