"""The fits that `diffclear trend` keeps in its folder, so that it fits each recording once.

They hold for one config, seed and version. With any other, or if damaged, they are made again.
"""

import hashlib
import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..identification.baseline import Baseline
from ..identification.priors import Prior
from ..identification.result import Estimate, Excerpt
from ..mechanism.disturbances import WorkingLoad
from ..monitoring.visits import Memory, Reading
from ..storage.kinds import TREND_FITS
from ..storage.writing import write_text
from .config import Config

_UNRELATED = ("trend", "wear", "simulate", "sweep", "compare", "limits")
"""The config's tables that no fit depends on."""


def memory_at(
    path: Path, config: Config, seed: int, force: bool, guard: Callable[[Callable[[], None]], None]
) -> Memory:
    """Return the fits that `path` holds for a config. Each is saved there through the `guard`."""
    identity = _identity(config, seed)

    def save(memory: Memory) -> None:
        contents = {"diffclear": version("diffclear"), "config": identity}
        contents |= {"baseline": memory.baseline, "readings": memory.readings}
        text = json.dumps(contents, default=lambda array: np.asarray(array).tolist())
        guard(lambda: write_text(path, text, TREND_FITS.unless(force)))

    try:
        stored = json.loads(path.read_bytes())
        if stored["config"] == identity:
            readings = {key: _reading(*row) for key, row in stored["readings"].items()}
            baseline = _baseline(*stored["baseline"]) if stored["baseline"] else None
            return Memory(baseline, readings, save)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    return Memory(save=save)


def _identity(config: Config, seed: int) -> str:
    tables = {k: table for k, table in config.document.unwrap().items() if k not in _UNRELATED}
    tables["fit"] = {
        k: v for k, v in tables.get("fit", {}).items() if k not in ("data", "validation")
    }
    digest = hashlib.sha256(json.dumps([tables, seed, version("diffclear")], default=str).encode())
    for file in (*config.files([], []), *config.imports):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _baseline(priors: dict[str, Any], loads: dict[str, Any], rate: float, *rest: Any) -> Baseline:
    """Rebuild a baseline from JSON, which holds each named tuple and array as a list."""
    point, weights, deviations, in_step, misfit = rest
    return Baseline(
        {key: Prior(*row)._replace(limits=tuple(row[-1])) for key, row in priors.items()},
        {
            name: WorkingLoad(np.float64(wavenumber), np.float64(speed), np.array(largest))
            for name, (wavenumber, speed, largest) in loads.items()
        },
        rate,
        np.array(point),
        np.array(weights),
        np.array(deviations),
        in_step,
        misfit,
    )


def _reading(parameters: dict[str, Any], *rest: Any) -> Reading:
    estimates = {
        key: Estimate(value, unit, interval and tuple(interval), usable)
        for key, (value, unit, interval, usable, *_) in parameters.items()
    }
    reading = Reading(estimates, *rest)
    return reading._replace(excerpts=[Excerpt(*row) for row in reading.excerpts])
