"""Halving the default step of a differentiated run, until its derivatives have settled.

Each impact adds an error of the order of the step, and later ones amplify it. A step that suits the
motion of a rattling joint can leave its derivatives wrong severalfold.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..._fields import Real
from ..._jax.tangents import max_over_directions, tangent_of
from ..status import Outcome, Termination
from .time_stepping import SteppingResult

_AGREEMENT = 0.03
"""The share of their size by which the positions' derivatives may change as the step is halved."""

_NEGLIGIBLE = 1e-4
"""The same as a share of the travel, for a variable that has next to no effect."""

_STILL = 1e-9
"""The same in metres or radians, for a mechanism that does not move."""


class _Attempt(NamedTuple):
    run: SteppingResult
    halvings: Array
    is_done: Array


def refined(
    run_with: Callable[[Real], SteppingResult],
    step: Real,
    positions: Array,
    shapes: tuple[tuple[int, int], tuple[int, int]],
) -> SteppingResult:
    """Run under `push_forward` with ever shorter steps, until two runs agree or one fails.

    Only positions are compared, since the velocity jumps at an impact.

    Args:
        run_with: Runs with steps of a given length.
        step: The first length (s) to try.
        positions: The initial positions, which come first in a state.
        shapes: Those of a run's states and forces.
    """

    def halve(last: _Attempt) -> _Attempt:
        run = run_with(step / 2.0**last.halvings)
        before = last.run.states[:, : len(positions)]
        after = run.states[:, : len(positions)]
        slopes = tangent_of(after)
        change = jnp.abs(slopes - tangent_of(before)).sum()
        allowed = _AGREEMENT * jnp.abs(slopes).sum()
        allowed += (_NEGLIGIBLE * jnp.abs(after - positions[None]) + _STILL).sum()
        has_settled = (max_over_directions(change - allowed) <= 0) & (last.halvings > 0)
        code = run.termination.code
        is_too_fine = (code == Outcome.TOO_MANY_FIXED_STEPS.value) & (last.halvings > 0)
        code = jnp.where(is_too_fine, Outcome.UNSETTLED.value, code)
        run = run._replace(termination=run.termination._replace(code=code))
        return _Attempt(run, last.halvings + 1, has_settled | (code != Outcome.OK.value))

    zero = jnp.array(0)
    states, forces = map(jnp.zeros, shapes)
    blank = SteppingResult(states, forces, Termination(zero, jnp.zeros(()), zero))
    first = _Attempt(blank, zero, jnp.array(False))
    run = jax.lax.while_loop(lambda last: ~last.is_done, halve, first).run
    is_unsettled = run.termination.code == Outcome.UNSETTLED.value
    return run._replace(states=jnp.where(is_unsettled, jnp.inf, run.states))
