"""Between a mechanism's sensors and the columns of a file."""

import dataclasses
from pathlib import Path

import jax
import numpy as np

from .._errors import InputError, located
from ..identification.recording import Recording
from ..mechanism.mechanism import Mechanism
from ..simulation.run import Run
from .table import Column, DataTable, read_table, write_table
from .units import conversion, is_unit

_UNCALIBRATED = ("px", "frame")


def read_recording(
    path: Path,
    mechanism: Mechanism,
    time_column: str | None = None,
    start: float | None = None,
    *,
    inputs_only: bool = False,
) -> Recording:
    """The columns that the mechanism's sensors and measured inputs name, in SI units."""
    with located(file=path):
        table = read_table(path)
        clock = _time_column(table, time_column)
        times = _in_si(table, clock, None, "s")
        for row in np.flatnonzero(np.isnan(times))[:1]:
            raise InputError(
                "has no time. Fill it in or delete the row.", f"line {table.lines[row]}"
            )
        for row in np.flatnonzero(np.diff(times) < 0)[:1]:
            problem = f"the time, in column {clock.name!r}, goes backwards. Sort the rows by time."
            raise InputError(problem, f"line {table.lines[row + 1]}")
        signals = {}
        for name, unit in () if inputs_only else mechanism.sensor_units().items():
            sensor = mechanism.sensors[name]
            column = table.column(sensor.column or name, f"sensors.{name}.column")
            if column is clock:
                problem = (
                    "cannot be both a sensor and the time. Name the latter in fit.time_column."
                )
                raise InputError(problem, f"column {column.name!r}")
            signals[name] = _in_si(table, column, sensor.unit, unit)
        inputs = {
            signal.column: _in_si(table, table.column(signal.column, key), signal.unit, unit)
            for key, (signal, unit) in mechanism.measured_inputs().items()
        }
        return Recording(times, signals, path.stem, start, inputs)


def _time_column(table: DataTable, name: str | None) -> Column:
    if name is not None:
        return table.column(name, "fit.time_column")
    return table.find("time") or table.find("t") or table.columns[0]


def _in_si(table: DataTable, column: Column, declared: str | None, target: str) -> np.ndarray:
    unit = column.unit or declared or target
    with located(f"column {column.name!r}"):
        if target != "s" and unit != declared and any(name in unit for name in _UNCALIBRATED):
            raise InputError(
                f"{unit!r} has no size in SI units. If the whole model is written in pixels and "
                f'frames, say so with unit = "{unit}" on the sensor.'
            )
        try:
            factor = conversion(unit, target)
        except InputError:
            if not (unit.isupper() and is_unit(unit.lower(), target)):
                raise
            factor = conversion(unit.lower(), target)  # A header in capitals: TIME (S).
    return table.numbers(column) * factor


def write_run(path: Path, mechanism: Mechanism, run: Run, time_column: str | None = None) -> None:
    """The sensors in the layout that `read_recording` reads; every output, if there are none."""
    columns = {f"{time_column or 'time'} (s)": np.asarray(run.times)}
    for name, unit in mechanism.sensor_units().items():
        heading = mechanism.sensors[name].column or name
        columns[f"{heading} ({unit or '-'})"] = np.asarray(run.sensors[name])
    for signal, unit in mechanism.measured_inputs().values():
        plain = dataclasses.replace(signal, gain=1.0, offset=0.0)
        columns.setdefault(f"{signal.column} ({unit})", np.asarray(jax.vmap(plain)(run.times)))
    if not mechanism.sensors:
        for name, output in mechanism.outputs().items():
            for key in [f"{name}.{part}" for part in output.components] or [name]:
                columns[f"{key} ({output.unit or '-'})"] = np.asarray(run[key])
    write_table(path, columns)
