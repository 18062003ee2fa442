"""Seating whatever the weight and the springs press on: pins, gears, beams, stops and latches.

The seated pose is that in which nothing that gives has any acceleration, so nothing rings or drops.
The rest of the mechanism is held where a controller, a drive, dry friction or an actuator can hold
it. Where none can it begins to fall, and its inertia relieves the seats. Without gravity, springs
wind up the gears and seat nothing else.

Each pass finds the mobility in the present pose, balances the forces with that mobility fixed, and
adjusts the other joints to close the loops again. The passes are relaxed by the method of Irons and
Tuck (1969), and derivatives are those of their fixed point.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from ..._fields import Real
from ...laws.contact import NormalForce
from ...mechanism.algebra import stacked, total, unstacked, vector
from ...mechanism.forces import Spring
from ...mechanism.pid import PID
from ..compact import compact
from ..forward import ForwardDynamics
from ..layout import AuxiliaryStates, JointStates
from ..linear import damped_pseudoinverse, eliminated, product
from ..mobility import Direction, mobility
from ..system import System
from .balance import bounded_efforts, equilibrium
from .freedoms import Change, Freedom, Freedoms, Jacobian, independent_columns
from .roots import frozen, root_of
from .supports import Supports, is_moving, play_efforts, resting_force, stops, supports

_TOUCHING = 1e-9
"""A gap or a speed below this, in sizes of the mechanism, is only rounding."""

_CENTRING = 1e-9
"""The share of the mechanism's weight on Earth that draws an unloaded part to where it was put."""

_RIGID_DEPTH = 1e-6
"""The share of its play by which that weight sinks a part that the rigid solver is to run."""

_RELUCTANCE = 1e-3
"""A seat's weight against that of another joint, in closing a loop that both could close."""

_SETTLED, _MOST_PASSES, _LONGEST_STEP = 1e-11, 200, 0.3

_Step = Callable[[Change, Jacobian, Array], tuple[Change, Jacobian]]
"""`_Seating.step`, as a pytree."""


class Seated(NamedTuple):
    """The seated states, the loops' Jacobian there, and whether the passes converged."""

    joints: JointStates
    jacobian: Jacobian
    converged: Array


class _Pass(NamedTuple):
    """The move from the unloaded pose, and the step from there that the last pass asked for."""

    count: Array
    change: Change
    step: Change
    relaxation: Array
    first_jacobian: Jacobian
    jacobian: Jacobian


def has_seats(system: System) -> bool:
    """Return whether, by structure, there is both a steady load and something for it to seat."""
    mechanism = system.mechanism
    joints = mechanism.joints.values()
    seats = [joint for joint in joints if joint.gives() and joint.starts_seated()]
    if mechanism.gravity is not None:
        plays = {f"joints.{name}" for name in mechanism.joints}
        return bool(seats) or not plays.issuperset(system.site_keys)
    has_springs = any(joint.has_spring() for joint in joints)
    has_springs |= any(isinstance(force, Spring) for force in mechanism.forces.values())
    return has_springs and any(not joint.holds_body for joint in seats)


def seated(
    system: System, freedoms: Freedoms, time: Real, joints: JointStates, auxiliary: AuxiliaryStates
) -> Seated:
    """Seat the parts, from `joints` whose loops are closed. `auxiliary` has the latches' states."""
    seating = _Seating(system, freedoms, time, joints, auxiliary)
    zeros, blank = jnp.zeros(len(freedoms.all)), jnp.zeros((seating.conditions, len(freedoms.all)))
    step = eqx.filter_closure_convert(seating.step, zeros, blank, jnp.array(True))
    last = _settled(frozen(step), zeros, blank)
    change = root_of(eqx.Partial(_residual, step, last.first_jacobian), last.change)
    loops = last.jacobian[: freedoms.conditions]
    return Seated(freedoms.moved(joints, change), loops, jnp.max(jnp.abs(last.step)) < 1e-7)


def _residual(step: _Step, first_jacobian: Jacobian, change: Change) -> Change:
    return step(change, first_jacobian, jnp.array(False))[0]


