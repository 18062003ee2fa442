"""Oscilloscope exports that are not an ordinary table. The rest are read as delimited text."""

import functools
import itertools
import re
from typing import TextIO

import numpy as np

from ..._errors import InputError
from .body import gather
from .limits import check_table
from .numerals import plain_numbers
from .records import records_of
from .table import Column, DataTable

_NUMBERS = functools.partial(plain_numbers, decimal=".")


def read_scope(stream: TextIO, opening: str) -> DataTable | None:
    """The table, if the `opening` of the file is in one of the layouts."""
    if re.match(r'"?Record Length"?,[^,\n]*,[^,\n]*,[^,\n]+,[^,\n]+', opening):
        read = _beside_its_settings
    elif re.match(r"X,.*,Start,Increment,?\nSequence,", opening):
        read = _with_an_increment
    else:
        return None
    head = [row for _, row in itertools.islice(records_of(stream, ",", []), 40)]
    check_table(0, len(head[0]), 0)
    return read(stream, head)


def _beside_its_settings(stream: TextIO, head: list[list[str]]) -> DataTable:
    """Tektronix: for each channel, three columns of settings and then the time and the signal."""
    notes, columns = [], []
    records = (record for record in records_of(stream, ",", notes) if any(record[1]))
    lines, cells = gather(records, len(head[0]), _NUMBERS)
    for first in range(0, len(cells) - 4, 6):
        settings = {row[first]: row[first + 1] for row in head if len(row) > first + 1}
        times, signal = cells[first + 3 : first + 5]
        if not first or not np.array_equal(times, cells[first - 3]):
            columns.append(Column.under("time", times, settings.get("Horizontal Units") or "s"))
        name = settings.get("Source") or f"CH{first // 6 + 1}"
        columns.append(Column.under(name, signal, settings.get("Vertical Units")))
    return DataTable(columns, lines, notes=notes)


def _with_an_increment(stream: TextIO, head: list[list[str]]) -> DataTable:
    """Rigol: the rows are numbered, and the second one gives the start and the spacing."""
    (names, units, *_), notes = head, []
    count = names.index("Start")
    records = (own for own in records_of(stream, ",", notes) if own[0] > 2 and any(own[1]))
    lines, cells = gather(records, count, _NUMBERS)
    try:
        times = float(units[count]) + float(units[count + 1]) * cells[0].astype(float)
    except (ValueError, LookupError):
        raise InputError("is an oscilloscope's file that is damaged. Export it again.") from None
    signals = [Column.under(names[index], cells[index], units[index]) for index in range(1, count)]
    return DataTable([Column.under("time", times, "s"), *signals], lines, notes=notes)
