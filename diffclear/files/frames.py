"""Reading a recording's file as it stands, into a DataFrame."""

import dataclasses

import numpy as np
import pandas as pd

from .._errors import InputError, require_type
from .clocks import time_columns
from .read_options import ReadOptions
from .tables.cells import texts
from .tables.formats import TableSource, open_table
from .tables.table import Column, DataTable, normalised_name
from .times import Samples, merge_clocks


def read_table(
    source: TableSource,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read any file that a fit can read, as it stands and without converting its units.

    Use it to look at a file, or to edit its columns before passing them to `read_recording`.

    Args:
        source: A file in any format that `read_recording` reads, or a DataFrame.
        sheet: The name of a workbook's sheet. By default it is the only one that holds samples.
        decimal: The decimal mark, `"."` or `","`, where the file leaves it in doubt.
        encoding: That of a text file in neither Unicode nor Windows-1252, such as `"cp1251"`.

    Returns:
        A DataFrame whose `attrs["units"]` gives each column's unit, or None if it has none. Columns
        that are not numbers keep their text, and short ones end in NaN. Channels that carry their
        own timing are merged on one column `time`, in seconds.

    Raises:
        InputError: If the file cannot be read, is damaged, or is past a limit on size.
    """
    require_type(sheet, str | None, "sheet", "the name of a sheet")
    table = open_table(source, ReadOptions(sheet=sheet, decimal=decimal, encoding=encoding))
    columns = [column for column in _with_their_times(table) if column.heading]
    series = {}
    units = {}
    for column, name in zip(columns, distinct_names(columns), strict=True):
        if name in series:
            name = f"{name} {len(series) + 1}"
        series[name] = pd.Series(_cells(table, column))
        units[name] = column.unit
    frame = pd.DataFrame(series)
    frame.attrs["units"] = units
    return frame


def distinct_names(columns: list[Column]) -> list[str]:
    """Call each column by its name, or by its whole heading if another has that name too."""
    names = [column.name for column in columns]
    return [column.name if names.count(column.name) == 1 else column.heading for column in columns]


def _cells(table: DataTable, column: Column) -> np.ndarray | list[object]:
    """Return a column as dates or numbers, or else as text with NaN for a gap."""
    if column.cells.dtype.kind in "Mm":
        return column.cells
    try:
        return table.numbers(column)
    except InputError:
        if column.fault:
            raise
        return [text or np.nan for text in texts(column.cells)]


def _with_their_times(table: DataTable) -> list[Column]:
    """Return the columns, with the waveforms merged on one clock and a column for that clock."""
    has_clock = bool(time_columns(table))
    timed = {
        column: column.waveform
        for column in table.columns
        if column.waveform and not (column.waveform.is_placeholder and has_clock)
    }
    if not timed:
        return list(table.columns)
    origins = [waveform.origin for waveform in timed.values() if waveform.origin]
    earliest = min(origins, default=None)
    channels = []
    for column, waveform in timed.items():
        delay = 0.0
        if waveform.origin and earliest:
            delay = (waveform.origin - earliest).total_seconds()
        channels.append(Samples(waveform.times + delay, column.cells))
    times, values = merge_clocks(channels)
    columns = [
        dataclasses.replace(column, cells=cells)
        for column, cells in zip(timed, values, strict=True)
    ]
    columns += [column for column in table.columns if column not in timed]
    for column in columns:
        is_named = normalised_name(column.name) in ("time", "t") and column.cells.dtype.kind == "f"
        if is_named and len(column.cells) == len(times) and np.allclose(column.cells, times):
            return columns
    is_counted = any(waveform.is_placeholder for waveform in timed.values())
    name, unit = ("sample", None) if is_counted else ("time", "s")
    return [Column(name, unit, name, times), *columns]
