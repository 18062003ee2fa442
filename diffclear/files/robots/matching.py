"""Matching the columns of a log to a robot's joints."""

import collections
import re
from collections.abc import Sequence

from ..clocks import time_columns
from ..frames import distinct_names
from ..scales import unit_ending
from ..tables.table import Column, DataTable
from ..units import is_unit, respelt

_WORDS = {
    "speed": "velocity velocities vel speed speeds rate dq qd qdot qvel omega",
    "effort": "effort efforts torque torques trq tau force forces moment eff",
    "position": "position positions pos angle angles q qpos theta encoder enc state",
}
_UNITS = {"position": ("rad", "m"), "speed": ("rad/s", "m/s"), "effort": ("N m", "N")}
_NOT_MEASURED = (
    "cmd command commanded target ref reference desired des d setpoint sp goal action error err "
    "ext external gravity acc accel acceleration current temperature temp link"
)


def match_columns(table: DataTable, joints: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    """Name the columns that may hold each joint's "position", "speed" and "effort".

    A column belongs to the joint whose name it bears. If none does, a numbered series with one
    column for each of the `joints` belongs to them in their order.
    """
    clocks = time_columns(table)
    columns = [column for column in table.columns if column not in clocks and column.joints is None]
    named = collections.defaultdict(lambda: collections.defaultdict(list))
    series = collections.defaultdict(dict)
    for column, name in zip(columns, distinct_names(columns), strict=True):
        words = _words(column.heading if column.group else column.name)
        tried = {joint: _rest(words, joint) for joint in joints}
        rests = {joint: rest for joint, rest in tried.items() if rest is not None}
        if rests:
            # The joint whose name accounts for the most words has the column.
            joint = min(rests, key=lambda joint: len(rests[joint]))
            if role := _role(column, rests[joint], default="position"):
                named[joint][role].append(name)
        elif role := _role(column, words):
            numbers = [word for word in words if word.isdecimal()] or ["1"]
            # The last number counts along a series, and the other words tell the series apart.
            stem = tuple(_without(words, numbers[-1:]))
            series[role, stem][int(numbers[-1])] = name

    by_name = {role for roles in named.values() for role in roles}
    for (role, _), names in series.items():
        if role not in by_name and len(names) == len(joints):
            for joint, number in zip(joints, sorted(names), strict=True):
                named[joint][role].append(names[number])
    return {joint: dict(roles) for joint, roles in named.items()}


def _words(name: str) -> list[str]:
    """Split a name into words in small letters, and numbers."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _rest(words: list[str], joint: str) -> list[str] | None:
    """Return the `words` without a joint's name, or None if they lack it.

    A log may leave out the last word of `elbow_joint`.
    """
    whole = _words(joint)
    rest = _without(words, whole)
    if rest == words and whole[-1:] == ["joint"]:
        rest = _without(words, whole[:-1])
    return None if rest == words else rest


def _without(words: list[str], run: list[str]) -> list[str]:
    """Return the `words` without the last place where they have this `run` of words."""
    for index in reversed(range(len(words))):
        if words[index : index + len(run)] == run:
            return words[:index] + words[index + len(run) :]
    return words


def _role(column: Column, words: list[str], default: str | None = None) -> str | None:
    """Tell what a column measures, by its unit or else by the other `words` of its name."""
    if set(_NOT_MEASURED.split()) & set(words):
        return None
    ending = unit_ending(column.name)
    unit = column.unit
    if not unit and ending and ending[2]:  # An ending of one letter says too little.
        unit = re.sub("_(per_)?", "/", ending[2])
    for role, targets in _UNITS.items():
        if unit and any(is_unit(respelt(unit, target), target) for target in targets):
            return role
    roles = (role for role, known in _WORDS.items() if set(known.split()) & set(words))
    return next(roles, None if words else default)
