"""A mechanism's bodies at one time and state, and how they respond to a push."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from .._errors import located
from .._fields import Real
from ..mechanism.algebra import IDENTITY, ZERO, Mat, Vec, total, unit_row, vector
from ..mechanism.body import GROUND, Frame
from ..mechanism.forces import BodyLoad, JointLoad, Load
from ..mechanism.joints.base import JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.states import States
from . import articulated
from .kinematics import Kinematics, Link, copy_name, kinematics
from .loops import Closure, Constraints
from .snapshot import KinematicSnapshot
from .spatial import ZERO6, central_inertia, inertia_from, join, used_entries, wrench_from


class Push(NamedTuple):
    """Efforts along a joint's freedoms, or a wrench about a body's pivot in world axes."""

    joint: str | None
    body: str | None
    load: Vec


class Solution(NamedTuple):
    accelerations: articulated.Accelerations
    biases: dict[str, Vec]
    """With the wrenches of the welds, so that the reactions follow from them."""


class Posed:
    """Each result is traced only if something asks for it."""

    def __init__(
        self,
        mechanism: Mechanism,
        time: Real,
        states: Mapping[str, JointState],
        declared: Mapping[str, States],
    ) -> None:
        self.mechanism, self.time, self.states = mechanism, time, dict(states)
        self.declared = declared
        """The parts' own states, by each part's key."""
        self.prescribed = {}
        """The acceleration of each driven joint."""
        for name, joint in mechanism.joints.items():
            if joint.is_driven():
                drive, own = joint.drive(time), states[name]
                self.states[name] = JointState(
                    (*own.position[:-1], drive.position), (*own.velocity[:-1], drive.velocity)
                )
                self.prescribed[name] = drive.acceleration

    @cached_property
    def _kinematics(self) -> Kinematics:
        return kinematics(self.mechanism, self.states, self.prescribed)

    @property
    def frames(self) -> dict[str, Frame]:
        return self._kinematics.frames

    @property
    def links(self) -> dict[str, Link]:
        return self._kinematics.links

    @cached_property
    def closure(self) -> Closure:
        return Closure(self.mechanism, self.frames)

    @cached_property
    def _loads(self) -> list[Load]:
        now, loads = KinematicSnapshot(self), []
        for name, force in self.mechanism.forces.items():
            with located(key := f"forces.{name}"):
                loads += force.resolved(now, self.declared.get(key, {}))
        return loads

    @cached_property
    def _masses(self) -> dict[str, tuple[Real, Mat, Vec]]:
        """Mass, inertia and centre in world axes. A body shares them equally with its copies."""
        mechanism, masses = self.mechanism, {}
        owners = {name: name for name in mechanism.bodies}
        owners |= {weld.copy: weld.body for weld in self.closure.welds}
        shares = Counter(owners.values())
        for name, owner in owners.items():
            if owner != GROUND:
                body, frame, share = mechanism.bodies[owner], self.frames[name], 1 / shares[owner]
                centre = frame.arm(vector(body.center_of_mass))
                masses[name] = (body.mass * share, body.inertia_in(frame.rotation) * share, centre)
        for name in mechanism.topology().loops:
            if mechanism.joints[name].child == GROUND:
                # A copy of the ground never moves, so any inertia will do.
                mass, tensor, centre = masses[mechanism.joints[name].parent]
                moment = _trace(tensor) + mass * (centre @ centre)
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
        """The wrench that each body needs for no acceleration of its pivot."""
        biases, gravity = {}, vector(self.mechanism.gravity)
        anchored = {weld.copy for weld in self.closure.welds if weld.body == GROUND}
        for name, (mass, tensor, centre) in self._masses.items():
            frame = self.frames[name]
            spin = frame.angular_velocity
            needed = join(spin.cross(tensor @ spin), (frame.centripetal(centre) - gravity) * mass)
            biases[name] = ZERO6 if name in anchored else wrench_from(needed, centre)
        for load in self._loads:
            if isinstance(load, BodyLoad) and load.body != GROUND:
                biases[load.body] -= join(load.torque, load.force)
        return biases

    @cached_property
    def _tree(self) -> articulated.Articulated:
        used = used_entries(self.mechanism.planar)
        return articulated.Articulated(self.links, self._inertias(used), len(used))

    @cached_property
    def _constraints(self) -> Constraints:
        mobilities = {}
        for weld in self.closure.welds:
            mass, tensor, _ = self._masses[weld.copy]
            mobilities[weld.copy] = (1 / _trace(tensor), 1 / mass)
        return Constraints(self.closure, self._tree, mobilities)

    def actuation(self, joint: str, effort: str) -> Real:
        loads = (load for load in self._loads if isinstance(load, JointLoad))
        return total(load.value for load in loads if (load.joint, load.effort) == (joint, effort))

    @cached_property
    def _efforts(self) -> dict[str, Vec]:
        efforts = {}
        for name, joint in self.mechanism.joints.items():
            efforts[name] = Vec(joint.passive(self.states[name]))
            for effort, index in joint.actuated().items():
                efforts[name] += unit_row(index, len(efforts[name])) * self.actuation(name, effort)
        return efforts

    def motion(self, pushes: Iterable[Push]) -> Solution:
        """Under gravity, springs and loads, and `pushes` besides."""
        return self._solve(dict(self._biases), dict(self._efforts), pushes, moving=True)

    def response(self, pushes: Iterable[Push]) -> Solution:
        """To `pushes` alone: what they add to any motion."""
        efforts = {name: Vec((0.0,) * len(own.velocity)) for name, own in self.states.items()}
        return self._solve(dict.fromkeys(self._masses, ZERO6), efforts, pushes, moving=False)

    def _solve(
        self, biases: dict[str, Vec], efforts: dict[str, Vec], pushes: Iterable[Push], moving: bool
    ) -> Solution:
        for joint, body, load in pushes:
            if joint is not None:
                efforts[joint] += load
            elif body in biases:
                biases[body] -= load
        free = self._tree.solve(biases, efforts, moving=moving)
        mismatch = self.closure.acceleration(free.bodies, moving=moving)
        multipliers = self._constraints.multipliers(mismatch)
        welds = self.closure.biases(multipliers)
        biases = {name: bias + welds.get(name, ZERO6) for name, bias in biases.items()}
        return Solution(self._constraints.applied(free, multipliers), biases)

    def reactions(self, solution: Solution) -> dict[str, Vec]:
        """The wrench that each joint exerts on its child, about the child's pivot."""
        bodies = solution.accelerations.bodies
        return articulated.reactions(self.links, self._spatial_inertias, solution.biases, bodies)

    def closing_step(self, mismatch: list[Real]) -> dict[str, tuple[Real, ...]]:
        """The change along each joint's freedoms that cancels a mismatch with the least energy."""
        multipliers = self._constraints.multipliers(mismatch)
        change = self._constraints.applied(self._tree.solve({}), multipliers).joints
        return {name: (*own, *(0.0,) * (name in self.prescribed)) for name, own in change.items()}


def _trace(tensor: Mat) -> Real:
    return total(tensor.rows[index][index] for index in range(3))
