"""The recordings that a config or a program names, and the options for reading each."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from .._errors import InputError, located, refuse_unknown, wrong_type
from ..mechanism.band import Band
from ..mechanism.mechanism import Mechanism
from ..recordings.recording import Recording
from ..simulation.run import require_model
from .parts import build
from .read_options import ReadOptions
from .recordings import assemble_recording
from .tables.formats import TableSource

READING_KEYS = tuple(ReadOptions.specs())

Keys = Mapping[str, object]


class Source(NamedTuple):
    """A recording that has been named but not yet read."""

    data: "Path | pd.DataFrame | tuple[Source, ...] | None"
    """A file, a data frame, or the several that hold one run. None if no file was named."""
    options: Keys
    """The reading options that override those of `[fit]`, as they were written."""

    def read(self, fit: Keys, mechanism: Mechanism, inputs_only: bool) -> Recording:
        """Read the recording, with the options of the `fit` table where it has none itself."""
        files = [(data, read_options_of(keys)) for data, keys in self._parts(fit)]
        run_options = read_options_of({**fit, **self.options})
        recording = assemble_recording(files, mechanism, run_options.start, inputs_only=inputs_only)
        if run_options.bandwidth is None:
            return recording
        if inputs_only:  # There is no signal to filter, but the band sets the inputs' smoothing.
            return dataclasses.replace(recording, band=Band(np.float64(run_options.bandwidth)))
        with located("fit"):
            return recording.below(run_options.bandwidth)

    def files(self) -> list[Path]:
        """List the recording's files. A DataFrame has none."""
        return [data for data, _ in self._parts({}) if isinstance(data, Path)]

    def entry(self, spell: Callable[[Path], str]) -> object:
        """Return the recording's entry for a config, with each path written by `spell`."""
        if isinstance(self.data, tuple):
            return {"file": [part.entry(spell) for part in self.data], **self.options}
        if not isinstance(self.data, Path):
            return dict(self.options)
        return {"file": spell(self.data), **self.options} if self.options else spell(self.data)

    def _parts(self, inherited: Keys) -> Iterator[tuple[Path | pd.DataFrame, Keys]]:
        """Yield each file or DataFrame with its options, of which the innermost win."""
        keys = {**inherited, **self.options}
        if isinstance(self.data, tuple):
            for part in self.data:
                yield from part._parts(keys)
        elif self.data is not None:
            yield self.data, keys


