"""The lines of a first config that describe a robot's reducers, and what sees their play."""

import math
from collections.abc import Iterator, Sequence

from ...robotics.arm import Arm

_WINDUP = 1e-3
"""A reducer twists by about this (rad) under its rated torque."""
_DAMPING_RATIO = 0.3
_FRICTION = 0.05
"""A first guess at a gear's dry friction, as a share of its rated torque."""
_ROTOR = 0.05
"""A first guess at the time (s) in which that torque would bring the rotor alone to full speed."""


def rough(value: float, unit: str) -> str:
    """Write a guess or a bound as a quantity with one digit."""
    return f'"{float(f"{value:.1g}"):g} {unit}"'


def gear_lines(rating: float, speed: float, ratio: float, inertia: float | None) -> Iterator[str]:
    """Yield a gear's keys. Its mesh is elastic if the `inertia` that it moves is given."""
    level = rough(_FRICTION * rating / ratio, "N m")
    fall = rough(0.1 * ratio, "rad/s")
    law = f'law = "stribeck", dynamic = {level}, static = {level}, stribeck_speed = {fall}'
    yield f"friction_torque = {{ {law} }}"
    yield f"damping = {rough(_FRICTION * rating / speed / ratio**2, 'N m s/rad')}"
    yield f"rotor_inertia = {rough(_ROTOR * rating / speed / ratio**2, 'kg m^2')}"
    yield "efficiency = 0.9"
    if inertia is not None:
        stiffness = rating / _WINDUP
        damping = 2 * _DAMPING_RATIO * math.sqrt(stiffness * inertia)
        yield f'rating = "{rating:g} N m"'
        yield f"mesh_stiffness = {rough(stiffness, 'N m/rad')}"
        yield f"mesh_damping = {rough(damping, 'N m s/rad')}"
        yield "backlash = 0"


def gear_bounds(rating: float, speed: float, ratio: float, is_elastic: bool) -> dict[str, str]:
    """Return the bounds of a gear's unknowns, for a joint of this `rating` and `speed`."""
    most = rough(rating / 2 / ratio, "N m")
    bounds = {
        "friction_torque.dynamic": f"[0, {most}]",
        "friction_torque.static": f"[0, {most}]",
        "damping": f"[0, {rough(rating / speed / ratio**2, 'N m s/rad')}]",
        "rotor_inertia": f"[0, {rough(rating / 2 / speed / ratio**2, 'kg m^2')}]",
        "efficiency": "[0.5, 1]",
    }
    if is_elastic:
        bounds["backlash"] = '[0, "0.5 deg"]'
    return bounds


def tolerance_lines(sensors: str) -> Iterator[str]:
    """Yield the entries of `[fit.uncertain]` that the gears and these `sensors` need."""
    yield '"joints.*.friction_torque.stribeck_speed" = { factor = 5 }'
    if sensors != "motors":
        yield '"joints.*.mesh_stiffness" = { factor = 10 }'
    if sensors != "gyro":
        return
    for axis in "xyz":
        yield f'"sensors.gyro_{axis}.delay" = ["-2 ms", "2 ms"]'
        yield f'"sensors.gyro_{axis}.bias" = ["-0.5 deg/s", "0.5 deg/s"]'


def link_sensors(sensors: str, arm: Arm, joints: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the tables of the sensors on the links' side of these `joints`, by name."""
    if sensors == "encoders":
        return {f"{name}_link": {"type": "encoder", "joint": name} for name in joints}
    if sensors != "gyro":
        return {}
    last = max(joints, key=arm.mechanism.topology().tree.index)
    body = arm.mechanism.joints[last].child
    return {f"gyro_{axis}": {"type": "gyro", "body": body, "axis": axis} for axis in "xyz"}
