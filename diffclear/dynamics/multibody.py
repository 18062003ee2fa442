"""A mechanism in one state, without its forces: its kinematics, inertia and response to loads."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

from .._fields import Real
from ..mechanism.algebra import IDENTITY, ZERO, Mat, Vec, add, mul, unit_row, vector
from ..mechanism.body import GROUND
from ..mechanism.joints.base import JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.points import Frames
from ..mechanism.states import States
from ..mechanism.ties import Ties, weighted
from . import articulated
from .drivetrain import Drivetrain, drives, with_dependent_coordinates, with_main
from .kinematics import Kinematics, Link, copy_name, kinematics
from .loops import Closure, Constraints
from .spatial import ZERO6, central_inertia, inertia_from, join, used_entries, wrench_from


class AppliedLoad(NamedTuple):
    """A load on either a `joint` or a `body`; the other is None.

    It holds the efforts along the joint's freedoms, or a wrench about the body's pivot in world
    axes.
    """

    joint: str | None
    body: str | None
    load: Vec


class DynamicsSolution(NamedTuple):
    """The accelerations under some loads, with what is needed to find the reactions."""

    accelerations: articulated.Accelerations
    biases: dict[str, Vec]
    """Each body's bias wrench, which includes the wrenches of the welds."""
    efforts: dict[str, Vec]
    """The applied efforts along each joint's freedoms."""
    prescribed: Mapping[str, Real]
    """The prescribed accelerations. A `response` has none."""


class _MassProperties(NamedTuple):
    """A body's mass, its inertia `tensor` about its centre, and that `centre` from its pivot."""

    mass: Real
    tensor: Mat
    centre: Vec


