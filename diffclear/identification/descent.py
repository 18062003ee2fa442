"""Descent with any optax optimiser, in coordinates where the loss is a round bowl.

The parameters' curvatures differ by many orders of magnitude, so the optimiser is shown
gradients whitened by the damped Gauss-Newton matrix. With plain gradient descent at rate one,
that is the Levenberg-Marquardt method.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from .landscape import Linearization

_LEAST_DAMPING = 10.0
"""Holds still any coordinate whose whole range changes chi-squared by only a few."""


class Descendable(Protocol):
    """A loss on the unit cube, in units of chi-squared."""

    @property
    def traceable(self) -> Any:
        """A pytree with the same `loss`, for an optimiser's line search."""
        ...

    def loss(self, place: Any, /) -> Any: ...

    def linearize(self, place: Any, /) -> Linearization: ...


class Candidate(NamedTuple):
    point: np.ndarray
    loss: float
    curvature: np.ndarray


def _is_usable(local: Linearization) -> bool:
    return all(np.all(np.abs(part) < 1e100) for part in local)


def _whitening(point: np.ndarray, local: Linearization, damping: float) -> np.ndarray:
    """The inverse square root of the damped curvature, leaving out coordinates held by a bound."""
    held = ((point <= 0) & (local.gradient > 0)) | ((point >= 1) & (local.gradient < 0))
    free = np.outer(~held, ~held)
    curvatures, axes = np.linalg.eigh(local.curvature * free)
    # The symmetric root changes little from step to step, so momentum keeps its meaning.
    return (axes / np.sqrt(np.maximum(curvatures, 0) + damping)) @ axes.T * free


class Descent:
    def __init__(self, optimizer: optax.GradientTransformation) -> None:
        self._optimizer = optax.with_extra_args_support(optimizer)
        self._start = jax.jit(self._optimizer.init)
        self._update = jax.jit(self._traced_update)

    def _traced_update(
        self, state: Any, landscape: Any, point: Any, whitening: Any, gradient: Any, loss: Any,
        travelled: Any,
    ) -> Any:  # fmt: skip
        def value_fn(position: Any) -> Any:  # Only optimisers with a line search call this.
            return landscape.loss(jnp.clip(point + whitening @ (position - travelled), 0, 1))

        return self._optimizer.update(
            gradient, state, travelled, value=loss, grad=gradient, value_fn=value_fn
        )

    def run(
        self, landscape: Descendable, point: np.ndarray, steps: int, enough: float
    ) -> Candidate:
        """Descend until less than `enough` loss is left to gain. A failed trial is stepped back."""
        local = landscape.linearize(point)
        travelled = np.zeros_like(point)
        state, reach, damping, refusals = self._start(travelled), 1.0, _LEAST_DAMPING, 0
        while steps > 0 and refusals < 8 and _is_usable(local):
            if (
                np.sum((_whitening(point, local, _LEAST_DAMPING) @ local.gradient) ** 2)
                < 2 * enough
            ):
                break
            whitening = _whitening(point, local, damping)
            gradient = whitening @ local.gradient
            update, state = self._update(
                state,
                landscape.traceable,
                point,
                whitening,
                gradient,
                np.float64(local.loss),
                travelled,
            )
            update = np.asarray(update) * reach
            length, newton = np.linalg.norm(update), np.linalg.norm(gradient)
            if not update @ gradient < -0.2 * length * newton:
                # Stale momentum, or a rate that is still warming up from zero.
                state = self._start(travelled) if length > 0 else state
                refusals += 1
                continue
            # The bowl's bottom along this direction caps the step; short of it, `reach` grows.
            bottom = -(update @ gradient) / length**2
            update *= min(1.0, bottom)
            reach *= float(np.clip(bottom, 1.0, 30.0))
            trial = np.clip(point + whitening @ update, 0, 1)
            if float(landscape.loss(trial)) < local.loss:
                point, travelled, local = trial, travelled + update, landscape.linearize(trial)
                damping, refusals, steps = max(damping / 5, _LEAST_DAMPING), 0, steps - 1
            else:
                # Enough damping to shorten this very step several times over.
                moved = whitening @ update
                damping, refusals = (
                    3 * max(damping, float(update @ update / (moved @ moved))),
                    refusals + 1,
                )
        return Candidate(point, float(local.loss) if _is_usable(local) else np.inf, local.curvature)
