"""What a run reports of a joint."""

from collections.abc import Sequence
from typing import Any

from ..._fields import Real
from ...laws.friction import state_size
from ..algebra import Mat, Vec
from ..outputs import XYZ, Output
from .base import AbstractJoint, JointState
from .motions import ECCENTRICITY, slices

_EFFORT_UNITS = {"force": "N", "torque": "N m"}


def joint_outputs(joint: AbstractJoint) -> dict[str, Output]:
    outputs = {}
    for motion in joint.motions():
        kind, components = motion.kind, motion.components
        for name, per in zip(kind[:3], ("", "/s", "/s^2"), strict=True):
            if name:
                outputs[name] = Output(kind.unit + per, components)
        if kind == ECCENTRICITY:
            outputs["world_eccentricity"] = Output("m", XYZ)
        if joint.has_friction() and motion.play is None:
            outputs[f"friction_{kind.effort}"] = Output(_EFFORT_UNITS[kind.effort], components)
    if joint.play() is None and state_size(getattr(joint, "friction", None), 1):
        outputs["deflection"] = Output("m")
    outputs |= {effort: Output(unit, XYZ) for effort, unit in _EFFORT_UNITS.items()}
    return outputs | {f"drive_{name}": Output(_EFFORT_UNITS[name]) for name in joint.actuated()}


def motion_readings(
    joint: AbstractJoint, state: JointState, acceleration: Sequence[Real], friction: Vec, axes: Mat
) -> dict[str, Any]:
    """Those that belong to the joint's coordinates. `axes` turns the parent's into the world's."""
    readings = {}
    for motion, own, rates in slices(joint.motions()):
        kind = motion.kind
        values = {
            kind.position: motion.coordinates(state.position[own]),
            kind.velocity: state.velocity[rates],
            kind.acceleration: acceleration[rates],
        }
        if motion.play is None:
            values[f"friction_{kind.effort}"] = friction.entries[rates]
        readings |= {name: v if motion.components else v[0] for name, v in values.items()}
        if kind == ECCENTRICITY:
            offset = Mat(motion.axes).transpose() @ Vec(state.position[own])
            readings["world_eccentricity"] = axes @ offset
    return readings
