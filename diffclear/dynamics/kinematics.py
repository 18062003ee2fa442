"""From joint coordinates to the pose and velocity of every body.

A joint that closes a loop carries a copy of its child, which constraints weld to the original.
So every joint type works in a loop, and keeps its own coordinates.
"""

from collections.abc import Mapping
from typing import NamedTuple

from .._fields import Real
from ..mechanism.algebra import Vec, total, vector
from ..mechanism.body import GROUND, Frame
from ..mechanism.joints.base import JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.points import Frames
from .spatial import ZERO6, join, split


class Link(NamedTuple):
    """A joint and its child at one instant, in world axes about the child's pivot."""

    parent: str
    child: str
    arm: Vec
    """From the parent's pivot to the child's."""
    freedoms: tuple[Vec, ...]
    driven: Vec | None
    """The joint's last freedom, if its motion is prescribed. It is then not among `freedoms`."""
    drift: Vec
    """The child's acceleration when the parent and the free coordinates have none."""


class Kinematics(NamedTuple):
    frames: Frames
    """By body, with the ground and the copies."""
    links: dict[str, Link]
    """By joint, parents first."""


def copy_name(joint: str) -> str:
    """The copy that a loop's joint carries. No body can have this name."""
    return f".{joint}"


def kinematics(
    mechanism: Mechanism, states: Mapping[str, JointState], prescribed: Mapping[str, Real]
) -> Kinematics:
    """`prescribed` has the acceleration of each driven joint."""
    frames = Frames({GROUND: Frame()}, mechanism.chains or {})
    links = {}
    tree, loops = mechanism.topology()
    for name in (*tree, *loops):
        joint, state = mechanism.joints[name], states[name]
        parent, child = frames[joint.parent], copy_name(name) if name in loops else joint.child
        placement, mounting = joint.placement(state.position), joint.mounting()
        arm = parent.arm(vector(joint.parent_at) + placement.shift)
        freedoms = tuple(
            join(parent.rotation @ freedom.angular, parent.rotation @ freedom.linear)
            for freedom in placement.freedoms
        )
        spin, slide = split(sum(map(Vec.__mul__, freedoms, state.velocity), ZERO6))
        carried = parent.angular_velocity
        drift = join(carried.cross(spin), parent.centripetal(arm) + carried.cross(slide) * 2.0)
        drift += join(*(parent.rotation @ part for part in joint.swing(state, placement)))
        driven = None
        if name in prescribed:
            freedoms, driven = freedoms[:-1], freedoms[-1]
            drift += driven * prescribed[name]
        links[name] = Link(joint.parent, child, arm, freedoms, driven, drift)
        frames[child] = Frame(
            pivot=vector(joint.child_at),
            position=parent.position + arm,
            rotation=parent.rotation.compose(placement.rotation.compose(mounting.rotation)),
            velocity=parent.velocity_at(arm) + slide,
            angular_velocity=carried + spin,
            angle=total((parent.angle, placement.angle, mounting.angle)),
        )
    return Kinematics(frames, links)
