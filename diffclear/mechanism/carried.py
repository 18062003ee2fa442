"""Rough inertias that hold in any pose, for choices that need only their order of size."""

from typing import NamedTuple

import jax.numpy as jnp

from .._fields import Real
from .algebra import add, mul, total, vector
from .body import GROUND
from .parts import Parts
from .ties import transmissions
from .topology import coupled_joints


class Carried(NamedTuple):
    """The mass (kg) that a joint moves, and its moment of inertia (kg m^2) about the joint."""

    mass: Real
    moment: Real

    def along(self, effort: str) -> Real:
        """Return the inertia that meets a "force" or a "torque"."""
        return self.mass if effort == "force" else self.moment


def carried_by_joints(mechanism: Parts) -> dict[str, Carried]:
    """Estimate what each joint moves: all beyond it, or the whole of its loop, and any rotor."""
    joints = mechanism.joints
    topology = mechanism.topology()
    holder = {joints[name].child: name for name in topology.tree}
    carried = {}
    for name in topology.tree:
        body = mechanism.bodies[joints[name].child]
        arm = body.centre() - vector(joints[name].child_at)
        own = body.inertia_tensor().trace() / 2
        carried[name] = Carried(body.mass, add(own, mul(body.mass, arm @ arm)))
    for name in reversed(topology.tree):
        if (inner := holder.get(joints[name].parent)) is not None:
            arm = vector(joints[name].parent_at) - vector(joints[inner].child_at)
            mass, moment = carried[name]
            moment = add(moment, mul(mass, arm @ arm))
            carried[inner] = Carried(carried[inner].mass + mass, carried[inner].moment + moment)

    whole = {}
    for group in coupled_joints(topology, joints):
        roots = [n for n in group if n in carried and holder.get(joints[n].parent) not in group]
        sums = (total(parts) for parts in zip(*(carried[name] for name in roots), strict=True))
        whole |= dict.fromkeys(group, Carried(*sums))
    carried |= whole

    def with_rotor(name: str, inertia: Real) -> Carried:
        field = "mass" if joints[name].effort == "force" else "moment"
        return carried[name]._replace(**{field: add(getattr(carried[name], field), inertia)})

    carried = {name: with_rotor(name, joints[name].armature()) for name in carried}
    for name, shaft in transmissions(joints).items():
        square = shaft.reduction() ** 2
        reflected = 0.0
        if not shaft.is_elastic:
            reflected = carried[shaft.joint].along(shaft.output_effort) / square
            carried[shaft.joint] = with_rotor(shaft.joint, mul(shaft.armature(), square))
        carried[name] = Carried(0.0, add(shaft.armature(), reflected))
    return carried


def contact_masses(mechanism: Parts) -> dict[str, Real]:
    """Estimate the mass (kg) that an impact stops at each interface, by the interface's key."""
    carried = carried_by_joints(mechanism)
    joints = mechanism.joints
    masses = {}
    for name, joint in joints.items():
        for prefix, interface in joint.interfaces().items():
            mass, moment = carried[name]
            felt = mass if interface.lever is None else moment / interface.lever**2
            if joint.holds_body and joint.play():  # The body need not turn to leave a stop.
                felt = jnp.minimum(felt, mass)
            masses[f"joints.{name}.{prefix}".rstrip(".")] = felt
    holder = {joints[name].child: name for name in mechanism.topology().tree}
    for name, contact in mechanism.contacts.items():
        bodies = {contact.body, contact.plane_body} - {GROUND}
        masses[f"contacts.{name}"] = total(carried[holder[body]].mass for body in sorted(bodies))
    return masses
