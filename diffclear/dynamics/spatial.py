"""Six-vectors (angular part first) and their inertias, in world axes about a chosen point."""

from collections.abc import Callable

from .._fields import Real
from ..mechanism.algebra import Mat, Vec, add, mul, sub

ZERO6 = Vec((0.0,) * 6)
NO_INERTIA = Mat((ZERO6,) * 6)


def used_entries(planar: bool) -> tuple[int, ...]:
    """Return the entries of a six-vector that can vary. In a plane they are rz, x and y."""
    return (2, 3, 4) if planar else (0, 1, 2, 3, 4, 5)


def join(angular: Vec, linear: Vec) -> Vec:
    return Vec((*angular, *linear))


def split(six: Vec) -> tuple[Vec, Vec]:
    return Vec(six.entries[:3]), Vec(six.entries[3:])


def motion_at(motion: Vec, arm: Vec) -> Vec:
    """Return the same rigid motion, seen at the point `arm` away."""
    angular, linear = split(motion)
    return join(angular, linear + angular.cross(arm))


def wrench_from(wrench: Vec, arm: Vec) -> Vec:
    """Take a wrench that acts at the point `arm` away about this point."""
    torque, force = split(wrench)
    return join(torque + arm.cross(force), force)


def symmetric(entry: Callable[[int, int], Real]) -> Mat:
    """Build a symmetric 6 by 6 matrix, computing each pair of entries once."""
    upper = {(i, j): entry(i, j) for i in range(6) for j in range(i, 6)}
    return Mat([upper[min(i, j), max(i, j)] for j in range(6)] for i in range(6))


def inertia_from(inertia: Mat, arm: Vec) -> Mat:
    """Take an inertia that is given about the point `arm` away about this point."""
    # This is X I X^T, where X shifts a wrench: once along the rows, and once along the columns.
    half = Mat(wrench_from(row, arm) for row in inertia.rows).transpose()
    full = [wrench_from(row, arm) for row in half.rows]
    return symmetric(lambda i, j: full[i][j])


def inertia_sum(a: Mat, b: Mat) -> Mat:
    return symmetric(lambda i, j: add(a.rows[i][j], b.rows[i][j]))


def less_outer_product(inertia: Mat, column: Vec, gain: Vec) -> Mat:
    """Subtract the outer product of two parallel vectors from an inertia."""
    return symmetric(lambda i, j: sub(inertia.rows[i][j], mul(column[i], gain[j])))


def central_inertia(mass: Real, tensor: Mat, used: tuple[int, ...]) -> Mat:
    """Return a body's spatial inertia about its centre of mass, in the `used` entries alone."""

    def entry(i: int, j: int) -> Real:
        if i not in used or j not in used:
            return 0.0
        if j < 3:  # `symmetric` asks only for i <= j, so this is the rotational block.
            return tensor.rows[i][j]
        return mass if i == j else 0.0

    return symmetric(entry)
