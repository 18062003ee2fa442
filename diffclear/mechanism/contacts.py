"""Contact between a body and a plane."""

import abc
from collections.abc import Iterator, Mapping
from functools import partial

from .._errors import InputError
from .._fields import (
    Axis,
    Direction,
    DirectionLike,
    Number,
    OptionalDirection,
    OptionalVector,
    Real,
    Requirement,
    Text,
    Vector,
    VectorLike,
)
from .._part import Part
from ..laws.contact import Curvature
from .algebra import (
    ZERO,
    Mat,
    Vec,
    are_apart,
    direction,
    is_zero,
    mul,
    normalized,
    plane_axes,
    vector,
)
from .body import GROUND, Body, Frame
from .names import check_body
from .surfaces import (
    ContactGeometry,
    ContactLike,
    Interface,
    OptionalFriction,
    contact_field,
    curvature_requirements,
    friction_field,
    relative_row,
)


class AbstractPlaneContact(Part):
    """A shape on one body, against an endless plane that is fixed in another.

    A subclass provides `reach`, and `curvature` if a law can derive a stiffness from its shape. The
    fields are described on `PointContact`, which adds none.
    """

    tag = "type"

    body: str = Text().field()
    at: OptionalVector = Vector("m").field(None)
    plane_body: str = Text().field(GROUND)
    plane_at: OptionalVector = Vector("m").field(None)
    normal: DirectionLike = Direction().field()
    direction: OptionalDirection = Direction().field(None)
    contact: ContactLike = contact_field()
    friction: OptionalFriction = friction_field()

    @abc.abstractmethod
    def reach(self, toward: Vec, rotation: Mat) -> Vec:
        """Return the vector from the centre to the shape's furthest point along `toward`.

        Both are in world axes, and the body is turned by `rotation`.
        """

    def curvature(self) -> Curvature:
        """Return the sizes from which a law can derive its stiffness."""
        return Curvature()

    def requirements(self) -> Iterator[Requirement]:
        yield from curvature_requirements(self.contact, self.curvature())
        if self.direction is not None:
            apart = are_apart(self.direction, self.normal)
            yield Requirement("direction", apart, "must lie in the plane, not along its normal.")

    def check_names(self, bodies: Mapping[str, Body]) -> None:
        """Raise `InputError` unless the contact names two different bodies that exist."""
        check_body("body", self.body, bodies, or_ground=True)
        check_body("plane_body", self.plane_body, bodies, or_ground=True)
        if self.body == self.plane_body:
            raise InputError("also carries the shape. A contact needs two bodies.", "plane_body")

    def interface(self, planar: bool) -> Interface:
        """Describe the contact for the solvers.

        Its Jacobian rows are for the six velocities of the body, and then those of the plane's
        body.
        """
        touches = partial(self._touches, planar)
        return Interface(self.contact, self.friction, touches, curvature=self.curvature())

    def _tangents(self, planar: bool) -> tuple[Vec, ...]:
        """Return the directions in which the shape can slip, in the frame of `plane_body`."""
        toward = self.direction
        if toward is None and isinstance(self.normal, Axis):
            faces_along_x = self.normal.index == 0
            toward = Axis(1 if faces_along_x else 0, 1.0)
        first, second = plane_axes(self.normal, toward)
        if planar and is_zero(direction(self.normal)[2]) and is_zero(first[2]):
            return (first,)  # The second is z, along which nothing moves.
        return first, second

    def _touches(self, planar: bool, frames: Mapping[str, Frame]) -> list[ContactGeometry]:
        body = frames[self.body]
        plane = frames[self.plane_body]
        tangents = self._tangents(planar)
        normal = plane.rotation @ direction(self.normal)
        # From the body's pivot to the point of the shape that is deepest in the plane.
        arm = body.arm(vector(self.at)) + self.reach(-normal, body.rotation)
        apart = body.position - plane.position
        penetration = normal @ (plane.arm(vector(self.plane_at)) - apart - arm)
        arm += normal * (penetration / 2)  # Action and reaction share one point.
        closing = relative_row(arm, apart, -normal)
        slips = tuple(relative_row(arm, apart, plane.rotation @ tangent) for tangent in tangents)
        return [ContactGeometry(penetration, closing, slips)]


class PointContact(AbstractPlaneContact):
    """A point of a body against an endless plane: a foot, a tip or a corner.

    Args:
        body: The name of the body that carries the point.
        at: The point (m) in that body's frame. By default it is the origin.
        plane_body: The name of the body in which the plane is fixed.
        plane_at: A point (m) of the plane, in that body's frame. By default it is the origin.
        normal: The direction out of the plane towards the point, in the frame of `plane_body`, as
            an axis such as `"y"` or a vector.
        direction: The positive direction of slip, in the same frame. By default it is x, or y if
            the plane faces along x.
        contact: The contact law, or the name of a shared one.
        friction: The friction law, or the name of a shared one. By default there is no friction.
    """

    kind = "point"

    def reach(self, toward: Vec, rotation: Mat) -> Vec:
        return ZERO


class SphereContact(AbstractPlaneContact):
    """A ball against an endless plane, or a disc against a line.

    `body`, `plane_body`, `plane_at` (m), `normal`, `direction`, `contact` and `friction` are as in
    `PointContact`. A `Hertz` law may take its stiffness from materials here.

    Args:
        radius: The ball's radius (m).
        at: The ball's centre (m) in the frame of `body`. By default it is the origin.
    """

    kind = "sphere"

    radius: Real = Number("m", above=0).field()

    def reach(self, toward: Vec, rotation: Mat) -> Vec:
        return toward * self.radius

    def curvature(self) -> Curvature:
        return Curvature(self.radius)


class EllipseContact(AbstractPlaneContact):
    """An ellipse or an ellipsoid against an endless plane.

    `body`, `plane_body`, `plane_at` (m), `normal`, `direction`, `contact` and `friction` are as in
    `PointContact`.

    Args:
        semi_axes: The semi-axes (m) along the body's x and y, and along its z for an ellipsoid.
        at: The shape's centre (m) in the frame of `body`. By default it is the origin.
    """

    kind = "ellipse"

    semi_axes: VectorLike = Vector("m", above=0).field()

    def reach(self, toward: Vec, rotation: Mat) -> Vec:
        # The ellipsoid is a unit sphere stretched by A, so its furthest point is A^2 n / |A n|.
        sizes = vector(self.semi_axes)
        on_sphere, _ = normalized(Vec(map(mul, sizes, rotation.transpose() @ toward)))
        return rotation @ Vec(map(mul, sizes, on_sphere))
