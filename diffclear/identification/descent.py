"""Descent with any optax optimiser, in coordinates where the loss has unit curvature.

The parameters' curvatures differ by many orders of magnitude, so the optimiser is shown gradients
whitened by the damped Gauss-Newton matrix. With plain gradient descent at rate one, that is the
Levenberg-Marquardt method: Marquardt (1963), doi:10.1137/0111030.
"""

from typing import NamedTuple, Protocol

import numpy as np
import optax

from .loss import Linearization
from .optimizers import SearchDirections

_LEAST_DAMPING = 10.0
"""This damping holds still any coordinate whose whole range changes chi-squared by only a few."""

_CAUTION = 10.0
"""A correction, whose Jacobian is out of date, has this many times the damping of its step."""

_NEGLIGIBLE = 0.05
"""A correction that promises to lower chi-squared by less than this is not tried."""


class Misfit(Protocol):
    """A loss on the unit cube, in units of chi-squared. It is infinite where a solve fails."""

    @property
    def metric(self) -> np.ndarray:
        """The share of the damping that each coordinate gets."""
        ...

    def loss(self, point: np.ndarray, /) -> float: ...

    def linearize(self, point: np.ndarray, earlier: np.ndarray | None = None, /) -> Linearization:
        """Linearise at a point, with the Jacobian of an `earlier` one if that is given."""
        ...


class Candidate(NamedTuple):
    """Where a descent ended, with the loss and its Gauss-Newton curvature there."""

    point: np.ndarray
    loss: float
    curvature: np.ndarray
    linearizations: int = 0
    """How many Jacobians it took."""

    def is_near(self, other: "Candidate") -> bool:
        """Whether this lies within two standard deviations of the `other`."""
        step = self.point - other.point
        return bool(step @ other.curvature @ step / 2 < 4)


def _is_finite(local: Linearization) -> bool:
    return all(np.all(np.abs(part) < 1e100) for part in local)


def _whitening(point: np.ndarray, local: Linearization, damping: np.ndarray) -> np.ndarray:
    """Return an inverse square root of the damped curvature, without what a bound holds."""
    # A coordinate is held if it is on a bound, and the way down leads out of the cube.
    held = ((point <= 0) & (local.gradient > 0)) | ((point >= 1) & (local.gradient < 0))
    scales = ~held / np.sqrt(damping)
    curvatures, axes = np.linalg.eigh(local.curvature * np.outer(scales, scales))
    return scales[:, None] * (axes / np.sqrt(np.maximum(curvatures, 0) + 1)) @ axes.T


def promised_gain(point: np.ndarray, local: Linearization, metric: np.ndarray) -> float:
    """Return by how much the Gauss-Newton model says that the loss could still fall."""
    gradient = local.gradient @ _whitening(point, local, _LEAST_DAMPING * metric)
    return float(np.sum(gradient**2) / 2)


class Descent:
    """Runs an optax optimiser on a misfit, with a trust region round each of its steps."""

    def __init__(self, optimizer: optax.GradientTransformation) -> None:
        self._directions = SearchDirections(optimizer)
        self._stalls: list[bool] = []
        """For each descent that had something to gain, whether the optimiser found no way down."""

    @property
    def has_stalled(self) -> bool:
        """Whether most descents so far ended because the optimiser would not go downhill."""
        return 2 * sum(self._stalls) > len(self._stalls)

    def run(self, misfit: Misfit, point: np.ndarray, steps: int, enough: float) -> Candidate:
        """Descend from `point` for at most `steps` accepted steps.

        It ends early when the Gauss-Newton model predicts a gain of less than `enough`, or a step
        makes far less. A trial that fails or does not lower the loss is refused, and the damping is
        raised.
        """
        local = misfit.linearize(point)
        linearizations = 1
        damping = _LEAST_DAMPING
        rejections = 0
        has_stalled = None  # It stays so if the optimiser is never asked for a direction.
        while linearizations <= steps and rejections < 8 and _is_finite(local):
            if promised_gain(point, local, misfit.metric) < enough:
                break
            whitening = _whitening(point, local, damping * misfit.metric)
            gradient = np.asarray(local.gradient @ whitening)
            direction = self._directions.downhill(gradient)
            has_stalled = direction is None
            if direction is None:
                break
            # The optimiser gives only the direction. The step goes to the model's minimum along it.
            update = direction * -(direction @ gradient) / (direction @ direction)
            step = whitening @ update
            trial, loss = _along(misfit, point, step, float(local.loss), damping)
            if loss < local.loss:
                if linearizations == steps or local.loss - loss < enough / 4:
                    local = misfit.linearize(trial, point)  # No step would use a fresh Jacobian.
                    point = trial
                    break
                point = trial
                local = misfit.linearize(trial)
                linearizations += 1
                damping = max(damping / 5, _LEAST_DAMPING)
                rejections = 0
            else:
                # Enough damping to shorten this very step several times over.
                damping = 3 * max(damping, float(update @ update / (step**2 @ misfit.metric)))
                rejections += 1
        if has_stalled is not None:
            self._stalls.append(has_stalled)
        loss = float(local.loss) if _is_finite(local) else np.inf
        return Candidate(point, loss, np.asarray(local.curvature), linearizations)


def _along(
    misfit: Misfit, point: np.ndarray, step: np.ndarray, start: float, damping: float
) -> tuple[np.ndarray, float]:
    """Return the best point that a step from one with the loss `start` leads to, and its loss.

    A robust loss is flatter than its Gauss-Newton model, so the step is doubled while that gains.
    Valleys bend, so each trial is brought back to the floor with the Jacobian that is at hand, as
    in the second-order correction of Fletcher (1982), doi:10.1007/BFb0093154.
    """
    best = point
    least = start
    for factor in (1, 2, 4, 8):
        trial = np.clip(point + factor * step, 0, 1)
        local = misfit.linearize(trial, point)
        if not _is_finite(local):
            break
        loss = float(local.loss)
        whitening = _whitening(trial, local, _CAUTION * damping * misfit.metric)
        gradient = local.gradient @ whitening
        if gradient @ gradient / 2 > _NEGLIGIBLE:
            corrected = np.clip(trial - whitening @ gradient, 0, 1)
            corrected_loss = float(misfit.loss(corrected))
            if corrected_loss < loss:
                trial = corrected
                loss = corrected_loss
        if not loss < least:
            break
        best = trial
        least = loss
        if gradient @ gradient / 2 < _NEGLIGIBLE:
            break
    return best, least
