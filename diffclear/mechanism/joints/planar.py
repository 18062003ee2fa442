"""The planar joint."""

from collections.abc import Iterator, Sequence

import jax.numpy as jnp

from ..._fields import (
    Direction,
    DirectionLike,
    Number,
    OptionalDirection,
    OptionalPerAxis,
    OrDict,
    Real,
    Requirement,
    Vector,
    VectorLike,
)
from ..._part import Nested
from ...laws.base import LawName
from ...laws.friction import AbstractFriction
from ..algebra import Vec, add, are_apart, direction, mul, plane_axes
from ..outputs import XY
from ..surfaces import FrictionElement, OptionalFriction, friction_field
from .base import AbstractJoint
from .hinge import AngleInitial
from .loads import force_term, friction_size_requirements
from .motions import ANGLE, TRAVEL, JointState, Motion
from .springs import Springs, spring_efforts


class PlanarInitial(AngleInitial):
    """The initial position, angle and velocities of a body in a plane."""

    position: VectorLike = Vector("m", sizes=(2,)).field((0.0, 0.0))
    velocity: VectorLike = Vector("m/s", sizes=(2,)).field((0.0, 0.0))


class Planar(AbstractJoint):
    """A joint that slides and turns in a plane: a puck on a table, or a planar mechanism's base.

    Its position and friction are in the plane's own axes. The inputs for friction are those of
    RecurDyn's planar joint. `parent`, `child`, `parent_at` (m), `child_at` (m), `child_rotation`
    (rad), `stops` and `keep_initial` come from `AbstractJoint`.

    Args:
        axis: The plane's normal, in the parent's frame, as a name such as `"x"` or a vector.
        x_axis: A direction towards which the plane's x axis points. By default, with `axis="z"`, it
            is the parent's x.
        friction: A friction law, which acts on the load normal to the plane. It resists sliding,
            and turning too if there is a `friction_arm` or a `pre_torque`.
        friction_arm: The radius (m) at which friction resists the turning. Without one, the law's
            speeds count in rad/s for the turning.
        pre_force: The friction force (N) at its static peak without any load.
        pre_torque: The friction torque (N m) at its static peak without any load.
        max_friction_force: A cap (N) on the whole friction force.
        max_friction_torque: A cap (N m) on the whole friction torque.
        stiffness: The stiffness (N/m) of springs on the slides, as one number or `[x, y]`.
        rest_position: The position (m) at which those are slack, as `[x, y]`.
        damping: The viscous damping (N s/m) of the slides, as one number or `[x, y]`.
        angular_stiffness: The stiffness (N m/rad) of a spring on the turn.
        rest_angle: The angle (rad) at which that is slack.
        angular_damping: The viscous damping (N m s/rad) of the turn.
        initial: A dict of the starting `position` (m) and `velocity` (m/s), as `[x, y]`, and
            `angle` (rad) and `angular_velocity` (rad/s). Each is zero by default.
    """

    kind = "planar"

    axis: DirectionLike = Direction().field("z")
    x_axis: OptionalDirection = Direction().field(None)
    friction: OptionalFriction = friction_field()
    friction_arm: Real | None = Number("m", at_least=0).field(None)
    pre_force: Real | None = Number("N", at_least=0).field(None)
    pre_torque: Real | None = Number("N m", at_least=0).field(None)
    max_friction_force: Real | None = Number("N", above=0).field(None)
    max_friction_torque: Real | None = Number("N m", above=0).field(None)
    stiffness: OptionalPerAxis = Vector("N/m", at_least=0, sizes=(1, 2)).field(None)
    rest_position: OptionalPerAxis = Vector("m", sizes=(2,)).field(None)
    damping: OptionalPerAxis = Vector("N s/m", at_least=0, sizes=(1, 2)).field(None)
    angular_stiffness: Real | None = Number("N m/rad", at_least=0).field(None)
    rest_angle: Real | None = Number("rad").field(None)
    angular_damping: Real | None = Number("N m s/rad", at_least=0).field(None)
    initial: OrDict[PlanarInitial] = Nested(PlanarInitial).field({})

    def requirements(self) -> Iterator[Requirement]:
        if self.x_axis is not None:
            apart = are_apart(self.axis, self.x_axis)
            yield Requirement("x_axis", apart, "must not be parallel to axis.")
        yield from super().requirements()
        of_torque = ("pre_torque", "max_friction_torque")
        of_force = ("pre_force", "max_friction_force")
        yield from friction_size_requirements(self, "", "friction_arm", *of_force, *of_torque)
        holds = self.max_friction_torque is None or self._resists_turning()
        yield Requirement("friction_arm", holds, "is missing. max_friction_torque needs it.")
        if isinstance(self.friction, LawName):
            return  # The rest is checked when the shared law is put in its place.
        for key in ("pre_force", "pre_torque"):
            if getattr(self, key) is not None:
                grips = isinstance(self.friction, AbstractFriction) and self.friction.peak() > 0
                problem = "needs a built-in friction law with a coefficient above 0."
                yield Requirement(key, grips, problem)

    def _static_peak(self) -> Real:
        assert isinstance(self.friction, AbstractFriction)
        return self.friction.peak()

    def _resists_turning(self) -> bool:
        return self.friction_arm is not None or self.pre_torque is not None

    def motions(self) -> tuple[Motion, ...]:
        slides = Motion(TRAVEL, plane_axes(self.axis, self.x_axis), XY)
        return slides, Motion(ANGLE, (direction(self.axis),))

    def passive(self, state: JointState) -> Vec:
        slides, turn = self.motions()
        linear = Springs(self.stiffness, self.damping, self.rest_position)
        angular = Springs(self.angular_stiffness, self.angular_damping, self.rest_angle)
        force = spring_efforts(slides, state.position[:2], state.velocity[:2], linear)
        torque = spring_efforts(turn, state.position[2:], state.velocity[2:], angular)
        return Vec((*force, *torque))

    def rubs(self, position: Sequence[Real]) -> Iterator[FrictionElement]:
        if self.friction is None:
            return
        normal = (direction(self.axis),)
        # A friction at no load becomes the normal load that would cause it.
        preload = 0.0 if self.pre_force is None else self.pre_force / self._static_peak()
        yield FrictionElement(
            self.friction,
            self.rows(TRAVEL),
            (force_term(normal),),
            preload=preload,
            cap=self.max_friction_force,
        )
        if not self._resists_turning():
            return
        # The turn is a slip at `radius`, so each torque is divided by that to give a force.
        arm = 0.0 if self.friction_arm is None else self.friction_arm
        radius = jnp.where(arm > 0, arm, 1.0)
        loads = () if self.friction_arm is None else (force_term(normal, arm / radius),)
        moment = mul(arm, preload)
        if self.pre_torque is not None:
            moment = add(moment, self.pre_torque / self._static_peak())
        cap = None if self.max_friction_torque is None else self.max_friction_torque / radius
        slip = self.rows(ANGLE)[0] * radius
        yield FrictionElement(self.friction, (slip,), loads, preload=moment / radius, cap=cap)
