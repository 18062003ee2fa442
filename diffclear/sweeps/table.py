"""A sweep's results as labelled data."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray

from .ledger import Ledger
from .request import Request

FORMAT = 1


def _units(unit: str) -> dict[str, str]:
    return {"units": unit or "1"}


def labelled(request: Request, layout: Mapping[str, Any], ledger: Ledger) -> xarray.Dataset:
    design, job, noise = request
    axes, variables = tuple(design.sizes), {}
    for name, measure in layout.items():
        values = ledger.values(name).reshape(*design.shape, *measure.value)
        variables[name] = ((*axes, *measure.axis), values, _units(measure.unit))
    status = np.full(design.count, "ok", dtype=object)
    status[list(ledger.failures)] = list(ledger.failures.values())
    for name, values in (("ok", status == "ok"), ("status", status)):
        variables[name] = (axes, values.reshape(design.shape))
    variables["steps"] = (axes, ledger.values("steps").reshape(design.shape))
    coordinates = {
        key: (axis, values, _units(job.unit(key)))
        for key, (axis, values) in design.coordinates.items()
    }
    if job.trajectories:
        coordinates["time"] = ("time", np.asarray(job.times), _units("s"))
    about = {
        "format": FORMAT,
        "source": f"simulated by diffclear {version('diffclear')}",
        "summary_span": [float(job.first), float(job.times[-1])],
    }
    if noise is not None:
        about["noise_seed"] = noise.seed
    return xarray.Dataset(variables, coordinates, about)
