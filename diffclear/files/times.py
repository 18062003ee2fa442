"""Converting a time column to seconds, from numbers, frames, dates or durations."""

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._errors import InputError, located
from .clocks import EPOCH, is_counter, is_dated, unit_in_name
from .read_options import ReadOptions
from .scales import without_units
from .tables.cells import CLOCK, DURATION, GAPS, first_filled, parse_dates, parse_durations, texts
from .tables.limits import check_table
from .tables.table import Column, DataTable
from .units import conversion, is_unit, respelt

_DAY = 86400.0
_SECOND = np.timedelta64(1, "s")


class Times(NamedTuple):
    """The times of a clock's rows, in seconds, with NaN where a row has none."""

    seconds: np.ndarray
    origin: float | None = None
    """The time of day (s) from which `seconds` count, if the clock tells it."""


class Samples(NamedTuple):
    """The times (s) of one signal, and its values."""

    times: np.ndarray
    values: np.ndarray


def time_of_day(timestamp: pd.Timestamp) -> float:
    """Return the seconds since midnight."""
    return float((timestamp - timestamp.normalize()) / _SECOND)


def times_of(table: DataTable, clock: Column, rows: np.ndarray, options: ReadOptions) -> Times:
    """Read the times of some `rows` from the column `clock`.

    With a `sample_rate`, the column counts samples. Dates and Unix times are counted from the
    earliest.
    """
    clock = without_units(clock)
    if is_dated(clock):
        return _elapsed(table, clock, rows, options.day_first)
    values = table.numbers(clock, rows)
    with located(f"column {clock.name!r}"):
        if options.sample_rate is not None:
            if not is_counter(clock) and (_unit(clock, options) or np.any(values % 1 > 0)):
                raise InputError("holds times, not a count of samples. Remove fit.sample_rate.")
            return Times(values / options.sample_rate)
        if is_counter(clock) and options.time_unit is None:
            raise InputError(
                "counts frames or rows, and not seconds. Give fit.sample_rate; or, if the whole "
                'model is written in frames, fit.time_unit = "frame".'
            )
        unit = _unit(clock, options)
        if unit is None:
            _require_seconds(pd.Series(values[:100_000]).dropna().to_numpy())
        factor = conversion(respelt(unit or "s", "s"), "s")
    origin = np.nanmin(values, initial=np.inf)
    if not EPOCH < origin * factor < np.inf:
        return Times(values * factor)
    if clock.cells.dtype.kind in "iu":  # A float cannot hold every nanosecond since 1970.
        values = clock.cells[rows]
        origin = values.min()
    return Times((values - origin) * factor, origin % (_DAY / factor) * factor)


def has_unit(clock: Column, options: ReadOptions) -> bool:
    """Tell whether the file or the user says what a clock's numbers are."""
    return is_dated(clock) or _unit(without_units(clock), options) is not None


def _unit(clock: Column, options: ReadOptions) -> str | None:
    """Return the unit of a clock, on which its heading and `time_unit` must agree."""
    written = clock.unit or unit_in_name(clock)
    stated = options.time_unit
    if not (written and stated and is_unit(respelt(written, "s"), "s")):
        return stated or written
    if not np.isclose(conversion(respelt(written, "s"), "s") / conversion(stated, "s"), 1):
        raise InputError(
            f"is in {written!r} by its heading, but fit.time_unit is {stated!r}. Correct or remove "
            "the one that is wrong."
        )
    return stated


def _require_seconds(values: np.ndarray) -> None:
    """Refuse a clock without a unit, whose `values` are unlikely to be seconds."""
    largest = values.max(initial=0)
    if largest > 1e3 * EPOCH:
        unit = next((unit for unit, most in (("ms", 1e14), ("us", 1e17)) if largest < most), "ns")
        cure = f'Give fit.time_unit, which is "{unit}" if it is a Unix time.'
        raise InputError(f"is too large to be in seconds. {cure}")
    if _are_days(values):
        problem = "looks like a spreadsheet's or MATLAB's dates."
        raise InputError(f'{problem} Give fit.time_unit: "day" or "s".')
    # No mechanism is sampled so slowly, and loggers count milliseconds in whole numbers.
    step = np.median(np.diff(values[:1000])) if len(values) > 1 else 0
    if step >= (5 if np.any(values[:1000] % 1) else 2):
        cure = 'Give fit.time_unit, such as "ms", "us" or "s".'
        raise InputError(f"has no unit, and would have {step:g} s between samples. {cure}")


def _are_days(values: np.ndarray) -> bool:
    """Tell whether the values could be recent dates, in Excel's or MATLAB's count of days."""
    if not (len(values) and (36_500 < values[0] < 60_000 or 730_000 < values[0] < 755_000)):
        return False
    return bool(np.std(values) < 0.1)


