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
        x_axis, y_axis, z_axis = rotation.transpose().rows
        return [*shift, *x_axis, *y_axis, *z_axis]

    velocity, *axis_rates = _in_threes(slope(entries, coordinate))
    _, rotation = pose(coordinate)
    # Each of the child's axes e moves at w x e, and the three products e x (w x e) sum to 2 w.
    twice_the_spin = ZERO
    for axis, rate in zip(rotation.transpose().rows, axis_rates, strict=True):
        twice_the_spin += axis.cross(rate)
    return Freedom(twice_the_spin * 0.5, velocity)


def path_bias(pose: Pose, coordinate: Real, speed: Real) -> Freedom:
    """Compute the child's acceleration when the coordinate changes at a steady `speed`."""

    def twist(x: Real) -> list[Real]:
        angular, linear = path_freedom(pose, x)
        return [*angular, *linear]

    angular, linear = _in_threes(slope(twist, coordinate) * (speed * speed))
    return Freedom(angular, linear)


def _in_threes(joined: Vec) -> list[Vec]:
    return [Vec(joined.entries[first : first + 3]) for first in range(0, len(joined), 3)]
