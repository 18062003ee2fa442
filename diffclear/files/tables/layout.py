"""Finding the header on a page of cells, among its titles and settings."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._errors import InputError
from ..units import is_unit
from .cells import Row, count_values, is_bare, is_missing, is_remark, is_value, width, words
from .table import Column, plain

HEAD = 1000
"""How many rows are searched for the start of the samples."""

_UNITS_LABEL = re.compile(r"(?:vertical )?units?|einheit(?:en)?|unités?", re.IGNORECASE)


class Header(NamedTuple):
    first: int
    """The index of the first row of samples."""
    headings: list[str]
    """Empty if there are none."""
    units: list[str]
    captions: list[str]
    """For each heading, the nearest text in the row above that begins over it or to its left."""


def find_header(rows: Sequence[Row], wanted: Collection[str] = ()) -> Header:
    """Titles and settings may hold numbers too, so the `wanted` columns are the best guide."""
    runs = _runs(rows)
    place, first = _by_names(rows, runs, wanted) or _by_shape(rows, runs)
    if place is None:
        return Header(first, [], [], [])
    headings, above = words(rows[place]), words(rows[place - 1]) if place else []
    units = (
        _units(rows[place + 1 : first], headings, beneath=True)
        or _labelled_units(rows[:place], headings)
        or _units([above], headings, beneath=False)
    )
    padded = [*above, *[""] * len(headings)]
    captions = itertools.accumulate(padded, lambda left, own: str(own or left))
    return Header(first, headings, units, list(captions))


def _runs(rows: Sequence[Row]) -> list[list[int]]:
    """The indices in each stretch of rows that look like samples. Remarks do not break one."""
    filled = [i for i, row in enumerate(rows) if not (all(map(is_missing, row)) or is_remark(row))]
    counts = {index: count_values(rows[index]) for index in filled}
    least = min(2, max(counts.values(), default=0))
    if least == 0:
        raise InputError(f"has no rows of numbers in its first {HEAD} lines. Is it the right file?")

    def is_sample(index: int) -> bool:
        leads = is_value(next(cell for cell in rows[index] if not is_missing(cell)))
        return counts[index] >= least or (leads and len(rows[index]) > 1) or is_bare(rows[index])

    return [list(run) for good, run in itertools.groupby(filled, is_sample) if good]


def _first_after(rows: Sequence[Row], runs: list[list[int]], place: int, run: list[int]) -> int:
    """The first row after `place` that has a value where those of the `run` begin."""
    lead = min(next(i for i, cell in enumerate(rows[row]) if is_value(cell)) for row in run[-2:])
    later = (index for own in runs for index in own if index > place)
    return next(index for index in later if count_values(rows[index][lead : lead + 1]))


def _by_names(
    rows: Sequence[Row], runs: list[list[int]], wanted: Collection[str]
) -> tuple[int, int] | None:
    """The row that names the most of the `wanted` columns, and the first sample after it."""

    def run_after(index: int) -> list[int]:
        return next((own for run in runs if (own := [i for i in run if i > index])), [])

    counts = [_count_names(row, wanted) for row in rows[: runs[-1][-1]]]
    named = [index for index, count in enumerate(counts) if count and count == max(counts)]
    if not named:
        return None
    best = max(reversed(named), key=lambda index: len(run_after(index)))
    place = next(index for index in named if rows[index] == rows[best])
    first = _first_after(rows, runs, place, run_after(best))
    # A sample whose first cell is bad must be refused, and not taken for a setting.
    while first - 1 > place and count_values(rows[first - 1]) >= max(
        count_values(rows[first]) - 1, 1
    ):
        first -= 1
    return place, first


def _count_names(row: Row, wanted: Collection[str]) -> int:
    if not wanted or is_value(next((cell for cell in row if not is_missing(cell)), None)):
        return 0
    headings = [word for word in words(row) if word and not is_value(word)]
    known = {plain(own) for word in headings for own in (word, Column.under(word, ()).name)}
    return len({*map(plain, wanted)} & (known | {*words(row)}))


def _by_shape(rows: Sequence[Row], runs: list[list[int]]) -> tuple[int | None, int]:
    """The row that is as wide as the first long run of samples, and that run's first."""
    longest = max(runs, key=len)
    begins = next(run for run in runs if 10 * len(run) >= len(longest))[0]
    first = _first_after(rows, runs, begins - 1, longest)
    above = {index: own for index, own in enumerate(map(words, rows[:first])) if any(own)}
    places = list(above)[-4:]
    if len(places) > 1 and width(above[places[-2]]) >= max(width(above[places[-1]]), 2):
        units = _units([above[places[-1]]], above[places[-2]], beneath=True)
        if units and "t" not in units:
            return places[-2], first
    # Remarks may stand between the header and the numbers.
    needed = min(2, count_values(rows[first]))
    wide = max(width(row) for row in rows[first : first + 20])
    for enough in (lambda row: width(row) >= wide, lambda row: sum(map(bool, row)) >= needed):
        for place in reversed(places):
            if enough(above[place]):
                return place, first
    return None, first


def _units(rows: Sequence[Row], headings: list[str], *, beneath: bool) -> list[str]:
    """The first of these rows that gives the headings' units, if any does.

    A row `beneath` the headings may have mostly labels that are not units, such as "flag".
    """
    for row in map(words, rows):
        bare = [_unbracketed(cell) for cell in row]
        bare = ["" if _UNITS_LABEL.fullmatch(cell) else cell for cell in bare]
        given = [cell for cell in bare if cell and not is_value(cell)]
        known = [cell for cell in given if is_unit(cell) or is_unit(cell.lower())]
        bracketed = all(cell[0] in "([" for cell in row if cell)
        aligned = min(2, len(headings)) <= len(row) and width(row) <= len(headings)
        terse = all(" " not in cell for cell in given if cell not in known)
        telling = any(is_unit(cell, "s") or (terse and len(cell) > 1) for cell in known)
        if (
            given
            and aligned
            and (bracketed or 2 * len(known) >= len(given) or (beneath and telling))
        ):
            return bare
    return []


def _unbracketed(cell: str) -> str:
    cell = cell.strip("#%: ")
    return cell[1:-1].strip() if re.fullmatch(r"\[.*\]|\((?:[^()]|\([^()]*\))*\)", cell) else cell


def _labelled_units(rows: Sequence[Row], headings: list[str]) -> list[str]:
    """From a setting such as an oscilloscope's `Vertical Units,V,A`, which omits the time."""
    for row in map(words, reversed(rows)):
        labels = [bool(_UNITS_LABEL.fullmatch(cell.strip("#%: "))) for cell in row]
        if not (row and labels[0]):
            continue
        units = [
            "" if label else own.rpartition(":")[2] for label, own in zip(labels, row, strict=True)
        ]
        units, signals = [*map(_unbracketed, units)], [i for i, own in enumerate(headings) if own]
        given = [unit for unit in units if unit]
        if len(given) != len(signals):
            signals = [i for i in signals[1:] if plain(headings[i]) != plain(headings[signals[0]])]
        if len(given) == len(signals):
            placed = dict(zip(signals, given, strict=True))
            return [placed.get(index, "") for index in range(len(headings))]
        if len(row) == len(headings):
            return units
    return []
