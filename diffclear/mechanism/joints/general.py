"""The general joint."""

from collections.abc import Iterator, Sequence

from ..._fields import (
    Direction,
    DirectionLike,
    Number,
    OptionalDirection,
    OptionalPerAxis,
    OrDict,
    Real,
    Requirement,
    Subset,
    Vector,
)
from ..._part import Nested
from ..algebra import Mat, Vec, are_apart, direction, plane_axes
from ..outputs import XYZ
from ..surfaces import FrictionElement, OptionalFriction, friction_field
from .base import AbstractJoint
from .free import FreeInitial
from .loads import ball_friction, force_term
from .motions import ANGLE, ROTATION, TRAVEL, CoordinateNames, JointState, Motion, slices
from .springs import Springs, spring_efforts

_SPRINGS = {
    False: ("stiffness", "damping", "rest_position"),
    True: ("angular_stiffness", "angular_damping", "rest_rotation"),
}
"""The fields for a motion's springs, by whether it turns."""


class General(AbstractJoint):
    """A joint that leaves any chosen translations and rotations free.

    Each field for a spring or a damper takes one number, or one for each of the joint's three axes.
    `parent`, `child`, `parent_at` (m), `child_at` (m), `child_rotation` (rad), `stops` and
    `keep_initial` come from `AbstractJoint`.

    Args:
        free: A list of any of "x", "y", "z", "rx", "ry" and "rz", in the joint's axes. Two free
            rotations follow one another in that order.
        axis: The joint's z axis, in the parent's frame, as a name such as `"x"` or a vector.
        x_axis: A direction towards which the joint's x axis points. By default, with `axis="z"`, it
            is the parent's x.
        friction: A friction law, which resists a single free translation. With a `bearing_radius`,
            it resists a single free rotation as in a hinge, or three as in a ball.
        bearing_radius: The radius (m) at which friction resists the rotations.
        stiffness: The stiffness (N/m) of springs on the translations.
        rest_position: The translations (m) at which those are slack.
        damping: The viscous damping (N s/m) of the translations.
        angular_stiffness: The stiffness (N m/rad) of springs on the rotations.
        rest_rotation: The rotations (rad) at which those are slack.
        angular_damping: The viscous damping (N m s/rad) of the rotations.
        initial: A dict of the starting `position` (m), `velocity` (m/s), `rotation` (rad) and
            `angular_velocity` (rad/s). Each has three components, of which the locked ones are
            zero.
    """

    kind = "general"

    free: tuple[str, ...] = Subset((*XYZ, "rx", "ry", "rz")).field()
    axis: DirectionLike = Direction().field("z")
    x_axis: OptionalDirection = Direction().field(None)
    friction: OptionalFriction = friction_field()
    bearing_radius: Real | None = Number("m", above=0).field(None)
    stiffness: OptionalPerAxis = Vector("N/m", at_least=0, sizes=(1, 3)).field(None)
    rest_position: OptionalPerAxis = Vector("m", sizes=(1, 3)).field(None)
    damping: OptionalPerAxis = Vector("N s/m", at_least=0, sizes=(1, 3)).field(None)
    angular_stiffness: OptionalPerAxis = Vector("N m/rad", at_least=0, sizes=(1, 3)).field(None)
    rest_rotation: OptionalPerAxis = Vector("rad", sizes=(1, 3)).field(None)
    angular_damping: OptionalPerAxis = Vector("N m s/rad", at_least=0, sizes=(1, 3)).field(None)
    initial: OrDict[FreeInitial] = Nested(FreeInitial).field({})

    def _free(self, turns: bool) -> list[int]:
        """Return the indices of the axes that are free to rotate, or else to translate."""
        names = ("rx", "ry", "rz") if turns else XYZ
        return [index for index, name in enumerate(names) if name in self.free]

    def _axes(self) -> tuple[Vec, ...]:
        return (*plane_axes(self.axis, self.x_axis), direction(self.axis))

    def requirements(self) -> Iterator[Requirement]:
        if self.x_axis is not None:
            apart = are_apart(self.axis, self.x_axis)
            yield Requirement("x_axis", apart, "must not be parallel to axis.")
        yield from super().requirements()
        for kind in (TRAVEL, ROTATION):
            yield from self._freedom_requirements(kind)
        if self.friction is not None:
            yield from self._friction_requirements()

    def _freedom_requirements(self, kind: CoordinateNames) -> Iterator[Requirement]:
        """Require that the springs and the start of one kind of motion act on free axes."""
        free = self._free(kind.turns)
        for key, other in zip(_SPRINGS[kind.turns], _SPRINGS[not kind.turns], strict=True):
            acts = getattr(self, key) is None or bool(free)
            problem = f"acts on no freedom of this joint. Check `free`, or use {other}."
            yield Requirement(key, acts, problem)
        locked = [index for index in range(3) if index not in free]
        problem = "is locked, so it must be 0. Check `free`."
        for name in (kind.position, kind.velocity):
            start = getattr(self.initial, name)
            for index in locked:
                yield Requirement(f"initial.{name}.{XYZ[index]}", start[index] == 0, problem)

    def _friction_requirements(self) -> Iterator[Requirement]:
        slides = self._free(turns=False)
        turns = self._free(turns=True)
        # A load presses the bearing along any axis that is held, but for a hinge's own.
        radial = {0, 1, 2} - set(slides)
        if len(turns) == 1:
            radial -= set(turns)
        turns_under_load = len(turns) in (1, 3) and bool(radial)
        problem = (
            "acts only on a single free translation, or on one or three free rotations under a "
            'radial load. Use a "planar" or "universal" joint, or put the friction in a stop.'
        )
        yield Requirement("friction", len(slides) == 1 or turns_under_load, problem)
        if self.bearing_radius is None:
            problem = "is missing. Friction needs the radius at which it acts."
            yield Requirement("bearing_radius", len(slides) == 1, problem)
        else:
            problem = "acts only on one or three free rotations. Remove it."
            yield Requirement("bearing_radius", turns_under_load, problem)

    def motions(self) -> tuple[Motion, ...]:
        axes = self._axes()
        motions = []
        # Three angles in a row could lock as a gimbal does, so three rotations are a ball.
        turning = ROTATION if len(self._free(turns=True)) == 3 else ANGLE
        for kind in (TRAVEL, turning):
            if free := self._free(kind.turns):
                components = tuple(XYZ[index] for index in free) if len(free) > 1 else ()
                motions.append(Motion(kind, tuple(axes[index] for index in free), components))
        return tuple(motions)

    def passive(self, state: JointState) -> Vec:
        efforts: list[Real] = []
        for motion, positions, velocities in slices(self.motions()):
            stiffness, damping, rest = (getattr(self, key) for key in _SPRINGS[motion.kind.turns])
            efforts += spring_efforts(
                motion,
                state.position[positions],
                state.velocity[velocities],
                Springs(stiffness, damping, rest),
                self._free(motion.kind.turns),
            )
        return Vec(efforts)

    def initial_values(self, motion: Motion, name: str) -> Sequence[Real]:
        values = getattr(self.initial, "rotation" if name == "angle" else name)
        return [values[index] for index in self._free(motion.kind.turns)]

    def rubs(self, position: Sequence[Real]) -> Iterator[FrictionElement]:
        if self.friction is None:
            return
        axes = self._axes()
        slides = self._free(turns=False)
        turns = self._free(turns=True)
        held = [index for index in range(3) if index not in slides]
        if len(slides) == 1:
            normal = force_term([axes[index] for index in held])
            yield FrictionElement(self.friction, self.rows(TRAVEL), (normal,))
        if self.bearing_radius is None:
            return
        if len(turns) == 1:
            radial = force_term([axes[index] for index in held if index not in turns])
            axial = force_term([axes[index] for index in held if index in turns])
            slip = self.rows(ANGLE)[0] * self.bearing_radius
            yield FrictionElement(self.friction, (slip,), (radial, axial))
        if len(turns) == 3:
            # The velocities are in the joint's axes, and the load in the parent's.
            spin = Mat(axes).transpose().compose(Mat(self.rows(ROTATION)))
            yield ball_friction(
                self.friction, spin.rows, self.bearing_radius, [axes[i] for i in held]
            )
