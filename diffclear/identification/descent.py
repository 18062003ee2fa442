"""Descent with any optax optimiser, in coordinates where the loss is a round bowl.

The parameters' curvatures differ by many orders of magnitude, so the optimiser is shown
gradients whitened by the damped Gauss-Newton matrix. With plain gradient descent at rate one,
that is the Levenberg-Marquardt method.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from .._fields import Real
from .loss import Linearization

_LEAST_DAMPING = 10.0
"""Holds still any coordinate whose whole range changes chi-squared by only a few."""


class TracedLoss(Protocol):
    """A pytree that gives the loss as a JAX function, for an optimiser's line search."""

    def loss(self, point: Array, /) -> Real: ...


class Misfit(Protocol):
    """A loss on the unit cube, in units of chi-squared. It is infinite where a solve fails."""

    @property
    def traced(self) -> TracedLoss: ...

    def loss(self, point: np.ndarray, /) -> float: ...

    def linearize(self, point: np.ndarray, /) -> Linearization: ...


class Candidate(NamedTuple):
    """Where a descent ended, with the loss and its Gauss-Newton curvature there."""

    point: np.ndarray
    loss: float
    curvature: np.ndarray


def _is_finite(local: Linearization) -> bool:
    return all(np.all(np.abs(part) < 1e100) for part in local)


def _whitening(point: np.ndarray, local: Linearization, damping: float) -> np.ndarray:
    """The inverse square root of the damped curvature, leaving out coordinates held by a bound."""
    held = ((point <= 0) & (local.gradient > 0)) | ((point >= 1) & (local.gradient < 0))
    free = np.outer(~held, ~held)
    curvatures, axes = np.linalg.eigh(local.curvature * free)
    # The symmetric root changes little from step to step, so momentum keeps its meaning.
    return (axes / np.sqrt(np.maximum(curvatures, 0) + damping)) @ axes.T * free


class Descent:
    """Runs an optax optimiser on a misfit, with a trust region round each of its steps."""

    def __init__(self, optimizer: optax.GradientTransformation) -> None:
        self._optimizer = optax.with_extra_args_support(optimizer)
        self._start = jax.jit(self._optimizer.init)
        self._update = jax.jit(self._traced_update)

    def _traced_update(
        self, state: optax.OptState, traced: TracedLoss, point: Array, whitening: Array,
        gradient: Array, loss: Array, travelled: Array,
    ) -> tuple[optax.Updates, optax.OptState]:  # fmt: skip
        def value_fn(position: Array) -> Array:  # Only optimisers with a line search call this.
            return traced.loss(jnp.clip(point + whitening @ (position - travelled), 0, 1))

        return self._optimizer.update(
            gradient, state, travelled, value=loss, grad=gradient, value_fn=value_fn
        )

    def run(self, misfit: Misfit, point: np.ndarray, steps: int, enough: float) -> Candidate:
        """Descend until less than `enough` loss is left to gain. A failed trial is stepped back."""
        local = misfit.linearize(point)
        travelled = np.zeros_like(point)
        state, reach, damping, refusals = self._start(travelled), 1.0, _LEAST_DAMPING, 0
        while steps > 0 and refusals < 8 and _is_finite(local):
            if (
                np.sum((_whitening(point, local, _LEAST_DAMPING) @ local.gradient) ** 2)
                < 2 * enough
            ):
                break
            whitening = _whitening(point, local, damping)
            gradient = whitening @ local.gradient
            update, state = self._update(
                state,
                misfit.traced,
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
            if float(misfit.loss(trial)) < local.loss:
                point, travelled, local = trial, travelled + update, misfit.linearize(trial)
                damping, refusals, steps = max(damping / 5, _LEAST_DAMPING), 0, steps - 1
            else:
                # Enough damping to shorten this very step several times over.
                moved = whitening @ update
                damping, refusals = (
                    3 * max(damping, float(update @ update / (moved @ moved))),
                    refusals + 1,
                )
        return Candidate(point, float(local.loss) if _is_finite(local) else np.inf, local.curvature)
