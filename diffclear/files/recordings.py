"""From the columns of a file to a mechanism's sensors and inputs, in SI units."""

import dataclasses
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from .._errors import InputError, located
from ..dynamics.system import System
from ..identification.recording import Recording
from ..mechanism.mechanism import Mechanism
from .rows import Reading, choose_rows, distinct
from .tables.formats import open_table
from .tables.table import Column
from .units import calibrated, conversion, is_unit, respelt

_UNCALIBRATED = ("px", "frame")
_SUFFIX = re.compile(r"[_ ](deg|rev|rpm|dps|[mcu]m|m?g|kN|(?:deg|mm)[_/]s)$")
_TURN = 2 * np.pi


class _Channel(NamedTuple):
    """A `sensor`, or else a measured input, with its SI unit."""

    key: str
    part: Any
    unit: str
    sensor: str = ""

    @property
    def column(self) -> str:
        return self.part.column or self.sensor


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
    units = {} if inputs_only else mechanism.sensor_units()
    channels = [
        _Channel(f"sensors.{name}", mechanism.sensors[name], unit, name)
        for name, unit in units.items()
    ]
    channels += [_Channel(key, *own) for key, own in mechanism.measured_inputs().items()]
    with located(file=path or "the data frame"):
        table = open_table(source, options.sheet, [own.column for own in channels])
        columns = [table.column(own.column, f"{own.key}.column") for own in channels]
        notes = [*table.notes]
        if options.time_unit == "frame" and options.sample_rate is None:
            notes.append("Time is in frames: wherever a result says s, read frame.")
        rows, times = choose_rows(table, columns, options, where, notes)
        values = np.empty((len(channels), len(rows)))
        for own, channel, column in zip(values, channels, columns, strict=True):
            own[:] = table.numbers(column, rows)
            with located(f"column {column.name!r}"):
                if np.isnan(own).all():
                    raise InputError("is empty. Is it the right column?")
                own *= _factor(column, channel, notes)
            if channel.unit == "rad":
                start = times[0] if options.start is None else options.start
                if _unwrap(own, mechanism, channel.sensor, start):
                    notes.append(f"The angle {column.name!r} was unwrapped.")
        times, kept = distinct(times, values, notes)
        pairs = list(zip(channels, values[:, kept], strict=True))
        signals = {channel.sensor: own for channel, own in pairs if channel.sensor}
        inputs = {channel.column: own for channel, own in pairs if not channel.sensor}
        name, notes = path.stem if path else "recording", tuple(dict.fromkeys(notes))
        return Recording(times[kept], signals, name, options.start, inputs, notes)


def _factor(column: Column, channel: _Channel, notes: list[str]) -> float:
    """What turns the column's numbers into SI units."""
    part, target, unit = channel.part, channel.unit, column.unit
    if unit is None or (part.unit and not (is_unit(unit) or is_unit(unit.lower()))):
        unit = part.unit  # Brackets may hold only a remark.
    if unit is None and (suffix := _SUFFIX.search(column.name)):
        unit = suffix[1].replace("_", "/") if is_unit(suffix[1].replace("_", "/"), target) else None
    if unit is None:
        if part.calibration is not None:
            raise InputError('has no unit to calibrate. Give one, such as unit = "V".')
        notes.append(f"The column {column.name!r} has no unit, and was taken to be in {target}.")
        return 1.0
    unit = respelt(unit, target)
    in_pixels = any(name in unit for name in _UNCALIBRATED)
    if part.calibration is not None:
        if in_pixels or not is_unit(unit, target):
            return calibrated(unit, part.calibration, target)
        notes.append(f"The column {column.name!r} is in {unit}, so its calibration was not needed.")
    elif in_pixels and unit != part.unit:
        raise InputError(
            f'{unit!r} has no size in SI units. Give a calibration, such as "0.2 mm/px"; or, if '
            f'the whole model is in pixels and frames, unit = "{unit}" on the sensor.'
        )
    elif in_pixels:
        notes.append("Lengths are in pixels: wherever a result says m, read px.")
    elif is_unit(unit, "V"):
        raise InputError(f'is in volts. Give its calibration, such as "2.5 ({target})/V".')
    return conversion(unit, target)


def _unwrap(angles: np.ndarray, mechanism: Mechanism, sensor: str, start: float) -> bool:
    """In place, if they stay within one turn. A sensor's go on the turn where the model starts."""
    present = np.isfinite(angles)
    own = angles[present]
    if np.ptp(own) > 1.05 * _TURN:
        return False
    whole = np.unwrap(own)
    wraps = not np.allclose(whole, own)
    at_a_seam = 0.9 * _TURN < own[0] <= _TURN or 0.9 * np.pi < abs(own[0]) <= np.pi
    if sensor and (wraps or at_a_seam) and not mechanism.measured_inputs():
        turns = (_first_reading(mechanism, sensor, start) - own[0]) / _TURN
        whole += _TURN * np.round(turns) if wraps or abs(abs(turns) - 1) < 0.1 else 0.0
    angles[present] = whole
    return not np.allclose(whole, own)


def _first_reading(mechanism: Mechanism, sensor: str, start: float) -> float:
    """Which says on what turn a wrapped angle begins."""

    def read(mechanism: Mechanism) -> Any:
        system = System(mechanism)
        return system.readings([sensor], start, system.settled(start, system.given))[0]

    return float(
        jax.jit(read)(dataclasses.replace(mechanism, sensors={sensor: mechanism.sensors[sensor]}))
    )
