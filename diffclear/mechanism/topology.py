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


def topology(bodies: Collection[str], joints: Mapping[str, AbstractJoint]) -> Topology:
    """Grow a spanning tree from the ground, hanging each body from the first joint to reach it."""
    joints = {name: joint for name, joint in joints.items() if joint.holds_body}
    held = {GROUND: ""}
    count = 0
    while count < len(held):
        count = len(held)
        for name, joint in joints.items():
            if joint.parent in held:
                held.setdefault(joint.child, name)
    children = {joint.child for joint in joints.values()}
    for body in sorted(bodies, key=lambda body: body in children):
        if body not in children:
            raise InputError(
                f'is joined to nothing that holds it. Add a joint with child = "{body}"; '
                'a "planar" or "free" joint to "ground" lets it float.',
                f"bodies.{body}",
            )
        if body not in held:
            problem = 'no chain of joints leads from it to "ground". Change a joint\'s parent.'
            raise InputError(problem, f"bodies.{body}")
    tree = tuple(held.values())[1:]
    carrying = set(tree)
    loops = tuple(name for name in joints if name not in carrying)
    if len(loops) > MOST_LOOPS:
        problem = f"close {len(loops):,} loops, and the limit is {MOST_LOOPS}."
        raise InputError(f"{problem} Simplify the model, or replace some by springs.", "joints")
    return Topology(tree, loops)


def coupled_joints(topology: Topology, joints: Mapping[str, AbstractJoint]) -> list[list[str]]:
    """List for each loop its joints, and those of all the loops that it shares joints with."""
    holder = {joints[name].child: name for name in topology.tree}

    def to_ground(body: str) -> set[str]:
        path = set()
        while body != GROUND:
            path.add(holder[body])
            body = joints[holder[body]].parent
        return path

    groups: list[set[str]] = []
    for loop in topology.loops:
        cycle = {loop} | (to_ground(joints[loop].parent) ^ to_ground(joints[loop].child))
        merged = cycle.union(*(group for group in groups if group & cycle))
        groups = [*(merged if group & cycle else group for group in groups), merged]
    return [[name for name in joints if name in group] for group in groups]
