"""How far the seats and the stops must give in one pose, for none of them to accelerate."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from ..._fields import Real
from ...laws.contact import NormalForce
from ...mechanism.algebra import stacked, total, unstacked, vector
from ..compact import compact
from ..forward import ForwardDynamics
from ..linear import eliminated, product
from ..mobility import Direction, Mobility, mobility
from ..system import System
from .balance import bounded_efforts, equilibrium
from .freedoms import Freedom, Freedoms
from .supports import Supports, is_moving, play_efforts, resting_force, supports

_TOUCHING = 1e-9
"""A gap or a speed below this, in sizes of the mechanism, is only rounding."""

_CENTRING = 1e-9
"""The share of the mechanism's weight on Earth that draws an unloaded part to where it was put."""

_RIGID_DEPTH = 1e-6
"""The share of its play by which that weight sinks a part that the rigid solver is to run."""

_TYPICAL_GIVE = 1e-4
"""The scale of a displacement that has no play, in radians or in sizes of the mechanism."""


class Deflections(NamedTuple):
    """The displacement that each seat and each stop still needs, in SI units."""

    seats: Array
    stops: Array
    moves_stop: Array
    """Whether each stop is to be seated. The others lift off, or stay as they were stated."""


class Deflecting:
    """The balance of a mechanism's supports, in any pose near that of the `unloaded` dynamics.

    Arrays over the supports have an entry for each of the holds, seats, stops and brakes in turn.
    Those over the parts that yield have only the seats and the stops.
    """

    def __init__(self, system: System, freedoms: Freedoms, unloaded: ForwardDynamics) -> None:
        mechanism = system.mechanism
        found = supports(unloaded)
        self._system = system
        self._freedoms = freedoms
        self.seat_places = [freedoms.place[Freedom(name, give.index)] for name, give in found.seats]
        self.stop_count = len(found.stops)
        self._locked = len(found.holds) + len(found.seats)
        """The number of supports that can never let go, which come first."""
        self._yielding = slice(len(found.holds), self._locked + self.stop_count)
        self._weight = 9.81 * total(body.mass for body in mechanism.bodies.values())
        self._unloaded = _displacements(unloaded, found)
        lengths = [self._length(direction) for direction in found.directions(unloaded)]
        self._lengths = lax.stop_gradient(stacked(lengths))

        # Which seats give: a gear always, and any other only under a weight, unless it floats.
        has_weight = jnp.any(stacked(vector(mechanism.gravity).entries) != 0)
        owners = [mechanism.joints[name] for name, _ in found.seats]
        floats = np.array([joint.floats() for joint in owners], bool) & is_moving(unloaded)
        is_gear = np.array([not joint.holds_body for joint in owners], bool)
        self._seat_gives = ~floats & (is_gear | has_weight)

        # Which stops give: those at rest that just touch, or whose slack is there to be taken up.
        rounding = _TOUCHING * freedoms.size
        depths = self._unloaded[len(found.seats) :]
        is_still = jnp.abs(stacked([site.rate() for site in found.stops])) <= rounding
        self._is_slack = stacked([site.geometry.is_slack for site in found.stops]) > 0
        self._stop_gives = is_still & has_weight & (self._is_slack | (jnp.abs(depths) <= rounding))
        self._is_open = depths < -rounding
        # A stop that was stated to overlap is left so, but it still bears a load.
        self._stop_bears = self._stop_gives | (is_still & (depths > 0))

        self._is_play = np.array([give.width is not None for _, give in found.seats], bool)
        self._widths, self._centring = self._widths_and_centring(found)

    def _widths_and_centring(self, found: Supports) -> tuple[Array, Real]:
        """Return the scale of each part that yields, and the faint stiffness that centres it.

        Within its play a part feels no force, so Newton's method would be singular without that.
        """
        freedoms = self._freedoms
        spans = [1.0 if freedoms.turns[place] else freedoms.size for place in self.seat_places]
        spans += [freedoms.size] * self.stop_count
        plays = [give.width for _, give in found.seats] + [None] * self.stop_count
        scales = [
            _TYPICAL_GIVE * span if play is None else play
            for play, span in zip(plays, spans, strict=True)
        ]
        widths = lax.stop_gradient(stacked(scales))
        pulls = _CENTRING * self._weight * freedoms.size / stacked(spans)
        is_loose = np.pad(self._is_play, (0, self.stop_count), constant_values=True)
        return widths, lax.stop_gradient(pulls / widths) * is_loose

    def _length(self, direction: Direction) -> Real:
        """Return a unit for a support's displacement, in which all their mobilities compare."""
        freedoms = self._freedoms
        joint, _, load = direction[0]
        if joint is None:
            return freedoms.size
        scales = (freedoms.scales[freedoms.place[Freedom(joint, i)]] for i in range(len(load)))
        size = total(abs(entry) * scale for entry, scale in zip(load, scales, strict=True))
        return jnp.where(size > 0, size, 1.0)

    def in_pose(self, dynamics: ForwardDynamics, leaves_slack: Array) -> Deflections:
        """Balance the forces, with the mobility fixed at that of this pose.

        If it `leaves_slack`, a stop that was stated to be open stays so.
        """
        found = supports(dynamics)
        yielding = self._yielding
        lengths = self._lengths
        matrix = mobility(dynamics, found.directions(dynamics))
        # In units of their own lengths the supports compare, as the test for a redundant one needs.
        matrix = matrix / lengths[:, None] / jnp.append(lengths, 1.0)[None, :]
        may_bear = self._stop_bears & ~(leaves_slack & self._is_open)
        matrix, is_held = self._with_brakes(matrix, found, may_bear)
        stop_bears = is_held[self._locked : yielding.stop]
        moves_stop = stop_bears & self._stop_gives

        # In the reduced rows, each independent support has its load, and the displacements of the
        # redundant ones that follow from its own.
        reduced, is_pivot = eliminated(matrix, is_held)
        is_unknown = is_pivot[yielding] & jnp.concatenate([self._seat_gives, moves_stop])
        basis = reduced[yielding, yielding] * is_unknown[:, None]
        loads = reduced[yielding, -1]
        resistance = self._resistance(dynamics, found, stop_bears)

        def displacement(unknowns: Array) -> Array:
            return product(basis.T, unknowns) * lengths[yielding]

        def imbalance(unknowns: Array) -> Array:
            efforts = resistance(displacement(unknowns)) * lengths[yielding]
            return jnp.where(is_unknown, loads + product(basis, efforts), -unknowns)

        is_play = jnp.pad(self._is_play, (0, self.stop_count))
        unknowns = equilibrium(imbalance, self._widths / lengths[yielding], is_play)
        seats, stops = jnp.split(displacement(unknowns), [len(found.seats)])
        if not self._system.rigid:
            return Deflections(seats, stops, moves_stop)
        # A rigid stop does not give, so all that is left to do is to take up its slack.
        depths = stacked([site.geometry.penetration for site in found.stops])
        return Deflections(seats, -depths, moves_stop & self._is_slack & (depths + stops > 0))

    def _with_brakes(
        self, matrix: Mobility, found: Supports, may_bear: Array
    ) -> tuple[Mobility, Array]:
        """Add the brakes' efforts to the steady loads, and mark the supports that do not let go.

        For this the seats count as locked, and the stops as rigid.
        """
        locked = self._locked
        lengths = self._lengths[self._locked :]
        if len(matrix) == locked:
            return matrix, jnp.ones(locked, bool)
        bears = jnp.pad(may_bear, (0, len(found.brakes)))
        is_stop = np.arange(len(bears)) < self.stop_count
        idle = [0.0] * self.stop_count
        lower = stacked(idle + [brake.lower for brake in found.brakes]) * lengths
        upper = stacked(idle + [brake.upper for brake in found.brakes]) * lengths
        # A stop's direction is into it, so one that bears may take any negative effort, and no
        # other.
        lower = jnp.where(bears, -jnp.inf, lower)
        is_locked = np.arange(len(matrix)) < locked
        rest = eliminated(lax.stop_gradient(matrix), is_locked).matrix[locked:, locked:]
        efforts, accelerations = bounded_efforts(rest, *lax.stop_gradient((lower, upper)))

        lifts = (efforts == 0) & (accelerations < -1e-6 * jnp.max(jnp.abs(matrix[:, -1])))
        slips = (efforts <= lower) | (efforts >= upper)
        holds = jnp.where(is_stop, bears & ~lifts, ~slips)
        # The effort of a brake that slips is its limit, and has that limit's derivatives.
        at_lower = efforts <= lower
        braking = jnp.where(at_lower, lower, jnp.where(slips, upper, efforts)) * ~is_stop
        free = matrix[:, -1] + product(matrix[:, locked:-1], braking)
        is_held = jnp.pad(holds, (locked, 0), constant_values=True)
        return jnp.hstack([matrix[:, :-1], free[:, None]]), is_held

    def _law(self, key: str, width: Real) -> NormalForce:
        """Return an interface's law. A rigid system has none, so a very stiff spring stands in."""
        if not self._system.rigid:
            return self._system.laws[key]
        return lambda depth, *_: self._weight * depth / (_RIGID_DEPTH * width)

    def _resistance(
        self, dynamics: ForwardDynamics, found: Supports, stop_bears: Array
    ) -> Callable[[Array], Array]:
        """Return the seats' and the stops' efforts, as a function of a further displacement."""
        plays = {}
        for name, give in found.seats:
            # A joint's freedoms of play share one contact, which is listed at the first of them.
            if give.width is not None and give.index == 0:
                law = self._law(f"joints.{name}", give.width)
                plays[name] = play_efforts(dynamics, name, law)
        stop_laws = [
            self._law(site.key, _TYPICAL_GIVE * self._freedoms.size) for site in found.stops
        ]
        offsets = _displacements(dynamics, found) - self._unloaded

        def resistance(displacement: Array) -> Array:
            moves = unstacked(displacement)
            seats = list(zip(found.seats, moves, strict=False))
            positions = {name: list(dynamics.states[name].position) for name in plays}
            for (name, give), move in seats:
                if name in plays:
                    positions[name][give.index] += move
            contacts = {name: efforts(positions[name]) for name, efforts in plays.items()}
            # A spring's effort in the present pose is already among the steady loads.
            efforts = [
                contacts[name][give.index] if name in plays else -give.stiffness * move
                for (name, give), move in seats
            ]
            for index, site in enumerate(found.stops):
                depth = site.geometry.penetration + moves[len(seats) + index]
                force = resting_force(stop_laws[index], site.onset(), depth)
                efforts.append(-force * stop_bears[index])
            return stacked(efforts) - self._centring * (offsets + displacement)

        return compact(dynamics.mechanism, resistance, self._widths)


def _displacements(dynamics: ForwardDynamics, found: Supports) -> Array:
    """Return the coordinate of each seat, and then the penetration of each stop."""
    seats = [dynamics.states[name].position[give.index] for name, give in found.seats]
    return stacked([*seats, *(site.geometry.penetration for site in found.stops)])
