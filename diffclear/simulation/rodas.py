"""RODAS, a stiffly accurate Rosenbrock method of order 4(3).

It is that of Hairer and Wanner (1996), doi:10.1007/978-3-642-05221-7. diffrax's implicit methods
raise an exception when a trial step that is not finite is differentiated, and their LAPACK calls
break the single CPU kernel. This one has no iteration to fail, and differentiates like an explicit
method.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Real
from ..dynamics.linear import inverse, product
from ..dynamics.system import State
from .method import Attempt, Rate

_GAMMA = 0.25
_NODES = np.array([0.0, 0.386, 0.21, 0.63, 1.0, 1.0])
_TIME_WEIGHTS = np.array([0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0])


def _lower(*rows: list[float]) -> np.ndarray:
    return np.array([np.pad(row, (0, len(_NODES) - len(row))) for row in rows])


_FIFTH = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895]
_A = _lower(
    [0.0],
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _FIFTH,
    [*_FIFTH, 1.0],
)
_C = _lower(
    [0.0],
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    [
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ],
)
_RESULTS = _lower(
    [*_FIFTH, 1.0, 1.0],
    [
        10.12623508344586,
        -7.487995877610167,
        -34.80091861555747,
        -7.992771707568723,
        1.025137723295662,
    ],
    [
        -0.6762803392801253,
        6.087714651680015,
        16.43084320892478,
        24.76722511418386,
        -6.594389125716872,
    ],
)
"""The stages' weights in the change over the step, and in the dense output's two other terms."""


class _RodasDenseOutput(eqx.Module):
    """The cubic interpolation within a step."""

    y0: State
    terms: Array

    def __call__(self, share: Real) -> State:
        change, quadratic, cubic = self.terms
        return self.y0 + share * (change + (1 - share) * (quadratic + share * cubic))


class Rodas4(NamedTuple):
    """A `Method` for stiff equations, which inverts one matrix in each step.

    `jacobian(time, state)` has a row of the rate's derivatives by the time, and one by each state.
    It may leave out some last states, whose rates are piecewise constant.
    """

    rate: Rate
    jacobian: Callable[[Real, State], Array]
    order: int = 4

    def begin(self, y0: State) -> None:
        return None

    def step(
        self, t0: Real, t1: Real, y0: State, method_state: None, jumped: Array | bool
    ) -> Attempt[None]:
        slopes = self.jacobian(t0, y0)
        step = t1 - t0
        size = slopes.shape[1]
        inverted = inverse(jnp.eye(size) - _GAMMA * step * slopes[1:].T)

        def stage(stages: Array, tableau: tuple[Array, ...]) -> tuple[Array, None]:
            share, time_weight, a_row, c_row, slot = tableau  # `slot` marks this stage's column.
            rate = self.rate(t0 + share * step, y0 + product(stages, a_row))
            right = step * rate + product(stages, c_row)
            solved = product(inverted, right[:size] + step**2 * time_weight * slopes[0])
            # The states that the Jacobian leaves out are integrated explicitly.
            change = _GAMMA * jnp.concatenate([solved, right[size:]])
            return stages + change[:, None] * slot[None, :], None

        tableau = tuple(map(jnp.asarray, (_NODES, _TIME_WEIGHTS, _A, _C, np.eye(len(_NODES)))))
        stages, _ = jax.lax.scan(stage, jnp.zeros((len(y0), len(_NODES))), tableau)
        results = jnp.stack([product(stages, jnp.asarray(weights)) for weights in _RESULTS])
        # The embedded method lacks only the last stage, so that stage is the error.
        return Attempt(y0 + results[0], stages[:, -1], _RodasDenseOutput(y0, results), None)
