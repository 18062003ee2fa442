"""The loop that takes adaptive steps with one of diffrax's methods.

`diffeqsolve` checks its sample times by calling back into Python. That keeps a solve out of the
compilation cache and ties it to the host, so the steps are taken here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import diffrax
import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State, System
from .corrections import corrected
from .equations import Equations
from .interpolation import state_at
from .rodas import Rodas4
from .solver import Solver
from .status import Ending, Outcome
from .stepping import Course, LandingController, choose


class Watcher(Protocol):
    """Something that sees every accepted step, and so all that happens between the samples."""

    def begin(self, time: Real, state: State) -> Any: ...

    def see(self, seen: Any, t0: Real, t1: Real, path: Callable[[Real], State], kept: Array) -> Any:
        """What is `seen` after a step along `path`. One that is not `kept` must not count."""


class _Loop(NamedTuple):
    course: Course
    state: State
    method_state: Any
    saved: Array
    """How many of the `samples` are filled in."""
    samples: Any
    seen: Any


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
    kind: Any = "lax" if solver.gradients == "forward" else "checkpointed"

    def advance(loop: _Loop) -> _Loop:
        t0, t1, y0 = loop.course.start, loop.course.end, loop.state
        jumped = system.has_breaks and loop.course.jumped
        y1, error, dense, method_state, _ = method.step(
            term, t0, t1, y0, None, loop.method_state, jumped
        )
        y1, error = corrected(equations, t0, t1, y0, y1, error, 1e-6 + 1e3 * solver.tolerance)
        kept, course = controller.judge(loop.course, y0, y1, error, method.error_order(term))
        path = partial(state_at, method.interpolation_cls, dense, t0, t1)
        saved, samples = eqxi.while_loop(
            lambda own: kept & (own[0] < len(times)) & (elapsed[own[0]] <= t1),
            lambda own: (own[0] + 1, own[1].at[own[0]].set(path(elapsed[own[0]]))),
            (loop.saved, loop.samples),
            max_steps=len(times),
            buffers=lambda own: own[1],
            kind=kind,
            checkpoints=None if kind == "lax" else len(times),
        )
        seen = watcher and watcher.see(
            loop.seen, start + t0, start + t1, lambda time: path(time - start), kept
        )
        state, method_state = choose(kept, (y1, method_state), (y0, loop.method_state))
        return _Loop(course, state, method_state, saved, samples, seen)

    course = controller.begin()
    loop = _Loop(
        course,
        initial,
        method.init(term, course.start, course.end, initial, None),
        jnp.array(0),
        jnp.full((len(times), len(initial)), jnp.inf),
        watcher and watcher.begin(start, initial),
    )
    loop = eqxi.while_loop(
        lambda loop: ~(loop.course.arrived | loop.course.stalled | (loop.course.steps > budget)),
        advance,
        loop,
        max_steps=solver.max_steps,
        buffers=lambda loop: loop.samples,
        kind=kind,
    )
    missing = ~jnp.all(jnp.isfinite(loop.samples), axis=1) & (times < stop)
    return loop.samples, _ending(loop.course, start, jnp.any(missing)), loop.seen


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
