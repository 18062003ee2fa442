"""Choosing the rows of a table to use, and giving each its time."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .._errors import InputError, located, refuse_unknown
from .._fields import Number
from .clocks import is_counter
from .read_options import ReadOptions
from .tables.cells import texts
from .tables.table import Column, DataTable, Waveform
from .times import Times, has_unit, spread_out, time_of_day, times_of

Clock = Column | Waveform | None
"""The source of a signal's times: a column, a waveform's timing, or None for the sample rate."""


def timed_rows(
    table: DataTable,
    clock: Clock,
    signals: Sequence[Column],
    options: ReadOptions,
    notes: list[str],
) -> tuple[np.ndarray, Times]:
    """Return the indices of the rows that `where` keeps, and their times.

    The `signals` all share the `clock`. A row without a time is dropped if they are all empty in
    it, and refused otherwise.
    """
    tests = {table.column(name, "fit.where"): test for name, test in (options.where or {}).items()}
    first, *others = (*([clock] if isinstance(clock, Column) else ()), *signals, *tests)
    for column in others:
        if len(column.cells) != len(first.cells):
            problem = (
                f"has {len(column.cells)} values, but {first.heading!r} has {len(first.cells)}."
            )
            raise InputError(f"{problem} Name columns of one length.", f"column {column.heading!r}")
    rows = np.arange(len(first.cells))
    for column, test in tests.items():
        rows = _matching(table, column, rows, test)
    for signal in signals:
        _require_one_joint(table, signal, rows)
    if isinstance(clock, Waveform):
        return rows, Times(clock.times[rows], clock.origin and time_of_day(clock.origin))
    if clock is None:
        assert options.sample_rate is not None
        steps = np.diff(table.lines if table.lines is not None else rows[:0])
        for row in np.flatnonzero(steps > steps.min(initial=2**30))[:1]:
            notes.append(f"Lines with no numbers, as after {table.place(row)}, were given no time.")
        return rows, Times((rows - rows[:1]) / options.sample_rate)
    if not (options.time_column or is_counter(clock)):
        options = dataclasses.replace(options, sample_rate=None)
    seconds, origin = times_of(table, clock, rows, options)
    if not (has_unit(clock, options) or options.sample_rate or np.any(seconds[:1000] % 1 > 0)):
        notes.append(f"The time {clock.name!r} has no unit, and was taken to be in seconds.")
    untimed = np.isnan(seconds)
    if not untimed.any():
        return rows, Times(seconds, origin)
    for signal in signals:
        for row in rows[untimed][~np.isnan(table.numbers(signal, rows[untimed]))][:1]:
            raise InputError("has no time. Fill it in or delete the row.", table.place(row))
    return rows[~untimed], Times(seconds[~untimed], origin)


def _require_one_joint(table: DataTable, column: Column, rows: np.ndarray) -> None:
    """Refuse a place in a list of joints' values, if it changes its joint within `rows`."""
    if column.joints is None:
        return
    rows = rows[column.joints[rows] != ""]
    for row in rows[column.joints[rows] != column.joints[rows[:1]]][:1]:
        first, other = (str(column.joints[index]) for index in (rows[0], row))
        raise InputError(
            f"holds the joint {other!r} here, and {first!r} before. Ask for the joint by its name, "
            f'as in column = "{first}.position".',
            f"{table.place(row)}, column {column.name!r}",
        )


def require_same_rate(
    table: DataTable,
    clock: Column | Waveform,
    rows: np.ndarray,
    counted: Times,
    options: ReadOptions,
) -> None:
    """Refuse a `sample_rate`, which gave the times `counted`, if the file's own clock denies it."""
    if isinstance(clock, Waveform):
        own = clock.times[rows]
    elif len(clock.cells) <= rows.max(initial=0):
        return
    elif has_unit(clock, options) or np.any(table.numbers(clock, rows) % 1 > 0):
        own = times_of(table, clock, rows, dataclasses.replace(options, sample_rate=None)).seconds
    else:
        return  # Whole numbers with no unit may count anything.
    present = ~np.isnan(own)
    own, stated = own[present], counted.seconds[present]
    ticks = np.diff(np.unique(own))
    # A clock may be coarse, and its step may be written to only three digits.
    if len(ticks) and np.ptp(own - stated) > 1.5 * np.median(ticks) + 0.005 * np.ptp(stated):
        rate = np.ptp(stated) * (options.sample_rate or 0) / np.ptp(own)
        raise InputError(
            f"has times of its own, at {rate:.4g} Hz on average, which do not keep to "
            "fit.sample_rate. Remove that, or ignore the file's times with fit.time_column = false."
        )


