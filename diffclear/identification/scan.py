"""The first stage of a fit: race many points along the recording, and keep those that follow it."""

import numpy as np
from scipy.stats import qmc

from .._errors import ComputationError
from .loss import BLOCK
from .problem import Problem

GROWTH = 1.6
"""How much longer each horizon is than the last."""

_LOST = 2.0
"""The mean loss at which a run has plainly left the data; a perfect one has 1.1."""


def sobol_points(count: int, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    return qmc.Sobol(dimensions, rng=rng).random_base2((count - 1).bit_length())[:count]


def next_horizon(problem: Problem, horizon: float, growth: float = GROWTH) -> float:
    """A horizon that holds `growth` times as many measurements, or nearly all that are left."""
    count = int(np.searchsorted(problem.ages, horizon, side="right") * growth) + 1
    return problem.duration if count * growth**0.3 >= len(problem.ages) else problem.ages[count]


def race(problem: Problem, keep: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """The best `keep` points of a scan, and the first horizon on which to refine them.

    That horizon is the shortest on which most of even those points have left the data. Any
    shorter and the data could not yet tell them apart; any longer and they would be lost in
    local minima.
    """
    count = int(np.clip(2 ** (problem.size + 6), 128, 1024))
    points = np.vstack([problem.point({}), sobol_points(count, problem.size, rng)])
    horizon = problem.ages[min(BLOCK * (problem.size + 1), len(problem.ages) - 1)]
    while True:
        landscape = problem.landscape(horizon)
        losses = landscape.losses(points)
        order = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]
        if len(order) == 0:
            reason = landscape.status(points[0]).message
            raise ComputationError(f"every trial point failed to simulate: {reason}")
        measured = problem.counted(horizon).sum()
        points, losses = points[order], losses[order]
        if horizon >= problem.duration or losses[:keep][-1] > _LOST * measured:
            return points[:keep], horizon
        # Points that the data cannot yet tell from the best all stay in.
        tied = np.count_nonzero(losses < losses[0] + 0.3 * measured)
        points, horizon = (
            points[: max(tied, len(points) // 2, 4 * keep)],
            next_horizon(problem, horizon),
        )
