"""Moreau's midpoint scheme for equations of the user's own."""

from collections.abc import Callable, Iterable, Sequence

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ... import _keys
from ..._errors import InputError, located, require_signature, require_type
from ..._fields import Number, Real, is_traced
from ..corners import refusing_corners
from ..precision import require_float64
from ..solver import Solver
from ..status import Outcome, Status
from .matrices import Coulomb, MatrixEquations, MatrixStepper, Numbers, as_array
from .time_stepping import SteppingResult, step_length, take_fixed_steps

_STATE = ("time", "position", "velocity")


class RigidRun(eqx.Module):
    """The motion that `moreau` returns. From the time at which a run failed its values are NaN.

    Attributes:
        times: The sample times (s).
        position: The coordinates, with a row for each time.
        velocity: Their rates.
        normal_force: Each gap's force (N), as a mean since the sample before, so that it includes
            every impact.
        friction_force: The mean force (N) along each sliding speed, in the order of the laws.
        status: Whether the run succeeded, and why not.
    """

    times: Float[Array, " times"]
    position: Float[Array, "times coordinates"]
    velocity: Float[Array, "times coordinates"]
    normal_force: Float[Array, "times gaps"]
    friction_force: Float[Array, "times slips"]
    status: Status


def moreau(
    mass_matrix: Numbers | Callable[[Array], Numbers],
    forces: Callable[[Real, Array, Array], Numbers],
    gaps: Callable[[Real, Array], Numbers] | None,
    position: Numbers,
    velocity: Numbers,
    times: Numbers,
    solver: Solver | None = None,
    *,
    restitution: Numbers = 0.0,
    friction: Coulomb | Sequence[Coulomb] = (),
    switch_times: Numbers = (),
    start: Real = 0.0,
) -> RigidRun:
    """Integrate `mass_matrix @ acceleration = forces(...)` with rigid contacts and dry friction.

    This is the midpoint time-stepping scheme of Moreau (1988), with Newton's law of impact. Choose
    it for equations of your own; for a `Mechanism`, pass `Solver(method="moreau")` to `simulate`.
    It works under `jit`, `vmap` and `jacfwd`. Derivatives include the times of impacts, and are
    refused if two that coincide would move apart.

    Args:
        mass_matrix: A positive definite matrix, or a function of the position that returns one.
        forces: A function `forces(time, position, velocity)` for the generalised forces, without
            those of contact and friction.
        gaps: A function `gaps(time, position)` for the distances (m) that cannot go below zero, or
            None if there are none.
        position: The coordinates at `start`.
        velocity: Their rates at `start`.
        times: The times (s) at which to report the motion.
        solver: Settings, of which `step`, `max_step`, `tolerance`, `max_iterations` and `max_steps`
            are used.
        restitution: The coefficient of restitution, from 0 to 1: one number, or one for each gap.
        friction: A `Coulomb` law, or a list of them.
        switch_times: Further times (s) at which steps are to end. The jumps of `forces` are found
            without them.
        start: The time (s) at which the run begins.

    Returns:
        The run. A solve that fails raises nothing, so check `run.status.ok`.

    Raises:
        InputError: If an argument has the wrong type, shape or range.
    """
    require_float64()
    require_type(solver, Solver | None, "solver", "a Solver, such as Solver(step=1e-4)")
    solver = solver or Solver(method="moreau")
    laws = list(friction) if isinstance(friction, Iterable) else [friction]
    equations = MatrixEquations(mass_matrix, forces, gaps, laws)
    _check_functions(equations)
    with located("start"):
        Number("s").convert(start)
    position = as_array("position", position)
    velocity = as_array("velocity", velocity)
    times = as_array("times", times)
    restitution = as_array("restitution", restitution)
    breaks = as_array("switch_times", switch_times)

    _check_shapes(equations, position, velocity, times, start)
    gap_count = len(equations.widths(start, position))
    _check_shape("restitution", restitution, (gap_count,) if restitution.ndim else ())
    _check_positive_definite(equations.mass(position))
    stepper = MatrixStepper(equations, restitution, solver, start, position, velocity, gap_count)
    events = stepper.events()

    # Traced values cannot raise an error, so a run with bad ones takes no real step, and fails.
    is_ordered = jnp.all(jnp.diff(times, prepend=start) >= 0) & jnp.isfinite(times[-1])
    is_valid = _are_values_valid(stepper.restitutions, [solver, *laws])
    asked = jnp.where(is_ordered & is_valid, times, start)
    step = step_length(solver, times[-1] - start)

    def next_break(time: Real) -> Real:
        return jnp.min(jnp.where(breaks > time, breaks, jnp.inf), initial=jnp.inf)

    stepped = take_fixed_steps(
        stepper.advance,
        jnp.concatenate([position, velocity]),
        stepper.row_count,
        asked,
        start,
        step,
        next_break,
        solver.max_steps,
        events,
    )
    return _as_run(stepper, stepped, times, is_ordered, is_valid)


