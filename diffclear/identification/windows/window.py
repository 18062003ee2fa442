"""One window of a recording, and its own small fit."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.signal import lfilter

from ..._errors import InputError
from ..descent import Descent
from ..landscape import Linearization
from ..loss import robust_loss
from .chart import Chart
from .course import Course

_SPAN = 8.0
"""How many spreads of the state the unit cube covers."""


class Belief(NamedTuple):
    """What other windows have said about the point, as a quadratic loss."""

    centre: np.ndarray
    curvature: np.ndarray


class Window(NamedTuple):
    """The samples from `first` up to `end`, explained by a point and the state at `first`."""

    first: int
    end: int
    point: np.ndarray
    state: np.ndarray

    def restarted(self, course: Course, first: int) -> "Window":
        """The same run, from a later sample."""
        state = course.run(self.point, self.state, self.first, first + 1).states[-1]
        return self._replace(first=first, state=state)

    def level(self, course: Course, since: int = 0) -> float:
        """The mean square residual, in units of the noise, from the sample `since` on."""
        since = max(since, self.first)
        residuals = course.run(self.point, self.state, self.first, self.end).residuals
        count = max(course.present[since : self.end].sum(), 1)
        return float(
            np.nan_to_num(np.sum(residuals[since - self.first :] ** 2) / count, nan=np.inf)
        )


@jax.tree_util.register_static
class _NoLineSearch:
    def loss(self, point: Any) -> Any:
        problem = "one with a line search cannot be used when the initial state is unknown."
        raise InputError(f"{problem} Choose another, such as optax.adam.", "optimizer")


class WindowLandscape:
    """A window's loss over its point and its state; over the state alone, without a belief.

    Pulses that miss each other give no gradient, so with `smooth` those sensors' residuals are
    integrated, which turns a mistimed pulse into a step of a width that can be descended.
    """

    traceable = _NoLineSearch()

    def __init__(
        self,
        course: Course,
        spread: np.ndarray,
        window: Window,
        belief: Belief | None,
        smooth: bool,
    ) -> None:
        self._course, self._window, self._belief, self._smooth = course, window, belief, smooth
        self._chart = Chart(course, spread, window.first, window.point, window.state)
        self._own = 0 if belief is None else len(window.point)
        self._present = course.present[window.first : window.end]
        self.start = np.r_[window.point[: self._own], np.full(self._chart.size, 0.5)]

    def _placed(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        point = self._window.point if self._belief is None else place[: self._own]
        return point, *self._chart.place(point, (place[self._own :] - 0.5) * _SPAN)

    def window(self, place: np.ndarray) -> Window:
        point, state, _ = self._placed(place)
        return self._window._replace(point=point, state=state)

    def _filtered(self, values: np.ndarray) -> np.ndarray:
        if self._smooth:
            memory, pulses = 1 - 2 / max(len(values), 4), self._course.impulsive
            values[:, pulses] = lfilter(
                [np.sqrt(1 - memory**2)], [1, -memory], values[:, pulses], 0
            )
        return values

    def _prior(self, place: np.ndarray) -> Linearization:
        offset, curvature = np.zeros(len(place)), np.zeros((len(place),) * 2)
        if self._belief is not None:
            offset[: self._own] = place[: self._own] - self._belief.centre
            curvature[: self._own, : self._own] = self._belief.curvature
        return Linearization(offset @ curvature @ offset / 2, curvature @ offset, curvature)

    def loss(self, place: np.ndarray) -> float:
        first, end, point, state = self.window(place)
        residuals = self._filtered(self._course.run(point, state, first, end).residuals)
        loss = robust_loss(residuals, self._present)[0] + self._prior(place).loss
        return float(loss) if np.isfinite(loss) else np.inf

    @np.errstate(over="ignore", invalid="ignore")  # A wild run is dropped by its result.
    def linearize(self, place: np.ndarray) -> Linearization:
        point, state, tangents = self._placed(place)
        tangents = tangents * np.where(np.arange(tangents.shape[1]) < len(point), 1, _SPAN)
        linear = self._course.linearized(point, state, tangents, *self._window[:2])
        residuals, jacobian = map(self._filtered, linear)
        jacobian = jacobian[..., len(point) - self._own :].reshape(residuals.size, -1)
        loss, slopes = robust_loss(residuals, self._present)
        weighted = 2 * slopes.reshape(-1, 1) * jacobian
        own = Linearization(loss, residuals.ravel() @ weighted, weighted.T @ jacobian)
        return Linearization(*map(np.add, own, self._prior(place)))


class Refined(NamedTuple):
    window: Window
    loss: float
    """For each measured value."""
    information: np.ndarray
    """The curvature that this window alone gives the point, with its state left free."""


def refine(
    course: Course,
    spread: np.ndarray,
    descent: Descent,
    window: Window,
    belief: Belief | None,
    *,
    smooth: bool,
    steps: int = 8,
) -> Refined:
    landscape = WindowLandscape(course, spread, window, belief, smooth)
    count = max(course.present[window.first : window.end].sum(), 1)
    # Integrated noise is correlated, so smaller gains there mean nothing.
    found = descent.run(landscape, landscape.start, steps, 0.05 * count if smooth else 0.5)
    size = len(window.point)
    information = np.zeros((size, size))
    if belief is not None and np.isfinite(found.loss):
        information = _marginal(found.curvature, size) - belief.curvature
        curvatures, axes = np.linalg.eigh(information)
        information = (axes * np.maximum(curvatures, 0)) @ axes.T  # Rounding can leave it negative.
    return Refined(landscape.window(found.point), found.loss / count, information)


def _marginal(curvature: np.ndarray, size: int) -> np.ndarray:
    """The curvature in the first `size` coordinates when the others are free to follow."""
    cross, states = curvature[:size, size:], curvature[size:, size:]
    damped = states + np.diag(1 + 1e-12 * np.diag(states))
    return curvature[:size, :size] - cross @ np.linalg.solve(damped, cross.T)
