"""Named columns, and how a column's cells become numbers."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError, suggest
from ..units import is_unit
from .cells import MISSING, NUMBER

_WITH_UNIT = re.compile(r"(.+?)[\s_]*(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\])", re.DOTALL)
_AFTER_A_WORD = re.compile(r"(.+?)(?:\s*/\s*|\s+in\s+|,\s+)(.+)")
_BRACKETS = {0xFF08: "(", 0xFF09: ")", 0xFF3B: "[", 0xFF3D: "]"}


def plain(name: str) -> str:
    """A name without the differences of case and spacing that people do not see."""
    name = unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "")
    return re.sub(r"[\s_]+", " ", name).strip(" '#").casefold()


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    name: str
    unit: str | None
    heading: str
    cells: np.ndarray

    @classmethod
    def under(cls, heading: str, cells: Any, unit: str | None = None) -> "Column":
        """The heading may carry a unit, as in `x (mm)`, `x [mm]`, `x / mm` or `x in mm`."""
        heading = heading.strip()
        name, own = heading, None
        if match := _WITH_UNIT.fullmatch(heading.translate(_BRACKETS)):
            name, own = match[1], match[2] or match[3]
        elif (match := _AFTER_A_WORD.fullmatch(heading)) and is_unit(match[2]):
            name, own = match[1], match[2]
        return cls(name, own if own and unit == "-" else unit or own, heading, np.asarray(cells))


@dataclasses.dataclass(frozen=True, eq=False)
class DataTable:
    columns: Sequence[Column]
    lines: np.ndarray | None = None
    """The line of the file that each row came from."""
    decimal: str = "."
    notes: Sequence[str] = ()
    """What was passed over, that the user might have expected to be read."""

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def find(self, name: str) -> Column | None:
        for spelling in (lambda column: column.heading, lambda column: column.name):
            found = [column for column in self.columns if plain(spelling(column)) == plain(name)]
            # Names such as t and T are often two things.
            found = [own for own in found if spelling(own) == name and len(name) == 1] or found
            if len(found) > 1:
                both = " and ".join(repr(column.heading) for column in found[:2])
                problem = f"{len(found)} columns are called {name!r}: {both}."
                raise InputError(f"{problem} Give the whole heading, or rename all but one.")
            if found:
                return found[0]
        return None

    def column(self, name: str, named_by: str) -> Column:
        found = self.find(name)
        if found is None:
            names = [column.name for column in self.columns if column.name]
            cure = suggest(name, names)
            if all(map(str.isdecimal, names)):
                cure = 'The file has no header: add one, or name columns by number, from "1".'
            raise InputError(f"there is no column {name!r}, which {named_by} asks for. {cure}")
        return found

    def numbers(self, column: Column, rows: np.ndarray | None = None) -> np.ndarray:
        """A column's values in some rows, with NaN for empty cells."""
        rows = np.arange(len(column.cells)) if rows is None else rows
        cells = column.cells[rows]
        values = cells.astype(float) if cells.dtype.kind in "biuf" else self._parsed(column, rows)
        self.refuse(column, rows[np.isinf(values)], "is not finite. Correct or empty the cell.")
        self.refuse(column, rows[np.abs(values) > 9e37], "marks an overload. Empty the cell.")
        return values

    def _parsed(self, column: Column, rows: np.ndarray) -> np.ndarray:
        text = texts(column.cells[rows])
        gaps = text.str.casefold().isin(MISSING)
        cure = "Use one decimal mark, and no thousands separators or text."
        bad = ~(gaps | text.str.fullmatch(NUMBER.pattern))
        # The mark that is not the table's own may as well group thousands.
        own, other = (re.escape(mark) for mark in (".,", ",.")[self.decimal == ","])
        foreign = text.str.contains(other)
        grouped = text[foreign].str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}{other}\d{{3}}")
        if text.str.contains(own).any() or grouped.all():
            bad |= foreign
        self.refuse(column, rows[bad.to_numpy(bool)], f"is not a plain number. {cure}")
        text = text.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
        return text.mask(gaps, "nan").to_numpy(object).astype(float)

    def refuse(self, column: Column, rows: np.ndarray, problem: str) -> None:
        """Raise at the first of `rows`, if there are any."""
        for row in rows[:1]:
            where = f"{self.place(row)}, column {column.name!r}"
            raise InputError(f"{str(column.cells[row])[:40]!r} {problem}", where)


def texts(cells: np.ndarray) -> Any:
    return pd.Series(cells, dtype=object).fillna("").map(str).astype(object).str.strip()


def on_one_clock(channels: Sequence[tuple[Column, np.ndarray]]) -> DataTable:
    """Columns that each have their own times (s), with gaps where another has a sample."""
    clock, columns = channels[0][1], [column for column, _ in channels]
    if not all(np.array_equal(times, clock) for _, times in channels):
        own = [np.round(times, 12) for _, times in channels]
        clock = np.unique(np.concatenate(own))
        for index, (column, times) in enumerate(zip(columns, own, strict=True)):
            cells = np.full(len(clock), np.nan, np.result_type(column.cells, float))
            cells[np.searchsorted(clock, times)] = column.cells
            columns[index] = dataclasses.replace(column, cells=cells)
    return DataTable([Column("time", "s", "time", clock), *columns])
