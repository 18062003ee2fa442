"""One solve, and the rule that lets any JAX transformation differentiate it."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from .. import _keys
from .._errors import InputError
from .._fields import Real
from ..dynamics.assembly import Assembly, assemble
from ..dynamics.conflicts import descriptions, find_conflict
from ..dynamics.system import State, System
from ..mechanism.mechanism import Mechanism
from .adaptive import Watcher, solve_adaptively
from .rigid.mechanisms import Stepper
from .solver import Solver
from .status import Outcome, Status

States = Float[Array, "times state"]
_Inputs = tuple[Mechanism, Real]


class Restart(NamedTuple):
    """A state to begin from, and the most steps to spend on it, since it may be a wild guess."""

    state: State
    budget: Real


class Solved(NamedTuple):
    states: States
    status: Status
    seen: Any
    """By the watcher, if there was one."""


def integrate(
    mechanism: Mechanism,
    times: Float[Array, " times"],
    start: Real,
    stop: Real,
    solver: Solver,
    restart: Restart | None = None,
    watcher: Watcher | None = None,
) -> Solved:
    """The states at `times`, from the mechanism's initial state at `start`, or from `restart`.

    Where the solve failed, or had ended because it was past `stop`, the states are infinite.
    With a restart, it can be differentiated only in the mode that `solver` names, and with a
    watcher only forwards.
    """
    solver, stop = jax.lax.stop_gradient((solver, stop))
    if restart is None and watcher is None and solver.gradients == "forward":
        states, summary, seen = _solve_for_any_mode((mechanism, start), times, stop, solver)
    else:
        states, summary, seen = _solve((mechanism, start), times, stop, solver, restart, watcher)
    code, steps, part = summary[1:].astype(int)
    return Solved(states, Status(code, summary[0], steps, part, _parts(mechanism)), seen)


def _parts(mechanism: Mechanism) -> tuple[str, ...]:
    """What a status can name."""
    return (*mechanism.joints, *mechanism.interfaces(), *descriptions(mechanism))


def _solve(
    inputs: _Inputs,
    times: Any,
    stop: Real,
    solver: Solver,
    restart: Restart | None = None,
    watcher: Watcher | None = None,
) -> tuple[States, Float[Array, "4"], Any]:
    mechanism, start = inputs
    ordered = jnp.all(jnp.diff(times, prepend=start) >= 0) & jnp.isfinite(times[-1] - start)
    start = jnp.where(ordered, start, 0.0)
    system = System(mechanism, rigid=solver.is_rigid)
    valid = _keys.is_valid(system.mechanism) & _keys.is_valid(solver)
    assembly = assemble(system, start) if restart is None else Assembly.closed(restart.state)
    initial, open_loop = assembly.state, assembly.open_loop
    # Soft contacts may start deep, so there this only explains a failure.
    buried = system.buried(start, initial)
    runnable = ordered & valid & (open_loop < 0) & ((buried < 0) | (not solver.is_rigid))
    times = jnp.where(runnable, times, start)
    if solver.is_rigid:
        marched = Stepper(system, solver).run(initial, times, start)
        states, ending, seen = marched.states, marched.ending, None
    else:
        budget = jnp.inf if restart is None else restart.budget
        states, ending, seen = solve_adaptively(
            system, initial, times, start, stop, solver, budget, watcher
        )
    code = ending.code
    stalled = code == Outcome.STEP_TOO_SMALL.value
    locked = code == Outcome.DRIVES_CONFLICT.value
    conflict = find_conflict(system, assembly, stalled, locked)
    end = jnp.where(open_loop >= 0, start, ending.time)
    for outcome, happened in (
        (Outcome.BURIED, (buried >= 0) & ((code != Outcome.OK.value) | ~runnable)),
        (Outcome.OPEN_LOOP, open_loop >= 0),
        (Outcome.DRIVES_CONFLICT, conflict >= 0),
        (Outcome.INVALID_VALUE, ~valid),
        (Outcome.INVALID_TIMES, ~ordered),
    ):
        code = jnp.where(happened, outcome.value, code)
    part = jnp.array(0)
    for names, index in (
        (system.jammable, ending.jammed),
        (system.site_keys, buried),
        (system.loops, open_loop),
        (descriptions(mechanism), conflict),
    ):
        for position, name in enumerate(names):
            part = jnp.where(index == position, _parts(mechanism).index(name), part)
    summary = jnp.array([end, code, ending.steps, part], dtype=float)
    return jnp.where(runnable, states, jnp.inf), jax.lax.stop_gradient(summary), seen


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
    if solver.is_rigid and inputs[0].interfaces():
        warnings.warn(
            "the rigid solver's derivatives leave out changes in the time of an impact, so they "
            "are wrong after one. Differentiate the smooth model instead.",
            stacklevel=2,
        )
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
        jacobian, (states, summary, _) = jax.jacfwd(solve, has_aux=True)(point)
        tangent = jacobian @ ravel_pytree(changes)[0]
    else:
        states, summary, _ = _solve(inputs, times, stop, solver)
        tangent = jnp.zeros_like(states)
    if not isinstance(delays, SymbolicZero):
        # A sample that is taken later moves along the trajectory, which needs no solve.
        if solver.is_rigid:
            raise InputError(
                '"moreau" has no derivatives by sample times or delays.', "solver.method"
            )
        rates = jax.vmap(System(inputs[0]).rate)(times, states)
        tangent += jnp.where(jnp.isfinite(rates), rates, 0.0) * delays[:, None]
    return (states, summary, None), (tangent, jnp.zeros_like(summary), None)
