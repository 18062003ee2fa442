"""What a search has found so far: the minima of a misfit, and how well the best one fits."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..descent import Candidate
from ..residuals import by_sensor
from ..rig.kinds import Fault
from ..tiles import KNEE
from .misfit import AT_THE_NOISE, LEAST_IN_STEP, Misfit

_KEPT_IN_STEP = 0.75
"""A run that is lost in the latter half of its horizon is in step with less than this share."""

_VALLEY = 0.02
"""Rough minima whose parameters agree within this share of their bounds are one."""


class Found(NamedTuple):
    """The distinct minima of a `misfit` with the best first, and the `faults` that it has freed."""

    misfit: Misfit
    minima: list[Candidate]
    faults: tuple[Fault, ...] = ()

    @property
    def point(self) -> np.ndarray:
        return self.minima[0].point

    @property
    def loss(self) -> float:
        return self.minima[0].loss

    @property
    def is_at_the_noise(self) -> bool:
        return self.misfit.is_at_the_noise(self.point)

    @property
    def mean_square(self) -> float:
        return self.misfit.stretch.mean_square(self.point)

    def missed(self) -> list[int]:
        """Return the indices of the sensors whose signals are unlike the run's."""
        stretch = self.misfit.stretch
        sensors = by_sensor(stretch.problem, stretch.trajectories(self.point))
        return [index for index, sensor in enumerate(sensors) if sensor.is_missed]

    def in_step(self) -> float:
        """Return the share of the record that the run follows, but for the sensors it misses."""
        return self.misfit.stretch.share * self.misfit.in_step(self.point, self.missed())

    def is_in_step(self) -> bool:
        return self.is_at_the_noise or self.in_step() > LEAST_IN_STEP

    def is_worse_than(self, shorter: "Found") -> bool:
        """Whether the residuals have grown clearly beyond those on a `shorter` horizon."""
        expected = 1.5 * shorter.misfit.weighing.misfit + AT_THE_NOISE
        has_grown = self.mean_square > KNEE * max(shorter.mean_square, 1.0)
        return has_grown or self.misfit.weighing.misfit > expected

    def is_lost_after(self, shorter: "Found") -> bool:
        """Whether the run falls out of step, and explains less than on a `shorter` horizon."""
        before = shorter.misfit.stretch.explained(shorter.point)
        after = self.misfit.stretch.explained(self.point)
        return after < before and self.misfit.in_step(self.point) < _KEPT_IN_STEP

    def note(self) -> None:
        """Add the best minimum to the fit's history."""
        stretch = self.misfit.stretch
        stretch.problem.note(self.point, self.mean_square, stretch.share)


def best_first(minima: Iterable[Candidate]) -> list[Candidate]:
    return sorted(minima, key=lambda minimum: minimum.loss)


def rescored(minima: Iterable[Candidate], misfit: Misfit) -> list[Candidate]:
    """Give the minima their losses under another `misfit`, so that they can be compared there."""
    return [minimum._replace(loss=misfit.loss(minimum.point)) for minimum in minima]


def in_separate_valleys(minima: Sequence[Candidate], indices: Sequence[int]) -> list[Candidate]:
    """Drop each minimum that is only a ripple beside an earlier one, in these coordinates."""
    kept: list[Candidate] = []
    for minimum in minima:
        distances = (np.abs(minimum.point - other.point)[indices].max(initial=0) for other in kept)
        if all(distance > _VALLEY for distance in distances):
            kept.append(minimum)
    return kept
