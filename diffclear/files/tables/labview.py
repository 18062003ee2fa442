"""Reading LabVIEW's text files and its binary TDMS files.

The first follows National Instruments' "Specification for the LabVIEW Measurement File (.lvm)".
"""

import collections
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nptdms import TdmsChannel, TdmsFile
from nptdms.reader import TdmsReader
from nptdms.scaling import get_scaling

from ..._errors import InputError, located
from ..units import conversion, is_unit, respelt
from .cells import Notation, parse_dates
from .limits import check_table
from .table import Column, DataTable, Waveform

_EPOCH = pd.Timestamp("1904-01-01", tz="UTC")
"""LabVIEW counts from here, and stamps a signal that has no date with its seconds since."""
_SPECIAL = re.compile(r"(?ms)^\*\*\*Start_Special\*\*\*.*?^\*\*\*End_Special\*\*\*[^\n]*\n")
_HEADER = re.compile(r"(?m)^((?:(?!NaN|Inf)[A-Za-z*].*\n)+)")


class _Segment(NamedTuple):
    """A stretch of one channel's samples, whose `times` (s) count from its `stamp`."""

    values: np.ndarray
    times: np.ndarray
    stamp: Any
    unit: str | None


def _joined(name: str, segments: Sequence[_Segment], notes: list[str]) -> Column:
    """Join a channel's segments into one column, each at the time of its stamp."""
    first, *others = [segment for segment in segments if len(segment.times)] or segments[:1]
    stamps: Any = pd.to_datetime([segment.stamp for segment in (first, *others)], utc=True)
    is_dated = stamps[0] is not pd.NaT and stamps[0].year > 1970 and not any(first.times[:1] > 1e8)
    delays = np.nan_to_num((stamps - stamps[0]).total_seconds().to_numpy())
    times, values = [first.times], [first.values]
    for (before, segment), delay in zip(
        itertools.pairwise([first, *others]), delays[1:], strict=True
    ):
        # Times that carry on from the last segment may already include its delay.
        since_first = segment.times[0] - first.times[0]
        carries_on = segment.times[0] > before.times[-1] and delay < since_first + 1
        shifted = segment.times + (0.0 if carries_on else delay)
        if shifted[0] <= times[-1][-1]:
            if len(shifted) < 2:
                problem = "has segments that do not say when they began. Save it with one header."
                raise InputError(problem)
            shifted = shifted - 2 * shifted[0] + shifted[1] + times[-1][-1]
            notes.append("Segments whose times overlap were put end to end.")
        times.append(shifted)
        with located(f"column {name!r}, whose unit changes"):
            values.append(segment.values * conversion(segment.unit or "", first.unit or ""))
    is_placeholder = len(first.times) > 1 and bool(np.all(np.diff(first.times) == 1))
    waveform = Waveform(np.concatenate(times), stamps[0] if is_dated else None, is_placeholder)
    return Column.under(name, np.concatenate(values), first.unit, waveform=waveform)


def read_lvm(text: str) -> DataTable:
    """Read each channel of a text file as a column with its timing."""
    declared = re.search(r"(?m)^Separator(.)", text)
    separator = declared[1] if declared else "\t"
    notes = []
    if not text.endswith("\n") and _is_short(text, separator):
        text = text[: text.rfind("\n") + 1]
        notes.append("The last line was cut off, and was not read.")
    _, *parts = _HEADER.split(_SPECIAL.sub("", text))
    channels = collections.defaultdict(list)
    tags, line = {}, 1
    for header, body in zip(parts[::2], parts[1::2], strict=True):
        rows = {row[0]: row for row in (line.split(separator) for line in header.splitlines())}
        if "Channels" in rows:  # The file's own date and time are not a channel's.
            tags |= {"Date": (), "Time": ()}
        tags |= rows
        line += header.count("\n")
        if "X_Value" in tags and (samples := body.rstrip(f"{separator} \n\0")):
            names = []
            for name, segment in _lvm_segments(tags, samples, separator, line, notes):
                channels[name, names.count(name)].append(segment)
                names.append(name)
        line += body.count("\n")
    if not channels:
        raise InputError("is a LabVIEW file with no samples. Is it the right file?")
    columns = []
    for (name, _), segments in channels.items():
        stamps = parse_dates(pd.Series([segment.stamp for segment in segments], dtype=object))
        dated = [part._replace(stamp=stamp) for part, stamp in zip(segments, stamps, strict=True)]
        columns.append(_joined(name, dated, notes))
    return DataTable(columns, notes=notes)


