"""Which values a sweep visits, and how its runs are laid out."""

import math
import zlib
from collections.abc import Mapping
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError, converting, located, wrong_type
from .._fields import Count

MOST_RUNS = 10_000_000

_LEVELS = (np.arange(1000) + 0.5) / 1000
"""The probabilities of the quantiles that stand for a distribution."""


@runtime_checkable
class Distribution(Protocol):
    """A frozen distribution from `scipy.stats`, or anything else with its quantile function."""

    def ppf(self, q: np.ndarray, /) -> ArrayLike: ...


Values: TypeAlias = ArrayLike | range | Distribution
"""What one key of a sweep takes: a list of numbers in SI units, or a distribution of them."""


class Design:
    """The values of every run of a sweep.

    Lists span a grid with an axis for each key, or share one `run` axis if they are `paired`.
    Distributions are drawn `samples` times, along one `sample` axis.
    """

    def __init__(
        self, values: Mapping[str, Values], paired: bool, samples: int | None, seed: int
    ) -> None:
        named = isinstance(values, Mapping) and values and all(isinstance(k, str) for k in values)
        if not named:
            accepted = 'keys with their values, as in {"joints.elbow.clearance": [...]}'
            raise wrong_type(values, "parameters", accepted)
        self.keys = tuple(values)
        self.coordinates: dict[str, tuple[str, np.ndarray]] = {}
        """For each key, its axis and its values along it."""
        self.quantiles: dict[str, np.ndarray] = {}
        """For each key that is drawn, evenly spaced quantiles of its distribution."""
        drawn = {key: item for key, item in values.items() if isinstance(item, Distribution)}
        _check_samples(samples, bool(drawn))
        lengths = {}
        axes = {}
        for key in sorted(values, key=lambda key: key in drawn):  # The samples' axis comes last.
            if key in drawn:
                axes[key] = "sample"
                lengths[key] = int(samples or 0)
            else:
                axes[key] = "run" if paired else key
                with located(f"parameters.{key}"):
                    lengths[key] = _length(values[key])
        self.sizes = _axis_sizes(axes, lengths)
        self.shape = tuple(self.sizes.values())
        self.count = math.prod(self.shape)
        if self.count > MOST_RUNS:
            problem = f"make {self.count:,} runs, and the limit is {MOST_RUNS:,}. Use fewer values."
            raise InputError(problem, "parameters")
        for key, axis in axes.items():
            with located(f"parameters.{key}"):
                if key in drawn:
                    self.coordinates[key] = axis, _drawn(drawn[key], lengths[key], seed, key)
                    self.quantiles[key] = _listed(drawn[key].ppf(_LEVELS))
                else:
                    self.coordinates[key] = axis, _listed(values[key])

    def rows(self, runs: np.ndarray) -> np.ndarray:
        """Return the values of the runs with these numbers, with a column for each key."""
        place = dict(zip(self.sizes, np.unravel_index(runs, self.shape), strict=True))
        columns = (self.coordinates[key] for key in self.keys)
        return np.stack([values[place[axis]] for axis, values in columns], axis=1)

    def spread_rows(self) -> np.ndarray:
        """Return the values of up to 200 runs from the first to the last, for quick checks."""
        return self.rows(np.unique(np.linspace(0, self.count - 1, 200).astype(int)))


def _axis_sizes(axes: Mapping[str, str], lengths: Mapping[str, int]) -> dict[str, int]:
    """Return each axis's size, from each key's axis and length. Keys that share one must agree."""
    sizes = {}
    for key, length in lengths.items():
        size = sizes.setdefault(axes[key], length)
        if size != length:
            problem = f"has {length} values, but paired lists must all have {size}."
            raise InputError(problem, f"parameters.{key}")
    return sizes


def _check_samples(samples: int | None, wanted: bool) -> None:
    with located("samples"):
        if samples is None and wanted:
            raise InputError("is missing. Say how many to draw from the distributions.")
        if samples is not None and not wanted:
            raise InputError("has no effect, since no key has a distribution. Remove it.")
        if samples is not None and Count().convert(samples) > MOST_RUNS:
            raise InputError(f"must be at most {MOST_RUNS:,}.")


def _length(values: object) -> int:
    """Count the values. A `range` is not listed for that, since it may be far beyond the limit."""
    return len(values) if isinstance(values, range) and values else len(_listed(values))


def _listed(values: object) -> np.ndarray:
    try:
        listed = np.array(values, dtype=float)
    except (TypeError, ValueError):
        listed = np.array(0.0)  # This is refused below, as any single number is.
    if listed.ndim != 1 or not len(listed):
        accepted = "a list of numbers in SI units, or a distribution from scipy.stats"
        raise wrong_type(values, "", accepted)
    return listed


def _drawn(distribution: Distribution, count: int, seed: int, key: str) -> np.ndarray:
    # A stream for each key: adding a key, or more samples, leaves the earlier draws as they were.
    rng = np.random.default_rng([seed, zlib.crc32(key.encode())])
    with converting(distribution, "", "a distribution with its parameters, as stats.norm(1, 0.1)"):
        return _listed(distribution.ppf(rng.uniform(size=count)))
