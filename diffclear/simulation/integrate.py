"""The rules that let any JAX transformation differentiate a solve."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree

from .._errors import InputError
from .._fields import Real
from .._jax.programs import Program, Static
from .._jax.tangents import push_forward, typical_change
from .._jax.transposing import linear_map
from .._jax.vmapping import batch_first, in_turn
from ..dynamics.outline import outline
from ..mechanism.mechanism import Mechanism
from . import problem as tasks
from .adaptive import Watcher
from .batch import suits_lanes
from .problem import Inputs, Problem
from .solve import RawSolution, Restart, Solve, States, Summary, has_succeeded, status_of
from .solver import Solver
from .status import Status

_Tree = TypeVar("_Tree")

_TIGHTENING = 1e-4
"""Second derivatives are solved at this share of the tolerance."""
_TIGHTEST = 1e-12
"""They are not tightened beyond this tolerance, where rounding rules."""

_CORNER = (
    "second derivatives are refused here, since they would be wrong: the motion crosses a corner "
    "or a jump of a force, at a time that depends on the variables. A limit, a linear contact, "
    "Dahl's or the LuGre law, the rigid solver, and abs, clip or where in your own code have them. "
    "Take differences of jax.grad, or the curvature of Objective.linearize, or use smooth laws."
)


class Trajectory(NamedTuple):
    """The state vectors at the sample times, and how the solve ended."""

    states: States
    status: Status
    seen: PyTree[Array]
    """What the watcher saw, or None without one."""


def integrate(
    mechanism: Mechanism,
    times: Float[Array, " times"],
    start: Real,
    stop: Real,
    solver: Solver,
    restart: Restart | None = None,
    watcher: Watcher | None = None,
) -> Trajectory:
    """Find the states at `times`, from the mechanism's initial state at `start` or a `restart`.

    Where the solve failed, or had ended because it was past `stop`, the states are infinite. With a
    restart or a watcher, differentiate it by `push_forward` alone.
    """
    solver, stop = jax.lax.stop_gradient((solver, stop))
    if restart is not None or watcher is not None:
        solve = Solve(mechanism, start, times, stop, solver, restart)
        states, summary, seen, _ = solve.run(watcher)
        return Trajectory(states, status_of(mechanism, summary), seen)
    problem = Problem(Inputs(mechanism, start), times, stop, solver).with_closures_hoisted()
    states, summary = _solve(problem)
    return Trajectory(states, status_of(mechanism, summary), None)


@Program
def _run(problem: Problem) -> tuple[States, Summary]:
    solution = problem.do(tasks.run)
    return solution.states, solution.summary


@jax.custom_jvp
def _solve(problem: Problem) -> tuple[States, Summary]:
    """Solve, with a rule for derivatives that serves both forward and reverse mode."""
    return batch_first(_run(problem), problem)


@partial(_solve.defjvp, symbolic_zeros=True)
def _solve_jvp(
    primals: tuple[Problem], tangents: tuple[Problem]
) -> tuple[tuple[States, Summary], tuple[States, Summary]]:
    """Return a run, and its change for the given changes of the inputs and the sample times."""
    (problem,) = primals
    (changes,) = tangents
    (states, summary), tangent = _with_tangent(problem, changes.inputs)
    if not isinstance(changes.times, SymbolicZero):
        # A sample that is taken later moves along the trajectory, which needs no solve.
        if problem.solver.is_rigid:
            raise InputError(
                '"moreau" has no derivatives by sample times or delays.', "solver.method"
            )
        tangent += problem.do(tasks.rates, states) * changes.times[:, None]
    has_failed = ~jnp.isfinite(states) & ~has_succeeded(summary)
    tangent = linear_map(
        _nan_where_failed, _nan_if_used, has_failed, tangent, shape=states.shape, budget=np.inf
    )
    return batch_first((states, summary), problem), (tangent, jnp.zeros_like(summary))


class _Linearization(NamedTuple):
    """The run about which the states are linearised."""

    problem: Problem
    summary: Summary
    taped: RawSolution | None
    """The same run with its tape, or None if that is left until a reverse pass needs it."""


def _with_tangent(problem: Problem, changes: Inputs) -> tuple[tuple[States, Summary], States]:
    """Return a run, and the change in its states as a linear function of the `changes`.

    A loop of unknown length can be differentiated only forwards, but a product with a stored
    Jacobian can be transposed. So the same solve serves `jacfwd` and `grad`. With many inputs, or
    with `gradients="reverse"`, the transpose is a reverse pass that forms no Jacobian.
    """
    solver = problem.solver
    varies = _is_nonzero(changes)
    change, _ = ravel_pytree(eqx.filter(changes, varies))
    is_prescribed = not solver.is_rigid and outline(problem.inputs.mechanism).is_prescribed
    if not change.size or is_prescribed:
        # The zeros are a multiple of the changes, so that a failure still spoils their gradient.
        states, summary = _solve(problem)
        return (states, summary), jnp.full_like(states, 0.0 * jnp.sum(change))

    # The budget is the number of reverse passes that are preferred to one Jacobian.
    if solver.gradients == "reverse":
        # A reverse pass is expected, so the values come from its tape. A run that fails then does
        # so where its derivatives end, and a loss that masks the failure keeps its gradient.
        taped = _record(varies, problem)
        states = taped.states
        summary = taped.summary
        budget = np.inf
    elif change.size > solver.max_tangents and not solver.is_rigid:
        taped = None
        states, summary = _solve(problem)
        budget = change.size / solver.max_tangents
    else:
        return _pushed_forward(varies, problem, change)

    tangent = linear_map(
        partial(_tangent_of_run, varies),
        partial(_cotangent_of_run, varies),
        _Linearization(problem, summary, taped),
        change.astype(float),
        shape=states.shape,
        budget=budget,
    )
    return (states, summary), tangent


def _nan_where_failed(has_failed: Array, tangents: States) -> States:
    return jnp.where(has_failed, jnp.nan, tangents)


def _nan_if_used(has_failed: Array, cotangents: States) -> States:
    """Transpose `_nan_where_failed`, so that a loss which masks the failure keeps its gradient."""
    return jnp.where(has_failed & (cotangents != 0), jnp.nan, cotangents)


def _pushed_forward(
    varies: PyTree[bool], problem: Problem, change: Array
) -> tuple[tuple[States, Summary], States]:
    """Return a run, and the change in its states for a `change` in the inputs that vary."""
    jacobian, run, sizes = _jacobian(problem, Static(tuple(jax.tree.leaves(varies))))
    return run, _exact_twice(varies, jacobian, problem) @ (change / sizes)


@Program
def _jacobian(
    problem: Problem, flags: Static[tuple[bool, ...]]
) -> tuple[Array, tuple[States, Summary], Array]:
    """Return the states' changes for a typical change of each flagged input, the run, and those."""
    varies = jax.tree.structure(problem.inputs).unflatten(flags.value)
    point, moved_to = _varying(_tighter_if_twice(problem), varies)

    def solve(point: Array) -> tuple[States, tuple[States, Summary]]:
        states, summary, *_ = moved_to(point).do(tasks.run_pushed)
        return states, (states, summary)

    sizes = typical_change(point)
    pushed = partial(push_forward, solve, point, jnp.diag(sizes))
    if suits_lanes(problem.inputs.mechanism, problem.solver):
        jacobian, run = pushed()
    else:
        jacobian, run = in_turn(pushed)
    return jacobian, run, sizes


