"""A solve's arguments as one pytree, and the ways in which the rules for derivatives run it."""

import dataclasses
from collections.abc import Callable
from typing import Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .._fields import Real
from .._jax.closures import OpenTrace
from .._jax.references import holds_own_code
from .._jax.tangents import DIRECTIONS
from ..dynamics.system import System
from ..mechanism.mechanism import Mechanism
from .corners import CornerWatcher
from .loop import Tape
from .solve import RawSolution, Solve, States
from .solver import Solver

_Result = TypeVar("_Result")


class _Traces(dict[Callable, OpenTrace]):
    """The trace of each task. As a pytree's static data, it is equal only to itself."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__  # pyright: ignore[reportAssignmentType]


class Inputs(eqx.Module):
    """All that the states can be differentiated by, apart from the sample times."""

    mechanism: Mechanism
    start: Real
    captured: tuple[Array, ...] = ()
    """The traced values that the user's code closes over."""


class Problem(eqx.Module):
    """A mechanism to be solved from its start to the last of `times`, or until past `stop`."""

    inputs: Inputs
    times: Array
    stop: Real
    solver: Solver
    traces: _Traces | None = eqx.field(default=None, static=True)

    def with_inputs(self, inputs: Inputs) -> Self:
        return dataclasses.replace(self, inputs=inputs)

    def do(self, task: Callable[..., _Result], *arguments: PyTree) -> _Result:
        """Carry out one of the tasks below, through its trace if it has one."""
        if self.traces is None or task not in self.traces:
            return task(self, *arguments)
        bare = Inputs(self.inputs.mechanism, self.inputs.start)
        problem = dataclasses.replace(self, inputs=bare, traces=None)
        return self.traces[task](self.inputs.captured, problem, *arguments)

    def with_closures_hoisted(self) -> Self:
        """Return a copy whose inputs include the traced values that its mechanism closes over."""
        if not holds_own_code(self.inputs.mechanism):
            return self
        captured: list[Array] = []
        traces = _Traces()

        def trace(task: Callable, *example: PyTree, pushed: bool = False) -> PyTree:
            axes = [(DIRECTIONS, 1)] if pushed else []
            traces[task] = OpenTrace(task, (self, *example), captured, axes)
            return traces[task].shapes

        is_smooth = not self.solver.is_rigid
        states = trace(run).states
        if is_smooth:
            trace(rates, states)
        # Without captured values, the other tasks can wait to be traced until they are needed.
        if captured:
            trace(run_pushed, pushed=True)
            if is_smooth:
                tape = trace(run_taped, pushed=True).tape
                trace(replay, tape)
            trace(meets_corner, pushed=True)
        inputs = dataclasses.replace(self.inputs, captured=tuple(captured))
        return dataclasses.replace(self, inputs=inputs, traces=traces)

    def solve(self, *, reversible: bool = False) -> Solve:
        inputs = self.inputs
        return Solve(
            inputs.mechanism,
            inputs.start,
            self.times,
            self.stop,
            self.solver,
            reversible=reversible,
        )


def run(problem: Problem) -> RawSolution:
    """Solve for the motion alone."""
    return problem.solve().run()


def run_pushed(problem: Problem) -> RawSolution:
    """Solve under `push_forward`, where the steps must also suit the derivatives.

    The code is that of `run`, but the trace differs, so it is a task of its own.
    """
    return problem.solve().run()


def run_taped(problem: Problem) -> RawSolution:
    """Solve under `push_forward`, and record the steps."""
    return problem.solve().run(taped=True)


def replay(problem: Problem, tape: Tape | None) -> States:
    """Return zeros that stand for the states of a taped run, and have their gradient."""
    return problem.solve(reversible=True).replay(tape)


def rates(problem: Problem, states: States) -> States:
    """Return the rate of the states at the sample times, or zero where the solve failed."""
    found = jax.vmap(System(problem.inputs.mechanism).rate)(problem.times, states)
    return jnp.where(jnp.isfinite(found), found, 0.0)


def meets_corner(problem: Problem) -> Array:
    """Return, under `push_forward`, whether the motion crosses a corner whose time varies."""
    solver = problem.solver
    inputs = problem.inputs
    system = System(inputs.mechanism, rigid=solver.is_rigid)
    if system.is_prescribed:
        return jnp.array(False)
    if solver.is_rigid and system.layout.blank.speeds:
        return jnp.array(True)  # Rigid contact and dry friction have no smooth part to look at.
    if solver.is_rigid:
        problem = dataclasses.replace(problem, solver=dataclasses.replace(solver, method="auto"))
        system = System(inputs.mechanism)
    watcher = CornerWatcher(system, problem.times[-1] - inputs.start)
    return problem.solve().run(watcher).seen > 0
