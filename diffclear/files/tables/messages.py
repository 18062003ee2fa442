"""Giving the columns of flattened ROS messages their meaning, in whichever format they came."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from .cells import texts
from .table import Column, DataTable

_FRACTIONS = {"nanosec": 1, "nsec": 1, "nsecs": 1, "nanos": 1, "usec": 1000, "usecs": 1000}
"""The nanoseconds in each field that may stand beside a stamp's whole seconds."""


def as_messages(table: DataTable) -> DataTable:
    """Join the two fields of each time stamp, and name each joint's values after it."""
    columns = {column.heading: column for column in table.columns}
    replaced = {}
    for heading, column in columns.items():
        if (stamps := _stamps(table, column, columns)) is not None:
            # A header's stamp is when the sample was taken, and so comes before any other clock.
            is_header = "header" in heading and stamps[-1] > stamps[0]
            replaced[column] = dataclasses.replace(
                column, name="time" if is_header else column.name, alias=column.name, cells=stamps
            )
    named = []
    for slots, joints, field in _joint_fields(columns):
        replaced |= {
            slot: dataclasses.replace(slot, joints=names)
            for slot, names in zip(slots, joints, strict=True)
        }
        named += _by_joint(table, slots, joints, field)
    kept = [replaced.get(column, column) for column in table.columns]
    return dataclasses.replace(table, columns=kept + named)


def _stamps(table: DataTable, column: Column, columns: dict[str, Column]) -> np.ndarray | None:
    """Return a column as durations, if it is a stamp's seconds or `rostopic`'s nanoseconds."""
    if column.cells.dtype.kind not in "iuf" or column.unit:
        return None
    is_rostopic = "%time" in columns and any(name.startswith("field") for name in columns)
    if is_rostopic and re.fullmatch(r"%time|field\..*stamp", column.heading):
        return pd.to_timedelta(column.cells, "ns").to_numpy()
    whole = re.fullmatch(r"(.*[\W_]|)(?:secs?|seconds)", column.heading)
    for name, nanoseconds in _FRACTIONS.items() if whole else ():
        if (
            whole
            and (fraction := columns.get(whole[1] + name))
            and not np.any(column.cells % 1 > 0)
        ):
            fractions = pd.to_timedelta(nanoseconds * table.numbers(fraction), "ns")
            return (pd.to_timedelta(column.cells, "s") + fractions).to_numpy()
    return None


def _joint_fields(
    columns: dict[str, Column],
) -> Iterator[tuple[list[Column], list[np.ndarray], str]]:
    """Yield the places of each list that goes with a list of names, the names, and its field."""
    lists: dict[tuple[str, str], dict[str, Column]] = {}
    for heading, column in columns.items():
        if place := re.fullmatch(r"(.*[./]|)([a-z_]+)(\.?\d+|\[\d+\])", heading):
            lists.setdefault((place[1], place[2]), {})[place[3]] = column
    for (prefix, field), slots in lists.items():
        names = lists.get((prefix, "name")) or lists.get((prefix, "joint_names")) or {}
        if names is not slots and slots.keys() <= names.keys():
            joints = [np.array(texts(names[index].cells)) for index in slots]
            if all(
                len(row) == len(slot.cells)
                for row, slot in zip(joints, slots.values(), strict=True)
            ):
                yield [*slots.values()], joints, field


def _by_joint(
    table: DataTable, slots: Sequence[Column], joints: Sequence[np.ndarray], field: str
) -> Iterator[Column]:
    """Yield a column `JOINT.field` for each joint, with gaps in the messages that lack it."""
    if not all(slot.cells.dtype.kind in "iuf" for slot in slots):
        return
    for joint in filter(None, pd.unique(np.concatenate(joints))):
        cells = np.select(
            [names == joint for names in joints], [slot.cells for slot in slots], np.nan
        )
        name = f"{joint}.{field}"
        path = re.sub(rf"{field}\W?\d+\W?$", "", slots[0].heading)
        yield Column(name, slots[0].unit, path + name, cells, path.rstrip("./"))
