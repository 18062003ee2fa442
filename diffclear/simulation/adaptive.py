"""A solve in adaptive steps, with an explicit method or a stiff one."""

import math
from collections.abc import Callable
from typing import Protocol, TypeVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from .._fields import Real
from .._jax.tangents import is_pushing_forward
from ..dynamics.contact_forces import Gap
from ..dynamics.system import State, System
from .corrections import with_closed_loops, with_impact_speeds, with_jams, with_saltation
from .crossings import Defect, Passage, missed_error, saltation
from .diffrax_steps import DiffraxSteps
from .driver import take_adaptive_steps
from .equations import Equations
from .loop import LoopResult, Tape
from .method import Method, StepInterpolant, ode_term
from .reversing import replay
from .rodas import Rodas4
from .runge_kutta import RungeKutta, is_explicit_tableau
from .solver import Solver
from .status import Outcome, Termination, overruled
from .step import LoopState, StepResult
from .step_error import StepError
from .stepping import ControllerState, LandingController, choose

_Seen = TypeVar("_Seen")


class Watcher(Protocol[_Seen]):
    """An observer of every step, which can so summarise the motion between the samples.

    What it has seen is a pytree of arrays, which the loop carries from step to step.
    """

    def begin(self, time: Real, state: State, /) -> _Seen:
        """Return what has been seen at the start."""
        ...

    def see(
        self, seen: _Seen, t0: Real, t1: Real, path: Callable[[Real], State], kept: Array, /
    ) -> _Seen:
        """Update `seen` for a step along `path`. A step that is not `kept` must not count."""
        ...


def diffrax_solver(solver: Solver) -> diffrax.AbstractSolver:
    """Return the diffrax solver that takes the steps. For any other method this is Tsit5."""
    if isinstance(solver.method, str):
        return diffrax.Dopri8() if solver.method == "dopri8" else diffrax.Tsit5()
    return solver.method


def _method(
    equations: Equations, solver: Solver, *, is_differentiated: bool, reversible: bool
) -> Method:
    """Choose the method that takes the steps."""
    if equations.stiff:
        return Rodas4(equations.rate, equations.jacobian)
    chosen = diffrax_solver(solver)
    if is_explicit_tableau(chosen):
        return RungeKutta(equations.rate, chosen, reversible)
    return DiffraxSteps(equations.rate, chosen, solver.tolerance, is_differentiated, reversible)


def _filter_step(equations: Equations, solver: Solver) -> Real:
    """Return the longest step that follows a sensor's filter, in the filter's time constants."""
    accuracy = solver.tolerance / 1e-7
    order = diffrax_solver(solver).order(ode_term(equations.rate))
    if order is not None and order >= 4:
        return jnp.minimum(1.5 * accuracy**0.2, 2.5)
    # The first term of the exponential's series that the method lacks is held to the same size.
    order = order or 1
    return jnp.minimum((0.01 * math.factorial(order + 1) * accuracy) ** (1 / order), 1.0)


def shortest_step(start: Real, times: Array) -> Real:
    """Return the shortest step (s) that may be taken, which is a few roundings of the time."""
    latest = jnp.maximum(jnp.abs(start), jnp.abs(times[-1]))
    return jax.lax.stop_gradient(16 * np.finfo(float).eps * latest + 1e-100)


