"""Oscilloscope exports that are not an ordinary table. The rest are read as delimited text."""

import re

import numpy as np

from ..._errors import InputError
from .table import Column, DataTable
from .text import parse, split


def read_scope(text: str) -> DataTable | None:
    head = text[:4000]
    if re.match(r'"?Record Length"?,[^,\n]*,[^,\n]*,[^,\n]+,[^,\n]+', head):
        return _beside_its_settings(text.rstrip().split("\n"))
    if re.match(r"X,.*,Start,Increment,?\nSequence,", head):
        return _with_an_increment(text.rstrip().split("\n"))
    return None


def _beside_its_settings(lines: list[str]) -> DataTable:
    """Tektronix: for each channel, three columns of settings and then the time and the signal."""
    cells, columns = parse(lines, ",", "."), []
    for first in range(0, cells.shape[1] - 4, 6):
        settings = dict(cells.iloc[:40, first : first + 2].dropna().astype(str).values)
        times, signal = (cells.iloc[:, first + index].to_numpy() for index in (3, 4))
        name = settings.get("Source", f"CH{first // 6 + 1}")
        if not columns:
            columns.append(Column.under("time", times, settings.get("Horizontal Units", "s")))
        columns.append(Column.under(name, signal, settings.get("Vertical Units")))
    return DataTable(columns, np.arange(len(cells)) + 1)


def _with_an_increment(lines: list[str]) -> DataTable:
    """Rigol: the rows are numbered, and the second one gives the start and the spacing."""
    names, units = (split(line, ",") for line in lines[:2])
    count, cells = names.index("Start"), parse(lines[2:] or [""], ",", ".")
    try:
        times = float(units[count]) + float(units[count + 1]) * cells[0].to_numpy(float)
        signals = [Column.under(names[i], cells[i], units[i]) for i in range(1, count)]
    except (ValueError, LookupError):
        raise InputError("is an oscilloscope's file that is damaged. Export it again.") from None
    return DataTable([Column.under("time", times, "s"), *signals], np.arange(len(cells)) + 3)
