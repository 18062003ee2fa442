"""The directions in which a mechanism's contacts and friction act, for the rigid solver."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._fields import Condition, Real
from ...dynamics.contact_forces import ContactSite, sites
from ...dynamics.forward import ForwardDynamics
from ...dynamics.joint_friction import Bearing, bearings
from ...dynamics.multibody import AppliedLoad, DynamicsSolution
from ...laws.friction import AbstractFriction
from ...mechanism.algebra import Vec

_LEAST_SLIP = 1e-10
"""A slip (m/s) at which only a law that jumps has left its static level."""


class _Row(NamedTuple):
    """One unknown force: its direction in the velocities of the site or bearing that owns it."""

    owner: int
    along: Vec
    is_normal: bool


class Rubbing(NamedTuple):
    """A row of friction: its speed, and whether a static level above the sliding one holds it."""

    slip: Real
    is_held: Condition


class Rows:
    """The rows of the contact Jacobian at one instant: those of the sites, then of the bearings."""

    def __init__(self, dynamics: ForwardDynamics) -> None:
        self.sites = sites(dynamics)
        self.bearings = bearings(dynamics)
        self._owners = [*self.sites, *self.bearings]
        self._rows: list[_Row] = []
        for owner, site in enumerate(self.sites):
            normal, *tangents = site.rows()
            self._rows.append(_Row(owner, normal, is_normal=True))
            self._rows += [_Row(owner, along, is_normal=False) for along in tangents]
        for owner, bearing in enumerate(self.bearings, start=len(self.sites)):
            self._rows += [_Row(owner, along, is_normal=False) for along in bearing.element.rows]

    def speeds(self) -> list[Real]:
        """Return the speed along each row."""
        return self._speeds_of(self._owners)

    def speeds_in(self, other: ForwardDynamics) -> list[Real]:
        """Return the speed along each row, for `other` velocities in the same pose."""
        return self._speeds_of([*sites(other), *bearings(other)])

    def _speeds_of(self, owners: Sequence[ContactSite | Bearing]) -> list[Real]:
        return [row.along @ owners[row.owner].velocity for row in self._rows]

    def unit_loads(self) -> Iterator[list[AppliedLoad]]:
        """Yield the loads of a unit force along each row."""
        for row in self._rows:
            owner = self._owners[row.owner]
            if isinstance(owner, ContactSite):
                yield owner.loads_along(row.along)
            else:
                yield [AppliedLoad(owner.joint, None, row.along)]

    def mobility(self, responses: Sequence[DynamicsSolution]) -> list[Vec]:
        """Return the Delassus matrix, from the `responses` to the `unit_loads`."""
        matrix = []
        for row in self._rows:
            owner = self._owners[row.owner]
            matrix.append(Vec(row.along @ _velocity_change(owner, each) for each in responses))
        return matrix

    def rubbing(self, last_speeds: Sequence[Real]) -> list[Rubbing]:
        """Describe each row of friction, given the speeds of all the rows after the last step."""
        laws = [site.interface.friction for site in self.sites]
        laws += [bearing.element.law for bearing in self.bearings]
        found = []
        for row, last_speed in zip(self._rows, last_speeds, strict=True):
            law = laws[row.owner]
            if row.is_normal or not isinstance(law, AbstractFriction):
                continue
            drops = law.limits(_LEAST_SLIP).forward < 0.999 * law.limits(0.0).forward
            slip = row.along @ self._owners[row.owner].velocity
            found.append(Rubbing(slip, (last_speed == 0) & drops))
        return found


def _velocity_change(owner: ContactSite | Bearing, response: DynamicsSolution) -> Vec:
    """Return what a response does to the owner's velocities. A driven one, last, is left out."""
    joints, bodies = response.accelerations
    if isinstance(owner, ContactSite) and owner.joint is None:
        return Vec(entry for body in owner.bodies for entry in bodies[body])
    return joints[str(owner.joint)]
