"""The public objective, for users' own training loops and samplers."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from .._errors import InputError, converting, located, require_type, wrong_type
from .._fields import Count, Real, is_traced
from ..identification.descent import Descent
from ..identification.estimator import Options
from ..identification.loss import Linearization
from ..identification.parameters import Point, sobol_points
from ..identification.points import PointLayout, numbers
from ..identification.posterior.density import LogDensity, fitted_values, settled
from ..identification.problem import Problem
from ..identification.result import FitResult
from ..identification.study import Study
from ..identification.traced import TracedMisfit, traced_misfit
from ..simulation.batch import core_count, lane_batch_size, over_rows, suits_lanes


def _count(misfit: TracedMisfit) -> Array:
    """Return the number of measured values within the horizon, or one if there are none."""
    return jnp.maximum(misfit.counted.sum(), 1)


@jax.jit
def _loss(misfit: TracedMisfit, point: Array) -> Array:
    return misfit.loss(point) / _count(misfit)


@jax.jit
def _linearize(misfit: TracedMisfit, point: Array) -> Linearization:
    return Linearization(*(part / _count(misfit) for part in misfit.linearize(point)))


_residuals = jax.jit(TracedMisfit.residuals)
_batch = jax.jit(TracedMisfit.batch)


@jax.tree_util.register_pytree_node_class
class Objective:
    """The misfit of a study, as a JAX function and a pytree.

    Use it for a training loop or a sampler of your own, where `fit` does not serve. It is called
    with a point in the unit cube, which has one coordinate for each of `names`; `clip` the point
    after each update. The study's parameters come first, and then its `uncertain` values, whose
    priors add to the loss. Unlike `fit`, it allows no other tolerance or fault. Values
    without bounds, such as a network's weights, have a coordinate for each element, which is not
    confined to the cube.

    Its leaves are the recordings, the noise, the bounds and the mechanism's numbers, so objectives
    of one shape share a compilation, and can be stacked for `jax.vmap`.

    If the study's `initial_state` is "unknown", the recordings are first covered with windows, as
    in `MultipleShooting`. That takes about as long as a fit. The windows then stand in for the
    recordings, and their start states are the last coordinates.

    Args:
        study: The mechanism, its recordings and the parameters to fit.
        length: The number of samples to which each recording is padded, which gives one shape to
            studies of unequal recordings. By default it is that of the longest.
        seed: The seed of the search for windows. It has no effect from a known start.

    Raises:
        InputError: If the study has nothing to fit, or `length` is less than a recording's.
    """

    _misfit: TracedMisfit
    _layout: PointLayout

    def __init__(self, study: Study, *, length: int | None = None, seed: int = 0) -> None:
        require_type(study, Study, "study", "a Study, as diffclear.load returns")
        problem = Problem(study)
        rng = _generator(seed)
        longest = max(len(recording.times) for recording in study.recordings)
        with located("length"):
            if length is not None and Count().convert(length) < longest:
                raise InputError(
                    f"must be at least {longest}, the samples of the longest recording."
                )
        misfit = traced_misfit(problem, Options(Descent(optax.sgd(1.0)), rng), int(length or 0))
        self._misfit, self._layout = jax.device_put((misfit, PointLayout.of(problem, misfit)))

    def tree_flatten(self) -> tuple[tuple[TracedMisfit, PointLayout], None]:
        """Split the objective into its children, for JAX's pytree protocol."""
        return (self._misfit, self._layout), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[TracedMisfit, PointLayout]) -> Self:
        """Rebuild an objective from its children, for JAX's pytree protocol."""
        objective = object.__new__(cls)
        objective._misfit, objective._layout = children
        return objective

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each coordinate of a point."""
        return self._layout.names

    @property
    def duration(self) -> Real:
        """The longest horizon (s), which takes in every sample."""
        return _plain(self._misfit.horizon)

    @property
    def noise(self) -> dict[str, Real]:
        """Each sensor's noise in SI units: as stated, or else as estimated from its signal."""
        noise = self._misfit.noise
        sensors = self._misfit.model.mechanism.sensors
        noise = noise if is_traced(noise) else np.asarray(noise)
        return {name: _plain(noise[..., index]) for index, name in enumerate(sensors)}

    @property
    def windows(self) -> int:
        """The number of runs that make up the loss. From a known start, each recording is one."""
        return self._misfit.windows.recording.shape[-1]

    def __call__(self, point: Point, horizon: Real | None = None) -> Float[Array, ""]:
        """Evaluate the loss at a point.

        Args:
            point: One coordinate for each of `names`.
            horizon: How many seconds of each recording to simulate, or None for all. It may be
                traced, and a new value does not recompile.

        Returns:
            A robust mean square of the residuals, in units of each sensor's `noise`. It is about
            1.1 for a perfect model, and infinite where the solve fails.
        """
        return _loss(self._until(horizon), self._layout.checked(point))

    def residuals(self, point: Point, horizon: Real | None = None) -> Float[Array, "times sensors"]:
        """Evaluate the model less the measurement, divided by each sensor's `noise`.

        Args:
            point: One coordinate for each of `names`.
            horizon: How many seconds of each recording to simulate, or None for all.

        Returns:
            An array with a column for each sensor, and the padded recordings end to end in its
            rows. It is zero in gaps and beyond the horizon, and NaN where the solve fails.
        """
        return _residuals(self._until(horizon), self._layout.checked(point))

    def linearize(self, point: Point, horizon: Real | None = None) -> Linearization:
        """Evaluate the loss with its derivatives, for a second-order or preconditioned step.

        Args:
            point: One coordinate for each of `names`.
            horizon: How many seconds of each recording to simulate, or None for all.

        Returns:
            A named tuple of the `loss`, its `gradient` and its Gauss-Newton `curvature` matrix.
        """
        return _linearize(self._until(horizon), self._layout.checked(point))

    def batch(self, indices: Sequence[int] | np.ndarray | Array) -> "Objective":
        """Return the objective of a minibatch of the recordings, or of the windows.

        Its points are the same, and its priors count in proportion to its size, so that its loss is
        an estimate of the whole one.

        Args:
            indices: The indices of the recordings or windows. They may be traced, and one that is
                out of range then makes the loss infinite.
        """
        chosen = numbers(indices)
        count = self.windows
        if chosen is None or chosen.ndim != 1 or not chosen.size or chosen.dtype.kind == "f":
            raise wrong_type(indices, "indices", "a list of whole numbers, such as [0]")
        if not is_traced(chosen) and not all(-count <= index < count for index in chosen.tolist()):
            raise InputError(f"must be from 0 to {count - 1}, not {chosen}.", "indices")
        return self.tree_unflatten(None, (_batch(self._until(None), chosen), self._layout))

    def log_density(self, around: FitResult | Point, horizon: Real | None = None) -> LogDensity:
        """Return the log of the posterior density, in coordinates that suit any sampler.

        Args:
            around: A point near the optimum, whose curvature whitens the coordinates. A `FitResult`
                supplies its estimates and its final tolerance.
            horizon: How many seconds of each recording to simulate. None is the horizon of a
                `FitResult`, and otherwise all.
        """
        misfit = self._until(horizon)
        if isinstance(around, FitResult):
            point = self.point(fitted_values(around, self._layout))
            misfit = self._until(around.horizon if horizon is None else horizon)
            misfit = dataclasses.replace(misfit, tolerance=jnp.float64(around.solver.tolerance))
            point = settled(misfit, self._layout, point)
        elif numbers(around) is None and not isinstance(around, Mapping):
            raise wrong_type(around, "around", "a FitResult or a point")
        else:
            point = around
        return LogDensity.around(misfit, self._layout, self._layout.checked(point, "around"))

    def scan(
        self, count: int, horizon: Real | None = None, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the loss at Sobol points across the bounds, to find a start for a descent.

        Learned weights and the states of windows are not varied.

        Args:
            count: The number of points.
            horizon: How many seconds of each recording to simulate, or None for all.
            seed: The seed that scrambles the Sobol sequence.

        Returns:
            The points, as the rows of an array, and their losses, both with the best first.

        Raises:
            InputError: If no parameter has bounds.
        """
        with located("count"):
            count = Count().convert(count)
        misfit = self._until(horizon)
        points = np.tile(self.point(), (count, 1))
        (varied,) = np.nonzero(np.asarray(self._layout.scaling.bounded))
        if not varied.size:
            raise InputError("no parameter has bounds to scan. Start from objective.point().")
        prior = jax.device_get(misfit.prior).part(varied)
        points[:, varied] = sobol_points(count, prior, _generator(seed))
        use_lanes = suits_lanes(misfit.model_for(0).mechanism, misfit.model.solver)
        batch = lane_batch_size(count, core_count()) if use_lanes else 1
        losses = over_rows(partial(_loss, misfit), points, batch)
        order = np.argsort(losses, kind="stable")
        return points[order], losses[order]

    def values(self, point: Point) -> dict[str, Real]:
        """Return the values at a point, by key and in SI units, as `with_values` takes them."""
        return self._layout.values(self._layout.checked(point))

    def point(self, values: Mapping[str, Real] | None = None) -> np.ndarray:
        """Return the point at which the unknowns have these values.

        Args:
            values: Numbers or arrays in SI units, by name. Any that are left out are taken from the
                mechanism, and any beyond a bound are moved on to it.
        """
        return self._layout.point({} if values is None else values)

    def clip(self, point: Point) -> Float[Array, " coordinates"]:
        """Return the nearest point within the bounds. Learned weights are left as they are."""
        point = self._layout.checked(point)
        return jnp.where(self._layout.bounded, jnp.clip(point, 0, 1), point)

    def _until(self, horizon: Real | None) -> TracedMisfit:
        """Return the misfit of the first `horizon` seconds, after checking that argument."""
        if np.ndim(self._misfit.horizon):
            raise InputError("this is a stack of objectives. Map over it with jax.vmap.")
        if horizon is None:
            return self._misfit
        seconds = numbers(horizon)
        if seconds is None or seconds.ndim or not (is_traced(seconds) or float(seconds) >= 0):
            raise wrong_type(horizon, "horizon", "a time in seconds, or None for all")
        return dataclasses.replace(self._misfit, horizon=jnp.asarray(seconds, dtype=float))


def _plain(value: Real) -> Real:
    """Return a float, unless the value is traced or belongs to a stack of objectives."""
    return value if is_traced(value) or np.ndim(value) else float(value)


def _generator(seed: int) -> np.random.Generator:
    with converting(seed, "seed", "a whole number that is not negative"):
        return np.random.default_rng(seed)
