"""The log of the posterior density, in coordinates in which it is nearly a standard normal."""

import dataclasses
import warnings
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from ..._errors import ComputationError, InputError
from ..._fields import Real, is_traced
from ..loss import Linearization
from ..parameters import Point
from ..points import PointLayout
from ..result import Difference, FitResult
from ..traced import TracedMisfit

_LEAST_MEAN_SQUARE = 1e-6
"""A floor, in units of a sensor's noise, that keeps the density of a noise-free record finite."""

_UNIFORM_PRECISION = 12.0
"""The inverse of the variance of a coordinate of which only the bounds are known."""

_Position = Float[Array, " coordinates"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class LogDensity:
    """The log of a study's posterior density, for use with any JAX sampler.

    `Objective.log_density` makes one. `density(position)` gives the log-density up to a constant,
    and `-inf` where the solve fails. It is a JAX function, and a pytree.

    A position is any vector of `size` numbers, and `values` converts one to SI values. Zero is
    about the point that the density was made around. If that is the optimum, the density is close
    to a standard normal, so a sampler needs no mass matrix.

    The noise is white and normal. For a sensor that states no `noise`, the level is integrated out
    under a prior that is uniform in its logarithm. A parameter's prior is uniform between its
    bounds, in the logarithm if they are a decade or more apart.
    """

    _misfit: TracedMisfit
    _layout: PointLayout
    _centre: _Position
    """The point at position zero, with each bounded coordinate as its normal quantile."""
    _whitening: Float[Array, "coordinates coordinates"]
    """A square root of the covariance in those unbounded coordinates."""

    @classmethod
    def around(cls, misfit: TracedMisfit, layout: PointLayout, point: Point) -> Self:
        """Make the density that is centred on `point`, and whitened by the curvature there.

        Users call `Objective.log_density` instead.

        Args:
            misfit: The study's loss as a pytree.
            layout: What each coordinate of a point stands for.
            point: A point of the objective, ideally its optimum.

        Raises:
            ComputationError: If the solve or its derivatives fail at `point`.
        """
        centre, whitening = _whitened(_linearize(misfit, point), point, layout.bounded)
        if not is_traced(whitening) and not np.isfinite(whitening).all():
            raise ComputationError(
                "the solve or its derivatives fail at this point, so it has no curvature. Choose "
                "a point near the optimum, or pass the result of a fit."
            )
        return cls(misfit, layout, centre, whitening)

    @property
    def size(self) -> int:
        """The number of entries in a position."""
        return len(self._layout.names)

    def __call__(self, position: _Position) -> Float[Array, ""]:
        """Return the log-density at a position, up to a constant.

        Args:
            position: A vector of `size` numbers.
        """
        return _log_density(self, self._layout.checked(position, "position"))

    def point(self, position: _Position) -> Float[Array, " coordinates"]:
        """Return the objective's point that a position stands for.

        Args:
            position: A vector of `size` numbers.
        """
        unbounded = self._unbounded(self._layout.checked(position, "position"))
        return jnp.where(self._layout.bounded, ndtr(unbounded), unbounded)

    def values(self, position: _Position) -> dict[str, Real]:
        """Return the values that a position stands for, by name and in SI units.

        Args:
            position: A vector of `size` numbers. For many positions, use `jax.vmap`.
        """
        return self._layout.values(self.point(position))

    def _at_tolerance(self, tolerance: float) -> Self:
        misfit = dataclasses.replace(self._misfit, tolerance=jnp.float64(tolerance))
        return dataclasses.replace(self, _misfit=misfit)

    def _shifts(self, gradient_change: np.ndarray) -> np.ndarray:
        """Return by how many standard deviations each unknown moves if the gradient changes so."""
        rows = np.asarray(self._whitening)[: self._layout.unknowns]
        return rows @ gradient_change / np.linalg.norm(rows, axis=1)

    def _unbounded(self, position: _Position) -> _Position:
        return self._centre + self._whitening @ position


def _deviance(misfit: TracedMisfit, residuals: Array, counted: Array) -> tuple[Array, Array]:
    """Return minus twice the log-likelihood, and its derivative by each residual's square."""
    sensors = misfit.model.mechanism.sensors.values()
    is_stated = np.array([sensor.noise is not None for sensor in sensors])
    squares = jnp.sum(residuals**2, axis=0)
    counts = counted.sum(axis=0)
    level = squares / jnp.maximum(counts, 1) + _LEAST_MEAN_SQUARE
    # Integrating out an unknown noise level leaves the count times the log of the mean square.
    deviance = jnp.sum(jnp.where(is_stated, squares, counts * jnp.log(level)))
    slopes = jnp.broadcast_to(jnp.where(is_stated, 1.0, 1 / level), residuals.shape)
    return jnp.where(jnp.isnan(deviance), jnp.inf, deviance), slopes


@jax.jit
def _log_density(density: LogDensity, position: _Position) -> Array:
    misfit = density._misfit
    unbounded = density._unbounded(position)
    deviance = misfit.loss(density.point(position), partial(_deviance, misfit)) / misfit.share
    # The slope of the normal distribution function is the normal density.
    return -(deviance + jnp.sum(jnp.where(density._layout.bounded, unbounded, 0.0) ** 2)) / 2


@jax.jit
def _linearize(misfit: TracedMisfit, point: Array) -> Linearization:
    """Return minus the log-density in the unit cube, with its gradient and curvature."""
    parts = misfit.linearize(point, partial(_deviance, misfit))
    return Linearization(*(part / (2 * misfit.share) for part in parts))


@jax.jit
def _whitened(quadratic: Linearization, point: Array, bounded: Array) -> tuple[Array, Array]:
    """Return the centre in the unbounded coordinates, and a square root of the covariance there."""
    # A bound is infinitely far away in those, so a point on one moves in to where the mass is.
    inverse_width = jnp.sqrt(jnp.diag(quadratic.curvature) + _UNIFORM_PRECISION)
    steepness = inverse_width + jnp.abs(quadratic.gradient)
    quantile = ndtri(jnp.clip(point, 1 / steepness, 1 - 1 / steepness))
    slope = jnp.where(bounded, norm.pdf(quantile), 1.0)
    pressure = jnp.maximum(-quantile * slope * quadratic.gradient, 0.0)  # Of the data on a bound.
    prior_precision = jnp.where(bounded, 1 + pressure, 0.0)
    precision = quadratic.curvature * jnp.outer(slope, slope) + jnp.diag(prior_precision)
    # The matrix is scaled to a unit diagonal first, so that unequal scales cost no accuracy.
    sizes = jnp.sqrt(jnp.diag(precision))
    strengths, axes = jnp.linalg.eigh(precision / jnp.outer(sizes, sizes))
    root = (axes / jnp.sqrt(jnp.maximum(strengths, 1e-15))[None, :]) @ axes.T / sizes[:, None]
    centre = jnp.where(bounded, quantile, point)
    return centre, jnp.where(jnp.isfinite(quadratic.loss), root, jnp.nan)


def settled(misfit: TracedMisfit, layout: PointLayout, point: Point) -> Point:
    """Return the optimum near `point`, to which a fit that also moved tolerances comes close."""
    local = _linearize(misfit, jnp.asarray(point))
    for _ in range(5):
        step = np.linalg.solve(
            local.curvature + _UNIFORM_PRECISION * np.eye(len(point)), local.gradient
        )
        trial = np.where(layout.bounded, np.clip(point - step, 0, 1), point - step)
        there = _linearize(misfit, jnp.asarray(trial))
        if not there.loss < local.loss - 0.01:
            break
        point = trial
        local = there
    return point


def fitted_values(result: FitResult, layout: PointLayout) -> dict[str, Real]:
    """Return what a fit found for the unknowns of `layout`, as the centre of a density.

    It warns if the fit's residuals are not noise.

    Raises:
        InputError: If the fit has no likelihood, ran out of time, or varied other values.
    """
    if result.estimator == "SyntheticLikelihood":
        raise InputError(
            "no single run follows this record, so the fit compared statistics, and white noise "
            "does not describe its residuals. Use the fit's own intervals.",
            "around",
        )
    if not result.horizon:
        raise InputError("this fit ran out of time. Fit again with a higher limit.", "around")
    names = [place.name for place in layout.places]
    # Tolerances that the fit left about where they were can be held without harm.
    differs = any(isinstance(finding, Difference) for finding in result.findings)
    moved = result.uncertain if differs else ()
    if others := [key for key in (*result.parameters, *moved) if key not in names]:
        raise InputError(
            f"the fit varied {others[0]}, which this objective holds fixed. Give both the same "
            "study, with its `uncertain` values stated, or use fit(study, samples=...).",
            "around",
        )
    if any(warning.code in ("model_error", "poor_fit") for warning in result.warnings):
        warnings.warn(
            "this fit's residuals are not noise, so the density is narrower than the truth. Use "
            "the fit's own intervals, or model what is missing.",
            stacklevel=3,
        )
    values = result.mechanism.values() | result.values
    return {name: values[name] for name in names if name in values}
