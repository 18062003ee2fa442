"""The contact sites of a mechanism at one instant, and the forces that smooth laws give there."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp

from .._errors import located
from .._fields import Real, ensured
from .._modules import call
from ..laws.contact import AbstractContact, NormalForce
from ..laws.friction import AbstractFriction, Components, FrictionLaw, resist
from ..laws.smooth import cubic_step
from ..mechanism.algebra import ZERO, Vec, combination
from ..mechanism.carried import contact_masses
from ..mechanism.mechanism import Mechanism
from ..mechanism.surfaces import ContactGeometry, Interface, relative_row
from .forward import ForwardDynamics
from .multibody import AppliedLoad
from .spatial import join


class Gap(NamedTuple):
    """A smooth measure of overlap (m) that rises through zero as a force begins, and its rate."""

    overlap: Real
    rate: Real


class ContactForce(NamedTuple):
    """The normal force (N) at a site, and the friction along each of its tangents.

    Both act on the joint's child, or on the contact's shape. `deflection_rate` is the rate of the
    friction law's state, if it has one.
    """

    normal: Real
    friction: Components = ()
    deflection_rate: Components = ()


class ContactSite(NamedTuple):
    """One place where contact can occur, either within a `joint` or between two `bodies`.

    A row is a row of the contact Jacobian. It multiplies `velocity`, which holds the joint's
    velocities or the six of each body in turn. `key` names the interface, as in the outputs.
    """

    key: str
    interface: Interface
    geometry: ContactGeometry
    velocity: Vec
    joint: str | None
    bodies: tuple[str, ...]

    def rate(self) -> Real:
        """Return the rate of penetration."""
        return self.geometry.normal @ self.velocity

    def slip(self) -> Components:
        """Return the sliding speed along each tangent."""
        return tuple(row @ self.velocity for row in self.geometry.tangents)

    def onset(self) -> Real:
        """Return the distance (m) before first touch at which the force begins."""
        width = getattr(self.interface.contact, "onset_width", None)
        return 0.0 if width is None else width

    def gap(self) -> Gap:
        """Return the event function, on whose zeros the solver lands its steps."""
        overlap = self.geometry.penetration + self.onset()
        clearance = self.geometry.clearance
        if clearance is None:
            clearance = self.interface.curvature.clearance
        if clearance is None:
            return Gap(overlap, jnp.asarray(self.rate()))
        # The squared distance is smooth through the centre, and quadratic in free flight.
        reach = clearance - self.onset()
        return Gap(overlap * (1 + overlap / (2 * reach)), self.rate() * (1 + overlap / reach))

    def rows(self) -> tuple[Vec, ...]:
        """Return the rows of the normal force, which opens the gap, and of any friction."""
        normal = -self.geometry.normal
        if self.interface.friction is None:
            return (normal,)
        return (normal, *self.geometry.tangents)

    def loads_along(self, load: Vec) -> list[AppliedLoad]:
        """Return the applied loads for a generalised force, which is a combination of the rows."""
        if self.joint is not None:
            return [AppliedLoad(self.joint, None, load)]
        first, second = self.bodies
        return [
            AppliedLoad(None, first, Vec(load.entries[:6])),
            AppliedLoad(None, second, Vec(load.entries[6:])),
        ]

    def applied_loads(self, force: ContactForce) -> list[AppliedLoad]:
        return self.loads_along(combination(self.rows(), (force.normal, *force.friction)))


def sites(dynamics: ForwardDynamics) -> list[ContactSite]:
    """List the mechanism's contact sites, in an order that depends on its structure alone."""
    mechanism = dynamics.mechanism
    found = []
    for key, interface in mechanism.interfaces(dynamics.declared).items():
        group, name, *_ = key.split(".")
        if group == "contacts":
            contact = mechanism.contacts[name]
            bodies = (contact.body, contact.plane_body)
            for geometry in interface.touches(dynamics.frames):
                found.append(_body_site(dynamics, bodies, key, interface, geometry))
            continue
        position, velocity = dynamics.states[name]
        for geometry in interface.touches(position):
            if geometry.at is None:
                found.append(ContactSite(key, interface, geometry, Vec(velocity), name, ()))
            else:
                link = dynamics.links[name]
                between = _between_bodies(dynamics, name, geometry)
                found.append(
                    _body_site(dynamics, (link.child, link.parent), key, interface, between)
                )
    return found


def _body_site(
    dynamics: ForwardDynamics,
    bodies: tuple[str, str],
    key: str,
    interface: Interface,
    geometry: ContactGeometry,
) -> ContactSite:
    velocities = []
    for body in bodies:
        frame = dynamics.frames[body]
        velocities += join(frame.angular_velocity, frame.velocity)
    return ContactSite(key, interface, geometry, Vec(velocities), None, bodies)


def _between_bodies(
    dynamics: ForwardDynamics, joint: str, geometry: ContactGeometry
) -> ContactGeometry:
    """Restate a contact beside a joint as one between its two bodies, which loads the joint."""
    link = dynamics.links[joint]
    axes = dynamics.frames[link.parent].rotation
    arm = axes @ (geometry.at or ZERO)
    normal, *tangents = (
        relative_row(arm, link.arm, axes @ along) for along in (geometry.normal, *geometry.tangents)
    )
    return geometry._replace(normal=normal, tangents=tuple(tangents), at=None)


def normal_laws(mechanism: Mechanism) -> dict[str, NormalForce]:
    """Bind each interface's contact law to its curvature, which is constant in a run."""
    laws = {}
    interfaces = mechanism.interfaces()
    masses = contact_masses(mechanism) if interfaces else {}
    for key, interface in interfaces.items():
        law = interface.contact
        curvature = interface.curvature._replace(mass=masses[key])
        with located(f"{key}.contact"):
            if isinstance(law, AbstractContact):
                laws[key] = law.bind(curvature)
            else:
                laws[key] = partial(call, law)
    return laws


def deflection_scale(law: FrictionLaw) -> Real:
    """Return the length (m) in which a friction law that has a state counts its deflection."""
    assert isinstance(law, AbstractFriction)
    return ensured(law.deflection_scale())


def smooth_force(
    site: ContactSite,
    law: NormalForce,
    impact_speed: Real,
    deflection: Components,
    onset_factor: Real | None,
) -> ContactForce:
    """Return the force that the contact `law` and the interface's friction give at a site.

    The force at first touch, times `onset_factor`, is added to it. The derivative by that factor is
    the size of the force's jump, which the saltation correction needs.
    """
    penetration = site.geometry.penetration
    closed = penetration > -site.onset()
    normal = jnp.where(closed, law(penetration, site.rate(), impact_speed), 0.0)
    # A damped law may pull as the surfaces part, and friction must still oppose the slip.
    load = jnp.abs(normal)
    if onset_factor is not None:
        jump = law(-site.onset(), site.rate(), impact_speed)
        normal = normal + onset_factor * jump
        load = load + onset_factor * jnp.abs(jump)
    if site.interface.friction is None:
        return ContactForce(normal)
    coefficients, rates = resist(site.interface.friction, site.slip(), deflection)
    if rates:
        # They start over a sliver of depth: a jump would stall the solver at tight tolerances.
        sliver = 1e-4 * deflection_scale(site.interface.friction)
        rates = tuple(rate * cubic_step(penetration + site.onset(), 0.0, sliver) for rate in rates)
    return ContactForce(normal, tuple(-c * load for c in coefficients), rates)
