"""Moreau's scheme on the same joints and contacts as the smooth solver."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from ..._errors import InputError, located
from ..._fields import Real
from ..._jax.tangents import is_pushing_forward
from ...dynamics.conflicts import is_locked
from ...dynamics.contact_forces import ContactSite, sites
from ...dynamics.forward import ForwardDynamics
from ...dynamics.layout import AuxiliaryStates, JointStates, State
from ...dynamics.multibody import DynamicsSolution
from ...dynamics.system import System
from ...laws.contact import AbstractContact
from ...mechanism.algebra import Vec, mul, stacked, total
from ...mechanism.joints.base import JointState
from ...mechanism.states import States
from ..equations import switches_of
from ..solver import Solver
from .events import Events
from .projection import Block, ContactProblem, ContactSolution, final_velocity
from .refining import refined
from .rows import Rows, Rubbing
from .scheme import AbstractMoreauStepper
from .sets import bearing_block, site_blocks
from .time_stepping import SWITCH_MARGIN, SteppingResult, step_length, take_fixed_steps

_SLOP = 1e-3
"""The share of its clearance by which a journal may sink into its bearing."""


class _Midpoint(NamedTuple):
    """The mechanism in the middle of a step, and how it answers each row's force."""

    joints: JointStates
    auxiliary: AuxiliaryStates
    dynamics: ForwardDynamics
    free: DynamicsSolution
    """The motion without contact or friction."""
    responses: list[DynamicsSolution]
    """What a unit force along each row adds to that."""
    corrections: list[Real]
    """The weight of each response in the displacement that lifts sunken journals."""


def _restitution(law: object) -> Real:
    if not isinstance(law, AbstractContact):
        raise InputError("the rigid solver needs a law with a restitution, not a function.")
    return law.rebound()


