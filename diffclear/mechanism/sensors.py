"""Sensors as rigs have them, and what stands between each and its column of a recording."""

import abc
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from .._errors import InputError, located
from .._fields import (
    Count,
    Direction,
    DirectionLike,
    Number,
    OptionalVector,
    Real,
    Requirement,
    Text,
    Vector,
    ensured,
)
from .algebra import Vec, direction
from .body import GROUND, Body
from .filters import butterworth_at_rest, butterworth_rates, second_order_rates
from .joints.base import AbstractJoint
from .names import check_body, check_joint
from .outputs import Output, find_output
from .points import Point
from .states import AbstractStatefulPart, AnyMechanism, Snapshot, States, scalar_output

_MOUNT_DAMPING = 0.05


class Sensed(Protocol):
    """What the built-in sensors ask of a `Mechanism`, to check their names and find their units."""

    @property
    def bodies(self) -> Mapping[str, Body]: ...

    @property
    def joints(self) -> Mapping[str, AbstractJoint]: ...

    def outputs(self) -> dict[str, Output]: ...


class AbstractSensor(AbstractStatefulPart):
    """The base class of sensors, each of which gives one scalar signal.

    The reading is `gain * lowpass(resonance(quantity))(t - delay) + bias`. `simulate` and `sweep`
    add the noise, and round to the resolution, only with a `noise_seed`.

    A subclass must provide `si_unit(mechanism)` and `quantity(now)`, and nothing else: the fields
    below then work for it. Any numbers that it adds as fields have keys and can be fitted. With a
    class attribute `kind`, a config can name it.

    Args:
        column: The sensor's column in data files. By default it is the sensor's name.
        unit: That column's unit, for files whose header gives none.
        calibration: A conversion from that unit, such as "100 mV/g".
        bias: A constant that is added to the reading, in the sensor's SI unit.
        gain: A factor on the reading. By default it is 1.
        delay: The time (s) by which the reading lags. It is negative for a sensor that leads the
            measured inputs, as when those lag.
        lowpass: The cut-off (Hz) of an analogue Butterworth filter. By default there is none.
        lowpass_order: The order of that filter, from 1 to 8.
        resonance: The natural frequency (Hz) of the sensor on its mount, which does not load the
            mechanism. By default the mount is rigid.
        resonance_damping: The damping ratio of that mount. By default it is 0.05.
        noise: The noise's standard deviation, in the sensor's SI unit. A fit estimates it when it
            is not given.
        resolution: The step between the levels that the sensor can report, in its SI unit.
    """

    tag = "type"
    default_kind = "output"
    state_scale = math.inf
    """A filter has no scale of its own, so its cut-off limits the solver's step instead."""

    column: str | None = Text().field(None)
    unit: str | None = Text().field(None)
    calibration: str | None = Text().field(None)
    bias: Real | None = Number("{signal}").field(None)
    gain: Real | None = Number().field(None)
    delay: Real | None = Number("s").field(None)
    lowpass: Real | None = Number("Hz", above=0).field(None)
    lowpass_order: int = Count().field(2)
    resonance: Real | None = Number("Hz", above=0).field(None, tolerance_factor=1.2)
    resonance_damping: Real | None = Number(above=0).field(None, tolerance_factor=3.0)
    noise: Real | None = Number("{signal}", above=0).field(None)
    resolution: Real | None = Number("{signal}", above=0).field(None)

    @abc.abstractmethod
    def si_unit(self, mechanism: AnyMechanism) -> str:
        """Return the SI unit of `quantity`, such as "rad/s".

        It is called when the mechanism is made, so it is also the place to check names.

        Raises:
            InputError: If the sensor names a body or a joint that does not exist.
        """

    @abc.abstractmethod
    def quantity(self, now: Snapshot) -> Real:
        """Return the one number that a perfect sensor would read, in its SI unit.

        Args:
            now: The mechanism at this instant, with every output of a run.
        """

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("lowpass_order", self.lowpass_order <= 8, "must be at most 8.")
        holds = self.resonance_damping is None or self.resonance is not None
        yield Requirement("resonance_damping", holds, "acts only with a resonance. Give one.")

    def states(self) -> States:
        return self._at_rest(0.0)

    def states_at_start(self, now: Snapshot) -> States:
        return self._at_rest(self.quantity(now))

    def _at_rest(self, level: Real) -> States:
        """Return the states of the mount and the filter, after a long time at `level`."""
        states = {}
        if self.resonance is not None:
            states["resonance"] = (0.0, level)
        if self.lowpass is not None:
            states["lowpass"] = self.settled(level)
        return states

    def rates(self, now: Snapshot, states: States) -> States:
        level = self.quantity(now)
        rates = {}
        if self.resonance is not None:
            ratio = _MOUNT_DAMPING if self.resonance_damping is None else self.resonance_damping
            rates["resonance"] = second_order_rates(
                self.resonance, ratio, states["resonance"], level
            )
            level = states["resonance"][-1]  # The mount's output is the filter's input.
        if self.lowpass is not None:
            rates["lowpass"] = tuple(self.filter_rate(states["lowpass"], level))
        return rates

    def _frequencies(self) -> list[Real]:
        """List the frequencies (Hz) that the steps must resolve. A resonance counts double."""
        frequencies = []
        if self.resonance is not None:
            frequencies.append(2 * self.resonance)
        if self.lowpass is not None:
            frequencies.append(self.lowpass)
        return frequencies

    def settled(self, level: Real) -> tuple[Real, ...]:
        """Return the filter's state after a long time at `level`. Its last entry is the output."""
        if self.lowpass is None:
            return ()
        return butterworth_at_rest(self.lowpass_order, level)

    def filter_rate(self, state: Sequence[Real], level: Real) -> Iterator[Real]:
        """Yield the rates of the low-pass filter's `state`, when its input is `level`."""
        return butterworth_rates(ensured(self.lowpass), self.lowpass_order, state, level)

    def reading(self, now: Snapshot, state: Sequence[Real]) -> Real:
        """Return the reading before any delay, with the gain and the bias.

        `state` is that of the sensor's last filter, and is empty if it has none.
        """
        level = state[-1] if state else self.quantity(now)
        if self.gain is not None:
            level = self.gain * level
        if self.bias is not None:
            level = level + self.bias
        return level


