"""Joints with one main coordinate, which may have a spring or be driven."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeGuard, cast

from ..._fields import Number, OrDict, Real, Requirement, Role, Text, ensured
from ..._part import Nested, NumberOrPart, Part
from ...laws.curves import TanhFriction
from ...laws.friction import HOLDING_SPEED, AbstractFriction, FrictionLaw, state_size
from ..algebra import Vec, total, unit_row
from ..measured import Measured
from ..signals import AbstractSignal, Signal, with_derivatives
from ..surfaces import FrictionElement
from .base import AbstractJoint, Drive, Tie
from .motions import JointState

STANDSTILL = {"torque": 1e-2, "force": 1e-3}
"""The speed (rad/s or m/s) at which a joint under control that is stuck may still seem to move."""


def speed_field(unit: str) -> Any:
    """Declare a joint's prescribed speed in `unit`, which is a number or a measured signal."""
    return NumberOrPart(AbstractSignal, or_function=False, unit=unit).field(None)


def is_coulomb_level(friction: Real | FrictionLaw | None) -> TypeGuard[Real]:
    """Return whether a joint's constant friction is a plain number, and not a law or absent."""
    return not (friction is None or isinstance(friction, AbstractFriction) or callable(friction))


class Mimic(Part):
    """A tie that keeps a joint's main coordinate at `multiplier * other + offset`.

    Args:
        joint: The name of the other joint.
        multiplier: The factor on that joint's main coordinate.
        offset: The constant, in the unit (rad or m) of the tied coordinate.
    """

    joint: str = Text().field()
    multiplier: Real = Number().field(1.0)
    offset: Real = Number("{signal}").field(0.0)


class AbstractAxisJoint(AbstractJoint):
    """A joint whose last coordinate is its main one, and can be sprung, driven or tied.

    `AbstractHinge` and `AbstractSlide` declare these fields again, in their units.
    """

    friction_field = ""
    """The name of the field for friction that does not depend on the load."""

    speed: Real | OrDict[Measured | None] = Number().field(None)
    motion: Signal | None = Number().field(None)
    stiffness: Real | None = Number().field(None)
    damping: Real | None = Number().field(None)
    drag: Real | None = Number().field(None)
    friction_speed: Real | None = Number().field(None)
    rotor_inertia: Real | None = Number().field(None)
    mimic: OrDict[Mimic | None] = Nested(Mimic).field(None)

    @abc.abstractmethod
    def rest(self) -> Real:
        """Return the value of the main coordinate at which the spring is slack."""

    def constant_friction(self) -> Real | FrictionLaw | None:
        """Return the level or the law of the friction that does not depend on the load."""
        return getattr(self, self.friction_field)

    def rise_speed(self) -> Real:
        """Return the speed over which a constant friction builds up."""
        return HOLDING_SPEED if self.friction_speed is None else self.friction_speed

    def standstill_speed(self) -> Real:
        """Return the speed below which a measured motion of this joint counts as a standstill."""
        return STANDSTILL[self.effort] if self.friction_speed is None else self.friction_speed

    def holds_by_default(self) -> bool:
        """Return whether it has a Coulomb level whose `friction_speed` was left out."""
        return is_coulomb_level(self.constant_friction()) and self.friction_speed is None

    def holding_frictions(self) -> dict[str, object]:
        return super().holding_frictions() | {self.friction_field: self.constant_friction()}

    def armature(self) -> Real:
        return 0.0 if self.rotor_inertia is None else self.rotor_inertia

    def tie(self) -> Tie | None:
        mimic = self.mimic
        return None if mimic is None else Tie({mimic.joint: mimic.multiplier}, mimic.offset)

    def bearing_rubs(self, position: Sequence[Real]) -> Iterable[FrictionElement]:
        """Return the friction elements that follow the reaction. It needs a `friction` law."""
        return ()

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        one_way = self.speed is None or self.motion is None
        yield Requirement("motion", one_way, "give either speed or motion, and not both.")
        problem = "cannot have a prescribed motion too. Prescribe that of the joint it follows."
        yield Requirement("mimic", self.mimic is None or not self.is_driven(), problem)
        smooth = not isinstance(self.motion, AbstractSignal) or self.motion.smooth
        problem = "has corners, which would take infinite force. Use a sine or a measured signal."
        yield Requirement("motion", smooth, problem)
        is_shaped = isinstance(self.steady_speed(), AbstractSignal)
        yield Requirement("speed", not is_shaped, "must be a number, or measured. Or give motion.")
        level = self.constant_friction()
        if is_coulomb_level(level):
            yield from Number(at_least=0).requirements(self.friction_field, level)

    def without_backlash(self) -> AbstractJoint:
        main = self.motions()[-1].names()[0]
        joint = self
        if main in self.stops and self.stops[main].backlash is not None:
            # With no play left, the coordinate is held at zero.
            others = {name: stop for name, stop in self.stops.items() if name != main}
            joint = replace(self, stops=others, motion=0.0)
        return AbstractJoint.without_backlash(joint)

    def is_driven(self) -> bool:
        return self.speed is not None or self.motion is not None

    def steady_speed(self) -> Real | None:
        return None if isinstance(self.speed, Measured) else self.speed

    def drive(self, time: Real) -> Drive:
        if isinstance(self.speed, Measured):
            travel, speed, acceleration = with_derivatives(self.speed.integral, time)
            return Drive(self.initial_state().position[-1] + travel, speed, acceleration)
        if self.speed is not None:
            return Drive(self.initial_state().position[-1] + self.speed * time, self.speed, 0.0)
        return Drive(*with_derivatives(ensured(self.motion), time))

    def passive(self, state: JointState) -> Vec:
        stretch = state.position[-1] - self.rest()
        speed = state.velocity[-1]
        resistance = (
            0.0 if self.stiffness is None else self.stiffness * stretch,
            0.0 if self.damping is None else self.damping * speed,
            0.0 if self.drag is None else self.drag * speed * abs(speed),
        )
        return -unit_row(-1, len(state.velocity)) * total(resistance)

    def deflection_unit(self) -> str | None:
        unit = self.motions()[-1].kind.unit if state_size(self.constant_friction(), 1) else None
        return super().deflection_unit() or unit

    def has_friction(self) -> bool:
        return super().has_friction() or self.constant_friction() is not None

    def rubs(self, position: Sequence[Real]) -> Sequence[FrictionElement]:
        elements = list(self.bearing_rubs(position)) if super().has_friction() else []
        friction = self.constant_friction()
        if friction is None:
            return elements
        # A constant friction is a coefficient under a fixed load: the level, or for a law 1.
        if is_coulomb_level(friction):
            law = TanhFriction(dynamic=1.0, slip_speed=self.rise_speed())
            load = friction
        else:
            law = cast(FrictionLaw, friction)
            load = 1.0
        row = unit_row(-1, len(self.freedom_motions()))
        return [*elements, FrictionElement(law, (row,), preload=load, field=self.friction_field)]