def _settled(
    step: _Step,
    zeros: Change,
    blank: Jacobian,
) -> _Pass:
    """Take steps from the unloaded pose until they vanish."""

    def advance(last: _Pass) -> _Pass:
        is_first = last.count == 0
        wanted, jacobian = step(last.change, last.first_jacobian, is_first)
        # Tension stiffens a beam in a way that one pass does not see, so plain steps overshoot.
        growth = wanted - last.step
        secant = -last.relaxation * jnp.sum(last.step * growth) / (jnp.sum(growth**2) + 1e-300)
        relaxation = jnp.where(secant > 0, jnp.minimum(secant, 1.0), last.relaxation)
        relaxation = jnp.minimum(relaxation, _LONGEST_STEP / jnp.max(jnp.abs(wanted)))
        first_jacobian = jnp.where(is_first, jacobian, last.first_jacobian)
        change = last.change + relaxation * wanted
        return _Pass(last.count + 1, change, wanted, relaxation, first_jacobian, jacobian)

    def is_unfinished(last: _Pass) -> Array:
        moves = jnp.max(jnp.abs(last.step)) > _SETTLED
        return (last.count == 0) | (moves & (last.count < _MOST_PASSES))

    first = _Pass(jnp.array(0), zeros, zeros, jnp.ones(()), blank, blank)
    return lax.while_loop(is_unfinished, advance, first)


