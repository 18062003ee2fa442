"""Merging the columns of one or more files into a `Recording` of a mechanism, in SI units."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from .._errors import InputError, located
from .._units import Unit
from ..dynamics.system import System
from ..mechanism.cycle import cycle_of
from ..mechanism.mechanism import Mechanism
from ..recordings.recording import Recording
from .angles import TURN, exceeds_a_turn, wraps
from .channels import Channel, OpenFile, channels_of, find_column, find_tachometer, open_file
from .clock_groups import ClockGroup, clock_groups
from .read_options import ReadOptions
from .rows import in_range, resolve_repeats
from .scales import si_factor, unit_of, written_unit
from .tables.table import Column
from .times import Samples, delays, merge_clocks

_Places = Mapping[Channel, tuple[OpenFile, Column]]
"""The file and the column that each channel reads."""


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
    channels = channels_of(mechanism)
    opened = [open_file(data, options, channels) for data, options in files]
    if inputs_only:
        channels = [channel for channel in channels if not channel.sensor]
    elif cycle_of(mechanism) is not None:
        tachometer = find_tachometer(opened, channels)
        if tachometer is not None:
            channels.append(tachometer)

    with located(file=_label(opened)):
        if not channels:
            raise InputError("there is nothing to read from it. Give the mechanism a sensor.")
        places = {channel: find_column(channel, opened) for channel in channels}
        groups = []
        for file in opened:
            held = {channel: column for channel, (home, column) in places.items() if home is file}
            groups += clock_groups(file, held)
        times, values = _on_one_clock(groups, channels)
        _unwrap_angles(times, values, places, mechanism, times[0] if start is None else start)

        signals = {channel.sensor: values[channel] for channel in channels if channel.sensor}
        inputs = {}
        for channel in channels:
            inputs |= channel.as_inputs(times, values[channel])
        notes = _notes(opened, groups)
        units = _written_units(places)
        return Recording(times, signals, _name(opened[0]), start, inputs, notes, units=units)


def _label(files: Sequence[OpenFile]) -> Path | str:
    """Return what an error calls the files of a run."""
    if len(files) == 1:
        return files[0].label
    return " and ".join(str(file.label) for file in files)


def _name(file: OpenFile) -> str:
    """Name a recording after its file, and after the run that was chosen from it."""
    stem = file.label.stem if isinstance(file.label, Path) else "recording"
    run = file.options.run
    if run is None:
        return stem
    return f"{stem}, {run}" if isinstance(run, str) else f"{stem}, run {run}"


def _notes(files: Sequence[OpenFile], groups: Sequence[ClockGroup]) -> tuple[str, ...]:
    """Gather the notes of a run, once each. If it has several files, each note names its own."""
    names = [Path(file.label).name for file in files]
    if len(set(names)) < len(names):  # Only their folders tell them apart.
        names = [str(file.label) for file in files]
    notes = []
    for file, name in zip(files, names, strict=True):
        for note in file.all_notes():
            notes.append(note if len(files) == 1 else f"In {name}, {note[0].lower()}{note[1:]}")
    is_dated = [group.times.origin is not None for group in groups]
    if any(is_dated) and not all(is_dated):
        notes.append("Only some clocks tell the time of day, so the rest were begun with them.")
    return tuple(dict.fromkeys(notes))


def _written_units(places: _Places) -> dict[str, Unit]:
    """Return the unit of each sensor's column, where reports can show the sensor in it."""
    units = {}
    for channel, (_, column) in places.items():
        if channel.sensor and channel.unit is not None:
            unit = written_unit(column, channel.part, channel.unit)
            if unit is not None:
                units[channel.sensor] = unit
    return units


def _on_one_clock(
    groups: Sequence[ClockGroup], channels: Sequence[Channel]
) -> tuple[np.ndarray, dict[Channel, np.ndarray]]:
    """Return the union of the groups' times (s), and each channel's values at those times."""
    origins = [group.times.origin for group in groups]
    samples = {}
    for group, delay in zip(groups, delays(origins), strict=True):
        samples |= _samples(group, delay)
    _check_overlap(samples)
    times, values = merge_clocks([samples[channel] for channel in channels])
    return times, dict(zip(channels, values, strict=True))


