"""The midpoint scheme of Moreau (1988), whatever the equations that it is applied to.

A step drifts for half of its length at the old velocities. There it solves for the mean forces of
contact and friction, applies every impulse at once, and drifts again at the new velocities.
"""

import abc
from typing import Generic, TypeVar

from jaxtyping import Array

from ..._fields import Real
from ..solver import Solver
from .projection import ContactProblem, ContactSolution

_Midpoint = TypeVar("_Midpoint")


class AbstractMoreauStepper(abc.ABC, Generic[_Midpoint]):
    """Moreau's step. A subclass supplies the equations, in the coordinates that suit it."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    def advance(
        self, time: Real, step: Real, state: Array, guess: Array
    ) -> tuple[Array, Array, Array]:
        """Take one step, with the forces of the last as a `guess`. See `Advance`."""
        midpoint, problem = self._first_half(time, step, state, guess)
        solution = problem.solve(list(guess), self.solver.tolerance, self.solver.max_iterations)
        state, forces = self._second_half(time, step, midpoint, solution)
        return state, forces, solution.converged

    @abc.abstractmethod
    def _first_half(
        self, time: Real, step: Real, state: Array, forces: Array
    ) -> tuple[_Midpoint, ContactProblem]:
        """Drift to the middle of the step from `time`, and pose the contact problem there.

        Newton's law of impact enters through its offsets: that of a gap includes the restitution
        times the speed at which the gap was opening before the step.
        """

    @abc.abstractmethod
    def _second_half(
        self, time: Real, step: Real, midpoint: _Midpoint, solution: ContactSolution
    ) -> tuple[Array, Array]:
        """Apply the impulses, and drift to the end of the step. Return its state and forces."""
