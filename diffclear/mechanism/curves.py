"""Curves for a joint to follow: functions from a distance along them (m) to a point."""

import abc
import math
from collections.abc import Iterator
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._fields import (
    Flag,
    Number,
    OptionalSeries,
    Real,
    Requirement,
    Samples,
    Series,
    SeriesLike,
    derived,
    is_traced,
)
from .._part import Part

MOST_POINTS = 500

_Points: TypeAlias = Float[Array, "point axis"] | Float[np.ndarray, "point axis"]
_Polynomials: TypeAlias = Float[Array, "piece axis power"] | Float[np.ndarray, "piece axis power"]

_TERMS = 6
"""The pieces are quintic, so that a carriage on the tangent meets no jump in acceleration."""

_FALLING = np.array([[math.perm(power, n) for power in range(_TERMS)] for n in range(_TERMS)])
_POWERS = np.maximum(np.arange(_TERMS)[None, :] - np.arange(_TERMS)[:, None], 0)
"""The n-th derivative of `x ** p` is `_FALLING[n, p] * x ** _POWERS[n, p]`."""


class AbstractCurve(Part):
    """The family of curves. A config picks a member by the key `shape`."""

    tag = "shape"
    arguments = ("position",)

    @abc.abstractmethod
    def __call__(self, travel: Real) -> tuple[Real, ...]:
        """Return the two or three coordinates (m) of the point at this `travel` (m)."""

    @abc.abstractmethod
    def tangents(self) -> tuple[Real | Samples, ...]:
        """Return each component of the tangent, in any scale, at close points along the curve."""


class Circle(AbstractCurve):
    """A circle or a helix about z, for a `PointOnCurve` joint. Travel is the arc from the x axis.

    Args:
        radius: The radius (m).
        pitch: The rise (m) along z in each turn, which makes a helix. By default the curve is flat.
    """

    kind = "circle"

    radius: Real = Number("m", above=0).field()
    pitch: Real | None = Number("m").field(None)

    def __call__(self, travel: Real) -> tuple[Real, ...]:
        rise = 0.0 if self.pitch is None else self.pitch / (2 * math.pi)
        angle = travel / jnp.hypot(self.radius, rise)
        height = 0.0 if self.pitch is None else rise * angle
        return self.radius * jnp.cos(angle), self.radius * jnp.sin(angle), height

    def tangents(self) -> tuple[Real | Samples, ...]:
        angles = np.linspace(0, 2 * math.pi, 73)
        rise = 0.0 if self.pitch is None else self.pitch / (2 * math.pi)
        return -self.radius * np.sin(angles), self.radius * np.cos(angles), rise


