"""The misfit as a JAX function, for line searches, users' training loops and samplers.

The windows are stacked and run in one loop, so the program does not grow with their number, and
nothing that a recording holds is part of its structure.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._fields import Real
from .._jax.devices import find_device
from ..mechanism.measured import Measured
from .estimator import Options
from .forward import ForwardModel
from .loss import Linearization, robust_loss
from .model import Model, SolveSpan, advance
from .multiple_shooting.anchors import Anchor, anchored_readings, anchors, lock_on
from .multiple_shooting.pooling import Segment
from .parameters import Point, PriorRows
from .problem import Problem

_Tree = TypeVar("_Tree")

Measure: TypeAlias = Callable[[Array, Array], tuple[Array | np.ndarray, Array | np.ndarray]]
"""A function like `robust_loss`: it gives a loss, and its slope by each squared residual."""

_Spline: TypeAlias = tuple[np.ndarray, np.ndarray]
"""The knots and the polynomials of a `Measured` signal."""


class WindowData(NamedTuple):
    """The measurements of one window, padded to the length that all windows share.

    From a known start, each recording is one window.
    """

    recording: Int[np.ndarray, ""]
    """The index of the window's recording."""
    used: Int[np.ndarray, " unknowns"]
    """The indices in a point of the model's keys, and then of the window's state."""
    times: Float[np.ndarray, " times"]
    ages: Float[np.ndarray, " times"]
    """The time (s) since `origin`. If XLA computed it, rounding could lose the last sample."""
    measured: Float[np.ndarray, "times sensors"]
    present: Bool[np.ndarray, "times sensors"]
    origin: Real
    """The time (s) from which the horizon counts."""
    lag: Real
    """How long (s) before `origin` the run starts."""
    anchor: Anchor | None
    """The state at which the window locked on, or None for the mechanism's initial state."""


