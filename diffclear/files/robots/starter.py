"""Writing a first config for a robot, which prescribes its logged motion and fits its efforts."""

import dataclasses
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
from ...robotics.limits import top_speed
from ...storage.writing import followed, relative_path
from ..config import Config
from ..document import set_value
from ..parts import build
from . import geared
from .logged import Columns, is_backlash, logged_columns, logged_joint, movable
from .overlay import IGNORABLE, with_robot
from .reading import read_robot
from .tables import Robot, coordinate_of

_RISE_TIME = 0.5
"""A motor's rotor is taken to reach its top speed within this time (s), at its rated effort."""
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
    reducers = [name for name in hinges if gears and "effort" in columns.get(name, ())]
    settings = {f"joints.{name}_gear.ratio": 1 for name in reducers} | dict(settings)
    with located(file=path):
        body = _Body(robot, mechanism, columns, settings, reducers, gears or "").lines()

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


@dataclasses.dataclass(frozen=True)
class _Body:
    """Writes the lines that follow the config's `[fit]` table."""

    robot: Robot
    mechanism: Mechanism
    columns: Columns
    settings: Mapping[str, object]
    reducers: Sequence[str]
    """The joints whose gears are given in full."""
    gears: str

    def lines(self) -> list[str]:
        arm = Arm(self.mechanism)
        inertias = {}
        if self.reducers and self.gears != "motors":
            inertias = least_inertias(arm, np.zeros(len(arm.joints)))
        sensed = [name for name, roles in self.columns.items() if "effort" in roles]
        return [
            *self._uncertain(sensed),
            *self._parameters(sensed, inertias),
            *self._joints(inertias),
            *self._link_sensors(arm),
        ]

    def _ratings(self, name: str) -> tuple[float, float]:
        """Return a joint's rated effort (N m or N) and its top speed (rad/s or m/s)."""
        rated_speed = self.robot.ratings.get(name, {}).get("velocity")
        speed = top_speed(self.mechanism.joints[name].effort, rated_speed)
        return _rated_effort(self.robot, self.mechanism, name), speed

    def _uncertain(self, sensed: Sequence[str]) -> Iterator[str]:
        yield "[fit.uncertain]"
        yield '"bodies.*" = "20 %"  # each link\'s mass, centre and inertia'
        if self.reducers:
            yield from geared.tolerance_lines(self.gears)
        for name in sensed:
            kind = self.mechanism.joints[name].effort
            effort, _ = self._ratings(name)
            offset = _OFFSET * effort / _ratio(name, self.settings)
            one_digit = float(f"{offset:.1g}")
            bias = f"{one_digit:g} {'N m' if kind == 'torque' else 'N'}"
            key = _quoted(f"sensors.{name}_{kind}.bias")
            yield f'{key} = ["-{bias}", "{bias}"]'

    def _parameters(self, sensed: Sequence[str], inertias: Mapping[str, float]) -> Iterator[str]:
        yield "\n[fit.parameters]"
        for name in sensed:
            if name not in self.reducers:
                yield from self._joint_bounds(name)
                continue
            effort, speed = self._ratings(name)
            ratio = _ratio(name, self.settings)
            for field, bounds in geared.gear_bounds(effort, speed, ratio, name in inertias).items():
                yield f"{_quoted(f'joints.{name}_gear.{field}')} = {bounds}"

    def _joint_bounds(self, name: str) -> Iterator[str]:
        """Bound a joint's friction, damping and rotor inertia by its ratings."""
        kind = self.mechanism.joints[name].effort
        effort, speed = self._ratings(name)
        upper_bounds = {
            f"friction_{kind}": effort,
            "damping": effort / speed,
            "rotor_inertia": effort * _RISE_TIME / speed,
        }
        units = ("N m", "N m s/rad", "kg m^2") if kind == "torque" else ("N", "N s/m", "kg")
        for (field, most), unit in zip(upper_bounds.items(), units, strict=True):
            yield f"{_quoted(f'joints.{name}.{field}')} = [0, {geared.rough(most, unit)}]"

    def _joints(self, inertias: Mapping[str, float]) -> Iterator[str]:
        """Prescribe the motion of each logged joint, and hold the others that no loop moves."""
        loops = coupled_joints(self.mechanism.topology(), self.mechanism.joints)
        in_loops = {name for loop in loops for name in loop}
        for name in self.robot.joints:
            if name in self.columns:
                yield from self._logged_joint(name, inertias.get(name))
            elif is_backlash(self.robot, name):
                yield f"\n[joints.{_key(name)}]"
                yield "motion = 0  # Remove this to let the backlash act."
            elif name in movable(self.robot, self.mechanism) and name not in in_loops:
                place = np.clip(0.0, *_limits(self.robot, name))
                yield f"\n[joints.{_key(name)}]"
                yield f"motion = {place:g}  # Held, since it is not logged."

    def _logged_joint(self, name: str, inertia: float | None) -> Iterator[str]:
        """Prescribe a joint's motion where it is logged, and give it a sensor for its effort."""
        columns = self.columns[name]
        kind = self.mechanism.joints[name].effort
        logged = logged_joint(name, self.settings)
        files_ratio = self.robot.ratings.get(name, {}).get("ratio", 1.0)

        yield f"\n[joints.{_key(logged)}]"
        if logged != name:
            yield 'type = "gear"'
            yield f"joint = {_quoted(name)}"
        elif kind == "torque" and abs(files_ratio) != 1:
            setting = f"joints.{name}_gear.ratio={files_ratio:.12g}"
            yield f"# If the log is on the motor's side, run init with --set {setting}"
        for role, key in (("position", "motion"), ("speed", "speed")):
            if role in columns:
                yield f'{key} = {{ signal = "measured", column = {_quoted(columns[role])} }}'
        if name in self.reducers:
            effort, speed = self._ratings(name)
            yield from geared.gear_lines(effort, speed, _ratio(name, self.settings), inertia)

        if "effort" in columns:
            yield f"\n[sensors.{_key(f'{name}_{kind}')}]"
            yield 'type = "drive"'
            yield f"joint = {_quoted(logged)}"
            yield f"column = {_quoted(columns['effort'])}"

    def _link_sensors(self, arm: Arm) -> Iterator[str]:
        if not self.reducers:
            return
        for name, table in geared.link_sensors(self.gears, arm, self.reducers).items():
            yield f"\n[sensors.{_key(name)}]"
            for key, text in table.items():
                yield f"{key} = {_quoted(text)}"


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
        span = np.nanmax(values) - np.nanmin(values)
        if span > 1.5 * (upper - lower):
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
    if rated := robot.ratings.get(name, {}).get("effort"):
        return abs(rated)
    reaches = {mechanism.joints[name].child: 0.0}
    for tree_joint in mechanism.topology().tree:
        joint = mechanism.joints[tree_joint]
        if joint.parent in reaches:
            reaches[joint.child] = reaches[joint.parent] + math.hypot(*vector(joint.parent_at))
    effort = 0.0
    for link, reach in reaches.items():
        body = mechanism.bodies[link]
        arm = max(reach + math.hypot(*vector(body.center_of_mass)), 0.1)
        effort += 2 * 9.81 * body.mass * (arm if mechanism.joints[name].effort == "torque" else 1.0)
    return float(effort) or 1.0
