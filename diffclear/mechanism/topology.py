"""Which joints carry the bodies, and which close loops."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._errors import InputError
from .body import GROUND
from .joints.base import AbstractJoint

MOST_LOOPS = 100


class Topology(NamedTuple):
    """The names of a mechanism's joints, split into a spanning tree and the rest."""

    tree: tuple[str, ...]
    """One joint for each body, ordered so that each comes after the one that holds its parent."""
    loops: tuple[str, ...]
    """The other joints, each of which closes a loop."""

    def holders(self, joints: Mapping[str, AbstractJoint]) -> dict[str, str]:
        """Return the name of the joint of the tree that holds each body."""
        return {joints[name].child: name for name in self.tree}


def topology(bodies: Collection[str], joints: Mapping[str, AbstractJoint]) -> Topology:
    """Grow a spanning tree from the ground, hanging each body from the first joint to reach it."""
    joints = {name: joint for name, joint in joints.items() if joint.holds_body}
    holders = _reached_from_ground(joints)
    _require_held(bodies, joints, holders)
    tree = tuple(holders.values())
    carrying = set(tree)
    loops = tuple(name for name in joints if name not in carrying)
    if len(loops) > MOST_LOOPS:
        problem = f"close {len(loops):,} loops, and the limit is {MOST_LOOPS}."
        raise InputError(f"{problem} Simplify the model, or replace some by springs.", "joints")
    return Topology(tree, loops)


def _reached_from_ground(joints: Mapping[str, AbstractJoint]) -> dict[str, str]:
    """Return the first joint to reach each body, in passes over the joints as they are listed."""
    holders: dict[str, str] = {}
    reached = {GROUND}
    is_growing = True
    while is_growing:
        is_growing = False
        for name, joint in joints.items():
            if joint.parent in reached and joint.child not in reached:
                holders[joint.child] = name
                reached.add(joint.child)
                is_growing = True
    return holders


def _require_held(
    bodies: Collection[str], joints: Mapping[str, AbstractJoint], held: Collection[str]
) -> None:
    """Raise `InputError` for a body that the tree does not reach."""
    # A body without a joint comes first, since it also cuts off all that hangs from it.
    children = {joint.child for joint in joints.values()}
    for body in bodies:
        if body not in children:
            raise InputError(
                f'is joined to nothing that holds it. Add a joint with child = "{body}"; '
                'a "planar" or "free" joint to "ground" lets it float.',
                f"bodies.{body}",
            )
    for body in bodies:
        if body not in held:
            problem = 'no chain of joints leads from it to "ground". Change a joint\'s parent.'
            raise InputError(problem, f"bodies.{body}")


def coupled_joints(topology: Topology, joints: Mapping[str, AbstractJoint]) -> list[list[str]]:
    """List for each loop its joints, and those of all the loops that it shares joints with."""
    holders = topology.holders(joints)

    def to_ground(body: str) -> set[str]:
        path = set()
        while body != GROUND:
            path.add(holders[body])
            body = joints[holders[body]].parent
        return path

    groups: list[set[str]] = []
    for loop in topology.loops:
        # The joints that the two ways to the ground have in common are outside the loop.
        cycle = {loop} | (to_ground(joints[loop].parent) ^ to_ground(joints[loop].child))
        merged = cycle.union(*(group for group in groups if group & cycle))
        groups = [merged if group & cycle else group for group in groups]
        groups.append(merged)
    return [[name for name in joints if name in group] for group in groups]
