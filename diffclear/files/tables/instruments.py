"""Reading the waveforms in WAV, UFF 58 and MDF files."""

import dataclasses
import gc
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..._errors import InputError
from ..units import conversion, respelt
from .arrays import Labelled, columns_in
from .limits import check_bytes, check_lengths, check_table
from .table import Column, DataTable, Waveform

# The codes of the Universal File format.
_FUNCTION_DATASET = 58
_UNITS_DATASET = 164
_UNKNOWN_FUNCTION = 0
_TIME_RESPONSE = 1
_TIME_ABSCISSA = 17
_REAL_ORDINATES = (2, 4)
_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")

_TIME_MASTER = 1
"""MDF's code for a master channel of times. The others are an angle, a distance and an index."""
_RAW_FRAMES: dict[str, Any] = {"process_bus_logging": False}
"""Decoding a bus's frames would open the databases that a file names."""


def read_wav(path: Path) -> DataTable:
    """Read a WAV file's channels as `1`, `2` and so on. Integers are shares of full scale."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        rate, samples = scipy.io.wavfile.read(path)
    is_cut = any("EOF" in str(warning.message) for warning in caught)
    samples = samples.reshape(len(samples), -1)
    check_table(samples=len(samples), columns=samples.shape[1], values=samples.size)
    is_counted = samples.dtype.kind != "f"
    if is_counted:
        full_scale = 2.0 ** (8 * samples.itemsize - 1)
        middle = 1.0 if samples.dtype.kind == "u" else 0.0  # Eight bits have no sign.
        samples = samples / full_scale - middle
    waveform = Waveform(np.arange(len(samples)) / rate)
    columns = [
        Column.under(str(index), cells, waveform=waveform, needs_unit=is_counted)
        for index, cells in enumerate(samples.T, 1)
    ]
    notes = ["The file was cut off, and was read as far as it goes."] if is_cut else []
    return DataTable(columns, notes=notes)


def read_uff(path: Path) -> DataTable:
    """Read each function of time in a Universal File's datasets 58 and 58b.

    It is called by its first line of text, and also by its node and direction, as `12:+Z`.
    """
    import pyuff

    file: Any = pyuff.UFF(str(path))
    kinds = np.asarray(file.get_set_types())
    systems = [file.read_sets(index) for index in np.flatnonzero(kinds == _UNITS_DATASET).tolist()]
    is_si = all(system["length"] == system["force"] == 1 for system in systems)

    heads = {}
    for index in np.flatnonzero(kinds == _FUNCTION_DATASET).tolist():
        head = file.read_sets(index, header_only=True)
        if _is_time_signal(head):
            heads[index] = head
    if not heads:
        raise InputError("has no function of time in a dataset 58. Export the time signals.")
    check_lengths([head["num_pts"] for head in heads.values()])

    titles = [_label(head["id1"]) for head in heads.values()]
    columns = []
    for (index, head), title in zip(heads.items(), titles, strict=True):
        function = file.read_sets(index)
        count = head["num_pts"]  # Some programs pad the last line.
        point = _measuring_point(head)
        time_unit = respelt(_label(head["abscissa_axis_units_lab"]) or "s", "s")
        column = Column.under(
            title if title and titles.count(title) == 1 else point,
            function["data"][:count],
            _label(head["ordinate_axis_units_lab"]),
            waveform=Waveform(function["x"][:count] * conversion(time_unit, "s")),
            alias=point,
            needs_unit=not is_si,
        )
        columns.append(column)
    return DataTable(columns)


def _is_time_signal(head: dict[str, Any]) -> bool:
    """Tell whether a dataset 58 holds real numbers against time."""
    if head["func_type"] == _UNKNOWN_FUNCTION:
        is_timed = head["abscissa_spec_data_type"] == _TIME_ABSCISSA
    else:
        is_timed = head["func_type"] == _TIME_RESPONSE
    return is_timed and head["ord_data_type"] in _REAL_ORDINATES


def _measuring_point(head: dict[str, Any]) -> str:
    node = head["rsp_node"]
    direction = head["rsp_dir"]
    if direction == 0:
        return str(node)
    sign = "+" if direction > 0 else "-"
    return f"{node}:{sign}{_DIRECTIONS[abs(direction)]}"


def _label(text: str) -> str:
    return "" if text.strip().upper() == "NONE" else text.strip()


def _opened_mdf(stream: Any) -> Any:
    """Open an MDF file. On a damaged one, asammdf fails again in its destructor, which prints."""
    from asammdf import MDF

    hook = sys.unraisablehook
    sys.unraisablehook = lambda _: None
    try:
        try:
            return MDF(stream, **_RAW_FRAMES)
        except Exception as error:
            reason = str(error)
        gc.collect()  # The destructor runs now, when the exception no longer holds the object.
    finally:
        sys.unraisablehook = hook
    raise ValueError(reason)


def read_mdf(path: Path) -> DataTable:
    """Read the channels of an MDF file that have time as their master, in their physical units."""
    columns = []
    with path.open("rb") as stream, _opened_mdf(stream) as file:
        _check_mdf_size(file)
        origin = pd.to_datetime(file.start_time.replace(tzinfo=None), utc=True)
        for signal in file.iter_channels():
            number = signal.group_index
            waveform = Waveform(signal.timestamps, origin) if _is_timed(file, number) else None
            group = file.groups[number].channel_group
            label = getattr(group, "acq_name", "") or f"group {number + 1}"
            for column in columns_in(Labelled(_mdf_samples(signal), signal.unit), name=signal.name):
                if len(column.cells) == len(signal.timestamps):
                    timed = dataclasses.replace(column, waveform=waveform)
                    columns.append(timed.within(label, "/"))
    if not columns:
        raise InputError("is an MDF file with no samples. Is it the right file?")
    return DataTable(columns)


def _check_mdf_size(file: Any) -> None:
    counts = [group.channel_group.cycles_nr for group in file.groups]
    widths = [len(group.channels) for group in file.groups]
    values = int(np.dot(counts, widths))
    check_table(samples=max(counts, default=0), columns=sum(widths), values=values)
    record_sizes = [group.channel_group.samples_byte_nr for group in file.groups]
    check_bytes(int(np.dot(counts, record_sizes)))


def _is_timed(file: Any, group: int) -> bool:
    """Tell whether a group of channels has time as its master."""
    master = file.masters_db.get(group)
    if master is None:
        return False
    return getattr(file.groups[group].channels[master], "sync_type", _TIME_MASTER) == _TIME_MASTER


def _mdf_samples(signal: Any) -> np.ndarray:
    """Return a signal's samples, with bytes as text and with NaN for those marked invalid."""
    samples = signal.samples
    if samples.dtype.kind == "S":
        return np.char.decode(samples, errors="replace")
    is_plain = samples.ndim == 1 and not samples.dtype.names
    if is_plain and signal.invalidation_bits is not None:
        return np.where(signal.invalidation_bits, np.nan, samples)
    return samples
