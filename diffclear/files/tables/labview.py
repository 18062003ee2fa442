"""LabVIEW's text files (.lvm) and binary ones (.tdms)."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from ..._errors import InputError
from ..units import is_unit
from .cells import is_bare
from .table import Column, DataTable, on_one_clock
from .text import parse

Channel = tuple[Column, np.ndarray]


def read_lvm(text: str) -> DataTable:
    separator = "," if re.search(r"^Separator.Comma", text[:2000], re.MULTILINE) else "\t"
    settings: dict[str, list[str]] = {}
    segments: list[tuple[dict[str, list[str]], list[str]]] = []
    for line in text.split("\n"):
        cells = line.split(separator, 2)
        if "X_Value" in settings and is_bare(cells[:2]):
            if not segments or segments[-1][0] is not settings:
                segments.append((settings, []))
            segments[-1][1].append(line)
        elif line.strip(f" {separator}"):
            settings = settings | {cells[0]: line.split(separator)}
    if not segments:
        raise InputError("is a LabVIEW file with no samples. Is it the right file?")
    joined: dict[str, list[Channel]] = {}
    for settings, lines in segments:
        for column, times in _channels(settings, lines, separator):
            before = joined.setdefault(column.heading, [])
            if before and len(times) > 1 and times[0] <= before[-1][1][-1]:
                # Each segment may count its time afresh.
                times = times - 2 * times[0] + times[1] + before[-1][1][-1]
            before.append((column, times))
    return on_one_clock([*map(_end_to_end, joined.values())])


def _end_to_end(parts: list[Channel]) -> Channel:
    cells = np.concatenate([column.cells for column, _ in parts])
    return dataclasses.replace(parts[0][0], cells=cells), np.concatenate([t for _, t in parts])


def _channels(settings: dict[str, list[str]], lines: list[str], separator: str) -> list[Channel]:
    def setting(name: str, index: int, default: str) -> str:
        return "".join(settings.get(name, [])[index : index + 1]) or default

    decimal = setting("Decimal_Separator", 1, ".")
    cells, channels, clock = parse(lines, separator, decimal), [], 0
    table = DataTable([], decimal=decimal)
    for index, name in enumerate(settings["X_Value"][: cells.shape[1]]):
        if name == "X_Value":
            clock = index
        elif name and name != "Comment":
            column = Column.under(name, cells[index])
            label = setting("Y_Unit_Label", index, "")
            unit = label if is_unit(label) else label.lower()
            column = dataclasses.replace(
                column, cells=table.numbers(column), unit=unit or column.unit
            )
            times = table.numbers(Column.under("X_Value", cells[clock]))
            if np.isnan(times).all():
                spacing = (setting(key, index, "0") for key in ("X0", "Delta_X"))
                start, step = table.numbers(Column.under("X0", np.array([*spacing], object)))
                times = start + step * np.arange(len(times))
            timed = np.isfinite(times)
            channels.append((dataclasses.replace(column, cells=column.cells[timed]), times[timed]))
    return channels


def read_tdms(path: Path) -> DataTable:
    from nptdms import TdmsFile

    timed, others = [], []
    for group in TdmsFile.read(path).groups():
        for channel in (own for own in group.channels() if len(own)):
            about = channel.properties
            column = Column.under(channel.name, channel[:], about.get("unit_string"))
            column = dataclasses.replace(column, heading=f"{group.name}/{column.heading}")
            if about.get("wf_increment") and column.cells.dtype.kind in "biuf":
                ticks = about["wf_increment"] * np.arange(len(channel))
                timed.append((column, about.get("wf_start_offset", 0.0) + ticks))
            else:
                others.append(column)
    if any(column.name.casefold() in ("time", "t") for column in (*others, *dict(timed))):
        return DataTable([*dict(timed), *others])
    return DataTable([*(on_one_clock(timed).columns if timed else ()), *others])
