"""A solve in adaptive steps, with one of diffrax's methods or our own."""

from collections.abc import Callable
from typing import Any, Protocol

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State, System
from .corrections import corrected
from .equations import Equations
from .interpolation import Piece
from .loop import Point, Step, march
from .reversing import march_reversibly
from .rodas import Rodas4
from .solver import Solver
from .status import Ending, Outcome
from .stepping import Course, LandingController, choose


class Watcher(Protocol):
    """Something that sees every accepted step, and so all that happens between the samples."""

    def begin(self, time: Real, state: State) -> Any: ...

    def see(self, seen: Any, t0: Real, t1: Real, path: Callable[[Real], State], kept: Array) -> Any:
        """What is `seen` after a step along `path`. One that is not `kept` must not count."""


def _method(equations: Equations, solver: Solver) -> Any:
    if equations.stiff:
        return Rodas4(equations.slopes)
    explicit = diffrax.Dopri8 if solver.method == "dopri8" else diffrax.Tsit5
    return explicit(scan_kind="lax" if solver.gradients == "forward" else None)


def _controller(equations: Equations, solver: Solver, latest: Real, end: Real) -> LandingController:
    # A filter is accurate, and stable, in steps of about its own time constant.
    per_step = jnp.minimum(1.5 * (solver.tolerance / 1e-7) ** 0.2, 2.5)
    max_step = per_step / equations.system.fastest_filter()
    if solver.max_step is not None:
        max_step = jnp.minimum(max_step, solver.max_step)
    limits = max_step, 16 * np.finfo(float).eps * latest + 1e-100, end
    return LandingController(equations, solver.tolerance, *jax.lax.stop_gradient(limits))


def solve_adaptively(
    system: System,
    initial: State,
    times: Array,
    start: Real,
    stop: Real,
    solver: Solver,
    budget: Real,
    watcher: Watcher | None,
) -> tuple[Array, Ending, Any]:
    """The states at `times`, how the solve ended, and what the watcher saw."""
    equations, elapsed = Equations(system, start, solver), times - start
    method = _method(equations, solver)
    term = diffrax.ODETerm(lambda time, state, _: equations.rate(time, state))
    latest = jnp.maximum(jnp.abs(start), jnp.abs(times[-1]))
    controller = _controller(equations, solver, latest, jnp.minimum(stop, times[-1]) - start)

    def step(point: Point, foretold: Array | None = None) -> Step:
        course, y0 = point.course, point.state
        t0, t1, jumped = course.start, course.end, system.has_breaks and course.jumped
        if foretold is not None:
            # A step that will be refused might overflow, which would spread to the gradient.
            t1 = jnp.where(foretold < 1, t1, t0 + controller.min_step)
        y1, y_error, dense, method_state, _ = method.step(
            term, t0, t1, y0, None, point.method_state, jumped
        )
        y1, y_error = corrected(equations, t0, t1, y0, y1, y_error, 1e-6 + 1e3 * solver.tolerance)
        error, jammed = controller.weigh(course, y0, y1, y_error)
        if foretold is not None:
            error = jnp.where(foretold < 0, error, foretold)
        course = controller.after(course, y0, y1, error, jammed, method.error_order(term))
        states = choose(error < 1, (y1, method_state), (y0, point.method_state))
        return Step(Point(course, *states), Piece(method.interpolation_cls, dense, t0, t1), error)

    def see(seen: Any, taken: Step) -> Any:
        t0, t1 = start + taken.piece.start, start + taken.piece.end
        return watcher and watcher.see(
            seen, t0, t1, lambda time: taken.piece.at(time - start), taken.kept
        )

    course = controller.begin()
    first = Point(course, initial, method.init(term, course.start, course.end, initial, None))
    limits = elapsed, budget, solver.max_steps
    if solver.gradients == "reverse" and watcher is None:
        last = march_reversibly(step, first, *limits)
    else:
        last = march(step, first, *limits, see=see, seen=watcher and watcher.begin(start, initial))
    missing = ~jnp.all(jnp.isfinite(last.samples), axis=1) & (times < stop)
    return last.samples, _ending(last.point.course, start, jnp.any(missing)), last.seen


def _ending(course: Course, start: Real, missing: Array) -> Ending:
    code = jnp.asarray(Outcome.OK.value)
    for outcome, happened in (
        (Outcome.NOT_FINITE, missing),
        (Outcome.TOO_MANY_STEPS, ~course.arrived),
        (Outcome.STEP_TOO_SMALL, course.stalled),
        (Outcome.NOT_FINITE, course.stalled & ~course.finite),
        (Outcome.JAMMED, course.stalled & (course.jammed >= 0)),
    ):
        code = jnp.where(happened, outcome.value, code)
    return Ending(code, start + course.start, course.steps, course.jammed)
