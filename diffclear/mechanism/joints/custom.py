"""Joints with one coordinate, whose kinematics the user gives."""

from collections.abc import Iterator, Sequence
from types import MethodType
from typing import TYPE_CHECKING, TypeAlias

from ..._errors import InputError, require_signature
from ..._fields import OrDict, Real, Requirement, Samples
from ..._part import Nested
from ..algebra import Mat, Vec, Z, quaternion, rotation_of
from .hinge import AbstractHinge, AngleInitial
from .motions import ANGLE, Freedom, JointState, Motion, Placement
from .path import path_bias, path_freedom

ShiftAndTurn: TypeAlias = Sequence[Sequence[Real] | Samples]
"""The child's shift (m) and its rotation vector (rad), three numbers each, in the parent's axes."""


class AbstractCustomJoint(AbstractHinge):
    """The base class of joint types with one coordinate and any kinematics, such as a cam.

    A subclass provides the method `pose(angle)`, which returns the child's shift (m) and its
    rotation vector (rad), three numbers each, in the parent's axes. It needs two continuous
    derivatives. The subclass's fields have keys, so they can be fitted and swept, and with a `kind`
    a config can name it.

    The bodies, attachment points and `stops` are fields of `AbstractJoint`. The angle's spring,
    dampers, `friction_torque`, prescribed motion, `mimic` and `latch` are those of `AbstractHinge`.

    Args:
        initial: A dict of the starting `angle` (rad) and `angular_velocity` (rad/s). Each is zero
            by default.
    """

    initial: OrDict[AngleInitial] = Nested(AngleInitial).field({})

    if TYPE_CHECKING:  # It is not abstract, so that `requirements` can say how to write it.

        def pose(self, angle: Real) -> ShiftAndTurn: ...

    def __check_init__(self) -> None:
        pose = getattr(self, "pose", None)
        if pose is None:
            return
        if hasattr(pose, "__func__"):  # equinox's bound methods hide their signatures.
            pose = MethodType(pose.__func__, self)
        require_signature(pose, ("angle",), "pose")

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        problem = f"is missing. Give {type(self).__name__} the method pose(self, angle)."
        yield Requirement("pose", callable(getattr(self, "pose", None)), problem)

    def motions(self) -> tuple[Motion, ...]:
        return (Motion(ANGLE, (Z,)),)

    def _has_flanks(self, coordinate: str) -> bool:
        return False

    def moves_in_plane(self) -> bool:
        return False

    def _pose(self, angle: Real) -> tuple[Vec, Mat]:
        parts = self.pose(angle)
        if not isinstance(parts, Sequence) or [len(Vec(part)) for part in parts] != [3, 3]:
            raise InputError("must return a shift and a rotation vector, of three each.", "pose")
        # A whole number becomes a Python float, which the algebra takes as structure.
        shift = Vec(1.0 * entry for entry in parts[0])
        turn = Vec(1.0 * entry for entry in parts[1])
        return shift, rotation_of(quaternion(turn))

    def placement(self, position: Sequence[Real]) -> Placement:
        return Placement((path_freedom(self._pose, position[0]),), *self._pose(position[0]))

    def swing(self, state: JointState, placement: Placement) -> Freedom:
        return path_bias(self._pose, state.position[0], state.velocity[0])
