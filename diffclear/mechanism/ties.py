"""Linear ties between joints' main coordinates: gears, screws and joints that mimic others.

Gauss-Jordan elimination expresses as many coordinates as there are ties by the remaining ones. Its
pivots are chosen by structure, so the ratios may be traced.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._errors import InputError, located
from .._fields import Real, is_traced
from .algebra import add, mul, sub, total
from .joints.base import AbstractJoint
from .joints.transmission import AbstractTransmission
from .names import check_joint

Joints = Mapping[str, AbstractJoint]


class Relation(NamedTuple):
    """A coordinate as `shares` of independent ones, plus `constants` times each tie's constant.

    By virtual work, the same numbers pass an effort on this coordinate to the independent ones, and
    give each tie's Lagrange multiplier.
    """

    shares: dict[str, Real]
    constants: dict[str, Real]

    def plus(self, other: "Relation", scale: Real) -> "Relation":
        """Add `scale` times another relation to this one."""
        return Relation(
            *(
                terms
                | {name: add(terms.get(name, 0.0), mul(scale, v)) for name, v in added.items()}
                for terms, added in zip(self, other, strict=True)
            )
        )

    def without(self, name: str, relation: "Relation") -> "Relation":
        """Substitute `relation` for the coordinate `name`."""
        if name not in self.shares:
            return self
        rest = {other: share for other, share in self.shares.items() if other != name}
        return self._replace(shares=rest).plus(relation, self.shares[name])


def weighted(shares: Mapping[str, Real], values: Mapping[str, Real]) -> Real:
    """Sum each share times its value, which counts as zero if it is absent."""
    return total(mul(share, values.get(name, 0.0)) for name, share in shares.items())


def transmissions(joints: Joints) -> dict[str, AbstractTransmission]:
    """Pick out the gears and screws, by name."""
    return {
        name: joint for name, joint in joints.items() if isinstance(joint, AbstractTransmission)
    }


def elastic_transmissions(joints: Joints) -> dict[str, AbstractTransmission]:
    return {name: shaft for name, shaft in transmissions(joints).items() if shaft.is_elastic}


def eliminate(
    joints: Joints, independent: Collection[str], *, elastic: bool = False
) -> dict[str, Relation]:
    """Return the relation of each coordinate that the ties determine, sparing the `independent`.

    With `elastic`, elastic transmissions count as rigid ones, wherever that leaves no conflict.

    Raises:
        InputError: If a rigid tie conflicts with the others and the independent coordinates.
    """
    ties = {name: tie for name, joint in joints.items() if (tie := joint.tie()) is not None}
    yielding = list(elastic_transmissions(joints))
    order = sorted(ties.keys() - yielding, key=lambda name: (not joints[name].holds_body, name))
    relations: dict[str, Relation] = {}
    for name in order + yielding * elastic:
        row = Relation({name: -1.0, **ties[name].shares}, {name: 1.0})
        for known in [other for other in row.shares if other in relations]:
            row = row.without(known, relations[known])
        candidates = [other for other in row.shares if other not in independent]
        pivot = name if name in candidates else next(iter(candidates), None)
        if pivot is None or not (is_traced(row.shares[pivot]) or abs(row.shares[pivot]) > 1e-12):
            if name in yielding:
                continue
            raise InputError(
                f"its motion is already fixed by those of {', '.join(map(repr, ties[name].shares))}"
                ". Prescribe either the motors or their joints, and check the ratios.",
                f"joints.{name}",
            )
        scale = -1 / row.shares.pop(pivot)
        solved = Relation({}, {}).plus(row, scale)
        relations = {n: old.without(pivot, solved) for n, old in relations.items()} | {
            pivot: solved
        }
    return relations


class Ties:
    """The coordinates that the ties and the prescribed motions of some joints determine."""

    def __init__(self, joints: Joints) -> None:
        self._joints = joints
        self.driven = [name for name, joint in joints.items() if joint.is_driven()]
        self.relations = eliminate(joints, self.driven)
        following = (
            n for n, relation in self.relations.items() if relation.shares.keys() <= {*self.driven}
        )
        self.prescribed = {*self.driven, *following}
        """The joints whose main coordinate is a function of the time alone."""
        self.dependent = {*self.driven, *self.relations, *transmissions(joints)}
        """The joints whose main coordinate is no state, but follows from the time and the rest."""

    def actuated(self) -> set[str]:
        """Return the joints whose efforts keep to the prescribed motions: the motors, if any."""
        actuated = set(self.driven)
        for name, shaft in transmissions(self._joints).items():
            if name in self.prescribed and not shaft.is_elastic and shaft.joint in actuated:
                actuated = actuated if name in actuated else actuated - {shaft.joint} | {name}
        return actuated


def independent_efforts(
    relations: Mapping[str, Relation], efforts: Mapping[str, Real]
) -> tuple[dict[str, Real], dict[str, Real]]:
    """Find the efforts on the independent coordinates that supply each joint's `efforts`.

    Returns:
        Those efforts by joint, and the effort with which each tie then acts on its own joint.
    """
    drives = {name: effort for name, effort in efforts.items() if name not in relations}
    multipliers: dict[str, Real] = {}
    for name, (shares, constants) in relations.items():
        for sums, weights in ((drives, shares), (multipliers, constants)):
            for other, weight in weights.items():
                sums[other] = add(sums.get(other, 0.0), mul(weight, efforts.get(name, 0.0)))
    return drives, multipliers


def transmission_error(
    joint: AbstractTransmission, shaft_angle: Real, others: Mapping[str, Real]
) -> Real:
    """Compute the transmission error from the shaft's angle and its joints' coordinates.

    The relation is linear, so it also gives the error's rate from their rates.
    """
    return mul(sub(shaft_angle, weighted(joint.tie().shares, others)), 1 / joint.reduction())


def check_ties(joints: Joints) -> None:
    """Raise `InputError` unless each tie names joints that it can follow."""
    for name, joint in joints.items():
        if (tie := joint.tie()) is None:
            continue
        is_shaft = isinstance(joint, AbstractTransmission)
        for other in tie.shares:
            is_main = not is_shaft or other == joint.joint
            try:
                check_joint(other, joints, "torque", "force")
                if not joints[other].holds_body or other == name:
                    raise InputError("must be another joint, and one that holds a body.")
                if is_shaft and is_main and joints[other].effort != joint.output_effort:
                    raise InputError(
                        'a "gear" drives a hinge, and a "screw" a slide. Use the other.'
                    )
            except InputError as error:
                key = "mimic.joint" if not is_shaft else "joint" if is_main else f"coupling.{other}"
                raise InputError(error.problem, f"joints.{name}.{key}") from None
        with located(f"joints.{name}.mimic"):
            _check_no_cycle(name, joints)
    Ties(joints)


def _check_no_cycle(name: str, joints: Joints) -> None:
    """Raise `InputError` if the chain of mimics from this joint leads round in a circle."""
    chain = [name]
    while (mimic := getattr(joints.get(chain[-1]), "mimic", None)) is not None:
        if mimic.joint in chain:
            circle = " -> ".join([*chain, mimic.joint])
            raise InputError(f"leads round in a circle: {circle}. One of them must be free.")
        chain.append(mimic.joint)
