"""Writing a first config for a robot, which prescribes its logged motion and fits its efforts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tomlkit

from ..._errors import InputError, located
from ...mechanism.algebra import vector
from ...mechanism.mechanism import Mechanism, any_inertias
from ...mechanism.topology import coupled_joints
from ...recordings.inputs import RIGID_UP_TO, bandwidth_for
from ...recordings.recording import Recording
from ...robotics.arm import Arm, least_inertias
from ...storage.writing import followed, relative_path
from ..config import Config
from ..document import set_value
from ..parts import build
from . import geared
from .logged import Columns, is_backlash, logged_columns, logged_joint, movable
from .overlay import IGNORABLE, with_robot
from .reading import read_robot
from .tables import Robot, coordinate_of

_SPEED = {"torque": 2.0, "force": 0.5}
"""The top speed (rad/s or m/s) of a joint whose file gives none, by its kind of effort."""
_RISE_TIME = 0.5
"""A motor's rotor is taken to reach that speed within this time (s), at its rated effort."""
_OFFSET = 0.05
"""The offset that a torque sensor may have, as a share of the rated effort."""

_HEAD = """\
# Finds the joints' friction from a log of their motions and efforts.
# {advice}
format = 1
model = {model}

[fit]
{data}
# Several times faster than the motion, and below the robot's vibrations.
bandwidth = "{bandwidth:g} Hz"
"""
_WITHOUT_LOG = "Name the log under [fit], and correct each `column`. Or run init again with --data."
_WITH_LOG = "Check that each joint has the right `column`."


def starting_config(
    path: Path,
    folder: Path,
    logs: Sequence[Path],
    settings: Mapping[str, object],
    gears: str | None = None,
) -> str:
    """Return the text of a config, to be saved in `folder`, for the model file at `path`.

    The `logs` are its recordings, if there are any yet. The `settings` change its keys. With
    `gears`, each hinge has a reducer, which is seen by a "gyro", by "encoders" or by its "motors".
    """
    robot = read_robot(path)
    # The config is where the file's faults are corrected, and `check` names them.
    with located(file=path), any_inertias():
        mechanism = build(Mechanism, with_robot(robot, {}, IGNORABLE))
    hinges = [n for n in movable(robot, mechanism) if mechanism.joints[n].effort == "torque"]
    ratios = {f"joints.{name}_gear.ratio": 1 for name in hinges if gears}
    columns = logged_columns(robot, mechanism, logs, ratios | dict(settings))
    reducers = {name: gears for name in hinges if gears and "effort" in columns.get(name, ())}
    settings = {f"joints.{name}_gear.ratio": 1 for name in reducers} | dict(settings)
    with located(file=path):
        body = list(_body(robot, mechanism, columns, settings, list(reducers), gears or ""))

    def text(folder: Path, bandwidth: float) -> str:
        names = [_quoted(relative_path(followed(log), folder)) for log in logs]
        data = f"data = [{', '.join(names)}]" if names[1:] else f"data = {''.join(names)}"
        head = _HEAD.format(
            advice=_WITH_LOG if logs else _WITHOUT_LOG,
            model=_quoted(relative_path(followed(path), folder)),
            data=data if logs else '# data = "log.csv"  # relative to this file',
            bandwidth=bandwidth,
        )
        document = tomlkit.parse("\n".join([head, *body, ""]))
        for key, value in settings.items():
            set_value(document, key, value)
        return document.as_string()

    if not logs:
        return text(folder, RIGID_UP_TO)
    # Reading the log as the config will shows any fault now, before anything is written.
    draft = Config(path)
    draft.document = tomlkit.parse(text(path.parent, RIGID_UP_TO))
    del draft.document["fit"]["bandwidth"]
    recording = draft.study().recordings[0]
    with located(file=logs[0]):
        _require_joint_side(robot, columns, recording, settings)
    return text(folder, bandwidth_for(recording))


