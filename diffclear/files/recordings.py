"""Merging the columns of one or more files into a `Recording` of a mechanism, in SI units."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from .._errors import InputError, located, suggest
from ..dynamics.system import System
from ..mechanism.measured import Measured
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import AbstractSensor
from ..recordings.recording import Recording
from .clocks import find_clock, find_counter, time_columns
from .columns import find_signal, select_run
from .read_options import ReadOptions
from .rows import Clock, in_range, resolve_repeats, timed_rows
from .scales import is_per_frame, si_factor, unit_of, written_unit
from .tables.formats import open_table
from .tables.table import Column, DataTable, merge_clocks, normalised_name
from .times import Times, delays

_TURN = 2 * np.pi

_Samples = tuple[np.ndarray, np.ndarray]
"""The times (s) of one signal, and its values in SI units."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Channel:
    """A sensor or a measured input that needs a column.

    `key` is the dotted key of the `part`, and `unit` its SI unit. `sensor` is the sensor's name,
    and is empty for a measured input.
    """

    key: str
    part: AbstractSensor | Measured
    unit: str
    sensor: str = ""

    @property
    def column(self) -> str:
        """The name of the column that the channel reads, unless the options name another."""
        return self.part.column or self.sensor

    def look_up(self, table: Mapping[str, str] | None) -> str | None:
        """Return the channel's entry in an option such as `columns`, by sensor or column name."""
        return (table or {}).get(self.sensor, (table or {}).get(self.column))


class _File(NamedTuple):
    """An opened table, with its options and the `label` by which messages name it."""

    label: Path | str
    table: DataTable
    options: ReadOptions


class _ClockGroup(NamedTuple):
    """The signals of one file that share a clock, with the rows that are kept and their times."""

    file: _File
    clock: Clock
    signals: dict[_Channel, Column]
    rows: np.ndarray
    times: Times


def assemble_recording(
    files: Sequence[tuple[Path | pd.DataFrame, ReadOptions]],
    mechanism: Mechanism,
    start: float | None = None,
    *,
    inputs_only: bool = False,
) -> Recording:
    """Read one run whose columns lie in the `files`, each of which has its options.

    Nothing is resampled, so signals on different clocks have NaN at each other's times. `start` (s)
    is when the mechanism was in its initial state. With `inputs_only`, the sensors are not read.
    """
    channels = [
        _Channel(f"sensors.{name}", mechanism.sensors[name], unit, name)
        for name, unit in mechanism.sensor_units().items()
    ]
    channels += [
        _Channel(key, signal, unit) for key, (signal, unit) in mechanism.measured_inputs().items()
    ]
    opened = [_open(data, options, channels) for data, options in files]
    notes = [note for file in opened for note in file.table.notes]
    channels = [channel for channel in channels if not (inputs_only and channel.sensor)]
    label = " and ".join(str(file.label) for file in opened) if opened[1:] else opened[0].label
    with located(file=label):
        if not channels:
            raise InputError("there is nothing to read from it. Give the mechanism a sensor.")
        places = {channel: _find_column(channel, opened) for channel in channels}
        groups = []
        for file in opened:
            held = {channel: column for channel, (home, column) in places.items() if home is file}
            groups += _clock_groups(file, held, notes)
        origins = [group.times.origin for group in groups]
        if None in origins and {*origins} != {None}:
            notes.append("Only some clocks tell the time of day, so the rest were begun with them.")
        samples = {
            channel: series
            for group, delay in zip(groups, delays(origins), strict=True)
            for channel, series in _samples(group, delay, notes)
        }
        _check_overlap(samples)
        times, columns = merge_clocks([samples[channel] for channel in channels])
        pairs = list(zip(channels, columns, strict=True))
        for channel, values in pairs:
            origin = times[0] if start is None else start
            if channel.unit == "rad" and _unwrap(values, mechanism, channel.sensor, origin):
                notes.append(f"The angle {places[channel][1].name!r} was unwrapped.")
        signals = {channel.sensor: values for channel, values in pairs if channel.sensor}
        inputs = {channel.column: values for channel, values in pairs if not channel.sensor}
        units = {
            channel.sensor: unit
            for channel, (_, column) in places.items()
            if channel.sensor and (unit := written_unit(column, channel.part, channel.unit))
        }
        remarks = tuple(dict.fromkeys(notes))
        return Recording(times, signals, _name(opened[0]), start, inputs, remarks, units=units)


def _name(file: _File) -> str:
    """Name a recording after its file, and after the run that was chosen from it."""
    stem, run = file.label.stem if isinstance(file.label, Path) else "recording", file.options.run
    return stem if run is None else f"{stem}, {run if isinstance(run, str) else f'run {run}'}"


def _open(data: Path | pd.DataFrame, options: ReadOptions, channels: Sequence[_Channel]) -> _File:
    """Open a file or a DataFrame, and select the run that the options ask for."""
    label = data if isinstance(data, Path) else "the data frame"
    with located(file=label):
        names = {
            name: None for channel in channels for name in (channel.sensor, channel.column) if name
        }
        for key, option in (("columns", options.columns), ("time_column", options.time_column)):
            for name in option.keys() - names.keys() if isinstance(option, Mapping) else ():
                problem = f"there is no such sensor or measured input. {suggest(name, names)}"
                raise InputError(problem, f"fit.{key}.{name}")
        wanted = [channel.look_up(options.columns) or channel.column for channel in channels]
        table = open_table(data, options.sheet, wanted, options.decimal)
        return _File(label, select_run(table, options.run), options)


