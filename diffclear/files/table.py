"""Delimited text as named columns of numbers."""

import csv
import dataclasses
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from .._errors import InputError, suggest
from .storage import read_text, write_text
from .units import is_unit

_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_WITH_UNIT = re.compile(r"(.+?)\s*(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\])", re.DOTALL)
_BRACKETS = {0xFF08: "(", 0xFF09: ")", 0xFF3B: "[", 0xFF3D: "]"}
_MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--"})
_SEPARATORS = ("\t", ";", ",", "|", " ")
_FORMULA = ("=", "+", "-", "@")
_HEAD = 500
"""How many lines are searched for the start of the numbers."""


def _plain(name: str) -> str:
    """A name without the differences of case and spacing that people do not see."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip(" '#").casefold()


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    unit: str | None
    header: str
    cells: Sequence[str]


@dataclasses.dataclass(frozen=True)
class DataTable:
    columns: list[Column]
    lines: list[int]
    """The line of the file that each row came from."""

    def find(self, name: str) -> Column | None:
        for spelling in (lambda column: column.header, lambda column: column.name):
            found = [column for column in self.columns if _plain(spelling(column)) == _plain(name)]
            if len(found) > 1:
                raise InputError(f"{len(found)} columns are called {name!r}. Rename all but one.")
            if found:
                return found[0]
        return None

    def column(self, name: str, named_by: str) -> Column:
        found = self.find(name)
        if found is None:
            cure = suggest(name, [column.name for column in self.columns if column.name])
            raise InputError(f"there is no column {name!r}, which {named_by} asks for. {cure}")
        return found

    def numbers(self, column: Column) -> np.ndarray:
        """A column's values, with NaN for empty cells."""
        try:
            values = np.array(column.cells, dtype=float)
        except ValueError:
            values = np.array(list(self._parsed(column)))
        for row in np.flatnonzero(np.isinf(values))[:1]:
            raise self._bad_cell(column, row, "is not finite. Correct or empty the cell.")
        return values

    def _parsed(self, column: Column) -> Iterator[float]:
        has_points = any("." in cell for cell in column.cells)
        for row, raw in enumerate(column.cells):
            cell = raw.strip()
            if cell.casefold() in _MISSING:
                yield np.nan
            elif not _NUMBER.fullmatch(cell) or ("," in cell and has_points):
                cure = "Use one decimal mark, and no thousands separators or text."
                raise self._bad_cell(column, row, f"is not a plain number. {cure}")
            else:
                yield float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))

    def _bad_cell(self, column: Column, row: int, problem: str) -> InputError:
        where = f"line {self.lines[row]}, column {column.name!r}"
        return InputError(f"{column.cells[row][:40]!r} {problem}", where)


def _rows(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(row):
                yield reader.line_num, row
    except csv.Error as error:
        problem = f"cannot be split into cells ({error}). Look for an unclosed quote before it."
        raise InputError(problem, f"line {reader.line_num}") from None


def _count_numbers(row: Sequence[str]) -> int:
    return sum(_NUMBER.fullmatch(cell.strip()) is not None for cell in row)


def _separator(lines: Sequence[str]) -> str:
    """The first separator that splits most of the opening lines into several numbers."""
    scores = {
        separator: sum(_count_numbers(row) > 1 for _, row in _rows(lines[:_HEAD], separator))
        for separator in _SEPARATORS
    }
    return next(mark for mark, score in scores.items() if score >= 0.8 * max(scores.values()))


def _headers(above: list[list[str]], width: int) -> list[tuple[str, str | None, str]]:
    """Each column's name, unit and full heading, from the rows above the numbers."""
    if not above:
        raise InputError("has no header. Add a first line that names the columns.")
    names, units = above[-1], []
    bare = [cell.strip().strip("()[]") for cell in names]
    if len(above) > 1 and len(above[-2]) >= len(names) and all(map(is_unit, bare)):
        names, units = above[-2], bare
    else:  # Remarks may stand between the header and the numbers.
        names = next((row for row in reversed(above) if sum(map(bool, row)) > 1), names)
    if len(names) < width:
        raise InputError(
            f"the header names {len(names)} columns but the rows have {width} cells. Name every "
            "column, and do not use a comma both as separator and as decimal mark."
        )
    headers = []
    for heading, unit in itertools.zip_longest(map(str.strip, names), units):
        match = _WITH_UNIT.fullmatch(heading.translate(_BRACKETS))
        name, own = (match[1], match[2] or match[3]) if match else (heading, None)
        headers.append((name, unit or own, heading))
    return headers


def read_table(path: Path) -> DataTable:
    lines = read_text(path).splitlines(keepends=True)
    separator = _separator(lines)
    rows = list(_rows(lines, separator))
    first = next((i for i, (_, row) in enumerate(rows[:_HEAD]) if _count_numbers(row) > 1), None)
    if first is None:
        raise InputError("has no rows with a time and a signal. Is it the right file?")
    # Rows in which only the time is filled may come before the first full one.
    while first > 0 and _is_sparse(rows[first - 1][1]):
        first -= 1
    body = [(line, row) for line, row in rows[first:] if row[0][:1] != "#" or _count_numbers(row)]
    while not _is_data(body[-1][1], rows[first][1]):
        body.pop()
    cells = list(itertools.zip_longest(*(row for _, row in body), fillvalue=""))
    while not any(cells[-1]):
        cells.pop()
    above = [row for _, row in rows[:first]]
    headers = _headers([*map(_regrouped, above)] if separator == " " else above, len(cells))
    for line, row in body if separator == " " else ():
        if sum(map(bool, row)) != len(headers):
            raise InputError(
                f"has {sum(map(bool, row))} cells under {len(headers)} headings, and spaces cannot "
                "show which is which. Write NaN in gaps and quote names, or use commas.",
                f"line {line}",
            )
    cells += [("",) * len(body)] * (len(headers) - len(cells))
    columns = [Column(*header, column) for header, column in zip(headers, cells, strict=True)]
    return DataTable(columns, [line for line, _ in body])


def _regrouped(words: list[str]) -> list[str]:
    """A space-separated header, without a comment mark and with each unit beside its name."""
    headings: list[str] = []
    for word in filter(None, words[words[0] in "#%" :]):
        if headings and word[0] in "([" and headings[-1][-1] not in ")]":
            headings[-1] += f" {word}"
        else:
            headings.append(word)
    return headings


def _is_sparse(row: Sequence[str]) -> bool:
    missing = sum(cell.strip().casefold() in _MISSING for cell in row)
    return len(row) > 1 and _count_numbers(row) == len(row) - missing == 1


def _is_data(row: Sequence[str], first: Sequence[str]) -> bool:
    """Whether a row at the foot of the table is a sample, and not a total or a remark."""
    return _count_numbers(row) > 0 and (
        _count_numbers(row[:1]) > 0 or not _count_numbers(first[:1])
    )


def write_table(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    # The apostrophe keeps a spreadsheet from running a name as a formula.
    writer.writerow(f"'{name}" if name.startswith(_FORMULA) else name for name in columns)
    rows = np.column_stack(list(columns.values())).tolist()
    writer.writerows([f"{value:.15g}" for value in row] for row in rows)
    write_text(path, stream.getvalue())
