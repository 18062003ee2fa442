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


def read_workbook(path: Path, sheet: str | None, wanted: Collection[str]) -> DataTable:
    """Read a workbook's `sheet`, or by default the only one that holds samples."""
    has_styles = zipfile.is_zipfile(path) and "xl/styles.xml" in _checked_members(path)
    with path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"there is no sheet {sheet!r}. {suggest(sheet, book.sheet_names)}")
    names = [sheet] if sheet else book.sheet_names
    pages = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sizes = [sum(count_values(row) > 1 for row in _rows(page, 100)) for page in pages]
    pages = [page for page, size in zip(pages, sizes, strict=True) if size >= min(max(sizes), 20)]
    if len(pages) > 1 and max(sizes):
        choices = suggest("", [page.name for page in pages])
        raise InputError(f"has samples on several sheets. Name one in fit.sheet. {choices}")
    rows = _rows(pages[0])
    header = find_header(rows[:HEAD_ROWS], wanted)
    header = header._replace(headings=header.headings[: max(map(width, rows[:HEAD_ROWS]))])
    cells = np.array(rows[header.first :], object)
    is_time = np.vectorize(lambda cell: isinstance(cell, _TIMES))(cells)
    if is_time.any() and has_styles:
        serials = np.array(_rows(_without_styles(path, pages[0].name))[header.first :], object)
        cells[is_time] = _refined(cells[is_time], serials[is_time])
    frame = pd.DataFrame(cells, np.arange(header.first, len(rows)) + 1).infer_objects()
    return assemble_table(header, [frame], Notation(""), [])


def _rows(page: CalamineSheet, count: int | None = None) -> list[list]:
    """Return a sheet's cells, with None for an empty one and the text of one that has an error."""
    _check_extent(page.total_height + 1, page.total_width + 1)
    rows = page.to_python(False, count, preserve_errors=True, empty_as_none=True)
    return [[cell.value if type(cell) is CellError else cell for cell in row] for row in rows]


def _check_extent(rows: int, columns: int) -> None:
    try:
        check_table(rows, columns, rows * columns, MOST_OBJECTS)
    except InputError as error:
        raise InputError(f"{error.problem} Delete any stray cell beyond the table.") from None


def _checked_members(path: Path) -> list[str]:
    """List the files within a workbook, after checking the extent that each sheet states."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                letters = enumerate(reversed(corner[1]))
                _check_extent(int(corner[2]), sum(26**i * (code - 64) for i, code in letters))
        return archive.namelist()


def _without_styles(path: Path, sheet: str) -> CalamineSheet:
    """Open a sheet with its dates as the counts of days that Excel stores.

    calamine rounds a date to the millisecond, and knows one only by its style.
    """
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy := io.BytesIO(), "w") as bare:
        for name in set(archive.namelist()) - {"xl/styles.xml"}:
            bare.writestr(name, archive.read(name))
    copy.seek(0)
    return CalamineWorkbook.from_filelike(copy).get_sheet_by_name(sheet, load_merged_cells=False)


def _refined(times: np.ndarray, serials: np.ndarray) -> list[object]:
    """Make the `times` again from their `serials`, to the precision that those have."""
    exact = np.asarray(pd.to_numeric(serials, errors="coerce"), float) * 86_400e6
    # A serial is good to a few microseconds, so the coarsest tick that fits is the logger's.
    for tick, slack in ((1000, 5), (100, 1.5), (10, 1.5), (1, 1)):
        if np.abs(exact - (rounded := tick * np.round(exact / tick))).max() <= slack:
            break
    refined = []
    for time, span in zip(times, pd.to_timedelta(rounded, "us"), strict=True):
        if span is pd.NaT or isinstance(time, datetime.timedelta):
            refined.append(time if span is pd.NaT else span)
        else:
            date = pd.Timestamp("1899-12-30") + span
            refined.append(date.time() if isinstance(time, datetime.time) else date)
    return refined