class Sensor(AbstractSensor):
    """A sensor that reads any scalar output of a run.

    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        measures: The output's key, such as `bodies.arm.angular_velocity` or `joints.pin.force.x`.
    """

    kind = "output"

    measures: str = Text().field()

    def si_unit(self, mechanism: Sensed) -> str:
        outputs = mechanism.outputs()
        with located("measures"):
            name, index = find_output(self.measures, outputs)
            if outputs[name].components and index is None:
                example = f"{name}.{outputs[name].components[0]}"
                raise InputError(f"{name!r} has several components. Name one, such as {example!r}.")
        return outputs[name].unit

    def quantity(self, now: Snapshot) -> Real:
        return scalar_output(now, self.measures)


class AbstractAxisSensor(AbstractSensor):
    """A sensor on the one axis of `joint` that an actuator would drive."""

    units = ("", "")
    """The unit of the reading on a hinge, and that on a slide."""

    joint: str = Text().field()

    @abc.abstractmethod
    def names(self) -> dict[str, str]:
        """Return the name of the joint's output to read, by the effort that its axis takes."""

    def _key(self, mechanism: Sensed) -> str:
        return f"joints.{self.joint}.{self.names()[mechanism.joints[self.joint].effort]}"

    def si_unit(self, mechanism: Sensed) -> str:
        check_joint(self.joint, mechanism.joints, *self.names())
        on_a_hinge, on_a_slide = self.units
        return on_a_slide if mechanism.joints[self.joint].effort == "force" else on_a_hinge

    def quantity(self, now: Snapshot) -> Real:
        return scalar_output(now, self._key(now.mechanism))


class Encoder(AbstractAxisSensor):
    """A sensor of a joint's angle (rad) or travel (m).

    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        joint: The name of a joint with one main axis, or of a `Gear` or `Screw` for the motor's
            side.
    """

    kind = "encoder"
    units = ("rad", "m")

    def names(self) -> dict[str, str]:
        return {"torque": "angle", "force": "position"}


class DriveSensor(AbstractAxisSensor):
    """A sensor of the torque (N m) or force (N) of a joint's prescribed motion or actuators.

    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        joint: The name of a joint with one main axis, or of a `Gear` or `Screw` for the motor's
            side.
    """

    kind = "drive"
    units = ("N m", "N")

    def names(self) -> dict[str, str]:
        return {"torque": "drive_torque", "force": "drive_force"}


