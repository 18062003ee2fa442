"""Vectors and matrices of separate scalars, in which structural zeros and ones cost nothing.

A Python float is structure and is folded while tracing; anything else is a value. So a planar
mechanism runs through the spatial formulas and compiles to planar arithmetic.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer
from jaxtyping import PyTree

from .._fields import Axis, AxisOrVector, Condition, Real
from .._jax.scalars import diffclear_stack, diffclear_unstack
from ..laws.smooth import root


def _is(value: Real, constant: float) -> bool:
    # `isinstance` would also take NumPy's float64, which is how a part holds its values.
    return type(value) is float and value == constant


def is_zero(value: Real) -> bool:
    """Return whether `value` is zero by structure, whatever the parameters."""
    return _is(value, 0.0)


def _are_traced_alike(a: Real, b: Real) -> bool:
    """Return whether `lax` can take the pair, which traces in half an operator's time."""
    return isinstance(a, Tracer) and isinstance(b, Tracer) and a.aval == b.aval


def add(a: Real, b: Real) -> Real:
    """Add two scalars, skipping a structural zero."""
    if _are_traced_alike(a, b):
        return lax.add(a, b)
    if is_zero(a):
        return b
    if is_zero(b):
        return a
    return a + b


def sub(a: Real, b: Real) -> Real:
    """Subtract two scalars, skipping a structural zero."""
    if _are_traced_alike(a, b):
        return lax.sub(a, b)
    if is_zero(b):
        return a
    if is_zero(a):
        return -b
    return a - b


def mul(a: Real, b: Real) -> Real:
    """Multiply two scalars, folding a structural zero or one."""
    if _are_traced_alike(a, b):
        return lax.mul(a, b)
    for one, other in ((a, b), (b, a)):
        if is_zero(one):
            return 0.0
        if _is(one, 1.0):
            return other
    return a * b


def total(terms: Iterable[Real]) -> Real:
    """Sum scalars, skipping structural zeros. An empty sum is a structural zero."""
    return reduce(add, terms, 0.0)


class Vec:
    """A vector of any length. `a @ b` is the dot product and `a * s` scales."""

    __slots__ = ("entries",)

    def __init__(self, entries: Iterable[Real]) -> None:
        self.entries = tuple(entries)

    def __iter__(self) -> Iterator[Real]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> Real:
        return self.entries[index]

    def __add__(self, other: "Vec") -> "Vec":
        return Vec(map(add, self, other))

    def __sub__(self, other: "Vec") -> "Vec":
        return Vec(map(sub, self, other))

    def __neg__(self) -> "Vec":
        return Vec(sub(0.0, entry) for entry in self)

    def __mul__(self, scale: Real) -> "Vec":
        return Vec(mul(entry, scale) for entry in self)

    def __matmul__(self, other: "Vec") -> Real:
        return total(map(mul, self, other))

    def cross(self, other: "Vec") -> "Vec":
        return Vec(
            sub(mul(self[i], other[j]), mul(self[j], other[i])) for i, j in ((1, 2), (2, 0), (0, 1))
        )


class Mat:
    """A matrix, held as rows. `m @ v` applies it to a vector."""

    __slots__ = ("rows",)

    def __init__(self, rows: Iterable[Iterable[Real]]) -> None:
        self.rows = tuple(Vec(row) for row in rows)

    def __add__(self, other: "Mat") -> "Mat":
        return Mat(a + b for a, b in zip(self.rows, other.rows, strict=True))

    def __mul__(self, scale: Real) -> "Mat":
        return Mat(row * scale for row in self.rows)

    def __matmul__(self, vector: Vec) -> Vec:
        return Vec(row @ vector for row in self.rows)

    def trace(self) -> Real:
        return total(row[index] for index, row in enumerate(self.rows))

    def transpose(self) -> "Mat":
        return Mat(zip(*self.rows, strict=True))

    def compose(self, other: "Mat") -> "Mat":
        """Return the matrix product of this matrix and `other`."""
        columns = other.transpose()
        return Mat(columns @ row for row in self.rows)


ZERO = Vec((0.0, 0.0, 0.0))
IDENTITY = Mat(((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)))
Z = IDENTITY.rows[2]


def vector(components: Iterable[Real] | None) -> Vec:
    """Extend a field's value to three dimensions, with structural zeros for what is left out."""
    return ZERO if components is None else Vec((*components, 0.0)[:3])


def direction(axis: AxisOrVector | Vec) -> Vec:
    """Return the unit vector of a `Direction` field, or of any vector that is not zero."""
    if isinstance(axis, Axis):
        return IDENTITY.rows[axis.index] * axis.sign
    along = vector(axis)
    return along * (1 / (along @ along) ** 0.5)


def norm(v: Vec) -> Real:
    """Return a vector's length, with a derivative of zero where it vanishes."""
    square = v @ v
    return 0.0 if is_zero(square) else root(square)


def normalized(v: Vec) -> tuple[Vec, Real]:
    """Return a vector's direction, which is zero if it has none, and its length."""
    size = norm(v)
    return v * (1 / jnp.where(size > 0, size, 1.0)), size


def stacked(entries: PyTree[Real]) -> jax.Array:
    """Join scalars, or nested lists of them, into one array."""
    scalars, structure = jax.tree.flatten(entries)
    shape = np.shape(structure.unflatten([0] * len(scalars)))
    if not shape or not scalars:
        return jnp.asarray(entries, dtype=float)
    return diffclear_stack(*map(_as_float, scalars)).reshape(shape)