class TravelInitial(Part):
    """The initial position (m) and velocity (m/s) of a slide."""

    position: Real | None = Number("m").field(None)
    velocity: Real = Number("m/s").field(0.0)


class AbstractSlide(AbstractAxisJoint):
    """A joint whose main coordinate is a travel, which may be resisted, prescribed or tied.

    `parent`, `child`, `parent_at` (m), `child_at` (m), `child_rotation` (rad), `stops` and
    `keep_initial` come from `AbstractJoint`.

    Args:
        stiffness: The stiffness (N/m) of a spring along the travel.
        rest_position: The travel (m) at which that spring is slack.
        damping: The viscous damping (N s/m).
        drag: The factor (N s^2/m^2) of a resistance that grows as the square of the speed.
        friction_force: Friction that does not depend on the load, as a Coulomb level (N), or as any
            friction law or function from the velocity (m/s) to the force (N).
        friction_speed: The speed (m/s) over which a Coulomb level builds up. By default it is
            1e-6, so that a load is held.
        speed: A velocity (m/s), constant or `Measured`, that prescribes the travel from its initial
            value.
        motion: The prescribed travel (m), as a `Sine`, a `Measured` signal, or a smooth JAX
            function of time.
        rotor_inertia: The inertia (kg) of a motor, as felt along the travel.
        mimic: A dict of `joint`, `multiplier` and `offset` (m), which ties the travel to the main
            coordinate of that other joint.
    """

    friction_field = "friction_force"

    stiffness: Real | None = Number("N/m", at_least=0).field(None, tolerance_factor=1.05)
    rest_position: Real = Number("m").field(0.0)
    damping: Real | None = Number("N s/m", at_least=0).field(None, tolerance_factor=1.2)
    drag: Real | None = Number("N s^2/m^2", at_least=0).field(None, tolerance_factor=1.2)
    friction_force: Real | FrictionLaw | None = NumberOrPart(AbstractFriction, unit="N").field(
        None, tolerance_factor=1.5
    )
    friction_speed: Real | None = Number("m/s", above=0).field(None)
    speed: Real | OrDict[Measured | None] = speed_field("m/s")
    motion: Signal | None = Nested(AbstractSignal, or_function=True, unit="m").field(None)
    rotor_inertia: Real | None = Number("kg", at_least=0, role=Role.INERTIA).field(
        None, tolerance_factor=1.1
    )
    mimic: OrDict[Mimic | None] = Nested(Mimic, signal="m").field(None)

    def rest(self) -> Real:
        return self.rest_position
