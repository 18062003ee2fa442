"""Forward kinematics, from joint coordinates to the pose and velocity of every body.

A joint that closes a loop carries a copy of its child, which constraints weld to the original. So
every joint type works in a loop, and keeps its own coordinates.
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
    """The vector from the parent's pivot to the child's."""
    freedoms: tuple[Vec, ...]
    """The motion subspace: the child's six-velocity for a unit speed of each free coordinate."""
    driven: Vec | None
    """The joint's last freedom, if its motion is prescribed. It is then not among `freedoms`."""
    bias_acceleration: Vec
    """The child's acceleration when the parent and the free coordinates have none."""


class Kinematics(NamedTuple):
    """The frames of all the bodies, and the links of all the joints that hold one."""

    frames: Frames
    """The frames by body, with those of the ground and the copies."""
    links: dict[str, Link]
    """The links by joint, parents first."""


def copy_name(joint: str) -> str:
    """Name the copy that a loop's joint carries. No body can have this name."""
    return f".{joint}"


def kinematics(
    mechanism: Mechanism, states: Mapping[str, JointState], prescribed: Mapping[str, Real]
) -> Kinematics:
    """Place each body, outwards from the ground. `prescribed` has the driven accelerations."""
    frames = Frames({GROUND: Frame()}, mechanism.chains or {})
    links = {}
    tree, loops = mechanism.topology()
    for name in (*tree, *loops):
        joint = mechanism.joints[name]
        state = states[name]
        parent = frames[joint.parent]
        child = copy_name(name) if name in loops else joint.child
        placement = joint.placement(state.position)
        mounting = joint.mounting()
        arm = parent.arm(vector(joint.parent_at) + placement.shift)
        freedoms = tuple(
            join(parent.rotation @ freedom.angular, parent.rotation @ freedom.linear)
            for freedom in placement.freedoms
        )
        # The child's motion relative to its parent.
        spin, slide = split(sum(map(Vec.__mul__, freedoms, state.velocity), ZERO6))
        parent_spin = parent.angular_velocity
        # The parent turns the joint's axes, which gives the centripetal and the Coriolis terms.
        bias_acceleration = join(
            parent_spin.cross(spin), parent.centripetal(arm) + parent_spin.cross(slide) * 2.0
        )
        angular_swing, linear_swing = joint.swing(state, placement)
        bias_acceleration += join(parent.rotation @ angular_swing, parent.rotation @ linear_swing)
        driven = None
        if name in prescribed:
            driven = freedoms[-1]
            freedoms = freedoms[:-1]
            bias_acceleration += driven * prescribed[name]
        links[name] = Link(joint.parent, child, arm, freedoms, driven, bias_acceleration)
        frames[child] = Frame(
            pivot=vector(joint.child_at),
            position=parent.position + arm,
            rotation=parent.rotation.compose(placement.rotation.compose(mounting.rotation)),
            velocity=parent.velocity_at(arm) + slide,
            angular_velocity=parent_spin + spin,
            angle=total((parent.angle, placement.angle, mounting.angle)),
        )
    return Kinematics(frames, links)
