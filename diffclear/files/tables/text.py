"""Reading delimited text with pandas, once its separator, header and decimal mark are found."""

import csv
import io
import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import TextIO

import numpy as np
import pandas as pd

from ..._errors import InputError
from .cells import (
    GAPS,
    NUMBER,
    Notation,
    count_values,
    is_remark,
    is_value,
    is_word,
    parse_numbers,
    proven_marks,
)
from .header import HEAD_ROWS, Header, find_header, width
from .limits import MOST_COLUMNS, check_table
from .samples import assemble_table
from .scopes import scope_header, timed_by_settings
from .table import DataTable

_SEPARATORS = ("\t", ";", "|", ",", " ")
_LONGEST_LINE = 256 * MOST_COLUMNS
_UNCLOSED = "has a quote that is never closed. Close it or delete it."


def read_delimited(
    stream: TextIO, line_count: int, wanted: Collection[str], decimal: str | None
) -> DataTable:
    """Read a table of `line_count` lines. The `wanted` columns help to find its header."""
    lines = _opening(stream)
    separator = _separator(lines)
    starts, rows = _split(lines, separator)
    check_table(0, min(map(width, [row for row in rows if any(row)][-2:]), default=0), 0)
    header = scope_header(rows) or find_header(rows, wanted)
    start = starts[header.first]
    samples = [row for row in rows[header.first :] if count_values(row) and not is_remark(row)]
    notes = []
    if _has_row_names(header, samples, lines[start - 1]):
        notes.append("The first column has no heading, and was taken for R's names of the rows.")
        header = Header(header.first, header.lead, *(["", *row] for row in header[2:]))
    # The last column may lack a heading, if the header ends in a separator.
    count = max(map(width, [header.headings, *samples]))
    header = header._replace(headings=header.headings[:count])
    count = len(header.headings)
    check_table(line_count - start + 1, count, (line_count - start + 1) * count)
    notation = Notation(decimal, stated=True) if decimal else _notation(samples, separator)
    # Where single spaces make the header's width, each is a separator and cells may be empty.
    spaces = {line.count(" ") for line in lines[start - 1 : start + 19] if line.strip()}
    separator = r"\s+" if separator == " " and spaces != {count - 1} else separator
    text = _Samples(stream, start, separator, count, notes)
    blocks = _parsed(text, header, notation)
    return timed_by_settings(assemble_table(header, blocks, notation, notes), rows)


def _opening(stream: TextIO) -> list[str]:
    """Read the lines in which the header is sought. There are fewer of them if they are long."""
    stream.seek(0)
    lines = (stream.read(_LONGEST_LINE) + _rest_of_line(stream)).replace("\0", "").split("\n")
    return [f"{line}\n" for line in lines[:HEAD_ROWS]]


def _rest_of_line(stream: TextIO) -> str:
    line = stream.readline(_LONGEST_LINE)
    if len(line.rstrip("\0")) == _LONGEST_LINE:
        raise InputError(
            f"has a line of over {_LONGEST_LINE:,} characters, and the limit is "
            f"{MOST_COLUMNS:,} columns. Save one sample to a row."
        )
    return line


