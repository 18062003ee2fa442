"""The signals that a mechanism needs of a recording, and the file and column that hold each."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from .._errors import InputError, located, suggest
from ..mechanism.measured import Measured
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import AbstractSensor
from ..recordings.cycles import speed_from_pulses
from ..recordings.recording import TACHOMETER
from .columns import find_signal, select_run
from .read_options import ReadOptions
from .tables.formats import open_table
from .tables.table import Column, DataTable, normalised_name
from .units import is_unit

_Entry = TypeVar("_Entry")

_TACHOMETER_KEY = "fit.tachometer"
_TACHOMETER_NAME = re.compile(r"(tach(o|ometer)?|key ?phasor)( rpm)?|rpm")


@dataclasses.dataclass(frozen=True, eq=False)
class Channel:
    """A sensor or a measured input that needs a column."""

    key: str
    """The dotted key of the part."""
    part: AbstractSensor | Measured
    unit: str | None
    """The SI unit to convert to, or None if the numbers serve in any unit."""
    sensor: str = ""
    """The sensor's name, which is empty for a measured input."""

    @property
    def column(self) -> str:
        """The name of the column that the channel reads, unless the options name another."""
        return self.part.column or self.sensor

    def look_up(self, table: Mapping[str, _Entry] | None) -> _Entry | None:
        """Return the channel's entry in an option such as `columns`, by sensor or column name."""
        table = table or {}
        return table.get(self.sensor, table.get(self.column))

    def as_inputs(self, times: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
        """Return what the channel's `values` add to a recording's `inputs`."""
        return {} if self.sensor else {self.column: values}


class _Tachometer(Channel):
    """The speed of a running machine's drive or, if it has no unit, a key phasor's pulses."""

    def as_inputs(self, times: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
        speeds = values if self.unit else speed_from_pulses(times, values)
        return {TACHOMETER: speeds} if np.isfinite(speeds).any() else {}


@dataclasses.dataclass(frozen=True, eq=False)
class OpenFile:
    """An opened table with its options, which gathers the notes on how it is read."""

    label: Path | str
    """What messages call it."""
    table: DataTable
    options: ReadOptions
    notes: list[str] = dataclasses.field(default_factory=list)
    assumed_units: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """The names of the columns that have no unit, under the unit that each was taken to be in."""

    def all_notes(self) -> list[str]:
        """List what was assumed or adjusted, with one note for the columns that share a unit."""
        on_units = [_assumed_unit_note(names, unit) for unit, names in self.assumed_units.items()]
        return [*self.table.notes, *on_units, *self.notes]


def _assumed_unit_note(names: Sequence[str], unit: str) -> str:
    *others, last = (repr(name) for name in dict.fromkeys(names))
    if not others:
        return f"The column {last} has no unit, and was taken to be in {unit}."
    listed = f"{', '.join(others)} and {last}"
    return f"The columns {listed} have no unit, and were taken to be in {unit}."


def channels_of(mechanism: Mechanism) -> list[Channel]:
    """List a channel for each sensor, and then for each measured input."""
    sensors = [
        Channel(f"sensors.{name}", mechanism.sensors[name], unit, name)
        for name, unit in mechanism.sensor_units().items()
    ]
    inputs = [
        Channel(key, signal, unit) for key, (signal, unit) in mechanism.measured_inputs().items()
    ]
    return sensors + inputs


def open_file(
    data: Path | pd.DataFrame, options: ReadOptions, channels: Sequence[Channel]
) -> OpenFile:
    """Open a file or a DataFrame, and select the run that the options ask for."""
    label = data if isinstance(data, Path) else "the data frame"
    with located(file=label):
        _refuse_unknown_channels(options, channels)
        wanted = [channel.look_up(options.columns) or channel.column for channel in channels]
        table = open_table(data, options, wanted)
        return OpenFile(label, select_run(table, options.run), options)


def _refuse_unknown_channels(options: ReadOptions, channels: Sequence[Channel]) -> None:
    """Refuse an option that is given by channel, if it names one that does not exist."""
    names = [name for channel in channels for name in (channel.sensor, channel.column)]
    known = dict.fromkeys(filter(None, names))
    for key in ("columns", "time_column", "unwrap"):
        option = getattr(options, key)
        if not isinstance(option, Mapping):
            continue
        for name in option:
            if name not in known:
                problem = f"there is no such sensor or measured input. {suggest(name, known)}"
                raise InputError(problem, f"fit.{key}.{name}")


def find_tachometer(files: Sequence[OpenFile], channels: Sequence[Channel]) -> Channel | None:
    """Return a channel for the first file that has a tachometer, or None if none has."""
    taken = {channel.column for channel in channels}
    for file in files:
        column = _tachometer_column(file, taken)
        if column is None:
            continue
        file.notes.append(f"The column {column.name!r} was taken for the drive's tachometer.")
        unit = column.unit
        if not unit and normalised_name(column.name).endswith("rpm"):
            unit = "rpm"
        if unit and is_unit(unit, "rad/s"):
            return _Tachometer(_TACHOMETER_KEY, Measured(column=column.name, unit=unit), "rad/s")
        return _Tachometer(_TACHOMETER_KEY, Measured(column=column.name), None)
    return None


def _tachometer_column(file: OpenFile, taken: set[str]) -> Column | None:
    """Find the column that the options name, or else a free one that looks like a tachometer."""
    if file.options.tachometer:
        with located(file=file.label):
            return file.table.column(file.options.tachometer, _TACHOMETER_KEY)
    for column in file.table.columns:
        if column.name in taken or not _TACHOMETER_NAME.fullmatch(normalised_name(column.name)):
            continue
        if column.cells.dtype.kind in "biuf" and np.isfinite(column.cells).all():
            return column
        file.notes.append(
            f"The column {column.name!r} has empty cells or text, so it was not taken for the "
            f"drive's tachometer. Name it in {_TACHOMETER_KEY} to use it."
        )
    return None


def find_column(channel: Channel, files: Sequence[OpenFile]) -> tuple[OpenFile, Column]:
    """Find the file and the column that a channel reads, which must be unique.

    If the `columns` option of any file names the channel, only such files are searched.
    """
    naming = [file for file in files if channel.look_up(file.options.columns)]
    files = naming or files
    names = [channel.look_up(file.options.columns) or channel.column for file in files]
    matches = []
    for file, name in zip(files, names, strict=True):
        with located(file=file.label):
            if column := find_signal(file.table, name):
                matches.append((file, column))
    if len(matches) > 1:
        _, example = matches[0]
        raise InputError(
            f"{len(matches)} files have a column for {channel.column!r}. Give the right one "
            f'columns = {{ "{channel.column}" = "{example.name}" }}.'
        )
    if matches:
        return matches[0]
    # Asking all the columns at once gives an error that suggests names from every file.
    all_columns = DataTable([column for file in files for column in file.table.columns])
    named_by = "fit.columns" if naming else f"{channel.key}.column"
    return files[0], all_columns.column(names[0], named_by)
