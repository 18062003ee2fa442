"""Whether a mechanism is stiff: whether some motion dies away far faster than anything moves.

The solver is compiled in, so this is structure. Like a beam's cuts it is decided while the values
are still numbers, from a rough rate of decay for each damper and each dry friction that sticks.
"""

from collections.abc import Iterator

import jax

from .._fields import Real, ensured, is_traced
from ..laws.friction import AbstractFriction, sticking_speed
from .carried import Carried, carried_by_joints
from .forces import Spring
from .joints.axis import AbstractAxisJoint
from .joints.base import AbstractJoint
from .joints.transmission import AbstractTransmission
from .motor import DCMotor
from .parts import Parts
from .pid import PID
from .topology import coupled_joints

_STIFF = 1e5
"""The rate (1/s) above which keeping explicit steps stable costs more than implicit ones do."""

_GRAVITY = 9.81
"""Friction that follows a load is taken to follow the weight on Earth."""

_Rate = tuple[Real, Real]
"""A damping coefficient, and the inertia that it acts on."""


def is_stiff(mechanism: Parts, before: bool | None) -> bool:
    """Decide whether a mechanism is stiff. While values are traced, keep the choice made `before`.

    `mechanism` must hold its laws, and not name them.
    """
    moving = _kept_moving(mechanism)
    free = {name: joint for name, joint in mechanism.joints.items() if name not in moving}
    laws = [law for joint in free.values() for law in joint.holding_frictions().values()]
    laws += [contact.friction for contact in mechanism.contacts.values()]
    if any(isinstance(law, AbstractFriction) and law.holds_by_default() for law in laws):
        return True
    if any(
        isinstance(joint, AbstractAxisJoint) and joint.holds_by_default() for joint in free.values()
    ):
        return True
    parts = mechanism.bodies, mechanism.joints, mechanism.contacts, mechanism.forces
    if any(map(is_traced, jax.tree.leaves(parts))):
        return bool(before)
    carried = carried_by_joints(mechanism)
    rates = [rate for name in free for rate in _of_joint(free[name], carried[name], carried)]
    rates += _of_loads(mechanism, carried, moving)
    return any(damping > _STIFF * inertia > 0 for damping, inertia in rates)


def _kept_moving(mechanism: Parts) -> set[str]:
    """Name the joints that cannot stick: those prescribed, or in a loop that a crank turns."""
    joints = mechanism.joints
    ties = mechanism.ties()
    steady = {name for name in ties.driven if joints[name].steady_speed() is not None}
    steady |= {shaft.joint for n in steady if isinstance(shaft := joints[n], AbstractTransmission)}
    loops = [group for group in coupled_joints(mechanism.topology(), joints) if steady & {*group}]
    # The mesh of a prescribed shaft still damps its joint.
    meshes = {n for n in ties.prescribed if getattr(joints[n], "mesh_damping", None) is not None}
    return ties.prescribed.union(steady, *loops) - meshes


def _slope(law: object) -> Real:
    """Return a friction law's coefficient for a unit of slip speed, while it sticks."""
    speed = sticking_speed(law)
    return law.peak() / speed if isinstance(law, AbstractFriction) and speed is not None else 0.0


def _of_joint(joint: AbstractJoint, own: Carried, carried: dict[str, Carried]) -> Iterator[_Rate]:
    if isinstance(joint, AbstractTransmission) and joint.mesh_damping is not None:
        yield joint.mesh_damping, carried[joint.joint].along(joint.output_effort)
        if not joint.is_driven():
            yield joint.mesh_damping, own.moment * joint.reduction() ** 2
    if joint.is_driven():
        return
    inertia = own.along(joint.effort)
    if isinstance(joint, AbstractAxisJoint) and joint.damping is not None:
        yield joint.damping, inertia
    if isinstance(joint, AbstractAxisJoint) and (level := joint.constant_friction()) is not None:
        if isinstance(level, AbstractFriction) or callable(level):
            yield _slope(level), inertia
        else:
            yield level / joint.rise_speed(), inertia
    if joint.play() is None and (law := getattr(joint, "friction", None)) is not None:
        radius = getattr(joint, "bearing_radius", None)
        if joint.effort == "force" or radius is None:
            yield _slope(law) * _GRAVITY, 1.0
        else:
            yield _slope(law) * _GRAVITY * own.mass * radius**2, own.moment


def _of_loads(mechanism: Parts, carried: dict[str, Carried], moving: set[str]) -> Iterator[_Rate]:
    for contact in mechanism.contacts.values():
        yield _slope(contact.friction) * _GRAVITY, 1.0
    for force in mechanism.forces.values():
        if isinstance(force, Spring):
            ends = (mechanism.bodies.get(name) for name in (force.body, force.other_body))
            yield from ((force.damping, body.mass) for body in ends if body is not None)
        winding = force if isinstance(force, DCMotor) else getattr(force, "motor", None)
        if force.is_declared() and winding is not None and winding.inductance is not None:
            yield ensured(winding.resistance), winding.inductance
        if isinstance(force, PID) and force.period is None and force.joint not in moving:
            if force.filter_time is not None:
                yield 1.0, force.filter_time
            elif force.kd is not None and force.motor is None and force.feedback is None:
                yield force.kd, carried[force.joint].along(mechanism.joints[force.joint].effort)
