"""What a run reports of a joint."""

from collections.abc import Sequence

from ..._fields import Real
from ..algebra import Mat, Vec
from ..outputs import XY, XYZ, Output, OutputValue
from .base import AbstractJoint
from .journal import eccentricity_angle
from .motions import ECCENTRICITY, JointState, Motion, slices
from .transmission import AbstractTransmission

EFFORT_UNITS = {"force": "N", "torque": "N m"}


def joint_outputs(joint: AbstractJoint) -> dict[str, Output]:
    """List what a run reports of a joint, apart from its contacts."""
    outputs = {}
    for motion in joint.motions():
        outputs |= _motion_outputs(motion, has_friction=joint.has_friction())
    if joint.has_friction():
        outputs["sliding"] = Output("")
        if joint.play() is None and getattr(joint, "friction", None) is not None:
            outputs["friction_coefficient"] = Output("")
    if unit := joint.deflection_unit():
        outputs["deflection"] = Output(unit)
    if isinstance(joint, AbstractTransmission):
        outputs[f"output_{joint.output_effort}"] = Output(EFFORT_UNITS[joint.output_effort])
    else:  # The reaction, which only a joint that holds a body has.
        outputs |= {effort: Output(unit, XYZ) for effort, unit in EFFORT_UNITS.items()}
    outputs |= {f"drive_{name}": Output(EFFORT_UNITS[name]) for name in joint.actuated()}
    return outputs | joint._outputs()


def _motion_outputs(motion: Motion, *, has_friction: bool) -> dict[str, Output]:
    kind = motion.kind
    components = motion.components
    outputs = {
        kind.position: Output(kind.unit, components),
        kind.velocity: Output(f"{kind.unit}/s", components),
    }
    if kind.acceleration:
        outputs[kind.acceleration] = Output(f"{kind.unit}/s^2", components)
    if kind == ECCENTRICITY:
        outputs["world_eccentricity"] = Output("m", XYZ)
        if components == XY:
            outputs["eccentricity_angle"] = Output("rad")
    if has_friction and motion.play is None:
        outputs[f"friction_{kind.effort}"] = Output(EFFORT_UNITS[kind.effort], components)
    return outputs


def motion_readings(joint: AbstractJoint, state: JointState, axes: Mat) -> dict[str, OutputValue]:
    """Read a joint's coordinates and their rates. `axes` turns the parent's into the world's."""
    readings = {}
    for motion, positions, velocities in slices(joint.motions()):
        kind = motion.kind
        readings[kind.position] = _as_reported(
            motion, motion.coordinates(state.position[positions])
        )
        readings[kind.velocity] = _as_reported(motion, state.velocity[velocities])
        if kind == ECCENTRICITY:
            offset = Mat(motion.axes).transpose() @ Vec(state.position[positions])
            readings["world_eccentricity"] = axes @ offset
        if kind == ECCENTRICITY and motion.components == XY:
            readings["eccentricity_angle"] = eccentricity_angle(state.position[positions])
    return readings


def effort_readings(
    joint: AbstractJoint, acceleration: Sequence[Real], friction: Vec
) -> dict[str, OutputValue]:
    """Read the accelerations of a joint's coordinates, and the friction along them."""
    readings = {}
    for motion, _, velocities in slices(joint.motions()):
        kind = motion.kind
        readings[kind.acceleration] = _as_reported(motion, acceleration[velocities])
        if motion.play is None:
            readings[f"friction_{kind.effort}"] = _as_reported(motion, friction.entries[velocities])
    return readings


def _as_reported(motion: Motion, values: Sequence[Real] | Vec) -> OutputValue:
    return values if motion.components else values[0]
