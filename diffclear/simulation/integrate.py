"""One call of diffrax, and the rule that lets any JAX transformation differentiate it."""

from functools import partial
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from .. import _keys
from .._fields import Real
from ..dynamics.assembly import assemble
from ..dynamics.system import State, System
from ..mechanism.mechanism import Mechanism
from .compilation import on_cpu
from .corrections import CorrectedSolver
from .equations import Equations
from .solver import Solver
from .status import Outcome, Status
from .stepping import LandingController

States = Float[Array, "times state"]
_Inputs = tuple[Mechanism, Real]

_NEVER = 1e300
"""diffrax runs from zero until the controller stops it: traced ends would cost 1,600 operations."""


class Restart(NamedTuple):
    """A state to begin from, and the most steps to spend on it, since it may be a wild guess."""

    state: State
    budget: Real


def integrate(
    mechanism: Mechanism,
    times: Float[Array, " times"],
    start: Real,
    stop: Real,
    solver: Solver,
    restart: Restart | None = None,
) -> tuple[States, Status]:
    """The states at `times`, from the mechanism's initial state at `start`, or from `restart`.

    Where the solve failed, or had ended because it was past `stop`, the states are infinite.
    A restart can be differentiated only in the mode that `solver` names.
    """
    solver, stop = jax.lax.stop_gradient((solver, stop))
    if restart is None and solver.gradients == "forward":
        states, summary = _solve_for_any_mode((mechanism, start), times, stop, solver)
    else:
        states, summary = _solve((mechanism, start), times, stop, solver, restart)
    code, steps, joint = summary[1:].astype(int)
    return states, Status(code, summary[0], steps, joint, tuple(mechanism.joints))


def _solve(
    inputs: _Inputs, times: Any, stop: Real, solver: Solver, restart: Restart | None = None
) -> tuple[States, Float[Array, "4"]]:
    mechanism, start = inputs
    ordered = jnp.all(jnp.diff(times, prepend=start) >= 0) & jnp.isfinite(times[-1] - start)
    valid = _keys.is_valid(mechanism) & _keys.is_valid(solver)
    start = jnp.where(ordered, start, 0.0)
    system = System(mechanism)
    initial, open_loop = assemble(system, start) if restart is None else (restart.state, -1)
    # diffrax would raise on bad times. An empty solve leaves it to the status to report them.
    runnable = ordered & valid & (open_loop < 0)
    times = jnp.where(runnable, times, start)
    latest = jax.lax.stop_gradient(jnp.maximum(jnp.abs(start), jnp.abs(times[-1])))

    forward = solver.gradients == "forward"
    looped = forward and on_cpu() and solver.is_explicit(system.has_deflections)
    equations = Equations(system, start, initial, looped=looped)
    method = solver.stepper(system.has_deflections)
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
            budget=jnp.inf if restart is None else restart.budget,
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
        (Outcome.OPEN_LOOP, open_loop >= 0),
        (Outcome.INVALID_VALUE, ~valid),
        (Outcome.INVALID_TIMES, ~ordered),
    ):
        code = jnp.where(happened, outcome.value, code)
    names = list(mechanism.joints)
    suspects = np.array([0, *map(names.index, (*system.loops, *system.jammable))])
    joint = jnp.asarray(suspects)[
        1 + jnp.where(open_loop >= 0, open_loop, len(system.loops) + memory.jammed)
    ]
    summary = jnp.array(
        [start + memory.time, code, solution.stats["num_steps"], joint], dtype=float
    )
    return jnp.where(runnable, solution.ys, jnp.inf), jax.lax.stop_gradient(summary)


@jax.custom_jvp
def _solve_for_any_mode(inputs: _Inputs, times: Any, stop: Real, solver: Solver) -> Any:
    return _solve(inputs, times, stop, solver)


@partial(_solve_for_any_mode.defjvp, symbolic_zeros=True)
def _through_the_jacobian(primals: Any, tangents: Any) -> Any:
    """Find the Jacobian for the inputs that vary, and apply it.

    A loop of unknown length can be differentiated only forwards, but a product with a stored
    matrix can be transposed. So the same solve serves `jacfwd` and `grad`.
    """
    (inputs, times, stop, solver), (input_tangents, delays, _, _) = primals, tangents
    leaves, structure = jax.tree.flatten(inputs)
    changes = dict(enumerate(jax.tree.leaves(input_tangents)))
    changes = {i: change for i, change in changes.items() if not isinstance(change, SymbolicZero)}
    point, unravel = ravel_pytree({index: leaves[index] for index in changes})

    def solve(point: Array) -> Any:
        moved = unravel(point)
        inputs = structure.unflatten(moved.get(i, leaf) for i, leaf in enumerate(leaves))
        result = _solve(inputs, times, stop, solver)
        return result[0], result

    if changes:
        jacobian, (states, summary) = jax.jacfwd(solve, has_aux=True)(point)
        tangent = jacobian @ ravel_pytree(changes)[0]
    else:
        states, summary = _solve(inputs, times, stop, solver)
        tangent = jnp.zeros_like(states)
    if not isinstance(delays, SymbolicZero):
        # A sample that is taken later moves along the trajectory, which needs no solve.
        rates = jax.vmap(System(inputs[0]).rate)(times, states)
        tangent += jnp.where(jnp.isfinite(rates), rates, 0.0) * delays[:, None]
    return (states, summary), (tangent, jnp.zeros_like(summary))
