"""The steps of diffrax's explicit Runge-Kutta methods, arranged for a small state on a CPU.

diffrax combines the stages by a matrix product. XLA compiles that to loops that take a quarter of
a step's time, or calls a library once the product is batched. Here the sums are written out.
"""

import inspect
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple, TypeGuard, cast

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
from .method import Attempt, Rate, error_order

_Rates = Float[Array, "stages state"]


def is_explicit_tableau(solver: diffrax.AbstractSolver) -> TypeGuard[diffrax.AbstractERK]:
    """Return whether the solver's steps are just those of its explicit Butcher tableau."""
    kind = type(solver)  # `isinstance` would see through a wrapper such as `HalfSolver`.
    return issubclass(kind, diffrax.AbstractERK) and (
        inspect.getattr_static(kind, "step") is inspect.getattr_static(diffrax.AbstractERK, "step")
    )


def _tableau(method: diffrax.AbstractERK) -> diffrax.ButcherTableau:
    return cast(diffrax.ButcherTableau, method.tableau)


def _weighted_sum(weights: Iterable[Real], rates: Iterable[State]) -> State:
    return reduce(lax.add, map(jnp.multiply, weights, rates))


class FirstStage(NamedTuple):
    """The rate at the start of a step, if the last step has left it `known`."""

    known: Array
    rate: State


class _RungeKuttaDenseOutput(eqx.Module):
    """The method's own interpolation, which is linear in the stages."""

    method: diffrax.AbstractERK = eqx.field(static=True)
    y0: State
    step: Real
    rates: tuple[State, ...]
    """The stages, held apart since XLA would copy one array whole to read a lane of it."""

    def __call__(self, share: Real) -> State:
        def of_one_state(stages: Array) -> Array:
            end = _weighted_sum(_tableau(self.method).b_sol, stages)
            path = self.method.interpolation_cls(t0=0.0, t1=1.0, y0=jnp.zeros(()), y1=end, k=stages)
            return path.evaluate(share)

        # By linearity, the gradient by the stages gives the weight of each.
        weights = jax.grad(of_one_state)(jnp.zeros(len(self.rates)))
        return self.y0 + _weighted_sum(self.step * weights, self.rates)


class RungeKutta(NamedTuple):
    """A `Method` that steps by the Butcher tableau of an explicit diffrax solver.

    If the tableau is first-same-as-last, a step's last stage opens the next. A `reversible` method
    works that stage out every time, since reverse mode needs a fixed count.
    """

    rate: Rate
    method: diffrax.AbstractERK
    reversible: bool

    @property
    def order(self) -> Real:
        return error_order(self.method, self.rate)

    def begin(self, y0: State) -> FirstStage:
        return FirstStage(jnp.array(False), jnp.zeros_like(y0))

    def step(
        self, t0: Real, t1: Real, y0: State, first: FirstStage, jumped: Array | bool
    ) -> Attempt[FirstStage]:
        tableau = _tableau(self.method)
        step = t1 - t0
        known = first.known & ~jnp.asarray(jumped)
        count = tableau.num_stages
        # A last stage that opens the next step has no weight in this one's result.
        used = count - 1 if tableau.fsal else count
        couplings = [np.pad(row, (0, count - 1 - len(row))) for row in ([], *tableau.a_lower)]
        # Each stage has a row: its share of the step, and then its weights on the earlier stages.
        table = np.column_stack([[tableau.c1, *tableau.c], couplings])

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
            y0 + step * _weighted_sum(tableau.b_sol[:used], rates[:used]),
            jnp.multiply(step, _weighted_sum(tableau.b_error, rates)),
            _RungeKuttaDenseOutput(self.method, y0, step, tuple(rates)),
            FirstStage(jnp.array(tableau.fsal), rates[-1]),
        )
