"""The size against which the solver weighs each state's error, when that state is small."""

from collections.abc import Mapping
from functools import reduce

import jax
import jax.numpy as jnp

from .. import _keys
from .._fields import Real
from ..dynamics.system import State, System
from ..laws.friction import HOLDING_SPEED
from ..mechanism.joints.axis import AbstractAxisJoint
from ..mechanism.joints.base import AbstractJoint, JointState

_LINEAR_RANGE = 100.0
"""Speeds count against this many slip speeds. While friction holds, an explicit method chatters
at the size of its tolerance, and derivatives blow up if that chatter bends round the law."""

_RESOLVED_RANGE = 1000.0
"""The same for a joint's stated `friction_speed`. Against any more, a step can pass over a reversal
with no error in the motion, and leave its timing out of the derivatives."""

_FINEST_SPEED = 1e-11
"""Chatter below this (m/s) is lost in the rounding of positions, and no longer limits the step."""


def speed_scale(system: System, tolerance: Real) -> Real:
    """Return the scale of the speeds that do not merely take up play. Friction can lower it."""
    mechanism, speeds = system.mechanism, []
    for key, part, _ in _keys.walk(mechanism):
        group, name, *rest = (*key.split("."), "", "")
        in_play = group == "joints" and rest[0] == "friction" and mechanism.joints[name].play()
        for field, share in () if in_play else (("slip_speed", 1.0), ("stribeck_speed", 0.1)):
            if getattr(part, field, None) is not None:
                speeds.append(_LINEAR_RANGE * share * getattr(part, field))
    for name, joint in mechanism.joints.items():
        is_free = name not in system.ties.prescribed
        if is_free and isinstance(joint, AbstractAxisJoint) and joint.holds_by_default():
            speeds.append(_LINEAR_RANGE * HOLDING_SPEED)
        elif is_free and (stated := getattr(joint, "friction_speed", None)) is not None:
            speeds.append(_RESOLVED_RANGE * stated)
    if not speeds:
        return 1.0
    scale = jnp.maximum(reduce(jnp.minimum, speeds), _FINEST_SPEED / tolerance)
    return jax.lax.stop_gradient(jnp.minimum(scale, 1.0))


def error_scale(system: System, speed: Real, state: State) -> State:
    """Return the scale of each entry of the state vector, or infinity where none is checked."""
    impacts: dict[str, Real] = {}
    for key, impact_speed in zip(
        system.site_keys, system.unpack(state)[1].impact_speeds, strict=True
    ):
        impacts[key] = jnp.maximum(impacts[key], impact_speed) if key in impacts else impact_speed
    declared = {key: part.state_scale for key, part in system.stateful.items()}
    joints = system.mechanism.joints.items()
    return system.pack(
        (_of_joint(joint, f"joints.{name}", speed, impacts) for name, joint in joints),
        system.layout.filled(declared=declared, deflections=1.0, jams=jnp.inf, impact_speeds=1.0),
    )


def _of_joint(
    joint: AbstractJoint, key: str, speed: Real, impacts: Mapping[str, Real]
) -> JointState:
    """Return the scales of a joint's positions and velocities.

    Play counts against its width, and its rate against the last impact speed or a width a second.
    """
    positions, velocities = [], []
    for motion in joint.motions():
        for coordinate in motion.names():
            width, rate, stop = 1.0, speed, joint.acting_stops().get(coordinate)
            if motion.play is not None:
                width, clearance = motion.play, joint.motions()[0].play
                assert clearance is not None
                rate = (impacts[key] + clearance) * (width / clearance)
            elif stop is not None and (span := stop.width()) is not None:
                width = jnp.minimum(span, 1.0)
                impact = impacts[f"{key}.stops.{coordinate}"] / joint._stop_radius(stop)
                rate = jnp.minimum(impact + width, speed)
            positions.append(width)
            velocities.append(rate)
        positions += [1.0] * (motion.size - len(motion.axes))
    return JointState(tuple(positions), tuple(velocities))
