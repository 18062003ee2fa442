"""The layout of an `Objective`'s points: which coordinates hold which value."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._errors import InputError, require_type, suggest, wrong_type
from .._fields import Real
from .parameters import Point, Scaling
from .problem import Problem
from .traced import TracedMisfit


class _Place(NamedTuple):
    """Where the number or the array called `name` lies in a point."""

    name: str
    first: int
    shape: tuple[int, ...]

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + math.prod(self.shape))


class PointLayout(eqx.Module):
    """The coordinates of a problem's unknowns, followed by those of its windows' states."""

    names: tuple[str, ...] = eqx.field(static=True)
    places: tuple[_Place, ...] = eqx.field(static=True)
    scaling: Scaling
    """The scaling of the unknowns. A state has no value other than its coordinate."""
    default: Float[np.ndarray, " coordinates"]
    """The point with the mechanism's values, and the states at which the windows locked on."""

    @classmethod
    def of(cls, problem: Problem, misfit: TracedMisfit) -> Self:
        """Lay out the points of a problem's `misfit`, whose windows may have states."""
        unknowns = problem.unknowns
        anchor = misfit.windows.anchor
        count, _, freedoms = (0, 0, 0) if anchor is None else anchor.basis.shape
        states = [f"windows.{i}.state.{j}" for i in range(count) for j in range(freedoms)]
        first = unknowns.learned.start
        places = []
        for index, name in enumerate(unknowns.names):
            if name not in unknowns.weights.keys:
                places.append(_Place(name, index, ()))
        # Bounded combinations of weights, with which a fit ends, are not values of the mechanism.
        if not unknowns.weights.is_bounded:
            for key, shape in unknowns.weights.embedding.shapes:
                places.append(_Place(key, first, shape))
                first += math.prod(shape)
        default = np.r_[problem.point({}), np.full(len(states), 0.5)]
        return cls((*unknowns.names, *states), tuple(places), unknowns.scaling, default)

    @property
    def unknowns(self) -> int:
        """The number of coordinates that come before those of the states."""
        return np.shape(self.scaling.lower)[-1]

    @property
    def bounded(self) -> Bool[Array, " coordinates"]:
        """Which coordinates must stay between 0 and 1."""
        states = jnp.ones(len(self.names) - self.unknowns, dtype=bool)
        return jnp.concatenate([self.scaling.bounded, states])

    def checked(self, point: object, key: str = "point") -> Float[Array, " coordinates"]:
        """Return `point` as an array, or raise an `InputError` that says what a point is."""
        array = numbers(point)
        if array is None or array.shape != (len(self.names),):
            shown = ", ".join(self.names[:6])
            if len(self.names) > 6:
                shown += ", ..."
            error = wrong_type(
                point, key, f"one coordinate for each of the {len(self.names)} names ({shown})"
            )
            if isinstance(point, Mapping):
                error.problem += " Convert values with objective.point(values)."
            elif array is not None and array.ndim > 1:
                error.problem += " For several, use jax.vmap."
            raise error
        return jnp.asarray(array, dtype=float)

    def values(self, point: Point) -> dict[str, Real]:
        """Return the unknowns at a point, in SI units, by name."""
        flat = self.scaling.values(point[: self.unknowns])
        return {place.name: flat[place.span].reshape(place.shape) for place in self.places}

    def point(self, values: Mapping[str, Real]) -> np.ndarray:
        """Return the point that has these `values`. Any that are left out keep their default."""
        require_type(values, Mapping, "values", "a dict from keys to values in SI units")
        places = {place.name: place for place in self.places}
        point = np.array(self.default)
        scaling = jax.device_get(self.scaling)
        for name, value in values.items():
            if name not in places:
                raise InputError(f"is not being fitted. {suggest(str(name), places)}", str(name))
            place = places[name]
            array = numbers(value)
            if array is None or array.shape != place.shape or np.isnan(array).any():
                wanted = f"an array of shape {place.shape}" if place.shape else "one number"
                raise wrong_type(value, name, f"{wanted} in SI units")
            indices = np.arange(len(point))[place.span]
            point[indices] = scaling.part(indices).point(np.ravel(array))
        return point


def numbers(value: object) -> np.ndarray | Array | None:
    """Return `value` as an array of real numbers, which may be traced, or None if it is not one."""
    try:
        is_jax = any(isinstance(leaf, Array) for leaf in jax.tree.leaves(value))
        array = (jnp if is_jax else np).asarray(value)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "iuf" else None
