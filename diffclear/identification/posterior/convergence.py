"""What the draws of one value say, and whether its chains agree."""

import jax
import numpy as np
from blackjax.diagnostics import ess_bulk, ess_tail, rhat
from jaxtyping import Array, Float

from .samples import Marginal

_STUCK = 1e3
"""The R-hat of chains that never moved. It must be bad, and still a number that JSON holds."""


@jax.jit
def _figures(elements: Float[Array, "elements chains draws"]) -> tuple[Array, Array, Array]:
    return jax.lax.map(lambda draws: (rhat(draws), ess_bulk(draws), ess_tail(draws)), elements)


def marginal(draws: np.ndarray, unit: str) -> Marginal:
    """Of `(chains, draws)` of a number. For an array, of its element with the highest R-hat."""
    elements = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
    r_hats, *sizes = _figures(elements)
    r_hats = np.nan_to_num(r_hats, nan=_STUCK, posinf=_STUCK)
    worst = int(np.argmax(r_hats))
    bulk, tail = np.nan_to_num(sizes, posinf=0.0)[:, worst].tolist()
    low, median, high = np.quantile(elements[worst], [0.025, 0.5, 0.975]).tolist()
    return Marginal(median, unit, (low, high), float(r_hats[worst]), bulk, tail)
