"""Coordinates for the unknown state at the start of a window.

They keep the loops closed. Near a wall they also keep the depth of contact linear, because a
straight move along a curved wall would dig into it and meet an enormous force.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._fields import Real
from ...dynamics.system import System
from ...simulation.programs import Program
from ..landscape import Model
from .course import Course


@Program
def _place(
    model: Model, time: Real, origin: Any, state: Any, basis: Any, point: Any, shift: Any
) -> Any:
    """`state`, which belongs to the point `origin`, shifted and made fit for `point`."""

    def gaps(point: Any, state: Any) -> Any:
        return jnp.array(System(model.at(point)).gaps(time, state)).reshape(-1, 2)

    before, slopes = gaps(origin, state), jax.jacfwd(gaps, 1)(origin, state)
    reach = jnp.linalg.norm(slopes[:, 0] @ basis, axis=1)
    near = jnp.repeat(before[:, 0] > -0.3 * reach, 2)

    def placed(change: Any) -> Any:
        point, shift = change
        system, target = System(model.at(point)), (before + slopes @ shift).ravel()

        def correct(_: Any, moved: Any) -> Any:
            rows = jax.jacfwd(gaps, 1)(point, moved).reshape(-1, len(state)) @ basis * near[:, None]
            rows = jax.lax.stop_gradient(rows)
            normal = rows @ rows.T
            normal += jnp.diag(1e-12 * jnp.diag(normal) + (jnp.diag(normal) == 0))
            mismatch = (gaps(point, moved).ravel() - target) * near
            moved -= basis @ rows.T @ jnp.linalg.solve(normal, mismatch)
            return system.closed(time, moved)[0] if system.loops else moved

        return jax.lax.fori_loop(0, 5, correct, state + shift)

    def along(direction: Any) -> Any:
        change = (direction[: len(point)], direction[len(point) :])
        return jax.jvp(placed, ((point, shift),), (change,))

    states, tangents = jax.lax.map(along, jnp.eye(len(point) + len(state)))
    return states[0], tangents.T


class Chart:
    """Centred on `state` at sample `first`. A unit step changes it by about `spread`."""

    def __init__(
        self, course: Course, spread: np.ndarray, first: int, point: np.ndarray, state: np.ndarray
    ) -> None:
        self._fixed = (course.model, course.times[first] - course.lag, point, state)
        size, movable = len(state), course.movable
        _, tangents = _place(*self._fixed, np.zeros((size, size)), point, np.zeros(size))
        # Closing the loops is a projection, and its range is where the state can go.
        closing = np.asarray(tangents)[:, len(point) :] * spread / spread[:, None]
        axes, strengths, _ = np.linalg.svd(np.nan_to_num(closing) * np.outer(movable, movable))
        self._basis = axes * spread[:, None] * (strengths > 0.5)
        self.size = int(np.sum(strengths > 0.5))

    def shifted(self, point: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return jax.device_get(_place(*self._fixed, self._basis, point, shift))

    def place(self, point: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state, and its derivatives by the point and then by the offset."""
        basis = self._basis[:, : self.size]
        state, tangents = self.shifted(point, basis @ offset)
        return state, np.hstack([tangents[:, : len(point)], tangents[:, len(point) :] @ basis])
