"""Choosing which of a robot's joints follow a log, and the columns that they read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from ..._errors import InputError, located
from ...mechanism.joints.axis import AbstractAxisJoint
from ...mechanism.mechanism import Mechanism
from ...mechanism.topology import coupled_joints
from ..sources import read_options_of
from ..tables.formats import open_table
from .matching import match_columns
from .tables import Robot

Columns = dict[str, dict[str, str]]
"""For each joint that is logged, the columns of its "position" or "speed", and its "effort"."""


def logged_columns(
    robot: Robot, mechanism: Mechanism, logs: Sequence[Path], settings: Mapping[str, object]
) -> Columns:
    """Choose the joints to prescribe, and their columns."""
    joints = movable(robot, mechanism)
    loops = coupled_joints(mechanism.topology(), mechanism.joints)
    passive = _passive(robot, joints, loops)
    active = [name for name in joints if name not in passive]
    if not logs:
        efforts = {name: f"{name}_{mechanism.joints[name].effort}" for name in active}
        return {name: {"position": f"{name}_position", "effort": efforts[name]} for name in active}

    reading = {
        key.removeprefix("fit."): value for key, value in settings.items() if key.startswith("fit.")
    }
    table = open_table(logs[0], read_options_of(reading))
    # A numbered series may have a column for each joint, or only for those with motors.
    motorised = [name for name in active if name in robot.actuated]
    found = (
        match_columns(table, joints)
        or match_columns(table, active)
        or match_columns(table, motorised)
    )

    columns = {}
    for name in joints:
        keys = _keys(name, mechanism, settings)
        roles = found.get(name, {})
        roles |= {role: [settings[key]] for role, key in keys.items() if key in settings}
        is_driven = "effort" in roles and not (name in passive and robot.actuated)
        is_in_loop = any(name in loop for loop in loops)
        if roles and (is_driven or not is_in_loop):
            with located(file=logs[0]):
                columns[name] = _chosen(name, roles, keys, by_speed=keys["speed"] in settings)

    if not any("effort" in roles for roles in columns.values()):
        keys = _keys(active[0], mechanism, settings) if active else {"position": "", "effort": ""}
        shown = ", ".join(repr(column.name) for column in table.columns[:20])
        raise InputError(
            f"has no motion and effort that match a joint of {robot.path.name}. Name them for each "
            f"joint, as in --set {keys['position']}=COLUMN --set {keys['effort']}=COLUMN. "
            f"Its columns are {shown}.",
            file=logs[0],
        )
    return columns


def _passive(robot: Robot, joints: Sequence[str], loops: Iterable[Collection[str]]) -> set[str]:
    """Name the joints of closed loops that only follow the others."""
    passive = set()
    for loop in loops:
        drivers = robot.actuated.intersection(loop)
        if not drivers:  # The loop's first joint is then taken to drive it.
            drivers = set([name for name in joints if name in loop][:1])
        passive |= set(loop) - drivers
    return passive


def _chosen(
    name: str, roles: Mapping[str, Sequence[object]], keys: Mapping[str, str], by_speed: bool
) -> dict[str, str]:
    """Choose one column for a joint's motion, and one for its effort if that was logged."""
    motion = "speed" if by_speed or "position" not in roles else "position"
    if motion not in roles:
        problem = f"has an effort of {name}, but no motion."
        raise InputError(f"{problem} Name that with --set {keys['position']}=COLUMN.")
    chosen = {role: roles[role] for role in (motion, "effort") if role in roles}
    for role, (first, *others) in chosen.items():
        if others:
            problem = f"the {role} of {name} may be {first!r} or {others[0]!r}."
            raise InputError(f"{problem} Choose with --set {keys[role]}=COLUMN.")
    return {role: str(names[0]) for role, names in chosen.items()}


def movable(robot: Robot, mechanism: Mechanism) -> list[str]:
    """List the hinges and slides that follow no other joint, in the order of the file."""
    dependent = mechanism.ties().dependent
    axial = (name for name in robot.joints if isinstance(mechanism.joints[name], AbstractAxisJoint))
    return [name for name in axial if name not in dependent and not is_backlash(robot, name)]


def is_backlash(robot: Robot, name: str) -> bool:
    return any("backlash" in stop for stop in robot.joints[name].get("stops", {}).values())


def logged_joint(name: str, settings: Mapping[str, object]) -> str:
    """Name the joint at which the log was taken: its gear if the settings give one, or itself."""
    return f"{name}_gear" if f"joints.{name}_gear.ratio" in settings else name


def _keys(name: str, mechanism: Mechanism, settings: Mapping[str, object]) -> dict[str, str]:
    """Return the keys that name a joint's columns."""
    logged = logged_joint(name, settings)
    return {
        "position": f"joints.{logged}.motion.column",
        "speed": f"joints.{logged}.speed.column",
        "effort": f"sensors.{name}_{mechanism.joints[name].effort}.column",
    }
