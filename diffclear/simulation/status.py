"""How a run ended. Failure is a value, so that one bad run does not end a batch."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._fields import Condition


class Outcome(enum.IntEnum):
    """The values of `Status.code`. Each has a message below that names its cure."""

    OK = 0
    TOO_MANY_STEPS = 1
    STEP_TOO_SMALL = 2
    NOT_FINITE = 3
    INVALID_VALUE = 4
    INVALID_TIMES = 5
    OPEN_LOOP = 6
    JAMMED = 7
    NOT_CONVERGED = 8
    TOO_MANY_FIXED_STEPS = 9
    UNSTABLE = 10
    BURIED = 11
    DRIVES_CONFLICT = 12
    UNSEATED = 13
    UNSETTLED = 14


def overruled(code: Array, reasons: Iterable[tuple[Outcome, Condition]]) -> Array:
    """Return the code of the last of the `reasons` that holds, or else `code`."""
    for outcome, holds in reasons:
        code = jnp.where(holds, outcome.value, code)
    return code


class Termination(NamedTuple):
    """How a stepping loop ended: its `Outcome`, the time (s) it reached and the steps it tried."""

    code: Array
    time: Array
    steps: Array
    jammed: int | Array = -1
    """The index of the joint that jammed, among those that can, or -1."""


NO_REST = (
    "no position of rest was found for the parts that the weight presses on. Check their "
    "stiffnesses, or state their start: initial.eccentricity, initial.transmission_error, or a "
    "beam's starts_straight."
)

_MESSAGES = {
    Outcome.OK: "ok",
    Outcome.TOO_MANY_STEPS: (
        "the solver ran out of steps at t = {time:.6g} s. Raise solver.max_steps or "
        "solver.tolerance. If the model is stiff, set solver.method = 'rodas4'; or make the model "
        "less stiff, with a softer contact or a larger slip_speed, friction_speed or minimum_speed."
    ),
    Outcome.STEP_TOO_SMALL: (
        "the step shrank to nothing at t = {time:.6g} s. The motion grows without limit, a "
        "force jumps or a loop locks there. Check the loads and laws, or raise solver.tolerance."
    ),
    Outcome.NOT_FINITE: (
        "the accelerations are not finite at t = {time:.6g} s. Check that every joint moves some "
        "mass or inertia, and that your own laws and loads return finite values."
    ),
    Outcome.INVALID_VALUE: (
        "a traced value is outside its valid range. Pass the same numbers to with_values "
        "outside jit and vmap to see which."
    ),
    Outcome.OPEN_LOOP: (
        "the loop through joint {part!r} cannot be closed. Check that its links can reach, and "
        "give its joints initial values that are roughly right."
    ),
    Outcome.DRIVES_CONFLICT: (
        "{part} at t = {time:.6g} s. A closed loop ties its joints' motions together: remove a "
        "speed or motion, or give values that the loop allows."
    ),
    Outcome.JAMMED: (
        "joint {part!r} jams at t = {time:.6g} s: its friction raises the load that causes it, "
        "without limit. Lower its friction, lengthen its bearing, or use a joint with play."
    ),
    Outcome.NOT_CONVERGED: (
        "the contact forces did not converge at t = {time:.6g} s. Raise solver.max_iterations or "
        "solver.tolerance. If that does not help, the contacts wedge or a joint jams there."
    ),
    Outcome.TOO_MANY_FIXED_STEPS: (
        "the solver ran out of steps at t = {time:.6g} s. Raise solver.step or solver.max_steps."
    ),
    Outcome.UNSETTLED: (
        "the derivatives still changed with the step when the solver ran out of steps, as they do "
        "if a joint rattles. Raise solver.max_steps, or differentiate a shorter run."
    ),
    Outcome.UNSTABLE: (
        "the step is too long for a spring or damper, and the motion or its derivative grows "
        "without limit at t = {time:.6g} s. Shorten solver.step."
    ),
    Outcome.BURIED: (
        "{part} starts deep inside its limit. Give initial values at which the parts do not "
        "overlap."
    ),
    Outcome.UNSEATED: NO_REST,
    Outcome.INVALID_TIMES: "the times must be finite, in order, and not before the start.",
}


class Status(eqx.Module):
    """How a run ended. For a batch of runs, each attribute has the batch's shape.

    Attributes:
        code: Zero for success, and otherwise the number of the failure that `message` explains.
        time: The time (s) that the run reached.
        steps: The number of steps that it tried, refused ones included.
    """

    code: Int[Array, "..."]
    time: Float[Array, "..."]
    steps: Int[Array, "..."]
    _part: Int[Array, "..."] = eqx.field(repr=False)
    _parts: tuple[str, ...] = eqx.field(static=True, repr=False)

    @property
    def ok(self) -> Bool[Array, "..."]:
        """Whether each run succeeded. This works under `jit` and `vmap`."""
        return self.code == Outcome.OK.value

    @property
    def message(self) -> str:
        """The reason for a failure and what to change, or "ok". A batch gives its first failure."""
        codes = np.ravel(self.code)
        times = np.ravel(self.time)
        first = np.argmax(codes != Outcome.OK)
        part = self._parts[np.ravel(self._part)[first]]
        text = _MESSAGES[Outcome(codes[first])].format(time=times[first], part=part)
        if len(codes) > 1 and codes.any():
            return f"{np.count_nonzero(codes)} of {len(codes)} runs failed. In run {first}, {text}"
        return text

    def __str__(self) -> str:
        return self.message
