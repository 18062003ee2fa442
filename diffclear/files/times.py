"""The time of each row in seconds: from numbers, frames, dates or durations."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._errors import InputError, located
from .clocks import EPOCH, is_counter, is_dated, unit_in_name
from .tables.cells import CLOCK, DURATION, MISSING
from .tables.moments import parse_dates, parse_durations
from .tables.numerals import texts
from .tables.table import Column, DataTable
from .units import conversion, respelt

_DAY = 86400.0
_SECOND = np.timedelta64(1, "s")


class Times(NamedTuple):
    seconds: np.ndarray
    origin: float | None = None
    """The time of day (s) from which they count, if the clock tells it."""


def time_of_day(moment: pd.Timestamp) -> float:
    return float((moment - moment.normalize()) / _SECOND)


def times_of(
    table: DataTable, clock: Column, rows: np.ndarray, unit: str | None, rate: float | None
) -> Times:
    """`unit` is that of a column whose heading gives none, and `rate` (Hz) that of a counter."""
    clock = clock.without_units()
    if is_dated(clock):
        return _elapsed(table, clock, rows)
    values = table.numbers(clock, rows)
    own = clock.unit or unit_in_name(clock) or unit
    with located(f"column {clock.name!r}"):
        if rate is not None:
            if not is_counter(clock) and (own or np.any(values % 1 > 0)):
                raise InputError("holds times, not a count of samples. Remove fit.sample_rate.")
            return Times(values / rate)
        if is_counter(clock) and unit is None:
            raise InputError(
                "counts frames or rows, and not seconds. Give fit.sample_rate; or, if the whole "
                'model is written in frames, fit.time_unit = "frame".'
            )
        if own is None and np.nanmax(values, initial=0) > 1e3 * EPOCH:
            raise InputError('is too large to be in seconds. Give fit.time_unit, such as "ms".')
        if own is None and _are_days(values[~np.isnan(values)]):
            problem = "looks like a spreadsheet's or MATLAB's dates."
            raise InputError(f'{problem} Give fit.time_unit: "day" or "s".')
        factor = conversion(respelt(own or "s", "s"), "s")
    origin = np.nanmin(values, initial=np.inf)
    if EPOCH < origin * factor < np.inf:
        return Times((values - origin) * factor, origin % (_DAY / factor) * factor)
    return Times(values * factor)


def _are_days(values: np.ndarray) -> bool:
    """Whether they could count days to a date of this century, from 1900 or from the year 0."""
    if not (len(values) and (36_500 < values[0] < 60_000 or 730_000 < values[0] < 755_000)):
        return False
    return bool(np.std(values) < 0.1)


def _elapsed(table: DataTable, clock: Column, rows: np.ndarray) -> Times:
    """Durations as they are written; dates and times of day from the earliest."""
    cells = clock.cells[rows]
    if cells.dtype.kind in "Mm":
        first = np.nanmin(cells)
        origin = time_of_day(pd.to_datetime(first)) if cells.dtype.kind == "M" else first / _SECOND
        return Times((cells - first) / _SECOND, origin)
    text = texts(cells)
    present = ~text.isin(MISSING | {"NaT", "NaN", "NA"}).to_numpy()
    if not present.any():
        return Times(np.full(len(rows), np.nan))
    opening = str(text.iloc[int(present.argmax())])
    if DURATION.fullmatch(opening):
        seconds, origin = parse_durations(text), 0.0
    else:
        moments = parse_dates(text)
        seconds = ((moments - moments.min()) / _SECOND).to_numpy(float, copy=True)
        origin = time_of_day(moments.min()) if moments.notna().any() else 0.0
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
    """How long after the earliest each clock began. One with no origin began with it."""
    known = [own for own in origins if own is not None]
    after = [(own - known[0] + _DAY / 2) % _DAY if own is not None else None for own in origins]
    earliest = min((own for own in after if own is not None), default=0.0)
    return [0.0 if own is None else round(own - earliest, 9) for own in after]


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
