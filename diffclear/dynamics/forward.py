"""Forward dynamics: the accelerations of a mechanism under gravity, its springs and its forces."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from .._errors import located
from .._fields import Real
from ..mechanism.algebra import Vec, total, unit_row
from ..mechanism.body import GROUND
from ..mechanism.forces import BodyLoad, JointLoad, Load
from ..mechanism.joints.base import JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.states import States
from ..mechanism.ties import Ties
from .mobility import controlled_joints, holding_efforts
from .multibody import AppliedLoad, DynamicsSolution, Multibody
from .snapshot import KinematicSnapshot, algebraic_loop
from .spatial import ZERO6, join, wrench_from


class ForwardDynamics(Multibody):
    """The equations of motion of a mechanism at one time and state, without contact or friction.

    Those come in as applied loads. The arguments are those of `Multibody`.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        time: Real,
        states: Mapping[str, JointState],
        declared: Mapping[str, States],
        ties: Ties | None = None,
    ) -> None:
        super().__init__(mechanism, time, states, declared, ties)
        self._exerted: dict[str, list[Load] | None] = {}
        """Each force's loads, or None while they are being worked out."""
        self._holding_efforts: dict[str, Real] = {}

    @cached_property
    def _snapshot(self) -> KinematicSnapshot:
        return KinematicSnapshot(self)

    def exerted(self, name: str) -> list[Load]:
        """Return the loads of the force with this name, which must not read its own value."""
        key = f"forces.{name}"
        if name not in self._exerted:
            force = self.mechanism.forces[name]
            # A force may read others through the snapshot, and so come back here for itself.
            self._exerted[name] = None
            with located(key):
                states = self.declared.get(key, {})
                self._exerted[name] = list(force.resolved(self._snapshot, states))
        loads = self._exerted[name]
        if loads is None:
            raise algebraic_loop(f"what {key} exerts")
        return loads

    @cached_property
    def _force_loads(self) -> list[Load]:
        return [load for name in self.mechanism.forces for load in self.exerted(name)]

    @cached_property
    def _biases(self) -> dict[str, Vec]:
        """The bias wrenches: what each body needs for its pivot not to accelerate."""
        biases = {}
        gravity = self.mechanism.gravity_at(self.time)
        # A copy of the ground has a made-up inertia, whose weight must not load the mechanism.
        anchored = {weld.copy for weld in self.closure.welds if weld.body == GROUND}
        for name, (mass, tensor, centre) in self._masses.items():
            frame = self.frames[name]
            spin = frame.angular_velocity
            gyroscopic = spin.cross(tensor @ spin)
            needed = join(gyroscopic, (frame.centripetal(centre) - gravity) * mass)
            biases[name] = ZERO6 if name in anchored else wrench_from(needed, centre)
        for load in self._force_loads:
            if not isinstance(load, BodyLoad):
                continue
            wrench = join(load.torque, load.force)
            for body, weight, _, arm in load.point.shares:
                if body != GROUND:
                    biases[body] -= wrench_from(wrench, arm) * weight
        return biases

    def actuation(self, joint: str, effort: str) -> Real:
        """Return the sum of what the forces apply to a joint, as its "torque" or its "force"."""
        loads = (load for load in self._force_loads if isinstance(load, JointLoad))
        return total(load.value for load in loads if load.joint == joint and load.effort == effort)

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

    def holding_effort(self, joint: str) -> Real:
        """Return the effort with which a joint holds the weight and the springs in this pose.

        The joints that have controllers take their shares first.
        """
        if joint not in self._holding_efforts:
            holders = controlled_joints(self.mechanism)
            if joint not in holders:
                holders.append(joint)
            self._holding_efforts |= holding_efforts(self, holders)
        return self._holding_efforts[joint]
