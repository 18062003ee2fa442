"""Rigid bodies, and where they are at one instant."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._fields import Number, Part, Real, Requirement, Vector, is_traced
from .algebra import IDENTITY, ZERO, Mat, Vec

GROUND = "ground"


class Body(Part):
    """A rigid body.

    - `mass` (kg) and `center_of_mass` (m, in the body's own frame).
    - `inertia` (kg m^2) about the centre of mass, in the body's axes: one number for every
      axis (enough in a plane), `[xx, yy, zz]`, or the tensor's `[xx, yy, zz, xy, xz, yz]`.
    """

    mass: Real = Number("kg", above=0).field()
    inertia: Any = Vector("kg m^2", sizes=(1, 3, 6)).field()
    center_of_mass: Any = Vector("m").field(None)

    def requirements(self) -> Iterator[Requirement]:
        (xx, xy, xz), (_, yy, yz), (_, _, zz) = self.inertia_tensor().rows
        determinant = xx * (yy * zz - yz**2) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
        minors = (xx, yy, zz, xx * yy - xy**2, xx * zz - xz**2, yy * zz - yz**2, determinant)
        holds = True
        for minor in minors:
            holds = holds & (minor >= 0)
        yield Requirement("inertia", holds, "must not be negative about any axis.")

    def has_impossible_inertia(self) -> bool:
        """Whether the principal moments break the triangle inequality by more than rounding."""
        if not isinstance(self.inertia, tuple) or any(map(is_traced, self.inertia)):
            return False
        least, middle, most = np.linalg.eigvalsh([list(row) for row in self.inertia_tensor().rows])
        return bool(most > 1.01 * (least + middle))

    def inertia_tensor(self) -> Mat:
        moments = self.inertia if isinstance(self.inertia, tuple) else (self.inertia,) * 3
        xx, yy, zz, xy, xz, yz = (*moments, 0.0, 0.0, 0.0)[:6]
        return Mat(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)))

    def inertia_in(self, rotation: Mat) -> Mat:
        """The inertia tensor in world axes, when the body is turned by `rotation`."""
        tensor = self.inertia_tensor()
        if not isinstance(self.inertia, tuple):
            return tensor
        return rotation.compose(tensor).compose(rotation.transpose())


class Frame(NamedTuple):
    """A body's pose and velocity in world axes, followed at `pivot`, where its joint holds it."""

    pivot: Vec = ZERO
    """The pivot in the body's own frame."""
    position: Vec = ZERO
    rotation: Mat = IDENTITY
    velocity: Vec = ZERO
    angular_velocity: Vec = ZERO
    angle: Real = 0.0
    """About z, without wrapping. It has meaning only in a planar mechanism."""

    def arm(self, point: Vec) -> Vec:
        """From the pivot to a point given in the body's own frame, in world axes."""
        return self.rotation @ (point - self.pivot)

    def velocity_at(self, arm: Vec) -> Vec:
        return self.velocity + self.angular_velocity.cross(arm)

    def centripetal(self, arm: Vec) -> Vec:
        return self.angular_velocity.cross(self.angular_velocity.cross(arm))
