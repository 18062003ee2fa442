"""A sweep as text: what it will run, and the range of what it found."""

import math
from typing import TYPE_CHECKING

import numpy as np

from .._errors import InputError
from .._units import Unit
from ..sweeps.request import Request
from .quantities import amount, counted, significant
from .text import table_lines

if TYPE_CHECKING:
    import xarray


def describe_design(request: Request) -> str:
    """Write what `diffclear check` prints of a sweep."""
    design = request.design
    job = request.job
    rows = []
    for key, (axis, values) in design.coordinates.items():
        ends = f"{values.min():.4g} to {amount(values.max(), job.unit(key))}"
        rows.append((key, counted(len(values), "sample" if axis == "sample" else "value"), ends))
    lines = list(table_lines(f"A sweep of {counted(design.count, 'run')}", rows))
    scalars = job.selection.scalars(job.mechanism)
    limits = ((n, limit_text(ends, Unit(scalars[n].unit))) for n, ends in request.limits.items())
    lines += table_lines("Limits", limits)
    for row in design.spread_rows():
        try:
            job.at(row)
        except InputError as error:
            return "\n".join([*lines, f"Warning: some runs will fail. {error}"])
    return "\n".join(lines).strip()


def describe_sweep(table: "xarray.Dataset") -> str:
    """Give the range of each summary over the runs, and why any of them failed."""
    rows = []
    axes = table["ok"].dims
    for name, variable in table.data_vars.items():
        if variable.dims == axes and "units" in variable.attrs and variable.notnull().any():
            unit = "" if variable.units == "1" else variable.units
            low = float(variable.min())
            high = float(variable.max())
            rows.append((str(name), f"{low:.4g} to {amount(high, unit)}"))
    lines = list(table_lines("Over all runs", rows))
    failed = np.flatnonzero(~table["ok"].values)
    if len(failed):
        first = table["status"][np.unravel_index(failed[0], table["ok"].shape)]
        place = ", ".join(f"{key} = {float(value):.6g}" for key, value in first.coords.items())
        lines.append(f"{len(failed)} of {table['ok'].size} runs FAILED; see `ok` and `status`.")
        lines.append(f"  At {place}: {first.item()}")
    else:
        lines.append(f"{counted(table['ok'].size, 'run')}.")
    return "\n".join(lines)


def limit_text(limit: tuple[float, float], unit: Unit) -> str:
    """Write a limit in words, as in "at most 2 kN"."""
    lower, upper = limit
    if math.isinf(lower):
        return f"at most {amount(upper, unit, 6)}"
    if math.isinf(upper):
        return f"at least {amount(lower, unit, 6)}"
    return f"{significant(lower / unit.size, 6)} to {amount(upper, unit, 6)}"
