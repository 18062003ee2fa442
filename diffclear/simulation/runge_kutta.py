"""The steps of diffrax's explicit Runge-Kutta methods, arranged for a small state on a CPU.

diffrax combines the stages by a matrix product. XLA compiles that to loops that take a quarter of
a step's time, or calls a library once the product is batched. Here the sums are written out.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import diffrax
import equinox as eqx
import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from .._fields import Real
from ..dynamics.system import State
from .method import Attempt, Rate

_Rates = Float[Array, "stages state"]


def _weighted_sum(weights: Iterable[Real], rates: Iterable[State]) -> State:
    return reduce(lax.add, map(jnp.multiply, weights, rates))


class FirstStage(NamedTuple):
    """The rate at the start of a step, if the last step has left it `known`."""

    known: Array
    rate: State


class _DenseOutput(eqx.Module):
    """The method's own interpolation, which is linear in the stages."""

    interpolation: Callable[..., diffrax.AbstractLocalInterpolation] = eqx.field(static=True)
    y0: State
    step: Real
    rates: tuple[State, ...]
    """Apart, since XLA would copy one array whole to read a lane of it."""

    def __call__(self, share: Real) -> State:
        def of_one_state(stages: Array) -> Array:
            return self.interpolation(t0=0.0, t1=1.0, y0=0.0, y1=0.0, k=stages).evaluate(share)

        weights = jax.grad(of_one_state)(jnp.zeros(len(self.rates)))
        return self.y0 + _weighted_sum(self.step * weights, self.rates)


class RungeKutta(NamedTuple):
    """A diffrax `method` whose last stage is the next step's first.

    A `reversible` one works that stage out every time, since reverse mode needs a fixed count.
    """

    rate: Rate
    method: type[diffrax.Tsit5 | diffrax.Dopri8]
    reversible: bool

    @property
    def order(self) -> int:
        return self.method().order(None)

    def begin(self, y0: State) -> FirstStage:
        return FirstStage(jnp.array(False), jnp.zeros_like(y0))

    def step(
        self, t0: Real, t1: Real, y0: State, first: FirstStage, jumped: Array | bool
    ) -> Attempt[FirstStage]:
        tableau, step, known = self.method.tableau, t1 - t0, first.known & ~jnp.asarray(jumped)
        count = tableau.num_stages
        couplings = [np.pad(row, (0, count - 1 - len(row))) for row in ([], *tableau.a_lower)]
        table = np.column_stack([[0.0, *tableau.c], couplings])

        def stage(index: Array, rates: _Rates) -> _Rates:
            row = lax.dynamic_index_in_dim(table, index, 0, False, allow_negative_indices=False)
            rate = self.rate(t0 + row[0] * step, y0 + step * _weighted_sum(row[1:], rates[:-1]))
            rate = jnp.where(known & (index == 0), first.rate, rate)
            return lax.dynamic_update_index_in_dim(
                rates, rate, index, 0, allow_negative_indices=False
            )

        # All the runs of a batch go through the same stages.
        skipped = 0 if self.reversible else eqxi.unvmap_all(known).astype(int)
        rates = jnp.where(np.arange(count)[:, None] == 0, first.rate[None, :], 0.0)
        rates = lax.fori_loop(skipped, count, stage, rates)
        return Attempt(
            y0 + step * _weighted_sum(tableau.b_sol[:-1], rates[:-1]),
            step * _weighted_sum(tableau.b_error, rates),
            _DenseOutput(self.method.interpolation_cls, y0, step, tuple(rates)),
            FirstStage(jnp.array(True), rates[-1]),
        )
