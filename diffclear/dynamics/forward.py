"""Forward dynamics: the accelerations and reactions of a mechanism under applied loads."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from .._errors import located
from .._fields import Real
from ..mechanism.algebra import IDENTITY, ZERO, Mat, Vec, add, mul, total, unit_row, vector
from ..mechanism.body import GROUND
from ..mechanism.forces import BodyLoad, JointLoad, Load
from ..mechanism.joints.base import JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.points import Frames
from ..mechanism.states import States
from ..mechanism.ties import Ties, weighted
from . import articulated
from .drivetrain import Drivetrain, drives, with_dependent_coordinates, with_main
from .kinematics import Kinematics, Link, copy_name, kinematics
from .loops import Closure, Constraints
from .mobility import AppliedLoad, controlled_joints, holding_efforts
from .snapshot import KinematicSnapshot, algebraic_loop
from .spatial import ZERO6, central_inertia, inertia_from, join, used_entries, wrench_from


class DynamicsSolution(NamedTuple):
    """The accelerations under some loads, with what is needed to find the reactions."""

    accelerations: articulated.Accelerations
    biases: dict[str, Vec]
    """Each body's bias wrench, which includes the wrenches of the welds."""
    efforts: dict[str, Vec]
    """The applied efforts along each joint's freedoms."""
    prescribed: Mapping[str, Real]
    """The prescribed accelerations. A `response` has none."""


