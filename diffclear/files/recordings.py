"""From the columns of a file to a mechanism's sensors and inputs, in SI units."""

import dataclasses
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .._errors import InputError, located, suggest
from .._fields import Number, Pair, Part, Real, Requirement, Text
from ..dynamics.system import System
from ..identification.recording import Recording
from ..mechanism.mechanism import Mechanism
from .clocks import find_clock, seconds, spread_out
from .tables.formats import open_table
from .tables.table import Column, DataTable, texts
from .units import calibrated, conversion, is_unit

_UNCALIBRATED = ("px", "frame")
_TURN = 2 * np.pi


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


def read_recording(
    source: Any,
    mechanism: Mechanism,
    *,
    time_column: str | None = None,
    time_unit: str | None = None,
    sample_rate: float | None = None,
    time_range: tuple[float, float] | None = None,
    where: Mapping[str, Any] | None = None,
    start: float | None = None,
    sheet: str | None = None,
) -> Recording:
    """The columns of a file or a DataFrame that the mechanism's sensors and inputs name.

    The options are those of a config's `[fit]` table, in SI units.
    """
    options = Reading(
        time_column=time_column,
        time_unit=time_unit,
        sample_rate=sample_rate,
        time_range=time_range,
        start=start,
        sheet=sheet,
    )
    return recording_of(source, mechanism, options, where or {})


def recording_of(
    source: Any,
    mechanism: Mechanism,
    options: Reading,
    where: Mapping[str, Any],
    *,
    inputs_only: bool = False,
) -> Recording:
    path = Path(source) if isinstance(source, str | PathLike) else None
    with located(file=path or "the data frame"):
        table = open_table(source, options.sheet)
        wanted = {
            (True, name): (f"sensors.{name}", mechanism.sensors[name], unit)
            for name, unit in ({} if inputs_only else mechanism.sensor_units()).items()
        }
        wanted |= {
            (False, s.column): (k, s, u) for k, (s, u) in mechanism.measured_inputs().items()
        }
        columns = {
            own: table.column(part.column or own[1], f"{key}.column")
            for own, (key, part, _) in wanted.items()
        }
        rows, times = _rows(table, [*columns.values()], options, where)
        values = {own: _in_si(table, columns[own], rows, *wanted[own][1:]) for own in wanted}
        notes = [*table.notes]
        if any(p.calibration is None and "px" in (p.unit or "") for _, p, _ in wanted.values()):
            notes.append("Lengths are in pixels: wherever a result says m, read px.")
        if options.time_unit == "frame" and options.sample_rate is None:
            notes.append("Time is in frames: wherever a result says s, read frame.")
        times, kept = _distinct(
            times, np.array([*values.values()]).reshape(len(values), len(rows)), notes
        )
        start = times[0] if options.start is None else options.start
        for (is_sensor, name), own in values.items():
            if wanted[is_sensor, name][2] == "rad" and _unwrap(own):
                notes.append(f"The angle {columns[is_sensor, name].name!r} was unwrapped.")
                if is_sensor and not mechanism.measured_inputs():
                    apart = _first_reading(mechanism, name, start) - own[np.isfinite(own)][0]
                    own += _TURN * np.round(np.nan_to_num(apart) / _TURN)
        signals, inputs = (
            {name: own[kept] for (is_sensor, name), own in values.items() if is_sensor == kind}
            for kind in (True, False)
        )
        name = path.stem if path else "recording"
        return Recording(times[kept], signals, name, options.start, inputs, tuple(notes))


def _rows(
    table: DataTable, columns: list[Column], options: Reading, where: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Those that are asked for, and their times."""
    clock = find_clock(table, options.time_column, options.sample_rate is not None)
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
        inside = (times >= options.time_range[0]) & (times <= options.time_range[1])
        if inside.sum() < 2:
            span = f"The times run from {times.min():g} to {times.max():g} s."
            raise InputError(f"has under two samples within fit.time_range. {span}")
        rows, times = rows[inside], times[inside]
    for index in np.flatnonzero(np.diff(times) < 0)[:1]:
        raise InputError(
            f"the time, in column {first.name!r}, goes backwards. Sort the rows by time, choose "
            "one test with fit.where, or name the right column in fit.time_column.",
            table.place(rows[index + 1]),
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


def _in_si(
    table: DataTable, column: Column, rows: np.ndarray, part: Any, target: str
) -> np.ndarray:
    unit = column.unit or part.unit or target
    if part.unit is not None and not (is_unit(unit) or is_unit(unit.lower())):
        unit = part.unit  # The brackets held a remark.
    if not is_unit(unit, target) and unit.isupper() and is_unit(unit.lower(), target):
        unit = unit.lower()  # A header in capitals: RATE (RAD/S).
    in_pixels = any(name in unit for name in _UNCALIBRATED)
    with located(f"column {column.name!r}"):
        if part.calibration is not None and (in_pixels or not is_unit(unit, target)):
            factor = calibrated(unit, part.calibration, target)
        elif part.calibration is not None and not (column.unit or part.unit):
            raise InputError('has no unit to calibrate. Give one, such as unit = "V".')
        elif in_pixels and unit != part.unit:
            raise InputError(
                f'{unit!r} has no size in SI units. Give a calibration, such as "0.2 mm/px"; or, '
                f'if the whole model is in pixels and frames, unit = "{unit}" on the sensor.'
            )
        elif is_unit(unit, "V"):
            raise InputError(f'is in volts. Give its calibration, such as "2.5 ({target})/V".')
        else:
            factor = conversion(unit, target)
    values = table.numbers(column, rows) * factor
    if np.isnan(values).all():
        raise InputError("is empty. Is it the right column?", f"column {column.name!r}")
    return values


def _distinct(times: np.ndarray, values: np.ndarray, notes: list[str]) -> tuple[np.ndarray, Any]:
    """The times, spread out if a coarse clock repeats them, and which rows are not mere copies."""
    repeats, earlier, later = np.diff(times) == 0, values[:, :-1], values[:, 1:]
    if np.mean(repeats & (np.abs(later - earlier) > 0).any(axis=0)) > 0.05:
        notes.append(
            f"{repeats.mean():.0%} of the times repeat, and were spread between the ticks."
        )
        return spread_out(times), slice(None)
    same = (earlier == later) | (np.isnan(earlier) & np.isnan(later))
    return times, np.r_[True, ~(repeats & same.all(axis=0))]


def _unwrap(angles: np.ndarray) -> bool:
    """In place, if they stay within one turn and jump across most of it."""
    present = np.isfinite(angles)
    own = angles[present]
    wraps = np.ptp(own) < 1.05 * _TURN and np.abs(np.diff(own)).max(initial=0) > 0.7 * _TURN
    if wraps:
        angles[present] = np.unwrap(own)
    return bool(wraps)


def _first_reading(mechanism: Mechanism, sensor: str, start: float) -> float:
    """Which says on what turn a wrapped angle begins."""

    def read(mechanism: Mechanism) -> Any:
        system = System(mechanism)
        return system.readings([sensor], start, system.settled(start, system.given))[0]

    return float(
        jax.jit(read)(dataclasses.replace(mechanism, sensors={sensor: mechanism.sensors[sensor]}))
    )
