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
        shares = _plus(self.shares, other.shares, scale)
        constants = _plus(self.constants, other.constants, scale)
        return Relation(shares, constants)

    def without(self, name: str, relation: "Relation") -> "Relation":
        """Substitute `relation` for the coordinate `name`."""
        if name not in self.shares:
            return self
        rest = {other: share for other, share in self.shares.items() if other != name}
        return self._replace(shares=rest).plus(relation, self.shares[name])


def _plus(terms: dict[str, Real], added: Mapping[str, Real], scale: Real) -> dict[str, Real]:
    """Return `terms + scale * added`, for sparse vectors that are indexed by name."""
    sums = dict(terms)
    for name, value in added.items():
        sums[name] = add(terms.get(name, 0.0), mul(scale, value))
    return sums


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
    # Mimics, then rigid shafts, and last the elastic ones, which give way in a conflict.
    order = sorted(ties.keys() - yielding, key=lambda name: (not joints[name].holds_body, name))
    if elastic:
        order += yielding
    relations: dict[str, Relation] = {}
    for name in order:
        # The tie as a sum that is zero, in the coordinates that are not yet determined.
        row = Relation({name: -1.0, **ties[name].shares}, {name: 1.0})
        for known in [other for other in row.shares if other in relations]:
            row = row.without(known, relations[known])
        pivot = _pivot(name, row, independent)
        if pivot is None:
            if name in yielding:
                continue
            raise InputError(
                f"its motion is already fixed by those of {', '.join(map(repr, ties[name].shares))}"
                ". Prescribe either the motors or their joints, and check the ratios.",
                f"joints.{name}",
            )
        scale = -1 / row.shares.pop(pivot)
        solved = Relation({}, {}).plus(row, scale)
        relations = {other: old.without(pivot, solved) for other, old in relations.items()}
        relations[pivot] = solved
    return relations


def _pivot(own: str, row: Relation, independent: Collection[str]) -> str | None:
    """Choose the coordinate that a tie determines, by preference its `own`, or None if none."""
    candidates = [name for name in row.shares if name not in independent]
    if not candidates:
        return None
    pivot = own if own in candidates else candidates[0]
    share = row.shares[pivot]
    return pivot if is_traced(share) or abs(share) > 1e-12 else None


class Ties:
    """The coordinates that the ties and the prescribed motions of some joints determine."""

    def __init__(self, joints: Joints) -> None:
        self._joints = joints
        self.driven = [name for name, joint in joints.items() if joint.is_driven()]
        self.relations = eliminate(joints, self.driven)
        following = [
            name
            for name, relation in self.relations.items()
            if relation.shares.keys() <= set(self.driven)
        ]
        self.prescribed = {*self.driven, *following}
        """The joints whose main coordinate is a function of the time alone."""
        self.dependent = {*self.driven, *self.relations, *transmissions(joints)}
        """The joints whose main coordinate is no state, but follows from the time and the rest."""

    def actuated(self) -> set[str]:
        """Return the joints whose efforts keep to the prescribed motions: the motors, if any."""
        actuated = set(self.driven)
        for name, shaft in transmissions(self._joints).items():
            follows = name in self.prescribed and name not in actuated and not shaft.is_elastic
            if follows and shaft.joint in actuated:
                actuated.remove(shaft.joint)
                actuated.add(name)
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
    for name, relation in relations.items():
        effort = efforts.get(name, 0.0)
        drives = _plus(drives, relation.shares, effort)
        multipliers = _plus(multipliers, relation.constants, effort)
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
        tie = joint.tie()
        if tie is None:
            continue
        for other in tie.shares:
            try:
                _check_followed(name, other, joints)
            except InputError as error:
                key = _field_that_names(joint, other)
                raise InputError(error.problem, f"joints.{name}.{key}") from None
        with located(f"joints.{name}.mimic"):
            _check_no_cycle(name, joints)
    Ties(joints)  # The elimination refuses ties that conflict.


def _check_followed(name: str, other: str, joints: Joints) -> None:
    """Raise `InputError` unless the joint `name` can be tied to the joint `other`."""
    check_joint(other, joints, "torque", "force")
    if not joints[other].holds_body or other == name:
        raise InputError("must be another joint, and one that holds a body.")
    joint = joints[name]
    if not isinstance(joint, AbstractTransmission) or other != joint.joint:
        return
    if joints[other].effort != joint.output_effort:
        raise InputError('a "gear" drives a hinge, and a "screw" a slide. Use the other.')


def _field_that_names(joint: AbstractJoint, other: str) -> str:
    """Return the key, within a tied joint, that names the joint `other`."""
    if not isinstance(joint, AbstractTransmission):
        return "mimic.joint"
    return "joint" if other == joint.joint else f"coupling.{other}"


def _check_no_cycle(name: str, joints: Joints) -> None:
    """Raise `InputError` if the chain of mimics from this joint leads round in a circle."""
    chain = [name]
    while (mimic := getattr(joints.get(chain[-1]), "mimic", None)) is not None:
        if mimic.joint in chain:
            circle = " -> ".join([*chain, mimic.joint])
            raise InputError(f"leads round in a circle: {circle}. One of them must be free.")
        chain.append(mimic.joint)
