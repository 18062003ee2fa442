"""Which rows of a table to use, and when each was sampled."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._errors import InputError, located, suggest
from .._fields import Number, Pair, Part, Real, Requirement, Text
from .clocks import find_clock, seconds, spread_out
from .tables.table import Column, DataTable, texts
from .units import is_unit


class Reading(Part):
    """How to read a recording: the keys of `[fit]` that concern a file."""

    time_column: str | None = Text().field(None)
    time_unit: str | None = Text().field(None)
    sample_rate: Real | None = Number("Hz", above=0).field(None)
    time_range: Any = Pair("s").field(None)
    start: Real | None = Number("s").field(None)
    sheet: str | None = Text().field(None)

    def requirements(self) -> Iterator[Requirement]:
        ordered = self.time_range is None or self.time_range[0] < self.time_range[1]
        yield Requirement("time_range", ordered, "must be [first, last], with the earlier first.")
        known = self.time_unit is None or is_unit(self.time_unit, "s")
        yield Requirement("time_unit", known, 'must be a unit of time, such as "ms" or "frame".')


def choose_rows(
    table: DataTable,
    columns: list[Column],
    options: Reading,
    where: Mapping[str, Any],
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Those that are asked for, and their times."""
    clock = find_clock(table, options.time_column, options.sample_rate is not None, notes)
    if clock in columns:
        problem = "cannot be both a sensor and the time. Give fit.time_column or fit.sample_rate."
        raise InputError(problem, f"column {clock.name!r}")  # type: ignore
    filters = {table.column(name, "fit.where"): test for name, test in where.items()}
    first, *others = (*([clock] if clock else ()), *columns, *filters)
    for column in others:
        if len(column.cells) != len(first.cells):
            problem = (
                f"has {len(column.cells)} values, but {first.heading!r} has {len(first.cells)}."
            )
            raise InputError(f"{problem} Name columns of one length.", f"column {column.heading!r}")
    rows = np.arange(len(first.cells))
    for column, test in filters.items():
        rows = _matching(table, column, rows, test)
    if clock is None:
        times = (rows - rows[0]) / options.sample_rate
    else:
        times = seconds(table, clock, rows, options.time_unit, options.sample_rate)
        for row in rows[np.isnan(times)]:
            if not all(np.isnan(table.numbers(own, row[None])[0]) for own in columns):
                raise InputError("has no time. Fill it in or delete the row.", table.place(row))
        rows, times = rows[np.isfinite(times)], times[np.isfinite(times)]
    if options.time_range is not None and len(rows):
        (low, high), slack = options.time_range, 1e-12 * np.abs(times)
        inside = (times + slack >= low) & (times - slack <= high)
        if inside.sum() < 2:
            span = f"The times run from {times.min():g} to {times.max():g} s."
            raise InputError(f"has under two samples within fit.time_range. {span}")
        rows, times = rows[inside], times[inside]
    for index in np.flatnonzero(np.diff(times) < 0)[:1]:
        raise InputError(
            f"the time, in column {first.name!r}, goes backwards. Sort the rows by time, choose "
            "one test with fit.where, or name the right column in fit.time_column.",
            table.place(int(rows[index + 1])),
        )
    if len(rows) < 2 or times[0] == times[-1]:
        raise InputError("needs samples at two or more times. Is it the right file?")
    return rows, times


def _matching(table: DataTable, column: Column, rows: np.ndarray, test: Any) -> np.ndarray:
    """`test` is a value, a list of them, or a table with `min`, `max` or both."""
    choices = test if isinstance(test, list | tuple) else [test]
    with located(f"fit.where.{column.name}"):
        if isinstance(test, Mapping):
            for key in test.keys() - {"min", "max"}:
                raise InputError(f"unknown key. {suggest(key, ['min', 'max'])}", key)
            low, high = (Number().convert(test[k]) if k in test else None for k in ("min", "max"))
            values = table.numbers(column, rows)
            found = (values >= (values if low is None else low)) & (
                values <= (values if high is None else high)
            )
        elif any(isinstance(choice, str | bool) for choice in choices):
            words = [str(choice).casefold() for choice in choices]
            found = texts(column.cells[rows]).str.casefold().isin(words).to_numpy(bool)
        else:
            found = np.isin(table.numbers(column, rows), [*map(Number().convert, choices)])
        if not found.any():
            seen = ", ".join(texts(column.cells[rows]).unique()[:8])
            raise InputError(f"no row has {test!r}. The column holds {seen:.200}.")
    return rows[found]


def distinct(times: np.ndarray, values: np.ndarray, notes: list[str]) -> tuple[np.ndarray, Any]:
    """The times, spread out if a coarse clock repeats them, and which rows are not mere copies."""
    repeats, earlier, later = np.diff(times) == 0, values[:, :-1], values[:, 1:]
    clashes = repeats & (np.abs(later - earlier) > 0).any(axis=0)
    if clashes.mean() > 0.05 or (clashes.any() and repeats.mean() > 0.2):
        notes.append(
            f"{repeats.mean():.0%} of the times repeat, and were spread between the ticks."
        )
        return spread_out(times), slice(None)
    copies = repeats & ((earlier == later) | (np.isnan(earlier) & np.isnan(later))).all(axis=0)
    if copies.any():
        notes.append(
            f"Rows that only repeat the one before were dropped: {copies.sum():,} of them."
        )
    return times, np.r_[True, ~copies]
