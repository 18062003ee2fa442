"""Gathering the rows under a header into columns, without remarks, footers and later tables."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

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
    lines, pieces = [], [[] for _ in range(count)]
    for block in _samples(header, blocks, notes):
        beyond = block.iloc[:, count:].dropna(how="all")
        for line in beyond.index[beyond.map(is_value).any(axis=1)][:1]:
            raise InputError(
                f"has more cells than the {count} columns of the table. Name every column, and do "
                "not let the separator serve as a decimal mark or a thousands separator too.",
                f"line {line}",
            )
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


def _samples(
    header: Header, blocks: Iterable[pd.DataFrame], notes: list[str]
) -> Iterator[pd.DataFrame]:
    """Yield the rows that are samples, and not blanks, remarks, headers or a later table."""
    known = {*header.headings, *header.units}
    labelled = []  # Rows such as "Total, 3.5" are footers, unless more samples follow.
    titles = []  # The line of each row of words since the last sample, and its number of cells.
    latest = first = None
    for block in blocks:
        block = block.dropna(how="all")
        first = block.iloc[0].to_numpy(object) if first is None and len(block) else first
        leads = block[header.lead]
        is_odd = leads.isna() if leads.dtype.kind in "biufMm" else ~leads.map(is_value).astype(bool)
        is_odd &= block.select_dtypes(["object", "str"]).notna().any(axis=1)
        odd = [*np.flatnonzero(is_odd), len(block)]
        rows = iter(block[is_odd].to_numpy(object))
        start = 0
        for end in odd:
            row = next(rows, None)
            if row is not None and not _is_aside(row, first, header):
                continue
            if end > start:
                for line in (line for line, size in titles if size > 1):
                    if _goes_back(latest, leads.iloc[start]):
                        notes.append(f"Another table begins on line {line}, and was not read.")
                        return
                notes += [f"The remark on line {line} was passed over." for line, _ in titles[:1]]
                yield from (*labelled, block.iloc[start:end])
                labelled, titles, latest = [], [], leads.iloc[end - 1]
            start = end + 1
            if row is None or is_remark(row):
                continue
            words = [word.strip("()[]") for word in texts(row) if is_word(word)]
            if texts(row[: len(header.headings)]) == [*header.headings]:
                continue
            if count_values(row):
                labelled.append(block.iloc[end : end + 1])
            elif not known.issuperset(words):
                titles.append((block.index[end], len(words)))
            elif len(set(words) & set(header.headings)) > 1:
                problem = "has the headings in another order. Save one table to a file."
                raise InputError(problem, f"line {block.index[end]}")
    if latest is None:
        yield from labelled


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
    first, second = parse_numbers(np.array([before, after], object), Notation())[0]
    return second < first
