"""The fit of one window's initial state, and optionally of the parameters with it."""

from typing import NamedTuple

import numpy as np
import scipy

from ..descent import Descent
from ..forward import Window
from ..loss import Linearization, gauss_newton, quadratic, robust_loss, total
from .survey import Survey

_SPAN = 8.0
"""The width of the unit cube in a state's coordinates, in units of the state's spread."""


class QuadraticPrior(NamedTuple):
    """What the priors and the other windows say about the point, as a quadratic loss."""

    centre: np.ndarray
    curvature: np.ndarray


class WindowMisfit:
    """The loss of one window, over the point and then its state, all on the unit cube.

    Without a `prior`, the point is held and the state's coordinates are the only unknowns.

    Pulses that miss each other give no gradient. So with `smooth`, the residuals of sensors that
    see impacts as pulses are integrated, which turns a mistimed pulse into a step whose width can
    be descended.
    """

    def __init__(
        self, survey: Survey, window: Window, prior: QuadraticPrior | None, smooth: bool
    ) -> None:
        self._survey = survey
        self._window = window
        self._prior = prior
        self._smooth = smooth
        self._coordinates = survey.coordinates(window)
        self._shared = 0 if prior is None else len(window.point)
        self._present = survey.forward.present[window.first : window.end]
        self.start = np.r_[window.point[: self._shared], np.full(self._coordinates.size, 0.5)]
        self.metric = np.ones(len(self.start))

    def window_at(self, unknowns: np.ndarray) -> tuple[Window, np.ndarray]:
        """Return the window that `unknowns` stand for, and the tangents of its state."""
        point = self._window.point if self._prior is None else unknowns[: self._shared]
        state, tangents = self._coordinates.place(point, (unknowns[self._shared :] - 0.5) * _SPAN)
        tangents = tangents * np.where(np.arange(tangents.shape[1]) < len(point), 1, _SPAN)
        return self._window._replace(point=point, state=state), tangents

    def _filtered(self, values: np.ndarray) -> np.ndarray:
        """If `smooth`, pass the impulsive sensors' columns through a leaky integrator, in place."""
        if self._smooth:
            memory = 1 - 2 / max(len(values), 4)
            pulses = self._survey.impulsive
            gain = np.sqrt(1 - memory**2)  # White noise then keeps its variance.
            values[:, pulses] = scipy.signal.lfilter([gain], [1, -memory], values[:, pulses], 0)
        return values

    def _prior_loss(self, unknowns: np.ndarray) -> Linearization:
        offset = np.zeros(len(unknowns))
        curvature = np.zeros((len(unknowns),) * 2)
        if self._prior is not None:
            offset[: self._shared] = unknowns[: self._shared] - self._prior.centre
            curvature[: self._shared, : self._shared] = self._prior.curvature
        return quadratic(offset, curvature)

    def loss(self, unknowns: np.ndarray) -> float:
        window, _ = self.window_at(unknowns)
        residuals = self._filtered(self._survey.forward.run(window).residuals)
        of_data, _ = robust_loss(residuals, self._present)
        return float(of_data + self._prior_loss(unknowns).loss)

    def linearize(self, unknowns: np.ndarray, earlier: np.ndarray | None = None) -> Linearization:
        if earlier is not None:  # A window is too short for its valley to bend, so none is sought.
            flat = quadratic(0 * unknowns, np.zeros((len(unknowns),) * 2))
            return flat._replace(loss=np.float64(self.loss(unknowns)))
        linear = self._survey.forward.linearize(*self.window_at(unknowns))
        residuals, jacobian = map(self._filtered, linear)
        if self._prior is None:  # The point is held, so its columns go.
            jacobian = jacobian[..., len(self._window.point) :]
        return total(gauss_newton(residuals, jacobian, self._present), self._prior_loss(unknowns))


class WindowFit(NamedTuple):
    """A window whose state, and perhaps whose point, has been fitted."""

    window: Window
    loss: float
    """The loss per measured value."""
    information: np.ndarray
    """The curvature that this window alone gives the point, with its state left free."""


def fit_window(
    survey: Survey,
    descent: Descent,
    window: Window,
    prior: QuadraticPrior | None = None,
    *,
    smooth: bool = False,
    steps: int = 8,
) -> WindowFit:
    """Descend on the window's misfit. Without a `prior`, only its state moves."""
    misfit = WindowMisfit(survey, window, prior, smooth)
    count = max(survey.count(window), 1)
    # Integrated noise is correlated, so smaller gains there mean nothing.
    optimum = descent.run(misfit, misfit.start, steps, 0.05 * count if smooth else 0.5)
    size = len(window.point)
    information = np.zeros((size, size))
    if prior is not None and np.isfinite(optimum.loss):
        information = _schur_complement(optimum.curvature, size) - prior.curvature
        curvatures, axes = np.linalg.eigh(information)
        information = (axes * np.maximum(curvatures, 0)) @ axes.T  # Rounding can leave it negative.
    return WindowFit(misfit.window_at(optimum.point)[0], optimum.loss / count, information)


def _schur_complement(curvature: np.ndarray, size: int) -> np.ndarray:
    """Return the curvature in the first `size` coordinates when the others are free to follow."""
    cross = curvature[:size, size:]
    states = curvature[size:, size:]
    damped = states + np.diag(1 + 1e-12 * np.diag(states))
    return curvature[:size, :size] - cross @ np.linalg.solve(damped, cross.T)
