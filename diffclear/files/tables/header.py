"""Finding the header of a table in its first rows, among titles and settings."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._errors import InputError
from ..units import is_unit
from .cells import Row, count_values, is_gap, is_remark, is_value, is_word, texts
from .table import Column, normalised_name

HEAD_ROWS = 1000
"""How many rows are searched for the start of the samples."""

_UNITS_LABEL = re.compile(r"(?:vertical )?units?|einheit(?:en)?|unités?", re.IGNORECASE)


class Header(NamedTuple):
    """Where a table's samples begin, and what the rows above them say about each column."""

    first: int
    """The index of the first row of samples."""
    lead: int
    """The index of the first column that has values. A word there marks a row as no sample."""
    headings: Sequence[str]
    units: Sequence[str] = ()
    captions: Sequence[str] = ()
    """For each heading, the nearest text in the row above that begins over it or to its left."""


def width(row: Row) -> int:
    """Count a row's cells up to the last that is filled."""
    return max((index + 1 for index, cell in enumerate(row) if cell not in ("", None)), default=0)


def find_header(rows: Sequence[Row], wanted: Collection[str] = ()) -> Header:
    """Find the header and the first sample in the opening `rows` of a table.

    Titles and settings may hold numbers too, so the header is the row that names the most `wanted`
    columns. If none does, it is the last wide row above the first long block of samples.
    """
    blocks = _sample_blocks(rows)
    longest = max(blocks, key=len)
    begins = next(block for block in blocks if 10 * len(block) >= len(longest))[0]
    counts = [_count_names(row, wanted) for row in rows[: blocks[-1][-1]]]
    named = [index for index, count in enumerate(counts) if count == max(counts) > 0]
    block, place = longest, None
    if named:
        place = max((index for index in named if index < begins), default=named[0])
        place = next(index for index in named if rows[index] == rows[place])
        block = next(block for block in blocks if block[-1] > place)
        begins = place + 1
    lead = min([*map(is_value, rows[index])].index(True) for index in block[-2:])
    first = next(i for i in range(begins, len(rows)) if count_values(rows[i][lead : lead + 1]))
    # A sample whose first cell is bad must be refused, and not taken for a setting.
    while first > begins and count_values(rows[first - 1]) >= max(count_values(rows[first]) - 1, 1):
        first -= 1
    if place is None:
        place = _by_shape(rows, first)
    if place is None:
        count = max(width(rows[index]) for index in block)
        return Header(first, lead, [str(index + 1) for index in range(count)])
    headings = texts(rows[place])
    above = texts(rows[place - 1]) if place else []
    units = (
        _units(rows[place + 1 : first], headings, beneath=True)
        or _labelled_units(rows[:place], headings)
        or _units([] if count_values(above) else [above], headings, beneath=False)
    )
    captions = itertools.accumulate(above + [""] * len(headings), lambda left, cell: cell or left)
    return Header(first, lead, headings, units, [*map(str, captions)])


def _sample_blocks(rows: Sequence[Row]) -> list[list[int]]:
    """List the indices in each block of rows that look like samples. Remarks do not break one."""
    filled = [i for i, row in enumerate(rows) if not (all(map(is_gap, row)) or is_remark(row))]

    def is_sample(index: int) -> bool:
        cells = [cell for cell in rows[index] if not is_gap(cell)]
        return is_value(cells[0]) or count_values(cells) >= least

    least = min(2, max((count_values(rows[index]) for index in filled), default=0))
    if least == 0:
        problem = f"has no rows of numbers in its first {HEAD_ROWS} lines."
        raise InputError(f"{problem} Is it the right file?")
    return [list(block) for good, block in itertools.groupby(filled, is_sample) if good]


def _count_names(row: Row, wanted: Collection[str]) -> int:
    """Count the `wanted` columns that a row names."""
    if not wanted or is_value(next((cell for cell in row if not is_gap(cell)), None)):
        return 0
    words = [*filter(is_word, texts(row))]
    names = {*map(normalised_name, words + [Column.under(word, ()).name for word in words])}
    return len({*map(normalised_name, wanted)} & (names | {*texts(row)}))


def _by_shape(rows: Sequence[Row], first: int) -> int | None:
    """Find the header by its width, among the last rows above the `first` sample."""
    *_, before, last = places = [None, None, *(i for i in range(first) if width(rows[i]))][-4:]
    if before is not None and width(rows[before]) >= max(width(rows[last]), 2):
        units = _units([rows[last]], texts(rows[before]), beneath=True)
        if units and "t" not in units:
            return before
    # Remarks may stand between the header and the numbers.
    filled = {i: sum(map(bool, texts(rows[i]))) for i in reversed(places) if i is not None}
    whole = [i for i in filled if width(rows[i]) >= max(map(width, rows[first : first + 20]))]
    partial = [i for i in filled if filled[i] >= min(2, count_values(rows[first]))]
    return next(iter(whole + partial), None)


def _units(rows: Sequence[Row], headings: Sequence[str], *, beneath: bool) -> list[str]:
    """Return the units in the first of `rows` that gives those of the `headings`, or none.

    A row `beneath` the headings may have mostly labels that are not units, such as "flag".
    """
    for row in map(texts, rows):
        bare = ["" if _UNITS_LABEL.fullmatch(cell) else cell for cell in map(_unbracketed, row)]
        labels = [cell for cell in bare if cell and not is_value(cell)]
        known = [cell for cell in labels if is_unit(cell) or is_unit(cell.lower())]
        is_aligned = min(2, len(headings)) <= len(row) and width(row) <= len(headings)
        is_bracketed = all(cell[0] in "([" for cell in row if cell)
        is_terse = all(" " not in cell for cell in labels if cell not in known)
        is_telling = any(is_unit(cell, "s") or (is_terse and len(cell) > 1) for cell in known)
        are_units = is_bracketed or 2 * len(known) >= len(labels) or (beneath and is_telling)
        if labels and is_aligned and are_units:
            return bare
    return []


def _unbracketed(cell: str) -> str:
    cell = cell.strip() if cell.strip() == "%" else cell.strip("#%: ")  # Else it begins a remark.
    return cell[1:-1].strip() if re.fullmatch(r"\[.*\]|\((?:[^()]|\([^()]*\))*\)", cell) else cell


def _labelled_units(rows: Sequence[Row], headings: Sequence[str]) -> list[str]:
    """Return the units in a setting such as `Vertical Units,V,A`, which may omit the time's."""
    for row in map(texts, reversed(rows)):
        cells = [_unbracketed(cell) for cell in row]
        if not (row and _UNITS_LABEL.fullmatch(cells[0])):
            continue
        units = ["" if _UNITS_LABEL.fullmatch(cell) else cell.rpartition(":")[2] for cell in cells]
        stated = [*filter(None, units)]
        signals = [index for index, heading in enumerate(headings) if heading]
        if len(stated) != len(signals):
            signals = [index for index in signals if headings[index] != headings[signals[0]]]
        if len(stated) == len(signals):
            placed = dict(zip(signals, stated, strict=True))
            return [placed.get(index, "") for index in range(len(headings))]
        if len(row) == len(headings):
            return units
    return []
