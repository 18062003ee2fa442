"""PID control of a joint, continuous or sampled, with back-calculation against windup."""

from collections.abc import Iterator, Mapping

import jax.numpy as jnp

from .._fields import Flag, Number, OrDict, Real, Requirement, Text, ensured
from .._part import Nested
from .algebra import total
from .body import Body
from .forces import AbstractForce, JointLoad, Load, joint_effort_output
from .joints.base import AbstractJoint
from .joints.motions import ANGLE, TRAVEL
from .motor import Winding
from .names import check_joint
from .outputs import Output
from .signals import AbstractSignal, Signal, level, with_derivatives
from .states import Snapshot, States, scalar_output

_TRACKING = 0.9
"""The default tracking time, as a share of the integral time, as in Modelica's `LimPID`."""


def _signal(unit: str, default: float | None) -> Signal:
    return Nested(AbstractSignal, or_function=True, unit=unit).field(default)


class PID(AbstractForce):
    """A controller that drives a joint, so that its position or velocity follows a reference.

    Its demand is `kp * error + integral - kd * rate + feedforward`. The derivative is that of the
    measurement, so a step in the reference gives no kick. A run reports its `error`, its `output`
    and its `integral`, and with a motor the `current`.

    Below, "input" is the unit of what is controlled: rad, m, rad/s or m/s. "Output" is N m or N, or
    with a `motor` A or V.

    Args:
        joint: The name of the joint, gear or screw that it drives.
        feedback: The name of another joint to measure, such as the hinge behind a gear. By default
            it is `joint`.
        controls: "position" or "velocity".
        reference: The set point (input), as a number, a signal, or a JAX function of time.
        kp: The proportional gain (output/input).
        ki: The integral gain (output/(input s)). By default there is no integral action.
        kd: The derivative gain (output s/input). By default there is no derivative action.
        filter_time: The time constant (s) of a lag on the derivative. Without it the derivative is
            exact, or in a sampled controller a backward difference.
        feedforward: A term (output) to add to the demand, in the same forms as `reference`.
        velocity_feedforward: A gain (output s/input) on the reference's first derivative.
        acceleration_feedforward: A gain (output s^2/input) on the reference's second derivative.
        limit: The magnitude (output) at which the demand is clipped. By default there is none.
        anti_windup: Whether the integral tracks the clipped demand, by back-calculation.
        tracking_time: The time constant (s) of that tracking. By default it is `0.9 * kp / ki`.
        period: The interval (s) at whose multiples it samples, holding its output in between. By
            default it is continuous.
        motor: A dict of a `DCMotor`'s `torque_constant`, and optionally its `resistance`,
            `inductance` and `max_current`. The output is then its current, or with a resistance its
            voltage.
        initial_integral: The integral's value (output) at the start.
        starts_holding: Whether to add to that the output which holds the mechanism's weight.
    """

    kind = "pid"

    joint: str = Text().field()
    feedback: str | None = Text().field(None)
    controls: str = Text(("position", "velocity")).field("position")
    reference: Signal = _signal("{input}", 0.0)
    kp: Real = Number("{output}/({input})").field(0.0)
    ki: Real | None = Number("{output}/({input} s)").field(None)
    kd: Real | None = Number("{output} s/({input})").field(None)
    filter_time: Real | None = Number("s", above=0).field(None)
    feedforward: Signal | None = _signal("{output}", None)
    velocity_feedforward: Real | None = Number("{output} s/({input})").field(None)
    acceleration_feedforward: Real | None = Number("{output} s^2/({input})").field(None)
    limit: Real | None = Number("{output}", above=0).field(None)
    anti_windup: bool = Flag().field(True)
    tracking_time: Real | None = Number("s", above=0).field(None)
    period: float | None = Number("s", at_least=1e-7).field(None, static=True)
    motor: OrDict[Winding | None] = Nested(Winding).field(None)
    initial_integral: Real = Number("{output}").field(0.0)
    starts_holding: bool = Flag().field(False)

    def requirements(self) -> Iterator[Requirement]:
        for key, needed in (("filter_time", "kd"), ("tracking_time", "limit")):
            holds = getattr(self, key) is None or getattr(self, needed) is not None
            yield Requirement(needed, holds, f"is missing. {key} needs it.")
        if self._tracks and self.tracking_time is None:
            yield Requirement("tracking_time", self.kp != 0, "has no default without kp. Give it.")
        is_exact = self.kd is not None and self.filter_time is None and self.period is None
        problem = "is missing. A continuous loop on the velocity needs it for kd."
        yield Requirement("filter_time", not is_exact or self.controls == "position", problem)

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        drivable = ("force", "torque") if self.motor is None else ("torque",)
        check_joint(self.joint, joints, *drivable)
        check_joint(self.feedback or self.joint, joints, "force", "torque", key="feedback")

    @classmethod
    def _signal_of(cls, fields: Mapping[str, object], joints: Mapping[str, AbstractJoint]) -> str:
        """Return the units of the output and of the measurement, joined by a semicolon."""

        # The config reader asks before the fields are checked, so they may hold anything.
        def turns(name: object) -> bool:
            return name not in list(joints) or joints[str(name)].effort != "force"

        measured = "rad" if turns(fields.get("feedback") or fields.get("joint")) else "m"
        if str(fields.get("controls")).casefold() == "velocity":
            measured += "/s"
        output = "N m" if turns(fields.get("joint")) else "N"
        motor = fields.get("motor")
        if motor is not None:
            constants = motor if isinstance(motor, Mapping) else getattr(motor, "__dict__", {})
            output = "A" if constants.get("resistance") is None else "V"
        return f"{output};{measured}"

    @classmethod
    def unit_of(cls, name: str, unit: str, signal: str) -> str:
        output, _, measured = signal.partition(";")
        unit = unit.replace("{output}", output).replace("{input}", measured)
        # Tidy the result, so that N/(m) reads N/m, and N/(m/s s) reads N/(m).
        return unit.replace("(rad)", "rad").replace("(m)", "m").replace("/s s", "")

    @property
    def _tracks(self) -> bool:
        """Whether back-calculation acts on the integral."""
        return self.anti_windup and self.limit is not None and self.ki is not None

    @property
    def _remembers(self) -> bool:
        """Whether the derivative needs a state, which holds the filtered measurement."""
        return self.kd is not None and (self.filter_time is not None or self.period is not None)

    def _period(self) -> float | None:
        return self.period

    def _measured(self, now: Snapshot, order: int = 0) -> Real:
        """Read the controlled quantity, or with an `order` of 1 its rate."""
        name = self.feedback or self.joint
        kind = ANGLE if now.mechanism.joints[name].effort == "torque" else TRAVEL
        if self.controls == "velocity":
            order += 1
        output = (kind.position, kind.velocity, kind.acceleration)[order]
        return scalar_output(now, f"joints.{name}.{output}")

    def _error(self, now: Snapshot) -> Real:
        return level(self.reference, now.time) - self._measured(now)

    def _rate(self, now: Snapshot, states: States) -> Real:
        """Compute the filtered derivative of the measurement."""
        if not self._remembers:
            return self._measured(now, 1)
        # Sampled, this is the backward difference of the lag, or without one of the measurement.
        lag = total(0.0 if time is None else time for time in (self.filter_time, self.period))
        return (self._measured(now) - states["filtered"]) / lag

    def _fed_forward(self, time: Real) -> Real:
        terms = []
        if self.feedforward is not None:
            terms.append(level(self.feedforward, time))
        if self.velocity_feedforward is not None or self.acceleration_feedforward is not None:
            _, velocity, acceleration = with_derivatives(self.reference, time)
            if self.velocity_feedforward is not None:
                terms.append(self.velocity_feedforward * velocity)
            if self.acceleration_feedforward is not None:
                terms.append(self.acceleration_feedforward * acceleration)
        return total(terms)

    def _demand(self, now: Snapshot, states: States) -> Real:
        """Compute the demand, before it is clipped to the limit."""
        demand = self.kp * self._error(now) + states["integral"] + self._fed_forward(now.time)
        if self.kd is not None:
            demand -= self.kd * self._rate(now, states)
        return demand

    def _clipped(self, demand: Real) -> Real:
        return demand if self.limit is None else jnp.clip(demand, -self.limit, self.limit)

    def _output(self, now: Snapshot, states: States) -> Real:
        if self.period is not None:
            return states["output"]  # It is held since the last sample.
        return self._clipped(self._demand(now, states))

    def _control_rates(self, now: Snapshot, states: States) -> dict[str, Real]:
        """Compute the rates of the integral and of the filter, as if they were continuous."""
        growth = 0.0 if self.ki is None else self.ki * self._error(now)
        if self._tracks:
            demand = self._demand(now, states)
            excess = self._clipped(demand) - demand
            if self.tracking_time is None:
                growth += excess * ensured(self.ki) / (_TRACKING * self.kp)
            else:  # With no integral action, nothing would ever remove what this adds.
                growth += excess * (self.ki != 0) / self.tracking_time
        rates: dict[str, Real] = {"integral": growth}
        if self._remembers:
            rates["filtered"] = self._rate(now, states)
        return rates

    def states(self) -> States:
        states = {"integral": self.initial_integral}
        if self._remembers:
            states["filtered"] = 0.0
        if self.period is not None:
            states["output"] = 0.0
        if self.motor is not None:
            states |= self.motor.electrical_states()
        return states

    def states_at_start(self, now: Snapshot) -> States:
        states = dict(self.states())
        if self._remembers:
            states["filtered"] = self._measured(now)
        if self.starts_holding:
            # Controllers that hold the same joint share its weight.
            sharing = [
                force
                for force in now.mechanism.forces.values()
                if isinstance(force, PID) and force.starts_holding and force.joint == self.joint
            ]
            effort = now.holding_effort(self.joint) / len(sharing)
            held = effort if self.motor is None else self.motor.command_for(effort)
            states["integral"] += held - self._fed_forward(now.time)
            if self.motor is not None and "current" in states:
                states["current"] = effort / self.motor.torque_constant
        return states if self.period is None else self._sampled(now, states)

    def _sampled(self, now: Snapshot, states: States) -> States:
        advanced = dict(states)
        for name, rate in self._control_rates(now, states).items():
            advanced[name] = states[name] + ensured(self.period) * rate  # A forward Euler step.
        advanced["output"] = self._clipped(self._demand(now, states))
        return advanced

    def _speed(self, now: Snapshot) -> Real:
        return scalar_output(now, f"joints.{self.joint}.angular_velocity")

    def rates(self, now: Snapshot, states: States) -> States:
        rates: dict[str, Real] = dict.fromkeys(states, 0.0)
        if self.period is None:
            rates |= self._control_rates(now, states)
        if self.motor is not None:
            rates |= self.motor.electrical_rates(
                self._output(now, states), self._speed(now), states
            )
        return rates

    def _outputs(self, joints: Mapping[str, AbstractJoint]) -> dict[str, Output]:
        output, measured = self._signal_of(vars(self), joints).split(";")
        units = {"error": measured, "output": output, "integral": output}
        if self._remembers:
            units["filtered"] = measured
        if self.motor is not None:
            units["current"] = "A"
        outputs = joint_effort_output(joints[self.joint].effort) | self.state_outputs()
        return outputs | {name: Output(unit) for name, unit in units.items()}

    def _output_values(self, now: Snapshot, states: States) -> dict[str, Real]:
        values = {"error": self._error(now), "output": self._output(now, states)}
        if self.motor is not None:
            values["current"] = self.motor.current_under(values["output"], self._speed(now), states)
        return values

    def exert(self, now: Snapshot, states: States) -> Iterator[Load]:
        effort = self._output(now, states)
        if self.motor is not None:
            current = self.motor.current_under(effort, self._speed(now), states)
            effort = self.motor.torque_constant * current
        yield JointLoad(self.joint, now.mechanism.joints[self.joint].effort, effort)
