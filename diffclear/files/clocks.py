"""The time of each row: from seconds, frames, dates or a sample rate."""

import re
import warnings

import numpy as np
import pandas as pd

from .._errors import InputError, located
from .tables.cells import CLOCK, MOMENT, is_missing
from .tables.table import Column, DataTable, plain, texts
from .units import conversion, is_unit, respelt

_NAMES = ("time", "t", "timestamp", "time stamp", "datetime", "date time", "zeit")
_NAMES += ("elapsed time", "elapsed")
_COUNTERS = ("frame", "frames", "frame number", "sample", "samples", "sample number", "index", "")
_COUNTERS += ("scan", "no", "no.", "nr", "n", "row")
_UNITS = {"millis": "ms", "micros": "us", "msec": "ms", "usec": "us", "secs": "s"}
_UNITS |= {
    own: own for own in ("s", "sec", "seconds", "milliseconds", "ms", "us", "μs", "ns", "min")
}
_SUFFIXED = re.compile(rf"(?:(?:{'|'.join(_NAMES)}) ?|(?=\w{{6}}))({'|'.join(_UNITS)})")
_EPOCH = 1e8
"""Seconds beyond this count from some distant date, and not from the start of a test."""
_DAY = 86400.0


def find_clock(
    table: DataTable, name: str | None, has_rate: bool, notes: list[str]
) -> Column | None:
    """With a sample rate, only a counter of frames is wanted."""
    if name is not None:
        return table.column(name, "fit.time_column")
    counters = [column for column in table.columns if _counts(column) and column.name]
    if has_rate:
        return next(iter(counters), None)
    for word in _NAMES:
        found = table.find(word)
        if found and (found.name != "T" or is_unit(found.unit or "s", "s")):  # Or a torque.
            return found
    timed = [c for c in table.columns if _SUFFIXED.fullmatch(plain(c.name)) or _is_dated(c)]
    timed = timed or [c for c in table.columns if c.unit and is_unit(c.unit, "s")]
    if len(timed) > 1:
        both = " or ".join(repr(column.heading) for column in timed[:2])
        raise InputError(f"the time could be {both}. Name it in fit.time_column.")
    clock = (*timed, *counters, *table.columns)[0]
    if not (timed or counters):
        notes.append(f"No column is named as the time, so the first, {clock.heading!r}, was taken.")
    return clock


def _counts(column: Column) -> bool:
    return plain(column.name) in _COUNTERS if column.unit is None else column.unit in _COUNTERS[:5]


def _is_dated(column: Column) -> bool:
    if column.cells.dtype.kind in "biuf":
        return False
    first = next((cell for cell in column.cells[:100] if not is_missing(cell)), "")
    return column.cells.dtype.kind in "Mm" or bool(MOMENT.fullmatch(str(first).strip()))


def seconds(
    table: DataTable, clock: Column, rows: np.ndarray, unit: str | None, rate: float | None
) -> np.ndarray:
    """`unit` is that of a column whose heading gives none."""
    if _is_dated(clock):
        return _elapsed(table, clock, rows)
    values = table.numbers(clock, rows)
    suffix = _SUFFIXED.fullmatch(plain(clock.name))
    own = clock.unit or (suffix and _UNITS[suffix[1]]) or unit
    with located(f"column {clock.name!r}"):
        if rate is not None:
            if not _counts(clock) and (own or np.any(values % 1 > 0)):
                raise InputError("holds times, not a count of samples. Remove fit.sample_rate.")
            return values / rate
        if _counts(clock) and unit is None:
            raise InputError(
                "counts frames or rows, and not seconds. Give fit.sample_rate; or, if the whole "
                'model is written in frames, fit.time_unit = "frame".'
            )
        if own is None and np.nanmax(values, initial=0) > 1e3 * _EPOCH:
            raise InputError('is too large to be in seconds. Give fit.time_unit, such as "ms".')
        if own is None and 36_500 < np.nanmedian(values) < 60_000 and np.nanstd(values) < 0.1:
            raise InputError('looks like a spreadsheet\'s dates. Give fit.time_unit: "day" or "s".')
        factor = conversion(respelt(own or "s", "s"), "s")
    origin = np.nanmin(values, initial=np.inf)
    return (values - (origin if _EPOCH < origin * factor < np.inf else 0.0)) * factor


def _elapsed(table: DataTable, clock: Column, rows: np.ndarray) -> np.ndarray:
    """From the earliest of some dates or times of day."""
    cells = clock.cells[rows]
    if cells.dtype.kind in "Mm":
        return (cells - np.nanmin(cells)) / np.timedelta64(1, "s")
    text = texts(cells).str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    present = (text != "").to_numpy(bool)
    if text[present].str.fullmatch(CLOCK).all():
        durations = pd.to_timedelta(
            text.mask(text.str.count(":") == 1, "0:" + text), errors="coerce"
        )
        values = durations.dt.total_seconds().to_numpy()
        readings = [values + _DAY * np.cumsum(np.diff(values, prepend=values[:1]) < -_DAY / 2)]
    else:
        readings = [_dates(text, format="ISO8601")]
        if np.isnan(readings[0][present]).any():
            readings = [_dates(text, format="mixed", dayfirst=first) for first in (True, False)]
    table.refuse(
        clock,
        rows[present & np.isnan(readings[0])],
        "is not a date and time. Write it like 2024-03-01 14:05:09.125.",
    )
    # Day and month matter only across midnight, and there the shorter reading is the true one.
    readings = [own - np.nanmin(own) for own in readings]
    return min(readings, key=np.nanmax)


def _dates(text: pd.Series, **options: object) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        moments = pd.to_datetime(text, errors="coerce", utc=True, **options)  # type: ignore
    return (moments - moments.min()).dt.total_seconds().to_numpy(float)


def spread_out(times: np.ndarray) -> np.ndarray:
    """Rows that share a tick of a coarse clock, spaced evenly up to the next tick."""
    ticks, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    gaps = np.diff(ticks)
    own = gaps / counts[:-1]
    usual = np.median(own[1:] if len(own) > 1 else own)
    # Before a pause in the recording, and at its ends, rows keep their usual spacing.
    spacing = np.r_[np.where(gaps > 2.5 * np.median(gaps), np.minimum(usual, own), own), usual]
    spacing[0] = min(usual, own[0])
    ticks[0] += min(gaps[0], np.median(gaps)) - min(counts[0] * spacing[0], np.median(gaps))
    places = np.arange(len(times)) - np.repeat(firsts, counts)
    return np.repeat(ticks, counts) + places * np.repeat(spacing, counts)
