"""The geometry of contact and friction, described without reference to any law or solver.

A row is a row of a Jacobian. It turns its owner's velocities into a speed, and a force into the
generalised forces, or efforts, along those velocities.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from jaxtyping import PyTree

from .._fields import Converted, Real, Requirement
from ..laws.base import Law
from ..laws.contact import AbstractContact, ContactLaw, Curvature
from ..laws.friction import AbstractFriction, FrictionLaw
from .algebra import Vec
from .outputs import Output

_NameOrTable: TypeAlias = str | Mapping[str, object]

# A field that names a shared law holds a `LawName`, until `Mechanism.unshared` puts the law there.
ContactLike: TypeAlias = Converted[ContactLaw, _NameOrTable]
OptionalContact: TypeAlias = Converted[ContactLaw | None, _NameOrTable]
OptionalFriction: TypeAlias = Converted[FrictionLaw | None, _NameOrTable]


class ContactGeometry(NamedTuple):
    """One place where contact may occur. Penetration (m) is negative while it is open."""

    penetration: Real
    normal: Vec
    """The Jacobian row for the rate of penetration."""
    tangents: tuple[Vec, ...] = ()
    """The Jacobian row for each direction of slip."""
    at: Vec | None = None
    """The contact point from the child's pivot, for a stop that acts beside a joint's bearing.
    It is in the parent's axes, and so are the rows, which are then directions."""
    clearance: Real | None = None
    """The joint's radial clearance here, where wear has made that differ from place to place."""
    is_slack: Real = False
    """Whether the gap is play, which a steady load has taken up before a run starts."""


def relative_row(arm: Vec, apart: Vec, along: Vec) -> Vec:
    """Return the row for the speed of one body's point relative to another, `along` a direction.

    It takes the six velocities of each body in turn, angular first. The point is at `arm` from the
    first body's pivot, and that pivot is `apart` from the other's.
    """
    return Vec((*arm.cross(along), *along, *along.cross(apart + arm), *-along))


class Interface(NamedTuple):
    """Places of contact that share their laws: one for each label, or one if it has no labels.

    `touches` gives their geometry from a joint's position, or for a plane contact from the bodies'
    frames.
    """

    contact: ContactLaw
    friction: FrictionLaw | None
    touches: Callable[[PyTree], Sequence[ContactGeometry]]
    labels: tuple[str, ...] = ()
    curvature: Curvature = Curvature()
    width: Real | None = None
    """The size (m) of the play, if it has one."""
    unit: str = "m"
    """The unit of the penetration. With "rad", the forces are torques."""
    lever: Real | None = None
    """For a stop on an angle, the penetration (m) for each radian of it."""

    def outputs(self) -> dict[str, Output]:
        """List what a run reports of these contacts, with a component for each label."""
        effort = "N" if self.unit == "m" else "N m"
        units = {"penetration": self.unit, "normal_force": effort, "friction_force": effort}
        units["slip"] = f"{self.unit}/s"
        if self.friction is not None:
            units |= {"friction_coefficient": "", "sliding": ""}
        return {name: Output(unit, self.labels) for name, unit in units.items()}


class NormalLoadTerm(NamedTuple):
    """A term of a normal load: `weight` times the length of some components of a reaction."""

    weight: Real
    components: tuple[Vec, ...]
    """Six-vectors that pick the components out of the torque and force, in the parent's axes."""


class FrictionElement(NamedTuple):
    """Friction in a joint without play. Its normal load (N) is `preload` plus its `loads`.

    The `rows` give its slip in each direction. A `cap` (N) limits the magnitude of the friction.
    """

    law: FrictionLaw
    rows: tuple[Vec, ...]
    loads: tuple[NormalLoadTerm, ...] = ()
    preload: Real = 0.0
    cap: Real | None = None
    is_ball: bool = False
    """Whether the part of the slip that is a spin about the first load meets no resistance."""
    field: str = "friction"
    """The field of the joint that holds the law."""
    is_mesh: bool = False
    """Whether the law takes the slip in the direction of its load, and so knows who drives whom."""


def contact_field(*default: None) -> Any:
    """Declare a field for a contact law, which is optional if the default is None."""
    return Law(AbstractContact).field(*default)


def friction_field() -> Any:
    """Declare an optional field for a friction law."""
    return Law(AbstractFriction).field(None)


def curvature_requirements(contact: ContactLaw, curvature: Curvature) -> Iterator[Requirement]:
    """Require that the surfaces have any size which the contact law needs."""
    needed = contact.needs() if isinstance(contact, AbstractContact) else ""
    if needed:
        shape = "a journal in a bearing" if needed == "clearance" else "a round surface"
        problem = f'can use materials only for {shape}. Use law = "hertz" with a stiffness.'
        yield Requirement("contact", getattr(curvature, needed) is not None, problem)
