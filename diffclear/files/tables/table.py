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
from .limits import check_table

_IN_BRACKETS = r"(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\])"
_WITH_UNIT = re.compile(rf"(.+?)[\s_]*{_IN_BRACKETS}", re.DOTALL)
_AFTER_A_WORD = re.compile(r"(.+?)(?:\s*/\s*|\s+in\s+|,\s+)(?![A-Za-z]+\d+$)(.+)")
"""Matches `x / mm` and `x in mm`, but not `arm/J2`, which is no joule squared."""
_BRACKETS = {0xFF08: "(", 0xFF09: ")", 0xFF3B: "[", 0xFF3D: "]"}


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
        name = heading = heading.strip()
        text = heading.translate(_BRACKETS)
        within = [match[1] or match[2] for match in re.finditer(_IN_BRACKETS, text)]
        stated = None
        if (match := _WITH_UNIT.fullmatch(text)) and not re.search(r"\S\[\d+\]$", text):
            name, stated = match[1], match[2] or match[3]
        elif (match := _AFTER_A_WORD.fullmatch(heading)) and is_unit(match[2]):
            name, stated = match[1], match[2]
        if not (stated and is_unit(stated)):  # As in "x (mm) Run #1".
            units = (word for word in within if word and not word.isdigit() and is_unit(word))
            stated = next(units, stated)
        unit = stated if stated and unit == "-" else unit or stated
        return cls(name, unit, heading, np.asarray(cells), **fields)

    def within(self, group: str, mark: str = ".") -> Self:
        """Return the column as a member of `group`, which its heading then begins with."""
        return dataclasses.replace(self, heading=f"{group}{mark}{self.heading}", group=group)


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
        lengths = [len(column.cells) for column in self.columns]
        check_table(max(lengths, default=0), len(lengths), sum(lengths))

    def place(self, row: int) -> str:
        """Name a row for a message, by its line in the file if that is known."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def find(self, name: str) -> Column | None:
        """Find a column by its heading, or else its name, or else the end of its path.

        Returns None if there is none, and raises `InputError` if there are several.
        """
        wanted = normalised_name(name)
        for matches in (
            lambda column: name.endswith(")") and column.name == name,  # Its brackets hold no unit.
            lambda column: normalised_name(column.heading) == wanted,
            lambda column: wanted in map(normalised_name, (column.name, column.alias)),
            lambda column: (
                (column.group or "." in wanted)
                and normalised_name(column.heading).endswith(f".{wanted}")
            ),
        ):
            candidates = [*filter(matches, self.columns)]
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
        is_overloaded = (values > 9e37) | (values < -9e37)
        self.refuse(column, rows[is_overloaded], "marks an overload. Empty the cell.")
        return values

    def refuse(self, column: Column, rows: np.ndarray, problem: str) -> None:
        """Raise `InputError` about the cell in the first of `rows`, if there are any."""
        for row in rows[:1]:
            where = f"{self.place(row)}, column {column.name!r}"
            raise InputError(f"{str(column.cells[row])[:40]!r} {problem}", where)
