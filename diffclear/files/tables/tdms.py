"""LabVIEW's binary files."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from ..units import conversion, is_unit, respelt
from .limits import check_table
from .table import Column, DataTable, Waveform, plain

_EPOCH = np.datetime64("1904-01-01")


def read_tdms(path: Path) -> DataTable:
    """A waveform keeps its own timing. Any other channel is a plain column of its group."""
    from nptdms import TdmsFile

    columns, notes = [], []
    with TdmsFile.open(path) as file:
        sizes = [len(channel) for group in file.groups() for channel in group.channels()]
        check_table(max(sizes, default=0), len(sizes), sum(sizes))
        if file.file_status.incomplete_final_segment:
            notes.append("The file was cut off, and was read as far as it goes.")
        for group in file.groups():
            found = [(_column(own.name, own[:], own.properties), own) for own in group.channels()]
            clocks = {len(own.cells) for own, _ in found if plain(own.name) in ("time", "t")}
            for column, channel in found:
                # LabVIEW gives a step of 1 to plain arrays, whose time is then a channel.
                is_array = channel.properties.get("wf_increment") == 1 and len(channel) in clocks
                waveform = None if is_array else _waveform(channel.properties, column.cells)
                heading = f"{group.name}/{column.heading}"
                columns.append(
                    dataclasses.replace(
                        column, heading=heading, group=group.name, waveform=waveform
                    )
                )
    return DataTable([column for column in columns if len(column.cells)], notes=notes)


def _column(name: str, cells: np.ndarray, about: dict[str, object]) -> Column:
    unit = about.get("unit_string") or about.get("NI_UnitDescription")
    return Column.under(name, cells, str(unit) if unit else None)


def _waveform(about: dict, cells: np.ndarray) -> Waveform | None:
    unit = respelt(about.get("wf_xunit_string") or "s", "s")
    if not (about.get("wf_increment") and cells.dtype.kind in "biuf" and is_unit(unit, "s")):
        return None
    times = about.get("wf_start_offset", 0.0) + about["wf_increment"] * np.arange(len(cells))
    times, start = times * conversion(unit, "s"), about.get("wf_start_time", _EPOCH)
    since = (start - _EPOCH) / np.timedelta64(1, "s")
    if since < 1e8:  # A relative start is written as a date that many seconds after the epoch.
        return Waveform(times + max(since, 0.0))
    return Waveform(times, pd.to_datetime(start, utc=True))
