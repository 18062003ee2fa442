"""Profile likelihoods: intervals that do not assume the misfit to be a parabola.

See Raue et al. (2009), doi:10.1093/bioinformatics/btp358.
"""

import numpy as np

from .assessment import Uncertainty
from .estimator import Solution
from .result import Z95, Profile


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
    along = uncertainty.valley(index) / np.sqrt(uncertainty.formal[index, index])
    along = along if uncertainty.determined[index] else np.eye(len(point))[index]
    along = along * solution.prior.free
    samples, ends = [(point[index], 0.0)], []
    for side in (-1, 1):
        last, end = samples[0], None
        for distance in (1, 2, 3, 5, 8, 16, 32):
            trial = np.clip(point + side * distance * deviation * along, 0, 1)
            if trial[index] == last[0]:
                break
            rise = max(solution.profile(index, trial) - best, 0.0) / inflation
            if not np.isfinite(rise):  # A failed refit says nothing about where the end is.
                break
            samples.append((trial[index], rise))
            if rise > Z95**2:
                end = np.interp(Z95, np.sqrt([last[1], samples[-1][1]]), [last[0], trial[index]])
                break
            last = samples[-1]
        ends.append(end)

    def value(coordinate: float) -> float:
        return float(scaling.values(np.full(len(point), coordinate))[index])

    coordinates, rises = zip(*sorted(samples), strict=True)
    low, high = (None if end is None else value(end) for end in ends)
    return Profile(tuple(map(value, coordinates)), tuple(map(float, rises)), (low, high))
