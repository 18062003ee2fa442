"""Joints whose main coordinate is an angle."""

from collections.abc import Iterator, Sequence
from functools import partial

import jax.numpy as jnp

from ..._fields import Number, OptionalSeries, OrDict, Real, Reals, Requirement, Role, Series
from ..._part import Nested, NumberOrPart, Part
from ...laws.friction import AbstractFriction, FrictionLaw
from ..algebra import (
    Vec,
    across,
    harmonics,
    mul,
    norm,
    normalized,
    rotation_about,
    unit_row,
    vector,
)
from ..measured import Measured
from ..outputs import Output, OutputValue
from ..signals import AbstractSignal, Signal
from ..states import Snapshot, States
from ..surfaces import ContactGeometry, Interface
from .axis import AbstractAxisJoint, Mimic, speed_field
from .base import Drive
from .latch import ROUNDING, Latch
from .motions import ANGLE, TILT, JointState, slices
from .stops import Stop


class AngleInitial(Part):
    """The initial angle (rad) and angular velocity (rad/s) of a hinge."""

    angle: Real | None = Number("rad").field(None)
    angular_velocity: Real = Number("rad/s").field(0.0)


class AbstractHinge(AbstractAxisJoint):
    """A joint whose main coordinate is an angle, which may be resisted, prescribed or tied.

    `parent`, `child`, `parent_at` (m), `child_at` (m), `child_rotation` (rad), `stops` and
    `keep_initial` come from `AbstractJoint`.

    Args:
        stiffness: The stiffness (N m/rad) of a torsion spring.
        rest_angle: The angle (rad) at which that spring is slack.
        damping: The viscous damping (N m s/rad).
        drag: The factor (N m s^2/rad^2) of a resistance that grows as the square of the speed.
        friction_torque: Friction that does not depend on the load, as a Coulomb level (N m), or as
            any friction law or function from the angular velocity (rad/s) to the torque (N m).
        friction_speed: The speed (rad/s) over which a Coulomb level builds up. By default it is
            1e-6, so that a load is held.
        speed: An angular velocity (rad/s), constant or `Measured`, that prescribes the angle from
            its initial value.
        motion: The prescribed angle (rad), as a `Sine`, a `Measured` signal, or a smooth JAX
            function of time.
        ripple: The shares of itself by which `speed` varies: with the cosine and the sine of the
            steady angle, then of twice that angle, and so on.
        rotor_inertia: The inertia (kg m^2) of a motor, as felt at this joint.
        mimic: A dict of `joint`, `multiplier` and `offset` (rad), which ties the angle to the main
            coordinate of that other joint.
        latch: A `Latch`, which catches the hinge at an angle.
    """

    friction_field = "friction_torque"

    stiffness: Real | None = Number("N m/rad", at_least=0).field(None, tolerance_factor=1.05)
    rest_angle: Real = Number("rad").field(0.0)
    damping: Real | None = Number("N m s/rad", at_least=0).field(None, tolerance_factor=1.2)
    drag: Real | None = Number("N m s^2/rad^2", at_least=0).field(None, tolerance_factor=1.2)
    friction_torque: Real | FrictionLaw | None = NumberOrPart(AbstractFriction, unit="N m").field(
        None, tolerance_factor=1.5
    )
    friction_speed: Real | None = Number("rad/s", above=0).field(None)
    speed: Real | OrDict[Measured | None] = speed_field("rad/s")
    motion: Signal | None = Nested(AbstractSignal, or_function=True, unit="rad").field(None)
    ripple: OptionalSeries = Series().field(None)
    rotor_inertia: Real | None = Number("kg m^2", at_least=0, role=Role.INERTIA).field(
        None, tolerance_factor=1.1
    )
    mimic: OrDict[Mimic | None] = Nested(Mimic, signal="rad").field(None)
    latch: OrDict[Latch | None] = Nested(Latch).field(None)

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        places = {f"stops.{name}.at": stop.at for name, stop in self.stops.items()}
        if self.latch is not None:
            problem = "cannot catch a hinge whose motion is prescribed. Remove one of them."
            yield Requirement("latch", not self.is_driven(), problem)
            problem = "applies only to a hinge that holds a body. Remove it."
            holds = self.latch.at is None or self._has_flanks(ANGLE.position)
            yield Requirement("latch.at", holds, problem)
            places["latch.at"] = self.latch.at
        for key, at in places.items():
            problem = "lies on the hinge's axis. Give the point of the child that meets the stop."
            yield Requirement(key, at is None or self._radius(at) > 0, problem)
        if self.ripple is not None:
            problem = "acts only on a constant speed. Give one, or remove this key."
            yield Requirement("ripple", self.steady_speed() is not None, problem)
            problem = "needs two shares for each harmonic: its cosine's and its sine's."
            yield Requirement("ripple", len(self.ripple) % 2 == 0, problem)

    def unplaced_stops(self) -> list[str]:
        """List the keys of the stops that may or may not load a loose pin, for all that is said."""
        if not self.holds_body or self.play() is None:
            return []
        parts = {"stops.angle": self.stops.get(ANGLE.position), "latch": self.latch}
        return [key for key, part in parts.items() if part and part.at is None and not part.couple]

    def drive(self, time: Real) -> Drive:
        steady = super().drive(time)
        if self.ripple is None:
            return steady
        # The speed is the steady one times (1 + series). The angle is its integral.
        angle, speed, acceleration = steady
        waves = harmonics(steady.position, len(self.ripple) // 2)
        for order, (cos, sin) in enumerate(waves, start=1):
            even = self.ripple[2 * order - 2]
            odd = self.ripple[2 * order - 1]
            quadrature = even * sin - odd * cos
            angle = angle + quadrature / order
            speed = speed + steady.velocity * (even * cos + odd * sin)
            acceleration -= steady.velocity**2 * order * quadrature
        return Drive(angle, speed, acceleration)

    def rest(self) -> Real:
        return self.rest_angle

    def _has_flanks(self, coordinate: str) -> bool:
        return self.holds_body and coordinate == ANGLE.position

    def _lever(self, at: Reals) -> Vec:
        """Return the vector from the pivot to a child's point, in parent axes at zero angle."""
        return self.mounting().rotation @ (vector(at) - vector(self.child_at))

    def _radius(self, at: Reals) -> Real:
        """Return the distance (m) of a point of the child from the hinge's axis."""
        return norm(across(self._lever(at), self.motions()[-1].axes[0]))

    def _stop_radius(self, stop: Stop) -> Real:
        return stop.arm() if stop.at is None else self._radius(stop.at)

    def _flank(
        self, at: Reals | None, position: Sequence[Real], limit: Real, side: Real
    ) -> ContactGeometry:
        """Compute the contact at a `limit` of the angle, which is an upper one if `side` is 1.

        The point `at` meets a face of the parent that lies across its path. So any play that the
        joint has along that path adds to the turn.
        """
        beyond = position[-1] - limit
        if at is None:
            return ContactGeometry(mul(beyond, side), unit_row(-1, len(position)) * side)
        axis = self.motions()[-1].axes[0]
        point = rotation_about(axis, limit) @ self._lever(at)
        path, radius = normalized(axis.cross(point))
        travel = radius * beyond
        for motion, positions, _ in slices(self.motions()[:-1]):
            for along, amount in zip(motion.axes, position[positions], strict=True):
                moved = along.cross(point) if motion.kind == TILT else along
                travel += mul(path @ moved, amount)
        return ContactGeometry(travel * side, path * side, at=point)

    def _stop_touches(self, name: str, position: Sequence[Real]) -> list[ContactGeometry]:
        stop = self.stops[name]
        if stop.at is None:
            return super()._stop_touches(name, position)
        touches = []
        for label, limit in stop.limits().items():
            side = 1.0 if label == "upper" else -1.0
            geometry = self._flank(stop.at, position, limit, side)
            tangents = (geometry.normal * side,)
            touches.append(geometry._replace(tangents=tangents, is_slack=self._is_slack(name)))
        return touches

    def _latch_interface(self, latch: Latch, states: States) -> Interface:
        radius = 1.0 if latch.at is None else self._radius(latch.at)
        sense = jnp.where(states["sense"] < 0, -1.0, 1.0)
        return latch.interface(partial(self._flank, latch.at), radius, sense, states["pawl"])

    def interfaces(self, states: States | None = None) -> dict[str, Interface]:
        interfaces = super().interfaces(states)
        if self.latch is not None:
            interfaces["latch"] = self._latch_interface(self.latch, states or self.states())
        return interfaces

    def _name_in(self, now: Snapshot) -> str:
        """Find this joint's name in the mechanism."""
        return next(name for name, joint in now.mechanism.joints.items() if joint is self)

    def states(self) -> States:
        """Declare a latch's `pawl`, which jumps from 0 to 1 as it drops, and its `sense`.

        The sense never changes. It is a state because only the assembled start can tell it.
        """
        return {} if self.latch is None else {"pawl": 0.0, "sense": 1.0}

    def rates(self, now: Snapshot, states: States) -> States:
        return {} if self.latch is None else {"pawl": 0.0, "sense": 0.0}

    def states_at_start(self, now: Snapshot) -> States:
        if self.latch is None:
            return self.states()
        angle = now.joint_state(self._name_in(now)).position[-1]
        is_there = jnp.abs(angle - self.latch.angle) <= ROUNDING
        start = {"pawl": 1.0 * is_there, "sense": self.latch.sense(angle)}
        return self._latched(now, {**self.states(), **start})

    def _latches(self) -> bool:
        return self.latch is not None

    def _pawl(self, latch: Latch, state: JointState, states: States) -> Real:
        """Return 1 if the pawl has dropped or the hinge now touches the stop, and otherwise 0."""
        stop, _ = self._latch_interface(latch, states).touches(state.position)
        return jnp.where(stop.penetration >= 0, 1.0, states["pawl"])

    def _latched(self, now: Snapshot, states: States) -> States:
        if self.latch is None:
            return states
        state = now.joint_state(self._name_in(now))
        return {**states, "pawl": self._pawl(self.latch, state, states)}

    def _outputs(self) -> dict[str, Output]:
        return {} if self.latch is None else {"latched": Output("")}

    def _output_values(self, state: JointState, states: States) -> dict[str, OutputValue]:
        return {} if self.latch is None else {"latched": self._pawl(self.latch, state, states)}
