"""The size against which the solver weighs each state's error, when that state is small."""

from collections.abc import Iterator, Mapping
from functools import reduce

import jax
import jax.numpy as jnp

from .. import _keys
from .._fields import Real
from ..dynamics.system import State, System
from ..laws.friction import HOLDING_SPEED
from ..mechanism.joints.axis import AbstractAxisJoint
from ..mechanism.joints.base import AbstractJoint, JointState
from ..mechanism.mechanism import Mechanism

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
    speeds = [*_scales_of_laws(system.mechanism), *_scales_of_joints(system)]
    if not speeds:
        return 1.0
    scale = jnp.maximum(reduce(jnp.minimum, speeds), _FINEST_SPEED / tolerance)
    return jax.lax.stop_gradient(jnp.minimum(scale, 1.0))


def _scales_of_laws(mechanism: Mechanism) -> Iterator[Real]:
    """Yield a scale for each speed at which a friction law turns, except across a joint's play."""
    for key, part, _ in _keys.walk(mechanism):
        match key.split("."):
            case ["joints", name, "friction", *_] if mechanism.joints[name].play():
                continue
        for field, share in (("slip_speed", 1.0), ("stribeck_speed", 0.1)):
            speed = getattr(part, field, None)
            if speed is not None:
                yield _LINEAR_RANGE * share * speed


def _scales_of_joints(system: System) -> Iterator[Real]:
    """Yield a scale for the `friction_speed` of each joint that is free to move."""
    for name, joint in system.mechanism.joints.items():
        if name in system.ties.prescribed:
            continue
        stated = getattr(joint, "friction_speed", None)
        if isinstance(joint, AbstractAxisJoint) and joint.holds_by_default():
            yield _LINEAR_RANGE * HOLDING_SPEED
        elif stated is not None:
            yield _RESOLVED_RANGE * stated


def error_scale(system: System, speed: Real, state: State) -> State:
    """Return the scale of each entry of the state vector, or infinity where none is checked."""
    _, auxiliary = system.unpack(state)
    # An interface may have several sites, of which the hardest hit counts.
    impacts: dict[str, Real] = {}
    for key, impact_speed in zip(system.site_keys, auxiliary.impact_speeds, strict=True):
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
    positions = []
    velocities = []
    for motion in joint.motions():
        for coordinate in motion.names():
            width = 1.0
            rate = speed
            stop = joint.acting_stops().get(coordinate)
            span = None if stop is None else stop.width()
            if motion.play is not None:
                width = motion.play
                clearance = joint.motions()[0].play
                assert clearance is not None
                rate = (impacts[key] + clearance) * (width / clearance)
            elif stop is not None and span is not None:
                width = jnp.minimum(span, 1.0)
                impact = impacts[f"{key}.stops.{coordinate}"] / joint._stop_radius(stop)
                rate = jnp.minimum(impact + width, speed)
            positions.append(width)
            velocities.append(rate)
        # A quaternion has one more position than it has axes.
        positions += [1.0] * (motion.size - len(motion.axes))
    return JointState(tuple(positions), tuple(velocities))