def _check_functions(equations: MatrixEquations) -> None:
    """Raise `InputError` unless each of the user's functions takes the arguments that it should."""
    for index, law in enumerate(equations.friction):
        require_type(law, Coulomb, "friction", "a Coulomb, or a list of them")
        require_signature(law.slip, _STATE, f"friction[{index}].slip")
    require_signature(equations.forces, _STATE, "forces")
    if equations.gaps is not None:
        require_signature(equations.gaps, ["time", "position"], "gaps")
    if callable(equations.mass_matrix):
        require_signature(equations.mass_matrix, ["position"], "mass_matrix")


def _check_shapes(
    equations: MatrixEquations, position: Array, velocity: Array, times: Array, start: Real
) -> None:
    size = position.size
    _check_shape("position", position, (size,))
    _check_shape("velocity", velocity, (size,))
    _check_shape("times", times, (max(times.size, 1),))
    _check_shape("mass_matrix", equations.mass(position), (size, size))
    forces = as_array("forces", equations.forces(start, position, velocity))
    _check_shape("forces", forces, (size,))


def _check_positive_definite(mass: Array) -> None:
    least = jnp.linalg.eigvalsh(mass)[0]
    if not is_traced(least) and not least > 0:  # This also refuses NaN.
        raise InputError("must be positive definite at the start.", "mass_matrix")


def _are_values_valid(restitutions: Array, parts: Iterable[Solver | Coulomb]) -> Array:
    """Return whether every value is in its range. A bad one that is not traced raises an error."""
    is_valid = jnp.all((restitutions >= 0) & (restitutions <= 1))
    if not is_traced(is_valid) and not is_valid:
        raise InputError("must be from 0 to 1.", "restitution")
    for part in parts:
        is_valid &= _keys.is_valid(part)
    return is_valid


def _as_run(
    stepper: MatrixStepper,
    stepped: SteppingResult,
    times: Array,
    is_ordered: Array,
    is_valid: Array,
) -> RigidRun:
    """Give the results their names, with NaN from where the run failed."""
    termination = stepped.termination
    code = jnp.where(is_valid, termination.code, Outcome.INVALID_VALUE.value)
    code = jnp.where(is_ordered, code, Outcome.INVALID_TIMES.value)
    table = jnp.hstack([stepped.states, stepped.forces])
    table = jnp.where(jnp.isfinite(table) & is_ordered & is_valid, table, jnp.nan)
    has_corners = stepper.has_corners()
    table = refusing_corners(table, lambda _: has_corners, "Take differences of jax.jacfwd.")
    state_size = stepped.states.shape[1]
    edges = [state_size // 2, state_size, state_size + stepper.gap_count]
    position, velocity, normal_force, friction_force = jnp.split(table, edges, axis=1)
    # There are no named parts for the status to blame.
    status = Status(code, termination.time, termination.steps, jnp.array(0), ("",))
    return RigidRun(times, position, velocity, normal_force, friction_force, status)


def _check_shape(key: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise InputError(f"expected an array of shape {shape}, not {array.shape}.", key)