def _separator(lines: Sequence[str]) -> str:
    """Choose the first separator that splits about as many lines into values as any other does."""

    def score(line: str, mark: str) -> int:
        line = line[:2000].strip(" \n")
        cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
        return (count_values(cells) > 1) * (2 - any(map(is_word, cells)))

    scores = {mark: sum(score(line, mark) for line in lines[-200:]) for mark in _SEPARATORS}
    if max(scores.values()) == 0:  # One column, or one of numbers among others of words.
        ends = lines[0], lines[len(lines) // 2]
        return next((mark for line in ends for mark in _SEPARATORS[:-1] if mark in line), "\t")
    return next(mark for mark, total in scores.items() if total >= 0.8 * max(scores.values()))


def _split(lines: Sequence[str], separator: str) -> tuple[list[int], list[list[str]]]:
    """Split the opening lines into rows. Returns the line on which each begins, and its cells."""
    lines = [
        line.replace('"', "") if is_remark(line) and line.count('"') % 2 else line for line in lines
    ]
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ends, rows = [0], []
    try:
        for row in reader:
            ends.append(reader.line_num)
            rows.append(_regrouped(row) if separator == " " else row)
    except csv.Error:
        raise InputError(_UNCLOSED, f"line {ends[-1] + 1}") from None
    return [end + 1 for end in ends], rows


def _regrouped(words: list[str]) -> list[str]:
    """Rejoin each unit to its name in a header split at spaces, and drop its comment mark."""
    if any(map(is_value, words)) or all(word[:1] in "([" for word in words):
        return words
    joined = re.sub(r"(?<![)\]])\0(?=[(\[])", " ", "\0".join(words[words[0] in "#%" :]))
    return joined.split("\0")


def _has_row_names(header: Header, samples: Sequence[Sequence[str]], line: str) -> bool:
    """Tell whether each row begins with a name that has no heading, as R's `write.table` writes."""
    if {*map(len, samples[:-1] or samples)} != {len(header.headings) + 1}:
        return False
    is_quoted = line.startswith('"') and line.count('"') < 2 * len(samples[0])
    is_counted = all(row[0] == str(index) for index, row in enumerate(samples, 1))
    is_full = any(row[-1] for row in samples)
    return is_full and (is_quoted or (is_counted and "." in "".join(row[1] for row in samples)))


def _notation(samples: Sequence[Sequence[str]], separator: str) -> Notation:
    """Return the decimal mark that the opening `samples` prove, or that their separator implies."""
    columns = [[*map(str.strip, cells)] for cells in itertools.zip_longest(*samples, fillvalue="")]
    proven = set().union(*map(proven_marks, columns))
    if proven:  # If both are, the columns that have commas are parsed later, each for itself.
        return Notation(max(proven))
    # Semicolons go with decimal commas, and a column that runs from 980 to 1.010 counts thousands.
    texts = [f" {' '.join(cells)} " for cells in columns]
    crosses = any(re.search(r" -?\d{3} ", text) and "." in text for text in texts)
    return Notation("" if separator == ";" or (crosses and separator != ",") else ".")


class _Samples(io.TextIOBase):
    """The text from line `start` on, for pandas, without a last line that was cut off.

    A header with a spare column comes first. That makes pandas keep one cell beyond the `count`
    columns in every row, and ignore any more, of which a remark may have hundreds.
    """

    def __init__(
        self, stream: TextIO, start: int, separator: str, count: int, notes: list[str]
    ) -> None:
        self.stream, self.separator, self.notes = stream, separator, notes
        self.start = self.line = start
        self.latest = ""
        cell, mark = f'[^{separator}"\\n]*', re.escape(separator)
        self.overlong = re.compile(rf'(?m)^((?:{cell}{mark}){{{count}}}{cell}){mark}[^"\n]*$')
        self.header = separator.replace(r"\s+", " ").join(map(str, range(count + 1))) + "\n"
        stream.seek(0)
        for _ in range(start - 1):
            stream.readline()

    def read(self, size: int | None = -1) -> str:
        text = self.stream.read(size or -1) + _rest_of_line(self.stream)
        breaks = text.count("\n")
        self.line += breaks
        text = text.replace("\0", "").removesuffix("\x1a")
        is_open = bool(text) and not text.endswith("\n")
        if is_open and _is_cut((self.latest + text).rsplit("\n", 101)[-101:], self.separator):
            self.notes.append(f"The last line, {self.line}, was cut off, and was not read.")
            text = text[: text.rfind("\n") + 1]
        if text.count(self.separator) % max(breaks, 1) and len(self.separator) == 1:
            text = self.overlong.sub(r"\1", text)  # pandas would pad each later row to that length.
        header = "" if self.latest else self.header
        self.latest = text or "\n"
        return header + text


def _is_cut(lines: Sequence[str], separator: str) -> bool:
    """Tell whether the last of some lines has fewer cells than the others, or fewer decimals."""
    *above, last = (re.split(separator.replace("|", r"\|"), line.strip(" ")) for line in lines)
    above = [*itertools.takewhile(count_values, reversed(above))]
    if not above or (is_value(above[0][0].strip('"')) and re.match(r'"?[^\W\d]', last[0])):
        return False  # It is a footer.
    if len(last) < min(map(len, above)) or lines[-1].count('"') % 2:
        return True
    if re.search(r"[^-+.,\deE ]", last[-1]):
        return False
    if not all(NUMBER.fullmatch(row[-1].strip()) for row in above):
        return False
    latest = parse_numbers(np.array([row[-1] for row in (last, *above[:2])], object), Notation(""))[
        0
    ]
    if len(latest) == 3 and math.isclose(latest[0] + latest[2], 2 * latest[1], rel_tol=1e-14):
        return False  # A time or a count that takes its usual step is whole, however short.
    *places, left = (len(re.sub("^[^.,]*", "", row[-1].strip())) for row in (*above, last))
    is_fixed = len({*places}) == 1
    return len(above) >= 10 and min(places) - left >= (1 if is_fixed else 3)


def _parsed(text: _Samples, header: Header, notation: Notation) -> Iterator[pd.DataFrame]:
    """Yield blocks of rows, indexed by their lines. A column with any word in a block is text."""
    count = len(header.headings)
    is_spaced = text.separator == r"\s+"
    # A gap that is spelt out stays text where it tells a row from a blank line, or a short one.
    spelt = {header.lead, count - 1 if is_spaced else None}
    line = text.start
    try:
        for block in pd.read_csv(
            text,
            sep=text.separator,
            header=0,
            names=range(count + 1),
            index_col=False,
            usecols=range(count + 1),
            decimal=notation.decimal or "\0",
            keep_default_na=False,
            na_values={index: [""] if index in spelt else GAPS for index in range(count + 1)},
            skip_blank_lines=False,
            skipinitialspace=text.separator != " ",
            low_memory=False,
            chunksize=2**19 // count,
        ):
            heights = pd.Series(1, block.index)
            for _, cells in block.select_dtypes(["object", "str"]).items():
                heights += cells.astype("str").str.count("\n").fillna(0).astype(int)
            block.index = line + heights.cumsum() - heights
            line += heights.sum()
            _check_rows(block, block[heights.to_numpy() > 1], text.separator)
            yield block
    except pd.errors.ParserError as error:
        row = re.search(r"inside string starting at row (\d+)", str(error))
        if row is None:
            raise
        raise InputError(_UNCLOSED, f"line {text.start - 1 + int(row[1])}") from None


def _check_rows(block: pd.DataFrame, tall: pd.DataFrame, separator: str) -> None:
    """Refuse a quoted cell that has swallowed samples, and a short row of cells between spaces."""
    count = block.shape[1] - 1
    for line, row in tall.iterrows():
        if re.search(rf"\n\s*[-+.:\d]+[{separator[-1]}\s]+[-+.\d]", " ".join(map(str, row))):
            raise InputError(_UNCLOSED, f"line {line}")
    for line, row in block[block[count - 1].isna()].iterrows() if separator == r"\s+" else ():
        if is_value(row[0]):
            raise InputError(
                f"has {row.count()} cells under {count} headings, and spaces cannot show which is "
                "which. Write NaN in gaps and quote names, or use commas.",
                f"line {line}",
            )
