"""Reading Excel and OpenDocument workbooks."""

import datetime
import io
import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from ..._errors import InputError, suggest
from .cells import Notation, count_values
from .header import HEAD_ROWS, find_header, width
from .limits import MOST_OBJECTS, check_table
from .samples import assemble_table
from .table import DataTable

_TIMES = (datetime.date, datetime.time, datetime.timedelta)
_STYLES = "xl/styles.xml"
_DAY_ZERO = pd.Timestamp("1899-12-30")
"""The date from which Excel counts its days."""


def read_workbook(path: Path, sheet: str | None, wanted: Collection[str]) -> DataTable:
    """Read a workbook's `sheet`, or by default the only one that holds samples."""
    has_styles = zipfile.is_zipfile(path) and _STYLES in _checked_members(path)
    with path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    page = _chosen_sheet(book, sheet)

    rows = _rows(page)
    opening = rows[:HEAD_ROWS]
    header = find_header(opening, wanted)
    header = header._replace(headings=header.headings[: max(map(width, opening))])

    cells = np.array(rows[header.first :], object)
    is_time = np.vectorize(lambda cell: isinstance(cell, _TIMES))(cells)
    if is_time.any() and has_styles:
        serials = np.array(_rows(_without_styles(path, page.name))[header.first :], object)
        cells[is_time] = _refined(cells[is_time], serials[is_time])
    row_numbers = np.arange(header.first, len(rows)) + 1
    frame = pd.DataFrame(cells, row_numbers).infer_objects()
    return assemble_table(header, [frame], Notation(""), [])


def _chosen_sheet(book: CalamineWorkbook, name: str | None) -> CalamineSheet:
    """Return the sheet that is named, or else the only one that holds samples."""
    if name is not None and name not in book.sheet_names:
        raise InputError(f"there is no sheet {name!r}. {suggest(name, book.sheet_names)}")
    names = [name] if name else book.sheet_names
    pages = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sizes = [sum(count_values(row) > 1 for row in _rows(page, 100)) for page in pages]
    # A few rows of numbers beside a longer sheet are taken for settings or a summary.
    enough = min(max(sizes), 20)
    pages = [page for page, size in zip(pages, sizes, strict=True) if size >= enough]
    if len(pages) > 1 and enough > 0:
        choices = suggest("", [page.name for page in pages])
        raise InputError(f"has samples on several sheets. Name one in fit.sheet. {choices}")
    return pages[0]


def _rows(page: CalamineSheet, count: int | None = None) -> list[list]:
    """Return a sheet's cells, with None for an empty one and the text of one that has an error."""
    _check_extent(page.total_height + 1, page.total_width + 1)
    rows = page.to_python(False, count, preserve_errors=True, empty_as_none=True)
    return [[cell.value if type(cell) is CellError else cell for cell in row] for row in rows]


def _check_extent(rows: int, columns: int) -> None:
    try:
        check_table(samples=rows, columns=columns, values=rows * columns, most_values=MOST_OBJECTS)
    except InputError as error:
        raise InputError(f"{error.problem} Delete any stray cell beyond the table.") from None


def _checked_members(path: Path) -> list[str]:
    """List the files within a workbook, after checking the extent that each sheet states."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                letters, row = corner.groups()
                _check_extent(int(row), _column_number(letters))
        return archive.namelist()


def _column_number(letters: bytes) -> int:
    """Return the number of a column that is called by letters: A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _without_styles(path: Path, sheet: str) -> CalamineSheet:
    """Open a sheet with its dates as the counts of days that Excel stores.

    calamine rounds a date to the millisecond, and knows one only by its style.
    """
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy, "w") as bare:
        for name in set(archive.namelist()) - {_STYLES}:
            bare.writestr(name, archive.read(name))
    copy.seek(0)
    return CalamineWorkbook.from_filelike(copy).get_sheet_by_name(sheet, load_merged_cells=False)


def _refined(times: np.ndarray, serials: np.ndarray) -> list[object]:
    """Make the `times` again from their `serials`, to the precision that those have."""
    microseconds = np.asarray(pd.to_numeric(serials, errors="coerce"), float) * 86_400e6
    spans = pd.to_timedelta(_on_loggers_tick(microseconds), "us")
    refined = []
    for time, span in zip(times, spans, strict=True):
        if span is pd.NaT:
            refined.append(time)
        elif isinstance(time, datetime.timedelta):
            refined.append(span)
        else:
            date = _DAY_ZERO + span
            refined.append(date.time() if isinstance(time, datetime.time) else date)
    return refined


def _on_loggers_tick(microseconds: np.ndarray) -> np.ndarray:
    """Round to the coarsest tick that fits, since a serial is good only to a few microseconds."""
    for tick, slack in ((1000, 5), (100, 1.5), (10, 1.5)):
        rounded = tick * np.round(microseconds / tick)
        if np.abs(microseconds - rounded).max() <= slack:
            return rounded
    return np.round(microseconds)
