"""A population of trial points, which finds starts for descents where the misfit is rough.

It evolves by differential evolution (Storn and Price 1997, doi:10.1023/A:1008202821328), with each
member drawn towards one of the best, as in Zhang and Sanderson (2009),
doi:10.1109/TEVC.2009.2014613.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_ELITE = 0.2
"""The share of the members towards which the others are drawn."""

_STRIDES = (0.4, 0.9)
"""The range of the factor on the differences between members."""

_CROSSOVER = 0.9
"""The chance that a trial changes a coordinate."""


class Population(NamedTuple):
    """Points as rows, and their scores, with the best first."""

    points: np.ndarray
    scores: np.ndarray

    @classmethod
    def best_of(cls, points: np.ndarray, scores: np.ndarray, count: int) -> "Population":
        order = np.argsort(scores, kind="stable")[:count]
        return cls(points[order], scores[order])

    def evolved(
        self, score: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
    ) -> "Population":
        """Return the next generation. Each member is replaced only by its own, better, trial."""
        points = self.points
        count = len(points)
        leaders = points[rng.integers(max(int(_ELITE * count), 1), size=count)]
        first, second = points[rng.integers(count, size=(2, count))]
        steps = rng.uniform(*_STRIDES, (count, 1)) * (leaders - points + first - second)
        trials = points + steps * (rng.random(points.shape) < _CROSSOVER)
        # Halving the way to a bound keeps the members from piling up on it.
        trials = np.where(trials > 1, (1 + points) / 2, trials)
        trials = np.where(trials < 0, points / 2, trials)
        scores = score(trials)
        is_better = scores < self.scores
        kept = np.where(is_better[:, None], trials, points)
        return self.best_of(kept, np.minimum(scores, self.scores), count)

    def distinct(self, count: int, coordinates: np.ndarray) -> np.ndarray:
        """Return the best member, then good ones that are far from it in these `coordinates`."""
        good = self.points[np.isfinite(self.scores)][: max(len(self.points) // 3, count)]
        chosen = [0]
        while len(chosen) < min(count, len(good)):
            offsets = good[:, None, coordinates] - good[chosen][:, coordinates]
            distances = np.linalg.norm(offsets, axis=2).min(axis=1)
            ranks = 1 + np.arange(len(good))  # A worse member must be farther off to be chosen.
            chosen.append(int(np.argmax(distances / np.sqrt(ranks))))
        return self.points[list(dict.fromkeys(chosen))]
