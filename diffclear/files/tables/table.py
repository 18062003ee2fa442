"""Named columns, as every reader gives them."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._errors import InputError, suggest
from ..units import is_unit
from .cells import NUMBER, is_missing
from .limits import check_table
from .numerals import Notation, parse_numbers, texts

_IN_BRACKETS = r"(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\])"
_WITH_UNIT = re.compile(rf"(.+?)[\s_]*{_IN_BRACKETS}", re.DOTALL)
_AFTER_A_WORD = re.compile(r"(.+?)(?:\s*/\s*|\s+in\s+|,\s+)(.+)")
_QUANTITY = re.compile(rf"({NUMBER.pattern})\s*((?:[^\W\d]|°).{{0,15}})")
_BRACKETS = {0xFF08: "(", 0xFF09: ")", 0xFF3B: "[", 0xFF3D: "]"}


def plain(name: str) -> str:
    """A name without the differences of case and spacing that people do not see."""
    name = unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "")
    return re.sub(r"[\s_]+", " ", name).strip(" '#").casefold()


@dataclasses.dataclass(frozen=True, eq=False)
class Waveform:
    """The timing that a channel carries with it."""

    times: np.ndarray
    """In seconds."""
    origin: pd.Timestamp | None = None
    """The moment from which they count, if the file gives it."""


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    name: str
    unit: str | None
    heading: str
    cells: np.ndarray
    group: str = ""
    """The struct or the TDMS group that holds it. A group may have a time column of its own."""
    caption: str = ""
    """What stands over its heading, which may name a run."""
    waveform: Waveform | None = None

    @classmethod
    def under(cls, heading: str, cells: ArrayLike, unit: str | None = None) -> "Column":
        """The heading may carry a unit, as in `x (mm)`, `x [mm]`, `x / mm` or `x in mm`."""
        heading = heading.strip()
        name, own, text = heading, None, heading.translate(_BRACKETS)
        within = [match[1] or match[2] for match in re.finditer(_IN_BRACKETS, text)]
        if match := _WITH_UNIT.fullmatch(text):
            name, own = match[1], match[2] or match[3]
        elif (match := _AFTER_A_WORD.fullmatch(heading)) and is_unit(match[2]):
            name, own = match[1], match[2]
        if within and not (own and is_unit(own)):  # As in "x (mm) Run #1".
            own = next(
                (word for word in within if word and not word.isdigit() and is_unit(word)), own
            )
        return cls(name, own if own and unit == "-" else unit or own, heading, np.asarray(cells))

    def without_units(self) -> "Column":
        """If each cell is a number and the same unit, as in `1.5 mm`, a column in that unit."""
        first = next((cell for cell in self.cells[:100] if not is_missing(cell)), None)
        match = _QUANTITY.fullmatch(first.strip()) if isinstance(first, str) else None
        if match is None or NUMBER.fullmatch(match[0]) or not is_unit(match[2]):
            return self
        text = texts(self.cells)
        numerals = text.str.extract(rf"^(.*[\d.])\s*{re.escape(match[2])}$", expand=False)
        if not all(map(is_missing, text[numerals.isna()])):
            return self
        return dataclasses.replace(self, unit=match[2], cells=numerals.to_numpy(object))


@dataclasses.dataclass(frozen=True, eq=False)
class DataTable:
    columns: Sequence[Column]
    lines: np.ndarray | None = None
    """The line of the file that each row came from."""
    notation: Notation = dataclasses.field(default_factory=Notation)
    notes: Sequence[str] = ()
    """What was passed over, that the user might have expected to be read."""

    def __post_init__(self) -> None:
        lengths = [len(column.cells) for column in self.columns]
        check_table(max(lengths, default=0), len(lengths), sum(lengths))

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def find(self, name: str) -> Column | None:
        """The column with this heading; or else this name; or else this end to its path."""
        wanted = plain(name)
        for matches in (
            lambda column: name.endswith(")") and column.name == name,  # Its brackets hold no unit.
            lambda column: plain(column.heading) == wanted,
            lambda column: plain(column.name) == wanted,
            lambda column: column.group and plain(column.heading).endswith(f".{wanted}"),
        ):
            found = [*filter(matches, self.columns)]
            # Names such as t and T are often two things.
            found = [own for own in found if own.name == name] or found
            if len(found) > 1:
                both = " and ".join(repr(column.heading) for column in found[:2])
                raise InputError(
                    f"{len(found)} columns are called {name!r}: {both}. Give the whole heading, "
                    "choose a run with fit.run, or rename all but one."
                )
            if found:
                return found[0]
        return None

    def column(self, name: str, named_by: str) -> Column:
        """As `find`, but refusing a name that is not there. `named_by` is the key that asks."""
        found = self.find(name)
        if found is None:
            names = [column.name for column in self.columns if column.name]
            cure = suggest(name, names)
            if all(map(str.isdecimal, names)):
                cure = 'The file has no header: add one, or name columns by number, from "1".'
            elif sum(plain(name) in plain(own) for own in names if len(name) > 2) > 1:
                cure += " If the headings name runs, choose one with fit.run."
            raise InputError(f"there is no column {name!r}, which {named_by} asks for. {cure}")
        return found

    def numbers(self, column: Column, rows: np.ndarray | None = None) -> np.ndarray:
        """A column's values in some rows, with NaN for empty cells."""
        rows = np.arange(len(column.cells)) if rows is None else rows
        cells = column.cells[rows]
        if cells.dtype.kind in "biuf":
            values = cells.astype(float, copy=False)
        else:
            values, faults = parse_numbers(cells, self.notation)
            for problem, faulty in faults.items():
                self.refuse(column, rows[faulty], problem)
        self.refuse(column, rows[np.isinf(values)], "is not finite. Correct or empty the cell.")
        self.refuse(column, rows[np.abs(values) > 9e37], "marks an overload. Empty the cell.")
        return values

    def refuse(self, column: Column, rows: np.ndarray, problem: str) -> None:
        """Raise at the first of `rows`, if there are any."""
        for row in rows[:1]:
            where = f"{self.place(row)}, column {column.name!r}"
            raise InputError(f"{str(column.cells[row])[:40]!r} {problem}", where)


def on_one_clock(
    channels: Sequence[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Pairs of times (s) and values on all of their times, with gaps where another has a sample."""
    clock = channels[0][0]
    if all(times is clock or np.array_equal(times, clock) for times, _ in channels):
        return clock, [values for _, values in channels]
    rounded = [np.round(times, 12) for times, _ in channels]
    clock, columns = np.unique(np.concatenate(rounded)), []
    check_table(len(clock), len(channels), len(clock) * len(channels))
    for times, (_, values) in zip(rounded, channels, strict=True):
        present = ~np.isnan(values)
        columns.append(np.full(len(clock), np.nan))
        columns[-1][np.searchsorted(clock, times[present])] = values[present]
    return clock, columns
