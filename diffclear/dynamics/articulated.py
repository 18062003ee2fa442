"""Featherstone's articulated-body recursion, whose cost is linear in the number of bodies.

Everything is in world axes about each body's pivot, with ordinary (not spatial) accelerations.
A joint's freedoms are eliminated one at a time, so no matrix is ever factorised.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._fields import Real
from ..mechanism.algebra import Mat, Vec, mul, sub
from ..mechanism.body import GROUND
from .kinematics import Link
from .spatial import NO_INERTIA, ZERO6, inertia_from, inertia_sum, motion_at, without, wrench_from


class Accelerations(NamedTuple):
    joints: dict[str, list[Real]]
    bodies: dict[str, Vec]


def accelerations(
    links: Mapping[str, Link],
    inertias: Mapping[str, Mat],
    biases: Mapping[str, Vec],
    efforts: Mapping[str, Sequence[Real]],
    dimensions: int,
) -> Accelerations:
    """Solve a tree in which each body needs the wrench `inertia @ acceleration + bias`.

    `efforts` act along each joint's freedoms, and a free body has `dimensions` of those.
    """
    inertias, biases = dict(inertias), dict(biases)
    eliminated: dict[str, list[tuple[Real, Vec]]] = {}
    for name, link in reversed(list(links.items())):
        inertia, bias = inertias[link.child], biases[link.child]
        eliminated[name] = []
        for freedom, effort in zip(link.freedoms, efforts[name], strict=True):
            column = inertia @ freedom
            mobility = 1 / (freedom @ column)
            unforced, gain = mul(sub(effort, freedom @ bias), mobility), column * mobility
            eliminated[name].append((unforced, gain))
            inertia, bias = without(inertia, column, gain), bias + column * unforced
        if link.parent == GROUND:
            continue
        if len(link.freedoms) == dimensions:
            inertia = NO_INERTIA  # Exactly, where the subtraction leaves rounding and work.
        carried = inertia_from(inertia, link.arm)
        inertias[link.parent] = inertia_sum(inertias[link.parent], carried)
        biases[link.parent] += wrench_from(bias + inertia @ link.drift, link.arm)

    result = Accelerations({}, {GROUND: ZERO6})
    for name, link in links.items():
        acceleration = motion_at(result.bodies[link.parent], link.arm) + link.drift
        rates = []
        for freedom, (unforced, gain) in zip(
            link.freedoms[::-1], eliminated[name][::-1], strict=True
        ):
            rates.append(sub(unforced, gain @ acceleration))
            acceleration += freedom * rates[-1]
        result.joints[name] = rates[::-1]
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
