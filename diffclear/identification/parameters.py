"""The unknowns of a fit, and the unit cube in which the search moves."""

import dataclasses
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from .._errors import InputError, located
from .._fields import Flag, Number, Real


@dataclasses.dataclass(frozen=True)
class Parameter:
    """An unknown between `bounds`, in SI units. `per_recording` gives each recording its own."""

    bounds: tuple[float, float]
    per_recording: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.bounds, Sized) or len(self.bounds) != 2:
            raise InputError(f"expected the bounds [lower, upper], not {self.bounds!r}.")
        lower, upper = (float(Number().convert(bound)) for bound in self.bounds)
        if lower >= upper:
            raise InputError(f"the lower bound, {lower:g}, must be below the upper, {upper:g}.")
        with located("per_recording"):
            Flag().convert(self.per_recording)
        object.__setattr__(self, "bounds", (lower, upper))


@dataclasses.dataclass(frozen=True)
class Scaling:
    """A map from the unit cube to values. Bounds a decade or more apart are spaced by ratio."""

    lower: tuple[float, ...]
    upper: tuple[float, ...]

    def _ends(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lower, upper = np.array(self.lower), np.array(self.upper)
        by_ratio = (lower > 0) & (upper >= 10 * lower)
        low, high = (np.log(end, where=by_ratio, out=end) for end in (lower, upper))
        return low, high, by_ratio

    def values(self, point: Any) -> Any:
        low, high, by_ratio = self._ends()
        xp = np if isinstance(point, np.ndarray) else jnp
        spaced = low * (1 - point) + high * point
        values = xp.where(by_ratio, xp.exp(xp.where(by_ratio, spaced, 0.0)), spaced)
        # Rounding must not carry a value past its bound, which may be the edge of what is valid.
        rounding = xp.clip(values, np.array(self.lower), np.array(self.upper)) - values
        rounding = xp.where((point >= 0) & (point <= 1), rounding, 0.0)
        return values + (rounding if xp is np else stop_gradient(rounding))

    def slopes(self, point: np.ndarray) -> np.ndarray:
        """The derivative of each value by its coordinate."""
        low, high, by_ratio = self._ends()
        return (high - low) * np.where(by_ratio, self.values(point), 1.0)

    def point(self, values: Sequence[Real]) -> np.ndarray:
        low, high, by_ratio = self._ends()
        inside = np.clip(np.array(values, dtype=float), self.lower, self.upper)
        return (np.log(inside, where=by_ratio, out=inside) - low) / (high - low)


class Unknowns:
    """One coordinate for each shared parameter, and one a recording for each of the others."""

    def __init__(self, parameters: Mapping[str, Parameter], recordings: Sequence[str]) -> None:
        def name(key: str, recording: str) -> str:
            own = parameters[key].per_recording and len(recordings) > 1
            return f"{key}[{recording}]" if own else key

        self.keys = {name(key, recording): key for key in parameters for recording in recordings}
        """The model's key for each coordinate, by the coordinate's name."""
        self.names = tuple(self.keys)
        self.used_by = [
            np.array([self.names.index(name(key, recording)) for key in parameters], dtype=int)
            for recording in recordings
        ]
        """For each recording, the coordinates that it uses, in the order of `parameters`."""
        self.scaling = scaling_of([parameters[key] for key in self.keys.values()])


def scaling_of(parameters: Sequence[Parameter]) -> Scaling:
    return Scaling(*(tuple(p.bounds[end] for p in parameters) for end in (0, 1)))
