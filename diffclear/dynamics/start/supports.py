"""All that can carry a mechanism's weight at the start, each as a direction with its force."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp

from ..._fields import Condition, Real
from ...laws.contact import NormalForce
from ...laws.friction import AbstractFriction
from ...mechanism.algebra import Vec, total
from ...mechanism.joints.base import Give
from ..contact_forces import ContactSite, sites
from ..forward import ForwardDynamics
from ..joint_friction import Bearing, bearings
from ..mobility import Direction, along, controlled_joints, joints_named_by
from ..multibody import AppliedLoad


class Seat(NamedTuple):
    """A freedom of a `joint` that gives under load, and whose start is still to be found."""

    joint: str
    give: Give


class Brake(NamedTuple):
    """Dry friction or an actuator, which holds with any effort from `lower` to `upper`."""

    direction: Direction
    lower: Real
    upper: Real


class Supports(NamedTuple):
    """The supports in one pose, in the order in which they take up a load that several could."""

    holds: list[Direction]
    """Controllers, and the play and deflections that the user has stated. None of them moves."""
    seats: list[Seat]
    stops: list[ContactSite]
    """The contacts other than those across a joint's play: stops, latches and planes."""
    brakes: list[Brake]

    def directions(self, dynamics: ForwardDynamics) -> list[Direction]:
        """List the direction of each support. That of a stop is into it."""
        seats = [along(dynamics.mechanism, joint, give.index) for joint, give in self.seats]
        stops = [site.loads_along(site.geometry.normal) for site in self.stops]
        return [*self.holds, *seats, *stops, *(brake.direction for brake in self.brakes)]


def supports(dynamics: ForwardDynamics) -> Supports:
    """List the supports, in an order that depends on the mechanism's structure alone."""
    mechanism = dynamics.mechanism
    holds = [along(mechanism, name) for name in controlled_joints(mechanism)]
    seats = []
    for name, joint in mechanism.joints.items():
        if joint.starts_seated():
            seats += [Seat(name, give) for give in joint.gives()]
        else:
            holds += [along(mechanism, name, give.index) for give in joint.gives()]
    return Supports(holds, seats, stops(dynamics), [*_frictions(dynamics), *_actuators(dynamics)])


def stops(dynamics: ForwardDynamics) -> list[ContactSite]:
    """List the contact sites other than those across a joint's play."""
    plays = {f"joints.{name}" for name in dynamics.mechanism.joints}
    return [site for site in sites(dynamics) if site.key not in plays]


def _frictions(dynamics: ForwardDynamics) -> Iterator[Brake]:
    """Yield each joint's dry friction, under the weight that the joint carries."""
    for bearing in bearings(dynamics):
        if bearing.joint in dynamics.prescribed:
            continue
        limit = _breakaway(bearing, dynamics)
        for row in bearing.element.rows:
            yield Brake([AppliedLoad(bearing.joint, None, row)], -limit, limit)


def _breakaway(bearing: Bearing, dynamics: ForwardDynamics) -> Real:
    """Return the greatest force with which a bearing's friction holds at rest."""
    law = bearing.element.law
    if not isinstance(law, AbstractFriction):
        # A plain function declares no peak, so its level at a slip of 1 m/s stands in.
        return abs(jnp.asarray(law(1.0)).reshape(())) * bearing.element.preload
    if bearing.element.is_mesh:  # It locks itself if it loses all that the load puts in.
        return jnp.where(law.limits(0.0).backward >= 1, math.inf, 0.0)
    loads = bearing.element.loads
    components = bearing.load_components(dynamics.carried_weights) if loads else Vec(())
    return law.peak() * bearing.normal_load(components)


def _actuators(dynamics: ForwardDynamics) -> Iterator[Brake]:
    """Yield each actuator that no controller runs.

    It is switched on as the run begins, so only as much of it counts as opposes the weight.
    """
    mechanism = dynamics.mechanism
    skipped = {*controlled_joints(mechanism), *dynamics.prescribed}
    for name in joints_named_by(mechanism.forces.values(), mechanism):
        if name in skipped:
            continue
        for effort, index in mechanism.joints[name].actuated().items():
            level = dynamics.actuation(name, effort)
            yield Brake(along(mechanism, name, index), jnp.minimum(level, 0), jnp.maximum(level, 0))


def resting_force(law: NormalForce, onset: Real, penetration: Real) -> Real:
    """Return a law's force on surfaces at rest. It begins `onset` (m) before they touch."""
    zero = jnp.zeros(())
    return jnp.where(penetration > -onset, law(penetration, zero, zero), 0.0)


def play_efforts(
    dynamics: ForwardDynamics, joint: str, law: NormalForce
) -> Callable[[Sequence[Real]], Vec]:
    """Return the efforts of the contacts across a joint's play, as a function of its position."""
    declared = dynamics.declared.get(f"joints.{joint}")
    # The interface across the play is the joint's own, which has no name beneath it.
    interface = dynamics.mechanism.joints[joint].interfaces(declared)[""]
    onset_width = getattr(interface.contact, "onset_width", None)
    onset = 0.0 if onset_width is None else onset_width

    def efforts(position: Sequence[Real]) -> Vec:
        forces = (
            touch.normal * -resting_force(law, onset, touch.penetration)
            for touch in interface.touches(position)
        )
        return reduce(Vec.__add__, forces)

    return efforts


def is_moving(dynamics: ForwardDynamics) -> Condition:
    """Return whether any joint has a speed."""
    return total(abs(speed) for state in dynamics.states.values() for speed in state.velocity) > 0
