"""Writing a first config for a robot, which prescribes its logged motion and fits its efforts."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from ..._errors import located
from ...mechanism.algebra import vector
from ...mechanism.joints.axis import AbstractAxisJoint
from ...mechanism.mechanism import Mechanism, any_inertias
from ..parts import build
from ..storage import followed, relative_path
from .reading import read_robot, with_robot
from .tables import Robot, unused_name

_SPEED = {"torque": 2.0, "force": 0.5}
"""The top speed (rad/s or m/s) of a joint whose file gives none, by its kind of effort."""
_RISE_TIME = 0.5
"""A motor's rotor is taken to reach that speed within this time (s), at its rated effort."""

_HEAD = """\
# Finds the joints' friction from a log of their positions and efforts.
# Name the log under [fit], and correct each `column`. Then run `diffclear check` on this file.
# For a joint that is not logged, set `motion = 0`, and delete its sensor and its parameters.
format = 1
model = {model}

[fit]
# data = "log.csv"         # relative to this file
# sample_rate = "1 kHz"    # if the log has no column of times
bandwidth = "20 Hz"        # several times faster than the motion, and below the robot's vibrations

[fit.uncertain]
"bodies.*" = "20 %"        # each link's mass, centre and inertia
"""


def starting_config(path: Path, folder: Path) -> str:
    """Return the text of a config, to be saved in `folder`, for the model file at `path`."""
    robot = read_robot(path)
    # The config is where the file's faults are corrected, and `check` names them.
    with located(file=path), warnings.catch_warnings(action="ignore"), any_inertias():
        mechanism = build(Mechanism, with_robot(robot, {}))
    tree, ties = mechanism.topology().tree, mechanism.ties()
    logged = [name for name in tree if isinstance(mechanism.joints[name], AbstractAxisJoint)]
    logged = [name for name in logged if name not in ties.dependent]
    relative = relative_path(followed(path), folder)
    lines, sections = [_HEAD.format(model=_quoted(relative)), "[fit.parameters]"], []
    for name in logged:
        lines += _parameters(robot, mechanism, name)
        sections += _section(robot, mechanism, name)
    return "\n".join([*lines, *sections]) + "\n"


def _quoted(text: str) -> str:
    return tomlkit.string(text).as_string()


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _rated_effort(robot: Robot, mechanism: Mechanism, name: str) -> float:
    """Return a joint's rated torque (N m) or force (N).

    If the file gives none, it is twice what would hold all that the joint carries at full stretch.
    """
    if effort := robot.ratings.get(name, {}).get("effort"):
        return abs(effort)
    reaches, effort = {mechanism.joints[name].child: 0.0}, 0.0
    for joint in map(mechanism.joints.__getitem__, mechanism.topology().tree):
        if joint.parent in reaches:
            reaches[joint.child] = reaches[joint.parent] + math.hypot(*vector(joint.parent_at))
    for body, reach in ((mechanism.bodies[link], reach) for link, reach in reaches.items()):
        arm = max(reach + math.hypot(*vector(body.center_of_mass)), 0.1)
        effort += 2 * 9.81 * body.mass * (arm if mechanism.joints[name].effort == "torque" else 1.0)
    return float(effort) or 1.0


def _parameters(robot: Robot, mechanism: Mechanism, name: str) -> Iterator[str]:
    """Yield the lines that bound a joint's friction, damping and rotor inertia by its ratings."""
    kind, effort = mechanism.joints[name].effort, _rated_effort(robot, mechanism, name)
    speed = min(abs(robot.ratings.get(name, {}).get("velocity", _SPEED[kind])), 5 * _SPEED[kind])
    units = ("N m", "N m s/rad", "kg m^2") if kind == "torque" else ("N", "N s/m", "kg")
    fields = f"friction_{kind}", "damping", "rotor_inertia"
    for field, most, unit in zip(
        fields, (effort, effort / speed, effort * _RISE_TIME / speed), units, strict=True
    ):
        yield f'{_quoted(f"joints.{name}.{field}")} = [0, "{float(f"{most:.1g}"):g} {unit}"]'


def _section(robot: Robot, mechanism: Mechanism, name: str) -> Iterator[str]:
    """Yield the lines that prescribe a joint's motion and sense its effort, through any gear."""
    kind, ratio = mechanism.joints[name].effort, robot.ratings.get(name, {}).get("ratio", 1.0)
    is_geared = kind == "torque" and abs(ratio) != 1
    logged = unused_name(f"{name}_gear", mechanism.joints) if is_geared else name
    yield f"\n[joints.{_key(logged)}]"
    if is_geared:
        yield "# The model has this gear. If the log is on the link's side, set its ratio to 1."
        yield f'type = "gear"\njoint = {_quoted(name)}\nratio = {ratio:.12g}'
    yield f'motion = {{ signal = "measured", column = {_quoted(f"{name}_position")} }}'
    yield f"\n[sensors.{_key(f'{name}_{kind}')}]"
    yield f'type = "drive"\njoint = {_quoted(logged)}\ncolumn = {_quoted(f"{name}_{kind}")}'
