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
from ..simulation.batch import core_count, lane_batch_size, over_rows, suits_lanes
from .descent import Descent
from .estimator import Options
from .loss import Linearization
from .parameters import Point, PriorRows, sobol_points
from .points import PointLayout, numbers
from .posterior.density import LogDensity, fitted_values
from .problem import Problem
from .result import FitResult
from .study import Study
from .traced import TracedMisfit, traced_misfit


def _count(misfit: TracedMisfit) -> Array:
    return jnp.maximum(misfit.counted.sum(), 1)


@jax.jit
def _loss(misfit: TracedMisfit, point: Array) -> Array:
    return misfit.loss(point) / _count(misfit)


@jax.jit
def _linearize(misfit: TracedMisfit, point: Array) -> Linearization:
    return Linearization(*(part / _count(misfit) for part in misfit.linearize(point)))


_residuals, _batch = jax.jit(TracedMisfit.residuals), jax.jit(TracedMisfit.batch)


@jax.tree_util.register_pytree_node_class
class Objective:
    """The loss that shooting descends, as a JAX function and a pytree.

    `objective(point, horizon)` takes a point in the unit cube, which has one coordinate for each
    of `names`; `clip` the point after each update. Only the first `horizon` seconds of each
    recording are simulated (at most `duration`), and a new horizon does not recompile. The loss is
    a robust mean square in units of each sensor's `noise`: about 1.1 for a perfect model, and
    infinite where the solve fails. The study's `uncertain` values follow its parameters among the
    names, and their priors add to the loss. Values without bounds, such as a network's weights,
    have a coordinate for each element, which is not confined to the cube.

    Its leaves are the recordings, the noise, the bounds and the mechanism's numbers, so objectives
    of one shape share a compilation, and can be stacked for `jax.vmap`. Recordings are padded to
    the longest, or to `length` samples, which gives one shape to studies of unequal recordings.

    If the study's `initial_state` is "unknown", the recordings are first covered with `windows`,
    as in `MultipleShooting`, by a search that `seed` repeats. That takes about as long as a fit.
    The windows then stand in for the recordings, and their start states are the last coordinates.
    """

    _misfit: TracedMisfit
    _layout: PointLayout

    def __init__(self, study: Study, *, length: int | None = None, seed: int = 0) -> None:
        require_type(study, Study, "study", "a Study, as diffclear.load returns")
        problem, rng = Problem(study), _generator(seed)
        longest = max(len(recording.times) for recording in study.recordings)
        with located("length"):
            if length is not None and Count().convert(length) < longest:
                raise InputError(
                    f"must be at least {longest}, the samples of the longest recording."
                )
        misfit = traced_misfit(problem, Options(Descent(optax.sgd(1.0)), rng), int(length or 0))
        self._misfit, self._layout = jax.device_put((misfit, PointLayout.of(problem, misfit)))

    def tree_flatten(self) -> tuple[tuple[TracedMisfit, PointLayout], None]:
        return (self._misfit, self._layout), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[TracedMisfit, PointLayout]) -> Self:
        objective = object.__new__(cls)
        objective._misfit, objective._layout = children
        return objective

    @property
    def names(self) -> tuple[str, ...]:
        """What each coordinate of a point stands for."""
        return self._layout.names

    @property
    def duration(self) -> Real:
        """The longest horizon, in seconds."""
        return _plain(self._misfit.horizon)

    @property
    def noise(self) -> dict[str, Real]:
        """For each sensor, its stated noise or else that which its signal shows, in SI units."""
        noise, sensors = self._misfit.noise, self._misfit.model.mechanism.sensors
        noise = noise if is_traced(noise) else np.asarray(noise)
        return {name: _plain(noise[..., index]) for index, name in enumerate(sensors)}

    @property
    def windows(self) -> int:
        """How many runs make up the loss. From a known start, there is one for each recording."""
        return self._misfit.shots.recording.shape[-1]

    def __call__(self, point: Point, horizon: Real | None = None) -> Float[Array, ""]:
        return _loss(self._until(horizon), self._layout.checked(point))

    def residuals(self, point: Point, horizon: Real | None = None) -> Float[Array, "times sensors"]:
        """Model less measurement over `noise`, the padded recordings end to end.

        It is zero in gaps and beyond the horizon, and NaN where the solve fails.
        """
        return _residuals(self._until(horizon), self._layout.checked(point))

    def linearize(self, point: Point, horizon: Real | None = None) -> Linearization:
        """The `loss`, its `gradient`, and the `curvature` matrix with which to precondition it."""
        return _linearize(self._until(horizon), self._layout.checked(point))

    def batch(self, indices: Sequence[int] | np.ndarray | Array) -> "Objective":
        """The objective of a minibatch: the recordings, or windows, with these `indices`.

        They may be traced. Its points are the same, and its priors count in proportion to its
        size, so that its loss is an estimate of the whole one.
        """
        found, count = numbers(indices), self.windows
        if found is None or found.ndim != 1 or not found.size or found.dtype.kind == "f":
            raise wrong_type(indices, "indices", "a list of whole numbers, such as [0]")
        if (
            not is_traced(found)
            and not -count <= min(found.tolist()) <= max(found.tolist()) < count
        ):
            raise InputError(f"must be from 0 to {count - 1}, not {found}.", "indices")
        return self.tree_unflatten(None, (_batch(self._until(None), found), self._layout))

    def log_density(self, around: FitResult | Point, horizon: Real | None = None) -> LogDensity:
        """The log of the posterior density, in coordinates that suit any sampler.

        They are whitened by the curvature `around` a point, which should be near the optimum. A
        `FitResult` supplies its estimates, its final tolerance and, by default, its horizon.
        """
        misfit = self._until(horizon)
        if isinstance(around, FitResult):
            point = self.point(fitted_values(around, self._layout))
            misfit = self._until(around.horizon if horizon is None else horizon)
            misfit = dataclasses.replace(misfit, tolerance=jnp.float64(around.solver.tolerance))
        elif numbers(around) is None and not isinstance(around, Mapping):
            raise wrong_type(around, "around", "a FitResult or a point")
        else:
            point = around
        return LogDensity.around(misfit, self._layout, self._layout.checked(point, "around"))

    def scan(
        self, count: int, horizon: Real | None = None, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """`count` Sobol points and their losses, best first. Weights and states are not varied."""
        with located("count"):
            count = Count().convert(count)
        misfit, points = self._until(horizon), np.tile(self.point(), (count, 1))
        (varied,) = np.nonzero(np.asarray(self._layout.scaling.bounded))
        if not varied.size:
            raise InputError("no parameter has bounds to scan. Start from objective.point().")
        prior = PriorRows(*(np.asarray(own)[varied] for own in misfit.prior))
        points[:, varied] = sobol_points(count, prior, _generator(seed))
        gains = suits_lanes(misfit.model_for(0).mechanism, misfit.model.solver)
        batch = lane_batch_size(count, core_count()) if gains else 1
        losses = over_rows(partial(_loss, misfit), points, batch)
        order = np.argsort(losses, kind="stable")
        return points[order], losses[order]

    def values(self, point: Point) -> dict[str, Real]:
        """The values, in SI units, that a point stands for, as `with_values` takes them."""
        return self._layout.values(self._layout.checked(point))

    def point(self, values: Mapping[str, Real] | None = None) -> np.ndarray:
        """The point for these values; any that are left out are the mechanism's own."""
        return self._layout.point({} if values is None else values)

    def clip(self, point: Point) -> Float[Array, " coordinates"]:
        """The nearest point within the bounds."""
        point = self._layout.checked(point)
        return jnp.where(self._layout.bounded, jnp.clip(point, 0, 1), point)

    def _until(self, horizon: Real | None) -> TracedMisfit:
        if np.ndim(self._misfit.horizon):
            raise InputError("this is a stack of objectives. Map over it with jax.vmap.")
        if horizon is None:
            return self._misfit
        found = numbers(horizon)
        if found is None or found.ndim or not (is_traced(found) or float(found) >= 0):
            raise wrong_type(horizon, "horizon", "a time in seconds, or None for all")
        return dataclasses.replace(self._misfit, horizon=jnp.asarray(found, dtype=float))


def _plain(value: Array | np.ndarray) -> Real:
    """A float, unless the value is traced or belongs to a stack."""
    return value if is_traced(value) or np.ndim(value) else float(value)


def _generator(seed: int) -> np.random.Generator:
    with converting(seed, "seed", "a whole number that is not negative"):
        return np.random.default_rng(seed)
