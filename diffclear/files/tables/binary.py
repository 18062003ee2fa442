"""Reading the arrays in NumPy's, MATLAB's and Parquet files."""

import dataclasses
import re
import struct
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import scipy

from ..._errors import InputError
from .arrays import from_frame, from_nested
from .limits import check_bytes, check_shapes, check_table
from .table import DataTable, Waveform

_COMPRESSED = 15
"""The type in the tag of a MATLAB variable that is packed with zlib."""


def read_numpy(path: Path) -> DataTable:
    """Read a `.npy` file, or a `.npz` archive of them."""
    with path.open("rb") as stream:
        is_packed = stream.read(2) == b"PK"
        stream.seek(0)
        if is_packed:
            with zipfile.ZipFile(path) as archive:
                check_shapes(_shape(archive.open(name)) for name in archive.namelist())
        else:
            check_shapes([_shape(stream)])
        stream.seek(0)
        loaded = np.load(stream, allow_pickle=False)
        return from_nested(dict(loaded) if is_packed else loaded)


def _shape(stream: IO[bytes]) -> tuple[int, ...]:
    """Read an array's shape from the header of a `.npy` stream."""
    npy = np.lib.format
    version = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError("holds pickled objects, which are not safe to open. Save plain arrays.")
    return shape


def read_parquet(*paths: Path) -> DataTable:
    """Read Parquet files end to end. A field's metadata may give its `unit`."""
    from pyarrow import parquet

    sizes = [parquet.read_metadata(path) for path in paths]
    rows = sum(size.num_rows for size in sizes)
    # A list's items count as values of their own.
    groups = [size.row_group(i) for size in sizes for i in range(size.num_row_groups)]
    values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    check_table(samples=rows, columns=sizes[0].num_columns, values=values)

    frames: Sequence[pd.DataFrame] = [pd.read_parquet(path) for path in paths]
    frame = pd.concat(frames) if len(frames) > 1 else frames[0]
    units = {}
    for field in parquet.read_schema(paths[0]):
        tags = field.metadata or {}
        units[field.name] = tags.get(b"unit", tags.get(b"units", b"")).decode()
    frame.attrs["units"] = units | frame.attrs.get("units", {})
    return from_frame(frame)


def read_matlab(path: Path) -> DataTable:
    """Read every vector in a `.mat` file up to version 7, also those in structs and cell arrays."""
    check_shapes(shape for _, shape, _ in scipy.io.whosmat(path, appendmat=False))
    check_bytes(_unpacked_size(path))
    contents = scipy.io.loadmat(path, simplify_cells=True, appendmat=False)
    variables = {name: value for name, value in contents.items() if not name.startswith("__")}
    table = from_nested(variables)
    start = contents.get("Tstart")
    step = contents.get("Tinterval")
    if not (isinstance(start, int | float) and isinstance(step, int | float)):
        return table
    columns = [  # PicoScope wrote it, and its channels A to H are in volts.
        dataclasses.replace(
            column,
            unit="V" if re.fullmatch("[A-H]", column.name) else column.unit,
            waveform=Waveform(start + step * np.arange(len(column.cells))),
        )
        for column in table.columns
    ]
    return DataTable(columns)


def _unpacked_size(path: Path) -> int:
    """Sum the unpacked bytes of a version 5 file's variables, from the tag that begins each."""
    total = 0
    with path.open("rb") as stream:
        # The header's last two bytes give the byte order. Version 4 has no such header.
        layout = {b"IM": "<II", b"MI": ">II"}.get(stream.read(128)[126:])
        if layout is None:
            return 0
        while len(tag := stream.read(8)) == 8:
            kind, size = struct.unpack(layout, tag)
            end = stream.tell() + size
            if kind == _COMPRESSED:  # What is packed begins with a tag of its own.
                inner_tag = zlib.decompressobj().decompress(stream.read(1024), 8)
                _, size = struct.unpack(layout, inner_tag)
            total += size
            stream.seek(end)
    return total
