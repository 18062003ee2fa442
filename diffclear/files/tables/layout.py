"""Finding the table on a page of cells, among its titles, remarks and footers."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..units import is_unit
from .cells import count_values, is_bare, is_missing, is_value
from .table import Column, DataTable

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


def _first_sample(rows: Sequence[Row]) -> int:
    """Where the rows begin that go on looking alike. Titles and settings may hold numbers too."""
    filled = [index for index, row in enumerate(rows) if not all(map(is_missing, row))]
    counts = {index: count_values(rows[index]) for index in filled}
    least = min(2, max(counts.values(), default=0))
    if least == 0:
        raise InputError("has no rows of numbers. Is it the right file?")

    def is_sample(index: int) -> bool:
        return counts[index] >= least or is_bare(rows[index])

    runs = [list(run) for good, run in itertools.groupby(filled, is_sample) if good]
    longest = max(map(len, runs))
    run = next(run for run in runs if len(run) >= min(longest, 5))
    # A header may number its channels, as in "Time, 1, 2".
    numeric = [i for i, cell in enumerate(rows[run[-1]]) if is_value(cell)]
    worded = any(
        not (is_value(cell) or is_missing(cell))
        for cell in (rows[run[0]][i] for i in numeric[:1] if i < len(rows[run[0]]))
    )
    return run[1] if worded and len(run) > 1 else run[0]


def find_header(rows: Sequence[Row]) -> Header:
    first = _first_sample(rows)
    above = [words for words in map(_words, rows[:first]) if any(words)]
    if not above:
        return Header(first, [], [])
    bare = [cell.strip("()[]#% ") for cell in above[-1]]
    known = [is_unit(cell) or is_unit(cell.lower()) for cell in bare if cell]
    if len(above) > 1 and _width(above[-2]) >= _width(bare) and _width(above[-2]) > 1:
        bracketed = all(cell[0] in "([" for cell in above[-1] if cell)
        # Letters such as t, x and m are names as often as units, so a time unit must be there.
        timed = any(is_unit(own, "s") for cell in bare if cell for own in (cell, cell.lower()))
        named = any(len(cell) > 1 for cell in bare) or _width(above[-2]) == _width(bare)
        if (
            bracketed
            or (timed and 2 * sum(known) >= len(known))
            or (all(known) and named and "t" not in bare)
        ):
            return Header(first, above[-2], bare)
    # Remarks may stand between the header and the numbers.
    needed = min(2, count_values(rows[first]))
    wide = max(_width(row) for row in rows[first : first + 20])
    for enough in (lambda row: _width(row) >= wide, lambda row: sum(map(bool, row)) >= needed):
        for row in reversed(above[-4:]):
            if enough(row):
                return Header(first, row, [])
    return Header(first, [], [])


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
    body, lines = body[kept], lines[kept]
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
        columns.append(Column.under(heading, cells, unit))
    return DataTable(columns, lines, decimal, notes)


def _samples(header: Header, body: pd.DataFrame, lines: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Which rows are samples, and not blanks, remarks, the header again or a later table."""
    kept = body.select_dtypes("number").notna().any(axis=1).to_numpy(copy=True)
    cells, notes = body.to_numpy(object) if not kept.all() else np.empty(0), []
    for row in np.flatnonzero(~kept):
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