class ForwardDynamics:
    """The equations of motion of a mechanism at one time and state, without contact or friction.

    Those come in as applied loads. Each result is traced only if something asks for it, and once.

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
        self.mechanism, self.time, self.states = mechanism, time, dict(states)
        self.declared = declared
        self.ties = ties = ties or mechanism.ties()
        self.prescribed = {}
        """The acceleration of each joint whose motion is prescribed, directly or through ties."""
        for name in ties.driven:
            position, velocity, self.prescribed[name] = mechanism.drive(name, time)
            self.states[name] = with_main(states[name], position, velocity)
        for name, relation in ties.relations.items():
            if name in ties.prescribed:
                self.prescribed[name] = weighted(relation.shares, self.prescribed)
        self.states = with_dependent_coordinates(mechanism.joints, ties, self.states)
        self._exerted: dict[str, list[Load] | None] = {}
        self._holding_efforts: dict[str, Real] = {}

    def afresh(self, states: Mapping[str, JointState]) -> "ForwardDynamics":
        """Return a copy with nothing worked out, in these `states`, which no drive overwrites.

        A loop's body needs one of its own, since what it traces cannot be used outside it.
        """
        other = ForwardDynamics(self.mechanism, self.time, states, self.declared, self.ties)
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
    def _snapshot(self) -> KinematicSnapshot:
        return KinematicSnapshot(self)

    def exerted(self, name: str) -> list[Load]:
        """Return the loads of the force with this name, which must not read its own value."""
        key = f"forces.{name}"
        if name not in self._exerted:
            force, self._exerted[name] = self.mechanism.forces[name], None
            with located(key):
                states = self.declared.get(key, {})
                self._exerted[name] = list(force.resolved(self._snapshot, states))
        if (loads := self._exerted[name]) is None:
            raise algebraic_loop(f"what {key} exerts")
        return loads

    @cached_property
    def _force_loads(self) -> list[Load]:
        return [load for name in self.mechanism.forces for load in self.exerted(name)]

    @cached_property
    def _masses(self) -> dict[str, tuple[Real, Mat, Vec]]:
        """Each body's mass, inertia and centre in world axes, shared equally with its copies."""
        mechanism, masses = self.mechanism, {}
        owners = {name: name for name in mechanism.bodies}
        owners |= {weld.copy: weld.body for weld in self.closure.welds}
        shares = Counter(owners.values())
        for name, owner in owners.items():
            if owner != GROUND:
                body, frame, share = mechanism.bodies[owner], self.frames[name], 1 / shares[owner]
                centre = frame.arm(body.centre())
                masses[name] = (body.mass * share, body.inertia_in(frame.rotation) * share, centre)
        for name in mechanism.topology().loops:
            if mechanism.joints[name].child == GROUND:
                # A copy of the ground never moves, so any inertia will do.
                mass, tensor, centre = masses[mechanism.joints[name].parent]
                moment = tensor.trace() + mass * (centre @ centre)
                masses[copy_name(name)] = (mass, IDENTITY * moment, ZERO)
        return masses

    def _inertias(self, used: tuple[int, ...]) -> dict[str, Mat]:
        return {
            name: inertia_from(central_inertia(mass, tensor, used), centre)
            for name, (mass, tensor, centre) in self._masses.items()
        }

    @cached_property
    def _spatial_inertias(self) -> dict[str, Mat]:
        return self._inertias(used_entries(planar=False))

    @cached_property
    def _biases(self) -> dict[str, Vec]:
        """The bias wrenches: what each body needs for its pivot not to accelerate."""
        biases = {}
        gravity = self.mechanism.gravity_at(self.time)
        anchored = {weld.copy for weld in self.closure.welds if weld.body == GROUND}
        for name, (mass, tensor, centre) in self._masses.items():
            frame = self.frames[name]
            spin = frame.angular_velocity
            needed = join(spin.cross(tensor @ spin), (frame.centripetal(centre) - gravity) * mass)
            biases[name] = ZERO6 if name in anchored else wrench_from(needed, centre)
        for load in self._force_loads:
            if isinstance(load, BodyLoad):
                for body, weight, _, arm in load.point.shares:
                    if body != GROUND:
                        biases[body] -= wrench_from(join(load.torque, load.force), arm) * weight
        return biases

    @cached_property
    def _tree(self) -> Drivetrain:
        used = used_entries(self.mechanism.planar)
        motion = self.mechanism.joints, self.ties, self.prescribed, self.links
        return Drivetrain(*motion, self._inertias(used), len(used))

    @cached_property
    def _constraints(self) -> Constraints:
        mobilities = {}
        for weld in self.closure.welds:
            mass, tensor, _ = self._masses[weld.copy]
            mobilities[weld.copy] = (1 / tensor.trace(), 1 / mass)
        return Constraints(self.closure, self._tree, mobilities)

    def actuation(self, joint: str, effort: str) -> Real:
        """Return the sum of what the forces apply to a joint, as its "torque" or its "force"."""
        loads = (load for load in self._force_loads if isinstance(load, JointLoad))
        return total(load.value for load in loads if (load.joint, load.effort) == (joint, effort))

    @cached_property
    def _efforts(self) -> dict[str, Vec]:
        """The efforts of each joint's springs, dampers and actuators."""
        efforts = {}
        for name, joint in self.mechanism.joints.items():
            efforts[name] = self.mechanism.passive_efforts(name, self.states[name])
            for effort, index in joint.actuated().items():
                efforts[name] += unit_row(index, len(efforts[name])) * self.actuation(name, effort)
        return efforts

    def motion(self, loads: Iterable[AppliedLoad]) -> DynamicsSolution:
        """Solve for the motion under gravity, the springs, the forces and these further `loads`."""
        return self._solve(dict(self._biases), dict(self._efforts), loads, moving=True)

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
            elif body in biases:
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
        return self.reactions_and_drives(solution)[0]

    def reactions_and_drives(
        self, solution: DynamicsSolution
    ) -> tuple[dict[str, Vec], dict[str, Real]]:
        """Return the `reactions`, and the effort of any gear or prescribed motion on each joint."""
        joints, reactions, needed = self.mechanism.joints, self._link_reactions(solution), {}
        for name in [name for name in joints if name in self.ties.dependent]:
            free = solution.accelerations.joints[name]
            rate = solution.prescribed.get(name, 0.0) if name in self.prescribed else free[-1]
            needed[name] = add(
                self._main_effort(name, reactions), mul(joints[name].armature(), rate)
            )
        efforts, outputs = drives(joints, self.ties, needed, solution.efforts)
        reactions |= {name: unit_row(0, 6) * output for name, output in outputs.items()}
        return reactions, efforts

    def _link_reactions(self, solution: DynamicsSolution) -> dict[str, Vec]:
        bodies = solution.accelerations.bodies
        return articulated.reactions(self.links, self._spatial_inertias, solution.biases, bodies)

    def _main_effort(self, joint: str, reactions: Mapping[str, Vec]) -> Real:
        """Return the component of a joint's reaction along its main coordinate."""
        if (link := self.links.get(joint)) is None:
            return 0.0
        return (link.freedoms[-1] if link.driven is None else link.driven) @ reactions[joint]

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
        weights = {name: -weight for name, weight in self.weights().items()}
        at_rest = dict.fromkeys(weights, ZERO6)
        return articulated.reactions(self.links, self._spatial_inertias, weights, at_rest)

    def holding_effort(self, joint: str) -> Real:
        """Return the effort with which a joint holds the weight and the springs in this pose.

        The joints that have controllers take their shares first.
        """
        if joint not in self._holding_efforts:
            holders = dict.fromkeys([*controlled_joints(self.mechanism), joint])
            self._holding_efforts |= holding_efforts(self, [*holders])
        return self._holding_efforts[joint]

    def closing_step(self, residual: list[Real]) -> dict[str, tuple[Real, ...]]:
        """Return the change along each joint's freedoms that cancels the loops' `residual`.

        It is the smallest such change in the metric of the mass matrix.
        """
        multipliers = self._constraints.multipliers(residual)
        change = self._constraints.applied(self._tree.solve({}), multipliers).joints
        return {name: (*free, *(0.0,) * (name in self.prescribed)) for name, free in change.items()}
