"""The public objective, for users' own training loops."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._fields import Real
from ..simulation.batch import core_count, lane_batch_size, over_rows, suits_lanes
from .loss import Linearization, gauss_newton, quadratic, total
from .parameters import Point, sobol_points
from .problem import Problem
from .single_shooting.misfit import TracedMisfit
from .study import Study

_loss, _residuals = jax.jit(TracedMisfit.loss), jax.jit(TracedMisfit.residuals)


@jax.jit
def _linearize(misfit: TracedMisfit, point: Array) -> Linearization:
    jacobian, residuals = jax.jacfwd(lambda at: (misfit.residuals(at),) * 2, has_aux=True)(point)
    prior = quadratic(point - misfit.prior.centre, jnp.diag(2 * misfit.prior.weights**2))
    return total(gauss_newton(residuals, jacobian, misfit.counted), prior)


class Objective:
    """The loss that single shooting descends.

    `objective(point, horizon)` is a JAX function of a point in the unit cube, which has one
    coordinate for each of `names`; clip the point to the cube after each update. Only the first
    `horizon` seconds of each recording are simulated (at most `duration`), and a new horizon does
    not recompile. The loss is a robust mean square in units of each sensor's `noise`: about 1.1
    for a perfect model, and infinite where the solve fails. The study's `uncertain` values come
    last among the names, and their priors add to the loss.
    """

    def __init__(self, study: Study) -> None:
        self._problem = Problem(study)
        self.names: tuple[str, ...] = self._problem.unknowns.names
        self.duration: float = self._problem.duration
        self.noise: dict[str, float] = dict(self._problem.noise)

    def __call__(self, point: Point, horizon: Real | None = None) -> Float[Array, ""]:
        return _loss(self._misfit(horizon), self._checked(point)) / self._count(horizon)

    def residuals(self, point: Point, horizon: Real | None = None) -> Float[Array, "times sensors"]:
        """Model less measurement over `noise`, the recordings end to end.

        It is zero in gaps and beyond the horizon, and NaN where the solve fails.
        """
        return _residuals(self._misfit(horizon), self._checked(point))

    def linearize(self, point: Point, horizon: Real | None = None) -> Linearization:
        """The `loss`, its `gradient`, and the `curvature` matrix with which to precondition it."""
        summed = _linearize(self._misfit(horizon), self._checked(point))
        return Linearization(*(part / self._count(horizon) for part in summed))

    def scan(
        self, count: int, horizon: Real | None = None, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """`count` Sobol points and their losses, best first."""
        points = sobol_points(count, self._problem.unknowns.prior, np.random.default_rng(seed))
        study, loss = self._problem.study, partial(_loss, self._misfit(horizon))
        gains = suits_lanes(study.mechanism, study.solver)
        batch = lane_batch_size(count, core_count()) if gains else 1
        losses = over_rows(loss, points, batch) / int(self._count(horizon))
        order = np.argsort(losses, kind="stable")
        return points[order], losses[order]

    def values(self, point: Point) -> dict[str, Real]:
        """The values, in SI units, that a point stands for."""
        values = self._problem.unknowns.scaling.values(self._checked(point))
        return dict(zip(self.names, values, strict=True))

    def point(self, values: Mapping[str, Real] | None = None) -> np.ndarray:
        """The point for these values; any that are left out are the mechanism's own."""
        return self._problem.point(values or {})

    def _checked(self, point: Point) -> Array:
        point = jnp.asarray(point, dtype=float)
        if point.shape != (len(self.names),):
            raise InputError(f"a point needs one coordinate for each of {self.names}.")
        return point

    def _span(self, horizon: Real | None) -> Real:
        return self.duration if horizon is None else horizon

    def _misfit(self, horizon: Real | None) -> TracedMisfit:
        tolerance = float(self._problem.study.solver.tolerance)
        return TracedMisfit.of(self._problem, self._span(horizon), tolerance)

    def _count(self, horizon: Real | None) -> Array:
        return jnp.maximum(jnp.searchsorted(self._problem.ages, self._span(horizon), "right"), 1)
