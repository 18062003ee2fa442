"""Grouping the signals of a file by the clock that times them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._errors import InputError, located
from .channels import Channel, OpenFile
from .clocks import find_clock, find_counter, time_columns
from .rows import Clock, require_same_rate, timed_rows
from .scales import is_per_frame, without_units
from .tables.table import Column, DataTable, Waveform, normalised_name
from .times import Times
from .units import conversion


class ClockGroup(NamedTuple):
    """The signals of one file that share a clock, with the rows that are kept and their times."""

    file: OpenFile
    clock: Clock
    signals: dict[Channel, Column]
    rows: np.ndarray
    times: Times


def clock_groups(file: OpenFile, signals: Mapping[Channel, Column]) -> list[ClockGroup]:
    """Find the clock of each of a file's `signals`, and group those that share one."""
    options = file.options
    if options.time_unit == "frame" and options.sample_rate is None:
        file.notes.append("Time is in frames: wherever a result says s, read frame.")
    with located(file=file.label):
        ranks = time_columns(file.table, signals.values())
        is_counted = _is_counted(file, signals, has_clock=bool(ranks))

        by_clock: dict[Clock, dict[Channel, Column]] = {}
        for channel, column in signals.items():
            clock = _clock_of(file, channel, column, ranks, is_counted)
            by_clock.setdefault(clock, {})[channel] = without_units(column)

        groups = []
        for clock, members in by_clock.items():
            rows, times = timed_rows(file.table, clock, list(members.values()), options, file.notes)
            groups.append(ClockGroup(file, clock, members, rows, times))

        if is_counted and options.time_column is None:
            surest = min(ranks, key=ranks.__getitem__, default=None)
            for group in groups:
                _check_rate(group, surest)
        return groups


def _is_counted(file: OpenFile, signals: Mapping[Channel, Column], has_clock: bool) -> bool:
    """Tell whether `sample_rate` gives the times. It may give only the length of a frame."""
    if file.options.sample_rate is None:
        return False
    if not has_clock or find_counter(file.table) or file.options.time_column is False:
        return True
    units = (column.unit or channel.part.unit or column.name for channel, column in signals.items())
    return not any(is_per_frame(unit) for unit in units)


def _clock_of(
    file: OpenFile, channel: Channel, signal: Column, ranks: dict[Column, int], is_counted: bool
) -> Clock:
    """Return the clock that `time_column` names, or else the count of samples or the file's own."""
    named = file.options.time_column
    if isinstance(named, Mapping):
        named = channel.look_up(named)
    if isinstance(named, str):
        clock = _named_clock(file.table, signal, named)
    elif is_counted:
        clock = find_counter(file.table)
    else:
        clock = _own_clock(file, signal, ranks)
    if clock is signal:
        raise InputError(
            "cannot be both a sensor and the time. Give fit.time_column or fit.sample_rate.",
            f"column {signal.name!r}",
        )
    return clock


def _named_clock(table: DataTable, signal: Column, name: str) -> Clock:
    """Return the time column `name`. As in `read_table`, "time" may mean a waveform's timing."""
    if signal.waveform and normalised_name(name) == "time" and not table.find(name):
        return signal.waveform
    return table.column(name, "fit.time_column")


def _own_clock(file: OpenFile, signal: Column, ranks: dict[Column, int]) -> Clock:
    """Return the file's clock for a signal: its timing, or one of the columns that have `ranks`."""
    waveform = signal.waveform
    if waveform is None or (waveform.is_placeholder and ranks):
        return find_clock(file.table, signal, ranks, file.notes)
    time_unit = file.options.time_unit
    if not waveform.is_placeholder or time_unit == "s":
        return waveform
    if time_unit is None:
        raise InputError(
            "has a step of 1, which LabVIEW writes when it has no timing. Give fit.sample_rate; "
            'or, if the step is a second, fit.time_unit = "s".',
            f"column {signal.name!r}",
        )
    return Waveform(waveform.times * conversion(time_unit, "s"), waveform.origin)


def _check_rate(group: ClockGroup, clock: Column | None) -> None:
    """Check counted times against each signal's own timing, or else the table's `clock`."""
    for signal in group.signals.values():
        own = signal.waveform if signal.waveform and not signal.waveform.is_placeholder else clock
        if own is not None:
            require_same_rate(group.file.table, own, group.rows, group.times, group.file.options)
