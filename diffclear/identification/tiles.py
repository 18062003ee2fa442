"""Residuals in tiles of time and frequency, and how much each tile counts.

A model can miss one bounce, or one resonance, and still follow the rest of a record. So each signal
is split into octave bands, and each band into short tiles, whose variances are estimated apart.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..recordings import bands

_TILE = 8
"""The number of wavelet coefficients in a tile. With fewer, its variance would be a guess."""

KNEE = 2.0
"""A tile counts in full up to this many times the noise's variance, which noise alone stays under
24 times in 25. Beyond that its loss grows as a logarithm."""

FREEDOMS = 8.0
"""The number of independent values that a model's error is taken to have in a band. Unlike noise it
does not average out, since it recurs in every cycle and at every impact."""


def noise_margin(count: int) -> float:
    """Return how many times its estimated variance the mean square of `count` samples may be.

    Within this factor, the samples may be noise alone.
    """
    return 1.3 + 6 / count**0.5


class Tiling:
    """The tiles of some signals, which have these `lengths` and belong to these `sensors`."""

    def __init__(self, lengths: Sequence[int], sensors: Sequence[int]) -> None:
        sizes = [[len(band) for band in bands.split(np.zeros(length))] for length in lengths]
        self.band_sizes = np.array(list(itertools.chain(*sizes)))
        """The number of coefficients in each band. Each signal's bands run from the lowest up."""
        self.band_signals = np.repeat(np.arange(len(sizes)), [len(own) for own in sizes])
        tiles = np.maximum(self.band_sizes // _TILE, 1)
        self.bands = np.repeat(np.arange(len(tiles)), tiles)
        """The index of each tile's band."""
        self.sensors = np.array(sensors)[self.band_signals[self.bands]]
        """The index of each tile's sensor."""
        self.counts = np.concatenate(
            [
                np.diff(np.arange(count + 1) * size // count)
                for size, count in zip(self.band_sizes, tiles, strict=True)
            ]
        )
        """The number of coefficients in each tile."""
        self._starts = np.cumsum(self.counts) - self.counts

    def coefficients(self, signals: Sequence[np.ndarray]) -> np.ndarray:
        """Transform each signal along its first axis, and return all the bands end to end."""
        return np.concatenate([band for signal in signals for band in bands.split(signal)])

    def by_band(self, coefficients: np.ndarray, signal: int) -> list[np.ndarray]:
        """Return the coefficients of each band of the signal with this index."""
        parts = np.split(coefficients, np.cumsum(self.band_sizes)[:-1])
        return list(itertools.compress(parts, self.band_signals == signal))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up the coefficients' `values` in each tile, along the first axis."""
        return np.add.reduceat(values, self._starts)

    @np.errstate(over="ignore", invalid="ignore")  # A wild run is dropped by its result.
    def mean_squares(self, coefficients: np.ndarray) -> np.ndarray:
        """Return each tile's mean square, with the tiles along the last axis."""
        return self.sums(coefficients**2).T / self.counts

    def spread(self, by_tile: np.ndarray) -> np.ndarray:
        """Repeat each tile's value for each of its coefficients."""
        return np.repeat(by_tile, self.counts)

    def in_bands(self, by_tile: np.ndarray) -> np.ndarray:
        """Return each band's sum over its coefficients of a value that is given by tile."""
        return np.bincount(self.bands, self.counts * by_tile)


class Weighing(NamedTuple):
    """How much each tile counts, as judged from the residuals of one run."""

    tiling: Tiling
    noise: np.ndarray
    """The variance of each tile's noise, in the unit of the residuals."""
    repeats: np.ndarray
    """For each tile, how many of its band's coefficients are worth one independent one."""
    misfit: float
    """The share of the coefficients that are more than noise."""
    knee: float = KNEE

    @classmethod
    def of(
        cls,
        tiling: Tiling,
        residuals: np.ndarray,
        noise: np.ndarray,
        *,
        is_exact: bool,
        copies: float = 1.0,
    ) -> "Weighing":
        """Judge the coefficients of some `residuals`, given each sensor's `noise`.

        Each band is one of so many `copies`, in which the noise differs and the error does not.
        """
        variances = noise[tiling.sensors] ** 2
        levels = tiling.mean_squares(residuals) / variances
        sizes = tiling.band_sizes
        # An error may stand out in a few tiles, or raise all those of a band a little.
        plain = np.minimum(levels, 1.5 * KNEE)
        outstanding = tiling.in_bands(1 - 1.5 * KNEE / np.maximum(levels, 1.5 * KNEE))
        margins = np.array([noise_margin(size) for size in sizes])
        raised = sizes - margins * sizes**2 / np.maximum(tiling.in_bands(plain), 1e-9)
        in_error = np.minimum(outstanding + np.maximum(raised, 0), sizes)
        # An error that adds no more than chi-squared's own scatter cannot be seen.
        unseen = 0.0 if is_exact else np.sqrt(2 * copies * sizes)
        # The fit absorbs some of an error, which matters in a band of few coefficients.
        repeats = 1 + KNEE * in_error / sizes + (copies * in_error + unseen) / FREEDOMS
        return cls(tiling, variances, repeats[tiling.bands], float(in_error.sum() / sizes.sum()))

    def evened(self, residuals: np.ndarray, is_lacking: np.ndarray) -> "Weighing":
        """Return the weighing of plain least squares, which treats all of a sensor's tiles alike.

        Only the tiles of a mask, which hold a motion that the model lacks, still count for less.
        """
        levels = self.levels(residuals)
        variances = 1 / self.weights(residuals)
        powers = self.tiling.counts * levels * ~is_lacking + 1e-300
        sensors = self.tiling.sensors
        # Each sensor's tiles get the mean of their variances, as weighed by their power.
        weighted_sums = np.bincount(sensors, powers * variances)
        typical = (weighted_sums / np.bincount(sensors, powers))[sensors]
        even = np.where(is_lacking, np.maximum(variances, typical), typical)
        return self._replace(repeats=even / self.noise, knee=1e100)

    @np.errstate(over="ignore", invalid="ignore")
    def levels(self, coefficients: np.ndarray) -> np.ndarray:
        """Return each tile's mean square over that of its noise."""
        return self.tiling.mean_squares(coefficients) / self.noise

    def tile_losses(self, coefficients: np.ndarray) -> np.ndarray:
        """Return each tile's loss, which at the noise is its chi-squared over its `repeats`."""
        levels = self.levels(coefficients)
        beyond_knee = self.knee * np.log(np.maximum(levels / self.knee, 1.0))
        robust = np.minimum(levels, self.knee) + beyond_knee
        return robust * (self.tiling.counts / self.repeats)

    def loss(self, residuals: np.ndarray) -> np.ndarray:
        """Return the loss of the residuals' coefficients, or of each column. NaN is infinite."""
        return np.nan_to_num(self.tile_losses(residuals).sum(axis=-1), nan=np.inf, posinf=np.inf)

    @np.errstate(invalid="ignore")
    def unlikeness(self, readings: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Return a loss for how each column of `readings` differs in loudness from the record.

        It compares each band's tiles in order of size, and so ignores when things happen.
        """
        shares = self.tiling.counts / self.repeats
        offsets = 1e3 * self.tiling.bands  # They keep the bands apart in the sorting.
        model = np.sort(np.log(self.levels(readings) + 1 + KNEE).clip(max=700) + offsets, axis=-1)
        record = np.sort(np.log(self.levels(measured) + KNEE) + offsets)
        return KNEE * np.abs(model - record) @ shares

    def weights(self, residuals: np.ndarray) -> np.ndarray:
        """Return for each tile the derivative of the `loss` by one of its squared residuals."""
        return 1 / (self.noise * self.repeats * np.maximum(self.levels(residuals) / self.knee, 1.0))

    def is_lacking(self, residuals: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Mark the tiles that hold a motion of which the model has next to nothing."""
        levels = self.levels(residuals)
        return (levels > KNEE) & (self.levels(measured + residuals) < levels / 2)

    def coherence(self, residuals: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Say how well the model follows each tile: 1 at the noise, and 0 if it is out of step.

        Where it does not, the derivatives describe a motion that the rig never made.
        """
        missed = np.maximum(self.levels(residuals) - KNEE, 0.0)
        power = self.levels(measured) + self.levels(measured + residuals)
        return np.clip(1 - 2 * missed / (power + 1e-300), 0.0, 1.0)

    def followed(
        self, residuals: np.ndarray, measured: np.ndarray, without: Sequence[int] = ()
    ) -> float:
        """Return the share of a record's content in tiles where the model is in step with it.

        A tile's content is the logarithm of its power over the noise's, as in Shannon's capacity.
        `without` has the indices of any sensors to leave out.
        """
        content = self.tiling.counts * np.log(np.maximum(self.levels(measured) / KNEE, 1.0))
        content[np.isin(self.tiling.sensors, without)] = 0.0
        return float(content @ self.coherence(residuals, measured) / (content.sum() + 1e-300))
