"""What an estimator is given, and what it hands back to be judged."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .descent import Descent
from .forward import Trajectory
from .problem import Problem
from .result import FitWarning, Windows
from .uncertainty import Uncertainty


class Options(NamedTuple):
    """The arguments of `fit` that concern its estimators."""

    descent: Descent
    rng: np.random.Generator
    finish: bool = True
    """Whether least squares may follow the optimiser."""
    patient: bool = True
    """If not, raise `ModelMismatch` as soon as it is clear that the noise will not be reached."""
    start: np.ndarray | None = None
    """A point that is known to follow the record, so that no search is needed."""
    held: Mapping[int, float] = {}
    """Coordinates that are known already, in windows whose states alone are wanted."""
    device: str = "cpu"
    client: object = None


class ModelMismatch(Exception):
    """An impatient estimator cannot bring the residuals down to the noise."""

    def __init__(self, windows: Windows | None = None) -> None:
        super().__init__()
        self.windows = windows


class Solution(NamedTuple):
    """An estimator's answer."""

    point: np.ndarray
    uncertainty: Uncertainty
    trajectories: Sequence[Trajectory]
    """The model along each whole recording, with NaN where it did not follow."""
    believed: Mapping[str, float]
    """For each sensor, the frequency (Hz) up to which the model explains it."""
    warnings: Sequence[FitWarning]
    """The estimator's own reasons for doubt."""
    profile: Callable[[int, np.ndarray], float]
    """The least chi-squared near a point, with the coordinate of that index held."""
    tolerance: float
    horizon: float
    windows: Windows | None = None


class AbstractEstimator(abc.ABC):
    """A way to find a study's parameters. Pass one to `fit`, or let `fit` choose."""

    @abc.abstractmethod
    def estimate(self, problem: Problem, options: Options) -> Solution:
        """Raises `ComputationError` if no trial point can be simulated."""
