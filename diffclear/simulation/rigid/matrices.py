"""Moreau's step for equations in matrix form, as a user writes them for `moreau`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from ..._errors import InputError, converting, located
from ..._fields import Function, Number, Real, Requirement
from ..._jax.switches import Switches, is_rough
from ..._part import Part
from ...dynamics.linear import inverse, product
from ...laws.friction import Limits
from ...mechanism.algebra import Vec
from ..solver import Solver
from .events import Events
from .projection import (
    TOUCHING,
    Block,
    ContactProblem,
    ContactSolution,
    final_velocity,
    project_friction,
    unilateral_block,
)
from .scheme import AbstractMoreauStepper

Numbers: TypeAlias = ArrayLike | Sequence["Numbers"]
"""An array, or lists of numbers that are nested as one."""


def as_array(key: str, value: object) -> Array:
    """Convert the argument with this `key` to an array, or raise `InputError`."""
    with converting(value, key, "an array of numbers in SI units"):
        return jnp.asarray(value, dtype=float)


class Coulomb(Part):
    """Set-valued Coulomb friction for `moreau`, which holds surfaces exactly still until they slip.

    Give either `gap` or `load`.

    Args:
        slip: A function `slip(time, position, velocity)` that returns one sliding speed (m/s), or
            two for a plane. It must be affine in the velocity.
        coefficient: The coefficient that resists positive slip.
        backward: The coefficient that resists negative slip. By default it is `coefficient`.
        lateral: The coefficient that resists the second speed. By default it is the mean of the
            other two.
        gap: The index of the gap whose normal force presses the surfaces together.
        load: A constant normal force (N).
    """

    slip: Callable[[Real, Array, Array], Numbers] = Function().field()
    coefficient: Real = Number(at_least=0).field()
    backward: Real | None = Number(at_least=0).field(None)
    lateral: Real | None = Number(at_least=0).field(None)
    gap: int | None = eqx.field(default=None, kw_only=True, static=True)
    load: Real | None = Number("N", at_least=0).field(None)

    def requirements(self) -> Iterator[Requirement]:
        one_way = (self.gap is None) != (self.load is None)
        yield Requirement("load", one_way, "give either load or gap, and not both.")

    def speeds(self, time: Real, position: Array, velocity: Array) -> Array:
        """Evaluate `slip`, as an array of one or two speeds (m/s)."""
        return jnp.atleast_1d(jnp.asarray(self.slip(time, position, velocity), dtype=float))

    def block(self, rows: range) -> Block:
        """Return the friction's admissible set, for the solver's forces at these `rows`."""
        backward = self.coefficient if self.backward is None else self.backward
        lateral = (self.coefficient + backward) / 2 if self.lateral is None else self.lateral
        limits = Limits(self.coefficient, backward, lateral)

        def project(forces: Vec, current: Vec, change: Vec) -> Vec:
            load = self.load if self.gap is None else forces[self.gap]
            assert load is not None
            return project_friction(current, change, limits, load)

        return Block(rows, project)


class MatrixEquations(NamedTuple):
    """The arguments of `moreau` that describe the system, with the same names."""

    mass_matrix: Numbers | Callable[[Array], Numbers]
    forces: Callable[[Real, Array, Array], Numbers]
    gaps: Callable[[Real, Array], Numbers] | None
    friction: Sequence[Coulomb]

    def mass(self, position: Array) -> Array:
        matrix = self.mass_matrix
        return as_array("mass_matrix", matrix(position) if callable(matrix) else matrix)

    def applied(self, time: Real, position: Array, velocity: Array) -> Array:
        return jnp.asarray(self.forces(time, position, velocity), dtype=float)

    def widths(self, time: Real, position: Array) -> Array:
        widths = [] if self.gaps is None else self.gaps(time, position)
        return jnp.atleast_1d(as_array("gaps", widths))

    def speeds(self, time: Real, position: Array, velocity: Array) -> Array:
        """Return the speed along each row: that at which each gap opens, and then each slip."""
        _, opening = jax.jvp(self.widths, (time, position), (jnp.ones_like(time), velocity))
        slips = [law.speeds(time, position, velocity) for law in self.friction]
        return jnp.concatenate([opening, *slips])


class _Midpoint(NamedTuple):
    """The position in the middle of a step, and what the impulses there do to the velocity."""

    position: Array
    velocity: Array
    """The velocity before the step."""
    free_change: Real
    """Its change without contact or friction."""
    responses: Array
    """Its change for a unit impulse along each row."""


class MatrixStepper(AbstractMoreauStepper[_Midpoint]):
    """Moreau's step on a state of the positions and then the velocities.

    The rows are the `gap_count` gaps and then the slips, `row_count` in all. The `start` and the
    initial `position` and `velocity` serve only to count them.
    """

    def __init__(
        self,
        equations: MatrixEquations,
        restitution: Array,
        solver: Solver,
        start: Real,
        position: Array,
        velocity: Array,
        gap_count: int,
    ) -> None:
        super().__init__(solver)
        self._equations = equations
        self._size = position.size
        self.gap_count = gap_count
        self.row_count = gap_count
        self._friction_blocks = []
        for index, law in enumerate(equations.friction):
            with located(f"friction[{index}]"):
                if law.gap is not None and law.gap not in range(gap_count):
                    raise InputError(f"must be the index of one of the {gap_count} gaps.", "gap")
            slip_count = len(law.speeds(start, position, velocity))
            rows = range(self.row_count, self.row_count + slip_count)
            self._friction_blocks.append(law.block(rows))
            self.row_count = rows.stop
        of_gaps = jnp.broadcast_to(restitution, (gap_count,))
        self.restitutions = jnp.pad(of_gaps, (0, self.row_count - gap_count))
        """The restitution of each row. That of a slip is zero."""

    def _first_half(
        self, time: Real, step: Real, state: Array, forces: Array
    ) -> tuple[_Midpoint, ContactProblem]:
        equations = self._equations
        time = time + step / 2
        velocity = state[self._size :]
        position = state[: self._size] + step / 2 * velocity

        def speeds(velocity: Array) -> Array:
            return equations.speeds(time, position, velocity)

        inverse_mass = inverse(equations.mass(position))
        # The speeds are affine in the velocity, so their Jacobian holds the directions of the rows.
        rows = jax.jacfwd(speeds)(velocity)
        free_change = step * product(inverse_mass, equations.applied(time, position, velocity))
        responses = jax.vmap(product, (None, 0))(inverse_mass, rows)
        mobility = [Vec(product(responses, row)) for row in rows]
        offsets = speeds(velocity + free_change) + self.restitutions * speeds(velocity)
        widths = equations.widths(time, position)
        blocks = [unilateral_block(row, width < TOUCHING) for row, width in enumerate(widths)]
        problem = ContactProblem(mobility, Vec(offsets), blocks + self._friction_blocks, step)
        return _Midpoint(position, velocity, free_change, responses), problem

    def _second_half(
        self, time: Real, step: Real, midpoint: _Midpoint, solution: ContactSolution
    ) -> tuple[Array, Array]:
        changes = [midpoint.free_change]
        for response, force in zip(midpoint.responses, solution.forces, strict=True):
            changes.append(response * (step * force))
        velocity = final_velocity(midpoint.velocity, changes, self.solver.tolerance)
        position = midpoint.position + step / 2 * velocity
        return jnp.concatenate([position, velocity]), jnp.array(solution.forces.entries)

    def events(self) -> Events:
        """Describe the impacts, the reversals of slip and the switches of the user's forces."""
        equations = self._equations
        size = self._size

        def overlaps(time: Real, state: Array) -> Array:
            return -equations.widths(time, state[:size])

        def slips(time: Real, state: Array) -> Array:
            return equations.speeds(time, state[:size], state[size:])[self.gap_count :]

        def is_held(state: Array) -> Array:
            # `Coulomb` has no static level above its sliding one.
            return jnp.zeros(self.row_count - self.gap_count, bool)

        def drifted(state: Array, duration: Real) -> Array:
            return state + duration * jnp.pad(state[size:], (0, size))

        switches = Switches(self._applied, 2 * size, size, whole=True)
        return Events(overlaps, slips, is_held, drifted, switches if len(switches) else None)

    def has_corners(self) -> bool:
        """Return whether there is a contact, friction, or a jump or a corner in the forces."""
        if self.row_count:
            return True
        return len(Switches(self._applied, 2 * self._size, self._size, is_rough, whole=True)) > 0

    def _applied(self, time: Real, entries: list[Real]) -> Array:
        """Return the forces for a state as `Switches` gives it, which is a list of scalars."""
        position = jnp.stack(entries[: self._size])
        velocity = jnp.stack(entries[self._size :])
        return self._equations.applied(time, position, velocity)
