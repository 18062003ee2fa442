"""Telling what the text of a cell is, and parsing it as a number, a date or a duration."""

import re
from collections.abc import Iterable, Sequence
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
_FRACTION = (
    r"(?P<before>.*?)"
    r"(?:(?:(?<=:\d\d)[.,]|(?<=T\d{6})\.|(?<=:\d\d:\d\d):(?=\d{3}))(?P<digits>\d+)(?P<after>.*))?$"
)
"""Splits a timestamp round its fraction of a second."""

_TO_PLAIN = str.maketrans(",dD\N{MINUS SIGN}", ".ee-")
"""Turns a decimal comma, Fortran's exponent and a typeset minus into what pandas parses."""
_FROM_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF08, 0xFF1A)}
"""Turns the full-width brackets, signs, marks and digits of East Asian text into ASCII."""


class Notation(NamedTuple):
    """How a table writes its numbers."""

    decimal: str = "."
    """The decimal mark, which is empty if the table does not show which it is."""
    stated: bool = False
    """Whether the user gave the mark, in which case the other one groups thousands."""


class ParsedNumbers(NamedTuple):
    """The outcome of parsing a column's cells."""

    values: np.ndarray
    """The numbers, with NaN for gaps."""
    faulty: np.ndarray
    """A mask of the cells that cannot be read."""
    problem: str
    """What is wrong with the first of those."""


def is_value(cell: object) -> bool:
    """Tell whether a cell holds a number, a timestamp or a duration."""
    if isinstance(cell, str):
        return _VALUE.fullmatch(cell.strip()) is not None
    return cell is not None and cell == cell  # NaN and NaT do not equal themselves.


def is_gap(cell: object) -> bool:
    """Tell whether a cell is empty, NaN, or a word such as "n/a"."""
    return cell.strip().casefold() in _GAPS if isinstance(cell, str) else not is_value(cell)


def is_word(cell: object) -> bool:
    return not (is_value(cell) or is_gap(cell))


def count_values(row: Row) -> int:
    return sum(map(is_value, row))


def first_filled(cells: Row) -> object:
    """Return the first cell that is no gap, or None."""
    return next((cell for cell in cells if not is_gap(cell)), None)


def is_remark(row: Row) -> bool:
    """Tell whether a row begins with a comment mark, and not with a spreadsheet's error value."""
    return bool(len(row) and re.match(r"[#%](?![A-Z/0]+[!?]$|N/A)", str(row[0])))


def texts(cells: Row) -> list[str]:
    """Return the text of each cell, on one line. That of a whole number has no decimal point."""
    return [_text(cell) for cell in cells]


def _text(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return " ".join(str(cell).split())


def proven_marks(numerals: Sequence[str]) -> set[str]:
    """Return the decimal marks that some of the `numerals` can only be read with."""
    proven = set()
    for text in numerals:
        marks = [mark for mark, form in _NUMERALS.items() if form.fullmatch(text)]
        if len(marks) == 1:
            proven.update(marks)
    return proven


def parse_numbers(cells: np.ndarray, notation: Notation) -> ParsedNumbers:
    """Parse cells of any type into floats."""
    is_text = np.array([not isinstance(cell, float) for cell in cells], bool)
    values = np.where(is_text, np.nan, cells.astype(object)).astype(float)
    # Each distinct text is parsed once, and `codes` leads from the cells to those.
    codes, distinct = pd.factorize(np.array(texts(cells[is_text]), object))
    numerals = [_respelt(text) for text in distinct]

    mark = _column_mark(numerals, values, notation)
    grouping = f"[{_OTHER.get(mark, '.,')}]"
    grouped = [text for text in numerals if re.search(grouping, text)]
    may_group = notation.stated or mark in proven_marks(grouped)

    def problem(text: str) -> str:
        if not (NUMBER.fullmatch(text) or text == ""):
            return "is not a plain number. Correct or empty the cell."
        if proven_marks([text]) - {mark}:
            return "has another decimal mark than the rest. Use one throughout."
        if not may_group and re.search(grouping, text):
            return 'may have a thousands separator. Give the decimal mark, as fit.decimal = ".".'
        return ""

    problems = np.array([problem(text) for text in numerals], object)[codes]
    faulty = np.zeros(len(cells), bool)
    faulty[is_text] = problems != ""

    plain = [re.sub(f"{_SPACE}|{grouping}", "", text).translate(_TO_PLAIN) for text in numerals]
    values[is_text] = np.asarray(pd.to_numeric(plain, errors="coerce"), float)[codes]
    return ParsedNumbers(values, faulty, next(filter(None, problems), ""))


def _column_mark(numerals: Sequence[str], floats: np.ndarray, notation: Notation) -> str:
    """Return a column's decimal mark. It may differ from the table's, if the column keeps to it."""
    if notation.stated:
        return notation.decimal
    proven = proven_marks(numerals)
    if notation.decimal and np.any(floats % 1 > 0):  # These were read with the table's mark.
        proven.add(notation.decimal)
    return proven.pop() if len(proven) == 1 else notation.decimal


def _respelt(text: str) -> str:
    """Rewrite a gap, a truth value, full-width digits or an accountant's negative as a numeral."""
    text = text.translate(_FROM_FULL_WIDTH)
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
    to_the_second = parts["before"] + parts["after"].fillna("")
    codes, stamps = pd.factorize(to_the_second.str.replace("_", " "))
    day_first = _is_day_first(stamps, day_first)
    whole = pd.to_datetime(stamps, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    fractions = ("0." + parts["digits"].fillna("0")).to_numpy(float)
    return pd.Series(whole[codes] + pd.to_timedelta(np.round(1e9 * fractions), "ns"))


def _is_day_first(stamps: Iterable[str], stated: bool | None) -> bool:
    """Tell whether dates begin with the day, and refuse them if that matters and is not known."""
    matches = (re.match(r"(\d\d?)([-./])(\d\d?)\2", stamp) for stamp in stamps)
    dates = {match.groups() for match in matches if match}
    if not dates:
        return False
    if stated is not None:
        return stated
    if any(mark == "." or int(first) > 12 for first, mark, _ in dates):
        return True
    if len(dates) > 1 and all(int(second) <= 12 for _, _, second in dates):
        raise InputError("has dates that may begin with the day or the month. Give fit.day_first.")
    return False


def parse_durations(text: pd.Series) -> np.ndarray:
    """Parse durations into seconds, with NaN for other text. `01:02.5` has minutes first."""
    # pandas needs a decimal point, and the hours before any minutes.
    text = text.str.replace(r"(?<=\d),(?=\d)", ".", regex=True)
    text = text.str.replace(r"^(-?)(?=\d+:[^:]+$)", r"\g<1>0:", regex=True)
    text = text.mask(text.str.fullmatch(r"[-+.\d]+"), "")  # pandas would take it for nanoseconds.
    return (pd.to_timedelta(text, errors="coerce") / pd.Timedelta(seconds=1)).to_numpy(float)
