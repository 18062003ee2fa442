"""What the draws of one value say, and whether its chains agree."""

import jax
import numpy as np
from blackjax.diagnostics import ess_bulk, ess_tail, rhat
from jaxtyping import Array, Float

from .samples import Marginal

_STUCK = 1e3
"""The R-hat of chains that never moved. It must be bad, and still a number that JSON holds."""


@jax.jit
def _figures(draws: Float[Array, "chains draws"]) -> tuple[Array, Array, Array]:
    return rhat(draws), ess_bulk(draws), ess_tail(draws)


def marginal(draws: Float[np.ndarray, "chains draws"], unit: str) -> Marginal:
    r_hat, *sizes = _figures(draws)
    r_hat = float(np.nan_to_num(r_hat, nan=_STUCK, posinf=_STUCK))
    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975]).tolist()
    return Marginal(median, unit, (low, high), r_hat, *np.nan_to_num(sizes, posinf=0.0).tolist())
