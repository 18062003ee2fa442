"""Springs and dampers on the freedoms of joints that have several of one kind."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ..._fields import Real
from ..algebra import Vec, combination, mul, sub, vector
from .motions import Motion

PerAxis: TypeAlias = Real | tuple[Real, ...] | None
"""One number for every axis, a number for each, or nothing."""


class Springs(NamedTuple):
    """A joint's fields for the springs and dampers of one motion."""

    stiffness: PerAxis
    damping: PerAxis
    rest: PerAxis = None


def on_axes(value: PerAxis, axes: Sequence[int]) -> Vec:
    """Return a field's value for each of the `axes`, or a structural zero where it has none."""
    if isinstance(value, tuple):
        padded = vector(value)
        return Vec(padded[axis] for axis in axes)
    return Vec(0.0 if value is None else value for _ in axes)


def spring_efforts(
    motion: Motion,
    position: Sequence[Real],
    velocity: Sequence[Real],
    springs: Springs,
    axes: Sequence[int] | None = None,
) -> Vec:
    """Compute the efforts along a motion's freedoms.

    `axes` says which component of the `springs` each freedom takes. Their energy is quadratic in
    the coordinates, which for a ball are those of its rotation vector.
    """
    count = len(motion.axes)
    stiffness, damping, rest = (on_axes(field, axes or range(count)) for field in springs)
    efforts = Vec(map(mul, damping, velocity))
    if springs.stiffness is not None:
        # By virtual work, an effort on a coordinate reaches the freedoms through its row.
        rows = [motion.coordinate_row(position, index) for index in range(count)]
        stretches = map(sub, motion.coordinates(position), rest)
        efforts += combination(rows, map(mul, stiffness, stretches))
    return -efforts
