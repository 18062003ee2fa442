"""The revolute joint, ideal or with radial clearance."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from ..._fields import Direction, Nested, Number, Part, Real, Requirement, Text, Vector
from ...laws.contact import AbstractContact
from ...laws.friction import AbstractFriction
from ...laws.smooth import root
from ..algebra import Mat, Vec, add, mul
from ..outputs import XY, XYZ, Output
from ..signals import AbstractSignal
from .axis import AbstractAxisJoint
from .base import EffortLaw, Gap, JointState, Placement, Readings, is_z
from .planar import TURNING, planar_placement, turning

_LOOSE_OUTPUTS = {
    "eccentricity": Output("m", XY),
    "eccentricity_rate": Output("m/s", XY),
    "world_eccentricity": Output("m", XYZ),
    "penetration": Output("m"),
    "normal_force": Output("N"),
    "friction_force": Output("N"),
    "slip": Output("m/s"),
}


class _Contact(NamedTuple):
    penetration: Real
    normal_force: Real
    friction_force: Real
    slip: Real
    force: Vec
    torque: Real


class RevoluteInitial(Part):
    angle: Real = Number("rad").field(0.0)
    angular_velocity: Real = Number("rad/s").field(0.0)
    eccentricity: Any = Vector("m", sizes=(2,)).field(None)
    eccentricity_rate: Any = Vector("m/s", sizes=(2,)).field(None)


class Revolute(AbstractAxisJoint):
    """A hinge about `axis`, which is given in the parent's frame.

    With a radial `clearance` (m), the journal floats in a bearing of `bearing_radius` (m) and
    meets it under the `contact` and `friction` laws. `bearing_on` says which body has the hole.
    A user's own laws are the functions `contact(penetration, rate, impact_speed)`, the normal
    force, and `friction(slip)`, the coefficient with the sign of the slip.

    The hinge may also have a spring (`stiffness` about `rest_angle`), viscous `damping`,
    quadratic `drag`, and a constant Coulomb `friction_torque` that builds up over
    `friction_speed`. `initial` maps `angle`, `angular_velocity`, `eccentricity` and
    `eccentricity_rate` to their values.

    To prescribe the angle, give a constant `speed` (rad/s) or a `motion` (rad) as a function of
    time.
    """

    kind = "revolute"
    effort = "torque"

    axis: Any = Direction().field("z")
    clearance: Real | None = Number("m").field(None)
    bearing_radius: Real | None = Number("m", above=0).field(None)
    bearing_on: str = Text(("parent", "child")).field("parent")
    contact: Any = Nested(AbstractContact, or_function=True).field(None)
    friction: Any = Nested(AbstractFriction, or_function=True).field(None)
    stiffness: Real | None = Number("N m/rad", at_least=0).field(None)
    rest_angle: Real = Number("rad").field(0.0)
    damping: Real | None = Number("N m s/rad", at_least=0).field(None)
    drag: Real | None = Number("N m s^2/rad^2", at_least=0).field(None)
    friction_torque: Real | None = Number("N m", at_least=0).field(None)
    friction_speed: Real = Number("rad/s", above=0).field(1e-2)
    speed: Real | None = Number("rad/s").field(None)
    motion: Any = Nested(AbstractSignal, or_function=True, unit="rad").field(None)
    initial: Any = Nested(RevoluteInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.clearance is None:
            for key, value in (
                ("contact", self.contact),
                ("friction", self.friction),
                ("initial.eccentricity", self.initial.eccentricity),
                ("initial.eccentricity_rate", self.initial.eccentricity_rate),
            ):
                problem = "acts only in a joint with a clearance. Give one, or remove this key."
                yield Requirement(key, value is None, problem)
            return
        problem = "must be greater than 0. Leave the key out for an ideal joint."
        yield Requirement("clearance", self.clearance > 0, problem)
        for key in ("bearing_radius", "contact"):
            problem = "is missing. A joint with a clearance needs it."
            yield Requirement(key, getattr(self, key) is not None, problem)
        problem = "must be smaller than bearing_radius. Check both units: a bare number is in m."
        yield Requirement("clearance", self.clearance < self.bearing_radius, problem)

    def start(self) -> Real:
        return self.initial.angle

    def initial_state(self) -> JointState:
        start = self.initial
        if self.clearance is None:
            return JointState((start.angle,), (start.angular_velocity,))
        state = JointState(
            (*(start.eccentricity or (0.0, 0.0)), start.angle),
            (*(start.eccentricity_rate or (0.0, 0.0)), start.angular_velocity),
        )
        return state._replace(impact_speed=(jnp.maximum(self.gaps(state)[0].rate, 0.0),))

    def placement(self, position: tuple[Real, ...]) -> Placement:
        return planar_placement(self.axis, position)

    def moves_in_plane(self) -> bool:
        return is_z(self.axis)

    def remark(self) -> str:
        if self.clearance is None:
            return "ideal"
        return f"clearance {1e3 * self.clearance:g} mm"

    def effort_law(self) -> EffortLaw:
        contact_law = None if self.clearance is None else self._contact_law()

        def efforts(state: JointState) -> Sequence[Real]:
            twist = state.position[-1] - self.rest_angle
            torque = self.resistance(twist, state.velocity[-1], self.friction_torque)
            if contact_law is None:
                return (torque,)
            contact = contact_law(state)
            return (*contact.force, add(torque, contact.torque))

        return efforts

    def _contact_law(self) -> Callable[[JointState], _Contact]:
        clearance: Real = self.clearance
        radius: Real = self.bearing_radius
        normal_force = self.contact
        if isinstance(normal_force, AbstractContact):
            normal_force = normal_force.bind(radius, clearance)

        def contact(state: JointState) -> _Contact:
            offset, velocity = Vec(state.position[:2]), Vec(state.velocity[:2])
            distance = root(offset @ offset)
            normal = offset * (1 / jnp.where(distance > 0, distance, 1.0))
            tangent = Vec((-normal[1], normal[0]))
            penetration = distance - clearance
            # Action and reaction share one point, midway through the overlap, so that angular
            # momentum is kept. This is its distance along the normal from the child's centre.
            if self.bearing_on == "parent":
                lever = radius - clearance - penetration / 2
            else:
                lever = -(radius + penetration / 2)
            slip = velocity @ tangent + state.velocity[2] * lever
            pressing = normal_force(penetration, velocity @ normal, state.impact_speed[0])
            pressing = jnp.where(penetration > -self._onset(), pressing, 0.0)
            rubbing = 0.0 if self.friction is None else -self.friction(slip) * jnp.abs(pressing)
            force = tangent * rubbing - normal * pressing
            return _Contact(penetration, pressing, rubbing, slip, force, mul(rubbing, lever))

        return contact

    def _onset(self) -> Real:
        """How far before touching the contact force begins."""
        width = getattr(self.contact, "onset_width", None)
        return 0.0 if width is None else width

    def gaps(self, state: JointState) -> Sequence[Gap]:
        if self.clearance is None:
            return ()
        # The squared distance is smooth through the centre, and quadratic in free flight.
        offset, velocity = Vec(state.position[:2]), Vec(state.velocity[:2])
        reach = self.clearance - self._onset()
        return (Gap((offset @ offset - reach**2) / (2 * reach), offset @ velocity / reach),)

    def error_scale(self, state: JointState) -> JointState:
        if self.clearance is None:
            return super().error_scale(state)
        # Rates count against the speed of the last impact, or a clearance a second.
        speed = state.impact_speed[0] + self.clearance
        return JointState((self.clearance, self.clearance, 1.0), (speed, speed, 1.0), (1.0,))

    def outputs(self) -> dict[str, Output]:
        return TURNING if self.clearance is None else TURNING | _LOOSE_OUTPUTS

    def readings(self, state: JointState, acceleration: Sequence[Real], axes: Mat) -> Readings:
        readings = turning(state, acceleration)
        if self.clearance is None:
            return readings
        contact = self._contact_law()(state)
        return readings | {
            "eccentricity": state.position[:2],
            "eccentricity_rate": state.velocity[:2],
            "world_eccentricity": axes @ self.placement(state.position).shift,
            "penetration": jnp.maximum(contact.penetration, 0.0),
            "normal_force": contact.normal_force,
            "friction_force": contact.friction_force,
            "slip": contact.slip,
        }
