"""The misfit as a function of the unknowns: the compiled code of a fit."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Real
from ..mechanism.mechanism import Mechanism
from ..simulation.batch import over_rows
from ..simulation.programs import Program
from ..simulation.sampling import Sampled, sample
from ..simulation.solver import Solver
from ..simulation.status import Status
from .loss import robust_loss
from .parameters import Scaling

Point = Any
"""One coordinate from 0 to 1 for each unknown, as a NumPy or JAX array."""


class Linearization(NamedTuple):
    """A loss with its gradient and its Gauss-Newton curvature, which needs no Hessian."""

    loss: Any
    gradient: Any
    curvature: Any


class Model(eqx.Module):
    """A mechanism as a function of one recording's coordinates."""

    mechanism: Mechanism
    solver: Solver
    keys: tuple[str, ...] = eqx.field(static=True)
    scaling: Scaling = eqx.field(static=True)

    def at(self, point: Point) -> Mechanism:
        values = self.scaling.values(point)
        return self.mechanism.with_values(dict(zip(self.keys, values, strict=True)))


class Trial(eqx.Module):
    """One recording, with all that is needed to simulate it. Gaps and padding are NaN."""

    model: Model
    times: Any
    start: Real
    measured: Any
    noise: Any


class _Misfit(NamedTuple):
    loss: Any
    residuals: Any
    slopes: Any
    states: Any


def _sampled(trial: Trial, point: Point, horizon: Real, tolerance: Real) -> Sampled:
    solver, stop = (
        dataclasses.replace(trial.model.solver, tolerance=tolerance),
        trial.start + horizon,
    )
    return sample(trial.model.at(point), trial.times, trial.times, trial.start, stop, solver)


@jax.jit
def _status(*arguments: Any) -> Status:
    return _sampled(*arguments).status


def _misfit(*arguments: Any) -> _Misfit:
    return _Misfit(*_misfit_parts(*arguments))


@Program
def _misfit_parts(trial: Trial, point: Point, horizon: Real, tolerance: Real) -> tuple[Array, ...]:
    run = _sampled(trial, point, horizon, tolerance)
    errors = jnp.stack(list(run.sensors.values()), axis=1) - trial.measured
    counted = (trial.times - trial.start <= horizon)[:, None] & jnp.isfinite(trial.measured)
    ok = run.status.ok & jnp.all(jnp.isfinite(errors) | ~counted)
    residuals = jnp.where(counted & ok, errors, 0.0) / trial.noise[None, :]
    loss, slopes = robust_loss(residuals, counted)
    return jnp.where(ok, loss, jnp.inf), jnp.where(ok, residuals, jnp.nan), slopes, run.states


@Program
def _linearized(
    trial: Trial, point: Point, horizon: Real, tolerance: Real
) -> tuple[tuple[Array, ...], Array]:
    def residuals(point: Point) -> tuple[Array, _Misfit]:
        misfit = _Misfit(*_misfit_parts.traceable(trial, point, horizon, tolerance))
        return misfit.residuals, misfit

    jacobian, misfit = jax.jacfwd(residuals, has_aux=True)(point)
    weighted = 2 * misfit.slopes[..., None] * jacobian
    gradient = jnp.einsum("tsi,ts->i", weighted, jnp.nan_to_num(misfit.residuals))
    curvature = jnp.einsum("tsi,tsj->ij", weighted, jacobian)
    return (misfit.loss, gradient, curvature), jacobian


class Landscape(eqx.Module):
    """The summed loss over the first `horizon` seconds of each trial, at one solver tolerance."""

    trials: tuple[Trial, ...]
    selections: tuple[np.ndarray, ...]
    """For each trial, the matrix that picks its coordinates out of a point."""
    horizon: Real
    tolerance: Real

    @property
    def traceable(self) -> "Landscape":
        return self

    def _each(self, function: Any, point: Point) -> Iterator[tuple[Any, Any]]:
        for trial, selection in zip(self.trials, self.selections, strict=True):
            yield function(trial, selection @ point, self.horizon, self.tolerance), selection

    def loss(self, point: Point) -> Any:
        first, *others = (misfit.loss for misfit, _ in self._each(_misfit, point))
        return sum(others, first)

    def losses(self, points: np.ndarray) -> np.ndarray:
        return over_rows(self.loss, points)

    def linearize(self, point: Point) -> Linearization:
        loss, gradient, curvature = 0.0, 0.0, 0.0
        for (own, _), selection in self._each(_linearized, point):
            own = Linearization(*(jax.device_get(own) if isinstance(point, np.ndarray) else own))
            loss += own.loss
            gradient += own.gradient @ selection
            curvature += selection.T @ own.curvature @ selection
        return Linearization(loss, gradient, curvature)

    def residuals(self, point: Point) -> Any:
        """Model less measurement over the noise, as `(times, sensors)`, the trials end to end.

        It is zero in gaps and beyond the horizon, and NaN where a solve fails.
        """
        xp = np if isinstance(point, np.ndarray) else jnp
        return xp.concatenate([misfit.residuals for misfit, _ in self._each(_misfit, point)])

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """The derivative of `residuals`."""
        results = self._each(_linearized, point)
        return np.concatenate([np.asarray(own) @ selection for (_, own), selection in results])

    def passages(self, point: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each trial's residuals and states."""
        misfits = self._each(_misfit, point)
        return [(np.array(own.residuals), np.array(own.states)) for own, _ in misfits]

    def status(self, point: np.ndarray) -> Status:
        """That of the first solve to fail, if any does."""
        statuses = [status for status, _ in self._each(_status, point)]
        return next((status for status in statuses if not status.ok), statuses[0])
