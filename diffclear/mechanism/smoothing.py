"""The smoothing spline that takes the noise out of a measured input."""

import numpy as np
import scipy

_FINEST = 1000
"""The samples in a period of the cut-off, beyond which they are averaged before they are smoothed.
With many more, the smoothing's equations would be lost in rounding."""


def smoothed(times: np.ndarray, levels: np.ndarray, cutoff: float) -> np.ndarray:
    """Return the values of the smoothing spline that halves the amplitude at `cutoff` (Hz).

    The method is that of Reinsch (1967), doi:10.1007/BF02162161. SciPy's `make_smoothing_spline`
    gives the same, but loops over the samples in Python.
    """
    spacing = np.mean(np.diff(times))
    stride = int(min(1 / (cutoff * spacing), len(times)) / _FINEST)
    if stride > 1:
        return _smoothed_in_bins(times, levels, cutoff, len(times) // stride)
    # The gain is 1 / (1 + penalty w^4), for w in radians a sample. Time is counted in samples.
    penalty = (2 * np.pi * cutoff * spacing) ** -4
    gaps = np.diff(times) / spacing
    before = gaps[:-1]
    after = gaps[1:]
    # `bends` gives the change of slope at each inner sample.
    weights = [1 / before, -1 / before - 1 / after, 1 / after]
    bends = scipy.sparse.diags_array(weights, offsets=[0, 1, 2], shape=(len(after), len(times)))
    # The spline's second derivatives at the inner samples solve a system of five diagonals.
    roughness = penalty * (bends @ bends.T)
    diagonals = [
        roughness.diagonal(0) + (before + after) / 3,
        np.pad(roughness.diagonal(1) + after[:-1] / 6, (0, 1)),
        np.pad(roughness.diagonal(2), (0, 2)),
    ]
    curvatures = scipy.linalg.solveh_banded(np.array(diagonals), bends @ levels, lower=True)
    return levels - penalty * (bends.T @ curvatures)


def _smoothed_in_bins(
    times: np.ndarray, levels: np.ndarray, cutoff: float, count: int
) -> np.ndarray:
    """Smooth the means of `count` runs of samples, and read that spline at all the `times`."""
    bins = np.arange(len(times)) * count // len(times)
    sizes = np.bincount(bins)
    middles = np.bincount(bins, times) / sizes
    means = np.bincount(bins, levels) / sizes
    smooth_means = smoothed(middles, means, cutoff)
    return scipy.interpolate.CubicSpline(middles, smooth_means, bc_type="natural")(times)


def bending_ends(times: np.ndarray, levels: np.ndarray, reach: float) -> np.ndarray:
    """Return a cubic with the acceleration that a motion has within `reach` (s) of each end.

    A smoothing spline has none at its ends, so it is given only what this cubic leaves.
    """
    elapsed = times - times[0]
    count = max(int(np.searchsorted(elapsed, reach)), 5)

    def acceleration(end: slice) -> float:
        parabola = np.polynomial.Polynomial.fit(elapsed[end], levels[end], 2)
        return parabola.deriv(2)(0.0)

    first = acceleration(slice(count))
    last = acceleration(slice(-count, None))
    return first * elapsed**2 / 2 + (last - first) * elapsed**3 / (6 * elapsed[-1])
