"""The kinematics of a pose that is any smooth function of one coordinate."""

from collections.abc import Callable
from typing import TypeAlias

from ..._fields import Real
from ..algebra import ZERO, Mat, Vec, slope
from .motions import Freedom

Pose: TypeAlias = Callable[[Real], tuple[Vec, Mat]]
"""The child's shift and rotation, in the parent's axes."""


def path_freedom(pose: Pose, coordinate: Real) -> Freedom:
    """Differentiate the pose, for the child's twist at a unit rate of the coordinate."""

    def entries(x: Real) -> list[Real]:
        shift, rotation = pose(x)
        return [*shift, *(entry for axis in rotation.transpose().rows for entry in axis)]

    rates = slope(entries, coordinate).entries
    spin = ZERO
    for index, axis in enumerate(pose(coordinate)[1].transpose().rows, start=1):
        spin += axis.cross(Vec(rates[3 * index : 3 * index + 3]))
    return Freedom(spin * 0.5, Vec(rates[:3]))


def path_bias(pose: Pose, coordinate: Real, speed: Real) -> Freedom:
    """Compute the child's acceleration when the coordinate changes at a steady `speed`."""
    bend = slope(lambda x: [entry for part in path_freedom(pose, x) for entry in part], coordinate)
    bend *= speed * speed
    return Freedom(Vec(bend.entries[:3]), Vec(bend.entries[3:]))
