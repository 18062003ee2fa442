"""A mechanism as a first-order differential equation on one flat state vector."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .. import _keys
from .._fields import Real
from ..mechanism.algebra import Mat, Vec, vector
from ..mechanism.joints.base import Gap, JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.signals import AbstractSignal
from .instant import Instant

State = Float[Array, " state"]
JointStates = Mapping[str, JointState]
FilterStates = Mapping[str, tuple[Real, ...]]


class System:
    """The state vector has the sensors' filters, then positions, velocities and impact speeds.

    A driven coordinate has a place in it, but takes its value from the time. Make a system
    outside the time loop: what is constant in a run is computed here, once.
    """

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism = mechanism
        joints = mechanism.joints
        self.given = {name: joint.initial_state() for name, joint in joints.items()}
        """The joints' initial states, before any loop is closed."""
        self.loops = mechanism.topology().loops
        self.gap_count = sum(len(state.impact_speed) for state in self.given.values())
        self._idle = {name: sensor.settled(0.0) for name, sensor in mechanism.sensors.items()}
        self._effort_laws = {name: joint.effort_law() for name, joint in joints.items()}
        self._signals = [p for _, p, _ in _keys.walk(mechanism) if isinstance(p, AbstractSignal)]

    def pack(self, joints: Iterable[JointState], filters: FilterStates | None = None) -> State:
        entries = [entry for own in (filters or self._idle).values() for entry in own]
        entries += [entry for group in zip(*joints, strict=True) for own in group for entry in own]
        return jnp.array(entries, dtype=float)

    def unpack(self, state: State) -> tuple[dict[str, JointState], FilterStates]:
        entries = iter(state)
        filters = {name: tuple(next(entries) for _ in own) for name, own in self._idle.items()}
        groups = [
            [tuple(next(entries) for _ in own) for own in group]
            for group in zip(*self.given.values(), strict=True)
        ]
        return dict(zip(self.given, map(JointState, *groups), strict=True)), filters

    def at(self, time: Real, joints: JointStates) -> Instant:
        return Instant(self.mechanism, self._effort_laws, time, joints)

    def settled(self, time: Real, joints: JointStates) -> State:
        """The state vector, with each filter at rest on its sensor's reading."""
        now, filters = self.at(time, joints), dict(self._idle)
        for name, sensor in self.mechanism.sensors.items():
            if filters[name]:
                filters[name] = sensor.settled(sensor.quantity(now))
        return self.pack(joints.values(), filters)

    def rate(self, time: Real, state: State) -> State:
        joints, filters = self.unpack(state)
        now, rates = self.at(time, joints), []
        for name, joint in self.mechanism.joints.items():
            position = tuple(joint.position_rate(now.states[name]))
            velocity = now.joint_accelerations(name)
            if joint.is_driven():
                position, velocity = (*position[:-1], 0.0), (*velocity[:-1], 0.0)
            rates.append(JointState(position, velocity, (0.0,) * len(joints[name].impact_speed)))
        filtering = {
            name: tuple(sensor.filter_rate(filters[name], sensor.quantity(now)))
            for name, sensor in self.mechanism.sensors.items()
            if filters[name]
        }
        return self.pack(rates, filtering)

    def moved(self, joints: JointStates, step: Mapping[str, Any]) -> dict[str, JointState]:
        """The states after a small `step` in position along each joint's freedoms."""
        moved = {}
        for name, own in joints.items():
            change = self.mechanism.joints[name].position_rate(own._replace(velocity=step[name]))
            moved[name] = own._replace(position=tuple(Vec(own.position) + Vec(change)))
        return moved

    def closed(self, time: Real, state: State) -> tuple[State, Array]:
        """The nearby state with its loops closed, and how open they were, in radians."""
        joints, filters = self.unpack(state)
        now = self.at(time, joints)
        mismatch = now.closure.position()
        joints = self.moved(joints, now.closing_step(mismatch))
        for name, change in now.closing_step(now.closure.velocity()).items():
            velocity = tuple(Vec(joints[name].velocity) + Vec(change))
            joints[name] = joints[name]._replace(velocity=velocity)
        scaled = jnp.array(mismatch, dtype=float) / self.closure_scales(now.closure.used)
        return self.pack(joints.values(), filters), jnp.max(jnp.abs(scaled))

    def size(self) -> Real:
        """A length typical of the mechanism."""
        joints = self.mechanism.joints.values()
        points = [vector(at) for joint in joints for at in (joint.parent_at, joint.child_at)]
        square = reduce(jnp.maximum, (point @ point for point in points))
        return jnp.sqrt(jnp.where(square > 0, square, 1.0))

    def closure_scales(self, used: tuple[int, ...]) -> Array:
        return jnp.where(np.tile(used, len(self.loops)) < 3, 1.0, self.size())

    def gaps(self, state: State) -> list[Gap]:
        """Each contact's overlap, in the order of the impact speeds."""
        joints, (states, _) = self.mechanism.joints, self.unpack(state)
        return [gap for name, own in states.items() for gap in joints[name].gaps(own)]

    def error_scale(self, state: State) -> State:
        """Filters have no scale of their own, so `fastest_filter` limits the step instead."""
        joints, (states, filters) = self.mechanism.joints, self.unpack(state)
        unchecked = {name: (jnp.inf,) * len(own) for name, own in filters.items()}
        return self.pack((joints[n].error_scale(own) for n, own in states.items()), unchecked)

    def fastest_filter(self) -> Real:
        """The highest cut-off (rad/s), or zero."""
        cutoffs = [s.lowpass for s in self.mechanism.sensors.values() if s.lowpass is not None]
        return 2 * jnp.pi * reduce(jnp.maximum, cutoffs, jnp.zeros(()))

    def next_break(self, time: Real) -> Real | None:
        """When a signal next jumps or bends, or infinity. None if they are all smooth."""
        times = [signal.next_break(time) for signal in self._signals]
        breaks = [time for time in times if time is not None]
        return reduce(jnp.minimum, breaks) if breaks else None

    def outputs(self, time: Real, state: State) -> dict[str, Array]:
        now = self.at(time, self.unpack(state)[0])
        return {key: _as_array(now.output(key)) for key in self.mechanism.outputs()}

    def readings(self, names: Iterable[str], time: Real, state: State) -> list[Array]:
        joints, filters = self.unpack(state)
        now, sensors = self.at(time, joints), self.mechanism.sensors
        return [_as_array(sensors[name].reading(now, filters[name])) for name in names]


def _as_array(value: Any) -> Array:
    if isinstance(value, Mat):
        value = [row.entries for row in value.rows]
    return jnp.array(value.entries if isinstance(value, Vec) else value, dtype=float)
