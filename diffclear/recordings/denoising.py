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
_SHORTEST = 2
"""The fewest samples between two knots."""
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
    # Samples that share a time are averaged.
    instants, slots = np.unique(times[present], return_inverse=True)
    levels = np.bincount(slots, values[present]) / np.bincount(slots)
    parts = [_smoothed(instants[rows], levels[rows]) for rows in stretches(instants)]
    smooth = np.full(len(values), np.nan)
    smooth[present] = np.concatenate(parts)[slots]
    return smooth


def _smoothed(times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the values of a least-squares spline that has knots only where the samples need them.

    Its pieces are halved for as long as they miss the samples by more than the noise, so it stays
    smooth between sharp events.
    """
    count = len(levels)
    if count < 4 * _DEGREE:
        return levels

    # Each estimate of the noise is too high for some motions: an uneven clock, and sharp corners.
    finest = np.arange(_DEGREE, count - _DEGREE, _SHORTEST)
    misses = levels - _spline(times, levels, finest)
    unexplained = np.sum(misses**2) / (count - len(finest) - _DEGREE - 1)
    rounding = rounding_error(levels) ** 2
    variance = max(min(noise_level(levels) ** 2, unexplained), rounding)
    # The second differences of white noise have 1 + 4 + 1 times its variance.
    if 6 * variance <= _HARMLESS**2 * np.mean(np.diff(levels, 2) ** 2):
        return levels

    knots = np.zeros(0, int)
    fitted = _spline(times, levels, knots)
    while True:
        starts = np.r_[0, knots]
        sizes = np.diff(starts, append=count)
        middles = starts + sizes // 2
        can_halve = (sizes >= 2 * _SHORTEST) & (middles >= _DEGREE) & (middles < count - _DEGREE)
        halved = _spline(times, levels, np.union1d(knots, middles[can_halve]))
        misfits = np.add.reduceat((levels - fitted) ** 2, starts)
        gains = np.add.reduceat((halved - fitted) ** 2, starts)
        # The first test sees a slight error that is smooth, and the second one that is rapid.
        is_needed = gains > np.log(count) * variance
        is_needed |= misfits > variance * (sizes + 4 * np.sqrt(2 * sizes))
        # A slow encoder's staircase could be followed closely, but only by fitting its rounding.
        is_needed &= misfits > 1.2 * sizes * rounding
        if not np.any(is_needed & can_halve):
            break
        knots = np.union1d(knots, middles[is_needed & can_halve])
        fitted = halved if np.all(is_needed[can_halve]) else _spline(times, levels, knots)
    is_coarse = len(knots) > count / (2 * _SHORTEST)
    return levels if is_coarse else fitted


def _spline(times: np.ndarray, levels: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the values of the least-squares spline with inner knots at the samples `knots`."""
    # `make_lsq_spline` gives the same, but its time grows with the square of the record.
    spline = scipy.interpolate.splrep(times, levels, k=_DEGREE, task=-1, t=times[knots])
    return np.asarray(scipy.interpolate.splev(times, spline))
