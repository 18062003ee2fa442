"""The table of named columns that the reader of every format gives."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._errors import InputError, suggest
from ..units import is_unit
from .cells import Notation, parse_numbers
from .limits import check_lengths

_IN_BRACKETS = r"(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\])"
_WITH_UNIT = re.compile(rf"(.+?)[\s_]*{_IN_BRACKETS}", re.DOTALL)
_AFTER_A_WORD = re.compile(r"(.+?)(?:\s*/\s*|\s+in\s+|,\s+)(?![A-Za-z]+\d+$)(.+)")
"""Matches `x / mm` and `x in mm`, but not `arm/J2`, which is no joule squared."""
_FROM_FULL_WIDTH = {0xFF08: "(", 0xFF09: ")", 0xFF3B: "[", 0xFF3D: "]"}
_OVERLOAD = 9e37
"""An instrument writes a number beyond this in place of a reading that is out of its range."""


def normalised_name(name: str) -> str:
    """Normalise a name, without the case and spacing that people overlook. A slash is a dot."""
    name = unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "")
    return re.sub(r"[\s_]+", " ", name).strip(" '#%/").replace("/", ".").casefold()


@dataclasses.dataclass(frozen=True, eq=False)
class Waveform:
    """The timing that a channel carries with it, in place of a time column."""

    times: np.ndarray
    """The time of each sample, in seconds."""
    origin: pd.Timestamp | None = None
    """The date and time from which they count, if the file gives it."""
    is_placeholder: bool = False
    """Whether the times may only count the samples, as LabVIEW's step of 1 does."""


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """One column of a table. Columns compare by identity.

    The `heading` is as the file has it, and the `name` is that without the `unit`. The `cells` may
    still be text, which `DataTable.numbers` parses.
    """

    name: str
    unit: str | None
    heading: str
    cells: np.ndarray
    group: str = ""
    """The struct, group or topic that holds it, which may have a time column of its own."""
    caption: str = ""
    """What stands over its heading, which may name a run."""
    waveform: Waveform | None = None
    alias: str = ""
    """Another name by which it is found."""
    needs_unit: bool = False
    """Whether its numbers are known not to be in SI units, though the file gives no other."""
    joints: np.ndarray | None = None
    """The joint that each cell belongs to, if it is one place in a list of joints' values."""
    fault: str = ""
    """Why it cannot be read, if that is so. The file's other columns still can."""

    @classmethod
    def under(cls, heading: str, cells: ArrayLike, unit: str | None = None, **fields: Any) -> Self:
        """Make a column from its heading, which may carry a unit, and its cells.

        The forms are `x (mm)`, `x [mm]`, `x / mm` and `x in mm`. A `unit` that is passed, as from a
        row of units, comes before the heading's, unless it is only a dash.
        """
        heading = heading.strip()
        name, stated = _name_and_unit(heading)
        if not (stated and is_unit(stated)):
            stated = _unit_within(heading) or stated
        if not unit or (stated and unit == "-"):
            unit = stated
        return cls(name, unit, heading, np.asarray(cells), **fields)

    def within(self, group: str, mark: str = ".") -> Self:
        """Return the column as a member of `group`, which its heading then begins with."""
        return dataclasses.replace(self, heading=f"{group}{mark}{self.heading}", group=group)


def _name_and_unit(heading: str) -> tuple[str, str | None]:
    """Split a heading into a name and the unit at its end. Brackets may also hold a remark."""
    text = heading.translate(_FROM_FULL_WIDTH)
    bracketed = _WITH_UNIT.fullmatch(text)
    ends_in_an_index = re.search(r"\S\[\d+\]$", text)
    if bracketed and not ends_in_an_index:
        name, in_round, in_square = bracketed.groups()
        return name, in_round or in_square
    worded = _AFTER_A_WORD.fullmatch(heading)
    if worded and is_unit(worded[2]):
        return worded[1], worded[2]
    return heading, None


def _unit_within(heading: str) -> str | None:
    """Return the first unit in brackets anywhere in a heading, as in `x (mm) Run #1`."""
    for in_round, in_square in re.findall(_IN_BRACKETS, heading.translate(_FROM_FULL_WIDTH)):
        word = in_round or in_square
        if word and not word.isdigit() and is_unit(word):
            return word
    return None