class Multibody:
    """The bodies and joints of a mechanism at one time and state, and how they answer a load.

    Each result is traced only if something asks for it, and once.

    Args:
        mechanism: A `lowered` mechanism.
        time: The time (s).
        states: The joints' states. Driven and tied coordinates in them are overwritten.
        declared: The states that parts declare, by each part's key.
        ties: The mechanism's ties, if the caller has already eliminated them.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        time: Real,
        states: Mapping[str, JointState],
        declared: Mapping[str, States],
        ties: Ties | None = None,
    ) -> None:
        self.mechanism = mechanism
        self.time = time
        self.declared = declared
        self.ties = ties or mechanism.ties()
        self.prescribed: dict[str, Real] = {}
        """The acceleration of each joint whose motion is prescribed, directly or through ties."""
        driven = dict(states)
        for name in self.ties.driven:
            position, velocity, acceleration = mechanism.drive(name, time)
            driven[name] = with_main(states[name], position, velocity)
            self.prescribed[name] = acceleration
        for name, relation in self.ties.relations.items():
            if name in self.ties.prescribed:
                self.prescribed[name] = weighted(relation.shares, self.prescribed)
        self.states = with_dependent_coordinates(mechanism.joints, self.ties, driven)

    def afresh(self, states: Mapping[str, JointState]) -> Self:
        """Return a copy with nothing worked out, in these `states`, which no drive overwrites.

        A loop's body needs one of its own, since what it traces cannot be used outside it.
        """
        other = type(self)(self.mechanism, self.time, states, self.declared, self.ties)
        other.states = dict(states)
        return other

    @cached_property
    def _kinematics(self) -> Kinematics:
        return kinematics(self.mechanism, self.states, self.prescribed)

    @property
    def frames(self) -> Frames:
        return self._kinematics.frames

    @property
    def links(self) -> dict[str, Link]:
        return self._kinematics.links

    @cached_property
    def closure(self) -> Closure:
        return Closure(self.mechanism, self.frames)

    @cached_property
    def _masses(self) -> dict[str, _MassProperties]:
        """Each body's mass properties in world axes, shared equally with its copies."""
        mechanism = self.mechanism
        owners = {name: name for name in mechanism.bodies}
        owners |= {weld.copy: weld.body for weld in self.closure.welds}
        sharers = Counter(owners.values())
        masses = {}
        for name, owner in owners.items():
            if owner == GROUND:
                continue
            body = mechanism.bodies[owner]
            frame = self.frames[name]
            share = 1 / sharers[owner]
            centre = frame.arm(body.centre())
            masses[name] = _MassProperties(
                body.mass * share, body.inertia_in(frame.rotation) * share, centre
            )
        for name in mechanism.topology().loops:
            joint = mechanism.joints[name]
            if joint.child == GROUND:
                # A copy of the ground never moves, so any inertia will do.
                mass, tensor, centre = masses[joint.parent]
                moment = tensor.trace() + mass * (centre @ centre)
                masses[copy_name(name)] = _MassProperties(mass, IDENTITY * moment, ZERO)
        return masses

    def _inertias(self, used: tuple[int, ...]) -> dict[str, Mat]:
        """Return each body's spatial inertia about its pivot, in the `used` entries alone."""
        return {
            name: inertia_from(central_inertia(mass, tensor, used), centre)
            for name, (mass, tensor, centre) in self._masses.items()
        }

    @cached_property
    def _spatial_inertias(self) -> dict[str, Mat]:
        # Even a planar mechanism has reactions out of its plane, which need the whole inertia.
        return self._inertias(used_entries(planar=False))

    @cached_property
    def _tree(self) -> Drivetrain:
        used = used_entries(self.mechanism.planar)
        return Drivetrain(
            self.mechanism.joints,
            self.ties,
            self.prescribed,
            self.links,
            self._inertias(used),
            dimensions=len(used),
        )

    @cached_property
    def _constraints(self) -> Constraints:
        mobilities = {}
        for weld in self.closure.welds:
            mass, tensor, _ = self._masses[weld.copy]
            mobilities[weld.copy] = (1 / tensor.trace(), 1 / mass)
        return Constraints(self.closure, self._tree, mobilities)

    def response(self, loads: Iterable[AppliedLoad]) -> DynamicsSolution:
        """Solve for what the `loads` alone add to any motion. It is linear in them."""
        efforts = {name: Vec((0.0,) * len(state.velocity)) for name, state in self.states.items()}
        return self._solve(dict.fromkeys(self._masses, ZERO6), efforts, loads, moving=False)

    def _solve(
        self,
        biases: dict[str, Vec],
        efforts: dict[str, Vec],
        loads: Iterable[AppliedLoad],
        moving: bool,
    ) -> DynamicsSolution:
        """Add the `loads` in place, solve the open tree, and then enforce the welds."""
        for joint, body, load in loads:
            if joint is not None:
                efforts[joint] += load
            elif body in biases:  # The ground has no bias, and takes any load.
                biases[body] -= load
        free = self._tree.solve(biases, efforts, moving=moving)
        residual = self.closure.acceleration(free.bodies, moving=moving)
        multipliers = self._constraints.multipliers(residual)
        welds = self.closure.biases(multipliers)
        biases = {name: bias + welds.get(name, ZERO6) for name, bias in biases.items()}
        accelerations = self._constraints.applied(free, multipliers)
        return DynamicsSolution(accelerations, biases, efforts, self.prescribed if moving else {})

    def reactions(self, solution: DynamicsSolution) -> dict[str, Vec]:
        """Return the wrench that each joint exerts on its child, about the child's pivot.

        For a transmission, the first entry is the effort that it passes to its joint.
        """
        if len(self.links) == len(self.states):  # There is no transmission.
            return self._link_reactions(solution)
        reactions, _ = self.reactions_and_drives(solution)
        return reactions

    def reactions_and_drives(
        self, solution: DynamicsSolution
    ) -> tuple[dict[str, Vec], dict[str, Real]]:
        """Return the `reactions`, and the effort of any gear or prescribed motion on each joint."""
        joints = self.mechanism.joints
        reactions = self._link_reactions(solution)
        needed = {}
        for name, joint in joints.items():
            if name not in self.ties.dependent:
                continue
            if name in self.prescribed:
                acceleration = solution.prescribed.get(name, 0.0)
            else:
                acceleration = solution.accelerations.joints[name][-1]
            on_link = self._main_effort(name, reactions)
            needed[name] = add(on_link, mul(joint.armature(), acceleration))
        efforts, outputs = drives(joints, self.ties, needed, solution.efforts)
        reactions |= {name: unit_row(0, 6) * output for name, output in outputs.items()}
        return reactions, efforts

    def _link_reactions(self, solution: DynamicsSolution) -> dict[str, Vec]:
        bodies = solution.accelerations.bodies
        return articulated.reactions(self.links, self._spatial_inertias, solution.biases, bodies)

    def _main_effort(self, joint: str, reactions: Mapping[str, Vec]) -> Real:
        """Return the component of a joint's reaction along its main coordinate."""
        link = self.links.get(joint)
        if link is None:  # A motor's shaft holds no body.
            return 0.0
        main = link.freedoms[-1] if link.driven is None else link.driven
        return main @ reactions[joint]

    def weights(self) -> dict[str, Vec]:
        """Return the wrench of gravity on each body, about its pivot."""
        gravity = vector(self.mechanism.gravity)
        return {
            name: wrench_from(join(ZERO, gravity * mass), centre)
            for name, (mass, _, centre) in self._masses.items()
        }

    @cached_property
    def carried_weights(self) -> dict[str, Vec]:
        """The wrench with which each joint of the open tree would hold the weight beyond it."""
        biases = {name: -weight for name, weight in self.weights().items()}
        at_rest = dict.fromkeys(biases, ZERO6)
        return articulated.reactions(self.links, self._spatial_inertias, biases, at_rest)

    def closing_step(self, residual: Sequence[Real]) -> dict[str, tuple[Real, ...]]:
        """Return the change along each joint's freedoms that cancels the loops' `residual`.

        It is the smallest such change in the metric of the mass matrix.
        """
        multipliers = self._constraints.multipliers(residual)
        changes = self._constraints.applied(self._tree.solve({}), multipliers).joints
        # A prescribed freedom, which is its joint's last, stays where its drive has put it.
        return {
            name: (*free, 0.0) if name in self.prescribed else tuple(free)
            for name, free in changes.items()
        }
