"""The robust loss that the searches descend.

Residuals are pooled in short blocks, and each block costs the logarithm of its mean square. A
stretch where the model has lost the motion then weighs little against one where it follows, and
the loss behaves alike whether the misfit is one noise level or a thousand.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from .._fields import Real

BLOCK = 16
"""Samples in a block: enough to span a residual's zero crossings."""

KNEE = 4.0
"""The mean square, in units of the noise, up to which the loss is nearly quadratic."""


class Linearization(NamedTuple):
    """A loss with its gradient and its Gauss-Newton curvature, which needs no Hessian."""

    loss: Real
    gradient: Real
    curvature: Real


def robust_loss(residuals: Real, counted: Real) -> tuple[Real, Real]:
    """The summed loss of `(times, sensors)` residuals, and its slope by each one's square.

    At the noise level, a change of one in the sum is a change of one in chi-squared. The arrays
    may be NumPy's or JAX's.
    """
    xp = np if isinstance(residuals, np.ndarray) else jnp
    length, sensors = residuals.shape

    def pooled(values: Real) -> Real:
        padded = xp.concatenate([values, xp.zeros((-length % BLOCK, sensors))])
        return padded.reshape(-1, BLOCK, sensors).sum(axis=1)

    counts = pooled(counted)
    level = pooled(residuals**2) / xp.maximum(counts, 1) / KNEE
    loss = (1 + KNEE) * xp.sum(counts * xp.log1p(level))
    slopes = xp.repeat((1 + 1 / KNEE) / (1 + level), BLOCK, axis=0)
    return xp.where(xp.isnan(loss), xp.inf, loss), slopes[:length]


@np.errstate(over="ignore", invalid="ignore")  # A wild run is dropped by its result.
def gauss_newton(residuals: Real, jacobian: Real, counted: Real) -> Linearization:
    """The robust loss near a point, given the `(times, sensors, unknowns)` Jacobian there."""
    loss, slopes = robust_loss(residuals, counted)
    jacobian = jacobian.reshape(residuals.size, jacobian.shape[-1])
    weighted = 2 * slopes.reshape(-1, 1) * jacobian
    return Linearization(loss, residuals.ravel() @ weighted, weighted.T @ jacobian)


def quadratic(offset: Real, curvature: Real) -> Linearization:
    """The loss of a normal prior with this `curvature`, at an `offset` from its centre."""
    return Linearization(offset @ curvature @ offset / 2, curvature @ offset, curvature)


def total(*parts: Linearization) -> Linearization:
    return Linearization(*map(sum, zip(*parts, strict=True)))