def _body(
    robot: Robot,
    mechanism: Mechanism,
    columns: Columns,
    settings: Mapping[str, object],
    reducers: Sequence[str],
    gears: str,
) -> Iterator[str]:
    """Yield the lines that follow the config's `[fit]` table. The `reducers` are given in full."""
    arm = Arm(mechanism)
    inertias = (
        least_inertias(arm, np.zeros(len(arm.joints))) if reducers and gears != "motors" else {}
    )
    sensed = [name for name, roles in columns.items() if "effort" in roles]
    yield '[fit.uncertain]\n"bodies.*" = "20 %"  # each link\'s mass, centre and inertia'
    yield from geared.tolerance_lines(gears) if reducers else ()
    for name in sensed:
        kind = mechanism.joints[name].effort
        ratio = _ratio(name, settings)
        offset = f"{float(f'{_OFFSET * _rated_effort(robot, mechanism, name) / ratio:.1g}'):g}"
        unit = "N m" if kind == "torque" else "N"
        yield f'{_quoted(f"sensors.{name}_{kind}.bias")} = ["-{offset} {unit}", "{offset} {unit}"]'
    yield "\n[fit.parameters]"
    for name in sensed:
        if name not in reducers:
            yield from _parameters(robot, mechanism, name)
            continue
        ratings = _rated_effort(robot, mechanism, name), _rated_speed(robot, mechanism, name)
        bounds = geared.gear_bounds(*ratings, _ratio(name, settings), name in inertias)
        yield from (f"{_quoted(f'joints.{name}_gear.{key}')} = {bounds[key]}" for key in bounds)
    in_loops = {
        name for loop in coupled_joints(mechanism.topology(), mechanism.joints) for name in loop
    }
    for name in robot.joints:
        if name in columns:
            logged = logged_joint(name, settings)
            yield from _section(robot, mechanism, name, columns[name], logged)
            if name in reducers:
                ratings = (
                    _rated_effort(robot, mechanism, name),
                    _rated_speed(robot, mechanism, name),
                )
                yield from geared.gear_lines(*ratings, _ratio(name, settings), inertias.get(name))
            if "effort" in columns[name]:
                yield f"\n[sensors.{_key(f'{name}_{mechanism.joints[name].effort}')}]"
                column = _quoted(columns[name]["effort"])
                yield f'type = "drive"\njoint = {_quoted(logged)}\ncolumn = {column}'
        elif is_backlash(robot, name):
            yield f"\n[joints.{_key(name)}]\nmotion = 0  # Remove this to let the backlash act."
        elif name in movable(robot, mechanism) and name not in in_loops:
            place = np.clip(0.0, *_limits(robot, name))
            yield f"\n[joints.{_key(name)}]\nmotion = {place:g}  # Held, since it is not logged."
    for name, table in geared.link_sensors(gears, arm, reducers).items() if reducers else ():
        yield f"\n[sensors.{_key(name)}]"
        yield from (f"{key} = {_quoted(text)}" for key, text in table.items())


def _ratio(name: str, settings: Mapping[str, object]) -> float:
    """Return the size of the ratio between a joint and the place where it is logged."""
    ratio = settings.get(f"joints.{name}_gear.ratio", 1)
    return abs(ratio) if isinstance(ratio, int | float) and ratio else 1


def _limits(robot: Robot, name: str) -> tuple[float, float]:
    stop = robot.joints[name].get("stops", {}).get(coordinate_of(robot.joints[name]), {})
    return stop.get("lower", -math.inf), stop.get("upper", math.inf)


def _require_joint_side(
    robot: Robot, columns: Columns, recording: Recording, settings: Mapping[str, object]
) -> None:
    """Refuse positions that span far more than their joint can, as degrees or a motor's would."""
    for name, roles in columns.items():
        lower, upper = _limits(robot, name)
        gain = f"joints.{logged_joint(name, settings)}.motion.gain"
        is_changed = _ratio(name, settings) != 1 or gain in settings
        if is_changed or roles.get("position") not in recording.inputs:
            continue
        values = recording.inputs[roles["position"]]
        if (span := np.nanmax(values) - np.nanmin(values)) > 1.5 * (upper - lower):
            ratio = robot.ratings.get(name, {}).get("ratio", "RATIO")
            raise InputError(
                f"spans {span:.3g} in SI units, and {name}'s limits allow {upper - lower:.3g}. "
                f"Give its unit, as in --set joints.{name}.motion.unit=deg; or, if it is the "
                f"motor's, --set joints.{name}_gear.ratio={ratio}.",
                f"column {roles['position']!r}",
            )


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


def _rated_speed(robot: Robot, mechanism: Mechanism, name: str) -> float:
    usual = _SPEED[mechanism.joints[name].effort]
    return min(abs(robot.ratings.get(name, {}).get("velocity", usual)), 5 * usual)


def _parameters(robot: Robot, mechanism: Mechanism, name: str) -> Iterator[str]:
    """Yield the lines that bound a joint's friction, damping and rotor inertia by its ratings."""
    kind, effort = mechanism.joints[name].effort, _rated_effort(robot, mechanism, name)
    speed = _rated_speed(robot, mechanism, name)
    units = ("N m", "N m s/rad", "kg m^2") if kind == "torque" else ("N", "N s/m", "kg")
    fields = f"friction_{kind}", "damping", "rotor_inertia"
    for field, most, unit in zip(
        fields, (effort, effort / speed, effort * _RISE_TIME / speed), units, strict=True
    ):
        yield f"{_quoted(f'joints.{name}.{field}')} = [0, {geared.rough(most, unit)}]"


def _section(
    robot: Robot, mechanism: Mechanism, name: str, columns: Mapping[str, str], logged: str
) -> Iterator[str]:
    """Yield the lines that prescribe a joint's motion, at `logged`."""
    kind = mechanism.joints[name].effort
    ratio = robot.ratings.get(name, {}).get("ratio", 1.0)
    yield f"\n[joints.{_key(logged)}]"
    if logged != name:
        yield f'type = "gear"\njoint = {_quoted(name)}'
    elif kind == "torque" and abs(ratio) != 1:
        setting = f"joints.{name}_gear.ratio={ratio:.12g}"
        yield f"# If the log is on the motor's side, run init with --set {setting}"
    for role, key in (("position", "motion"), ("speed", "speed")):
        if role in columns:
            yield f'{key} = {{ signal = "measured", column = {_quoted(columns[role])} }}'