def _tangent_of_run(varies: PyTree[bool], run: _Linearization, change: Array) -> States:
    """Return the change in the states of a run, for a `change` in the inputs that vary."""
    (_, summary), tangent = _pushed_forward(varies, run.problem, change)
    return tangent * _nan_if_failed_alone(summary, run.summary)


def _cotangent_of_run(varies: PyTree[bool], run: _Linearization, state_cotangents: States) -> Array:
    """Transpose `_tangent_of_run`, by a reverse pass."""

    def pulled_back() -> Array:
        taped = _record(varies, run.problem) if run.taped is None else run.taped
        gradient = _play_back(varies, run.problem, taped, state_cotangents)
        return ravel_pytree(gradient)[0] * _nan_if_failed_alone(taped.summary, run.summary)

    # A tape that is recorded here lasts only one turn, so a batch on a CPU holds one at a time.
    return in_turn(pulled_back)


def _record(varies: PyTree[bool], problem: Problem) -> RawSolution:
    """Tape steps that suit the derivative along one mixture of all the inputs that vary."""
    point, moved_to = _varying(_tighter_if_twice(problem), varies)

    def solve(point: Array) -> tuple[None, RawSolution]:
        return None, moved_to(point).do(tasks.run_taped)

    _, taped = in_turn(lambda: push_forward(solve, point, _mixture(point)))
    return taped