@dataclasses.dataclass(frozen=True, eq=False)
class DataTable:
    """The columns of a file, which may differ in length, and how it writes its numbers."""

    columns: Sequence[Column]
    lines: np.ndarray | None = None
    """The line of the file that each row came from."""
    notation: Notation = dataclasses.field(default_factory=Notation)
    notes: Sequence[str] = ()
    """Remarks on what was passed over, though the user might have expected it to be read."""

    def __post_init__(self) -> None:
        check_lengths([len(column.cells) for column in self.columns])

    def place(self, row: int) -> str:
        """Name a row for a message, by its line in the file if that is known."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def find(self, name: str) -> Column | None:
        """Find a column by its heading, or else its name, or else the end of its path.

        Returns None if there is none, and raises `InputError` if there are several.
        """
        wanted = normalised_name(name)

        def by_bracketed_name(column: Column) -> bool:
            # The brackets of `f(x)` hold no unit, so this is not the heading of a column `f`.
            return name.endswith(")") and column.name == name

        def by_heading(column: Column) -> bool:
            return normalised_name(column.heading) == wanted

        def by_name(column: Column) -> bool:
            return wanted in (normalised_name(column.name), normalised_name(column.alias))

        def by_end_of_path(column: Column) -> bool:
            is_path = bool(column.group) or "." in wanted
            return is_path and normalised_name(column.heading).endswith(f".{wanted}")

        for matches in (by_bracketed_name, by_heading, by_name, by_end_of_path):
            candidates = [column for column in self.columns if matches(column)]
            # Names such as t and T are often two things.
            candidates = [column for column in candidates if column.name == name] or candidates
            if len(candidates) > 1:
                both = " and ".join(repr(column.heading) for column in candidates[:2])
                raise InputError(
                    f"{len(candidates)} columns are called {name!r}: {both}. Give the whole "
                    "heading, choose a run with fit.run, or rename all but one."
                )
            if candidates:
                return candidates[0]
        return None

    def column(self, name: str, named_by: str) -> Column:
        """Find a column as `find` does, or raise an error that blames the key `named_by`."""
        if column := self.find(name):
            return column
        names = [column.name for column in self.columns if column.name]
        cure = suggest(name, names)
        if all(map(str.isdecimal, names)):
            cure = 'The file has no header: add one, or name columns by number, from "1".'
        elif not (name.isascii() or "".join(names).isascii()):
            cure += ' If its letters look wrong, give fit.encoding, such as "cp1251" or "cp932".'
        elif sum(normalised_name(name) in normalised_name(other) for other in names) > 1:
            cure += " If the headings name runs, choose one with fit.run."
        raise InputError(f"there is no column {name!r}, which {named_by} asks for. {cure}")

    def numbers(self, column: Column, rows: np.ndarray | None = None) -> np.ndarray:
        """Parse a column's `rows`, by default all, into floats with NaN for gaps.

        A cell that is not a number, is infinite or marks an overload raises `InputError`.
        """
        if column.fault:
            raise InputError(column.fault, f"column {column.name!r}")
        rows = np.arange(len(column.cells)) if rows is None else rows
        values = column.cells[rows]
        if values.dtype.kind not in "biuf":
            values, faulty, problem = parse_numbers(values, self.notation)
            self.refuse(column, rows[faulty], problem)
        values = values.astype(float, copy=False)
        self.refuse(column, rows[np.isinf(values)], "is not finite. Correct or empty the cell.")
        is_overloaded = (values > _OVERLOAD) | (values < -_OVERLOAD)
        self.refuse(column, rows[is_overloaded], "marks an overload. Empty the cell.")
        return values

    def refuse(self, column: Column, rows: np.ndarray, problem: str) -> None:
        """Raise `InputError` about the cell in the first of `rows`, if there are any."""
        if len(rows):
            cell = str(column.cells[rows[0]])[:40]
            raise InputError(
                f"{cell!r} {problem}", f"{self.place(rows[0])}, column {column.name!r}"
            )
