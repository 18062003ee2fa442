"""Delimited text, in any usual separator and decimal mark."""

import csv
import io
import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ..._errors import InputError
from .cells import NUMBER, count_values, is_value
from .layout import HEAD, Header, find_header, is_footer, is_remark, tabulated
from .table import DataTable

_SEPARATORS = ("\t", ";", "|", ",", " ")
_WIDEST = 4096


def split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell for cell in cells if cell] if separator == " " else cells


def _separator(lines: Sequence[str]) -> str:
    """The first that splits most of the opening lines into several values."""
    scores = {
        mark: sum(count_values(split(line, mark)) > 1 for line in lines) for mark in _SEPARATORS
    }
    if max(scores.values()) == 0:  # One column, or one of numbers among others of words.
        return next((mark for mark in _SEPARATORS[:-1] if mark in lines[0]), "\t")
    return next(mark for mark, score in scores.items() if score >= 0.8 * max(scores.values()))


def _decimal_mark(rows: Sequence[Sequence[str]]) -> str:
    numbers = "".join(cell for row in rows for cell in row if NUMBER.fullmatch(cell.strip()))
    return "," if numbers.count(",") > numbers.count(".") else "."


def _regrouped(words: list[str]) -> list[str]:
    """A space-separated header, without a comment mark and with each unit beside its name."""
    if any(map(is_value, words)) or all(word[0] in "([" for word in words):
        return words
    headings: list[str] = []
    for word in words[words[0] in "#%" :]:
        if headings and word[0] in "([" and headings[-1][-1] not in ")]":
            headings[-1] += f" {word}"
        else:
            headings.append(word)
    return headings


def read_delimited(text: str, wanted: Collection[str] = ()) -> DataTable:
    lines = text.split("\n")
    separator = _separator(lines[:HEAD])
    rows = [split(line, separator) for line in lines[:HEAD]]
    header = find_header([*map(_regrouped, rows)] if separator == " " else rows, wanted)
    decimal, first = _decimal_mark(rows[header.first :]), rows[header.first]
    while len(lines) > header.first + 1 and is_footer(split(lines[-1], separator), first):
        lines.pop()
    body, numbers = lines[header.first :], np.arange(header.first, len(lines)) + 1
    body = ["" if line[:1] in "#%" and is_remark([line]) else line for line in body]
    if separator != " ":
        return tabulated(header, parse(body, separator, decimal), numbers, decimal)
    return _spaced(header, body, numbers, decimal)


def _spaced(header: Header, body: list[str], numbers: np.ndarray, decimal: str) -> DataTable:
    width = len(header.headings) or len(body[0].split())
    # Where single spaces make the header's width, each one is a separator and cells may be empty.
    exact = all(line.count(" ") == width - 1 for line in body[:20] if line)
    body = body if exact else [" ".join(line.split()) for line in body]
    table = tabulated(header, parse(body, " ", decimal, keep_spaces=True), numbers, decimal)
    for number in table.lines if table.lines is not None else ():
        line = body[number - numbers[0]]
        count = len(split(line, " ")) if '"' in line else line.count(" ") + 1
        if count < width or (count > width and not exact):
            raise InputError(
                f"has {count} cells under {width} headings, and spaces cannot show which is "
                "which. Write NaN in gaps and quote names, or use commas.",
                f"line {number}",
            )
    return table


def parse(
    lines: Sequence[str], separator: str, decimal: str, *, keep_spaces: bool = False
) -> pd.DataFrame:
    """A row for each line. Columns of plain numbers are numeric, and the rest keep their text."""
    width = max(line.count(separator) for line in lines) + 1
    if width > _WIDEST:
        raise InputError(f"has over {_WIDEST} columns. Save it with one sample to a row.")
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(lines) + "\n"),
            sep=separator,
            decimal="." if decimal == separator else decimal,
            header=None,
            names=range(width),
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=not keep_spaces,
            keep_default_na=False,
            na_values=["", "nan", "NaN"],
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        reason = re.sub(r"^.*C error: ", "", str(error)).strip()
        raise InputError(
            f"cannot be split into cells ({reason}). Look for an unclosed quote."
        ) from None
    if len(cells) != len(lines):
        raise InputError("has a quoted cell that runs over several lines. Keep each row on one.")
    return cells
