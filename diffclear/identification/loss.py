"""The robust loss that the search descends.

Residuals are pooled in short blocks, and each block costs the logarithm of its mean square. A
stretch where the model has lost the motion then weighs little against one where it follows, and
the loss behaves alike whether the misfit is one noise level or a thousand.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

BLOCK = 16
"""Samples in a block: enough to span a residual's zero crossings."""

KNEE = 4.0
"""The mean square, in units of the noise, up to which the loss is nearly quadratic."""


def robust_loss(residuals: Any, counted: Any) -> tuple[Any, Any]:
    """The summed loss of `(..., times, sensors)` residuals, and its slope by each one's square.

    At the noise level, a change of one in the sum is a change of one in chi-squared.
    """
    xp = np if isinstance(residuals, np.ndarray) else jnp
    *lead, length, sensors = residuals.shape

    def pooled(values: Any) -> Any:
        padded = xp.pad(values, [(0, 0)] * len(lead) + [(0, -length % BLOCK), (0, 0)])
        return padded.reshape(*lead, -1, BLOCK, sensors).sum(axis=-2)

    counts = pooled(counted.astype(float))
    level = pooled(residuals**2) / xp.maximum(counts, 1) / KNEE
    loss = (1 + KNEE) * xp.sum(counts * xp.log1p(level), axis=(-2, -1))
    slopes = xp.repeat((1 + 1 / KNEE) / (1 + level), BLOCK, axis=-2)
    return loss, slopes[..., :length, :]
