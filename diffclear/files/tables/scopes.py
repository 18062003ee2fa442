"""The oscilloscope exports whose headings or timing lie among their settings."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from .header import Header
from .table import DataTable, Waveform

Rows = Sequence[Sequence[str]]

_RIGOL = re.compile(
    r"(?P<names>.+?),\s*t0\s*=\s*(?P<start>\S+?)s?,\s*tInc\s*=\s*(?P<step>\S+?)s?,*"
)
_TEKTRONIX_WIDTH = 6
"""Each channel has three columns of settings, a time, a signal and an empty column."""


def scope_header(rows: Rows) -> Header | None:
    """Return the header of Tektronix's or Rigol's layout, or None if the `rows` have neither."""
    if rigol := _RIGOL.fullmatch(",".join(rows[0])):
        return Header(first=1, lead=0, headings=rigol["names"].split(","))
    if _is_numbered(rows):
        count = rows[0].index("Start")
        headings = ["sample", *rows[0][1:count]]
        return Header(first=2, lead=0, headings=headings, units=["", *rows[1][1:count]])
    return _tektronix_header(rows) if _is_tektronix(rows) else None


def _is_tektronix(rows: Rows) -> bool:
    """Tell whether the first row has a setting, and beside it the first sample."""
    return rows[0][:1] == ["Record Length"] and len(rows[0]) >= 5 and all(rows[0][3:5])


def _tektronix_header(rows: Rows) -> Header:
    headings = []
    units = []
    for number, left in enumerate(range(0, len(rows[0]) - 4, _TEKTRONIX_WIDTH), 1):
        settings = {row[left]: row[left + 1] for row in rows[:40] if len(row) > left + 1}
        name = settings.get("Source") or f"CH{number}"
        time_unit = settings.get("Horizontal Units") or "s"
        headings += ["", "", "", "time", name, ""]
        units += ["", "", "", time_unit, settings.get("Vertical Units", ""), ""]
    return Header(first=0, lead=3, headings=headings, units=units)


def timed_by_settings(table: DataTable, rows: Rows) -> DataTable:
    """Give Rigol's signals the timing in its first `rows`, and drop Tektronix's settings."""
    columns = table.columns
    if rigol := _RIGOL.fullmatch(",".join(rows[0])):
        times = float(rigol["start"]) + float(rigol["step"]) * np.arange(len(columns[0].cells))
    elif _is_numbered(rows):
        counter, *columns = columns
        start, step = map(float, rows[1][len(columns) + 1 :][:2])
        times = start + step * table.numbers(counter)
    elif _is_tektronix(rows):
        return dataclasses.replace(table, columns=[column for column in columns if column.heading])
    else:
        return table
    waveform = Waveform(times)
    columns = [dataclasses.replace(column, waveform=waveform) for column in columns]
    return dataclasses.replace(table, columns=columns)


def _is_numbered(rows: Rows) -> bool:
    """Tell whether the samples are numbered, and the second row gives their start and step."""
    return {"X", "Start", "Increment"} <= {*rows[0]} and "Sequence" in rows[1]
