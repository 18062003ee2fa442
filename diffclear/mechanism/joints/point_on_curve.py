"""The point-on-curve joint."""

from collections.abc import Callable, Iterator, Sequence

from ..._fields import (
    Direction,
    DirectionLike,
    Number,
    OrDict,
    Real,
    Requirement,
    Samples,
    Text,
    ensured,
)
from ..._part import Nested
from ..algebra import IDENTITY, Mat, Vec, across, direction, normalized, slope, vector
from ..curves import AbstractCurve
from ..surfaces import FrictionElement, OptionalFriction, friction_field
from .axis import AbstractSlide
from .loads import ball_friction, force_term, friction_size_requirements, moment_terms, sleeve_terms
from .motions import BALL, ROTATION, TRAVEL, Freedom, JointState, Motion, Placement, place
from .path import path_bias, path_freedom
from .slot import SlotInitial


class PointOnCurve(AbstractSlide):
    """A point of the child that runs along a curve: a carriage on a track, or a bead on a wire.

    The bodies, attachment points and `stops` are fields of `AbstractJoint`. The travel's spring,
    dampers, `friction_force`, prescribed motion and `mimic` are those of `AbstractSlide`.

    Args:
        curve: A `Circle`, a `Spline`, or a smooth JAX function from the `position` (m) to a point
            (m). It is fixed in the parent, about `parent_at`.
        rotations: "fixed" for a carriage, whose x follows the tangent; or "free" for a ball.
        up: The direction to which a carriage's z stays as near as it can. It must never lie along
            the curve.
        friction: A friction law, which acts as in a `Prismatic` on a carriage, and as in a `Slot`
            on a ball.
        bearing_length: The length (m) over which a carriage carries its bending moment.
        bearing_radius: The radius (m) at which a carriage carries torsion, or else the ball's
            radius.
        initial: A dict of the starting `position` (m) and `velocity` (m/s), and for a ball its
            `rotation` (rad, a rotation vector) and `angular_velocity` (rad/s). Each is zero by
            default.
    """

    kind = "point_on_curve"

    curve: OrDict[AbstractCurve | Callable[[Real], Sequence[Real] | Samples]] = Nested(
        AbstractCurve, or_function=True
    ).field()
    rotations: str = Text(("fixed", "free")).field("fixed")
    up: DirectionLike = Direction().field("z")
    friction: OptionalFriction = friction_field()
    bearing_length: Real | None = Number("m", at_least=0).field(None)
    bearing_radius: Real | None = Number("m", at_least=0).field(None)
    initial: OrDict[SlotInitial] = Nested(SlotInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from friction_size_requirements(self, "", "bearing_length")
        if self.rotations == "free":
            problem = 'carries no bending when rotations = "free". Remove it.'
            yield Requirement("bearing_length", self.bearing_length is None, problem)
            return
        if isinstance(self.curve, AbstractCurve):
            tangents = vector(self.curve.tangents())
            apart = (tangents @ direction(self.up)) ** 2 < 0.99 * (tangents @ tangents)
            problem = "lies along the curve somewhere. For a flat curve, give its plane's normal."
            yield Requirement("up", apart, problem)
        for key in ("rotation", "angular_velocity"):
            spin = Vec(getattr(self.initial, key))
            problem = 'must be 0 unless rotations = "free".'
            yield Requirement(f"initial.{key}", spin @ spin == 0, problem)

    def motions(self) -> tuple[Motion, ...]:
        # The axis only counts the freedom: `placement` finds its direction from the curve.
        travel = Motion(TRAVEL, IDENTITY.rows[:1])
        return (BALL, travel) if self.rotations == "free" else (travel,)

    def moves_in_plane(self) -> bool:
        return False

    def _point(self, travel: Real) -> Vec:
        return vector(1.0 * entry for entry in self.curve(travel))

    def _pose(self, travel: Real) -> tuple[Vec, Mat]:
        if self.rotations == "free":
            return self._point(travel), IDENTITY
        tangent = direction(slope(self._point, travel))
        up = direction(across(direction(self.up), tangent))
        return self._point(travel), Mat((tangent, up.cross(tangent), up)).transpose()

    def placement(self, position: Sequence[Real]) -> Placement:
        shift, rotation = self._pose(position[-1])
        if self.rotations == "free":
            turn = place((BALL,), position)
        else:
            turn = Placement(rotation=rotation)
        freedoms = (*turn.freedoms, path_freedom(self._pose, position[-1]))
        return turn._replace(freedoms=freedoms, shift=shift)

    def swing(self, state: JointState, placement: Placement) -> Freedom:
        return path_bias(self._pose, state.position[-1], state.velocity[-1])

    def bearing_rubs(self, position: Sequence[Real]) -> Iterator[FrictionElement]:
        law = ensured(self.friction)
        # Travel need not be arc length, so the slip is its rate times the curve's own speed.
        tangent, speed_ratio = normalized(slope(self._point, position[-1]))
        rows = (self.rows(TRAVEL)[0] * speed_ratio,)
        # These three are not perpendicular, but they pick out the same length as two that are.
        held = [across(axis, tangent) for axis in IDENTITY.rows]
        if self.rotations == "fixed":
            torsion = moment_terms((tangent,), self.bearing_radius)
            yield FrictionElement(law, rows, sleeve_terms(held, self.bearing_length) + torsion)
            return
        yield FrictionElement(law, rows, (force_term(held),))
        if self.bearing_radius is not None:
            yield ball_friction(law, self.rows(ROTATION), self.bearing_radius, held)
