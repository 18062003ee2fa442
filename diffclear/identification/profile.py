"""Profile likelihoods: intervals that do not assume the misfit to be a parabola.

See Raue et al. (2009), doi:10.1093/bioinformatics/btp358.
"""

from typing import NamedTuple

import numpy as np

from .assessment import Uncertainty
from .estimator import Solution
from .result import Z95, Profile


class _Sample(NamedTuple):
    """A value of the profiled coordinate, and the rise in chi-squared there."""

    coordinate: float
    rise: float


def profile(solution: Solution, uncertainty: Uncertainty, index: int) -> Profile | None:
    """Trace the profile likelihood of the coordinate `index`.

    It steps out to either side of the estimate and refits the other coordinates, until chi-squared
    has risen past its 95 % level. The result is None if even the estimate cannot be refitted.
    """
    point = solution.point
    scaling = solution.problem.unknowns.scaling
    deviation = min(uncertainty.deviations[index], 0.125)
    # The loss knows nothing of rivals, or of the solver's error.
    inflation = uncertainty.covariance[index, index] / uncertainty.formal[index, index]
    best = solution.profile(index, point)
    if not np.isfinite(best):
        return None
    # The other coordinates start where the linear model expects them.
    if uncertainty.determined[index]:
        along = uncertainty.valley(index) / np.sqrt(uncertainty.formal[index, index])
    else:
        along = np.eye(len(point))[index]
    along = along * solution.prior.free
    optimum = _Sample(point[index], 0.0)
    samples = [optimum]

    def walk(side: int) -> float | None:
        """Add the samples to one `side`, and return the end of the interval if they reach it."""
        last = optimum
        for distance in (1, 2, 3, 5, 8, 16, 32):
            trial = np.clip(point + side * distance * deviation * along, 0, 1)
            if trial[index] == last.coordinate:  # It is on a bound.
                return None
            rise = max(solution.profile(index, trial) - best, 0.0) / inflation
            if not np.isfinite(rise):  # A failed refit says nothing about where the end is.
                return None
            samples.append(_Sample(trial[index], rise))
            if rise > Z95**2:
                # Were the profile a parabola, the root of its rise would be a straight line.
                return np.interp(Z95, np.sqrt([last.rise, rise]), [last.coordinate, trial[index]])
            last = samples[-1]
        return None

    ends = [walk(-1), walk(1)]

    def value(coordinate: float) -> float:
        return float(scaling.values(np.full(len(point), coordinate))[index])

    coordinates, rises = zip(*sorted(samples), strict=True)
    low, high = (None if end is None else value(end) for end in ends)
    return Profile(tuple(map(value, coordinates)), tuple(map(float, rises)), (low, high))