class MoreauStepper(AbstractMoreauStepper[_Midpoint]):
    """The rigid solver for a system. It raises `InputError` for a part that needs smooth laws.

    The forces are the last entries of the system's state vector. The stepping loop carries them
    apart, so here a "state" lacks them unless it is a `State`.
    """

    def __init__(self, system: System, solver: Solver) -> None:
        super().__init__(solver)
        self.system = system
        self._row_count = len(system.layout.blank.speeds)
        self._size = system.layout.size - self._row_count
        self._restitutions = {}
        for name, joint in system.mechanism.joints.items():
            for key in ("backlash", "oil", "wear"):
                if getattr(joint, key, None) is not None:
                    problem = 'needs a smooth solver. Set solver.method to "auto", or remove it.'
                    raise InputError(problem, f"joints.{name}.{key}")
        for key, interface in system.mechanism.interfaces().items():
            with located(f"{key}.contact"):
                self._restitutions[key] = _restitution(interface.contact)

    def run(self, initial: State, times: Array, start: Real) -> SteppingResult:
        """Step through the `times`. The states hold the mean forces, for the sensors to read."""
        system = self.system
        count = self._row_count
        size = self._size
        # The filters' states are integrated explicitly, so the step must resolve the fastest.
        step = jnp.minimum(
            step_length(self.solver, times[-1] - start), 0.2 / system.fastest_filter()
        )

        def run_with(step: Real) -> SteppingResult:
            return take_fixed_steps(
                self.advance,
                self._prepared(initial, start, step)[:size],
                count,
                times,
                start,
                jax.lax.stop_gradient(step),
                system.next_break,
                self.solver.max_steps,
                self._events(),
                is_locked=lambda time, state: is_locked(system, time, jnp.pad(state, (0, count))),
                is_differentiated=is_pushing_forward(),
            )

        if count and self.solver.step is None and is_pushing_forward():
            positions = initial[: system.layout.position_count]
            shapes = ((len(times), size), (len(times), count))
            stepped = refined(run_with, step, positions, shapes)
        else:
            stepped = run_with(step)
        return stepped._replace(states=jnp.hstack([stepped.states, stepped.forces]))

    def _events(self) -> Events:
        """Describe the impacts and the user's switches, on states that lack the forces."""
        system = self.system
        no_forces = [0.0] * self._row_count
        size = self._size

        def unpacked(state: Array) -> tuple[dict[str, JointState], AuxiliaryStates]:
            return system.unpack(cast(State, [*state, *no_forces]))

        def overlaps(time: Real, state: Array) -> Array:
            found = sites(system.dynamics(time, *unpacked(state)))
            return stacked([site.geometry.penetration for site in found])

        def rubbing(time: Real, state: Array) -> list[Rubbing]:
            joints, auxiliary = unpacked(state)
            return Rows(system.dynamics(time, joints, auxiliary)).rubbing(auxiliary.speeds)

        def slips(time: Real, state: Array) -> Array:
            return stacked([row.slip for row in rubbing(time, state)])

        def is_held(state: Array) -> Array:
            return jnp.array([row.is_held for row in rubbing(0.0, state)], bool)

        def drifted(state: Array, duration: Real) -> Array:
            joints, auxiliary = unpacked(state)
            return system.pack(self._drifted(joints, duration).values(), auxiliary)[:size]

        def smooth_rates(time: Real, state: Array) -> Array:
            joints, auxiliary = unpacked(state)
            now = system.at(time, joints, auxiliary)
            rates = [now.joint_accelerations(name) for name in joints]
            declared = system.declared_rates(now, auxiliary.declared)
            return ravel_pytree((rates, declared))[0]

        switches = switches_of(system, smooth_rates, size=size)
        return Events(overlaps, slips, is_held, drifted, switches)

    def _prepared(self, initial: State, start: Real, step: Real) -> State:
        """Add the rows' speeds to a state, and settle the filters under the contact forces."""
        system = self.system
        joints, auxiliary = system.unpack(initial)
        speeds = Rows(system.dynamics(start, joints)).speeds()
        initial = system.pack(joints.values(), auxiliary._replace(speeds=speeds))
        if not (speeds and auxiliary.declared):
            return initial
        # The contact forces are known only from a step, so one is taken and its motion dropped.
        state, guess = jnp.split(initial, [self._size])
        _, forces, _ = self.advance(start, step, state, guess)
        return system.settled(start, *system.unpack(jnp.concatenate([state, forces])))

    def _first_half(
        self, time: Real, step: Real, state: Array, forces: Array
    ) -> tuple[_Midpoint, ContactProblem]:
        system = self.system
        joints, auxiliary = system.unpack(jnp.concatenate([state, forces]))
        middle = self._drifted(joints, step / 2)
        dynamics = system.dynamics(time + step / 2, middle, auxiliary)
        rows = Rows(dynamics)
        free = dynamics.motion([])
        responses = [dynamics.response(loads) for loads in rows.unit_loads()]

        # The offsets are the speeds with which the step would end without contact or friction.
        coasting = _with_impulses(middle, [free], [step], tolerance=0.0)
        offsets = rows.speeds_in(system.dynamics(dynamics.time, coasting, auxiliary))
        mobility = rows.mobility(responses)

        corrections: list[Real] = [0.0] * len(offsets)
        blocks: list[Block] = []
        first = 0
        for site in rows.sites:
            # A site's first row is its normal, and its `rate` is that of closing.
            offsets[first] -= self._restitutions[site.key] * site.rate()
            blocks += site_blocks(site, first, auxiliary.speeds)
            corrections[first] = _drift_correction(site, mobility[first][first])
            first = blocks[-1].rows.stop
        if rows.bearings:
            reactions = [dynamics.reactions(solution) for solution in (free, *responses)]
            for bearing in rows.bearings:
                influences = [bearing.load_components(each) for each in reactions]
                blocks.append(bearing_block(bearing, first, auxiliary.speeds, influences))
                first = blocks[-1].rows.stop

        midpoint = _Midpoint(middle, auxiliary, dynamics, free, responses, corrections)
        return midpoint, ContactProblem(mobility, Vec(offsets), blocks, step)

    def _second_half(
        self, time: Real, step: Real, midpoint: _Midpoint, solution: ContactSolution
    ) -> tuple[Array, Array]:
        system = self.system
        motions = [midpoint.free, *midpoint.responses]
        weights = [step, *(solution.forces * step)]
        joints = _with_impulses(midpoint.joints, motions, weights, self.solver.tolerance)

        forces = jax.tree.unflatten(jax.tree.structure(midpoint.auxiliary.forces), solution.forces)
        auxiliary = midpoint.auxiliary._replace(speeds=list(solution.speeds), forces=forces)
        auxiliary = self._integrated(midpoint.dynamics, auxiliary, step)
        auxiliary = system.latched(midpoint.dynamics, auxiliary)

        joints = self._drifted(joints, step / 2)
        lift = _displacements(midpoint.joints, midpoint.responses, midpoint.corrections)
        packed = system.pack(system.moved(joints, lift).values(), auxiliary)
        if system.loops:
            packed, _ = system.closed(time + step, packed)
        if system.periods:
            margin = SWITCH_MARGIN * step
            packed = system.sampled(time + step, packed, time + margin, margin)
        return packed[: self._size], packed[self._size :]

    def _drifted(self, joints: JointStates, duration: Real) -> JointStates:
        """Move the joints on for some time at constant velocities."""
        steps = {name: tuple(Vec(state.velocity) * duration) for name, state in joints.items()}
        return self.system.moved(joints, steps)

    def _integrated(
        self, dynamics: ForwardDynamics, auxiliary: AuxiliaryStates, step: Real
    ) -> AuxiliaryStates:
        """Integrate the states that parts declare over a step, by the midpoint rule."""
        now = self.system.at(dynamics.time, dynamics.states, auxiliary)
        start, structure = jax.tree.flatten(auxiliary.declared)

        def after(duration: Real, states: Mapping[str, States]) -> Mapping[str, States]:
            rates = structure.flatten_up_to(self.system.declared_rates(now, states))
            return structure.unflatten(a + duration * b for a, b in zip(start, rates, strict=True))

        halfway = after(step / 2, auxiliary.declared)
        return auxiliary._replace(declared=after(step, halfway))


