"""A pin that may float in its bearing, dry or oiled, and may wear it."""

from collections.abc import Iterator, Sequence
from functools import partial

import jax.numpy as jnp

from ..._fields import Direction, DirectionLike, OptionalVector, OrDict, Real, Text, Vector, ensured
from ..._part import Nested
from ..algebra import Vec, add, direction, norm, normalized, plane_axes
from ..outputs import XY, Output, OutputValue
from ..states import Snapshot, States
from ..surfaces import (
    ContactGeometry,
    FrictionElement,
    Interface,
    OptionalContact,
    OptionalFriction,
    contact_field,
    friction_field,
)
from .hinge import AbstractHinge, AngleInitial
from .journal import Journal, eccentricity_angle, lever
from .loads import thrust_friction
from .motions import ANGLE, ECCENTRICITY, JointState, Motion
from .oil import Oil
from .wear import Wear, worn_clearance


class RevoluteInitial(AngleInitial):
    """The initial state of a pin, with its eccentricity (m) and that one's rate if it is loose."""

    eccentricity: OptionalVector = Vector("m", sizes=(2,)).field(None)
    eccentricity_rate: OptionalVector = Vector("m/s", sizes=(2,)).field(None)


class AbstractPin(AbstractHinge, Journal):
    """A pin that turns about `axis`, and may float in the plane normal to it.

    Its fields are described on `Revolute`.
    """

    axis: DirectionLike = Direction().field("z")
    bearing_on: str = Text(("parent", "child")).field("parent")
    contact: OptionalContact = contact_field(None)
    friction: OptionalFriction = friction_field()
    oil: OrDict[Oil | None] = Nested(Oil).field(None)
    wear: OrDict[Wear | None] = Nested(Wear).field(None)
    initial: OrDict[RevoluteInitial] = Nested(RevoluteInitial).field({})

    def motions(self) -> tuple[Motion, ...]:
        turn = Motion(ANGLE, (direction(self.axis),))
        if not self.is_loose():
            return (turn,)
        return Motion(ECCENTRICITY, plane_axes(self.axis), XY, self.radial_clearance()), turn

    def play(self) -> Interface | None:
        if not self.is_loose():
            return None
        return Interface(
            ensured(self.contact), self.friction, self._touches, curvature=self.curvature()
        )

    def interfaces(self, states: States | None = None) -> dict[str, Interface]:
        interfaces = super().interfaces(states)
        if self.wear is not None:
            worn = partial(self._worn_touches, self.wear, states or self.states())
            interfaces[""] = interfaces[""]._replace(touches=worn)
        return interfaces

    def _touches(self, position: Sequence[Real], gap: Real | None = None) -> list[ContactGeometry]:
        """Compute the contact of a round pin, across its clearance or another radial `gap` (m)."""
        gap = self.radial_clearance() if gap is None else gap
        normal, distance = normalized(Vec(position[:2]))
        penetration = distance - gap
        arm = lever(self.bearing_radius, self.radial_clearance(), penetration, self.bearing_on)
        # The rows are for the eccentricity's two rates, and then the angular velocity.
        closing = Vec((*normal, 0.0))
        slip = Vec((-normal[1], normal[0], arm))
        return [ContactGeometry(penetration, closing, (slip,))]

    def _contact_angles(self, position: Sequence[Real]) -> tuple[Real, Real]:
        """Return the contact's direction (rad) in the bearing's frame, and in the journal's."""
        toward = eccentricity_angle(position)
        turn = position[-1]
        if self.bearing_on == "parent":
            return toward, toward - turn
        # The eccentricity is the child's. If that is the bearing, it touches on its far side.
        return toward + jnp.pi - turn, toward + jnp.pi

    def _worn_touches(
        self, wear: Wear, states: States, position: Sequence[Real]
    ) -> list[ContactGeometry]:
        """Compute the contact of worn surfaces, whose normal leans away from the eccentricity."""
        recess = wear.recess(self.bearing_radius, states, self._contact_angles(position))
        gap = self.radial_clearance() + recess.depth
        (geometry,) = self._touches(position, gap)
        # The row is the gradient of the penetration, in which the gap now depends on the direction
        # of the eccentricity, and through the child's own profile on its turn.
        x, y, _ = geometry.normal
        distance = jnp.maximum(geometry.penetration + gap, gap / 2)
        lean = add(recess.bearing_slope, recess.journal_slope) / distance
        childs_slope = recess.journal_slope if self.bearing_on == "parent" else recess.bearing_slope
        row = Vec((x + lean * y, y - lean * x, childs_slope))
        return [geometry._replace(normal=row, clearance=gap)]

    def _wearing_angles(
        self, wear: Wear, states: States, position: Sequence[Real]
    ) -> tuple[Real, Real]:
        """Return the angle (rad) at which the surfaces touch, in the frame of each.

        They touch along their common normal. On the flank of a hollow that is far from the
        eccentricity, since the play is so much smaller than the pin. Wear that was put at the
        eccentricity would deepen every hollow, and grow lobes that a real bore wears away.
        """
        (geometry,) = self._worn_touches(wear, states, position)
        x, y, _ = geometry.normal
        return self._contact_angles((x, y, *position[2:]))

    def gap_at_start(self) -> Real:
        """Return the radial clearance (m) along the initial eccentricity, with any wear."""
        (geometry,) = self.interfaces()[""].touches(self.initial_state().position)
        return self.radial_clearance() if geometry.clearance is None else geometry.clearance

    def _film(self, oil: Oil, state: JointState) -> Vec:
        offset = Vec(state.position[:2])
        velocity = Vec(state.velocity)
        return oil.efforts(self.bearing_radius, self.radial_clearance(), offset, velocity)

    def thrust_rubs(self) -> Iterator[FrictionElement]:
        if self.is_loose() and self.friction is not None:
            (turn,) = self.rows(ANGLE)
            yield thrust_friction(self.friction, self.axis, turn, self.bearing_radius)

    def floats(self) -> bool:
        return self.oil is not None

    def passive(self, state: JointState) -> Vec:
        efforts = super().passive(state)
        return efforts if self.oil is None else efforts + self._film(self.oil, state)

    def states(self) -> States:
        if self.wear is None:
            return super().states()
        return {**super().states(), **self.wear.states()}

    def rates(self, now: Snapshot, states: States) -> States:
        if self.wear is None:
            return super().rates(now, states)
        name = self._name_in(now)
        power = jnp.abs(now[f"joints.{name}.normal_force"] * now[f"joints.{name}.slip"])
        angles = self._wearing_angles(self.wear, states, now.joint_state(name).position)
        wearing = self.wear.rates(
            self.bearing_radius, self.radial_clearance(), states, angles, power
        )
        return {**super().rates(now, states), **wearing}

    def _outputs(self) -> dict[str, Output]:
        outputs = super()._outputs()
        if self.oil is not None:
            outputs |= {"film_force": Output("N", XY), "film_torque": Output("N m")}
            outputs["film_thickness"] = Output("m")
        if self.wear is not None:
            bins = tuple(map(str, range(self.wear.bins)))
            for prefix in self.wear.prefixes():
                outputs[f"{prefix}wear_depth"] = Output("m", bins)
            outputs |= {"wear_volume": Output("m^3"), "worn_clearance": Output("m")}
        return outputs

    def _output_values(self, state: JointState, states: States) -> dict[str, OutputValue]:
        values = super()._output_values(state, states)
        if self.oil is not None:
            *force, torque = self._film(self.oil, state)
            thinnest = self.oil.gap(self.radial_clearance()) - norm(Vec(state.position[:2]))
            values |= {"film_force": Vec(force), "film_torque": torque}
            values["film_thickness"] = jnp.maximum(thinnest, 0.0)
        if self.wear is not None:
            depths = self.wear.depths(self.bearing_radius, states)
            values |= {f"{prefix}wear_depth": Vec(profile) for prefix, profile in depths.items()}
            area = 2 * jnp.pi * self.bearing_radius * self.wear.length
            values["wear_volume"] = area * sum(map(jnp.mean, depths.values()))
            # The journal's turn within the bearing.
            turn = state.position[-1] if self.bearing_on == "parent" else -state.position[-1]
            values["worn_clearance"] = worn_clearance(self.radial_clearance(), depths, turn)
        return values
