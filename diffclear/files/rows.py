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
    time_columns = [clock] if isinstance(clock, Column) else []
    rows = np.arange(_common_length([*time_columns, *signals, *tests]))
    for column, test in tests.items():
        rows = _matching(table, column, rows, test)
    for signal in signals:
        _require_one_joint(table, signal, rows)

    if isinstance(clock, Waveform):
        origin = None if clock.origin is None else time_of_day(clock.origin)
        return rows, Times(clock.times[rows], origin)
    if clock is None:
        assert options.sample_rate is not None
        _note_skipped_lines(table, notes)
        return rows, Times((rows - rows[:1]) / options.sample_rate)
    times = _column_times(table, clock, rows, options, notes)
    return _without_untimed(table, signals, rows, times)


def _common_length(columns: Sequence[Column]) -> int:
    first, *others = columns
    for column in others:
        if len(column.cells) != len(first.cells):
            raise InputError(
                f"has {len(column.cells)} values, but {first.heading!r} has {len(first.cells)}. "
                "Name columns of one length.",
                f"column {column.heading!r}",
            )
    return len(first.cells)


def _note_skipped_lines(table: DataTable, notes: list[str]) -> None:
    """Note any lines between the samples, which counting the rows takes to last no time."""
    if table.lines is None or len(table.lines) < 2:
        return
    steps = np.diff(table.lines)
    skips = np.flatnonzero(steps > steps.min())
    if len(skips):
        place = table.place(skips[0])
        notes.append(f"Lines with no numbers, as after {place}, were given no time.")


def _column_times(
    table: DataTable, clock: Column, rows: np.ndarray, options: ReadOptions, notes: list[str]
) -> Times:
    if not (options.time_column or is_counter(clock)):
        # The column holds times, so a sample rate can only be giving the length of a frame.
        options = dataclasses.replace(options, sample_rate=None)
    times = times_of(table, clock, rows, options)
    is_known = has_unit(clock, options) or options.sample_rate
    if not (is_known or np.any(times.seconds[:1000] % 1 > 0)):
        notes.append(f"The time {clock.name!r} has no unit, and was taken to be in seconds.")
    return times


def _without_untimed(
    table: DataTable, signals: Sequence[Column], rows: np.ndarray, times: Times
) -> tuple[np.ndarray, Times]:
    """Drop the rows that have no time, and refuse any of them in which a signal has a value."""
    untimed = np.isnan(times.seconds)
    if not untimed.any():
        return rows, times
    dropped = rows[untimed]
    for signal in signals:
        filled = dropped[~np.isnan(table.numbers(signal, dropped))]
        if len(filled):
            raise InputError("has no time. Fill it in or delete the row.", table.place(filled[0]))
    return rows[~untimed], Times(times.seconds[~untimed], times.origin)


def _require_one_joint(table: DataTable, column: Column, rows: np.ndarray) -> None:
    """Refuse a place in a list of joints' values, if it changes its joint within `rows`."""
    if column.joints is None:
        return
    rows = rows[column.joints[rows] != ""]
    changed = rows[column.joints[rows] != column.joints[rows[:1]]]
    if len(changed):
        row = changed[0]
        first = str(column.joints[rows[0]])
        other = str(column.joints[row])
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
    own = own[present]
    stated = counted.seconds[present]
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
        low, high = options.time_range
        slack = 1e-12 * np.abs(times)  # A sample at either end is kept, however it was rounded.
        inside = (times + slack >= low) & (times - slack <= high)
        if inside.sum() < 2:
            span = f"The times run from {times.min():g} to {times.max():g} s."
            raise InputError(f"has under two samples within fit.time_range. {span}")
        rows = rows[inside]
        times = times[inside]
    _require_ascending(table, clock, rows, times)
    if len(rows) < 2 or times[0] == times[-1]:
        raise InputError("needs samples at two or more times. Is it the right file?")
    return rows, times


def _require_ascending(table: DataTable, clock: Clock, rows: np.ndarray, times: np.ndarray) -> None:
    backward = rows[1:][times[1:] < times[:-1]]
    if len(backward) == 0:
        return
    named = f", in column {clock.name!r}," if isinstance(clock, Column) else ""
    if table.find("episode_index"):
        cure = "Choose one episode, with fit.where = { episode_index = 0 }."
    else:
        cure = (
            "Sort the rows by time, choose one test with fit.where, or name the right column in "
            "fit.time_column."
        )
    raise InputError(f"the time{named} goes backwards. {cure}", table.place(int(backward[0])))


def _matching(table: DataTable, column: Column, rows: np.ndarray, test: object) -> np.ndarray:
    """Keep the `rows` in which `column` passes a `test` of the `where` option.

    The test is a value, a list of values, or a table with `min`, `max` or both.
    """
    choices = test if isinstance(test, list | tuple) else [test]
    with located(f"fit.where.{column.name}"):
        if isinstance(test, Mapping):
            refuse_unknown(test, ("min", "max"))
            low = Number().convert(test["min"]) if "min" in test else -np.inf
            high = Number().convert(test["max"]) if "max" in test else np.inf
            values = table.numbers(column, rows)
            matches = (values >= low) & (values <= high)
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
    repeats = times[1:] == times[:-1]
    if not repeats.any():
        return times, values
    earlier = values[:, :-1]
    later = values[:, 1:]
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