class TracedMisfit(eqx.Module):
    """The misfit of the first `horizon` seconds of each window, plus that of the priors.

    Its shapes do not depend on the horizon, which may be traced: every window has as many rows as
    the longest, and those beyond the horizon are zero.
    """

    model: Model
    """The model, without the samples of its measured inputs."""
    inputs: list[_Spline]
    """The spline of each measured input, stacked by recording."""
    windows: WindowData
    """The data of all the windows, stacked along a leading axis."""
    noise: Float[np.ndarray, " sensors"]
    prior: PriorRows
    horizon: Real
    tolerance: Real
    share: Real
    """The share of the study's windows that this holds.

    It scales the priors, so that the losses of batches add up to that of the whole.
    """

    @classmethod
    def from_start(cls, problem: Problem, length: int = 0) -> Self:
        """Build the misfit of whole recordings from a known start, in at least `length` rows."""
        length = max(length, *map(len, problem.forwards))
        windows = [
            _window_data(index, forward, slice(None), length, forward.origin)
            for index, forward in enumerate(problem.forwards)
        ]
        return cls._of(problem, windows, problem.unknowns.prior, length)

    @classmethod
    def in_windows(cls, problem: Problem, segments: list[Segment], length: int = 0) -> Self:
        """Build the misfit of shooting windows, whose states' coordinates follow the problem's."""
        length = max(length, *(window.end - window.first for _, _, window in segments))
        windows = []
        size = problem.size
        for (index, _, window), anchor in zip(segments, anchors(problem, segments), strict=True):
            forward = problem.forwards[index]
            rows = slice(window.first, window.end)
            data = _window_data(index, forward, rows, length, forward.times[window.first])
            used = np.r_[data.used, size + np.arange(anchor.basis.shape[1])]
            windows.append(data._replace(used=used, lag=forward.lag, anchor=anchor))
            size += anchor.basis.shape[1]
        prior = PriorRows(
            *(np.pad(field, (0, size - problem.size)) for field in problem.unknowns.prior)
        )
        return cls._of(problem, windows, prior, max(map(len, problem.forwards)))

    @classmethod
    def _of(cls, problem: Problem, windows: list[WindowData], prior: PriorRows, knots: int) -> Self:
        """Stack the windows, and pad each measured input's spline to at least `knots` knots."""
        first = problem.forwards[0]
        stacked = _stacked(windows)
        model = _with_inputs(first.model, [(None, None)] * len(_inputs(first.model)))
        by_recording = [_inputs(forward.model) for forward in problem.forwards]
        for signal in itertools.chain(*by_recording):
            knots = max(knots, len(np.asarray(signal.knots)))
        inputs = [[_padded(signal, knots) for signal in row] for row in by_recording]
        return cls(
            model=dataclasses.replace(model, solver=problem.study.solver),
            inputs=_stacked(inputs),
            windows=stacked,
            noise=first.noise,
            prior=prior,
            horizon=np.max(stacked.ages[stacked.present.any(axis=2)], initial=0.0),
            tolerance=np.float64(first.tolerance),
            share=np.float64(1.0),
        )

    def batch(self, indices: Int[Array, " batch"]) -> Self:
        """Return the misfit of these windows alone. An index that is out of range makes it NaN."""
        count = len(self.windows.times)
        windows = jax.tree.map(lambda stack: jnp.asarray(stack)[indices], self.windows)
        nan_if_invalid = jnp.where((-count <= indices) & (indices < count), 0.0, jnp.nan)
        windows = windows._replace(measured=windows.measured + nan_if_invalid[:, None, None])
        return dataclasses.replace(self, windows=windows, share=self.share * (len(indices) / count))

    def model_for(self, recording: Real) -> Model:
        """Return the model with the measured inputs of the recording that has this index."""
        splines = jax.tree.map(lambda stack: jnp.asarray(stack)[recording], self.inputs)
        return _with_inputs(self.model, splines)

    @property
    def counted(self) -> Bool[Array, "rows sensors"]:
        """For each row of `residuals`, which sensors measured it within the horizon."""
        return jnp.reshape(self._counted(self.windows), (-1, len(self.noise)))

    def residuals(self, point: Point) -> Float[Array, "rows sensors"]:
        """Return the model less the measurement over the noise, with the windows end to end.

        All the rows of a window whose solve fails are NaN.
        """
        return self._map_windows(self._residuals, point).reshape(-1, len(self.noise))

    def loss(self, point: Point, measure: Measure = robust_loss) -> Float[Array, ""]:
        """Return the `measure` of the residuals, plus the priors' chi-squared."""
        prior = jnp.sum(self.prior.residuals(point) ** 2)
        return jnp.asarray(measure(self.residuals(point), self.counted)[0] + self.share * prior)

    def linearize(self, point: Point, measure: Measure = robust_loss) -> Linearization:
        """Return the `loss`, with its gradient and its Gauss-Newton curvature."""

        def with_jacobian(unknowns: Array, window: WindowData) -> tuple[Array, Array]:
            both = jax.jacfwd(lambda at: (self._residuals(at, window),) * 2, has_aux=True)
            return both(unknowns)

        jacobian, residuals = self._map_windows(with_jacobian, point)
        loss, slopes = measure(residuals.reshape(-1, len(self.noise)), self.counted)
        weighted = 2 * slopes.reshape(*residuals.shape, 1) * jacobian
        used = self.windows.used
        offset = point - self.prior.centre
        precision = self.share * self.prior.weights**2
        # The indices are those of a window, a time and a sensor, and two of its unknowns.
        gradients = jnp.einsum("wtsi,wts->wi", weighted, residuals)
        curvatures = jnp.einsum("wtsi,wtsj->wij", weighted, jacobian)
        return Linearization(
            loss + precision @ offset**2,
            jnp.asarray(2 * precision * offset).at[used].add(gradients),
            jnp.diag(2 * precision).at[used[:, :, None], used[:, None, :]].add(curvatures),
        )

    def _map_windows(self, function: Callable[[Array, WindowData], _Tree], point: Point) -> _Tree:
        """Apply `function` to each window's coordinates and data, and stack the results."""
        arguments = jnp.asarray(point)[self.windows.used], self.windows
        if find_device(None).platform != "cpu":
            return jax.vmap(function)(*arguments)
        return jax.lax.map(lambda pair: function(*pair), arguments)

    def _counted(self, window: WindowData) -> Bool[Array, "... times sensors"]:
        return jnp.asarray(window.ages <= self.horizon)[..., None] & window.present

    def _residuals(self, unknowns: Array, window: WindowData) -> Float[Array, "times sensors"]:
        model = self.model_for(window.recording)
        counted = self._counted(window)
        stop = jnp.max(jnp.where(counted.any(axis=1), window.times, window.origin))
        stretch = SolveSpan(
            times=window.times,
            start=window.origin - window.lag,
            stop=stop,
            lag=window.lag,
            tolerance=self.tolerance,
            budget=None if window.anchor is None else np.float64(np.inf),
        )
        if window.anchor is None:
            readings, _, _ = advance.traceable(model, unknowns, None, stretch)
        else:
            readings = anchored_readings(unknowns, (model, window.anchor, stretch))
        errors = jnp.where(counted, readings - window.measured, 0.0) / self.noise[None, :]
        return jnp.where(jnp.isfinite(errors).all(), errors, jnp.nan)


