"""MATLAB and NumPy files, and data frames. A matrix's columns are `name.1`, `name.2` and so on."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError, join_key
from .table import Column, DataTable

_WIDEST = 1024


def _columns(value: Any, name: str = "") -> Iterator[Column]:
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        value = {str(index + 1): item for index, item in enumerate(value)}
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _columns(item, join_key(name, key))
        return
    array = np.squeeze(value)
    if array.dtype.kind not in "biufMmU":
        return
    if array.ndim == 2 and min(array.shape) <= _WIDEST:
        yield from _columns(list(array if array.shape[0] < array.shape[1] else array.T), name)
    elif array.ndim == 1 and len(array):
        owner, _, field = name.rpartition(".")
        short = name if field.isdecimal() or not owner else field
        column = Column.under(short or "1", array)
        yield dataclasses.replace(column, heading=name or "1")


def _table(value: Any) -> DataTable:
    columns = list(_columns(value))
    if not columns:
        raise InputError(
            "holds no vectors of numbers. Save the signals as plain arrays, or a struct of them."
        )
    return DataTable(columns)


def read_mat(path: Path) -> DataTable:
    import h5py
    from scipy.io import loadmat

    if not h5py.is_hdf5(path):
        contents = loadmat(path, simplify_cells=True, appendmat=False)
        return _table({name: own for name, own in contents.items() if not name.startswith("__")})
    found = {}

    def visit(name: str, item: Any) -> None:
        is_numeric = isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf"
        if is_numeric and name[0] != "#" and item.attrs.get("MATLAB_class") != b"char":
            found[name.replace("/", ".")] = item[()]

    with h5py.File(path) as file:
        file.visititems(visit)
    return _table(found)


def read_numpy(path: Path) -> DataTable:
    with path.open("rb") as stream:
        try:
            loaded = np.load(stream, allow_pickle=False)
            return _table(loaded if isinstance(loaded, np.ndarray) else dict(loaded))
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
    raise InputError("holds pickled objects, which are not safe to open. Save plain arrays.")


def from_frame(frame: pd.DataFrame) -> DataTable:
    """Units may be in the headings, in a second level of them, or in `attrs["units"]`."""
    units, index = frame.attrs.get("units", {}), frame.index
    if index.name is not None or index.dtype.kind in "fMm":
        named = index.name or "time"
        frame = frame if named in frame.columns else frame.rename_axis(named).reset_index()
    columns = []
    for label, series in frame.items():
        name, *unit = label if isinstance(label, tuple) else (label, units.get(label))
        unit = [None] if str(unit[0]).startswith("Unnamed:") else unit
        if isinstance(series.dtype, pd.DatetimeTZDtype):
            series = series.dt.tz_convert(None)
        if pd.api.types.is_numeric_dtype(series) and series.dtype.kind not in "bc":
            series = series.astype(float)
        columns.append(Column.under(str(name), series.to_numpy(), unit[0] or None))
    return DataTable(columns)
