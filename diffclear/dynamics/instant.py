"""The dynamics of a mechanism at one time and state."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from .._fields import Real
from ..mechanism.algebra import IDENTITY, ZERO, Mat, Vec, sub, total, vector
from ..mechanism.body import GROUND
from ..mechanism.forces import BodyLoad, JointLoad
from ..mechanism.joints.base import EffortLaw, JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.outputs import find_output
from . import articulated
from .kinematics import copy_name, kinematics
from .loops import Closure, Constraints
from .spatial import (
    ZERO6,
    central_inertia,
    inertia_from,
    join,
    motion_at,
    split,
    used_entries,
    wrench_from,
)


class Instant:
    """Each result is traced only if something asks for it."""

    def __init__(
        self,
        mechanism: Mechanism,
        effort_laws: Mapping[str, EffortLaw],
        time: Real,
        states: Mapping[str, JointState],
    ) -> None:
        self.mechanism, self.time, self._effort_laws = mechanism, time, effort_laws
        self.states = dict(states)
        self._prescribed = {}
        for name, joint in mechanism.joints.items():
            if joint.is_driven():
                drive, own = joint.drive(time), states[name]
                self.states[name] = own._replace(
                    position=(*own.position[:-1], drive.position),
                    velocity=(*own.velocity[:-1], drive.velocity),
                )
                self._prescribed[name] = drive.acceleration
        self.frames, self.links = kinematics(mechanism, self.states, self._prescribed)
        self.closure = Closure(mechanism, self.frames)
        self._readings: dict[str, dict[str, Any]] = {}

    @cached_property
    def _loads(self) -> list[BodyLoad | JointLoad]:
        forces = self.mechanism.forces.values()
        return [load for force in forces for load in force.loads(self.time, self.frames)]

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

    def _actuation(self, joint: str) -> Real:
        loads = (load for load in self._loads if isinstance(load, JointLoad))
        return total(load.effort for load in loads if load.joint == joint)

    @cached_property
    def _own_efforts(self) -> dict[str, Vec]:
        return {name: Vec(self._effort_laws[name](state)) for name, state in self.states.items()}

    @cached_property
    def _solution(self) -> tuple[articulated.Accelerations, list[Real]]:
        efforts = {name: list(own) for name, own in self._own_efforts.items()}
        for name, own in efforts.items():
            if own:
                own[-1] = total((own[-1], self._actuation(name)))
        free = self._tree.solve(self._biases, efforts)
        mismatch = self.closure.acceleration(free.bodies, moving=True)
        multipliers = self._constraints.multipliers(mismatch)
        return self._constraints.applied(free, multipliers), multipliers

    def joint_accelerations(self, name: str) -> tuple[Real, ...]:
        prescribed = (self._prescribed[name],) if name in self._prescribed else ()
        return (*self._solution[0].joints[name], *prescribed)

    def acceleration_at(self, body: str, arm: Vec) -> Vec:
        _, linear = split(motion_at(self._solution[0].bodies[body], arm))
        return linear + self.frames[body].centripetal(arm)

    def closing_step(self, mismatch: list[Real]) -> dict[str, tuple[Real, ...]]:
        """The change along each joint's freedoms that cancels a mismatch with the least energy."""
        multipliers = self._constraints.multipliers(mismatch)
        change = self._constraints.applied(self._tree.solve({}), multipliers).joints
        return {name: (*own, *(0.0,) * (name in self._prescribed)) for name, own in change.items()}

    @cached_property
    def _reactions(self) -> dict[str, Vec]:
        accelerations, multipliers = self._solution
        welds = self.closure.biases(multipliers)
        biases = {name: bias + welds.get(name, ZERO6) for name, bias in self._biases.items()}
        inertias = self._inertias(used_entries(planar=False))
        return articulated.reactions(self.links, inertias, biases, accelerations.bodies)

    def output(self, key: str) -> Any:
        """One of `Mechanism.outputs`, or a component of one."""
        key, index = find_output(key, self._catalogue)
        part, _, name = key.rpartition(".")
        if part not in self._readings:
            group, _, own = part.partition(".")
            self._readings[part] = self._of_body(own) if group == "bodies" else self._of_joint(own)
        value = self._readings[part][name]
        if index is None:
            return value
        return value.rows[index // 3][index % 3] if isinstance(value, Mat) else value[index]

    @cached_property
    def _catalogue(self) -> Any:
        return self.mechanism.outputs()

    def _of_body(self, name: str) -> dict[str, Any]:
        frame, planar = self.frames[name], self.mechanism.planar
        centre = frame.arm(vector(self.mechanism.bodies[name].center_of_mass))
        turning, _ = split(self._solution[0].bodies[name])
        return {
            "position": frame.position + centre,
            "velocity": frame.velocity_at(centre),
            "acceleration": self.acceleration_at(name, centre),
            "angle": frame.angle,
            "rotation": frame.rotation,
            "angular_velocity": frame.angular_velocity[2] if planar else frame.angular_velocity,
            "angular_acceleration": turning[2] if planar else turning,
        }

    def _of_joint(self, name: str) -> dict[str, Any]:
        joint, link, reaction = self.mechanism.joints[name], self.links[name], self._reactions[name]
        axes = self.frames[link.parent].rotation
        readings = joint.readings(self.states[name], self.joint_accelerations(name), axes)
        readings["torque"], readings["force"] = split(reaction)
        readings[f"drive_{joint.effort}"] = (
            self._actuation(name)
            if link.driven is None
            else sub(link.driven @ reaction, self._own_efforts[name][-1])
        )
        return readings


def _trace(tensor: Mat) -> Real:
    return total(tensor.rows[index][index] for index in range(3))
