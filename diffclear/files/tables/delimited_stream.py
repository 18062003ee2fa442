"""Feeding the samples of a delimited text file to pandas, in blocks that know their lines."""

import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np
import pandas as pd

from ..._errors import InputError
from .cells import GAPS, NUMBER, Notation, count_values, is_value, parse_numbers
from .header import Header
from .limits import MOST_COLUMNS

ANY_SPACES = r"\s+"
"""The separator of a table whose columns are aligned by runs of spaces."""
LONGEST_LINE = 256 * MOST_COLUMNS
UNCLOSED_QUOTE = "has a quote that is never closed. Close it or delete it."

_CELLS_IN_A_BLOCK = 2**19
_TAIL_LINES = 101
"""How many lines are compared to tell whether the last of them was cut off."""


def rest_of_line(stream: TextIO) -> str:
    """Read up to the next line break, and refuse a line that is too long to be one sample."""
    line = stream.readline(LONGEST_LINE)
    if len(line.rstrip("\0")) == LONGEST_LINE:
        raise InputError(
            f"has a line of over {LONGEST_LINE:,} characters, and the limit is "
            f"{MOST_COLUMNS:,} columns. Save one sample to a row."
        )
    return line


class SampleStream(io.TextIOBase):
    """The text from line `start` on, for pandas, without a last line that was cut off.

    A header with a spare column comes first. That makes pandas keep one cell beyond the `count`
    columns in every row, and ignore any more, of which a remark may have hundreds.
    """

    def __init__(
        self, stream: TextIO, start: int, separator: str, count: int, notes: list[str]
    ) -> None:
        self.start = start
        self.separator = separator
        self._stream = stream
        self._notes = notes
        self._line = start
        self._previous_text = ""

        cell = f'[^{separator}"\\n]*'
        mark = re.escape(separator)
        # Its group is the part of an unquoted line up to the spare column.
        self._overlong = re.compile(rf'(?m)^((?:{cell}{mark}){{{count}}}{cell}){mark}[^"\n]*$')
        between = " " if separator == ANY_SPACES else separator
        self._header = between.join(str(index) for index in range(count + 1)) + "\n"

        stream.seek(0)
        for _ in range(start - 1):
            stream.readline()

    def read(self, size: int | None = -1) -> str:
        text = self._stream.read(size or -1) + rest_of_line(self._stream)
        breaks = text.count("\n")
        self._line += breaks
        # A power cut leaves zeros at the end of a file, and DOS leaves Ctrl-Z.
        text = text.replace("\0", "").removesuffix("\x1a")

        if text and not text.endswith("\n"):
            tail = (self._previous_text + text).rsplit("\n", _TAIL_LINES)[-_TAIL_LINES:]
            if _is_cut(tail, self.separator):
                self._notes.append(f"The last line, {self._line}, was cut off, and was not read.")
                text = text[: text.rfind("\n") + 1]

        # pandas would pad each later row to the length of an overlong one.
        is_ragged = text.count(self.separator) % max(breaks, 1) != 0
        if is_ragged and self.separator != ANY_SPACES:
            text = self._overlong.sub(r"\1", text)

        header = "" if self._previous_text else self._header
        self._previous_text = text or "\n"
        return header + text


def _is_cut(lines: Sequence[str], separator: str) -> bool:
    """Tell whether the last of some lines has fewer cells than the others, or fewer decimals."""
    pattern = separator.replace("|", r"\|")
    *earlier, last = (re.split(pattern, line.strip(" ")) for line in lines)
    # The rows of samples just above the last line, with the nearest first.
    above = list(itertools.takewhile(count_values, reversed(earlier)))
    if not above:
        return False
    is_footer = is_value(above[0][0].strip('"')) and re.match(r'"?[^\W\d]', last[0])
    if is_footer:
        return False
    has_open_quote = lines[-1].count('"') % 2 == 1
    if has_open_quote or len(last) < min(len(row) for row in above):
        return True
    return _lacks_decimals(last[-1], [row[-1] for row in above])


