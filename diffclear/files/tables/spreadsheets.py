"""Excel and OpenDocument workbooks."""

import datetime
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError, suggest
from .cells import count_values
from .layout import HEAD, find_header, is_footer, tabulated
from .table import DataTable


def read_workbook(path: Path, sheet: str | None, wanted: Collection[str]) -> DataTable:
    """Without a `sheet`, the one that holds samples."""
    from python_calamine import CalamineWorkbook

    with path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"there is no sheet {sheet!r}. {suggest(sheet, book.sheet_names)}")
    pages = {
        name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        for name in ([sheet] if sheet else book.sheet_names)
    }
    sizes = {name: sum(count_values(row) > 1 for row in own[:HEAD]) for name, own in pages.items()}
    names = [name for name, size in sizes.items() if size >= min(max(sizes.values()), 20)]
    if len(names) > 1 and max(sizes.values()):
        raise InputError(
            f"has samples on several sheets. Name one in fit.sheet. {suggest('', names)}"
        )
    rows: list[Any] = pages[names[0]]
    header = find_header(rows[:HEAD], wanted)
    while len(rows) > header.first + 1 and is_footer(rows[-1], rows[header.first]):
        rows.pop()
    cells = [[*map(_plain, row)] for row in rows[header.first :]]
    return tabulated(header, pd.DataFrame(cells), np.arange(header.first, len(rows)) + 1, ".")


def _plain(cell: Any) -> Any:
    if type(cell) is datetime.date:  # Midnight.
        return datetime.datetime.combine(cell, datetime.time())
    return np.nan if cell == "" else cell