class Spline(AbstractCurve):
    """A quintic spline through 3 to 500 points, for a `PointOnCurve` joint.

    Travel counts from the first point, along the chords between the points.

    Args:
        x: The x coordinate (m) of each point.
        y: The y coordinate (m) of each point.
        z: The z coordinate (m) of each point. By default the curve is flat.
        closed: Whether the curve returns to its first point, which is then not to be repeated. An
            open curve carries on as a parabola beyond each end.
    """

    kind = "spline"

    x: SeriesLike = Series("m").field()
    y: SeriesLike = Series("m").field()
    z: OptionalSeries = Series("m").field(None)
    closed: bool = Flag().field(False)
    knots: Samples = derived()
    polynomials: _Polynomials = derived()

    def __post_init__(self) -> None:
        super().__post_init__()
        # This runs before the checks. Points that will fail them are left for those to refuse.
        checks = (requirement.holds for requirement in self.requirements())
        if all(is_traced(holds) or np.all(holds) for holds in checks):
            self.knots, self.polynomials = _interpolate(self._points(), self.closed)

    def _points(self) -> _Points:
        columns = [self.x, self.y] if self.z is None else [self.x, self.y, self.z]
        xp = jnp if any(map(is_traced, columns)) else np
        points = xp.stack(columns, axis=1)
        return xp.concatenate([points, points[:1]]) if self.closed else points

    def requirements(self) -> Iterator[Requirement]:
        count = len(self.x)
        yield Requirement("x", 3 <= count <= MOST_POINTS, f"needs 3 to {MOST_POINTS} points.")
        for key, column in (("y", self.y), ("z", self.z)):
            holds = column is None or len(column) == count
            yield Requirement(key, holds, f"needs one entry for each of the {count} in x.")
        points = self._points()
        problem = (
            "has a point twice in a row. Remove one; a closed curve needs no repeat at its end."
        )
        yield Requirement("x", ((points[1:] - points[:-1]) ** 2).sum(axis=1) > 0, problem)

    def __call__(self, travel: Real) -> tuple[Real, ...]:
        knots = jnp.asarray(self.knots)
        if self.closed:
            travel = travel - knots[-1] * jnp.floor(travel / knots[-1])
        piece = jnp.sum(knots <= travel)  # Piece 0 is the parabola before the first knot.
        along = travel - knots[jnp.maximum(piece - 1, 0)]
        point = []
        for coefficients in jnp.asarray(self.polynomials)[piece]:
            level = 0.0
            for coefficient in reversed(list(coefficients)):
                level = level * along + coefficient
            point.append(level)
        return tuple(point)

    def tangents(self) -> tuple[Real | Samples, ...]:
        along = (self.knots[1:] - self.knots[:-1])[:, None] * np.linspace(0, 1, 33)[None, :]
        pieces = self.polynomials[1:-1]
        return tuple(
            sum(n * pieces[:, axis, n, None] * along ** (n - 1) for n in range(1, _TERMS))
            for axis in range(pieces.shape[1])
        )


def _interpolate(points: _Points, closed: bool) -> tuple[Samples, _Polynomials]:
    """Solve for a spline's knots and coefficients, with one more piece beyond each end."""
    xp = jnp if is_traced(points) else np
    chords = xp.sqrt(((points[1:] - points[:-1]) ** 2).sum(axis=1))
    count = len(chords)
    unit = chords.mean()  # Travel is counted in mean chords until the end.

    # The value and derivatives of a piece at its start and at its end, from its own coefficients.
    start = np.diag(np.diag(_FALLING))
    end = _FALLING[None] * (chords / unit)[:, None, None] ** _POWERS[None]
    # The same from the coefficients of all the pieces, as (piece, derivative, coefficient).
    starts = np.einsum("pq,nc->pnqc", np.eye(count), start).reshape(count, _TERMS, -1)
    ends = xp.einsum("pq,pnc->pnqc", np.eye(count), end).reshape(count, _TERMS, -1)

    # Each piece passes through its two points, and hands four derivatives on to the next.
    joins = (ends - np.roll(starts, -1, axis=0))[:, 1:5].reshape(4 * count, -1)
    if not closed:
        # In place of the join from the last piece to the first, the third and fourth derivatives
        # vanish at both ends. So a parabola carries on as smoothly as another piece would.
        joins = xp.concatenate([joins[:-4], starts[0, 3:5], ends[-1, 3:5]])
    matrix = xp.concatenate([starts[:, 0], ends[:, 0], joins])
    right = xp.concatenate([points[:-1], points[1:], np.zeros((4 * count, points.shape[1]))])
    inner = xp.linalg.solve(matrix, right).reshape(count, _TERMS, -1)

    about_last_point = xp.linalg.solve(start, end[-1] @ inner[-1])
    parabola = (np.arange(_TERMS) < 3)[None, :, None]
    pieces = xp.concatenate([inner[:1] * parabola, inner, about_last_point[None] * parabola])
    in_metres = pieces / unit ** np.arange(_TERMS)[None, :, None]
    knots = xp.concatenate([np.zeros(1), xp.cumsum(chords)])
    return knots, in_metres.swapaxes(1, 2)