def as_numpy(value: Vec | Mat) -> np.ndarray:
    """Convert a vector or a matrix that is not traced to a NumPy array."""
    rows = [row.entries for row in value.rows] if isinstance(value, Mat) else value.entries
    return np.array(rows, dtype=float)


def _as_float(value: Real) -> Real:
    if not isinstance(value, jax.Array):
        return np.float64(value)
    return value if value.dtype == np.float64 else value.astype(float)


def unstacked(array: jax.Array) -> tuple[jax.Array, ...]:
    """Split a one-dimensional array into its scalars."""
    return diffclear_unstack(array)


def unit_row(index: int, size: int) -> Vec:
    """Return a row of structural zeros with a one at `index`, which may count from the end."""
    return Vec(float(i == index % size) for i in range(size))


def combination(vectors: Sequence[Vec], weights: Iterable[Real]) -> Vec:
    """Return the sum of the vectors, each multiplied by its weight."""
    return reduce(Vec.__add__, map(Vec.__mul__, vectors, weights))


def across(v: Vec, normal: Vec) -> Vec:
    """Return the part of `v` that is perpendicular to the unit vector `normal`."""
    return v - normal * (v @ normal)


def are_apart(a: AxisOrVector, b: AxisOrVector) -> Condition:
    """Return whether two `Direction` fields are far enough from parallel to span a plane."""
    return abs(direction(a) @ direction(b)) < 0.999


def slope(function: Callable[[Real], Iterable[Real]], x: Real) -> Vec:
    """Differentiate a function's entries at `x`. Constant entries give structural zeros."""
    # A Python float would come out of `jvp` as an array, so only the other entries go through it.
    varies: list[bool] = []

    def varying(x: Real) -> list[Real]:
        entries = list(function(x))
        varies.extend(type(entry) is not float for entry in entries)
        return [1.0 * entry for entry in entries if type(entry) is not float]

    _, slopes = jax.jvp(varying, (jnp.asarray(x, dtype=float),), (jnp.ones(()),))
    remaining = iter(slopes)
    return Vec(next(remaining) if moves else 0.0 for moves in varies)


def plane_axes(
    axis: AxisOrVector | Vec, toward: AxisOrVector | Vec | None = None
) -> tuple[Vec, Vec]:
    """Return two unit vectors that make a right-handed frame with `axis`: x and y, for z.

    The first is as near as it can be to the direction `toward`, if there is one.
    """
    normal = direction(axis)
    if toward is not None:
        first = direction(across(direction(toward), normal))
    elif isinstance(axis, Axis):
        first = IDENTITY.rows[(axis.index + 1) % 3]
    else:
        # The part of x that lies in the plane, or of y where x is nearly the normal.
        use_x = 1.0 * (abs(normal[0]) < 0.9)
        seed = Vec((use_x, 1 - use_x, 0.0))
        first = direction(across(seed, normal))
    return first, normal.cross(first)


def harmonics(angle: Real, count: int) -> Iterator[tuple[Real, Real]]:
    """Yield the cosine and the sine of the first `count` multiples of an angle."""
    first_cos = cos = jnp.cos(angle)
    first_sin = sin = jnp.sin(angle)
    for _ in range(count):
        yield cos, sin
        # The addition theorems, which need no further trigonometric call.
        next_cos = cos * first_cos - sin * first_sin
        sin = sin * first_cos + cos * first_sin
        cos = next_cos


def skew(v: Vec) -> Mat:
    """Return the matrix that takes the cross product with `v` from the left."""
    return Mat(axis.cross(v) for axis in IDENTITY.rows)


def rotation_about(axis: Vec, angle: Real) -> Mat:
    """Return the rotation about a unit vector, by Rodrigues' formula.

    The terms are arranged so that a coordinate axis leaves structural zeros and ones.
    """
    along = Mat(axis * entry for entry in axis)
    return along + (IDENTITY + along * -1.0) * jnp.cos(angle) + skew(axis) * jnp.sin(angle)


def quaternion(rotation_vector: Vec) -> tuple[Real, ...]:
    """Convert a rotation vector to a unit quaternion, scalar first, smoothly through zero."""
    square = rotation_vector @ rotation_vector
    # Near zero a series takes over. The root must not see a zero, or the gradient would be NaN.
    small = square < 1e-8
    angle = jnp.sqrt(jnp.where(small, 1.0, square))
    scalar = jnp.where(small, 1 - square / 8, jnp.cos(angle / 2))
    scale = jnp.where(small, 0.5 - square / 48, jnp.sin(angle / 2) / angle)
    return (scalar, *(rotation_vector * scale))


def rotation_vector(quaternion: Sequence[Real]) -> Vec:
    """Convert a quaternion of any length to the shortest rotation vector."""
    scalar = quaternion[0]
    part = Vec(quaternion[1:])
    square = part @ part
    small = square < 1e-8 * scalar**2
    size = jnp.sqrt(jnp.where(small, 1.0, square))
    safe = jnp.where(small, scalar, 1.0)
    # q and -q are the same rotation. The one with a positive scalar turns by less than pi.
    half_angle = jnp.where(scalar < 0, -1.0, 1.0) * jnp.arctan2(size, jnp.abs(scalar))
    series = (1 - square / (3 * safe**2)) / safe  # Of arctan(size / scalar) / size.
    return part * (2 * jnp.where(small, series, half_angle / size))


def rotation_of(quaternion: tuple[Real, ...]) -> Mat:
    """Convert a quaternion to a rotation matrix. Drift in its norm has no effect."""
    scalar = quaternion[0]
    part = Vec(quaternion[1:])
    cross = skew(part)
    return IDENTITY + (cross * scalar + cross.compose(cross)) * (2 / (scalar**2 + part @ part))
