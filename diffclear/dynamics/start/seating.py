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
from ...mechanism.algebra import stacked
from ...mechanism.forces import Spring
from ...mechanism.pid import PID
from ..compact import compact
from ..layout import AuxiliaryStates, JointStates
from ..linear import damped_pseudoinverse, product
from ..system import System
from .deflections import Deflecting
from .freedoms import Change, Freedoms, Jacobian, independent_columns
from .roots import frozen, root_of
from .supports import stops

_RELUCTANCE = 1e-3
"""A seat's weight against that of another joint, in closing a loop that both could close."""

_SETTLED = 1e-11
"""The step (rad, or in sizes of the mechanism) at which the passes end."""
_UNSETTLED = 1e-7
"""A last step that is longer than this shows that there is no position of rest."""
_ANCHOR = 1e-9
"""A seat that does not give is at rest anywhere. This pull to its place defines its derivative."""
_LONGEST_STEP = 0.3
_MOST_PASSES = 200
_SLACK_PASSES = 150
"""Backlash that so many passes have not taken up is left as it was stated. A part that hangs near
plumb within its play is pushed back from either flank, and rests on neither."""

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
        has_stops = not plays.issuperset(system.site_keys)
        return bool(seats) or has_stops
    # Without gravity, springs wind up the gears and seat nothing else.
    has_springs = any(joint.has_spring() for joint in joints)
    has_springs |= any(isinstance(force, Spring) for force in mechanism.forces.values())
    return has_springs and any(not joint.holds_body for joint in seats)


def seated(
    system: System, freedoms: Freedoms, time: Real, joints: JointStates, auxiliary: AuxiliaryStates
) -> Seated:
    """Seat the parts, from `joints` whose loops are closed. `auxiliary` has the latches' states."""
    seating = _Seating(system, freedoms, time, joints, auxiliary)
    zeros = jnp.zeros(len(freedoms.all))
    blank = jnp.zeros((seating.conditions, len(freedoms.all)))
    step = eqx.filter_closure_convert(seating.step, zeros, blank, jnp.array(0))
    last = _settled(frozen(step), zeros, blank)
    change = root_of(eqx.Partial(_residual, step, last.first_jacobian, last.count), last.change)
    # The loops' rows come first, before those of the kept coordinates and the stops.
    loops = last.jacobian[: freedoms.conditions]
    return Seated(freedoms.moved(joints, change), loops, jnp.max(jnp.abs(last.step)) < _UNSETTLED)


def _residual(step: _Step, first_jacobian: Jacobian, count: Array, change: Change) -> Change:
    return step(change, first_jacobian, count)[0] - _ANCHOR * change


def _settled(step: _Step, zeros: Change, blank: Jacobian) -> _Pass:
    """Take steps from the unloaded pose until they vanish."""

    def advance(last: _Pass) -> _Pass:
        is_first = last.count == 0
        wanted, jacobian = step(last.change, last.first_jacobian, last.count)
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
    """The passes that seat a mechanism. The arguments are those of `seated`."""

    def __init__(
        self,
        system: System,
        freedoms: Freedoms,
        time: Real,
        joints: JointStates,
        auxiliary: AuxiliaryStates,
    ) -> None:
        self._freedoms = freedoms
        self._unloaded = joints
        self._dynamics = lambda joints: system.dynamics(time, joints, auxiliary)
        self._deflecting = Deflecting(system, freedoms, self._dynamics(joints))
        measured = (
            force.feedback or force.joint
            for force in system.mechanism.forces.values()
            if isinstance(force, PID) and force.starts_holding
        )
        self._kept = np.array([freedoms.main(name) for name in dict.fromkeys(measured)], dtype=int)
        """The places of the coordinates that a controller has been holding."""
        self.conditions = freedoms.conditions + len(self._kept) + self._deflecting.stop_count

    def step(
        self, change: Change, first_jacobian: Jacobian, count: Array
    ) -> tuple[Change, Jacobian]:
        """Return the step that pass `count` asks for after a `change`, and its Jacobian.

        The joints to adjust are picked in the unloaded pose. Once that is bent, a redundant
        constraint no longer looks it, and would pick a joint that should keep its stated start.
        """
        freedoms = self._freedoms
        joints = freedoms.moved(self._unloaded, change)
        deflections = self._deflecting.in_pose(self._dynamics(joints), count > _SLACK_PASSES)
        seat_moves, stop_moves, moves_stop = deflections
        selection = np.eye(len(change))[:, self._deflecting.seat_places]
        is_seat = selection.any(axis=1)
        step = product(jnp.asarray(selection), seat_moves) / freedoms.scales
        if not self.conditions:
            return jnp.where(is_seat, step, -change), first_jacobian

        # The other joints now follow, to keep the loops closed and the held coordinates where they
        # were, and to move the stops as far as they must give.
        jacobian = lax.stop_gradient(self._jacobian(joints))
        drift = (freedoms.coordinates(joints) - freedoms.coordinates(self._unloaded))[self._kept]
        residual = jnp.concatenate([freedoms.opening(joints), drift, -stop_moves / freedoms.size])
        applies = jnp.pad(moves_stop, (self.conditions - len(moves_stop), 0), constant_values=True)
        reference = jnp.where(count == 0, jacobian, first_jacobian) * applies[:, None]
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
