"""A method's interpolation within a step, differentiated without a matrix product.

XLA hands such a product to a library, and the call would break the single CPU kernel.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from .._fields import Real
from ..dynamics.system import State


def state_at(kind: Any, dense: Any, t0: Real, t1: Real, time: Real) -> State:
    """`kind` is a method's `interpolation_cls`, which must be linear in its `dense` terms."""
    return _at_share(kind, dense, (time - t0) / jnp.where(t1 > t0, t1 - t0, 1.0))


def _plain(kind: Any, dense: Any, share: Real) -> State:
    return kind(t0=0.0, t1=1.0, **dense).evaluate(share)


_at_share = jax.custom_jvp(_plain, nondiff_argnums=(0,))


@_at_share.defjvp
def _term_by_term(kind: Any, primals: Any, tangents: Any) -> tuple[State, State]:
    (dense, share), (dense_change, share_change) = primals, tangents
    state, slope = jax.jvp(partial(_plain, kind, dense), (share,), (jnp.ones(()),))
    return state, _plain(kind, dense_change, share) + slope * share_change
