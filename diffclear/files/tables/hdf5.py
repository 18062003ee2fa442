"""Reading HDF5 files, of which MATLAB's version 7.3 and netCDF 4 are kinds."""

from pathlib import Path

import h5py
import numpy as np

from .arrays import Labelled, from_nested
from .limits import check_bytes, check_shapes
from .table import DataTable


def read_hdf5(path: Path) -> DataTable:
    """Read each dataset as the field of a struct, in the unit that its attributes give."""
    with h5py.File(path) as file:
        items = []
        file.visititems(lambda _, item: items.append(item))
        datasets = [item for item in items if isinstance(item, h5py.Dataset) and _is_table(item)]
        check_shapes((*item.shape, len(item.dtype) or 1) for item in datasets)
        check_bytes(sum(item.nbytes for item in datasets))
        return from_nested(_loaded(file, ()))


def _is_table(dataset: h5py.Dataset) -> bool:
    """Tell whether a dataset has at most two long axes, unlike a video, and lies in this file."""
    is_elsewhere = dataset.is_virtual or dataset.external
    shape = dataset.shape
    return shape is not None and not is_elsewhere and sum(size > 1 for size in shape) <= 2


def _loaded(item: object, parents: tuple[object, ...]) -> object:
    """Load a group as a dict and a dataset as an array. The `parents` are those that hold it."""
    if item in parents or not isinstance(item, h5py.Group | h5py.Dataset):
        return None
    # A sparse matrix, a table or a date of MATLAB's is only a handle here.
    if {"MATLAB_sparse", "MATLAB_empty", "MATLAB_object_decode"} & {*item.attrs}:
        return None
    parents = (*parents, item)
    if isinstance(item, h5py.Group):
        return _fields(item, parents)
    return _dataset(item, parents) if _is_table(item) else None


def _dataset(dataset: h5py.Dataset, parents: tuple[object, ...]) -> object:
    """Load a dataset, and follow it to other items if it holds references to them."""
    source = dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset
    array = np.asarray(source[()])
    if "MATLAB_class" in dataset.attrs or dataset.file.filename.endswith(".mat"):
        array = array.T  # MATLAB stores by columns.
    array = np.squeeze(array)
    if not h5py.check_ref_dtype(dataset.dtype):
        attributes = dataset.attrs
        labels = {key.lower(): _text(attributes[key]) for key in attributes if _is_label(key)}
        return _decoded(array, labels)
    cells = [_loaded(dataset.file[reference], parents) for reference in array.flat]
    count = array.shape[-1] if array.ndim == 2 else 0
    return [cells[i : i + count] for i in range(0, len(cells), count)] if count else cells


def _decoded(array: np.ndarray, labels: dict[str, object]) -> object:
    """Return what an array stands for, given the `labels` among its attributes."""
    if labels.get("matlab_class") == "char":
        return "".join(map(chr, array.flat))
    if array.ndim == 0:
        return array.item()
    if "_fillvalue" in labels:
        array = np.where(array == labels["_fillvalue"], np.nan, array)
    if "scale_factor" in labels or "add_offset" in labels:  # netCDF's packing.
        array = array * labels.get("scale_factor", 1.0) + labels.get("add_offset", 0.0)
    unit = labels.get("unit", labels.get("units"))
    return array if unit is None else Labelled(array, unit)


def _fields(group: h5py.Group, parents: tuple[object, ...]) -> object:
    """Load a group's members, but for links, which may lead to other files.

    MATLAB's struct array is a group with an array of references for each field.
    """
    names = [
        name for name in map(str, group) if isinstance(group.get(name, getlink=True), h5py.HardLink)
    ]
    fields = {name: _loaded(group[name], parents) for name in names if name[0] != "#"}
    lists = [field for field in fields.values() if isinstance(field, list)]
    is_typed = any("MATLAB_class" in getattr(group[name], "attrs", ()) for name in names)
    if lists and len(lists) == len(fields) and not is_typed:
        return [dict(zip(fields, record, strict=True)) for record in zip(*lists, strict=True)]
    return fields


def _is_label(key: str) -> bool:
    labels = ("unit", "units", "matlab_class", "_fillvalue", "scale_factor", "add_offset")
    return key.lower() in labels


def _text(attribute: object) -> object:
    """Return an attribute's one value, with bytes as text."""
    value = np.ravel(np.asarray(attribute))[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