def _terms(
    name: str, size: int, solutions: Sequence[DynamicsSolution], weights: Sequence[Real]
) -> list[list[Real]]:
    """List, for each of a joint's freedoms, each solution's acceleration times its weight."""
    # The added zero is for a prescribed freedom, which is last and has no acceleration here.
    rates = [(*solution.accelerations.joints[name], 0.0) for solution in solutions]
    return [
        [mul(rate[freedom], weight) for rate, weight in zip(rates, weights, strict=True)]
        for freedom in range(size)
    ]


def _with_impulses(
    joints: JointStates,
    solutions: Sequence[DynamicsSolution],
    weights: Sequence[Real],
    tolerance: Real,
) -> JointStates:
    """Add the weighted accelerations to the velocities, as `final_velocity` does."""
    changed = {}
    for name, state in joints.items():
        changes = _terms(name, len(state.velocity), solutions, weights)
        velocity = tuple(
            final_velocity(speed, terms, tolerance)
            for speed, terms in zip(state.velocity, changes, strict=True)
        )
        changed[name] = state._replace(velocity=velocity)
    return changed


def _displacements(
    joints: JointStates, solutions: Sequence[DynamicsSolution], weights: Sequence[Real]
) -> dict[str, tuple[Real, ...]]:
    """Sum the weighted accelerations along each joint's freedoms."""
    return {
        name: tuple(map(total, _terms(name, len(state.velocity), solutions, weights)))
        for name, state in joints.items()
    }


def _drift_correction(site: ContactSite, mobility: Real) -> Real:
    """Return the weight of a site's response that lifts a sunken journal half of the way back.

    Straight steps along a round wall dig into it.
    """
    clearance = site.interface.curvature.clearance
    if clearance is None:
        return 0.0
    excess = site.geometry.penetration - _SLOP * clearance
    sunk = (excess > 0) & (mobility > 0)
    return jnp.where(sunk, 0.5 * excess / jnp.where(sunk, mobility, 1.0), 0.0)
