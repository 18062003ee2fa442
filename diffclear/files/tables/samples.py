"""Gathering the rows under a header into columns, without remarks, footers and later tables."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._errors import InputError
from .cells import (
    Notation,
    count_values,
    is_gap,
    is_remark,
    is_value,
    is_word,
    parse_numbers,
    texts,
)
from .header import Header
from .table import Column, DataTable


def assemble_table(
    header: Header, blocks: Iterable[pd.DataFrame], notation: Notation, notes: list[str]
) -> DataTable:
    """Make a table of `blocks` of rows, whose index is their lines in the file.

    What is passed over is added to `notes`.
    """
    count = len(header.headings)
    lines = []
    pieces = [[] for _ in range(count)]
    for block in _SampleFilter(header, notes).samples(blocks):
        _refuse_extra_values(block, count)
        lines.append(block.index.to_numpy(np.int32))
        for piece, (_, cells) in zip(pieces, block.items(), strict=False):
            piece.append(cells.to_numpy())
    columns = []
    described = itertools.zip_longest(header.headings, header.units, header.captions, fillvalue="")
    for piece, (heading, unit, caption) in zip(pieces, described, strict=False):
        cells = np.concatenate(piece) if piece else np.empty(0)
        piece.clear()  # So that no more than one column is held twice.
        if heading or not pd.isna(cells).all():
            columns.append(Column.under(heading, cells, unit, caption=caption))
    return DataTable(columns, np.concatenate(lines), notation, notes[-3:])


def _refuse_extra_values(block: pd.DataFrame, count: int) -> None:
    beyond = block.iloc[:, count:].dropna(how="all")
    lines = beyond.index[beyond.map(is_value).any(axis=1)]
    if len(lines):
        raise InputError(
            f"has more cells than the {count} columns of the table. Name every column, and do "
            "not let the separator serve as a decimal mark or a thousands separator too.",
            f"line {lines[0]}",
        )


class _Title(NamedTuple):
    """A row of words among the samples. If it has several, it may be another table's header."""

    line: int
    word_count: int


class _SampleFilter:
    """Passes on the rows that are samples, and not blanks, remarks, headers or a later table.

    What a row between samples is depends on what follows it, so such rows wait for the next sample.
    """

    def __init__(self, header: Header, notes: list[str]) -> None:
        self._header = header
        self._notes = notes
        self._header_words = {*header.headings, *header.units}
        self._first_row: np.ndarray | None = None
        self._latest_lead: object = None
        # Rows such as "Total, 3.5" are footers, unless more samples follow.
        self._labelled: list[pd.DataFrame] = []
        self._titles: list[_Title] = []

    def samples(self, blocks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield the stretches of the `blocks` that are samples."""
        for block in blocks:
            block = block.dropna(how="all")
            if self._first_row is None and len(block):
                self._first_row = block.iloc[0].to_numpy(object)
            leads = block[self._header.lead]
            start = 0
            for end, aside in self._asides(block):
                if end > start:
                    if self._begins_another_table(leads.iloc[start]):
                        return
                    yield from self._release_waiting_rows()
                    yield block.iloc[start:end]
                    self._latest_lead = leads.iloc[end - 1]
                if aside is not None:
                    self._hold(aside, block, end)
                start = end + 1
        if self._latest_lead is None:
            yield from self._labelled

    def _asides(self, block: pd.DataFrame) -> Iterator[tuple[int, np.ndarray | None]]:
        """Yield the position and the cells of each row that is no sample, then the block's end."""
        # Only a row with some text, and no value in the leading column, needs a closer look.
        leads = block[self._header.lead]
        is_typed = leads.dtype.kind in "biufMm"
        lacks_lead = leads.isna() if is_typed else ~leads.map(is_value).astype(bool)
        has_text = block.select_dtypes(["object", "str"]).notna().any(axis=1)
        is_odd = lacks_lead & has_text
        rows = block[is_odd].to_numpy(object)
        for position, row in zip(np.flatnonzero(is_odd), rows, strict=True):
            if _is_aside(row, self._first_row, self._header):
                yield int(position), row
        yield len(block), None

    def _begins_another_table(self, lead: object) -> bool:
        """Tell whether the time starts again at the sample with `lead`, below new headings."""
        headers = [title.line for title in self._titles if title.word_count > 1]
        if not (headers and _goes_back(self._latest_lead, lead)):
            return False
        self._notes.append(f"Another table begins on line {headers[0]}, and was not read.")
        return True

    def _release_waiting_rows(self) -> list[pd.DataFrame]:
        """More samples follow, so pass over the titles and return the labelled rows as samples."""
        if self._titles:
            self._notes.append(f"The remark on line {self._titles[0].line} was passed over.")
        labelled = self._labelled
        self._labelled = []
        self._titles = []
        return labelled

    def _hold(self, row: np.ndarray, block: pd.DataFrame, position: int) -> None:
        """Keep a row that is no sample until more is known, unless it plainly means nothing."""
        headings = list(self._header.headings)
        if is_remark(row) or texts(row[: len(headings)]) == headings:
            return
        words = [word.strip("()[]") for word in texts(row) if is_word(word)]
        if count_values(row):
            self._labelled.append(block.iloc[position : position + 1])
        elif not self._header_words.issuperset(words):
            self._titles.append(_Title(block.index[position], len(words)))
        elif len(set(words) & set(headings)) > 1:
            problem = "has the headings in another order. Save one table to a file."
            raise InputError(problem, f"line {block.index[position]}")


def _is_aside(row: np.ndarray, first: Any, header: Header) -> bool:
    """Tell whether a row with no value in the leading column is a remark, a title or a footer.

    A word before that column labels a footer, unless the `first` sample has one there too.
    """
    is_sparse = is_gap(row[header.lead]) and count_values(row[header.lead :]) > 0
    is_all_gaps = all(map(is_gap, row)) and "nan" in "".join(texts(row)).casefold()
    is_labelled = any(is_word(row[i]) and not is_word(first[i]) for i in range(header.lead))
    return is_remark(row) or not (is_all_gaps or (is_sparse and not is_labelled))


def _goes_back(before: object, after: object) -> bool:
    """Tell whether two cells are numbers, of which the second is the smaller."""
    first, second = parse_numbers(np.array([before, after], object), Notation()).values
    return second < first
