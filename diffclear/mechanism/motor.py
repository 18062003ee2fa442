"""A permanent-magnet DC motor, driven by current or by voltage."""

from collections.abc import Iterator, Mapping

import jax.numpy as jnp

from .._fields import Number, Real, Requirement, Text, ensured
from .._part import Nested, Part
from .body import Body
from .forces import AbstractForce, JointLoad, Load
from .joints.base import AbstractJoint
from .names import check_joint
from .outputs import Output
from .signals import AbstractSignal, Signal, level
from .states import Snapshot, States, scalar_output


class Winding(Part):
    """The electrical constants of a DC motor, which are described on `DCMotor`.

    With a `resistance` it takes a voltage, and otherwise a current.
    """

    torque_constant: Real = Number("N m/A", above=0).field()
    resistance: Real | None = Number("ohm", above=0).field(None)
    inductance: Real | None = Number("H", above=0).field(None)
    max_current: Real | None = Number("A", above=0).field(None)

    def requirements(self) -> Iterator[Requirement]:
        holds = self.inductance is None or self.resistance is not None
        yield Requirement("resistance", holds, "is missing. inductance needs it.")
        problem = "limits only a motor without inductance. Limit the voltage instead."
        holds = self.max_current is None or self.inductance is None
        yield Requirement("max_current", holds, problem)

    def electrical_states(self) -> dict[str, Real]:
        """Return the initial current, which is a state only if there is an inductance."""
        return {} if self.inductance is None else {"current": 0.0}

    def current_under(self, command: Real, speed: Real, states: States) -> Real:
        """Return the current (A) for a `command` (A or V), at the shaft's `speed` (rad/s)."""
        if self.inductance is not None:
            return states["current"]
        current = command
        if self.resistance is not None:
            back_emf = self.torque_constant * speed
            current = (command - back_emf) / self.resistance
        limit = self.max_current
        return current if limit is None else jnp.clip(current, -limit, limit)

    def electrical_rates(self, voltage: Real, speed: Real, states: States) -> dict[str, Real]:
        """Return the rate (A/s) of the current, if that is a state."""
        if self.inductance is None:
            return {}
        # L di/dt = V - R i - k w
        after_resistance = voltage - ensured(self.resistance) * states["current"]
        return {"current": (after_resistance - self.torque_constant * speed) / self.inductance}

    def command_for(self, torque: Real) -> Real:
        """Return the current or the voltage that gives this `torque` (N m) at rest."""
        return torque / self.torque_constant * (1.0 if self.resistance is None else self.resistance)


class DCMotor(AbstractForce, Winding):
    """A permanent-magnet DC motor, whose torque is `torque_constant` times its current.

    Give either `current`, or `voltage` with `resistance`. A run reports the motor's `current` and
    `torque`.

    Args:
        joint: The name of the hinge, gear or screw that it drives.
        torque_constant: The torque (N m/A) for a unit of current, which is also the back-EMF
            constant (V s/rad).
        current: The commanded current (A), as a number, a signal, or a JAX function of time.
        voltage: The applied voltage (V), in the same forms.
        resistance: The winding's resistance (ohm).
        inductance: The winding's inductance (H), which makes the current a state. By default the
            current follows the voltage at once.
        max_current: A limit (A) at which the current is clipped. It cannot go with an inductance.
    """

    kind = "dc_motor"

    joint: str = Text().field()
    current: Signal | None = Nested(AbstractSignal, or_function=True, unit="A").field(None)
    voltage: Signal | None = Nested(AbstractSignal, or_function=True, unit="V").field(None)

    def requirements(self) -> Iterator[Requirement]:
        one_way = (self.current is None) != (self.voltage is None)
        yield Requirement("current", one_way, "give either current or voltage, and not both.")
        paired = (self.voltage is None) == (self.resistance is None)
        yield Requirement("resistance", paired, "goes with voltage. Give both or neither.")
        yield from Winding.requirements(self)

    def check_names(self, bodies: Mapping[str, Body], joints: Mapping[str, AbstractJoint]) -> None:
        check_joint(self.joint, joints, "torque")

    def _drive(self, now: Snapshot) -> tuple[Real, Real]:
        """Return the commanded current or voltage, and the shaft's speed (rad/s)."""
        command = ensured(self.voltage) if self.current is None else self.current
        return level(command, now.time), scalar_output(now, f"joints.{self.joint}.angular_velocity")

    def states(self) -> States:
        return self.electrical_states()

    def rates(self, now: Snapshot, states: States) -> States:
        return self.electrical_rates(*self._drive(now), states)

    def _outputs(self, joints: Mapping[str, AbstractJoint]) -> dict[str, Output]:
        return self.state_outputs() | {"current": Output("A"), "torque": Output("N m")}

    def _output_values(self, now: Snapshot, states: States) -> dict[str, Real]:
        current = self.current_under(*self._drive(now), states)
        return {"current": current, "torque": self.torque_constant * current}

    def exert(self, now: Snapshot, states: States) -> Iterator[Load]:
        yield JointLoad(self.joint, "torque", self._output_values(now, states)["torque"])
