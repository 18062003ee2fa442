"""Featherstone's articulated-body algorithm, whose cost is linear in the number of bodies.

See Featherstone (2008), doi:10.1007/978-1-4899-7560-7. Here everything is in world axes about each
body's pivot, with classical and not spatial accelerations. A joint's freedoms are eliminated one at
a time, so no matrix is ever factorised.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .._fields import Real
from ..mechanism.algebra import Mat, Vec, add, is_zero, mul, sub
from ..mechanism.body import GROUND
from .kinematics import Link
from .spatial import (
    NO_INERTIA,
    ZERO6,
    inertia_from,
    inertia_sum,
    less_outer_product,
    motion_at,
    wrench_from,
)


class Accelerations(NamedTuple):
    """The accelerations along each joint's free freedoms, and each body's as a six-vector."""

    joints: dict[str, Vec]
    bodies: dict[str, Vec]

    def plus(self, other: "Accelerations", scale: Real) -> "Accelerations":
        """Return these accelerations plus `scale` times the `other` ones."""
        joints = {name: own + other.joints[name] * scale for name, own in self.joints.items()}
        bodies = {name: own + other.bodies[name] * scale for name, own in self.bodies.items()}
        return Accelerations(joints, bodies)


class _Pivot(NamedTuple):
    """What the elimination of one freedom leaves behind.

    In Featherstone's symbols, `freedom` is S, `column` is U = I S, `mobility` is 1 / D and `gain`
    is U / D.
    """

    freedom: Vec
    column: Vec
    mobility: Real
    gain: Vec


class Articulated:
    """The articulated-body inertias of a tree in one pose, ready for any number of solves.

    Args:
        links: The tree's links by joint, parents first.
        inertias: Each body's spatial inertia about its pivot.
        dimensions: The number of freedoms of a free body: 3 in a plane and 6 in space.
        armatures: By joint, an inertia that acts on its last freedom alone, such as a rotor's.
    """

    def __init__(
        self,
        links: Mapping[str, Link],
        inertias: Mapping[str, Mat],
        dimensions: int,
        armatures: Mapping[str, Real],
    ) -> None:
        self._links = links
        self._pivots: dict[str, list[_Pivot]] = {}
        self._articulated_inertias: dict[str, Mat] = {}
        inertias = dict(inertias)
        # From the tips inwards, each body hands its parent the inertia that its joint transmits.
        for name, link in reversed(list(links.items())):
            inertia = inertias[link.child]
            armature = armatures.get(name, 0.0)
            self._pivots[name] = []
            for freedom in link.freedoms:
                column = inertia @ freedom
                apparent_inertia = freedom @ column
                if freedom is link.freedoms[-1]:
                    apparent_inertia = add(apparent_inertia, armature)
                mobility = 1 / apparent_inertia
                gain = column * mobility
                self._pivots[name].append(_Pivot(freedom, column, mobility, gain))
                inertia = less_outer_product(inertia, column, gain)
            if len(link.freedoms) == dimensions and is_zero(armature):
                inertia = NO_INERTIA  # Exactly, where the subtraction leaves rounding and work.
            self._articulated_inertias[name] = inertia
            if link.parent != GROUND:
                shifted = inertia_from(inertia, link.arm)
                inertias[link.parent] = inertia_sum(inertias[link.parent], shifted)

    def solve(
        self,
        biases: Mapping[str, Vec],
        efforts: Mapping[str, Vec] | None = None,
        *,
        moving: bool = False,
    ) -> Accelerations:
        """Return the accelerations when each body needs the wrench `inertia @ acceleration + bias`.

        `efforts` act along each joint's freedoms. Unless it is `moving`, the tree responds as if it
        were at rest.
        """
        alone = self._inward_pass(biases, efforts, moving)
        return self._outward_pass(alone, moving)

    def _inward_pass(
        self, biases: Mapping[str, Vec], efforts: Mapping[str, Vec] | None, moving: bool
    ) -> dict[str, list[Real]]:
        """Return each freedom's acceleration if all that is nearer the ground were held still."""
        biases = defaultdict(lambda: ZERO6, biases)
        alone = {}
        for name, link in reversed(list(self._links.items())):
            bias = biases[link.child]
            alone[name] = []
            for index, pivot in enumerate(self._pivots[name]):
                effort = 0.0 if efforts is None else efforts[name][index]
                acceleration = mul(sub(effort, pivot.freedom @ bias), pivot.mobility)
                alone[name].append(acceleration)
                bias += pivot.column * acceleration
            if link.parent == GROUND:
                continue
            if moving:
                bias += self._articulated_inertias[name] @ link.bias_acceleration
            biases[link.parent] += wrench_from(bias, link.arm)
        return alone

    def _outward_pass(self, alone: Mapping[str, list[Real]], moving: bool) -> Accelerations:
        """Correct each freedom's acceleration for that of the body which carries it."""
        result = Accelerations({}, {GROUND: ZERO6})
        for name, link in self._links.items():
            acceleration = motion_at(result.bodies[link.parent], link.arm)
            if moving:
                acceleration += link.bias_acceleration
            # The freedoms are resolved in the reverse of the order in which they were eliminated.
            resolved = []
            for pivot, held in reversed(list(zip(self._pivots[name], alone[name], strict=True))):
                along = sub(held, pivot.gain @ acceleration)
                resolved.append(along)
                acceleration += pivot.freedom * along
            result.joints[name] = Vec(reversed(resolved))
            result.bodies[link.child] = acceleration
        return result


def reactions(
    links: Mapping[str, Link],
    inertias: Mapping[str, Mat],
    biases: Mapping[str, Vec],
    body_accelerations: Mapping[str, Vec],
) -> dict[str, Vec]:
    """Return the wrench that each joint exerts on its child, about the child's pivot.

    This is the backward pass of the recursive Newton-Euler algorithm.
    """
    needed = {body: inertias[body] @ body_accelerations[body] + biases[body] for body in inertias}
    for link in reversed(list(links.values())):
        if link.parent != GROUND:
            needed[link.parent] += wrench_from(needed[link.child], link.arm)
    return {name: needed[link.child] for name, link in links.items()}