def _is_short(text: str, separator: str) -> bool:
    """Tell whether the last line lacks cells, or some of LabVIEW's fixed number of decimals."""
    *_, before, last = (re.sub(r"-?\d*(?=[.,])", "", line) for line in text[-10_000:].split("\n"))
    return len(last.rstrip(separator)) < len(re.sub(rf"{separator}[^\d.,].*", "", before))


def _lvm_segments(
    tags: Mapping[str, Sequence[str]], samples: str, separator: str, line: int, notes: list[str]
) -> Iterator[tuple[str, _Segment]]:
    """Split the `samples` that begin on `line` into channels, whose settings are in the `tags`."""

    def tag(name: str, index: int) -> str:
        text = "".join(tags.get(name, ())[index : index + 1]).strip()
        return re.sub(r"\\([0-9A-F]{2})", lambda code: chr(int(code[1], 16)), text)

    def number(name: str, index: int) -> float:
        return float(tag(name, index).replace(",", ".") or 0)

    names = [tag("X_Value", index) for index in range(len(tags["X_Value"]))]
    check_table(samples.count("\n"), len(names), samples.count("\n") * len(names))
    # The first version of the format does not state its decimal mark.
    decimal = tag("Decimal_Separator", 1) or ("," if "," in tag("Delta_X", 1) else ".")
    frame = pd.read_csv(
        io.StringIO(f"{separator * len(names)}-\n{samples}"),
        sep=separator,
        decimal=decimal,
        quoting=csv.QUOTE_NONE,
        usecols=range(len(names)),
        index_col=False,
        low_memory=False,
    )
    rows = np.arange(len(frame))
    table = DataTable([], line + rows, Notation(decimal))
    axes = [index for index, name in enumerate(names) if name == "X_Value"]
    for axis, end in itertools.pairwise([*axes, len(names)]):
        sharing = [index for index in range(axis + 1, end) if names[index] not in ("", "Comment")]
        # An X column, or the lack of one, belongs to the first channel that has the most samples.
        leader = max(sharing, key=lambda index: number("Samples", index), default=axis)
        packet = int(number("Samples", leader)) or len(rows)
        x = table.numbers(Column.under("X_Value", frame.iloc[:, axis]))
        if np.isnan(x).all():
            x = number("X0", leader) + number("Delta_X", leader) * rows
            if re.fullmatch(r"0[.,]00\d{3}[1-9]", step := tag("Delta_X", leader)):
                notes.append(f"The step of {step} s may be rounded. If so, give fit.sample_rate.")
        for index in sharing:
            values = table.numbers(Column.under(names[index], frame.iloc[:, index]))
            lag = number("X0", index) - number("X0", leader)
            interval = number("Delta_X", index)
            times = x
            if interval and (lag or interval != number("Delta_X", leader)):
                times = x[rows - rows % packet] + lag + interval * (rows % packet)
                times[np.isnan(values)] = np.nan
            scale = respelt(tag("X_Unit_Label", index) or tag("X_Unit_Label", leader) or "s", "s")
            if tag("X_Dimension", index) not in ("", "Time") or not is_unit(scale, "s"):
                across = tag("X_Unit_Label", index) or tag("X_Dimension", index)
                problem = f"is plotted against {across!r}, and not time. Save the time signal."
                raise InputError(problem, f"column {names[index]!r}")
            is_voltage = tag("Y_Dimension", index).endswith("Potential")
            label = tag("Y_Unit_Label", index) or ("V" if is_voltage else "")
            unit = (label if is_unit(label) else label.lower()) or None
            stamped = leader if packet == 1 else index
            stamp = f"{tag('Date', stamped)} {tag('Time', stamped)}".strip()
            timed = np.isfinite(times)
            seconds = times[timed] * conversion(scale, "s")
            yield names[index], _Segment(values[timed], seconds, stamp, unit)


