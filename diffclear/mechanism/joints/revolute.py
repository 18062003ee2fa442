"""The revolute joint, ideal or with radial clearance."""

from collections.abc import Iterator, Sequence

from ..._fields import Number, Real, Requirement, ensured
from ..algebra import Vec, direction, plane_axes
from ..surfaces import ContactLike, FrictionElement, contact_field
from .base import AbstractJoint
from .loads import force_term, friction_size_requirements, sleeve_terms
from .pin import AbstractPin


class AbstractRevolute(AbstractPin):
    """A pin that becomes an ideal `Revolute` when its clearance is taken out."""

    def without_play(self) -> AbstractJoint:
        return self.recast(Revolute) if self.is_loose() else self


class Revolute(AbstractRevolute):
    """A hinge, which is ideal unless it has a radial clearance.

    With a `clearance` or a `journal_radius`, the journal floats in its bearing. That adds two
    coordinates, its `eccentricity`, and needs a `bearing_radius` and a `contact` law.

    The bodies, attachment points and `stops` are fields of `AbstractJoint`. The angle's spring,
    dampers, `friction_torque`, prescribed motion, `mimic` and `latch` are those of `AbstractHinge`.

    Args:
        axis: The axis, in the parent's frame, as a name such as `"x"` or a vector.
        clearance: The bearing's radius less the journal's (m).
        journal_radius: The journal's radius (m), which may be given in place of `clearance`.
        bearing_radius: The bearing's radius (m), which friction and a clearance each need.
        bearing_on: The body that has the hole: "parent" or "child".
        contact: The contact law across the clearance, or the name of a shared one.
        friction: A friction law, or the name of a shared one. It acts in the contact, or in an
            ideal hinge on the radial load.
        outer_radius: The outer radius (m) of the flange on which an ideal hinge's axial load rubs.
            By default it is `bearing_radius`. With 0, that load causes no friction.
        bearing_length: The length (m) over which an ideal hinge carries its bending moment, which
            then causes friction too.
        oil: An `Oil` film in the clearance.
        wear: The `Wear` of a joint with a clearance.
        initial: A dict of the starting `angle` (rad) and `angular_velocity` (rad/s), and with a
            clearance the pairs `eccentricity` (m) and `eccentricity_rate` (m/s). Without those
            two, the pin is seated by its weight. The rest is zero by default.
    """

    kind = "revolute"

    outer_radius: Real | None = Number("m", at_least=0).field(None)
    bearing_length: Real | None = Number("m", at_least=0).field(None)

    def requirements(self) -> Iterator[Requirement]:
        if self.is_loose():
            yield from self.size_requirements()
            yield from super().requirements()
            yield from self._loose_requirements()
        else:
            yield from super().requirements()
            yield from self._ideal_requirements()

    def _loose_requirements(self) -> Iterator[Requirement]:
        problem = "is missing. A joint with a clearance needs it."
        yield Requirement("contact", self.contact is not None, problem)
        problem = 'acts only without a clearance. For a pin that tilts, use type = "radial_gap".'
        yield Requirement("outer_radius", self.outer_radius is None, problem)
        yield Requirement("bearing_length", self.bearing_length is None, problem)

    def _ideal_requirements(self) -> Iterator[Requirement]:
        of_play = {
            "contact": self.contact,
            "oil": self.oil,
            "wear": self.wear,
            "initial.eccentricity": self.initial.eccentricity,
            "initial.eccentricity_rate": self.initial.eccentricity_rate,
        }
        problem = "acts only in a joint with a clearance. Give one, or remove this key."
        for key, value in of_play.items():
            yield Requirement(key, value is None, problem)
        yield from friction_size_requirements(
            self, "bearing_radius", "outer_radius", "bearing_length"
        )
        if self.outer_radius is not None:
            holds = (self.outer_radius == 0) | (self.outer_radius >= self.bearing_radius)
            problem = "must be at least bearing_radius, or 0 for no friction of the axial load."
            yield Requirement("outer_radius", holds, problem)

    def bearing_rubs(self, position: Sequence[Real]) -> Sequence[FrictionElement]:
        radius = self.bearing_radius
        outer = self.outer_radius
        loads = sleeve_terms(plane_axes(self.axis), self.bearing_length)
        # The axial load rubs at the flange's mean radius, whereas the slip is taken at `radius`.
        weight = 1.0 if outer is None else (outer > 0) * (radius + outer) / (2 * radius)
        loads += (force_term((direction(self.axis),), weight),)
        return (FrictionElement(ensured(self.friction), (Vec((radius,)),), loads),)


class InPlaneGap(AbstractRevolute):
    """A `Revolute` with a clearance, under the name that it has beside the other gap joints.

    It needs `clearance` (m) or `journal_radius` (m), with `bearing_radius` (m) and `contact`.
    Those, `axis`, `bearing_on`, `friction`, `oil`, `wear`, `initial` and the inherited fields are
    as in `Revolute`. It has no `outer_radius` or `bearing_length`.
    """

    kind = "in_plane_gap"

    contact: ContactLike = contact_field()

    def requirements(self) -> Iterator[Requirement]:
        yield from self.size_requirements()
        yield from super().requirements()
