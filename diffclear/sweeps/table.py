"""A sweep's results as labelled data."""

from collections.abc import Mapping
from importlib.metadata import version

import numpy as np
import xarray

from .._errors import InputError, require_type
from ..storage.kinds import SIMULATED_BY
from .ledger import Ledger
from .netcdf import restored
from .request import Request
from .runner import Slot

FORMAT = 1
SIGNAL = "signal"
"""The attribute of a summary that names its sensor or listed output."""
LIMITS = "limits"
"""The attribute of a summary that gives its two limits."""
QUANTILES = "quantiles"
"""The attribute of a key that was drawn at random, which stands for its distribution."""


def _attributes(unit: str) -> dict[str, object]:
    return {"units": unit or "1"}


def unit_of(variable: xarray.DataArray) -> str:
    """Return a variable's SI unit, which is empty for a pure number."""
    return "" if variable.attrs["units"] == "1" else variable.attrs["units"]


def labelled(request: Request, layout: Mapping[str, Slot], ledger: Ledger) -> xarray.Dataset:
    """Gather the finished runs in `ledger` into the table that `sweep` returns."""
    design, job, noise, limits = request
    axes = tuple(design.sizes)
    variables = {}
    scalars = job.selection.scalars(job.mechanism)
    for name, slot in layout.items():
        values = ledger.values(name).reshape(*design.shape, *slot.shape)
        attributes = _attributes(slot.unit)
        if name in scalars and scalars[name].signal:
            attributes[SIGNAL] = scalars[name].signal
        if name in limits:
            attributes[LIMITS] = np.array(limits[name])
        variables[name] = ((*axes, *slot.axis), values, attributes)
    status = np.full(design.count, "ok", dtype=object)
    status[list(ledger.failures)] = list(ledger.failures.values())
    variables["ok"] = (axes, (status == "ok").reshape(design.shape))
    variables["status"] = (axes, status.reshape(design.shape))
    variables["steps"] = (axes, ledger.values("steps").reshape(design.shape))

    coordinates = {}
    for key, (axis, values) in design.coordinates.items():
        attributes = _attributes(job.unit(key))
        if key in design.quantiles:
            attributes[QUANTILES] = design.quantiles[key]
        coordinates[key] = (axis, values, attributes)
    if job.trajectories:
        coordinates["time"] = ("time", np.asarray(job.times), _attributes("s"))
    about = {
        "format": FORMAT,
        "source": f"{SIMULATED_BY} {version('diffclear')}",
        "summary_span": [float(job.first), float(job.times[-1])],
    }
    if noise is not None:
        about["noise_seed"] = noise.seed
    return xarray.Dataset(variables, coordinates, about)


def checked_table(table: xarray.Dataset) -> xarray.Dataset:
    """Return the argument `table` with the names that its sweep gave it, if it is a sweep's."""
    accepted = "the Dataset that diffclear.sweep returns, or xarray.open_dataset of its file"
    require_type(table, xarray.Dataset, "table", accepted)
    if "ok" not in table:
        raise InputError(f"lacks the variable 'ok'. Give {accepted}.", "table")
    return restored(table)
