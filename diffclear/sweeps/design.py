"""Which values a sweep visits, and how its runs are laid out."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError, converting, located, wrong_type
from .._fields import Count

MOST_RUNS = 10_000_000


class Design:
    """Lists span a grid, or one `run` axis if `paired`. Distributions share a `sample` axis."""

    def __init__(self, values: Any, paired: bool, samples: int | None, seed: int) -> None:
        named = isinstance(values, Mapping) and values and all(isinstance(k, str) for k in values)
        if not named:
            accepted = 'keys with their values, as in {"joints.elbow.clearance": [...]}'
            raise wrong_type(values, "parameters", accepted)
        self.keys = tuple(values)
        self.coordinates: dict[str, tuple[str, np.ndarray]] = {}
        """For each key, its axis and its values along it."""
        drawn = [key for key in values if hasattr(values[key], "ppf")]
        _check_samples(samples, bool(drawn))
        lengths = {}
        for key in sorted(values, key=drawn.__contains__):
            with located(f"parameters.{key}"):
                lengths[key] = int(samples or 0) if key in drawn else _length(values[key])
        axes = {key: "sample" if key in drawn else "run" if paired else key for key in lengths}
        self.sizes: dict[str, int] = {}
        for key, length in lengths.items():
            if self.sizes.setdefault(axes[key], length) != length:
                problem = f"has {length} values, but paired lists must all have"
                raise InputError(f"{problem} {self.sizes[axes[key]]}.", f"parameters.{key}")
        self.shape = tuple(self.sizes.values())
        self.count = math.prod(self.shape)
        if self.count > MOST_RUNS:
            problem = f"make {self.count:,} runs, and the limit is {MOST_RUNS:,}. Use fewer values."
            raise InputError(problem, "parameters")
        for key, axis in axes.items():
            with located(f"parameters.{key}"):
                given = values[key]
                own = _drawn(given, lengths[key], seed, key) if key in drawn else _listed(given)
                self.coordinates[key] = axis, own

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


def _length(values: Any) -> int:
    """A `range` is measured without being listed, since it may be far beyond the limit."""
    return len(values) if isinstance(values, range) and values else len(_listed(values))


def _listed(values: Any) -> np.ndarray:
    try:
        listed = np.array(values, dtype=float)
    except (TypeError, ValueError):
        listed = np.array(0.0)
    if listed.ndim != 1 or not len(listed):
        accepted = "a list of numbers in SI units, or a distribution from scipy.stats"
        raise wrong_type(values, "", accepted)
    return listed


def _drawn(distribution: Any, count: int, seed: int, key: str) -> np.ndarray:
    # A stream for each key: adding a key, or more samples, leaves the earlier draws as they were.
    rng = np.random.default_rng([seed, zlib.crc32(key.encode())])
    with converting(distribution, "", "a distribution with its parameters, as stats.norm(1, 0.1)"):
        return _listed(distribution.ppf(rng.uniform(size=count)))
