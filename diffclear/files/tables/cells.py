"""Telling what the text of a cell is, and parsing it as a number, a date or a duration."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._errors import InputError

Row = Sequence[object] | np.ndarray

GAPS = ("", "NaN", "nan", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "NaT")
GAPS += ("-", "--")
_GAPS = frozenset(map(str.casefold, GAPS))

_SIGN = r"[-+\N{MINUS SIGN}]?"
_SPACE = r"[ '\N{RIGHT SINGLE QUOTATION MARK}\xa0\u2009\u202f]"
_OTHER = {".": ",", ",": "."}
_NUMERALS = {
    mark: re.compile(
        rf"{_SIGN}(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+|[dD][-+]\d+)?"
        rf"|[1-9]\d{{0,2}}(?:(?:[{other}]|{_SPACE})\d{{3}})+(?:[{mark}]\d*)?)"
    )
    for mark, other in _OTHER.items()
}
"""The numerals with each decimal mark. `1,250` matches both."""
NUMBER = re.compile("|".join(numeral.pattern for numeral in _NUMERALS.values()))

CLOCK = r"(?:\d+:)?\d{1,2}:\d\d(?:[.,]\d+)?"
_MONTH = r"[^\W\d]{3,9}\.?"
_DATE = (
    r"\d{1,4}[-./]\w{1,3}[-./]\d{2,4}|\d{8}"
    rf"|(?:{_MONTH},? +)?(?:\d\d?[-. ]+{_MONTH}|{_MONTH} +\d\d?)(?:[-, ]+\d{{2,4}})?"
)
TIMESTAMP = re.compile(
    rf"(?:(?:{_DATE}),?[T_ ]+)?{CLOCK}\s?[-+:\w]{{0,6}}(?: [-+:\w]{{3,6}})?"
    r"|\d{8}T\d{6}(?:\.\d+)?Z?"
)
_SPAN = r"(?:[nuµμm]?s|m?secs?|(?:milli|micro)?seconds?|min(?:ute)?s?|h|hrs?|hours?|days?)"
DURATION = re.compile(
    rf"-?(?:\d+ days?,? \+?)?{CLOCK}|(?:\d+[hm])*(?:{NUMBER.pattern}) ?{_SPAN}"
    r"|-?P(?:\d+D)?T(?:\d+H)?(?:\d+M)?(?:\d+(?:[.,]\d+)?S)?(?<!T)"
)
_VALUE = re.compile("|".join(form.pattern for form in (NUMBER, TIMESTAMP, DURATION)))
_FRACTION = r"(.*?)(?:(?:(?<=:\d\d)[.,]|(?<=T\d{6})\.|(?<=:\d\d:\d\d):(?=\d{3}))(\d+)(.*))?$"
"""Splits a timestamp round its fraction of a second."""


class Notation(NamedTuple):
    """How a table writes its numbers."""

    decimal: str = "."
    """The decimal mark, which is empty if the table does not show which it is."""
    stated: bool = False
    """Whether the user gave the mark, in which case the other one groups thousands."""


def is_value(cell: object) -> bool:
    """Tell whether a cell holds a number, a timestamp or a duration."""
    if isinstance(cell, str):
        return _VALUE.fullmatch(cell.strip()) is not None
    return cell is not None and cell == cell


def is_gap(cell: object) -> bool:
    """Tell whether a cell is empty, NaN, or a word such as "n/a"."""
    return cell.strip().casefold() in _GAPS if isinstance(cell, str) else not is_value(cell)


def is_word(cell: object) -> bool:
    return not (is_value(cell) or is_gap(cell))


def count_values(row: Row) -> int:
    return sum(map(is_value, row))


def is_remark(row: Row) -> bool:
    """Tell whether a row begins with a comment mark, and not with a spreadsheet's error value."""
    return bool(len(row) and re.match(r"[#%](?![A-Z/0]+[!?]$|N/A)", str(row[0])))


def texts(cells: Row) -> list[str]:
    """Return the text of each cell, on one line. That of a whole number has no decimal point."""
    return [
        "" if cell is None or cell != cell
        else str(cell).removesuffix(".0") if isinstance(cell, float)
        else " ".join(str(cell).split())
        for cell in cells
    ]  # fmt: skip


def proven_marks(numerals: Sequence[str]) -> set[str]:
    """Return the decimal marks that some of the `numerals` can only be read with."""
    readings = ([mark for mark in ".," if _NUMERALS[mark].fullmatch(text)] for text in numerals)
    return {marks[0] for marks in readings if len(marks) == 1}