class AdaptiveSolve:
    """An adaptive integration, set up from its method, error norm and step-size controller.

    It goes from the state `initial` at `start` to the last of `times`, or until it is past `stop`.
    A `reversible` solve is for `replay`, and any other for `run`. A `taped` one records its steps.
    """

    def __init__(
        self,
        system: System,
        initial: State,
        times: Array,
        start: Real,
        stop: Real,
        solver: Solver,
        *,
        reversible: bool = False,
        taped: bool = False,
    ) -> None:
        is_differentiated = reversible or is_pushing_forward()
        equations = Equations(system, start, solver, is_differentiated=is_differentiated)
        self._equations = equations
        self._times = times
        self._start = start
        self._stop = stop
        self._solver = solver
        # The steps move with one contact's jump, so a lone contact needs no correction.
        self._needs_saltation = is_differentiated and any(system.jumps) and system.gap_count > 1
        switches = equations.switches
        self._times_jumps = is_differentiated and switches is not None and any(switches.jumps)
        """Whether the derivatives must include the times of the jumps in the user's code."""
        self._method = _method(
            equations, solver, is_differentiated=is_differentiated, reversible=reversible
        )
        max_step = _filter_step(equations, solver) / system.fastest_filter()
        min_step = shortest_step(start, times)
        if solver.max_step is not None:
            max_step = jnp.minimum(max_step, solver.max_step)
        limits = max_step, min_step, jnp.minimum(stop, times[-1]) - start
        self._controller = LandingController(
            system.jumps, equations.next_break, *jax.lax.stop_gradient(limits)
        )
        self._error = StepError(equations, solver.tolerance, min_step, self._controller.end, taped)
        self._taped = taped
        control = self._controller.begin()
        method_state = self._method.begin(initial)
        gaps = equations.gaps(control.start, initial)
        sizes = self._error.begin(initial)
        beginning = jax.lax.stop_gradient((start, initial))
        outcomes = None if switches is None else switches.outcomes(*beginning)
        self._first = LoopState(control, initial, gaps, method_state, sizes, outcomes)

    def run(self, budget: Real, watcher: Watcher | None) -> tuple[LoopResult, Termination]:
        """Take the steps, but no more than `budget`, and show each to the watcher."""
        start = self._start
        times = self._times

        def see(seen: PyTree[Array], result: StepResult) -> PyTree[Array]:
            if watcher is None:
                return None
            # The steps count time from the start, and a watcher takes the absolute time.
            step = result.interpolant
            t0 = start + step.start
            t1 = start + step.end
            return watcher.see(seen, t0, t1, lambda time: step.at(time - start), result.kept)

        seen = None if watcher is None else watcher.begin(start, self._first.state)
        last = take_adaptive_steps(
            self._step,
            self._first,
            times - start,
            budget,
            self._solver.max_steps,
            see=see,
            seen=seen,
            taped=self._taped,
            lanes=not isinstance(self._method, DiffraxSteps),
        )
        missing = ~jnp.all(jnp.isfinite(last.samples), axis=1) & (times < self._stop)
        return last, _termination(last.point.control, start, jnp.any(missing))

    def replay(self, tape: Tape) -> Array:
        """Return zeros that stand for the samples of a taped `run`, and have their gradient."""
        return replay(self._step, self._first, self._times - self._start, tape)

    def _step(self, point: LoopState, known_error: Array | None = None) -> StepResult:
        """Try one step, correct its end, and choose the next. A replay gives the `known_error`."""
        equations = self._equations
        controller = self._controller
        control = point.control
        y0 = point.state
        t0 = control.start
        t1 = control.end
        if known_error is not None:
            # A step that will be refused might overflow, which would spread to the gradient.
            t1 = jnp.where(known_error < 1, t1, t0 + controller.min_step)
        y1, y_error, dense, method_state = self._method.step(
            t0, t1, y0, point.method_state, self._has_jumped(control)
        )
        step = StepInterpolant(dense, t0, t1)
        y1, outcomes, missed = self._past_switches(
            point, step, y1, is_replay=known_error is not None
        )
        y1, y_error, gaps = self._corrected(point, step, y1, y_error)

        sizes = point.sizes
        if known_error is None:
            assert sizes is not None
            error, sizes = self._error.estimate(sizes, t1 - t0, y0, y1, y_error, missed)
            error, jammed = with_jams(equations, control, error, y1 - y0, y_error)
        else:
            error = known_error
            jammed = control.jammed
        # A sampled controller jumps here, and not in the rate, where a refused step would count.
        if equations.system.periods:
            y1 = equations.sampled(*jax.lax.stop_gradient((t0, t1)), y1, controller.min_step)

        control = controller.adapt(control, point.gaps, gaps, error, jammed, self._method.order)
        # A refused step changes nothing but the controller.
        if_kept = (y1, gaps, method_state, sizes, outcomes)
        if_refused = (y0, point.gaps, point.method_state, point.sizes, point.outcomes)
        carried = choose(error < 1, if_kept, if_refused)
        return StepResult(LoopState(control, *carried), step, error)

    def _has_jumped(self, control: ControllerState) -> Array | bool:
        """Return whether the last stage of one step cannot serve as the first of the next.

        That is so after a load's jump, and always where the tangents are corrected between steps.
        """
        if self._needs_saltation or self._times_jumps:
            return True
        return control.jumped if self._equations.system.has_breaks else False

    def _past_switches(
        self, point: LoopState, step: StepInterpolant, y1: State, *, is_replay: bool
    ) -> tuple[State, Array | None, Defect | None]:
        """Follow a step through the switches in the user's code, if there are any.

        Returns:
            Its end with the jumps' derivatives, the outcomes there, and the error that it missed.
        """
        switches = self._equations.switches
        if switches is None:
            return y1, None, None
        assert point.outcomes is not None
        passage = Passage(switches, step, self._start, point.outcomes)
        outcomes = passage.outcomes(1.0)
        missed = None if is_replay else missed_error(passage, self._equations.rate)
        if self._times_jumps:
            y1 += saltation(passage, point.state, y1)
        return y1, outcomes, missed

    def _corrected(
        self, point: LoopState, step: StepInterpolant, y1: State, y_error: State
    ) -> tuple[State, State, Gap]:
        """Return a step's end, error and gaps, with its loops closed and its states latched."""
        equations = self._equations
        if self._needs_saltation:
            y1, y_error = with_saltation(equations, step.end, point.gaps, point.state, y1, y_error)
        most_open = 1e-6 + 1e3 * self._solver.tolerance
        y1, y_error = with_closed_loops(equations, step.end, y1, y_error, most_open)
        if equations.system.latching:
            y1 = equations.with_latches(step.end, y1)
        gaps = equations.gaps(step.end, y1)
        y1 = with_impact_speeds(equations, step.start, step.end, point.gaps, gaps, y1)
        return y1, y_error, gaps


def _termination(control: ControllerState, start: Real, missing: Array) -> Termination:
    """Work out why the steps ended. Where several reasons hold, the last one listed counts."""
    code = jnp.asarray(Outcome.OK.value)
    reasons = [
        (Outcome.NOT_FINITE, missing),
        (Outcome.TOO_MANY_STEPS, ~control.arrived),
        (Outcome.STEP_TOO_SMALL, control.stalled),
        (Outcome.NOT_FINITE, control.stalled & ~control.finite),
        (Outcome.JAMMED, control.stalled & (control.jammed >= 0)),
    ]
    code = overruled(code, reasons)
    return Termination(code, control.start + start, control.steps, control.jammed)
