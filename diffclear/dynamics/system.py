"""A mechanism as a first-order differential equation on one flat state vector."""

from collections.abc import Iterable, Mapping
from functools import cached_property, reduce

import jax.numpy as jnp
from jaxtyping import Array, Float

from .._fields import Real
from ..mechanism.algebra import Mat, Vec, add, vector
from ..mechanism.body import GROUND
from ..mechanism.forces import BodyLoad, JointLoad
from ..mechanism.joints.base import Gap, JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.signals import AbstractSignal
from . import articulated
from .kinematics import kinematics
from .spatial import IN_PLANE, central_inertia, inertia_from, join, wrench_from

State = Float[Array, " state"]


class System:
    """The state vector holds every position, then every velocity, then the impact speeds.

    Make it outside the time loop: what is constant in a run is computed here, once.
    """

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism = mechanism
        joints = mechanism.joints
        self._initial = {name: joint.initial_state() for name, joint in joints.items()}
        self.effort_laws = {name: joint.effort_law() for name, joint in joints.items()}
        self.gap_count = sum(len(state.impact_speed) for state in self._initial.values())
        values = (force.value for force in mechanism.forces.values())
        self.signals = [value for value in values if isinstance(value, AbstractSignal)]

    def pack(self, states: Iterable[JointState]) -> State:
        entries = [entry for group in zip(*states, strict=True) for own in group for entry in own]
        return jnp.array(entries, dtype=float)

    def unpack(self, state: State) -> dict[str, JointState]:
        entries = iter(state)
        groups = [
            [tuple(next(entries) for _ in own) for own in group]
            for group in zip(*self._initial.values(), strict=True)
        ]
        return dict(zip(self._initial, map(JointState, *groups), strict=True))

    def initial_state(self) -> State:
        return self.pack(self._initial.values())

    def rate(self, time: Real, state: State) -> State:
        now = Instant(self, time, state)
        return self.pack(
            JointState(
                tuple(joint.position_rate(now.states[name])),
                tuple(now.accelerations.joints[name]),
                (0.0,) * len(now.states[name].impact_speed),
            )
            for name, joint in self.mechanism.joints.items()
        )

    def gaps(self, state: State) -> list[Gap]:
        """Each contact's overlap, in the order of the impact speeds."""
        joints = self.mechanism.joints
        return [gap for name, own in self.unpack(state).items() for gap in joints[name].gaps(own)]

    def error_scale(self, state: State) -> State:
        joints = self.mechanism.joints
        return self.pack(joints[name].error_scale(own) for name, own in self.unpack(state).items())

    def next_break(self, time: Real) -> Real | None:
        """When a load next jumps or bends, or infinity. None if the loads are all smooth."""
        times = [signal.next_break(time) for signal in self.signals]
        breaks = [time for time in times if time is not None]
        return reduce(jnp.minimum, breaks) if breaks else None


class Instant:
    """The mechanism at one time and state. Each result is traced only if something asks for it."""

    def __init__(self, system: System, time: Real, state: State) -> None:
        self.system = system
        self.mechanism = system.mechanism
        self.time = time
        self.states = system.unpack(state)
        self.frames, self.links = kinematics(self.mechanism, self.states)

    @cached_property
    def _loads(self) -> list[BodyLoad | JointLoad]:
        forces = self.mechanism.forces.values()
        return [load for force in forces for load in force.loads(self.time, self.frames)]

    def _body_equations(self, used: tuple[int, ...]) -> tuple[Mapping[str, Mat], Mapping[str, Vec]]:
        """Newton's and Euler's equations about each pivot, for the `used` entries."""
        inertias, biases = {}, {}
        gravity = vector(self.mechanism.gravity)
        for name, body in self.mechanism.bodies.items():
            frame = self.frames[name]
            centre, spin = frame.arm(vector(body.center_of_mass)), frame.angular_velocity
            tensor = body.inertia_in(frame.rotation)
            inertias[name] = inertia_from(central_inertia(body.mass, tensor, used), centre)
            force = (frame.centripetal(centre) - gravity) * body.mass
            biases[name] = wrench_from(join(spin.cross(tensor @ spin), force), centre)
        for load in self._loads:
            if isinstance(load, BodyLoad) and load.body != GROUND:
                biases[load.body] -= join(load.torque, load.force)
        return inertias, biases

    @cached_property
    def accelerations(self) -> articulated.Accelerations:
        laws = self.system.effort_laws
        efforts = {name: list(laws[name](state)) for name, state in self.states.items()}
        for load in self._loads:
            if isinstance(load, JointLoad):
                efforts[load.joint][-1] = add(efforts[load.joint][-1], load.effort)
        used = IN_PLANE if self.mechanism.planar else tuple(range(6))
        equations = self._body_equations(used)
        return articulated.accelerations(self.links, *equations, efforts, len(used))

    @cached_property
    def reactions(self) -> dict[str, Vec]:
        equations = self._body_equations(tuple(range(6)))
        return articulated.reactions(self.links, *equations, self.accelerations.bodies)