def _find_column(channel: _Channel, files: Sequence[_File]) -> tuple[_File, Column]:
    """Find the file and the column that a channel reads, which must be unique.

    If the `columns` option of any file names the channel, only such files are searched.
    """
    files = [file for file in files if channel.look_up(file.options.columns)] or files
    names = [channel.look_up(file.options.columns) or channel.column for file in files]
    matches = []
    for file, name in zip(files, names, strict=True):
        with located(file=file.label):
            if column := find_signal(file.table, name):
                matches.append((file, column))
    if len(matches) > 1:
        raise InputError(
            f"{len(matches)} files have a column for {channel.column!r}. Give the right one "
            f'columns = {{ "{channel.column}" = "{matches[0][1].name}" }}.'
        )
    if matches:
        return matches[0]
    named_by = (
        "fit.columns" if channel.look_up(files[0].options.columns) else f"{channel.key}.column"
    )
    all_columns = DataTable([column for file in files for column in file.table.columns])
    return files[0], all_columns.column(names[0], named_by)


def _clock_groups(
    file: _File, signals: Mapping[_Channel, Column], notes: list[str]
) -> list[_ClockGroup]:
    """Find the clock of each of a file's `signals`, and group those that share one."""
    _, table, options = file
    if options.time_unit == "frame" and options.sample_rate is None:
        notes.append("Time is in frames: wherever a result says s, read frame.")
    with located(file=file.label):
        ranks, by_clock = time_columns(table, signals.values()), {}
        # A sample rate replaces the file's times, unless it is there to give the length of a frame.
        in_frames = any(
            is_per_frame(unit_of(column, channel.part, channel.unit))
            for channel, column in signals.items()
        )
        counter = find_counter(table)
        is_counted = options.sample_rate is not None and (counter or not (in_frames and ranks))
        for channel, column in signals.items():
            named = options.time_column
            named = named if isinstance(named, str) else channel.look_up(named)
            if named is not None:
                clock = _named_clock(table, column, named)
            elif is_counted:
                clock = counter
            else:
                clock = column.waveform or find_clock(table, column, ranks, notes)
            by_clock.setdefault(clock, {})[channel] = column.without_units()
            if clock is column:
                problem = (
                    "cannot be both a sensor and the time. Give fit.time_column or fit.sample_rate."
                )
                raise InputError(problem, f"column {column.name!r}")
        return [
            _ClockGroup(
                file, clock, members, *timed_rows(table, clock, [*members.values()], options, notes)
            )
            for clock, members in by_clock.items()
        ]


def _named_clock(table: DataTable, signal: Column, name: str) -> Clock:
    """Return the time column `name`. As in `read_table`, "time" may mean a waveform's timing."""
    if signal.waveform and normalised_name(name) == "time" and not table.find(name):
        return signal.waveform
    return table.column(name, "fit.time_column")


def _samples(
    group: _ClockGroup, delay: float, notes: list[str]
) -> Iterator[tuple[_Channel, _Samples]]:
    """Read each signal of a group whose clock began `delay` (s) after the earliest clock."""
    label, table, options = group.file
    delay += options.time_offset or 0.0
    with located(file=label):
        times = group.times.seconds + delay if delay else group.times.seconds
        rows, times = in_range(table, group.clock, group.rows, times, options)
        values = np.empty((len(group.signals), len(rows)))
        for series, (channel, column) in zip(values, group.signals.items(), strict=True):
            series[:] = table.numbers(column, rows)
            with located(f"column {column.name!r}"):
                if np.isnan(series).all():
                    raise InputError("is empty. Is it the right column?")
                series *= si_factor(column, channel.part, channel.unit, options, notes)
    times, values = resolve_repeats(times, values, notes)
    return (
        (channel, (times, series)) for channel, series in zip(group.signals, values, strict=True)
    )


def _check_overlap(samples: Mapping[_Channel, _Samples]) -> None:
    """Refuse signals of which one ends before another begins, a sign of unaligned clocks."""
    early = min(samples, key=lambda channel: samples[channel][0][-1])
    late = max(samples, key=lambda channel: samples[channel][0][0])
    end, beginning = samples[early][0][-1], samples[late][0][0]
    if end < beginning:
        raise InputError(
            f"{early.column!r} ends at {end:g} s, before {late.column!r} begins at "
            f"{beginning:g} s. If their clocks differ, give one file a time_offset."
        )


def _unwrap(angles: np.ndarray, mechanism: Mechanism, sensor: str, start: float) -> bool:
    """Unwrap `angles` (rad) in place if they stay within one turn, and tell whether any changed.

    A sensor's angles are also moved to the turn on which the model starts, at the time `start`.
    That needs a model without measured inputs. `sensor` is empty for a measured input.
    """
    present = np.isfinite(angles)
    wrapped = angles[present]
    if np.ptp(wrapped) > 1.05 * _TURN:
        return False
    unwrapped = np.unwrap(wrapped)
    wraps = not np.allclose(unwrapped, wrapped)
    at_a_seam = 0.9 * _TURN < wrapped[0] <= _TURN or 0.9 * np.pi < abs(wrapped[0]) <= np.pi
    if sensor and (wraps or at_a_seam) and not mechanism.measured_inputs():
        turns = (_first_reading(mechanism, sensor, start) - wrapped[0]) / _TURN
        unwrapped += _TURN * np.round(turns) if wraps or abs(abs(turns) - 1) < 0.1 else 0.0
    angles[present] = unwrapped
    return not np.allclose(unwrapped, wrapped)


def _first_reading(mechanism: Mechanism, sensor: str, start: float) -> float:
    """Return what a sensor reads in the mechanism's initial state, at the time `start` (s)."""

    def read(mechanism: Mechanism) -> jax.Array:
        system = System(mechanism)
        return system.readings([sensor], start, system.settled(start, system.initial_states))[0]

    return float(jax.jit(read)(mechanism._with_fields(sensors={sensor: mechanism.sensors[sensor]})))
