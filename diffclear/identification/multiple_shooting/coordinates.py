"""Coordinates for the unknown state at the start of a window.

They keep the loops closed. Near a wall they also keep the depth of contact linear, because a
straight move along a curved wall would dig into it and meet an enormous force.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..._fields import Real
from ..._jax.programs import Program
from ...dynamics.system import State, System
from ..forward import ForwardModel, Window
from ..model import Model


@Program
def place_state(
    model: Model, time: Real, origin: Array, state: State, basis: Array, point: Array, shift: State
) -> tuple[State, Array]:
    """Shift a `state` that belongs to the point `origin`, and make it consistent with `point`.

    Newton steps along the columns of `basis` give each nearby contact the overlap and the rate that
    are linear in the shift. The loops are closed after each step.

    Returns:
        The new state, and its derivatives by the point and then by the shift.
    """

    def gaps(point: Array, state: State) -> Array:
        return jnp.stack(System(model.at(point)).gaps(time, state), axis=1)

    before = gaps(origin, state)
    gap_jacobian = jax.jacfwd(gaps, 1)(origin, state)
    reach = jnp.linalg.norm(gap_jacobian[:, 0] @ basis, axis=1)
    # Each contact has two rows, its overlap and its rate. Those out of a step's reach are ignored.
    near = jnp.repeat(before[:, 0] > -0.3 * reach, 2)

    def placed(point: Array, shift: State) -> State:
        system = System(model.at(point))
        target = (before + gap_jacobian @ shift).ravel()

        def correct(_: int, moved: State) -> State:
            rows = jax.jacfwd(gaps, 1)(point, moved).reshape(-1, len(state)) @ basis * near[:, None]
            rows = jax.lax.stop_gradient(rows)
            normal = rows @ rows.T
            # An ignored row is zero, and gets a one so that the matrix stays regular.
            normal += jnp.diag(1e-12 * jnp.diag(normal) + (jnp.diag(normal) == 0))
            mismatch = (gaps(point, moved).ravel() - target) * near
            moved -= basis @ rows.T @ jnp.linalg.solve(normal, mismatch)
            return system.closed(time, moved)[0] if system.loops else moved

        return jax.lax.fori_loop(0, 5, correct, state + shift)

    def along(direction: Array) -> tuple[State, State]:
        change = (direction[: len(point)], direction[len(point) :])
        return jax.jvp(placed, (point, shift), change)

    states, tangents = jax.lax.map(along, jnp.eye(len(point) + len(state)))
    return states[0], tangents.T


class StateCoordinates:
    """Local coordinates about a window's state, one for each of its `size` free directions.

    A unit step changes each `movable` entry of the state by about its `spread`.
    """

    def __init__(
        self, forward: ForwardModel, window: Window, spread: np.ndarray, movable: np.ndarray
    ) -> None:
        time = forward.times[window.first] - forward.lag
        point = window.point
        self._fixed = (forward.model, time, point, window.state)
        size = len(spread)
        _, tangents = place_state(*self._fixed, np.zeros((size, size)), point, np.zeros(size))
        # Closing the loops is a projection, and its range is where the state can go.
        closing = np.asarray(tangents)[:, len(point) :] * spread / spread[:, None]
        axes, strengths, _ = np.linalg.svd(np.nan_to_num(closing) * np.outer(movable, movable))
        self._basis = axes * spread[:, None] * (strengths > 0.5)
        self.size = int(np.sum(strengths > 0.5))

    def shifted(self, point: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the state after a `shift` of its entries, and its derivatives by both."""
        return jax.device_get(place_state(*self._fixed, self._basis, point, shift))

    def place(self, point: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the state at an `offset` in these coordinates, and its derivatives.

        The derivatives are by the point and then by the offset.
        """
        basis = self._basis[:, : self.size]
        state, tangents = self.shifted(point, basis @ offset)
        return state, np.hstack([tangents[:, : len(point)], tangents[:, len(point) :] @ basis])
