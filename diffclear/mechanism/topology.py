"""Which joints carry the bodies, and which close loops."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._errors import InputError
from .body import GROUND
from .joints.base import AbstractJoint


class Topology(NamedTuple):
    tree: tuple[str, ...]
    """One joint for each body, ordered so that each comes after the one that holds its parent."""
    loops: tuple[str, ...]
    """The other joints."""


def topology(bodies: Collection[str], joints: Mapping[str, AbstractJoint]) -> Topology:
    held = {GROUND: ""}
    for _ in bodies:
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
    return Topology(tree, tuple(name for name in joints if name not in tree))
