"""Which values a sweep visits, and how its runs are laid out."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError, located
from .._fields import Count

MOST_RUNS = 10_000_000


class Design:
    """Lists span a grid, or one `run` axis if `paired`. Distributions share a `sample` axis."""

    def __init__(self, values: Any, paired: bool, samples: int | None, seed: int) -> None:
        if not isinstance(values, Mapping) or not values:
            problem = 'expected keys with their values, as in {"joints.elbow.clearance": [...]}.'
            raise InputError(problem, "parameters")
        self.keys = tuple(values)
        self.coordinates: dict[str, tuple[str, np.ndarray]] = {}
        """For each key, its axis and its values along it."""
        drawn = [key for key in values if hasattr(values[key], "ppf")]
        _check_samples(samples, bool(drawn))
        for key in sorted(values, key=drawn.__contains__):
            with located(f"parameters.{key}"):
                if key in drawn:
                    self.coordinates[key] = "sample", _drawn(values[key], samples or 0, seed, key)
                else:
                    self.coordinates[key] = "run" if paired else key, _listed(values[key])
        self.sizes: dict[str, int] = {}
        for key, (axis, own) in self.coordinates.items():
            if self.sizes.setdefault(axis, len(own)) != len(own):
                problem = f"has {len(own)} values, but paired lists must all have"
                raise InputError(f"{problem} {self.sizes[axis]}.", f"parameters.{key}")
        self.shape = tuple(self.sizes.values())
        self.count = math.prod(self.shape)
        if self.count > MOST_RUNS:
            problem = f"make {self.count:,} runs, and the limit is {MOST_RUNS:,}. Use fewer values."
            raise InputError(problem, "parameters")

    def rows(self, runs: np.ndarray) -> np.ndarray:
        """For each of these runs, a value for each key."""
        place = dict(zip(self.sizes, np.unravel_index(runs, self.shape), strict=True))
        columns = (self.coordinates[key] for key in self.keys)
        return np.stack([own[place[axis]] for axis, own in columns], axis=1)


def _check_samples(samples: int | None, wanted: bool) -> None:
    with located("samples"):
        if samples is None and wanted:
            raise InputError("is missing. Say how many to draw from the distributions.")
        if samples is not None and not wanted:
            raise InputError("has no effect, since no key has a distribution. Remove it.")
        if samples is not None and Count().convert(samples) > MOST_RUNS:
            raise InputError(f"must be at most {MOST_RUNS:,}.")


def _listed(values: Any) -> np.ndarray:
    try:
        listed = np.array(values, dtype=float)
    except (TypeError, ValueError):
        listed = np.array(0.0)
    if listed.ndim != 1 or not len(listed):
        raise InputError(
            "expected a list of numbers in SI units, or a distribution from scipy.stats, not "
            f"{values!r:.60}."
        )
    return listed


def _drawn(distribution: Any, count: int, seed: int, key: str) -> np.ndarray:
    # A stream for each key: adding a key, or more samples, leaves the earlier draws as they were.
    rng = np.random.default_rng([seed, zlib.crc32(key.encode())])
    return _listed(distribution.ppf(rng.uniform(size=count)))
