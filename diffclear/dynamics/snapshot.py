"""What can be read of a mechanism before its forces are known, as a controller reads it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import numpy as np
from jaxtyping import Array, PyTree

from .._errors import InputError, suggest
from .._fields import Real
from ..mechanism.algebra import ZERO, Mat, Vec, stacked, total
from ..mechanism.forces import BodyLoad, Load
from ..mechanism.joints.base import JointState
from ..mechanism.joints.readings import motion_readings
from ..mechanism.mechanism import Mechanism
from ..mechanism.names import check_joint
from ..mechanism.outputs import Output, OutputValue, find_output
from ..mechanism.points import Frames, Point, Share
from ..mechanism.states import States


class SnapshotSource(Protocol):
    """What a snapshot reads. `ForwardDynamics` provides it, and shows its forces a snapshot."""

    mechanism: Mechanism
    time: Real
    states: dict[str, JointState]
    declared: Mapping[str, States]

    @property
    def frames(self) -> Frames: ...

    def exerted(self, name: str) -> list[Load]: ...

    def holding_effort(self, joint: str) -> Real: ...


class KinematicSnapshot:
    """The positions, velocities and parts' states at one instant, as a `Snapshot` gives them.

    Each is traced only if something asks for it. To ask for anything that follows from the loads
    raises `InputError`.
    """

    def __init__(self, source: SnapshotSource) -> None:
        self._source = source
        self.mechanism = source.mechanism
        self.time = source.time
        self._readings: dict[tuple[str, str], dict[str, OutputValue]] = {}

    @property
    def frames(self) -> Frames:
        return self._source.frames

    def __getitem__(self, key: str) -> Array:
        if not isinstance(key, str):
            raise InputError(f"expected a key such as 'joints.NAME.angle', not {key!r}.")
        group, _, name = key.partition(".")
        if group != "sensors":
            return stacked(entries(self.output(key)))
        if name not in self.mechanism.sensors:
            cure = suggest(name, self.mechanism.sensors)
            raise InputError(f"there is no sensor {name!r}. {cure}")
        if self.mechanism.sensors[name].delay is not None:
            raise InputError(
                f"the sensor {name!r} has a delay, which cannot be fed back. Read a sensor without "
                "one; a lowpass filter gives it a lag."
            )
        return stacked(self.reading(name))

    def reading(self, sensor: str) -> Real:
        """Return the reading of the sensor with this name, before any delay."""
        states = self._source.declared.get(f"sensors.{sensor}", {})
        # The lowpass comes after any resonance, so its states are the ones that give the reading.
        last = states.get("lowpass") or states.get("resonance", ())
        return self.mechanism.sensors[sensor].reading(self, last)

    def output(self, key: str) -> OutputValue:
        """Return one of `Mechanism.outputs`, or a component of one."""
        key, index = find_output(key, self._catalogue)
        group, name, quantity = key.split(".", 2)
        if (group, name) not in self._readings:
            self._readings[group, name] = self._of_part(group, name)
        readings = self._readings[group, name]
        if quantity not in readings:
            if group != "forces":
                raise algebraic_loop(key)
            # A force's loads wait until they are asked for, since it may read its own states.
            readings[quantity] = self._exerted(name, quantity, self._catalogue[key])
        value = readings[quantity]
        if index is None:
            return value
        assert not isinstance(value, float | int)
        return value.rows[index // 3][index % 3] if isinstance(value, Mat) else value[index]

    def joint_state(self, joint: str) -> JointState:
        return self._source.states[joint]

    def acceleration_of(self, point: Point) -> Vec:
        raise algebraic_loop(f"the acceleration of {point.shares[0].body!r}")

    def holding_effort(self, joint: str) -> Real:
        check_joint(joint, self.mechanism.joints, "torque", "force")
        return self._source.holding_effort(joint)

    @cached_property
    def _catalogue(self) -> dict[str, Output]:
        return self.mechanism.outputs()

    def _of_part(self, group: str, name: str) -> dict[str, OutputValue]:
        """Return all the outputs of one part that are known here, by their last name."""
        states = self._source.declared.get(f"{group}.{name}", {})
        if group == "bodies":
            readings = self._of_body(name)
        elif group == "joints":
            readings = self._of_joint(name)
        elif group == "forces":
            readings = self.mechanism.forces[name]._output_values(self, states)
        else:
            readings = {}
        return {**readings, **states}

    def _exerted(self, force: str, effort: str, output: Output) -> Vec | Real:
        """Return the "force" or the "torque" of a force's first load."""
        load = next(iter(self._source.exerted(force)), None)
        if load is None:
            return ZERO
        if isinstance(load, BodyLoad):
            return getattr(load, effort)
        if not output.components:
            return load.value
        # The output is a vector, so a joint's effort is laid along its axis, in world axes.
        joint = self.mechanism.joints[load.joint]
        placement = joint.placement(self.joint_state(load.joint).position)
        freedom = placement.freedoms[joint.actuated()[load.effort]]
        along = freedom.linear if effort == "force" else freedom.angular
        return (self.frames[joint.parent].rotation @ along) * load.value

    def _centre(self, body: str) -> Point:
        """Return the centre of mass, which in a beam is that of all its pieces."""
        chain = self.frames.chains.get(body)
        bodies = self.mechanism.bodies
        shares = {body: 1.0}
        if chain is not None:
            mass = total(bodies[piece].mass for piece in chain.pieces)
            shares = {piece: bodies[piece].mass / mass for piece in chain.pieces}
        return Point(
            tuple(
                Share(name, share, self.frames[name], self.frames[name].arm(bodies[name].centre()))
                for name, share in shares.items()
            )
        )

    def _of_body(self, name: str) -> dict[str, OutputValue]:
        frame = self.frames[name]
        centre = self._centre(name)
        spin = frame.angular_velocity
        readings: dict[str, OutputValue] = {
            "position": centre.position,
            "velocity": centre.velocity,
            "angle": frame.angle,
            "rotation": frame.rotation,
            "angular_velocity": spin[2] if self.mechanism.planar else spin,
        }
        if name in self.frames.chains:
            readings |= self._of_beam(name)
        return readings

    def _of_beam(self, name: str) -> dict[str, OutputValue]:
        chain = self.frames.chains[name]
        root = self.frames[name]
        places = zip(chain.pieces, (0.0, *chain.nodes[1:-1], chain.length), strict=True)
        shape = [
            self.frames[piece].position + self.frames[piece].arm(Vec(chain.axis) * x)
            for piece, x in places
        ]
        reach = root.rotation.transpose() @ (shape[-1] - shape[0])
        return {
            "deflection": reach - Vec(chain.axis) * chain.length,
            "shape": Vec(entry for point in shape for entry in point),
            "frequency": chain.frequencies[0] / (2 * np.pi),
            "loose_frequency": chain.frequencies[1] / (2 * np.pi),
        }

    def _of_joint(self, name: str) -> dict[str, OutputValue]:
        joint = self.mechanism.joints[name]
        state = self._source.states[name]
        specific = joint._output_values(state, self._source.declared.get(f"joints.{name}", {}))
        return motion_readings(joint, state, self.frames[joint.parent].rotation) | specific


def entries(value: OutputValue) -> PyTree[Real]:
    """Return the scalars of an output, nested as its array is."""
    if isinstance(value, Mat):
        return [row.entries for row in value.rows]
    return value.entries if isinstance(value, Vec) else value


def algebraic_loop(quantity: str) -> InputError:
    """Return the error for a load that reads a `quantity` which depends on the loads."""
    return InputError(
        f"a load cannot read {quantity}, which is worked out from the loads. Read positions and "
        "velocities of bodies and joints, or a sensor with a lowpass, or follow it with a state: "
        "`rates` can read every output."
    )
