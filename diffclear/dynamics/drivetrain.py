"""The motion and the efforts of gears, screws and mimicking joints.

These tie together the joints' main coordinates, which are the last of each joint. The
articulated-body algorithm carries inertia on single joints only. A rotor that turns with several
joints, and a tie between two, are each a rank-one change to the mass matrix. The formula of Sherman
and Morrison (1950) applies one at the cost of one more pass through the tree.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._fields import Real
from ..mechanism.algebra import Mat, Vec, add, mul, sub, total, unit_row
from ..mechanism.joints.base import JointState
from ..mechanism.joints.transmission import AbstractTransmission
from ..mechanism.ties import (
    Joints,
    Relation,
    Ties,
    eliminate,
    independent_efforts,
    transmission_error,
    transmissions,
    weighted,
)
from .articulated import Accelerations, Articulated
from .kinematics import Link
from .layout import JointStates

Efforts = Mapping[str, Vec]


def with_main(state: JointState, position: Real, velocity: Real) -> JointState:
    """Return `state` with new values for its main coordinate."""
    return JointState((*state.position[:-1], position), (*state.velocity[:-1], velocity))


def main_coordinates(states: JointStates) -> tuple[dict[str, Real], dict[str, Real]]:
    """Return the positions and the velocities of the joints' main coordinates."""
    moving = {name: state for name, state in states.items() if state.velocity}
    return (
        {name: state.position[-1] for name, state in moving.items()},
        {name: state.velocity[-1] for name, state in moving.items()},
    )


def with_relations(
    joints: Joints, relations: Mapping[str, Relation], states: JointStates
) -> dict[str, JointState]:
    """Return the states, with each coordinate that has a relation put where that says.

    An elastic transmission among the ties keeps its transmission error.
    """
    if not relations:
        return dict(states)
    positions, velocities = main_coordinates(states)
    ties = {name: joint.tie() for name, joint in joints.items()}
    constants = {name: tie.constant for name, tie in ties.items() if tie}
    rates = {}
    for name, shaft in transmissions(joints).items():
        if shaft.is_elastic:
            constants[name] = add(constants[name], shaft.reduction() * states[name].position[0])
            rates[name] = mul(shaft.reduction(), states[name].velocity[0])
    result = dict(states)
    for name, relation in relations.items():
        position = add(
            weighted(relation.shares, positions), weighted(relation.constants, constants)
        )
        velocity = add(weighted(relation.shares, velocities), weighted(relation.constants, rates))
        result[name] = with_main(states[name], position, velocity)
    return result


def with_dependent_coordinates(
    joints: Joints, ties: Ties, states: JointStates
) -> dict[str, JointState]:
    """Return the states, with every dependent coordinate worked out from the others.

    The state of an elastic transmission is its error, which the tolerance protects however far the
    shaft has turned. Only where the shaft's motion is prescribed does the error follow from that.
    """
    states = with_relations(joints, ties.relations, states)
    positions, velocities = main_coordinates(states)
    for name, shaft in transmissions(joints).items():
        if not shaft.is_elastic:
            continue
        error, angle = states[name].position
        rate, speed = states[name].velocity
        tie = shaft.tie()
        if shaft.is_driven():
            error = transmission_error(shaft, sub(angle, tie.constant), positions)
            rate = transmission_error(shaft, speed, velocities)
        else:
            angle = total(
                (weighted(tie.shares, positions), tie.constant, shaft.reduction() * error)
            )
            speed = add(weighted(tie.shares, velocities), mul(shaft.reduction(), rate))
        states[name] = JointState((error, angle), (rate, speed))
    return states


def with_mesh_efforts(joints: Joints, efforts: Efforts) -> dict[str, Vec]:
    """Return the `efforts`, with that of each elastic mesh added to its shaft and its joints."""
    efforts = dict(efforts)
    for name, shaft in transmissions(joints).items():
        if shaft.is_elastic:
            on_shaft = mul(efforts[name][0], 1 / shaft.reduction())
            _add_main_efforts(efforts, {name: -1.0, **shaft.tie().shares}, sub(0.0, on_shaft))
    return efforts


def _add_main_efforts(efforts: dict[str, Vec], shares: Mapping[str, Real], size: Real) -> None:
    """Add a share of an effort of this `size` to each named joint's main coordinate, in place."""
    for name, share in shares.items():
        efforts[name] += unit_row(-1, len(efforts[name])) * mul(share, size)


class Drives(NamedTuple):
    """The efforts (N or N m) that gears and prescribed motions exert."""

    efforts: dict[str, Real]
    """By joint, the effort on its main coordinate, leaving out its actuators."""
    outputs: dict[str, Real]
    """By transmission, the effort that it passes to its joint."""


def drives(joints: Joints, ties: Ties, needed: Mapping[str, Real], efforts: Efforts) -> Drives:
    """Solve for the efforts of the gears and the prescribed motions, by virtual work.

    `needed` is the effort that the motion takes on each dependent coordinate, and `efforts` are
    those that are already known to act.
    """
    applied = with_mesh_efforts(joints, efforts)
    actuated = ties.actuated()
    # The ties are eliminated again only if the efforts act elsewhere than the motions are given.
    relations = ties.relations if actuated == set(ties.driven) else eliminate(joints, actuated)
    missing = {name: sub(effort, applied[name][-1]) for name, effort in needed.items()}
    driving, multipliers = independent_efforts(relations, missing)
    driving = {name: effort for name, effort in driving.items() if name in actuated}
    outputs = {}
    for name, shaft in transmissions(joints).items():
        reduction = shaft.reduction()
        passed = efforts[name][0] if shaft.is_elastic else mul(multipliers[name], reduction)
        outputs[name] = sub(0.0, passed)
        for other, share in shaft.tie().shares.items():
            driving[other] = add(driving.get(other, 0.0), mul(outputs[name], share / reduction))
    return Drives(driving, outputs)


