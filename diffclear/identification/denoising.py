"""Taking the noise out of a measured motion, before it is differentiated twice."""

import itertools

import numpy as np
import scipy

from ..mechanism.measured import usual_interval
from .noise import noise_level, rounding_error

_DEGREE = 5
"""A quintic has a smooth acceleration, and unlike a natural spline leaves it free at the ends."""
_HARMLESS = 0.005
"""Noise that makes less than this share of the RMS acceleration is left in."""
_GROWTH = 1.25
"""The ratio of each spacing of the knots that is tried to the one before."""
_LONG_GAP = 10
"""A gap of more than so many of the usual intervals hides what the motion did."""


def stretches(times: np.ndarray) -> list[slice]:
    """Split the increasing `times` of a signal's samples at their long gaps."""
    is_long = np.diff(times) > _LONG_GAP * usual_interval(times)
    edges = [0, *(np.flatnonzero(is_long) + 1), len(times)]
    return [slice(first, end) for first, end in itertools.pairwise(edges)]


def denoised(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a motion's samples without their white noise and rounding. Gaps stay NaN.

    A clean motion is returned as it is, and so is one that is sampled too coarsely for its noise to
    be told from it.
    """
    present = np.isfinite(values)
    instants, slots = np.unique(times[present], return_inverse=True)
    levels = np.bincount(slots, values[present]) / np.bincount(slots)
    parts = [_smoothed(instants[rows], levels[rows]) for rows in stretches(instants)]
    smooth = np.full(len(values), np.nan)
    smooth[present] = np.concatenate(parts)[slots]
    return smooth


def _smoothed(times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the values of a least-squares spline with as many knots as the samples support.

    That is judged by the criterion of Schwarz (1978), doi:10.1214/aos/1176344136.
    """
    count = len(levels)
    if count < 4 * _DEGREE:
        return levels

    # Each estimate of the noise is too high for some motions: an uneven clock, and sharp corners.
    finest, size = _spline(times, levels, 2)
    unexplained = np.sum((levels - finest) ** 2) / (count - size)
    rounding = rounding_error(levels) ** 2
    variance = max(min(noise_level(levels) ** 2, unexplained), rounding)
    if 6 * variance <= _HARMLESS**2 * np.mean(np.diff(levels, 2) ** 2):
        return levels

    def score(fitted: np.ndarray, size: int) -> float:
        # A slow encoder's staircase could be followed closely, but only by fitting its rounding.
        misfit = max(np.sum((levels - fitted) ** 2), count * rounding)
        return misfit + np.log(count) * size * variance

    best = levels
    least = score(finest, size)
    spacing = 3.0
    while spacing < _GROWTH * count:
        fitted, size = _spline(times, levels, spacing)
        trial = score(fitted, size)
        if trial < least:
            best = fitted
            least = trial
        elif trial > 4 * least:
            break
        spacing *= _GROWTH
    return best


def _spline(times: np.ndarray, levels: np.ndarray, spacing: float) -> tuple[np.ndarray, int]:
    """Fit a spline with a knot every `spacing` samples, and return its values and its size."""
    pieces = max(int((len(times) - _DEGREE) / spacing), 1)
    places = np.linspace(0, len(times) - 1, pieces + 1)[1:-1]
    knots = np.interp(places, np.arange(len(times)), times)
    # `make_lsq_spline` gives the same, but its time grows with the square of the record.
    spline = scipy.interpolate.splrep(times, levels, k=_DEGREE, task=-1, t=knots)
    return np.asarray(scipy.interpolate.splev(times, spline)), pieces + _DEGREE
