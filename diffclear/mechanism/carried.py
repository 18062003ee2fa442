"""Rough inertias that hold in any pose, for choices that need only their order of size."""

from typing import NamedTuple

import jax.numpy as jnp

from .._fields import Real
from .algebra import add, mul, total, vector
from .body import GROUND
from .parts import Parts
from .ties import Joints, transmissions
from .topology import Topology, coupled_joints


class Carried(NamedTuple):
    """The mass (kg) that a joint moves, and its moment of inertia (kg m^2) about the joint."""

    mass: Real
    moment: Real

    def along(self, effort: str) -> Real:
        """Return the inertia that meets a "force" or a "torque"."""
        return self.mass if effort == "force" else self.moment

    def with_rotor(self, effort: str, inertia: Real) -> "Carried":
        """Add an `inertia` to the one that meets this `effort`."""
        if effort == "force":
            return self._replace(mass=add(self.mass, inertia))
        return self._replace(moment=add(self.moment, inertia))


def carried_by_joints(mechanism: Parts) -> dict[str, Carried]:
    """Estimate what each joint moves: all beyond it, or the whole of its loop, and any rotor."""
    joints = mechanism.joints
    topology = mechanism.topology()
    carried = _beyond_each_joint(mechanism, topology)
    carried |= _of_whole_loops(carried, joints, topology)
    carried = {
        name: own.with_rotor(joints[name].effort, joints[name].armature())
        for name, own in carried.items()
    }
    for name, shaft in transmissions(joints).items():
        reflected = 0.0
        if not shaft.is_elastic:
            # Each side of a rigid gear feels the other's inertia, by the square of the ratio.
            square = shaft.reduction() ** 2
            output = carried[shaft.joint]
            reflected = output.along(shaft.output_effort) / square
            rotor = mul(shaft.armature(), square)
            carried[shaft.joint] = output.with_rotor(shaft.output_effort, rotor)
        carried[name] = Carried(0.0, add(shaft.armature(), reflected))
    return carried


def _beyond_each_joint(mechanism: Parts, topology: Topology) -> dict[str, Carried]:
    """Sum the bodies that each joint of the tree carries."""
    joints = mechanism.joints
    carried = {}
    for name in topology.tree:
        body = mechanism.bodies[joints[name].child]
        arm = body.centre() - vector(joints[name].child_at)
        own = body.inertia_tensor().trace() / 2  # No moment of a real body exceeds this.
        carried[name] = Carried(body.mass, add(own, mul(body.mass, arm @ arm)))
    # From the leaves inwards, by the parallel-axis theorem. Its cross term varies with the pose,
    # and is left out.
    holders = topology.holders(joints)
    for name in reversed(topology.tree):
        inner = holders.get(joints[name].parent)
        if inner is not None:
            arm = vector(joints[name].parent_at) - vector(joints[inner].child_at)
            mass, moment = carried[name]
            moment = add(moment, mul(mass, arm @ arm))
            carried[inner] = Carried(carried[inner].mass + mass, carried[inner].moment + moment)
    return carried


def _of_whole_loops(
    carried: dict[str, Carried], joints: Joints, topology: Topology
) -> dict[str, Carried]:
    """Give each joint in a loop all that the loop's innermost joints carry between them."""
    holders = topology.holders(joints)
    whole = {}
    for group in coupled_joints(topology, joints):
        roots = [
            carried[name]
            for name in group
            if name in carried and holders.get(joints[name].parent) not in group
        ]
        mass = total(root.mass for root in roots)
        moment = total(root.moment for root in roots)
        whole |= dict.fromkeys(group, Carried(mass, moment))
    return whole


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
    holders = mechanism.topology().holders(joints)
    for name, contact in mechanism.contacts.items():
        bodies = {contact.body, contact.plane_body} - {GROUND}
        masses[f"contacts.{name}"] = total(carried[holders[body]].mass for body in sorted(bodies))
    return masses
