"""Estimates of a sensor's noise, quantisation and clipping, made from its signal alone."""

import math
from collections.abc import Sequence

import numpy as np
from numpy import fft
from scipy import linalg


def noise_level(signal: np.ndarray, correlations: Sequence[float] = (1.0,)) -> float:
    """Estimate the standard deviation of the white noise in a well-sampled signal.

    Fourth differences cancel the smooth part. Stretches where they stand well above those of the
    quietest hold impacts, and are left out. A quantised sensor at rest shows no noise at all, so
    the result is never less than its rounding error.

    If the noise has passed a filter, `correlations` are those of samples 0, 1, 2... steps apart.
    """
    order = 4
    block = 32
    # `weights` make one difference, whose variance for unit noise is the divisor of `squares`.
    weights = np.diff(np.eye(order + 1), order, axis=0)[0]
    covariance = linalg.toeplitz(np.pad(correlations, (0, order))[: order + 1])
    values = signal[np.isfinite(signal)]
    squares = np.diff(values, order) ** 2 / (weights @ covariance @ weights)
    if len(squares) == 0:
        return 0.0
    blocks = np.array_split(squares, math.ceil(len(squares) / block))
    levels = np.array([part.mean() for part in blocks])
    quiet = levels[levels <= 3.5 * np.quantile(levels, 0.1)]
    return max(float(np.sqrt(quiet.mean())), rounding_error(values))


def rounding_error(values: np.ndarray) -> float:
    """Return a quantised signal's step over the square root of 12, and zero for any other signal.

    A quantised signal repeats its levels, and they lie whole steps apart, but for the rounding of
    the digits that were saved. Two levels are not enough to tell a step from a jump in the motion.
    """
    gaps = np.diff(np.unique(values))
    gaps = gaps[gaps > 1e-9 * np.abs(values).max()]
    if not 2 <= len(gaps) < 0.9 * len(values):
        return 0.0
    step = np.mean(gaps[gaps < 1.5 * np.quantile(gaps, 0.1, method="lower")])
    multiples = gaps[gaps < 20 * step] / step
    is_whole = np.abs(multiples - np.round(multiples)) < 0.2
    return float(step / np.sqrt(12)) if is_whole.mean() > 0.9 and len(multiples) >= 2 else 0.0


def noise_spectrum(residuals: np.ndarray, length: int) -> np.ndarray:
    """Return the residuals' power spectrum at the frequencies of a real FFT of this `length`.

    It is that of an autoregression from the Yule-Walker equations, and is flat for white noise. The
    order is chosen by the criterion of Schwarz (1978), doi:10.1214/aos/1176344136.
    """
    count = len(residuals)
    autocovariance = fft.irfft(np.abs(fft.rfft(residuals, length)) ** 2, length)[:count] / count
    # A slight addition keeps the equations solvable for residuals that have no noise at all.
    autocovariance[0] = autocovariance[0] * (1 + 1e-12) + 1e-300
    # The model to beat is white noise, of order zero.
    best = count * np.log(autocovariance[0])
    variance = autocovariance[0]
    coefficients = np.zeros(0)
    for order in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64):
        if 10 * order > count:
            break
        trial = linalg.solve_toeplitz(autocovariance[:order], autocovariance[1 : order + 1])
        innovation = max(
            autocovariance[0] - trial @ autocovariance[1 : order + 1], 1e-14 * autocovariance[0]
        )
        score = count * np.log(innovation) + order * np.log(count)
        if score < best:
            best = score
            variance = innovation
            coefficients = trial
    return variance / np.abs(fft.rfft(np.r_[1.0, -coefficients], length)) ** 2


def correlation_length(residuals: np.ndarray) -> float:
    """Return how many consecutive residuals are worth one independent one: 1 for white noise."""
    # Padding to twice the length keeps the FFT's autocovariance from wrapping round.
    length = 2 ** (2 * len(residuals) - 1).bit_length()
    power = noise_spectrum(residuals, length)
    return float(np.mean((power / power.mean()) ** 2))


def clipping_limits(values: np.ndarray) -> np.ndarray:
    """Return the lower and upper levels at which a signal is cut off; infinite where it is not.

    A limit is an extreme that is reached far more often than the levels just inside it.
    """
    counts = np.unique(values, return_counts=True)[1]
    if len(counts) < 20:
        return np.array([-np.inf, np.inf])
    is_cut = [end[0] >= 3 * end[1:10].max() for end in (counts, counts[::-1])]
    return np.where(is_cut, [values.min(), values.max()], [-np.inf, np.inf])
