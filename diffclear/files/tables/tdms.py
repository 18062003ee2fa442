"""Reading LabVIEW's binary TDMS files."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nptdms import TdmsChannel, TdmsFile
from nptdms.reader import TdmsReader
from nptdms.scaling import get_scaling

from ..units import conversion, is_unit, respelt
from .limits import check_lengths
from .segments import Segment, join_segments
from .table import Column, DataTable

_EPOCH = pd.Timestamp("1904-01-01", tz="UTC")
"""LabVIEW counts from here, and stamps a signal that has no date with its seconds since."""

_Properties = dict[str, Any]


class _History(TdmsReader):
    """Notes the sample from which each property holds. npTDMS keeps only the last of each."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # The properties that were written, by the channel's path and then by the sample.
        self.changes = collections.defaultdict(lambda: collections.defaultdict(dict))
        self.read_metadata()
        self.close()

    def _read_segment_metadata(self, *args: Any, **options: Any) -> Any:
        segment, properties = super()._read_segment_metadata(*args, **options)
        for path, pairs in (properties or {}).items():
            known = self.object_metadata.get(path)
            samples_so_far = known.num_values if known else 0
            self.changes[path][samples_so_far].update(pairs)
        return segment, properties


def read_tdms(path: Path) -> DataTable:
    """Read each channel of a binary file as a column of its group. A waveform keeps its timing."""
    columns = []
    notes = []
    with TdmsFile.open(path) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        check_lengths([len(channel) for channel in channels])
        if file.file_status.incomplete_final_segment:
            notes.append("The file was cut off, and was read as far as it goes.")
        changes = _History(path).changes
        for channel in channels:
            if len(channel) == 0:
                continue
            column = _column(channel, changes[channel.path], notes)
            if _has_unknown_scale(file, channel):
                fault = "has a kind of scale that cannot be read. Save it with scaled values."
                column = dataclasses.replace(column, fault=fault)
            columns.append(column.within(channel.group_name, "/"))
    return DataTable(columns, notes=notes)


def _has_unknown_scale(file: TdmsFile, channel: TdmsChannel) -> bool:
    """Tell whether a channel needs a scale that npTDMS cannot apply, and so would come out raw."""
    levels = (channel.properties, file[channel.group_name].properties, file.properties)
    is_raw = any(level.get("NI_Scaling_Status") == "unscaled" for level in levels)
    has_scales = any(level.get("NI_Number_Of_Scales") for level in levels)
    return is_raw and has_scales and get_scaling(*levels) is None


def _column(channel: TdmsChannel, changes: Mapping[int, _Properties], notes: list[str]) -> Column:
    """Read a channel in segments, which begin wherever its properties change."""
    cells = np.asarray(channel[:])
    states = _states(changes, len(cells))
    segments = []
    for first, end in itertools.pairwise([*states, len(cells)]):
        state = states[first]
        unit = state.get("unit_string") or state.get("NI_UnitDescription") or None
        time_unit = respelt(state.get("wf_xunit_string") or "s", "s")
        step = state.get("wf_increment")
        if not (step and cells.dtype.kind in "biuf" and is_unit(time_unit, "s")):
            return Column.under(channel.name, cells, unit)  # It is no waveform in time.
        times = state.get("wf_start_offset", 0.0) + step * np.arange(end - first)
        times *= conversion(time_unit, "s")
        stamp = pd.Timestamp(state.get("wf_start_time", _EPOCH.asm8), tz="UTC")
        if stamp.year < 1908:  # It is a time since the test began, and no date.
            times += max((stamp - _EPOCH).total_seconds(), 0.0)
            stamp = pd.NaT
        segments.append(Segment(cells[first:end], times, stamp, unit))

    column = join_segments(channel.name, segments, notes)
    if len({_scale(state) for state in states.values()}) > 1:
        return dataclasses.replace(column, fault="changes its scale. Save it with scaled values.")
    return column


def _states(changes: Mapping[int, _Properties], length: int) -> dict[int, _Properties]:
    """Return the properties in force in each segment of a channel, by its first sample."""
    states = {0: {}}
    latest = 0
    for first, change in changes.items():
        state = states[latest] | _essentials(change)
        only_adds = all(state[name] == value for name, value in states[latest].items())
        # A property that comes for the first time, as after the samples, holds for them all.
        if only_adds:
            states[latest] = state
        elif first < length:
            states[first] = state
            latest = first
    return states


def _scale(state: _Properties) -> str:
    """Return the properties that scale the samples, as text that can be compared."""
    return str([(name, value) for name, value in state.items() if "Scale" in name])


def _essentials(properties: _Properties) -> _Properties:
    """Keep the properties that say what a sample means and when it was taken."""
    return {
        name: value.as_datetime64() if name == "wf_start_time" else value
        for name, value in properties.items()
        if re.match(r"wf_(start|increment|xunit)|unit_string|NI_UnitDescription|NI_Scale\[", name)
    }