def traced_misfit(problem: Problem, options: Options, length: int = 0) -> TracedMisfit:
    """Build a problem's misfit. If the initial state is unknown, first search for its windows."""
    if problem.has_unknown_state:
        return TracedMisfit.in_windows(problem, lock_on(problem, options), length)
    return TracedMisfit.from_start(problem, length)


def _window_data(
    index: int, forward: ForwardModel, rows: slice, length: int, origin: float
) -> WindowData:
    """Cut `rows` out of the recording that has this index, and pad them to `length`."""
    spare = (0, length - len(forward.times[rows]))
    times = np.pad(forward.times[rows], spare, mode="edge")
    measured = np.pad(forward.measured[rows], (spare, (0, 0)))
    present = np.pad(forward.present[rows], (spare, (0, 0)))
    return WindowData(
        recording=np.array(index),
        used=forward.used,
        times=times,
        ages=times - origin,
        measured=measured,
        present=present,
        origin=origin,
        lag=0.0,
        anchor=None,
    )


def _stacked(trees: Sequence[_Tree]) -> _Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _is_input(part: object) -> bool:
    return isinstance(part, Measured)


def _inputs(model: Model) -> list[Measured]:
    return list(filter(_is_input, jax.tree.leaves(model, is_leaf=_is_input)))


def _with_inputs(model: Model, splines: Sequence[_Spline | tuple[None, None]]) -> Model:
    """Give the model's measured inputs these `splines`, which are in the order of `_inputs`."""
    remaining = iter(splines)

    def following(part: object) -> object:
        if not isinstance(part, Measured):
            return part
        knots, polynomials = next(remaining)
        return dataclasses.replace(part, knots=knots, polynomials=polynomials)

    return jax.tree.map(following, model, is_leaf=_is_input)


def _padded(signal: Measured, count: int) -> _Spline:
    """Return the signal's spline with `count` knots.

    The added knots repeat the last one, and their polynomials continue the last piece.
    """
    knots = np.asarray(signal.knots)
    polynomials = np.asarray(signal.polynomials)
    last = polynomials[-1]
    spare = count - len(knots)
    onward = [  # The Taylor coefficients of the last piece at its end, from the highest down.
        np.polyval(np.polyder(last, order), knots[-1] - knots[-2]) / math.factorial(order)
        for order in reversed(range(len(last)))
    ]
    return np.pad(knots, (0, spare), "edge"), np.vstack([polynomials, np.tile(onward, (spare, 1))])