class LoadCell(AbstractSensor):
    """A sensor of one component of the force (N) that a joint exerts on its child.

    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        joint: The name of the joint.
        direction: The sensitive direction, as an axis such as `"x"` or a vector.
        frame: The axes in which that direction is fixed: "parent", "child" or "world".
    """

    kind = "load_cell"

    joint: str = Text().field()
    direction: DirectionLike = Direction().field()
    frame: str = Text(("parent", "child", "world")).field("parent")

    def si_unit(self, mechanism: Sensed) -> str:
        check_joint(self.joint, mechanism.joints)
        if not mechanism.joints[self.joint].holds_body:
            raise InputError(
                'is a motor\'s shaft, which holds no body. Use type = "drive".', "joint"
            )
        return "N"

    def quantity(self, now: Snapshot) -> Real:
        joint = now.mechanism.joints[self.joint]
        body = {"parent": joint.parent, "child": joint.child, "world": GROUND}[self.frame]
        along = now.frames[body].rotation @ direction(self.direction)
        force = now.output(f"joints.{self.joint}.force")
        assert isinstance(force, Vec)
        return along @ force


class AbstractBodySensor(AbstractSensor):
    """A sensor at the point `at` (m) of `body`, whose reading has the unit `reads`."""

    reads = ""

    body: str = Text().field()
    at: OptionalVector = Vector("m").field(None)

    def si_unit(self, mechanism: Sensed) -> str:
        check_body("body", self.body, mechanism.bodies, or_ground=False)
        return self.reads

    def point(self, now: Snapshot) -> Point:
        """Return the position and motion of the sensor's point."""
        return now.frames.point(self.body, self.at)


class Gyro(AbstractBodySensor):
    """A sensor of a body's absolute angular velocity (rad/s) about an axis that is fixed in it.

    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        body: The name of the body.
        axis: The sensitive axis in the body's frame, such as `"z"` or a vector.
        at: The sensor's place (m) in the body's frame, which matters only on a beam.
    """

    kind = "gyro"
    reads = "rad/s"

    axis: DirectionLike = Direction().field("z")

    def quantity(self, now: Snapshot) -> Real:
        point = self.point(now)
        return (point.rotation @ direction(self.axis)) @ point.angular_velocity


class Accelerometer(AbstractBodySensor):
    """A sensor of specific force (m/s^2): at rest, it reads +g along an axis that points up.

    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        body: The name of the body.
        axis: The sensitive axis in the body's frame, such as `"x"` or a vector.
        at: The point (m) in the body's frame. By default it is the origin.
    """

    kind = "accelerometer"
    reads = "m/s^2"

    axis: DirectionLike = Direction().field()

    def quantity(self, now: Snapshot) -> Real:
        point = self.point(now)
        specific_force = now.acceleration_of(point) - now.mechanism.gravity_at(now.time)
        return (point.rotation @ direction(self.axis)) @ specific_force


class PositionSensor(AbstractBodySensor):
    """A sensor of a point's position (m) along a direction that is fixed in the world.

    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        body: The name of the body.
        direction: The direction in world axes, such as `"x"` or a vector.
        at: The point (m) in the body's frame. By default it is the origin.
    """

    kind = "position"
    reads = "m"

    direction: DirectionLike = Direction().field()

    def quantity(self, now: Snapshot) -> Real:
        return direction(self.direction) @ self.point(now).position


class VelocitySensor(AbstractBodySensor):
    """A sensor of a point's velocity (m/s) along a direction that is fixed in the world.

    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        body: The name of the body.
        direction: The direction in world axes, such as `"x"` or a vector.
        at: The point (m) in the body's frame. By default it is the origin.
    """

    kind = "velocity"
    reads = "m/s"

    direction: DirectionLike = Direction().field()

    def quantity(self, now: Snapshot) -> Real:
        return direction(self.direction) @ self.point(now).velocity


class AccelerationSensor(AbstractBodySensor):
    """A sensor of a point's acceleration (m/s^2) along a direction that is fixed in the world.

    It is the second derivative of the position, so unlike an `Accelerometer` it reads 0 at rest.
    The fields for its column, gain, bias, delay, filters and noise come from `AbstractSensor`.

    Args:
        body: The name of the body.
        direction: The direction in world axes, such as `"x"` or a vector.
        at: The point (m) in the body's frame. By default it is the origin.
    """

    kind = "acceleration"
    reads = "m/s^2"

    direction: DirectionLike = Direction().field()

    def quantity(self, now: Snapshot) -> Real:
        return direction(self.direction) @ now.acceleration_of(self.point(now))