def _lacks_decimals(cell: str, above: Sequence[str]) -> bool:
    """Tell whether a numeral is too short beside those `above` it, which come nearest first."""
    if re.search(r"[^-+.,\deE ]", cell):
        return False
    if not all(NUMBER.fullmatch(text.strip()) for text in above):
        return False
    if len(above) < 10:
        return False
    # A time or a count that takes its usual step is whole, however short.
    latest_three = np.array([cell, *above[:2]], object)
    last, middle, first = parse_numbers(latest_three, Notation("")).values
    if math.isclose(last + first, 2 * middle, rel_tol=1e-14):
        return False
    usual = [_fraction_length(text) for text in above]
    is_fixed = len(set(usual)) == 1
    return min(usual) - _fraction_length(cell) >= (1 if is_fixed else 3)


def _fraction_length(numeral: str) -> int:
    """Count the characters from the first decimal mark on."""
    return len(re.sub("^[^.,]*", "", numeral.strip()))


def read_blocks(text: SampleStream, header: Header, notation: Notation) -> Iterator[pd.DataFrame]:
    """Yield blocks of rows, indexed by their lines. A column with any word in a block is text."""
    line = text.start
    try:
        for block in _pandas_reader(text, header, notation):
            heights = _line_counts(block)
            block.index = line + heights.cumsum() - heights
            line += heights.sum()
            _refuse_swallowed_samples(block.loc[heights.to_numpy() > 1], text.separator)
            if text.separator == ANY_SPACES:
                _refuse_short_rows(block, len(header.headings))
            yield block
    except pd.errors.ParserError as error:
        row = re.search(r"inside string starting at row (\d+)", str(error))
        if row is None:
            raise
        raise InputError(UNCLOSED_QUOTE, f"line {text.start - 1 + int(row[1])}") from None


def _pandas_reader(
    text: SampleStream, header: Header, notation: Notation
) -> Iterator[pd.DataFrame]:
    count = len(header.headings)
    columns = range(count + 1)
    # A gap that is spelt out stays text where it tells a row from a blank line, or a short one.
    spelt_out = {header.lead, count - 1} if text.separator == ANY_SPACES else {header.lead}
    return pd.read_csv(
        text,
        sep=text.separator,
        header=0,
        names=columns,
        index_col=False,
        usecols=columns,
        decimal=notation.decimal or "\0",  # With no known mark, fractions stay text.
        keep_default_na=False,
        na_values={index: [""] if index in spelt_out else GAPS for index in columns},
        skip_blank_lines=False,  # So that the rows can be matched with their lines.
        skipinitialspace=text.separator != " ",
        low_memory=False,
        chunksize=_CELLS_IN_A_BLOCK // count,
    )


def _line_counts(block: pd.DataFrame) -> pd.Series:
    """Count the lines of each row, which are several where a quoted cell holds line breaks."""
    counts = pd.Series(1, block.index)
    for _, cells in block.select_dtypes(["object", "str"]).items():
        counts += cells.astype("str").str.count("\n").fillna(0).astype(int)
    return counts


def _refuse_swallowed_samples(tall_rows: pd.DataFrame, separator: str) -> None:
    """Refuse a quoted cell within which a line begins as a sample does."""
    start_of_sample = rf"\n\s*[-+.:\d]+[{separator[-1]}\s]+[-+.\d]"
    for line, row in tall_rows.iterrows():
        if re.search(start_of_sample, " ".join(map(str, row))):
            raise InputError(UNCLOSED_QUOTE, f"line {line}")


def _refuse_short_rows(block: pd.DataFrame, count: int) -> None:
    """Refuse a sample with fewer than `count` cells, in a table that is aligned by spaces."""
    for line, row in block[block[count - 1].isna()].iterrows():
        if is_value(row[0]):
            raise InputError(
                f"has {row.count()} cells under {count} headings, and spaces cannot show which is "
                "which. Write NaN in gaps and quote names, or use commas.",
                f"line {line}",
            )
