"""How far a recording lies outside the runs, band by band: the model's own error.

Each statistic is regressed on the unknowns. What the regression leaves in the runs is their
scatter: noise, chaos and curvature. What it leaves in the recording beyond that is put down to
the model, and counts as a further variance.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ...recordings.bands import UNEXPLAINED_SHARE
from ..residuals import POOR_FIT
from ..tiles import FREEDOMS
from .statistics import BandKey, OctaveBand

_ORDINARY = 0.9
"""A recording is out of the ordinary if it lies farther out than this share of the runs."""

_NEIGHBOURS = 9
"""How many adjacent coefficients are pooled, to find errors that are confined to a moment."""

_LEAST_EXPLAINED = 0.25
"""A model is of another machine if less than this share of its power is in explained bands."""

_POWER_RATIO = 3.0
"""A band is louder or quieter than the model's if its power differs by more than this."""


class Regression(NamedTuple):
    """A linear regression of statistics on the whitened coordinates of the runs.

    `runs` is `(runs, statistics)` and `observed` is the recording's row, both less the runs' mean.
    `slopes` is `(unknowns, statistics)`.
    """

    runs: np.ndarray
    observed: np.ndarray
    slopes: np.ndarray
    scatter: np.ndarray
    """The squared residuals, with the shape of `runs`."""
    variance: np.ndarray
    """The residual variance of each statistic."""
    relevance: float
    """How much more of these statistics the unknowns explain than chance would, from 0 to 1."""

    @classmethod
    def of(cls, coordinates: np.ndarray, runs: np.ndarray, observed: np.ndarray) -> "Regression":
        """Regress `runs` on `coordinates`, which must have zero mean and unit covariance."""
        count, size = coordinates.shape
        mean = runs.mean(axis=0)
        runs = runs - mean
        slopes = coordinates.T @ runs / count
        scatter = (runs - coordinates @ slopes) ** 2
        variance = scatter.sum(axis=0) / (count - size - 1) + 1e-12
        # Explained over residual variance. It is about 1 if the unknowns have no effect.
        f_ratio = float(_mean(np.sum(slopes**2, axis=0) * count / size / variance))
        relevance = max(1 - 1.1 / (f_ratio + 1e-9), 0.0)
        return cls(runs, observed - mean, slopes, scatter, variance, relevance)

    def excess(self, squares: np.ndarray, weights: np.ndarray | float) -> float:
        """Return by how much the weighted mean of `squares` exceeds that of an ordinary run."""
        ordinary = np.quantile(_mean(self.scatter * weights), _ORDINARY)
        return float(max(_mean(squares * weights) - ordinary, 0.0))


def _mean(values: np.ndarray) -> np.ndarray:
    """Return the mean along the last axis, or zero if that is empty."""
    return values.sum(axis=-1) / max(values.shape[-1], 1)


class BandError(NamedTuple):
    """The model's error in one band. Powers are sums of squares, in units of the noise."""

    waveform_variances: np.ndarray
    """The variance that the error adds to each statistic of the waveform."""
    power_variances: np.ndarray
    """The same for each of the powers."""
    size: int
    """The number of the band's coefficients."""
    power: float
    """The recording's power in the band."""
    unexplained: float
    """The power of the part of the waveform that no run has."""
    log_power_errors: np.ndarray
    """The recording's log powers less the model's."""
    loudness: int
    """It is 1 if the recording has far more power than the model, -1 if far less, and else 0."""

    @property
    def share(self) -> float:
        """The amplitude that is unexplained, as a share of the recording's."""
        return float(np.sqrt(self.unexplained / (self.power + self.size)))

    @property
    def model_power(self) -> float:
        """The model's power in the band."""
        return float((self.power + self.size) * np.exp(-self.log_power_errors[0]) - self.size)

    @property
    def is_explained(self) -> bool:
        """Whether the model has about the recording's waveform and power in this band."""
        return self.share**2 <= UNEXPLAINED_SHARE and self.loudness == 0


