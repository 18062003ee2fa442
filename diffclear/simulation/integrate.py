"""One call of diffrax, and the rule that lets any JAX transformation differentiate it."""

from functools import partial
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from .. import _keys
from .._fields import Real
from ..dynamics.system import System
from ..mechanism.mechanism import Mechanism
from .compilation import on_cpu, with_looped_tangents
from .latch import LatchingSolver
from .solver import METHODS, Solver
from .status import Outcome, Status
from .stepping import LandingController

States = Float[Array, "times state"]
_Inputs = tuple[Mechanism, Float[Array, " times"], Real]

_NEVER = 1e300
"""diffrax runs from zero until the controller stops it: traced ends would cost 1,600 operations."""


def integrate(
    mechanism: Mechanism, times: Float[Array, " times"], start: Real, stop: Real, solver: Solver
) -> tuple[States, Status]:
    """The states at `times`, from the initial state at `start`.

    Where the solve failed, or had ended because it was past `stop`, the states are infinite.
    """
    solver, stop = jax.lax.stop_gradient((solver, stop))
    solve = _solve if solver.gradients == "reverse" else _solve_in_forward_mode
    states, (code, time, steps) = solve((mechanism, times, start), stop, solver)
    return states, Status(code.astype(int), time, steps.astype(int))


def _solve(inputs: _Inputs, stop: Real, solver: Solver) -> tuple[States, Float[Array, "3"]]:
    mechanism, times, start = inputs
    ordered = jnp.all(jnp.diff(times, prepend=start) >= 0) & jnp.isfinite(times[-1] - start)
    valid = _keys.is_valid(mechanism) & _keys.is_valid(solver)
    # diffrax would raise on bad times. An empty solve leaves it to the status to report them.
    start = jnp.where(ordered, start, 0.0)
    times = jnp.where(ordered & valid, times, start)
    latest = jax.lax.stop_gradient(jnp.maximum(jnp.abs(start), jnp.abs(times[-1])))

    system = System(mechanism)
    initial, forward = system.initial_state(), solver.gradients == "forward"
    # Either way the dynamics are traced once, however often diffrax asks for them.
    if forward and on_cpu():
        rate = with_looped_tangents(system.rate, start, initial)
    else:
        rate = jax.jit(system.rate)
    method = METHODS[solver.method](scan_kind="lax" if forward else None)
    solution: Any = diffrax.diffeqsolve(
        diffrax.ODETerm(lambda time, state, _: rate(start + time, state)),
        LatchingSolver(method, system) if system.gap_count else method,
        t0=0.0,
        t1=_NEVER,
        dt0=None,
        y0=initial,
        saveat=diffrax.SaveAt(ts=times - start, controller_state=True),
        stepsize_controller=LandingController(
            system=system,
            rtol=solver.tolerance,
            atol=solver.tolerance,
            max_step=jnp.inf if solver.max_step is None else solver.max_step,
            min_step=16 * np.finfo(float).eps * latest + 1e-100,
            origin=start,
            end=jax.lax.stop_gradient(jnp.minimum(stop, times[-1]) - start),
        ),
        adjoint=diffrax.ForwardMode() if forward else diffrax.RecursiveCheckpointAdjoint(),
        max_steps=solver.max_steps,
        throw=False,
    )
    memory, stalled = solution.controller_state, solution.result == diffrax.RESULTS.dt_min_reached
    code = jnp.asarray(Outcome.OK.value)
    for outcome, happened in (
        (Outcome.TOO_MANY_STEPS, solution.result == diffrax.RESULTS.max_steps_reached),
        (Outcome.STEP_TOO_SMALL, stalled),
        (Outcome.NOT_FINITE, stalled & ~memory.finite),
        (Outcome.INVALID_VALUE, ~valid),
        (Outcome.INVALID_TIMES, ~ordered),
    ):
        code = jnp.where(happened, outcome.value, code)
    summary = jnp.array([code, start + memory.time, solution.stats["num_steps"]], dtype=float)
    return jnp.where(ordered & valid, solution.ys, jnp.inf), jax.lax.stop_gradient(summary)


_solve_in_forward_mode = jax.custom_jvp(_solve)


@partial(_solve_in_forward_mode.defjvp, symbolic_zeros=True)
def _through_the_jacobian(primals: Any, tangents: Any) -> Any:
    """Find the Jacobian for the inputs that vary, and apply it.

    A loop of unknown length can be differentiated only forwards, but a product with a stored
    matrix can be transposed. So the same solve serves `jacfwd` and `grad`.
    """
    (inputs, stop, solver), (input_tangents, _, _) = primals, tangents
    leaves, structure = jax.tree.flatten(inputs)
    changes = dict(enumerate(jax.tree.leaves(input_tangents)))
    changes = {i: change for i, change in changes.items() if not isinstance(change, SymbolicZero)}
    point, unravel = ravel_pytree({index: leaves[index] for index in changes})

    def solve(point: Array) -> Any:
        moved = unravel(point)
        inputs = structure.unflatten(moved.get(i, leaf) for i, leaf in enumerate(leaves))
        result = _solve(inputs, stop, solver)
        return result[0], result

    jacobian, (states, summary) = jax.jacfwd(solve, has_aux=True)(point)
    return (states, summary), (jacobian @ ravel_pytree(changes)[0], jnp.zeros_like(summary))