class _AddedInertia(NamedTuple):
    """An `inertia` that moves with `shares` of the joints. None stands for a rigid tie."""

    shares: Mapping[str, Real]
    inertia: Real | None


class _RankOneUpdate(NamedTuple):
    """An effort along `shares` of the joints, of `gain` times their acceleration along them.

    `response` is the acceleration under a unit effort along those shares.
    """

    shares: Mapping[str, Real]
    response: Accelerations
    gain: Real


class Drivetrain:
    """A tree's inertia, factorised together with its rotors and ties.

    `prescribed` has the acceleration of each joint whose motion is given. The arguments that follow
    it are those of `Articulated`.
    """

    def __init__(
        self,
        joints: Joints,
        ties: Ties,
        prescribed: Mapping[str, Real],
        links: Mapping[str, Link],
        inertias: Mapping[str, Mat],
        dimensions: int,
    ) -> None:
        self._joints = joints
        self._ties = ties
        self._prescribed = prescribed
        self._shafts = transmissions(joints)
        self._no_efforts = {
            name: Vec((0.0,) * len(joint.freedom_motions())) for name, joint in joints.items()
        }
        armatures, additions = self._rotors_and_ties(links)
        self._tree = Articulated(links, inertias, dimensions, armatures)
        self._updates: list[_RankOneUpdate] = []
        for addition in additions:
            self._updates.append(self._update_for(addition))

    def _rotors_and_ties(
        self, links: Mapping[str, Link]
    ) -> tuple[dict[str, Real], list[_AddedInertia]]:
        """Return the armatures that the recursion can carry, and what it leaves to be added."""
        free = [name for name in links if name not in self._prescribed]
        armatures = {name: self._joints[name].armature() for name in free}
        additions = []
        for _, shaft in self._geared():
            if shaft.rotor_inertia is None:
                continue
            if shaft.coupling:
                additions.append(_AddedInertia(shaft.tie().shares, shaft.rotor_inertia))
            if shaft.joint in armatures:
                # Its own joint's share goes into the recursion, which may be singular without it.
                reflected = shaft.rotor_inertia * shaft.reduction() ** 2
                armatures[shaft.joint] = add(armatures[shaft.joint], reflected)
                if shaft.coupling:  # The whole rotor has been added, so the share comes out again.
                    additions.append(_AddedInertia({shaft.joint: 1.0}, -reflected))
        for name, relation in self._ties.relations.items():
            if name in free:
                additions.append(_AddedInertia({name: -1.0, **relation.shares}, None))
        return armatures, additions

    def _update_for(self, addition: _AddedInertia) -> _RankOneUpdate:
        """Return the Sherman-Morrison update that follows those already made."""
        shares, inertia = addition
        efforts = dict(self._no_efforts)
        _add_main_efforts(efforts, shares, 1.0)
        response = self._updated(self._tree.solve({}, efforts), moving=False)
        mobility = weighted(shares, self._main_accelerations(response, moving=False))
        # A tie is the limit of an infinite inertia.
        gain = -1 / mobility if inertia is None else -inertia / (1 + inertia * mobility)
        return _RankOneUpdate(shares, response, gain)

    def _geared(self) -> Iterator[tuple[str, AbstractTransmission]]:
        """Yield the rigid transmissions whose shafts turn with joints that are free to move."""
        for name, shaft in self._shafts.items():
            if not (shaft.is_elastic or name in self._prescribed):
                yield name, shaft

    def _main_accelerations(self, accelerations: Accelerations, *, moving: bool) -> dict[str, Real]:
        free = accelerations.joints.items()
        result = {name: rates[-1] for name, rates in free if rates and name not in self._prescribed}
        if moving:
            result.update(self._prescribed)
        return result

    def _updated(self, accelerations: Accelerations, *, moving: bool) -> Accelerations:
        for shares, response, gain in self._updates:
            along = weighted(shares, self._main_accelerations(accelerations, moving=moving))
            accelerations = accelerations.plus(response, mul(gain, along))
        return accelerations

    def solve(
        self, biases: Mapping[str, Vec], efforts: Efforts | None = None, *, moving: bool = False
    ) -> Accelerations:
        """Solve as `Articulated.solve` does, and add the accelerations of the shafts."""
        efforts = with_mesh_efforts(self._joints, efforts or self._no_efforts)
        for name, shaft in self._geared():
            # By virtual work, an effort on a rigid shaft acts on the joints that turn it.
            _add_main_efforts(efforts, shaft.tie().shares, efforts[name][-1])
        result = self._updated(self._tree.solve(biases, efforts, moving=moving), moving=moving)
        others = self._main_accelerations(result, moving=moving)
        for name, shaft in self._shafts.items():
            if name in self._prescribed:
                turn = others.get(name, 0.0)
            elif shaft.is_elastic:
                turn = mul(efforts[name][-1], 1 / shaft.armature())
            else:
                turn = weighted(shaft.tie().shares, others)
            # A shaft's freedoms are its error, if it is elastic, and its turn, if that is free.
            rates = []
            if shaft.is_elastic:
                rates.append(transmission_error(shaft, turn, others))
            if name not in self._prescribed:
                rates.append(turn)
            result.joints[name] = Vec(rates)
        return result