def parse_numbers(cells: np.ndarray, notation: Notation) -> tuple[np.ndarray, np.ndarray, str]:
    """Parse cells of any type into floats, with NaN for gaps.

    Also returns a mask of the cells that cannot be read, and what is wrong with the first.
    """
    is_text = np.array([not isinstance(cell, float) for cell in cells], bool)
    values = np.where(is_text, np.nan, cells.astype(object)).astype(float)
    codes, distinct = pd.factorize(np.array(texts(cells[is_text]), object))
    numerals = [_respelt(text) for text in distinct]
    proven = proven_marks(numerals)
    if notation.decimal and np.any(values % 1 > 0):  # These were read with the table's mark.
        proven.add(notation.decimal)
    # A column may have a mark of its own, if it keeps to it.
    mark = notation.decimal if notation.stated or len(proven) != 1 else proven.pop()
    other = _OTHER.get(mark, ".,")
    grouped = [text for text in numerals if re.search(f"[{other}]", text)]
    may_group = notation.stated or mark in proven_marks(grouped)

    def problem(text: str) -> str:
        if not (NUMBER.fullmatch(text) or text == ""):
            return "is not a plain number. Correct or empty the cell."
        if proven_marks([text]) - {mark}:
            return "has another decimal mark than the rest. Use one throughout."
        if not may_group and re.search(f"[{other}]", text):
            return 'may have a thousands separator. Give the decimal mark, as fit.decimal = ".".'
        return ""

    problems = np.array([*map(problem, numerals)], object)[codes]
    plain = str.maketrans(",dD\N{MINUS SIGN}", ".ee-")
    numerals = [re.sub(f"{_SPACE}|[{other}]", "", text).translate(plain) for text in numerals]
    values[is_text] = np.asarray(pd.to_numeric(numerals, errors="coerce"), float)[codes]
    faulty = np.zeros(len(cells), bool)
    faulty[is_text] = problems != ""
    return values, faulty, next(filter(None, problems), "")


def _respelt(text: str) -> str:
    """Rewrite a gap, a truth value, full-width digits or an accountant's negative as a numeral."""
    text = text.translate({code: code - 0xFEE0 for code in range(0xFF08, 0xFF1A)})
    if negative := re.fullmatch(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-", text):
        return f"-{negative[1] or negative[2]}"
    return "" if is_gap(text) else {"true": "1", "false": "0"}.get(text.casefold(), text)


def parse_dates(text: pd.Series, day_first: bool | None = None) -> pd.Series:
    """Parse timestamps into UTC, with NaT for any text that is not one.

    Whether `01/03/2024` has its day first matters only if the date changes. It is then refused,
    unless `day_first` says so, or a number above 12 does, or the date is written with dots.
    """
    # Without its fraction of a second a stamp recurs, and each is parsed only once.
    parts = text.str.extract(_FRACTION)
    codes, stamps = pd.factorize((parts[0] + parts[2].fillna("")).str.replace("_", " "))
    dates = {
        match.groups() for stamp in stamps if (match := re.match(r"(\d\d?)([-./])(\d\d?)\2", stamp))
    }
    if any(mark == "." or int(first) > 12 for first, mark, _ in dates) and day_first is None:
        day_first = True
    if len(dates) > 1 and day_first is None and all(int(second) <= 12 for *_, second in dates):
        raise InputError("has dates that may begin with the day or the month. Give fit.day_first.")
    whole = pd.to_datetime(
        stamps, format="mixed", dayfirst=bool(dates and day_first), utc=True, errors="coerce"
    )
    fractions = ("0." + parts[1].fillna("0")).to_numpy(float)
    return pd.Series(whole[codes] + pd.to_timedelta(np.round(1e9 * fractions), "ns"))


def parse_durations(text: pd.Series) -> np.ndarray:
    """Parse durations into seconds, with NaN for other text. `01:02.5` has minutes first."""
    text = text.str.replace(r"(?<=\d),(?=\d)", ".", regex=True)
    text = text.str.replace(r"^(-?)(?=\d+:[^:]+$)", r"\g<1>0:", regex=True)
    text = text.mask(text.str.fullmatch(r"[-+.\d]+"), "")  # pandas would take it for nanoseconds.
    return (pd.to_timedelta(text, errors="coerce") / pd.Timedelta(seconds=1)).to_numpy(float)
