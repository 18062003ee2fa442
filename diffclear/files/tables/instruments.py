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
from .limits import check_bytes, check_table
from .table import Column, DataTable, Waveform

_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
_RAW_FRAMES: dict[str, Any] = {"process_bus_logging": False}
"""Decoding a bus's frames would open the databases that a file names."""


def read_wav(path: Path) -> DataTable:
    """Read a WAV file's channels as `1`, `2` and so on. Integers are shares of full scale."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        rate, samples = scipy.io.wavfile.read(path)
    is_cut = any("EOF" in str(warning.message) for warning in caught)
    samples = samples.reshape(len(samples), -1)
    check_table(len(samples), samples.shape[1], samples.size)
    is_counted = samples.dtype.kind != "f"
    if is_counted:
        full_scale = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / full_scale - (samples.dtype.kind == "u")  # Eight bits have no sign.
    waveform = Waveform(np.arange(len(samples)) / rate)
    columns = [
        Column.under(str(index), cells, waveform=waveform, needs_unit=is_counted)
        for index, cells in enumerate(samples.T, 1)
    ]
    return DataTable(
        columns, notes=["The file was cut off, and was read as far as it goes."] if is_cut else []
    )


def read_uff(path: Path) -> DataTable:
    """Read each function of time in a Universal File's datasets 58 and 58b.

    It is called by its first line of text, and also by its node and direction, as `12:+Z`.
    """
    import pyuff

    file: Any = pyuff.UFF(str(path))
    kinds = np.asarray(file.get_set_types())
    systems = [file.read_sets(int(index)) for index in np.flatnonzero(kinds == 164)]
    is_si = all(system["length"] == system["force"] == 1 for system in systems)
    heads = {int(i): file.read_sets(int(i), header_only=True) for i in np.flatnonzero(kinds == 58)}
    # Type 1 is a time response and 0 is unknown; 17 marks an abscissa as time; 2 and 4 are real.
    heads = {
        index: head
        for index, head in heads.items()
        if (
            head["func_type"] == 1
            or (head["func_type"], head["abscissa_spec_data_type"]) == (0, 17)
        )
        and head["ord_data_type"] in (2, 4)
    }
    if not heads:
        raise InputError("has no function of time in a dataset 58. Export the time signals.")
    sizes = [head["num_pts"] for head in heads.values()]
    check_table(max(sizes), len(sizes), sum(sizes))
    titles = [_label(head["id1"]) for head in heads.values()]
    columns = []
    for (index, head), title in zip(heads.items(), titles, strict=True):
        function, count = file.read_sets(index), head["num_pts"]
        direction = head["rsp_dir"]
        sign = "" if direction == 0 else "+" if direction > 0 else "-"
        point = f"{head['rsp_node']}:{sign}{_DIRECTIONS[abs(direction)]}".rstrip(":")
        scale = respelt(_label(head["abscissa_axis_units_lab"]) or "s", "s")
        column = Column.under(
            title if title and titles.count(title) == 1 else point,
            function["data"][:count],  # Some programs pad the last line.
            _label(head["ordinate_axis_units_lab"]),
            waveform=Waveform(function["x"][:count] * conversion(scale, "s")),
            alias=point,
            needs_unit=not is_si,
        )
        columns.append(column)
    return DataTable(columns)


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
        gc.collect()
    finally:
        sys.unraisablehook = hook
    raise ValueError(reason)


def read_mdf(path: Path) -> DataTable:
    """Read the channels of an MDF file that have time as their master, in their physical units."""
    columns = []
    with path.open("rb") as stream, _opened_mdf(stream) as file:
        counts = [group.channel_group.cycles_nr for group in file.groups]
        widths = [len(group.channels) for group in file.groups]
        check_table(max(counts, default=0), sum(widths), int(np.dot(counts, widths)))
        check_bytes(
            int(np.dot(counts, [group.channel_group.samples_byte_nr for group in file.groups]))
        )
        origin = pd.to_datetime(file.start_time.replace(tzinfo=None), utc=True)
        for signal in file.iter_channels():
            master = file.masters_db.get(signal.group_index)
            axis = None if master is None else file.groups[signal.group_index].channels[master]
            # The other kinds of master are an angle, a distance and an index.
            is_timed = axis is not None and getattr(axis, "sync_type", 1) == 1
            samples = signal.samples
            if samples.dtype.kind == "S":
                samples = np.char.decode(samples, errors="replace")
            elif (
                signal.invalidation_bits is not None
                and samples.ndim == 1
                and not samples.dtype.names
            ):
                samples = np.where(signal.invalidation_bits, np.nan, samples)
            waveform = Waveform(signal.timestamps, origin) if is_timed else None
            group = file.groups[signal.group_index].channel_group
            label = getattr(group, "acq_name", "") or f"group {signal.group_index + 1}"
            for column in columns_in(Labelled(samples, signal.unit), name=signal.name):
                if len(column.cells) == len(signal.timestamps):
                    columns.append(
                        dataclasses.replace(column, waveform=waveform).within(label, "/")
                    )
    if not columns:
        raise InputError("is an MDF file with no samples. Is it the right file?")
    return DataTable(columns)
