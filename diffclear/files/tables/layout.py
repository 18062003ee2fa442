"""Finding the table on a page of cells, among its titles, remarks and footers."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..units import is_unit
from .cells import count_values, is_bare, is_missing, is_value
from .table import Column, DataTable, plain

HEAD = 1000
"""How many rows are searched for the start of the samples."""

Row = Sequence[Any]


class Header(NamedTuple):
    first: int
    """The index of the first row of samples."""
    headings: list[str]
    """Empty if there are none."""
    units: list[str]


def _words(row: Row) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _runs(rows: Sequence[Row]) -> list[list[int]]:
    """The indices in each stretch of rows that look like samples. Remarks do not break one."""
    filled = [i for i, row in enumerate(rows) if not (all(map(is_missing, row)) or is_remark(row))]
    counts = {index: count_values(rows[index]) for index in filled}
    least = min(2, max(counts.values(), default=0))
    if least == 0:
        raise InputError("has no rows of numbers. Is it the right file?")

    def is_sample(index: int) -> bool:
        leads = is_value(next(cell for cell in rows[index] if not is_missing(cell)))
        return counts[index] >= least or (leads and len(rows[index]) > 1) or is_bare(rows[index])

    return [list(run) for good, run in itertools.groupby(filled, is_sample) if good]


def is_remark(row: Row) -> bool:
    return bool(re.match(r"[#%](?!REF|N/A|VALUE|DIV|NUM)", str(row[0]) if row else ""))


def find_header(rows: Sequence[Row], wanted: Collection[str] = ()) -> Header:
    """Titles and settings may hold numbers too, so the `wanted` columns are the best guide."""
    runs = _runs(rows)

    def run_after(index: int) -> list[int]:
        return next((own for run in runs if (own := [i for i in run if i > index])), [])

    def first_after(place: int, run: list[int]) -> int:
        """The first row that has a value where those of the `run` begin."""
        lead = next(index for index, cell in enumerate(rows[run[-1]]) if is_value(cell))
        later = (index for own in runs for index in own if index > place)
        return next(index for index in later if count_values(rows[index][lead : lead + 1]))

    named = [i for i, row in enumerate(rows) if wanted and _names(row, wanted) and run_after(i)]
    if named:
        best = max(reversed(named), key=lambda index: len(run_after(index)))
        place = next(index for index in named if rows[index] == rows[best])
        first = first_after(place, run_after(best))
        # A sample whose first cell is bad must be refused, and not taken for a setting.
        while first - 1 > place and count_values(rows[first - 1]) >= max(
            count_values(rows[first]) - 1, 1
        ):
            first -= 1
        beside = [*rows[place + 1 : first], *rows[max(place - 1, 0) : place]]
        return Header(first, _words(rows[place]), _units(beside, _words(rows[place])))
    longest = max(runs, key=len)
    first = first_after(next(run for run in runs if 10 * len(run) >= len(longest))[0] - 1, longest)
    above = [words for words in map(_words, rows[:first]) if any(words)]
    if len(above) > 1 and _width(above[-2]) >= max(_width(above[-1]), 2):
        units = _units(above[-1:], above[-2])
        if units and "t" not in units:
            return Header(first, above[-2], units)
    # Remarks may stand between the header and the numbers.
    needed = min(2, count_values(rows[first]))
    wide = max(_width(row) for row in rows[first : first + 20])
    for enough in (lambda row: _width(row) >= wide, lambda row: sum(map(bool, row)) >= needed):
        for row in filter(enough, reversed(above[-4:])):
            return Header(first, row, [])
    return Header(first, [], [])


def _names(row: Row, wanted: Collection[str]) -> bool:
    if is_bare(row) or is_value(next((cell for cell in row if not is_missing(cell)), None)):
        return False
    headings = [word for word in _words(row) if word]
    known = {plain(own) for word in headings for own in (word, Column.under(word, ()).name)}
    return {*map(plain, wanted)} <= known


def _units(rows: Sequence[Row], headings: list[str]) -> list[str]:
    """The first of these rows that gives the headings' units, if any does."""
    for words in map(_words, rows):
        bare = [cell.strip("()[]#% ") for cell in words]
        given = [cell for cell in bare if cell and not is_value(cell)]
        known = sum(is_unit(cell) or is_unit(cell.lower()) for cell in given)
        bracketed = all(cell[0] in "([" for cell in words if cell)
        aligned = min(2, len(headings)) <= len(words) and _width(words) <= len(headings)
        if given and aligned and (bracketed or 2 * known >= len(given)):
            return bare
    return []


def _width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell not in ("", None)), default=0)


def is_footer(row: Row, first: Row) -> bool:
    """Whether a row at the foot of the table is a total or a remark, and not a sample."""
    lead = next(index for index, cell in enumerate(first) if is_value(cell))
    labelled = any(
        not (is_value(cell) or is_missing(cell)) and (index == lead or is_missing(own))
        for index, (cell, own) in enumerate(zip(row[: lead + 1], first, strict=False))
    )
    return labelled or count_values(row) == 0


def tabulated(header: Header, body: pd.DataFrame, lines: np.ndarray, decimal: str) -> DataTable:
    """`body` has the rows from the first sample on, and NaN for empty cells."""
    kept, notes = _samples(header, body, lines)
    body, lines = body.loc[kept], lines[kept]
    used = np.flatnonzero(body.notna().any().to_numpy())
    headings = header.headings or [str(index + 1) for index in range(used[-1] + 1)]
    if len(headings) <= used[-1]:
        beyond = body.iloc[:, len(headings) :]
        for line, row in zip(
            lines[beyond.notna().any(axis=1)], beyond.dropna(how="all").values, strict=True
        ):
            if count_values(row):
                raise InputError(
                    f"has more cells than the {len(headings)} that the header names. Name every "
                    "column, and do not use a comma both as separator and as decimal mark.",
                    f"line {line}",
                )
    columns = []
    for index, (heading, unit) in enumerate(
        zip(headings, [*header.units, *[""] * len(headings)], strict=False)
    ):
        cells = body.iloc[:, index].to_numpy() if index < body.shape[1] else [np.nan] * len(body)
        if heading or index in used:
            columns.append(Column.under(heading, cells, unit))
    return DataTable(columns, lines, decimal, notes)


def _samples(header: Header, body: pd.DataFrame, lines: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Which rows are samples, and not blanks, remarks, the header again or a later table."""
    kept = body.select_dtypes("number").notna().any(axis=1).to_numpy(copy=True)
    cells, notes = body.to_numpy(object) if not kept.all() else np.empty(0), []
    for row in np.flatnonzero(~kept).tolist():
        kept[row] = any(map(is_value, cells[row]))
        words = [] if kept[row] else [str(own).strip() for own in cells[row] if not is_missing(own)]
        if (
            words
            and words[0][0] not in "#%"
            and not set(words) <= {*header.headings, *header.units}
        ):
            if len(words) > 1 and _starts_anew(cells, row):
                kept[row:] = False
                return kept, [f"Another table begins on line {lines[row]}, and was not read."]
            notes.append(f"The remark on line {lines[row]} was passed over.")
    return kept, notes[:3]


def _starts_anew(cells: np.ndarray, row: int) -> bool:
    """Whether the first column fails to carry on after a row of words."""

    def lead(rows: Any) -> float:
        found = next((own[0] for own in rows if is_value(own[0])), "")
        return float(pd.to_numeric(str(found).replace(",", "."), errors="coerce"))  # type: ignore

    return lead(cells[row + 1 :]) < lead(cells[:row][::-1])
