"""What passes from one step of the loop to the next, with or without its tangents."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree

from .._jax.lanes.evaluation import in_lanes
from .._jax.tangents import DIRECTIONS, all_directions
from .._jax.vmapping import Arrays, merged, selected
from ..dynamics.contact_forces import Gap
from ..dynamics.system import State
from .method import StepInterpolant
from .step_error import Sizes
from .stepping import ControllerState


class LoopState(NamedTuple):
    """All that one step hands to the next."""

    control: ControllerState
    state: State
    gaps: Gap
    method_state: PyTree[Array]
    sizes: Sizes | None
    """The error norm's running sizes. It is None in a replay, where the errors are known."""
    outcomes: Array | None
    """Where the last step left the switches in the user's code, if there are any."""

    def flattened(self) -> tuple[Array, Callable[[Array], "LoopState"]]:
        """Return the point as a checkpoint's vector, and the function that turns one back."""
        return ravel_pytree(self._replace(sizes=None))


class StepResult(NamedTuple):
    """A step that was tried: the point from which to go on, and the motion within the step."""

    point: LoopState
    interpolant: StepInterpolant
    error: Array
    """The estimated error as a multiple of the tolerance."""

    @property
    def kept(self) -> Array:
        return self.error < 1


class Tangents(NamedTuple):
    """What a `LoopState` has for each direction of `push_forward`, with the directions last."""

    changes: Arrays
    """The derivatives of its `_moving` numbers."""
    sizes: Array
    """The error norm's running size of each tangent."""


class _PushedInterpolant(NamedTuple):
    """The motion within a step, and its derivatives with the directions last."""

    motion: StepInterpolant
    changes: StepInterpolant

    @property
    def end(self) -> Any:
        return self.motion.end

    def at(self, moment: Float[Array, " 1+directions"]) -> Float[Array, "state 1+directions"]:
        """Return the state and then its tangents, given the time and then its own."""

        def along(change: StepInterpolant, delay: Array) -> tuple[State, State]:
            state, tangent = jax.jvp(StepInterpolant.at, (self.motion, moment[0]), (change, delay))
            return tangent, state  # `in_lanes` takes first the result that differs between lanes.

        changes, state = in_lanes(along, self.changes, moment[1:])
        return jnp.column_stack([state, changes])


def _moving(point: LoopState, like: LoopState) -> list[Any]:
    """Pick the numbers that have derivatives from a point, or from the tangents of one `like` it.

    The rest of the controller's only choose the steps.
    """

    def candidates(each: LoopState) -> list[Any]:
        times = (each.control.start, each.control.end)
        return jax.tree.leaves((times, each.state, each.gaps, each.method_state))

    # The tangent of an integer or a flag is only a placeholder, so the types come from `like`.
    is_real = [eqx.is_inexact_array(leaf) for leaf in candidates(like)]
    return selected(candidates(point), is_real)


def _with_tangent_sizes(point: LoopState, sizes: Array | None) -> LoopState:
    assert point.sizes is not None
    return point._replace(sizes=point.sizes._replace(tangents=sizes))


def split_off_tangents(point: LoopState, change: LoopState) -> tuple[LoopState, Tangents]:
    """Return what all directions share and what they do not, given the `change` along this one."""
    assert point.sizes is not None and point.sizes.tangents is not None
    changes = [all_directions(leaf) for leaf in _moving(change, point)]
    return _with_tangent_sizes(point, None), Tangents(changes, all_directions(point.sizes.tangents))


def step_with_tangents(
    advance: Callable[[Arrays, LoopState, None], tuple[StepResult, Any]],
    moves: Sequence[bool],
    constants: tuple[Arrays, Arrays],
    point: LoopState,
    tangents: Tangents,
) -> tuple[StepResult, Tangents]:
    """Take a step along all the directions of `push_forward`.

    The `constants` are those of `advance`, and the tangents of each that `moves`.
    """
    own, changes = constants

    def along(changes: Arrays, tangents: Tangents) -> tuple[tuple[Tangents, Any], StepResult]:
        def step(moving: Arrays, carried: Arrays) -> tuple[tuple[Arrays, Any], StepResult]:
            start = _with_tangent_sizes(point, tangents.sizes)
            start = eqx.tree_at(lambda each: _moving(each, point), start, carried)
            result, _ = advance(merged(own, moves, moving), start, None)
            return (_moving(result.point, point), result.interpolant), result

        primals = selected(own, moves), _moving(point, point)
        _, (carried, path), result = jax.jvp(
            step, primals, (changes, tangents.changes), has_aux=True
        )
        shared = result._replace(point=_with_tangent_sizes(result.point, None))
        return (Tangents(carried, result.point.sizes.tangents), path), shared

    (tangents, paths), result = in_lanes(along, changes, tangents, axis_name=DIRECTIONS)
    return result._replace(interpolant=_PushedInterpolant(result.interpolant, paths)), tangents
