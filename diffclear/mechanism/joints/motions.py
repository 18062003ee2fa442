"""The slides and turns of which joints are composed.

Slides are along the parent's axes. Turns follow one another, each carrying the axes of the next.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from ..._fields import Real
from ..algebra import (
    IDENTITY,
    ZERO,
    Mat,
    Vec,
    add,
    is_zero,
    mul,
    quaternion,
    rotation_about,
    rotation_of,
    rotation_vector,
    unit_row,
)
from ..outputs import XYZ


class CoordinateNames(NamedTuple):
    """What a group of coordinates and their rates are called, in `initial` and in outputs."""

    position: str
    velocity: str
    acceleration: str
    turns: bool

    @property
    def unit(self) -> str:
        return "rad" if self.turns else "m"

    @property
    def effort(self) -> str:
        return "torque" if self.turns else "force"


TRAVEL = CoordinateNames("position", "velocity", "acceleration", turns=False)
ANGLE = CoordinateNames("angle", "angular_velocity", "angular_acceleration", turns=True)
ROTATION = ANGLE._replace(position="rotation")
ECCENTRICITY = CoordinateNames("eccentricity", "eccentricity_rate", "", turns=False)
TILT = CoordinateNames("tilt", "tilt_rate", "", turns=True)
VELOCITIES = tuple(kind.velocity for kind in (TRAVEL, ANGLE, ECCENTRICITY, TILT))


def coordinate_unit(name: str) -> str:
    """Return "rad" or "m", from the name of a coordinate."""
    return "rad" if name.startswith((ANGLE.position, ROTATION.position, TILT.position)) else "m"


class Motion(NamedTuple):
    """A group of slides or turns, with one freedom for each of its `axes`.

    `components` names them if there are several. A `ROTATION` stores its position as a quaternion.
    """

    kind: CoordinateNames
    axes: tuple[Vec, ...]
    components: tuple[str, ...] = ()
    play: Real | None = None
    """The range (m or rad) of its coordinates, where they only take up a clearance."""

    @property
    def size(self) -> int:
        """The number of entries in its stored position."""
        return 4 if self.kind == ROTATION else len(self.axes)

    def names(self) -> tuple[str, ...]:
        """Return the name by which a stop calls each coordinate."""
        name = self.kind.position
        return tuple(f"{name}_{component}" for component in self.components) or (name,)

    def stored(self, coordinates: Sequence[Real]) -> Sequence[Real]:
        """Convert coordinates to the stored position: a rotation vector to a quaternion."""
        return quaternion(Vec(coordinates)) if self.kind == ROTATION else coordinates

    def coordinates(self, position: Sequence[Real]) -> Vec:
        """Convert the stored position back to coordinates."""
        return rotation_vector(position) if self.kind == ROTATION else Vec(position)

    def position_rate(self, position: Sequence[Real], velocity: Sequence[Real]) -> Sequence[Real]:
        """Compute the rate of the stored position."""
        if self.kind != ROTATION:
            return velocity
        # dq/dt = (0, w) q / 2, for an angular velocity w in the parent's axes.
        scalar = position[0]
        part = Vec(position[1:])
        half_spin = Vec(velocity) * 0.5
        return (-(half_spin @ part), *(half_spin * scalar + half_spin.cross(part)))

    def coordinate_row(self, position: Sequence[Real], index: int) -> Vec:
        """Return the Jacobian row that gives the rate of one coordinate from the velocities."""
        row = unit_row(index, len(self.axes))
        if self.kind != ROTATION:
            return row
        # A row of the inverse left Jacobian of SO(3), with its series near zero.
        turn = rotation_vector(position)
        square = turn @ turn
        small = square < 1e-6
        half = jnp.sqrt(jnp.where(small, 1.0, square)) / 2
        bend = jnp.where(small, 1 / 12 + square / 720, (1 - half / jnp.tan(half)) / (2 * half) ** 2)
        return row + turn.cross(row) * 0.5 + turn.cross(turn.cross(row)) * bend

    def in_plane(self) -> bool:
        """Return whether, by structure, it slides in the xy plane or turns about z."""
        outside = (0, 1) if self.kind.turns else (2,)
        return all(is_zero(axis[entry]) for axis in self.axes for entry in outside)


BALL = Motion(ROTATION, IDENTITY.rows, XYZ)


class JointState(NamedTuple):
    """A joint's coordinates, and one velocity for each freedom."""

    position: tuple[Real, ...] = ()
    velocity: tuple[Real, ...] = ()


class Freedom(NamedTuple):
    """The child's twist for a unit of one joint velocity: a column of the motion subspace."""

    angular: Vec = ZERO
    linear: Vec = ZERO


class Placement(NamedTuple):
    """The child's shift from the parent's attachment and its turn there, in the parent's axes.

    `angle` is the turn about z, in a plane.
    """

    freedoms: tuple[Freedom, ...] = ()
    shift: Vec = ZERO
    rotation: Mat = IDENTITY
    angle: Real = 0.0

    def row(self, arm: Vec, along: Vec) -> Vec:
        """Return the Jacobian row for the child's point at `arm` from its pivot, `along` a line."""
        return Vec(along @ (f.linear + f.angular.cross(arm)) for f in self.freedoms)


class MotionSlices(NamedTuple):
    """A motion, with its slices of the joint's positions and of its velocities."""

    motion: Motion
    positions: slice
    velocities: slice


def slices(motions: Sequence[Motion]) -> Iterator[MotionSlices]:
    """Yield each motion with its slices. The two differ once a quaternion has been passed."""
    positions = velocities = slice(0, 0)
    for motion in motions:
        positions = slice(positions.stop, positions.stop + motion.size)
        velocities = slice(velocities.stop, velocities.stop + len(motion.axes))
        yield MotionSlices(motion, positions, velocities)


def place(motions: Sequence[Motion], position: Sequence[Real]) -> Placement:
    """Compose the motions at this `position` into the child's pose and the joint's freedoms."""
    freedoms = []
    shift = ZERO
    rotation = IDENTITY
    angle = 0.0
    for motion, positions, _ in slices(motions):
        if motion.kind == ROTATION:
            freedoms += [Freedom(angular=axis) for axis in motion.axes]
            # The quaternion is in the motion's own axes, so its vector part is turned out of them.
            axes = Mat(motion.axes).transpose()
            scalar, *part = position[positions]
            rotation = rotation_of((scalar, *(axes @ Vec(part))))
            continue
        for axis, coordinate in zip(motion.axes, position[positions], strict=True):
            if motion.kind.turns:
                freedoms.append(Freedom(angular=rotation @ axis))
                rotation = rotation.compose(rotation_about(axis, coordinate))
                angle = add(angle, mul(axis[2], coordinate))
            else:
                freedoms.append(Freedom(linear=axis))
                shift += axis * coordinate
    return Placement(tuple(freedoms), shift, rotation, angle)


def bias_acceleration(
    motions: Sequence[Motion], placement: Placement, velocity: Sequence[Real]
) -> Freedom:
    """Compute the acceleration that comes of earlier turns carrying the axes of later ones."""
    carried = gained = ZERO
    # A ball's axes are fixed in the parent, so nothing carries them.
    if all(motion.kind != ROTATION for motion in motions):
        for freedom, rate in zip(placement.freedoms, velocity, strict=True):
            gained += carried.cross(freedom.angular * rate)
            carried += freedom.angular * rate
    return Freedom(angular=gained)