def _play_back(
    varies: PyTree[bool], problem: Problem, taped: RawSolution, state_cotangents: States
) -> PyTree[Array | None]:
    """Pull the cotangents of the states back through the taped steps, to the inputs that vary."""
    varied, fixed = eqx.partition(problem.inputs, varies)

    def states(varied: PyTree[Array | None]) -> States:
        return problem.with_inputs(eqx.combine(varied, fixed)).do(tasks.replay, taped.tape)

    is_reached = jnp.isfinite(taped.states)
    reached_cotangents = jnp.where(is_reached, state_cotangents, 0.0)

    def pulled_back() -> PyTree[Array | None]:
        _, pull_back = jax.vjp(states, varied)
        return pull_back(reached_cotangents)[0]

    gradient = in_turn(pulled_back)
    # A failed run spoils the gradient only of a loss that reads the states it never reached.
    failure = jnp.where(jnp.any(~is_reached & (state_cotangents != 0)), jnp.nan, 1.0)
    gradient = jax.tree.map(lambda leaf: leaf * failure.astype(leaf.dtype), gradient)
    return _exact_twice(varies, gradient, problem)


def _nan_if_failed_alone(differentiated: Summary, reported: Summary) -> Array:
    """Return one, or NaN if only the solve for the derivatives failed, which no status shows."""
    return jnp.where(has_succeeded(reported) & ~has_succeeded(differentiated), jnp.nan, 1.0)


def _varying(problem: Problem, varies: PyTree[bool]) -> tuple[Array, Callable[[Array], Problem]]:
    """Return the inputs that vary as one vector, and the function that puts such a vector back."""
    varied, fixed = eqx.partition(problem.inputs, varies)
    point, unravel = ravel_pytree(varied)

    def moved_to(other: Array) -> Problem:
        return problem.with_inputs(eqx.combine(unravel(other.astype(point.dtype)), fixed))

    return point.astype(float), moved_to


def _mixture(point: Array) -> Float[Array, "1 inputs"]:
    """Return one direction in which every input changes, each by about its own size."""
    # Equal shares would cancel wherever only the ratio of two inputs matters.
    shares = np.random.default_rng(0).uniform(0.5, 1.5, point.size)
    return (typical_change(point) * shares)[None]


def _is_nonzero(changes: PyTree[Array | SymbolicZero]) -> PyTree[bool]:
    return jax.tree.map(lambda change: not isinstance(change, SymbolicZero), changes)


def _tighter_if_twice(problem: Problem) -> Problem:
    """Return the problem of a first derivative, whose tolerance falls if that is differentiated.

    The step control sees only first derivatives. Where friction turns sharply, the steps that suit
    those leave the second wrong by tens of per cent.
    """
    tolerance = _tolerance_for_order(problem.solver.tolerance, problem.inputs)
    return eqx.tree_at(lambda problem: problem.solver.tolerance, problem, tolerance)


@jax.custom_jvp
def _tolerance_for_order(tolerance: Array, inputs: Inputs) -> Array:
    """Return the tolerance. The `inputs` are only there so that their derivative calls the rule."""
    return tolerance


@partial(_tolerance_for_order.defjvp, symbolic_zeros=True)
def _tighten(primals: tuple[Array, Inputs], _: tuple[Array, Inputs]) -> tuple[Array, Array]:
    tolerance = primals[0]
    tighter = jnp.minimum(tolerance, jnp.maximum(_TIGHTENING * tolerance, _TIGHTEST))
    return tighter, zero_from_primal(tighter, symbolic_zeros=True)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _exact_twice(varies: PyTree[bool], derivative: _Tree, problem: Problem) -> _Tree:
    """Return a derivative by the inputs that vary. To differentiate it at a corner is an error."""
    return batch_first(derivative, (derivative, problem))


@partial(_exact_twice.defjvp, symbolic_zeros=True)
def _refuse_corners(
    varies: PyTree[bool], primals: tuple[_Tree, Problem], tangents: tuple[_Tree, Problem]
) -> tuple[_Tree, _Tree]:
    derivative, problem = primals
    second, changes = tangents
    either = jax.tree.map(operator.or_, varies, _is_nonzero(changes.inputs))
    point, moved_to = _varying(jax.lax.stop_gradient(problem), either)

    def solve(point: Array) -> tuple[None, Array]:
        return None, moved_to(point).do(tasks.meets_corner)

    _, meets_corner = in_turn(lambda: push_forward(solve, point, _mixture(point)))
    # The check must feed the result, or the compiler would drop it.
    one = eqx.error_if(jnp.ones(()), meets_corner, _CORNER)
    second = jax.tree.map(
        lambda leaf: leaf if isinstance(leaf, SymbolicZero) else leaf * one.astype(leaf.dtype),
        second,
    )
    return batch_first(derivative, primals), second
