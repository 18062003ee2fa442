"""Writing a simulated run to a CSV file, in the layout that a fit reads."""

import csv
import dataclasses
import io
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np

from ..mechanism.mechanism import Mechanism
from ..simulation.run import Run
from ..storage.kinds import RUN, TABLE_MARK
from ..storage.writing import Kind, write_text
from .tables.table import normalised_name
from .units import conversion, is_unit

_CLOCKS = ("time", "t", "elapsed time")
"""The time column has the first of these names that no sensor has."""
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_run(
    path: Path, mechanism: Mechanism, run: Run, time_column: object = None, force: bool = False
) -> None:
    """Write a run's sensors and measured inputs, as `read_recording` reads them.

    If the mechanism has no sensors, every output is written. `time_column` names the time column if
    it is text.
    """
    taken = {normalised_name(sensor.column or name) for name, sensor in mechanism.sensors.items()}
    clock = next((name for name in _CLOCKS if name not in taken), "seconds")
    clock = time_column if isinstance(time_column, str) else clock
    columns = {f"{clock} (s)": np.asarray(run.times)}
    for name, unit in mechanism.sensor_units().items():
        heading = mechanism.sensors[name].column or name
        unit, factor = as_stated(mechanism.sensors[name].unit, unit)
        columns[f"{heading} ({unit or '-'})"] = np.asarray(run.sensors[name]) / factor
    for signal, unit in mechanism.measured_inputs().values():
        bare = dataclasses.replace(signal, gain=1.0, offset=0.0)
        unit, factor = as_stated(signal.unit, unit)
        values = np.asarray(jax.vmap(bare)(run.times))
        columns.setdefault(f"{signal.column} ({unit})", values / factor)
    if not mechanism.sensors:
        for name, output in run._catalogue:
            keys = [f"{name}.{part}" for part in output.components] or [name]
            for key in keys:
                columns[f"{key} ({output.unit or '-'})"] = np.asarray(run[key])
    write_table(path, columns, RUN.unless(force))


def as_stated(stated: str | None, si: str) -> tuple[str, float]:
    """Return the unit to write, and its size: the `stated` one, if that converts to `si`."""
    return (stated, conversion(stated, si)) if stated and is_unit(stated, si) else (si, 1.0)


def write_table(path: Path, columns: Mapping[str, np.ndarray], kind: Kind) -> None:
    """Write columns of equal length to a CSV file, under their headings and to 15 digits."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    # The apostrophe keeps a spreadsheet from running a name as a formula.
    writer.writerow(f"'{name}" if name.startswith(_FORMULA_STARTS) else name for name in columns)
    *rows, last = np.column_stack(list(columns.values())).tolist()
    writer.writerows([f"{value:.15g}" for value in row] for row in rows)
    # The last time is written without an exponent, so that the mark can serve as one.
    marked = np.format_float_positional(float(f"{last[0]:.15g}"), trim="0") + TABLE_MARK
    writer.writerow([marked, *(f"{value:.15g}" for value in last[1:])])
    write_text(path, stream.getvalue(), kind)
