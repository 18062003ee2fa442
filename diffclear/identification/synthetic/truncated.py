"""Draws from a normal distribution that is cut off at the faces of the unit cube."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import ndtr, ndtri

_SWEEPS = 20
"""The number of Gibbs sweeps. Few are needed, as only the faces couple whitened coordinates."""


class Normal(NamedTuple):
    """A normal distribution with the density `exp(information @ x - x @ precision @ x / 2)`."""

    precision: np.ndarray
    information: np.ndarray

    def __add__(self, other: "Normal") -> "Normal":  # type: ignore[override]
        """Multiply the two densities, which adds their natural parameters."""
        return Normal(self.precision + other.precision, self.information + other.information)


def mode(normal: Normal) -> np.ndarray:
    """Return the most likely point of the cube."""
    root = np.linalg.cholesky(normal.precision)
    return lsq_linear(root.T, np.linalg.solve(root, normal.information), (0, 1), "bvls").x


def draw(normal: Normal, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` independent points, from as many Gibbs chains in whitened coordinates."""
    root = np.linalg.cholesky(normal.precision)
    start = np.clip(mode(normal), 1e-9, 1 - 1e-9)
    whitened = np.tile(root.T @ start - np.linalg.solve(root, normal.information), (count, 1))
    points = np.tile(start, (count, 1))
    axes = np.linalg.inv(root)
    for index in np.tile(np.arange(len(start)), _SWEEPS):
        axis = axes[index]
        moves = np.abs(axes[index]) > 1e-12
        points -= np.outer(whitened[:, index], axis)
        # The range of this coordinate that keeps each point in the cube, given the others.
        ends = np.array([face - points[:, moves] for face in (0, 1)]) / axis[moves]
        low = ends.min(axis=0).max(axis=1)
        high = ends.max(axis=0).min(axis=1)
        # A standard normal is drawn within that, by inverting its distribution function.
        side = np.where(low > 0, -1, 1)  # Only the lower tail keeps its digits.
        near = ndtr(side * low)
        far = ndtr(side * high)
        drawn = side * ndtri(near + (far - near) * rng.random(count))
        # Beyond even those digits, all of the weight is at the nearer face.
        whitened[:, index] = np.clip(np.where(np.isfinite(drawn), drawn, 0.0), low, high)
        points += np.outer(whitened[:, index], axis)
    return np.clip(points, 0, 1)
