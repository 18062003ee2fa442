"""Any supported file, known by its contents and not by its name."""

import zipfile
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..._errors import InputError, located
from ..storage import read_text
from .arrays import from_frame, read_mat, read_numpy
from .labview import read_lvm, read_tdms
from .scopes import read_scope
from .spreadsheets import read_workbook
from .table import DataTable
from .text import read_delimited

MOST_BYTES = 10**9


def open_table(source: Any, sheet: str | None = None, wanted: Collection[str] = ()) -> DataTable:
    """From a path or a data frame. The `wanted` columns help to find the header."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source)
    if not isinstance(source, str | PathLike):
        raise InputError(f"expected a file's path or a DataFrame, not {type(source)}.", "data")
    path = Path(source)
    with located(file=path):
        try:
            with path.open("rb") as stream:
                opening = stream.read(8)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}. Check the path.") from None
        _check_size(path.stat().st_size)
        try:
            table = _binary(path, opening, sheet, wanted)
        except InputError:
            raise
        except Exception as error:  # Each library fails in its own ways on a damaged file.
            raise InputError(f"is damaged or cut short ({error!s:.100}). Save it again.") from None
        if table is not None:
            return table
        text = read_text(path)
        if text.startswith("LabVIEW Measurement"):
            return read_lvm(text)
        return read_scope(text) or read_delimited(text, wanted)


def _binary(
    path: Path, opening: bytes, sheet: str | None, wanted: Collection[str]
) -> DataTable | None:
    if opening.startswith(b"PK\3\4"):
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        _check_size(sum(member.file_size for member in members))
        is_numpy = all(member.filename.endswith(".npy") for member in members)
        return read_numpy(path) if is_numpy else read_workbook(path, sheet, wanted)
    if opening.startswith(b"\xd0\xcf\x11\xe0"):
        return read_workbook(path, sheet, wanted)
    if opening.startswith(b"\x93NUMPY"):
        return read_numpy(path)
    if opening.startswith(b"TDSm"):
        return read_tdms(path)
    is_mat = opening.startswith((b"MATLAB 5", b"MATLAB 7")) or path.suffix.lower() == ".mat"
    return read_mat(path) if is_mat else None


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"holds {size / 1e9:.3g} GB, and the limit is {MOST_BYTES / 1e9:g} GB. Export only the "
            "columns and the stretch of time that you need."
        )


def read_table(source: Any, *, sheet: str | None = None) -> pd.DataFrame:
    """Any file that a fit can read, as it stands, with the units in `attrs["units"]`.

    Columns that are not numbers keep their text, and short ones end in NaN.
    """
    table, series, units = open_table(source, sheet), {}, {}
    names = [column.name for column in table.columns]
    for column in filter(lambda column: column.heading, table.columns):
        name = column.name if names.count(column.name) == 1 else column.heading
        name += f" {len(series) + 1}" * (name in series)
        try:
            series[name] = (
                column.cells if column.cells.dtype.kind in "Mm" else table.numbers(column)
            )
        except InputError:
            series[name] = column.cells
        units[name] = column.unit
    frame = pd.DataFrame({name: pd.Series(cells) for name, cells in series.items()})
    frame.attrs["units"] = units
    return frame
