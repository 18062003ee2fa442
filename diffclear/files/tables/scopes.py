"""The oscilloscope exports whose headings or timing lie among their settings."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from .header import Header
from .table import DataTable, Waveform

Rows = Sequence[Sequence[str]]

_RIGOL = re.compile(r"(.+?),\s*t0\s*=\s*(\S+?)s?,\s*tInc\s*=\s*(\S+?)s?,*")


def scope_header(rows: Rows) -> Header | None:
    """Return the header of Tektronix's or Rigol's layout, or None if the `rows` have neither."""
    if rigol := _RIGOL.fullmatch(",".join(rows[0])):
        return Header(1, 0, rigol[1].split(","))
    if _is_numbered(rows):
        count = rows[0].index("Start")
        return Header(2, 0, ["sample", *rows[0][1:count]], ["", *rows[1][1:count]])
    if rows[0][:1] != ["Record Length"] or len(rows[0]) < 5 or not all(rows[0][3:5]):
        return None
    headings, units = [], []
    for first in range(0, len(rows[0]) - 4, 6):  # Each channel has settings, a time and a signal.
        settings = {row[first]: row[first + 1] for row in rows[:40] if len(row) > first + 1}
        headings += ["", "", "", "time", settings.get("Source") or f"CH{first // 6 + 1}", ""]
        units += ["", "", "", settings.get("Horizontal Units") or "s"]
        units += [settings.get("Vertical Units", ""), ""]
    return Header(0, 3, headings, units)


def timed_by_settings(table: DataTable, rows: Rows) -> DataTable:
    """Give Rigol's signals the timing in its first `rows`, and drop Tektronix's settings."""
    columns = table.columns
    if rigol := _RIGOL.fullmatch(",".join(rows[0])):
        times = float(rigol[2]) + float(rigol[3]) * np.arange(len(columns[0].cells))
    elif _is_numbered(rows):
        counter, *columns = columns
        start, step = map(float, rows[1][len(columns) + 1 :][:2])
        times = start + step * table.numbers(counter)
    elif scope_header(rows):
        return dataclasses.replace(table, columns=[column for column in columns if column.heading])
    else:
        return table
    waveform = Waveform(times)
    columns = [dataclasses.replace(column, waveform=waveform) for column in columns]
    return dataclasses.replace(table, columns=columns)


def _is_numbered(rows: Rows) -> bool:
    """Tell whether the samples are numbered, and the second row gives their start and step."""
    return {"X", "Start", "Increment"} <= {*rows[0]} and "Sequence" in rows[1]
