"""A method's interpolation within a step, differentiated without a matrix product.

XLA hands such a product to a library, and the call would break the single CPU kernel.
"""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from .._fields import Real
from ..dynamics.system import State


class Piece(eqx.Module):
    """The motion within one step."""

    kind: Any = eqx.field(static=True)
    """A method's `interpolation_cls`, which must be linear in its `dense` terms."""
    dense: Any
    start: Real
    end: Real

    def at(self, time: Real) -> State:
        length = jnp.where(self.end > self.start, self.end - self.start, 1.0)
        return _at_share(self.kind, self.dense, (time - self.start) / length)


def _plain(kind: Any, dense: Any, share: Real) -> State:
    return kind(t0=0.0, t1=1.0, **dense).evaluate(share)


_at_share = jax.custom_jvp(_plain, nondiff_argnums=(0,))


@_at_share.defjvp
def _term_by_term(kind: Any, primals: Any, tangents: Any) -> tuple[State, State]:
    (dense, share), (dense_change, share_change) = primals, tangents
    state, slope = jax.jvp(partial(_plain, kind, dense), (share,), (jnp.ones(()),))
    return state, _plain(kind, dense_change, share) + slope * share_change