def _samples(group: ClockGroup, delay: float) -> dict[Channel, Samples]:
    """Read each signal of a group whose clock began `delay` (s) after the earliest clock."""
    file = group.file
    delay += file.options.time_offset or 0.0
    with located(file=file.label):
        times = group.times.seconds + delay if delay else group.times.seconds
        rows, times = in_range(file.table, group.clock, group.rows, times, file.options)
        values = np.empty((len(group.signals), len(rows)))
        for series, (channel, column) in zip(values, group.signals.items(), strict=True):
            series[:] = file.table.numbers(column, rows)
            with located(f"column {column.name!r}"):
                if np.isnan(series).all():
                    raise InputError("is empty. Is it the right column?")
                series *= _factor(file, channel, column)
    times, values = resolve_repeats(times, values, file.notes)
    return {
        channel: Samples(times, series)
        for channel, series in zip(group.signals, values, strict=True)
    }


def _factor(file: OpenFile, channel: Channel, column: Column) -> float:
    """Return the factor from a column's numbers to the channel's unit, and note any assumption."""
    if channel.unit is None:
        return 1.0
    if unit_of(column, channel.part, channel.unit) is None:
        file.assumed_units.setdefault(channel.unit, []).append(column.name)
    return si_factor(column, channel.part, channel.unit, file.options, file.notes)


def _check_overlap(samples: Mapping[Channel, Samples]) -> None:
    """Refuse signals of which one ends before another begins, a sign of unaligned clocks."""
    early = min(samples, key=lambda channel: samples[channel].times[-1])
    late = max(samples, key=lambda channel: samples[channel].times[0])
    end = samples[early].times[-1]
    beginning = samples[late].times[0]
    if end < beginning:
        raise InputError(
            f"{early.column!r} ends at {end:g} s, before {late.column!r} begins at "
            f"{beginning:g} s. If their clocks differ, give one file a time_offset."
        )


def _unwrap_angles(
    times: np.ndarray,
    values: Mapping[Channel, np.ndarray],
    places: _Places,
    mechanism: Mechanism,
    start: float,
) -> None:
    """Unwrap the `values` of each angle in place, and note those that change."""
    for channel, (file, column) in places.items():
        if channel.unit != "rad":
            continue
        stated = file.options.unwrap
        if isinstance(stated, Mapping):
            stated = channel.look_up(stated)
        present = np.isfinite(values[channel])
        wrapped = values[channel][present]
        if stated is False or (stated is None and exceeds_a_turn(wrapped)):
            continue

        with located(f"column {column.name!r}"):
            does_wrap = stated or wraps(times[present], wrapped)
            unwrapped = np.unwrap(wrapped) if does_wrap else wrapped
            # A model with measured inputs has no reading until it is given this recording.
            if channel.sensor and not mechanism.measured_inputs():
                turns = _turns_to_model(mechanism, channel.sensor, start, wrapped[0], does_wrap)
                unwrapped = unwrapped + TURN * turns
        values[channel][present] = unwrapped
        if not np.allclose(unwrapped, wrapped):
            file.notes.append(f"The angle {column.name!r} was unwrapped.")


def _turns_to_model(
    mechanism: Mechanism, sensor: str, start: float, first: float, does_wrap: bool
) -> float:
    """Count the whole turns from a sensor's `first` angle (rad) to the model's at `start` (s)."""
    # An angle that never wraps may still be a turn out, if it begins just below 2 pi or near pi.
    at_a_seam = 0.9 * TURN < first <= TURN or 0.9 * np.pi < abs(first) <= np.pi
    if not (does_wrap or at_a_seam):
        return 0.0
    turns = (_first_reading(mechanism, sensor, start) - first) / TURN
    is_a_turn_out = abs(abs(turns) - 1) < 0.1
    return np.round(turns) if does_wrap or is_a_turn_out else 0.0


def _first_reading(mechanism: Mechanism, sensor: str, start: float) -> float:
    """Return what a sensor reads in the mechanism's initial state, at the time `start` (s)."""

    def read(mechanism: Mechanism) -> jax.Array:
        system = System(mechanism)
        return system.readings([sensor], start, system.settled(start, system.initial_states))[0]

    return float(jax.jit(read)(mechanism._with_fields(sensors={sensor: mechanism.sensors[sensor]})))
