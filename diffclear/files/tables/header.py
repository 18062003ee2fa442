"""Finding the header of a table in its first rows, among titles and settings."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._errors import InputError
from ..units import is_unit
from .cells import Row, count_values, first_filled, is_gap, is_remark, is_value, is_word, texts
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
    block = max(blocks, key=len)
    # A much shorter block above the longest is taken for settings.
    begins = next(other[0] for other in blocks if 10 * len(other) >= len(block))

    last_sample = blocks[-1][-1]
    place = _by_names(rows[:last_sample], wanted, begins)
    if place is not None:
        block = next(block for block in blocks if block[-1] > place)
        begins = place + 1
    lead = min(_first_value(rows[index]) for index in block[-2:])
    first = _first_sample(rows, begins, lead)

    if place is None:
        place = _by_shape(rows, first)
    if place is None:
        count = max(width(rows[index]) for index in block)
        return Header(first, lead, [str(index + 1) for index in range(count)])

    headings = texts(rows[place])
    above = texts(rows[place - 1]) if place else []
    units = _units(rows[place + 1 : first], headings, beneath=True)
    if not units:
        units = _labelled_units(rows[:place], headings)
    if not units and not count_values(above):
        units = _units([above], headings, beneath=False)
    return Header(first, lead, headings, units, _captions(above, len(headings)))


def _first_value(row: Row) -> int:
    return [is_value(cell) for cell in row].index(True)


def _first_sample(rows: Sequence[Row], begins: int, lead: int) -> int:
    """Find the first sample at or after the row `begins`, by a value in the column `lead`."""
    first = next(i for i in range(begins, len(rows)) if count_values(rows[i][lead : lead + 1]))
    # A sample whose first cell is bad must be refused, and not taken for a setting.
    while first > begins and count_values(rows[first - 1]) >= max(count_values(rows[first]) - 1, 1):
        first -= 1
    return first


def _captions(above: Sequence[str], count: int) -> list[str]:
    """Carry each text of the row `above` to its right, over at least `count` columns."""
    captions = []
    latest = ""
    for cell in [*above, *[""] * count]:
        latest = cell or latest
        captions.append(latest)
    return captions


def _sample_blocks(rows: Sequence[Row]) -> list[list[int]]:
    """List the indices in each block of rows that look like samples. Remarks do not break one."""
    filled = [i for i, row in enumerate(rows) if not (all(map(is_gap, row)) or is_remark(row))]
    most_values = max((count_values(rows[index]) for index in filled), default=0)
    if most_values == 0:
        problem = f"has no rows of numbers in its first {HEAD_ROWS} lines."
        raise InputError(f"{problem} Is it the right file?")

    def is_sample(index: int) -> bool:
        # One value after a word is a setting, unless no row has more.
        cells = [cell for cell in rows[index] if not is_gap(cell)]
        return is_value(cells[0]) or count_values(cells) >= min(2, most_values)

    runs = itertools.groupby(filled, is_sample)
    return [list(block) for are_samples, block in runs if are_samples]


def _by_names(rows: Sequence[Row], wanted: Collection[str], begins: int) -> int | None:
    """Find the row that names the most `wanted` columns, if possible above the row `begins`."""
    counts = [_count_names(row, wanted) for row in rows]
    most = max(counts, default=0)
    if most == 0:
        return None
    best = [index for index, count in enumerate(counts) if count == most]
    nearest = max((index for index in best if index < begins), default=best[0])
    # A header that is repeated among the samples counts from where it first stands.
    return next(index for index in best if rows[index] == rows[nearest])


def _count_names(row: Row, wanted: Collection[str]) -> int:
    """Count the `wanted` columns that a row names."""
    if not wanted or is_value(first_filled(row)):
        return 0
    cells = texts(row)
    names = set(cells)
    for word in filter(is_word, cells):
        names.add(normalised_name(word))
        names.add(normalised_name(Column.under(word, ()).name))
    return len(names & {normalised_name(name) for name in wanted})


def _by_shape(rows: Sequence[Row], first: int) -> int | None:
    """Find the header by its width, among the last rows above the `first` sample."""
    nearest = [index for index in reversed(range(first)) if width(rows[index])][:4]
    if len(nearest) >= 2:
        last, before = nearest[:2]
        if width(rows[before]) >= max(width(rows[last]), 2):
            units = _units([rows[last]], texts(rows[before]), beneath=True)
            if units and "t" not in units:  # That is the time's heading, and not a tonne.
                return before

    # Remarks may stand between the header and the numbers, so a row of full width comes first.
    full_width = max(width(row) for row in rows[first : first + 20])
    for index in nearest:
        if width(rows[index]) >= full_width:
            return index
    for index in nearest:
        filled = sum(1 for text in texts(rows[index]) if text)
        if filled >= min(2, count_values(rows[first])):
            return index
    return None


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
    """Strip a unit of the brackets round it, and of a comment mark before it."""
    if cell.strip() == "%":  # Alone it is a unit, and not a comment mark.
        return "%"
    cell = cell.strip("#%: ")
    is_bracketed = re.fullmatch(r"\[.*\]|\((?:[^()]|\([^()]*\))*\)", cell)
    return cell[1:-1].strip() if is_bracketed else cell


def _labelled_units(rows: Sequence[Row], headings: Sequence[str]) -> list[str]:
    """Return the units in a setting such as `Vertical Units,V,A`, which may omit the time's."""
    for row in map(texts, reversed(rows)):
        cells = [_unbracketed(cell) for cell in row]
        if not (row and _UNITS_LABEL.fullmatch(cells[0])):
            continue
        units = ["" if _UNITS_LABEL.fullmatch(cell) else cell.rpartition(":")[2] for cell in cells]
        stated = [unit for unit in units if unit]
        signals = [index for index, heading in enumerate(headings) if heading]
        if len(stated) != len(signals):  # Leave out the time, which may recur for each channel.
            signals = [index for index in signals if headings[index] != headings[signals[0]]]
        if len(stated) == len(signals):
            placed = dict(zip(signals, stated, strict=True))
            return [placed.get(index, "") for index in range(len(headings))]
        if len(row) == len(headings):
            return units
    return []
