"""Motor shafts that drive joints through a gear or a screw.

A shaft is a hinge that holds no body. So it has a hinge's friction, sensors, actuators and
prescribed motion, all on the motor's side.
"""

import abc
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import jax.numpy as jnp

from ..._fields import (
    NamedNumbers,
    Number,
    OptionalSeries,
    OrDict,
    Real,
    Requirement,
    Role,
    Series,
    Text,
    derived,
    ensured,
    fixed,
)
from ..._part import Nested, Part
from ...laws.bristles import DahlFriction
from ...laws.friction import HOLDING_SPEED
from ...laws.mesh import MeshLoss, flank_force, mesh_spring
from ..algebra import Vec, Z, add, mul, unit_row
from ..body import GROUND
from ..states import States
from ..surfaces import ContactGeometry, FrictionElement, Interface, NormalLoadTerm
from .axis import STANDSTILL
from .base import AbstractJoint, Give, Tie
from .hinge import AbstractHinge
from .motions import ANGLE, CoordinateNames, JointState, Motion

_FINEST = 1e-5
"""The least size (rad or m) against which the solver weighs a transmission's error."""

_HYSTERESIS_TRAVEL = {"torque": 1e-4, "force": 1e-5}
"""The twist (rad or m) over which hysteresis builds up by default."""


MESH_FIELDS = (
    "backlash",
    "mesh_stiffness",
    "mesh_damping",
    "mesh_dissipation",
    "mesh_stiffening",
    "hysteresis",
    "hysteresis_growth",
    "hysteresis_travel",
    "kinematic_error",
)
"""The fields that only an elastic transmission has."""


class GearInitial(Part):
    """The initial state of a gear. The shaft's speed always follows from its joints'."""

    angle: Real = Number("rad").field(0.0)
    angular_velocity = None
    transmission_error: Real | None = Number("rad").field(None)
    transmission_error_rate: Real | None = Number("rad/s").field(None)


class ScrewInitial(GearInitial):
    """The initial state of a screw, whose transmission error is a length."""

    transmission_error: Real | None = Number("m").field(None)
    transmission_error_rate: Real | None = Number("m/s").field(None)