def by_signal(errors: Mapping[BandKey, BandError]) -> dict[tuple[int, int], list[BandError]]:
    """Group the bands by the indices of their recording and sensor, from the lowest octave up."""
    signals: dict[tuple[int, int], list[BandError]] = {}
    for key in sorted(errors):
        signals.setdefault((key.recording, key.sensor), []).append(errors[key])
    return signals


def _explained_powers(bands: Sequence[BandError]) -> np.ndarray:
    """Return each band's power, which counts only as far as the model explains it well."""
    powers = np.zeros(len(bands))
    for index, band in enumerate(bands):
        if band.loudness == 0:
            powers[index] = band.power * max(1 - band.share / UNEXPLAINED_SHARE, 0)
    return powers


def main_band(bands: Sequence[BandError]) -> int:
    """Return the index of the band with the most power that the model explains well."""
    return int(np.argmax(_explained_powers(bands)))


def unexplained_share(bands: Sequence[BandError]) -> float:
    """Return the share of the amplitude that is unexplained in the bands that count.

    They are pooled, since any one of them may have no error by chance.
    """
    weights = np.maximum(_explained_powers(bands), 1e-300)
    return float(np.average([band.share for band in bands], weights=weights))


def believed(errors: Mapping[BandKey, BandError]) -> dict[BandKey, bool]:
    """Return whether each band is to be used: it is explained, and below any cut-off.

    The cut-off is the first band, from the main one up, that is not explained. Above a motion that
    the model lacks, any likeness between the two is chance.
    """
    is_believed = {}
    for signal, bands in by_signal(errors).items():
        main = main_band(bands)
        is_cut_off = False
        for octave, band in enumerate(bands):
            is_cut_off |= octave >= main and not band.is_explained
            is_believed[BandKey(*signal, octave)] = band.is_explained and not is_cut_off
    return is_believed


def is_missed(bands: Sequence[BandError]) -> bool:
    """Whether the model fails to explain the signal that has these bands."""
    powers = np.array([band.model_power for band in bands])
    explained = np.sum(powers, where=[band.is_explained for band in bands])
    return bands[main_band(bands)].share > POOR_FIT or explained < _LEAST_EXPLAINED * powers.sum()


def is_quieter(errors: Mapping[BandKey, BandError]) -> bool:
    """Whether the recording has far less motion than the model in some bands, and more in none.

    An effect that the model lacks adds motion. Where there is only less, the values are to blame.
    """
    loudness = [error.loudness for error in errors.values()]
    return loudness.count(-1) >= 2 and 1 not in loudness


def band_error(
    waveform: Regression, powers: Regression, observed: OctaveBand, at: np.ndarray
) -> BandError:
    """Return the model's error in a band, `at` a point in whitened coordinates.

    A model's error does not average out as noise does. It is taken to have only `FREEDOMS` in a
    band, however many coefficients it shows in.
    """
    squares = (waveform.observed - at @ waveform.slopes) ** 2
    throughout = waveform.variance * waveform.excess(squares, 1 / waveform.variance)
    locally = scipy.ndimage.uniform_filter1d(squares - 3 * waveform.variance, _NEIGHBOURS)
    error = np.maximum(throughout, locally)
    error *= max(np.sum(error / (error + waveform.variance)) / FREEDOMS, 1.0)
    unexplained = waveform.excess(squares, 1.0) * observed.size

    log_power_errors = powers.observed - at @ powers.slopes
    power = float(np.expm1(observed.powers[0])) * observed.size
    throughout = powers.variance * powers.excess(log_power_errors**2, 1 / powers.variance)
    singly = log_power_errors**2 - 4 * powers.variance
    power_error = np.maximum(throughout, singly) * max(len(log_power_errors) / 2, 1)
    # A band whose waveform is missed says as little by its power.
    power_error += len(log_power_errors) * unexplained / (power + observed.size)
    overall = log_power_errors[0]  # The first of the powers is that of the whole band.
    is_far = abs(overall) > np.log(_POWER_RATIO) + 2 * np.sqrt(powers.variance[0])
    return BandError(
        waveform_variances=error,
        power_variances=power_error,
        size=observed.size,
        power=power,
        unexplained=unexplained,
        log_power_errors=log_power_errors,
        loudness=int(np.sign(overall)) if is_far else 0,
    )
