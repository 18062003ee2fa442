"""Giving the columns of flattened ROS messages their meaning, in whichever format they came."""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .cells import texts
from .table import Column, DataTable

_FRACTIONS = {"nanosec": 1, "nsec": 1, "nsecs": 1, "nanos": 1, "usec": 1000, "usecs": 1000}
"""The nanoseconds in each field that may stand beside a stamp's whole seconds."""


class _JointList(NamedTuple):
    """A field such as `position`, which lists a value for each joint that a message names."""

    field: str
    slots: list[Column]
    """A column for each place in the list."""
    joints: list[np.ndarray]
    """For each place, the name of the joint that has it in each message."""


def as_messages(table: DataTable) -> DataTable:
    """Join the two fields of each time stamp, and name each joint's values after it."""
    columns = {column.heading: column for column in table.columns}
    replaced = {}
    for heading, column in columns.items():
        stamps = _stamps(table, column, columns)
        if stamps is not None:
            # A header's stamp is when the sample was taken, and so comes before any other clock.
            is_header = "header" in heading and stamps[-1] > stamps[0]
            replaced[column] = dataclasses.replace(
                column, name="time" if is_header else column.name, alias=column.name, cells=stamps
            )
    named = []
    for listed in _joint_lists(columns):
        for slot, joints in zip(listed.slots, listed.joints, strict=True):
            replaced[slot] = dataclasses.replace(slot, joints=joints)
        named += _by_joint(listed)
    kept = [replaced.get(column, column) for column in table.columns]
    return dataclasses.replace(table, columns=kept + named)


def _stamps(table: DataTable, column: Column, columns: dict[str, Column]) -> np.ndarray | None:
    """Return a column as durations, if it is a stamp's seconds or `rostopic`'s nanoseconds."""
    if column.cells.dtype.kind not in "iuf" or column.unit:
        return None
    is_rostopic = "%time" in columns and any(name.startswith("field") for name in columns)
    if is_rostopic and re.fullmatch(r"%time|field\..*stamp", column.heading):
        return pd.to_timedelta(column.cells, "ns").to_numpy()
    seconds = re.fullmatch(r"(?P<prefix>.*[\W_]|)(?:secs?|seconds)", column.heading)
    if seconds is None:
        return None
    for name, nanoseconds in _FRACTIONS.items():
        fraction = columns.get(seconds["prefix"] + name)
        if fraction and not np.any(column.cells % 1 > 0):
            fractions = pd.to_timedelta(nanoseconds * table.numbers(fraction), "ns")
            return (pd.to_timedelta(column.cells, "s") + fractions).to_numpy()
    return None


def _joint_lists(columns: dict[str, Column]) -> Iterator[_JointList]:
    """Yield each list that goes with a list of names."""
    lists: dict[tuple[str, str], dict[str, Column]] = {}
    for heading, column in columns.items():
        # As in `msg.position.1`, `field.position0` or `position[0]`.
        if match := re.fullmatch(r"(.*[./]|)([a-z_]+)(\.?\d+|\[\d+\])", heading):
            prefix, field, place = match.groups()
            lists.setdefault((prefix, field), {})[place] = column
    for (prefix, field), slots in lists.items():
        names = lists.get((prefix, "name")) or lists.get((prefix, "joint_names")) or {}
        if names is slots or not slots.keys() <= names.keys():
            continue
        if all(len(names[place].cells) == len(slot.cells) for place, slot in slots.items()):
            joints = [np.array(texts(names[place].cells)) for place in slots]
            yield _JointList(field, list(slots.values()), joints)


def _by_joint(listed: _JointList) -> Iterator[Column]:
    """Yield a column `JOINT.field` for each joint, with gaps in the messages that lack it."""
    field, slots, joints = listed
    if not all(slot.cells.dtype.kind in "iuf" for slot in slots):
        return
    path = re.sub(rf"{field}\W?\d+\W?$", "", slots[0].heading)
    values = [slot.cells for slot in slots]
    for joint in filter(None, pd.unique(np.concatenate(joints))):
        cells = np.select([names == joint for names in joints], values, np.nan)
        name = f"{joint}.{field}"
        yield Column(name, slots[0].unit, path + name, cells, group=path.rstrip("./"))