class _Seating:
    """The passes that seat a mechanism. The arguments are those of `seated`.

    The supports' arrays have an entry for each of the holds, seats, stops and brakes in turn.
    """

    def __init__(
        self,
        system: System,
        freedoms: Freedoms,
        time: Real,
        joints: JointStates,
        auxiliary: AuxiliaryStates,
    ) -> None:
        self._system, self._freedoms, self._unloaded = system, freedoms, joints
        self._time, self._auxiliary = time, auxiliary
        mechanism, dynamics = system.mechanism, self._dynamics(joints)
        self._weight = 9.81 * total(body.mass for body in mechanism.bodies.values())
        self._is_moving = is_moving(dynamics)
        self._has_weight = jnp.any(stacked(vector(mechanism.gravity).entries) != 0)
        measured = (
            force.feedback or force.joint
            for force in mechanism.forces.values()
            if isinstance(force, PID) and force.starts_holding
        )
        self._kept = np.array([*map(freedoms.main, dict.fromkeys(measured))], dtype=int)
        """The places of the coordinates that a controller has been holding."""

        rounding, sites = _TOUCHING * freedoms.size, stops(dynamics)
        depths = stacked([site.geometry.penetration for site in sites])
        is_still = jnp.abs(stacked([site.rate() for site in sites])) <= rounding
        self._is_slack = stacked([site.geometry.is_slack for site in sites]) > 0
        self._gives = is_still & (self._is_slack | (jnp.abs(depths) <= rounding)) & self._has_weight
        """The stops that are seated if they are pressed. One that overlaps is left as stated."""
        self._bears = self._gives | (is_still & (depths > 0))
        self._unloaded_depths = depths
        self.conditions = freedoms.conditions + len(self._kept) + len(sites)

    def _dynamics(self, joints: JointStates) -> ForwardDynamics:
        return self._system.dynamics(self._time, joints, self._auxiliary)

    def step(
        self, change: Change, first_jacobian: Jacobian, is_first: Array
    ) -> tuple[Change, Jacobian]:
        """Return the step that one pass asks for after a `change`, and the conditions' Jacobian.

        The joints to adjust are picked in the unloaded pose. Once that is bent, a redundant
        constraint no longer looks it, and would pick a joint that should keep its stated start.
        """
        freedoms = self._freedoms
        joints = freedoms.moved(self._unloaded, change)
        dynamics = self._dynamics(joints)
        found = supports(dynamics)
        seat_moves, stop_moves, is_seated = self._deflections(dynamics, found)
        places = [freedoms.place[Freedom(joint, give.index)] for joint, give in found.seats]
        selection = np.eye(len(change))[:, places]
        is_seat = selection.any(axis=1)
        step = product(jnp.asarray(selection), seat_moves) / freedoms.scales
        if not self.conditions:
            return jnp.where(is_seat, step, -change), first_jacobian

        jacobian = lax.stop_gradient(self._jacobian(joints))
        drift = (freedoms.coordinates(joints) - freedoms.coordinates(self._unloaded))[self._kept]
        residual = jnp.concatenate([freedoms.opening(joints), drift, -stop_moves / freedoms.size])
        applies = jnp.concatenate([jnp.ones(self.conditions - len(is_seated), bool), is_seated])
        reference = jnp.where(is_first, jacobian, first_jacobian) * applies[:, None]
        order = freedoms.order[~freedoms.yields[freedoms.order]]
        adjusted = independent_columns(reference, order)
        weights = jnp.where(adjusted, 1.0, _RELUCTANCE * is_seat)
        inverse = damped_pseudoinverse(jacobian * applies[:, None] * weights[None, :], 1e-16)
        # A joint that an earlier pass adjusted, and this one does not, goes back.
        step = jnp.where(is_seat | adjusted, step, -change)
        return step - weights * product(inverse, residual + product(jacobian, step)), jacobian

    def _jacobian(self, joints: JointStates) -> Jacobian:
        """Return the rates of the loops' opening, the kept coordinates and the stops' overlap."""
        freedoms = self._freedoms

        def column(unit: Change) -> Array:
            moving = freedoms.with_velocities(joints, unit)
            dynamics = self._dynamics(moving).afresh(moving)
            rates = stacked([site.rate() for site in stops(dynamics)]) / freedoms.size
            kept = freedoms.velocities(moving)[self._kept]
            return jnp.concatenate([freedoms.opening_rate(moving), kept, rates])

        units = jnp.eye(len(freedoms.all))
        return lax.map(compact(freedoms.mechanism, column, units[0]), units).T

    def _deflections(
        self, dynamics: ForwardDynamics, found: Supports
    ) -> tuple[Array, Array, Array]:
        """Return how far each seat and each stop must give, and which stops are to be seated."""
        holds, seats, stop_count, _ = map(len, found)
        of_stops = slice(holds + seats, holds + seats + stop_count)
        lengths = self._lengths(dynamics, found)
        matrix = mobility(dynamics, found.directions(dynamics))
        matrix = matrix / lengths[:, None] / jnp.append(lengths, 1.0)[None, :]
        matrix, is_held = self._with_brakes(matrix, found, lengths)
        reduced, is_pivot = eliminated(matrix, is_held)

        is_seated = is_held[of_stops] & self._gives
        owners = [dynamics.mechanism.joints[joint] for joint, _ in found.seats]
        floats = np.array([joint.floats() for joint in owners], bool) & self._is_moving
        is_gear = np.array([not joint.holds_body for joint in owners], bool)
        is_sunk = ~floats & (is_gear | self._has_weight)
        gives = jnp.concatenate([jnp.zeros(holds, bool), is_sunk, is_seated])
        yielding = slice(holds, holds + seats + stop_count)
        is_unknown = (is_pivot[: len(gives)] & gives)[yielding]
        basis = reduced[yielding, yielding] * is_unknown[:, None]
        loads = reduced[yielding, -1]
        resistance, widths = self._resistance(dynamics, found, is_held[of_stops])

        def displacement(unknowns: Array) -> Array:
            return product(basis.T, unknowns) * lengths[yielding]

        def imbalance(unknowns: Array) -> Array:
            efforts = resistance(displacement(unknowns)) * lengths[yielding]
            return jnp.where(is_unknown, loads + product(basis, efforts), -unknowns)

        is_play = np.array(
            [give.width is not None for _, give in found.seats] + [False] * stop_count
        )
        moves = displacement(
            equilibrium(imbalance, widths / lengths[yielding], jnp.asarray(is_play))
        )
        stop_moves = moves[seats:]
        if self._system.rigid:
            # A rigid stop does not give, so all that is left to do is to take up its slack.
            depths = stacked([site.geometry.penetration for site in found.stops])
            is_seated &= self._is_slack & (depths + stop_moves > 0)
            stop_moves = -depths
        return moves[:seats], stop_moves, is_seated

    def _lengths(self, dynamics: ForwardDynamics, found: Supports) -> Array:
        """Return a unit for each support's displacement, in which their mobilities compare."""
        freedoms = self._freedoms

        def length(direction: Direction) -> Real:
            joint, _, load = direction[0]
            if joint is None:
                return freedoms.size
            scales = (freedoms.scales[freedoms.place[Freedom(joint, i)]] for i in range(len(load)))
            size = total(abs(entry) * scale for entry, scale in zip(load, scales, strict=True))
            return jnp.where(size > 0, size, 1.0)

        return lax.stop_gradient(stacked([*map(length, found.directions(dynamics))]))

    def _with_brakes(self, matrix: Array, found: Supports, lengths: Array) -> tuple[Array, Array]:
        """Add the brakes' efforts to the steady loads, and mark the supports that do not let go.

        For this the seats count as locked, and the stops as rigid.
        """
        locked, stop_count = len(found.holds) + len(found.seats), len(found.stops)
        if len(matrix) == locked:
            return matrix, jnp.ones(locked, bool)
        is_locked = np.arange(len(matrix)) < locked
        rest = eliminated(lax.stop_gradient(matrix), is_locked).matrix[locked:, locked:]
        lower = jnp.where(self._bears, -jnp.inf, 0.0), stacked([b.lower for b in found.brakes])
        upper = jnp.zeros(stop_count), stacked([brake.upper for brake in found.brakes])
        lower, upper = jnp.concatenate(lower), jnp.concatenate(upper)
        bounds = lax.stop_gradient((lower * lengths[locked:], upper * lengths[locked:]))
        efforts, accelerations = bounded_efforts(rest, *bounds)

        is_stop = np.arange(len(efforts)) < stop_count
        lifts = (efforts == 0) & (accelerations < -1e-6 * jnp.max(jnp.abs(matrix[:, -1])))
        bears = jnp.pad(self._bears, (0, len(found.brakes))) & ~lifts
        at_lower, at_upper = efforts <= bounds[0], efforts >= bounds[1]
        holds = jnp.where(is_stop, bears, ~(at_lower | at_upper))
        limits = jnp.where(at_lower, lower, jnp.where(at_upper, upper, 0.0)) * lengths[locked:]
        braking = jnp.where(at_lower | at_upper, limits, efforts) * ~is_stop
        free = matrix[:, -1] + product(matrix[:, locked:-1], braking)
        matrix = jnp.hstack([matrix[:, :-1], free[:, None]])
        return matrix, jnp.concatenate([jnp.ones(locked, bool), holds])

    def _law(self, key: str, width: Real) -> NormalForce:
        if not self._system.rigid:
            return self._system.laws[key]
        return lambda depth, *_: self._weight * depth / (_RIGID_DEPTH * width)

    def _resistance(
        self, dynamics: ForwardDynamics, found: Supports, bears: Array
    ) -> tuple[Callable[[Array], Array], Array]:
        """Return the efforts with which the seats and stops meet a displacement, and its scales."""
        size = self._freedoms.size
        plays = {
            name: play_efforts(dynamics, name, self._law(f"joints.{name}", give.width))
            for name, give in reversed(found.seats)
            if give.width is not None
        }
        places = [self._freedoms.place[Freedom(name, give.index)] for name, give in found.seats]
        spans = [1.0 if self._freedoms.turns[place] else size for place in places]
        widths = [
            1e-4 * span if give.width is None else give.width
            for (_, give), span in zip(found.seats, spans, strict=True)
        ]
        widths = lax.stop_gradient(stacked([*widths, *[1e-4 * size] * len(found.stops)]))
        arms = size / stacked([*spans, *[size] * len(found.stops)])
        is_spring = np.array(
            [give.width is None for _, give in found.seats] + [False] * len(found.stops)
        )
        centring = lax.stop_gradient(_CENTRING * self._weight * arms / widths) * ~is_spring
        depths = [site.geometry.penetration for site in found.stops]
        offsets = [
            dynamics.states[name].position[give.index] - self._unloaded[name].position[give.index]
            for name, give in found.seats
        ]
        offsets = jnp.concatenate([stacked(offsets), stacked(depths) - self._unloaded_depths])

        def resistance(displacement: Array) -> Array:
            moves = unstacked(displacement)
            positions = {name: list(dynamics.states[name].position) for name in plays}
            for (name, give), move in zip(found.seats, moves, strict=False):
                if name in plays:
                    positions[name][give.index] += move
            contacts = {name: efforts(positions[name]) for name, efforts in plays.items()}
            # A spring's effort in the present pose is already among the steady loads.
            efforts = [
                contacts[name][give.index] if name in plays else -give.stiffness * move
                for (name, give), move in zip(found.seats, moves, strict=False)
            ]
            stop_moves = moves[len(found.seats) :]
            for index, (site, move) in enumerate(zip(found.stops, stop_moves, strict=True)):
                law = self._law(site.key, 1e-4 * size)
                efforts.append(
                    -resting_force(law, site.onset(), depths[index] + move) * bears[index]
                )
            return stacked(efforts) - centring * (offsets + displacement)

        return compact(dynamics.mechanism, resistance, widths), widths