class AbstractTransmission(AbstractHinge):
    """A motor's shaft, whose angle is a linear function of the coordinates of other joints.

    Subclasses declare the keys of the output's side again, in its units.
    """

    holds_body = False
    output_effort = ""
    """Whether the driven joint takes a "torque" or a "force"."""

    parent: str = fixed(GROUND)
    child: str = fixed(GROUND)
    parent_at: None = derived()
    child_at: None = derived()
    child_rotation: None = derived()
    mimic: None = derived()
    # Unlike a hinge's, these two have no tolerance in a fit.
    stiffness: Real | None = Number("N m/rad", at_least=0).field(None)
    drag: Real | None = Number("N m s^2/rad^2", at_least=0).field(None)

    joint: str = Text().field()
    coupling: Mapping[str, Real] = NamedNumbers().field({})
    offset: Real | None = Number().field(None)
    backlash: Real | None = Number().field(None)
    mesh_stiffness: Real | None = Number().field(None)
    mesh_damping: Real | None = Number().field(None)
    mesh_dissipation: Real | None = Number().field(None)
    mesh_stiffening: Real | None = Number().field(None)
    hysteresis: Real | None = Number().field(None)
    hysteresis_growth: Real | None = Number(at_least=0, at_most=1).field(None)
    hysteresis_travel: Real | None = Number().field(None)
    kinematic_error: OptionalSeries = Series().field(None)
    rating: Real | None = Number().field(None)
    lost_motion_load: Real | None = Number().field(None)
    efficiency: Real | None = Number(above=0, at_most=1).field(None)
    backdrive_efficiency: Real | None = Number(at_most=1).field(None)
    initial: OrDict[GearInitial] = Nested(GearInitial).field({})

    @abc.abstractmethod
    def reduction(self) -> Real:
        """Return the shaft's turn (rad) for a unit of the driven joint's coordinate."""

    @property
    def is_elastic(self) -> bool:
        """Whether the shaft can move apart from its joints, by the transmission error."""
        return self.mesh_stiffness is not None

    @property
    def has_hysteresis(self) -> bool:
        """Whether friction resists the mesh's twisting."""
        return self.hysteresis is not None or self.hysteresis_growth is not None

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from self._mesh_requirements()

        has_rotor = self.is_driven() or not self.is_elastic
        if self.rotor_inertia is not None and not has_rotor:
            has_rotor = self.rotor_inertia > 0
        problem = "must be above 0 where the mesh is elastic, unless the motion is prescribed."
        yield Requirement("rotor_inertia", has_rotor, problem)

        holds = self.backdrive_efficiency is None or self.efficiency is not None
        yield Requirement("efficiency", holds, "is missing. backdrive_efficiency needs it.")

        problem = "is the joint that this drives. Name only the others that turn the shaft."
        yield Requirement(f"coupling.{self.joint}", self.joint not in self.coupling, problem)

        problem = "belong to the driven joint. Move them there, or give backlash."
        yield Requirement("stops", not self.stops, problem)

        holds = self.speed is not None or self.initial.angle == 0
        problem = "follows from the driven joint's, unless a speed is prescribed. Set that joint's."
        yield Requirement("initial.angle", holds, problem)

    def _mesh_requirements(self) -> Iterator[Requirement]:
        needing_stiffness = {
            "backlash": self.backlash,
            "mesh_damping": self.mesh_damping,
            "mesh_stiffening": self.mesh_stiffening,
            "hysteresis": self.hysteresis,
            "hysteresis_growth": self.hysteresis_growth,
            "kinematic_error": self.kinematic_error,
            "initial.transmission_error": self.initial.transmission_error,
            "initial.transmission_error_rate": self.initial.transmission_error_rate,
        }
        for key, value in needing_stiffness.items():
            problem = f"is missing. {key} needs it: take it from the gear's data sheet, or fit it."
            yield Requirement("mesh_stiffness", value is None or self.is_elastic, problem)

        holds = self.mesh_dissipation is None or self.backlash is not None
        yield Requirement("backlash", holds, "is missing. mesh_dissipation needs it, even if 0.")

        holds = self.hysteresis_travel is None or self.has_hysteresis
        yield Requirement("hysteresis", holds, "is missing. hysteresis_travel needs it, even if 0.")

        if self.kinematic_error is not None:
            problem = "needs two numbers for each harmonic: its cosine's and its sine's."
            yield Requirement("kinematic_error", len(self.kinematic_error) % 2 == 0, problem)
        if self.lost_motion_load is not None:
            holds = self.rating is not None and 2 * self.lost_motion_load < self.rating
            yield Requirement("rating", holds, "must be given, and over twice lost_motion_load.")

    def tie(self) -> Tie:
        reduction = self.reduction()
        constant = 0.0 if self.offset is None else -reduction * self.offset
        return Tie({self.joint: reduction, **self.coupling}, constant)

    def motions(self) -> tuple[Motion, ...]:
        turn = Motion(ANGLE, (Z,))
        if not self.is_elastic:
            return (turn,)
        turns = self.output_effort == "torque"
        error = CoordinateNames("transmission_error", "transmission_error_rate", "", turns)
        play = None if self.backlash is None else self.backlash / 2 + _FINEST
        return Motion(error, (Z,), play=play), turn

    def moves_in_plane(self) -> bool:
        return True

    def twist(self, position: Sequence[Real]) -> tuple[Real, Vec]:
        """Return how far an elastic mesh is wound up, play included, and the row of its rate.

        A kinematic error winds it as the shaft turns, so the shaft feels that too.
        """
        error, angle = position
        slope = 0.0
        harmonics = () if self.kinematic_error is None else self.kinematic_error
        for order in range(1, len(harmonics) // 2 + 1):
            even = harmonics[2 * order - 2]
            odd = harmonics[2 * order - 1]
            cos = jnp.cos(order * angle)
            sin = jnp.sin(order * angle)
            error = error + even * cos + odd * sin
            slope = add(slope, order * (odd * cos - even * sin))
        return error, Vec((1.0, slope))

    def spring(self, twist: Real) -> Real:
        """Return the effort with which the mesh resists a `twist` from the middle of its play."""
        half = 0.0 if self.backlash is None else self.backlash / 2
        beyond = twist - jnp.clip(twist, -half, half)
        return mesh_spring(beyond, ensured(self.mesh_stiffness), self.mesh_stiffening)

    def hysteresis_level(self, twist: Real) -> Real:
        """Return the friction across the mesh at a `twist`, once it has built up."""
        level = 0.0 if self.hysteresis is None else self.hysteresis
        if self.hysteresis_growth is None:
            return level
        return level + self.hysteresis_growth * jnp.abs(self.spring(twist))

    def rise_travel(self) -> Real:
        """Return the twist over which that friction builds up."""
        default = _HYSTERESIS_TRAVEL[self.output_effort]
        return default if self.hysteresis_travel is None else self.hysteresis_travel

    def passive(self, state: JointState) -> Vec:
        efforts = super().passive(state)
        if not self.is_elastic or self.backlash is not None:
            return efforts  # With backlash the mesh is a pair of contacts, which `play` gives.
        twist, row = self.twist(state.position)
        damping = 0.0 if self.mesh_damping is None else self.mesh_damping
        damper = mul(damping, row @ Vec(state.velocity))
        return efforts - row * add(self.spring(twist), damper)

    def play(self) -> Interface | None:
        if self.backlash is None:
            return None

        half = self.backlash / 2

        def law(depth: Real, rate: Real, impact_speed: Real) -> Real:
            stiffness = ensured(self.mesh_stiffness)
            spring = mesh_spring(jnp.maximum(depth, 0.0), stiffness, self.mesh_stiffening)
            return flank_force(spring, rate, self.mesh_damping, self.mesh_dissipation)

        def flanks(position: Sequence[Real]) -> list[ContactGeometry]:
            twist, row = self.twist(position)
            return [ContactGeometry(side * twist - half, row * side) for side in (-1.0, 1.0)]

        return Interface(law, None, flanks, ("lower", "upper"), unit=self.motions()[0].kind.unit)

    def interfaces(self, states: States | None = None) -> dict[str, Interface]:
        # A soft mesh bends by more than its play, so no depth is a sign of a mistake.
        interfaces = super().interfaces(states)
        return {key: interface._replace(width=math.inf) for key, interface in interfaces.items()}

    def without_play(self) -> AbstractJoint:
        return dataclasses.replace(self, backlash=None, mesh_dissipation=None)

    def rigid(self) -> Self:
        """Return the transmission without its mesh's play, elasticity and errors."""
        initial = {"angle": self.initial.angle}
        return dataclasses.replace(self, initial=initial, **dict.fromkeys(MESH_FIELDS))

    def gives(self) -> list[Give]:
        if self.is_elastic and self.backlash is None:
            return [Give(0, stiffness=ensured(self.mesh_stiffness))]
        return super().gives()

    def starts_seated(self) -> bool:
        return self.initial.transmission_error is None

    def rise_speed(self) -> Real:
        if self.friction_speed is not None:
            return self.friction_speed
        return HOLDING_SPEED * abs(self.reduction())

    def standstill_speed(self) -> Real:
        if self.friction_speed is not None:
            return self.friction_speed
        return STANDSTILL[self.output_effort] * abs(self.reduction())

    def holds_by_default(self) -> bool:
        has_losses = self.efficiency is not None and self.friction_speed is None
        return has_losses or super().holds_by_default()

    def has_friction(self) -> bool:
        has_losses = self.efficiency is not None or self.has_hysteresis
        return super().has_friction() or has_losses

    def rubs(self, position: Sequence[Real]) -> Sequence[FrictionElement]:
        elements = list(super().rubs(position))
        if self.has_hysteresis:
            twist, row = self.twist(position)
            # A law of unit level, so that the preload sets the friction.
            dahl = DahlFriction(dynamic=1.0, stiffness=1 / self.rise_travel())
            level = self.hysteresis_level(twist)
            elements.append(FrictionElement(dahl, (row,), preload=level, field="hysteresis"))
        if self.efficiency is None:
            return elements
        reduction = self.reduction()
        law = MeshLoss(
            efficiency=self.efficiency,
            backdrive_efficiency=self.backdrive_efficiency,
            slip_speed=self.rise_speed() / abs(reduction),
        )
        output = unit_row(-1, len(position)) * (1 / reduction)
        # A shaft has no reaction. The first entry in its place is the effort that it transmits.
        load = NormalLoadTerm(1.0, (unit_row(0, 6),))
        return [
            *elements,
            FrictionElement(law, (output,), (load,), is_mesh=True, field="efficiency"),
        ]


class Gear(AbstractTransmission):
    """A motor's shaft, which drives a hinge through a gear that may have play and losses.

    Its angle is `ratio * (joint - offset)`, plus the terms of `coupling`. List it among the joints,
    and name it wherever a joint is named to drive or measure the motor's side. It holds no body, so
    it has no `parent` or `child`.

    `rotor_inertia` (kg m^2), `friction_torque` (N m), `damping` (N m s/rad), and a prescribed
    `speed` (rad/s) or `motion` (rad) come from `AbstractHinge`, and act at the motor.

    Args:
        joint: The name of the hinge that it drives.
        ratio: The shaft's turns for each turn of that hinge.
        coupling: Further joints that turn the shaft, as in a wrist, by name and each with its
            ratio.
        offset: The hinge's angle (rad) at which the shaft's is zero.
        backlash: The total play (rad), as seen at the hinge. It needs a `mesh_stiffness`.
        mesh_stiffness: The stiffness (N m/rad) as seen at the hinge. Without it, the gear is rigid.
            With it, the shaft needs a `rotor_inertia` or a prescribed motion.
        mesh_damping: The damping (N m s/rad) of the mesh, as seen at the hinge.
        mesh_dissipation: Further damping that grows with the flanks' load, as its share of that
            load for each rad/s (s/rad). It needs a `backlash`.
        mesh_stiffening: With it (1/(N m)), a spring torque `T` becomes
            `T * (1 + mesh_stiffening * abs(T))`, so that the stiffness rises with the load.
        hysteresis: The friction (N m) that resists the mesh's twisting, by Dahl's law.
        hysteresis_growth: The share of the spring's torque that adds to that friction.
        hysteresis_travel: The twist (rad) over which it builds up. By default it is 1e-4.
        kinematic_error: How far (rad) the unloaded hinge leads: with the cosine and the sine of
            the shaft's angle, then of twice that angle, and so on.
        rating: The rated torque (N m) at the hinge. With it, a fit reports the lost motion, the
            hysteresis loss and the stiffness, as a catalogue gives them.
        lost_motion_load: The torque (N m) at which lost motion is stated. By default it is 3 % of
            the `rating`.
        efficiency: The share of the torque that passes while the motor drives. By default nothing
            is lost.
        backdrive_efficiency: The share that passes while the load drives. By default it is
            `2 - 1 / efficiency`. If that is negative the gear locks itself, and the motor
            must push the load down.
        friction_speed: The shaft's speed (rad/s) over which its friction and losses build up. By
            default it is the one at which the hinge turns at 1e-6 rad/s.
        initial: A dict of the starting `transmission_error` (rad), which is the shaft's lead as
            seen at the hinge, and `transmission_error_rate` (rad/s). By default an elastic gear
            starts on the flank that holds the mechanism's weight. A shaft with a `speed` may have
            an `angle` (rad).
    """

    kind = "gear"
    output_effort = "torque"

    ratio: Real = Number().field(1.0)
    offset: Real | None = Number("rad").field(None)
    backlash: Real | None = Number("rad", at_least=0, role=Role.PLAY).field(None)
    mesh_stiffness: Real | None = Number("N m/rad", above=0).field(None, tolerance_factor=5.0)
    mesh_damping: Real | None = Number("N m s/rad", at_least=0).field(None)
    mesh_dissipation: Real | None = Number("s/rad", at_least=0).field(None)
    mesh_stiffening: Real | None = Number("1/(N m)", at_least=0).field(None)
    hysteresis: Real | None = Number("N m", at_least=0).field(None)
    hysteresis_travel: Real | None = Number("rad", above=0).field(None)
    kinematic_error: OptionalSeries = Series("rad").field(None)
    rating: Real | None = Number("N m", above=0).field(None)
    lost_motion_load: Real | None = Number("N m", above=0).field(None)

    def reduction(self) -> Real:
        return self.ratio

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("ratio", self.ratio != 0, "must not be zero.")
        yield from super().requirements()


class Screw(AbstractTransmission):
    """A motor's shaft, which drives a slide through a screw, a belt or a rack.

    It is used as a `Gear` is, and its `coupling`, `efficiency` and `backdrive_efficiency` are the
    same. So are its `mesh_stiffening`, `hysteresis`, `hysteresis_growth`, `hysteresis_travel` (by
    default 1e-5), `kinematic_error`, `rating` and `lost_motion_load`, in N and m.

    `rotor_inertia` (kg m^2), `friction_torque` (N m), `damping` (N m s/rad), and a prescribed
    `speed` (rad/s) or `motion` (rad) come from `AbstractHinge`, and act at the motor.

    Args:
        joint: The name of the slide that it drives.
        lead: The slide's travel (m) in each turn of the shaft.
        offset: The slide's position (m) at which the shaft's angle is zero.
        backlash: The total play (m), as seen at the slide. It needs a `mesh_stiffness`.
        mesh_stiffness: The stiffness (N/m) as seen at the slide. Without it, the screw is rigid.
        mesh_damping: The damping (N s/m) of the mesh, as seen at the slide.
        mesh_dissipation: Further damping that grows with the flanks' load, as its share of that
            load for each m/s (s/m). It needs a `backlash`.
        friction_speed: The shaft's speed (rad/s) over which its friction and losses build up. By
            default it is the one at which the slide moves at 1e-6 m/s.
        initial: A dict of the starting `transmission_error` (m) and `transmission_error_rate`
            (m/s).
    """

    kind = "screw"
    output_effort = "force"

    lead: Real = Number("m").field()
    offset: Real | None = Number("m").field(None)
    backlash: Real | None = Number("m", at_least=0, role=Role.PLAY).field(None)
    mesh_stiffness: Real | None = Number("N/m", above=0).field(None, tolerance_factor=5.0)
    mesh_damping: Real | None = Number("N s/m", at_least=0).field(None)
    mesh_dissipation: Real | None = Number("s/m", at_least=0).field(None)
    mesh_stiffening: Real | None = Number("1/N", at_least=0).field(None)
    hysteresis: Real | None = Number("N", at_least=0).field(None)
    hysteresis_travel: Real | None = Number("m", above=0).field(None)
    kinematic_error: OptionalSeries = Series("m").field(None)
    rating: Real | None = Number("N", above=0).field(None)
    lost_motion_load: Real | None = Number("N", above=0).field(None)
    initial: OrDict[ScrewInitial] = Nested(ScrewInitial).field({})

    def reduction(self) -> Real:
        return 2 * math.pi / self.lead

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("lead", self.lead != 0, "must not be zero.")
        yield from super().requirements()