def in_range(
    table: DataTable, clock: Clock, rows: np.ndarray, times: np.ndarray, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the `rows` whose `times` (s) are within `time_range`, and check that those ascend."""
    if options.time_range is not None and len(rows):
        (low, high), slack = options.time_range, 1e-12 * np.abs(times)
        inside = (times + slack >= low) & (times - slack <= high)
        if inside.sum() < 2:
            span = f"The times run from {times.min():g} to {times.max():g} s."
            raise InputError(f"has under two samples within fit.time_range. {span}")
        rows, times = rows[inside], times[inside]
    for index in np.flatnonzero(times[1:] < times[:-1])[:1]:
        named = f", in column {clock.name!r}," if isinstance(clock, Column) else ""
        cure = (
            "Sort the rows by time, choose one test with fit.where, or name the right column in "
            "fit.time_column."
        )
        if table.find("episode_index"):
            cure = "Choose one episode, with fit.where = { episode_index = 0 }."
        raise InputError(
            f"the time{named} goes backwards. {cure}",
            table.place(int(rows[index + 1])),
        )
    if len(rows) < 2 or times[0] == times[-1]:
        raise InputError("needs samples at two or more times. Is it the right file?")
    return rows, times


def _matching(table: DataTable, column: Column, rows: np.ndarray, test: object) -> np.ndarray:
    """Keep the `rows` in which `column` passes a `test` of the `where` option.

    The test is a value, a list of values, or a table with `min`, `max` or both.
    """
    choices = test if isinstance(test, list | tuple) else [test]
    with located(f"fit.where.{column.name}"):
        if isinstance(test, Mapping):
            refuse_unknown(test, ("min", "max"))
            low, high = (
                Number().convert(test[key]) if key in test else None for key in ("min", "max")
            )
            values = table.numbers(column, rows)
            matches = (values >= (values if low is None else low)) & (
                values <= (values if high is None else high)
            )
        elif any(isinstance(choice, str | bool) for choice in choices):
            words = [str(choice).casefold() for choice in choices]
            matches = np.isin([text.casefold() for text in texts(column.cells[rows])], words)
        else:
            values = table.numbers(column, rows)
            matches = np.isin(values, [float(Number().convert(choice)) for choice in choices])
        if not matches.any():
            seen = ", ".join(texts(pd.unique(column.cells[rows])[:8]))
            raise InputError(f"no row has {test!r}. The column holds {seen:.200}.")
    return rows[matches]


def resolve_repeats(
    times: np.ndarray, values: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Resolve repeated `times` (s), and return them with the `values`, of shape (signals, rows).

    If many rows share a time but differ in their values, the clock is coarse, and they are spread
    between its ticks. Otherwise the rows that only copy the one before are dropped.
    """
    repeats, earlier, later = times[1:] == times[:-1], values[:, :-1], values[:, 1:]
    if not repeats.any():
        return times, values
    clashes = repeats & (np.abs(later - earlier) > 0).any(axis=0)
    if clashes.mean() > 0.05 or (clashes.any() and repeats.mean() > 0.2):
        notes.append(
            f"{repeats.mean():.0%} of the times repeat, and were spread between the ticks."
        )
        return spread_out(times), values
    copies = repeats & ((earlier == later) | (np.isnan(earlier) & np.isnan(later))).all(axis=0)
    if copies.any():
        notes.append(
            f"Rows that only repeat the one before were dropped: {copies.sum():,} of them."
        )
    kept = np.r_[True, ~copies]
    return times[kept], values[:, kept]
