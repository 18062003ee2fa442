"""Featherstone's articulated-body recursion, whose cost is linear in the number of bodies.

Everything is in world axes about each body's pivot, with ordinary (not spatial) accelerations.
A joint's freedoms are eliminated one at a time, so no matrix is ever factorised.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .._fields import Real
from ..mechanism.algebra import Mat, Vec, add, is_zero, mul, sub
from ..mechanism.body import GROUND
from .kinematics import Link
from .spatial import NO_INERTIA, ZERO6, inertia_from, inertia_sum, motion_at, without, wrench_from


class Accelerations(NamedTuple):
    joints: dict[str, Vec]
    bodies: dict[str, Vec]

    def plus(self, other: "Accelerations", scale: Real) -> "Accelerations":
        return Accelerations(
            *(
                {name: own[name] + added[name] * scale for name in own}
                for own, added in zip(self, other, strict=True)
            )
        )


class _Pivot(NamedTuple):
    freedom: Vec
    column: Vec
    mobility: Real
    gain: Vec


class Articulated:
    """A tree's inertia, factorised. A free body has `dimensions` freedoms.

    `armatures` add to the inertia of joints' last freedoms alone.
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
        self._passed: dict[str, Mat] = {}
        inertias = dict(inertias)
        for name, link in reversed(list(links.items())):
            inertia, self._pivots[name] = inertias[link.child], []
            armature = armatures.get(name, 0.0)
            for freedom in link.freedoms:
                column = inertia @ freedom
                felt = add(freedom @ column, armature if freedom is link.freedoms[-1] else 0.0)
                mobility = 1 / felt
                self._pivots[name].append(_Pivot(freedom, column, mobility, column * mobility))
                inertia = without(inertia, column, self._pivots[name][-1].gain)
            if len(link.freedoms) == dimensions and is_zero(armature):
                inertia = NO_INERTIA  # Exactly, where the subtraction leaves rounding and work.
            self._passed[name] = inertia
            if link.parent != GROUND:
                carried = inertia_from(inertia, link.arm)
                inertias[link.parent] = inertia_sum(inertias[link.parent], carried)

    def solve(
        self,
        biases: Mapping[str, Vec],
        efforts: Mapping[str, Vec] | None = None,
        *,
        moving: bool = False,
    ) -> Accelerations:
        """The motion when each body needs the wrench `inertia @ acceleration + bias`.

        `efforts` act along each joint's freedoms. Unless it is `moving`, the tree responds as if
        it were at rest.
        """
        biases, unforced = defaultdict(lambda: ZERO6, biases), defaultdict(list)
        for name, link in reversed(list(self._links.items())):
            bias = biases[link.child]
            for index, pivot in enumerate(self._pivots[name]):
                effort = 0.0 if efforts is None else efforts[name][index]
                unforced[name].append(mul(sub(effort, pivot.freedom @ bias), pivot.mobility))
                bias += pivot.column * unforced[name][-1]
            if link.parent != GROUND:
                bias += self._passed[name] @ link.drift if moving else ZERO6
                biases[link.parent] += wrench_from(bias, link.arm)

        result = Accelerations({}, {GROUND: ZERO6})
        for name, link in self._links.items():
            acceleration = motion_at(result.bodies[link.parent], link.arm)
            acceleration += link.drift if moving else ZERO6
            rates = []
            for pivot, rate in zip(self._pivots[name][::-1], unforced[name][::-1], strict=True):
                rates.append(sub(rate, pivot.gain @ acceleration))
                acceleration += pivot.freedom * rates[-1]
            result.joints[name] = Vec(rates[::-1])
            result.bodies[link.child] = acceleration
        return result


def reactions(
    links: Mapping[str, Link],
    inertias: Mapping[str, Mat],
    biases: Mapping[str, Vec],
    body_accelerations: Mapping[str, Vec],
) -> dict[str, Vec]:
    """The wrench that each joint exerts on its child, about the child's pivot."""
    needed = {body: inertias[body] @ body_accelerations[body] + biases[body] for body in inertias}
    for link in reversed(list(links.values())):
        if link.parent != GROUND:
            needed[link.parent] += wrench_from(needed[link.child], link.arm)
    return {name: needed[link.child] for name, link in links.items()}
