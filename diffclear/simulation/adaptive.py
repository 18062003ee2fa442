"""One call of diffrax."""

from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State, System
from .corrections import CorrectedSolver
from .equations import Equations
from .rodas import Rodas4
from .solver import Solver
from .status import Ending, Outcome
from .stepping import LandingController

_NEVER = 1e300
"""diffrax runs from zero until the controller stops it: traced ends would cost 1,600 operations."""


def solve_adaptively(
    system: System,
    initial: State,
    times: Array,
    start: Real,
    stop: Real,
    solver: Solver,
    budget: Real,
) -> tuple[Array, Ending]:
    latest = jax.lax.stop_gradient(jnp.maximum(jnp.abs(start), jnp.abs(times[-1])))
    forward = solver.gradients == "forward"
    equations = Equations(system, start, initial, solver)
    explicit = diffrax.Dopri8 if solver.method == "dopri8" else diffrax.Tsit5
    method = (
        Rodas4(equations.slopes)
        if equations.stiff
        else explicit(scan_kind="lax" if forward else None)
    )
    # A filter is accurate, and stable, in steps of about its own time constant.
    per_step = jnp.minimum(1.5 * (solver.tolerance / 1e-7) ** 0.2, 2.5)
    max_step = jax.lax.stop_gradient(per_step / system.fastest_filter())
    solution: Any = diffrax.diffeqsolve(
        diffrax.ODETerm(lambda time, state, _: equations.rate(time, state)),
        CorrectedSolver(method, equations, most_open=1e-6 + 1e3 * solver.tolerance),
        t0=0.0,
        t1=_NEVER,
        dt0=None,
        y0=initial,
        saveat=diffrax.SaveAt(ts=times - start, controller_state=True),
        stepsize_controller=LandingController(
            equations=equations,
            rtol=solver.tolerance,
            atol=solver.tolerance,
            max_step=max_step
            if solver.max_step is None
            else jnp.minimum(max_step, solver.max_step),
            min_step=16 * np.finfo(float).eps * latest + 1e-100,
            budget=budget,
            end=jax.lax.stop_gradient(jnp.minimum(stop, times[-1]) - start),
        ),
        adjoint=diffrax.ForwardMode() if forward else diffrax.RecursiveCheckpointAdjoint(),
        max_steps=solver.max_steps,
        throw=False,
    )
    memory, stalled = solution.controller_state, solution.result == diffrax.RESULTS.dt_min_reached
    code = jnp.asarray(Outcome.OK.value)
    missing = ~jnp.all(jnp.isfinite(solution.ys), axis=1) & (times < stop)
    for outcome, happened in (
        (Outcome.NOT_FINITE, jnp.any(missing)),
        (Outcome.TOO_MANY_STEPS, solution.result == diffrax.RESULTS.max_steps_reached),
        (Outcome.STEP_TOO_SMALL, stalled),
        (Outcome.NOT_FINITE, stalled & ~memory.finite),
        (Outcome.JAMMED, stalled & (memory.jammed >= 0)),
    ):
        code = jnp.where(happened, outcome.value, code)
    return solution.ys, Ending(
        code, start + memory.time, solution.stats["num_steps"], memory.jammed
    )
