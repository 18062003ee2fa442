"""Unknowns without bounds, such as a network's weights, as coordinates of a fit."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike

PRIOR_DEVIATION = 10.0
"""Each weight has a normal prior about its start, of this many times its scale. That is too weak to
bend a law, but it holds still the many combinations of weights that the data cannot see."""


class Embedding(eqx.Module):
    """The affine map `origin + basis @ values` from coordinates' values to arrays by key.

    Without a basis, the values are the arrays' entries themselves.
    """

    shapes: tuple[tuple[str, tuple[int, ...]], ...] = eqx.field(static=True, default=())
    origin: np.ndarray | None = None
    basis: np.ndarray | None = None

    @property
    def size(self) -> int:
        """The number of values that it takes."""
        if self.basis is not None:
            return self.basis.shape[1]
        return sum(math.prod(shape) for _, shape in self.shapes)

    def __call__(self, values: np.ndarray | Array) -> dict[str, np.ndarray | Array]:
        flat = values if self.basis is None else self.basis @ values + self.origin
        arrays = {}
        first = 0
        for key, shape in self.shapes:
            arrays[key] = flat[first : first + math.prod(shape)].reshape(shape)
            first += math.prod(shape)
        return arrays


class WeightCoordinates(NamedTuple):
    """Coordinates that are linear in the weights. Each has the value `lower` at 0 and `upper` at 1.

    `centre` and `precision` are those of the prior's residuals, `precision * (point - centre)`.
    """

    keys: Mapping[str, str]
    """The model's key for each coordinate, by the coordinate's name."""
    lower: np.ndarray
    upper: np.ndarray
    start: np.ndarray
    """The values at which a fit starts."""
    centre: np.ndarray
    precision: np.ndarray
    embedding: Embedding

    @classmethod
    def of(cls, arrays: Mapping[str, ArrayLike]) -> "WeightCoordinates":
        """Make an unbounded coordinate for each entry: its value over its array's scale.

        That scale is the root mean square, or one if that is more, since biases often start at 0.
        """
        floats = {key: np.asarray(array, dtype=float) for key, array in arrays.items()}
        keys = {}
        entries = []
        sizes = []
        for key, array in floats.items():
            flat = array.ravel()
            for index in range(flat.size):
                keys[f"{key}[{index}]" if array.ndim else key] = key
            root_mean_square = np.sqrt(np.sum(flat**2) / max(flat.size, 1))
            entries.extend(flat)
            sizes.extend([root_mean_square] * flat.size)
        start = np.array(entries, float)
        scales = np.maximum(np.array(sizes, float), 1.0)
        return cls(
            keys=keys,
            lower=0 * scales,
            upper=scales,
            start=start,
            centre=start / scales,
            precision=np.full(len(start), 1 / PRIOR_DEVIATION),
            embedding=Embedding(tuple((key, array.shape) for key, array in floats.items())),
        )

    @property
    def is_bounded(self) -> bool:
        """Whether these are the bounded combinations that `box` makes, and not single weights."""
        return self.embedding.basis is not None

    def box(self, point: np.ndarray, axes: np.ndarray, radius: float) -> "WeightCoordinates":
        """Make bounded coordinates for moves of up to `radius` along orthonormal `axes`.

        The moves start from `point`. It and the columns of `axes` are in the present, unbounded
        coordinates.
        """
        count = axes.shape[1]
        owners = np.array(list(self.keys.values()))[np.argmax(np.abs(axes), axis=0)]
        scales = self.upper
        shapes = self.embedding.shapes
        return WeightCoordinates(
            keys={f"the learned {key} ({i + 1})": str(key) for i, key in enumerate(owners)},
            lower=np.full(count, -radius),
            upper=np.full(count, radius),
            start=np.zeros(count),
            centre=0.5 + (self.centre - point) @ axes / (2 * radius),
            precision=np.full(count, 2 * radius / PRIOR_DEVIATION),
            embedding=Embedding(shapes, scales * point, scales[:, None] * axes),
        )