def _elapsed(table: DataTable, clock: Column, rows: np.ndarray, day_first: bool | None) -> Times:
    """Read durations as they are written, and dates or times of day from the earliest."""
    cells = clock.cells[rows]
    if cells.dtype.kind == "m" and not np.nanmin(cells) / _SECOND > EPOCH:
        return Times(cells / _SECOND)
    if cells.dtype.kind in "Mm":
        first = np.nanmin(cells)
        date = first if cells.dtype.kind == "M" else np.datetime64("1970") + first
        return Times((cells - first) / _SECOND, time_of_day(pd.to_datetime(date)))
    if isinstance(first_filled(cells), datetime.timedelta):
        return Times(pd.to_timedelta(cells, errors="coerce").total_seconds().to_numpy())
    return _from_text(table, clock, rows, day_first)


def _from_text(table: DataTable, clock: Column, rows: np.ndarray, day_first: bool | None) -> Times:
    """Read written durations, times of day or dates. The first cell tells which they are."""
    text = pd.Series(texts(clock.cells[rows]), dtype=object)
    present = ~text.isin(GAPS).to_numpy()
    if not present.any():
        return Times(np.full(len(rows), np.nan))
    opening = str(text.iloc[int(present.argmax())])
    if DURATION.fullmatch(opening):
        seconds = parse_durations(text)
        origin = 0.0
    else:
        with located(f"column {clock.name!r}"):
            stamps = parse_dates(text, day_first)
        seconds = ((stamps - stamps.min()) / _SECOND).to_numpy(float, copy=True)
        origin = time_of_day(stamps.min()) if stamps.notna().any() else 0.0
    table.refuse(
        clock,
        rows[present & np.isnan(seconds)],
        "is not a time. Write it like 2024-03-01 14:05:09.125, 00:00:01.5 or 1.5 s.",
    )
    if re.match(CLOCK, opening):  # With no date, a time of day starts again at midnight.
        steps = np.diff(seconds[present], prepend=seconds[present][0])
        seconds = seconds.copy()
        seconds[present] += _DAY * np.cumsum(steps < -_DAY / 2)
    elif DURATION.fullmatch(opening):
        return Times(seconds)
    return Times(seconds - np.nanmin(seconds), origin + np.nanmin(seconds))


def delays(origins: Sequence[float | None]) -> list[float]:
    """Return how long (s) after the earliest clock each one began.

    The `origins` are times of day (s), taken to lie within twelve hours of the first. A clock whose
    origin is None began with the earliest.
    """
    known = [origin for origin in origins if origin is not None]
    # Counting from half a day before the first keeps their order across midnight.
    lags = {origin: (origin - known[0] + _DAY / 2) % _DAY for origin in known}
    earliest = min(lags.values(), default=0.0)
    return [0.0 if origin is None else round(lags[origin] - earliest, 9) for origin in origins]


def spread_out(times: np.ndarray) -> np.ndarray:
    """Space the rows that share a tick of a coarse clock evenly up to the next tick."""
    ticks, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    gaps = np.diff(ticks)
    steps = gaps / counts[:-1]
    usual = np.median(steps[1:] if len(steps) > 1 else steps)
    # Before a pause in the recording, and at its ends, rows keep their usual spacing.
    period = np.median(gaps)
    is_pause = gaps > 2.5 * period
    spacing = np.r_[np.where(is_pause, np.minimum(usual, steps), steps), usual]
    spacing[0] = min(usual, steps[0])
    # The recording began partway through its first tick, so those rows go at that tick's end.
    ticks[0] += min(gaps[0], period) - min(counts[0] * spacing[0], period)
    places = np.arange(len(times)) - np.repeat(firsts, counts)
    return np.repeat(ticks, counts) + places * np.repeat(spacing, counts)


def merge_clocks(channels: Sequence[Samples]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Merge channels on the union of their times (s).

    Returns those times and each channel's values, which are NaN where it has no sample.
    """
    clock = channels[0].times
    if all(times is clock or np.array_equal(times, clock) for times, _ in channels):
        return clock, [values for _, values in channels]
    # Times that differ only by rounding become one.
    rounded = [np.round(times, 12) for times, _ in channels]
    clock = np.unique(np.concatenate(rounded))
    check_table(samples=len(clock), columns=len(channels), values=len(clock) * len(channels))
    columns = []
    for times, (_, values) in zip(rounded, channels, strict=True):
        present = ~pd.isna(values)
        column = np.full(len(clock), np.nan, float if values.dtype.kind in "biuf" else object)
        column[np.searchsorted(clock, times[present])] = values[present]
        columns.append(column)
    return clock, columns
