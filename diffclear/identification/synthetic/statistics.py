"""The statistics by which a run is compared with a recording.

Each sensor is split into octave bands. A band's wavelet coefficients are its waveform, which is
informative once the runs keep in step with the record. The logarithm of its power, over the whole
record, over shorter stretches and in narrower bands, is informative even when they do not.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ...recordings import bands
from ...recordings.noise import clipping_limits
from ..forward import ForwardModel

_MOST_COEFFICIENTS = 4096
"""The most coefficients that are kept of one signal. Higher bands count by their power alone."""

_STRETCHES = (1, 4, 16, 64)
"""The numbers of stretches of time into which a band is cut for its powers."""

_SUBBANDS = (4, 16)
"""The numbers of narrower bands into which it is cut, to show at what frequency it rings."""

_POOLED = 6
"""A cut is made only if it leaves at least this many coefficients in each part."""


class OctaveBand(NamedTuple):
    """One octave of one sensor, for a recording or, along a first axis, for many runs."""

    waveform: np.ndarray
    """The wavelet coefficients over the noise. The highest bands of a long record keep none."""
    powers: np.ndarray
    """The logarithm of one plus the mean square: overall, in stretches, then in sub-bands."""
    size: int
    """The number of the band's coefficients, whether or not they are kept."""


class BandKey(NamedTuple):
    """The indices of a band's recording, sensor and octave. The lowest octave is 0."""

    recording: int
    sensor: int
    octave: int


def _counts(size: int, wanted: tuple[int, ...]) -> list[int]:
    """Return those of the `wanted` numbers of parts into which `size` coefficients can be cut."""
    return [count for count in wanted if count == 1 or size >= _POOLED * count]


def _block_means(squares: np.ndarray, count: int) -> np.ndarray:
    """Return the means of `count` nearly equal blocks along the last axis."""
    edges = np.arange(count + 1) * squares.shape[-1] // count
    return np.add.reduceat(squares, edges[:-1], axis=-1) / np.diff(edges)


def _bands(signals: np.ndarray) -> list[OctaveBand]:
    """Split signals, with time on the last axis, into the statistics of each octave."""
    octaves = []
    kept = 0
    for band in bands.split(signals.T):
        coefficients = band.T
        size = coefficients.shape[-1]
        energies = np.asarray(fft.dct(coefficients, norm="ortho")) ** 2
        squares = [
            *(_block_means(coefficients**2, count) for count in _counts(size, _STRETCHES)),
            *(_block_means(energies, count) for count in _counts(size, _SUBBANDS)),
        ]
        kept += size
        waveform = coefficients if kept <= _MOST_COEFFICIENTS else coefficients[..., :0]
        octaves.append(OctaveBand(waveform, np.log1p(np.concatenate(squares, axis=-1)), size))
    return octaves


def spectrum(band: OctaveBand) -> np.ndarray:
    """Return the energy in each of a band's narrowest sub-bands. A short band has none."""
    parts = max(_counts(band.size, _SUBBANDS), default=0)
    return np.exp(band.powers[..., band.powers.shape[-1] - parts :]) * band.size / max(parts, 1)


def statistic_times(band: OctaveBand) -> np.ndarray:
    """Return the time of each entry of the waveform and then of the powers, from 0 to 1.

    It is NaN for those that span the whole record.
    """
    parts = (band.waveform.shape[-1], *_counts(band.size, _STRETCHES))
    times = [np.where(count > 1, (np.arange(count) + 0.5) / count, np.nan) for count in parts]
    return np.concatenate([*times, np.full(sum(_counts(band.size, _SUBBANDS)), np.nan)])


def observed(forward: ForwardModel, recording: int) -> dict[BandKey, OctaveBand]:
    """Return the statistics of what was measured in the recording of that index."""
    return _statistics(forward, recording, forward.measured / forward.noise)


def simulated(
    forward: ForwardModel, recording: int, residuals: np.ndarray, rng: np.random.Generator
) -> dict[BandKey, OctaveBand]:
    """Return the statistics of runs with these `(runs, times, sensors)` residuals.

    The recording's noise and clipping are applied to them first.
    """
    noisy = residuals + forward.measured / forward.noise + rng.standard_normal(residuals.shape)
    for sensor, rows in enumerate(forward.present.T):
        limits = clipping_limits(forward.measured[rows, sensor]) / forward.noise[sensor]
        np.clip(noisy[..., sensor], *limits, out=noisy[..., sensor])
    return _statistics(forward, recording, noisy)


def _statistics(
    forward: ForwardModel, recording: int, signals: np.ndarray
) -> dict[BandKey, OctaveBand]:
    """Return the bands of each sensor in `signals`, which are in units of the noise."""
    # An offset is not motion, and must not pass for power that the model has explained.
    means = forward.measured.sum(axis=0) / np.maximum(forward.present.sum(axis=0), 1)
    signals = signals - means / forward.noise
    by_band = {}
    for sensor, rows in enumerate(forward.present.T):
        if rows.any():
            without_gaps = signals[..., sensor].compress(rows, axis=-1)
            for octave, band in enumerate(_bands(without_gaps)):
                by_band[BandKey(recording, sensor, octave)] = band
    return by_band