class _History(TdmsReader):
    """Notes the sample from which each property holds. npTDMS keeps only the last of each."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.changes = collections.defaultdict(lambda: collections.defaultdict(dict))
        self.read_metadata()
        self.close()

    def _read_segment_metadata(self, *args: Any, **options: Any) -> Any:
        segment, properties = super()._read_segment_metadata(*args, **options)
        for path, pairs in (properties or {}).items():
            known = self.object_metadata.get(path)
            self.changes[path][known.num_values if known else 0].update(pairs)
        return segment, properties


def read_tdms(path: Path) -> DataTable:
    """Read each channel of a binary file as a column of its group. A waveform keeps its timing."""
    columns, notes = [], []
    with TdmsFile.open(path) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        check_table(max(map(len, channels), default=0), len(channels), sum(map(len, channels)))
        if file.file_status.incomplete_final_segment:
            notes.append("The file was cut off, and was read as far as it goes.")
        changes = _History(path).changes
        for channel in filter(len, channels):
            column = _tdms_column(channel, changes[channel.path], notes)
            levels = channel.properties, file[channel.group_name].properties, file.properties
            is_raw = any(level.get("NI_Scaling_Status") == "unscaled" for level in levels)
            is_scaled = any(level.get("NI_Number_Of_Scales") for level in levels)
            if is_raw and is_scaled and get_scaling(*levels) is None:
                fault = "has a kind of scale that cannot be read. Save it with scaled values."
                column = dataclasses.replace(column, fault=fault)
            columns.append(column.within(channel.group_name, "/"))
    return DataTable(columns, notes=notes)


def _tdms_column(channel: TdmsChannel, changes: Mapping[int, dict], notes: list[str]) -> Column:
    """Read a channel in segments, which begin wherever its properties change."""
    cells = np.asarray(channel[:])
    states = {0: {}}
    for first, change in changes.items():
        latest = next(reversed(states))
        state = states[latest] | _essentials(change)
        # A property that comes for the first time, as after the samples, holds for them all.
        is_new = all(state[name] == value for name, value in states[latest].items())
        if is_new or first < len(cells):
            states[latest if is_new else first] = state
    starts = [*states.items()]
    segments = []
    for (first, state), (end, _) in itertools.pairwise([*starts, (len(cells), {})]):
        unit = state.get("unit_string") or state.get("NI_UnitDescription") or None
        scale = respelt(state.get("wf_xunit_string") or "s", "s")
        if not (state.get("wf_increment") and cells.dtype.kind in "biuf" and is_unit(scale, "s")):
            return Column.under(channel.name, cells, unit)
        times = state.get("wf_start_offset", 0.0) + state["wf_increment"] * np.arange(end - first)
        times *= conversion(scale, "s")
        stamp = pd.Timestamp(state.get("wf_start_time", _EPOCH.asm8), tz="UTC")
        if stamp.year < 1908:
            times, stamp = times + max((stamp - _EPOCH).total_seconds(), 0.0), pd.NaT
        segments.append(_Segment(cells[first:end], times, stamp, unit))
    column = _joined(channel.name, segments, notes)
    if (
        len({str([item for item in state.items() if "Scale" in item[0]]) for _, state in starts})
        > 1
    ):
        return dataclasses.replace(column, fault="changes its scale. Save it with scaled values.")
    return column


def _essentials(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the properties that say what a sample means and when it was taken."""
    return {
        name: value.as_datetime64() if name == "wf_start_time" else value
        for name, value in properties.items()
        if re.match(r"wf_(start|increment|xunit)|unit_string|NI_UnitDescription|NI_Scale\[", name)
    }