def read_recording(
    source: TableSource | Sequence[TableSource | Keys],
    mechanism: Mechanism,
    *,
    time_column: str | Mapping[str, str] | Literal[False] | None = None,
    time_unit: str | None = None,
    time_offset: float | None = None,
    sample_rate: float | None = None,
    time_range: tuple[float, float] | None = None,
    where: Mapping[str, object] | None = None,
    start: float | None = None,
    sheet: str | None = None,
    run: str | int | None = None,
    columns: Mapping[str, str] | None = None,
    tachometer: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
    unwrap: bool | Mapping[str, bool] | None = None,
    bandwidth: float | None = None,
) -> Recording:
    """Read the columns that a mechanism's sensors and measured inputs name, in SI units.

    A file's format is known from its contents: delimited text, a workbook, JSON, Parquet, MATLAB,
    NumPy, HDF5, a ROS bag, MCAP, LeRobot, LabVIEW, WAV, UFF, MDF or an oscilloscope's export.
    Units come from the headings, or else from the sensors. The options are the keys of a config's
    `[fit]` table.

    Args:
        source: A file or a DataFrame. A list is one run whose columns lie in several files, each on
            its own clock. An item may be a dict, with a `file` and options for that file alone.
        mechanism: The mechanism whose sensors and measured inputs are to be read.
        time_column: The name of the time column, or a dict with one for each sensor. By default it
            is found from the headings. False ignores the file's times, in favour of `sample_rate`.
        time_unit: The unit of a time column whose heading gives none, such as `"ms"`. By default it
            is seconds. `"frame"` is for a model that is written in frames.
        time_offset: A time (s) that is added to the file's times.
        sample_rate: The rate (Hz) of a file that has no times, or only a count of frames. It also
            gives the length of a frame in a unit such as `px/frame`.
        time_range: The first and the last time (s) to use, after the offset is added.
        where: The rows to use, by the values in other columns, as the file has them. Examples are
            `{"test": 3}`, `{"state": ["run", "hold"]}` and `{"load": {"min": 10, "max": 50}}`.
        start: The time (s) at which the mechanism was in its initial state. By default it is that
            of the first sample that is used.
        sheet: The name of a workbook's sheet. By default it is the only one that holds samples.
        run: One of several runs that lie side by side, by its label or its number from 1.
        columns: The column to read for a sensor or a measured input, as in `{"angle": "CH2"}`.
        tachometer: The column of a running machine's speed, or of a key phasor's pulses. By default
            it is any that is called "tach", "tacho", "tachometer", "key phasor" or "rpm".
        decimal: The decimal mark, `"."` or `","`, where the file leaves it in doubt.
        encoding: That of a text file in neither Unicode nor Windows-1252, such as `"cp1251"`.
        day_first: Whether dates such as `01/03/2024` begin with the day, where that matters.
        unwrap: Whether an angle's jumps of over half a turn are wraps, for all or in a dict by
            sensor or column. By default they are, if the motion carries on across them.
        bandwidth: A frequency (Hz) to which the sensors' signals are low-pass filtered, as
            `Recording.below` does. By default they are not filtered.

    Returns:
        The recording. Empty cells are NaN, and so is a signal at times when only others were
        sampled. Its `notes` say what was assumed or adjusted.

    Raises:
        InputError: If a file cannot be read, lacks a column, or is ambiguous. The message names the
            file, and the line or the column.
    """
    require_model(mechanism)
    options = ReadOptions(
        time_column=time_column,
        time_unit=time_unit,
        time_offset=time_offset,
        sample_rate=sample_rate,
        time_range=time_range,
        where=where,
        start=start,
        sheet=sheet,
        run=run,
        columns=columns,
        tachometer=tachometer,
        decimal=decimal,
        encoding=encoding,
        day_first=day_first,
        unwrap=unwrap,
        bandwidth=bandwidth,
    )
    keys = {key: getattr(options, key) for key in READING_KEYS}
    return given_sources([source], "source")[0].read(keys, mechanism, inputs_only=False)


def read_options_of(table: Keys) -> ReadOptions:
    """Build the reading options from those keys of `table` that are options, ignoring the rest."""
    entries = {key: table[key] for key in READING_KEYS if table.get(key) is not None}
    with located("fit"):
        return build(ReadOptions, entries)


def given_sources(data: object, key: str) -> list[Source]:
    """Parse the one recording, or the list of them, that a caller passed as the argument `key`."""
    with located(key):
        items = data if isinstance(data, list | tuple) else [data]
        return [_source(item, Path, needs_file=True) for item in items]


def named_sources(named: object, folder: Path) -> list[Source]:
    """Parse a config's `fit.data` or `fit.validation`, whose files are relative to `folder`."""

    def locate(name: str | PathLike[str]) -> Path:
        return folder / str(name).replace("\\", "/")

    return [_source(item, locate) for item in (named if isinstance(named, list) else [named])]


def _source(
    entry: object, locate: Callable[[str | PathLike[str]], Path], *, needs_file: bool = False
) -> Source:
    """Parse one recording, whose file names `locate` turns into paths.

    `entry` is a file, a list of the entries that hold one run, or a table with either as its `file`
    and with options. That key may be absent, unless the recording `needs_file`.
    """
    if isinstance(entry, Mapping) and ("file" in entry or not needs_file):
        options = dict(entry)
    else:
        options = {"file": entry}
    refuse_unknown(options, ("file", *READING_KEYS))
    if "file" not in options:
        return Source(None, options)
    data = options.pop("file")
    if isinstance(data, str | PathLike):
        return Source(locate(data), options)
    if isinstance(data, pd.DataFrame):
        return Source(data, options)
    if not (isinstance(data, list | tuple) and data):
        raise wrong_type(data, "", "a file's name, a DataFrame, or a table with a `file`")
    parts = tuple(_source(part, locate, needs_file=True) for part in data)
    for key in ("start", "bandwidth"):
        if any(key in part.options for part in parts):
            raise InputError("belongs to the whole run. Move it out of the list of files.", key)
    return Source(parts, options)
