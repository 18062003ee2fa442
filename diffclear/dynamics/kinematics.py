"""From joint coordinates to the pose and velocity of every body."""

from collections.abc import Mapping
from typing import NamedTuple

from .._fields import Real
from ..mechanism.algebra import Vec, total, vector
from ..mechanism.body import GROUND, Frame
from ..mechanism.joints.base import JointState
from ..mechanism.mechanism import Mechanism
from .spatial import ZERO6, join, split


class Link(NamedTuple):
    """A joint and its child at one instant, in world axes about the child's pivot."""

    parent: str
    child: str
    arm: Vec
    """From the parent's pivot to the child's."""
    freedoms: tuple[Vec, ...]
    drift: Vec
    """The child's acceleration when the parent and the joint's coordinates have none."""
    turn: Real
    """The child's angle from the parent, in a planar mechanism."""


class Kinematics(NamedTuple):
    frames: dict[str, Frame]
    """By body, with the ground."""
    links: dict[str, Link]
    """By joint, parents first."""


def kinematics(mechanism: Mechanism, states: Mapping[str, JointState]) -> Kinematics:
    frames = {GROUND: Frame()}
    links = {}
    for name in mechanism.tree():
        joint, state = mechanism.joints[name], states[name]
        parent = frames[joint.parent]
        motion, mounting = joint.motion(state.position), joint.mounting()
        arm = parent.arm(vector(joint.parent_at) + motion.shift)
        freedoms = tuple(
            join(parent.rotation @ freedom.angular, parent.rotation @ freedom.linear)
            for freedom in motion.freedoms
        )
        spin, slide = split(sum(map(Vec.__mul__, freedoms, state.velocity), ZERO6))
        carried = parent.angular_velocity
        drift = join(carried.cross(spin), parent.centripetal(arm) + carried.cross(slide) * 2.0)
        turn = total((motion.angle, mounting.angle))
        links[name] = Link(joint.parent, joint.child, arm, freedoms, drift, turn)
        frames[joint.child] = Frame(
            pivot=vector(joint.child_at),
            position=parent.position + arm,
            rotation=parent.rotation.compose(motion.rotation.compose(mounting.rotation)),
            velocity=parent.velocity_at(arm) + slide,
            angular_velocity=carried + spin,
        )
    return Kinematics(frames, links)
