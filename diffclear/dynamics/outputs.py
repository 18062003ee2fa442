"""The values of the outputs that `Mechanism.outputs` lists, at one instant."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from ..mechanism.algebra import Mat, Vec, add, vector
from ..mechanism.body import GROUND
from .spatial import motion_at, split
from .system import Instant


def read_outputs(now: Instant) -> dict[str, Array]:
    mechanism = now.mechanism
    outputs: dict[str, Any] = {}
    angles = {GROUND: 0.0}
    for name, link in now.links.items():
        angles[link.child] = add(angles[link.parent], link.turn)
        for key, value in _body_readings(now, link.child, angles[link.child]).items():
            outputs[f"bodies.{link.child}.{key}"] = value
        readings = mechanism.joints[name].readings(
            now.states[name], now.accelerations.joints[name], now.frames[link.parent].rotation
        )
        readings["torque"], readings["force"] = split(now.reactions[name])
        outputs |= {f"joints.{name}.{key}": value for key, value in readings.items()}
    return {key: _as_array(outputs[key]) for key in mechanism.outputs()}


def _body_readings(now: Instant, name: str, angle: Any) -> dict[str, Any]:
    frame = now.frames[name]
    centre = frame.arm(vector(now.mechanism.bodies[name].center_of_mass))
    angular, linear = split(motion_at(now.accelerations.bodies[name], centre))
    planar = now.mechanism.planar
    return {
        "position": frame.position + centre,
        "velocity": frame.velocity_at(centre),
        "acceleration": linear + frame.centripetal(centre),
        "angle": angle,
        "rotation": frame.rotation,
        "angular_velocity": frame.angular_velocity[2] if planar else frame.angular_velocity,
        "angular_acceleration": angular[2] if planar else angular,
    }


def _as_array(value: Any) -> Array:
    if isinstance(value, Mat):
        value = [row.entries for row in value.rows]
    return jnp.array(value.entries if isinstance(value, Vec) else value, dtype=float)
