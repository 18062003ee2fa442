"""What either way of fitting hands over to be judged."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .curves import Followed
from .descent import Candidate
from .finish import Linear
from .result import Windows


class Optimum(NamedTuple):
    point: np.ndarray
    tolerance: float
    fitted: list[Linear]
    """For each sensor. Whatever unknown states could explain is gone from the Jacobians."""
    tighter: list[Linear]
    """The same from a much tighter solve."""
    weights: np.ndarray
    """What each sensor's residuals were multiplied by."""
    unknowns: int
    """How many numbers were fitted, states included."""
    sways: np.ndarray
    """How far each sensor typically moves, in units of its noise, when the unknowns are wrong."""
    profiled: Callable[[int, np.ndarray], float]
    """The least chi-squared near a point, with one of its coordinates held."""
    horizon: float
    followed: list[Followed]
    candidates: Sequence[Candidate] = ()
    windows: Windows | None = None
