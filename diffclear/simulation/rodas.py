"""RODAS, the stiffly accurate Rosenbrock method of order 4(3) by Hairer and Wanner.

diffrax's own implicit methods raise an exception when a trial step that is not finite is
differentiated, and their LAPACK calls break the single CPU kernel. This one has no iteration to
fail, and differentiates like an explicit method.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State
from .linear import inverse, product

_GAMMA = 0.25
_TIMES = np.array([0.0, 0.386, 0.21, 0.63, 1.0, 1.0])
_DRIFTS = np.array([0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0])


def _lower(*rows: list[float]) -> np.ndarray:
    return np.array([np.pad(row, (0, len(_TIMES) - len(row))) for row in rows])


_FIFTH = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895]
_POINTS = _lower(
    [0.0],
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _FIFTH,
    [*_FIFTH, 1.0],
)
_COUPLINGS = _lower(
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
"""The change over the step, and the two terms that bend the line across it."""


class _Interpolation(diffrax.AbstractLocalInterpolation):
    t0: Real
    t1: Real
    y0: State
    terms: Array

    def evaluate(self, t0: Real, t1: Real | None = None, left: bool = True) -> State:
        if t1 is not None:
            return self.evaluate(t1) - self.evaluate(t0)
        share = (t0 - self.t0) / jnp.where(self.t1 > self.t0, self.t1 - self.t0, 1.0)
        change, bend, twist = self.terms
        return self.y0 + share * (change + (1 - share) * (bend + share * twist))


class Rodas4(diffrax.AbstractAdaptiveSolver):
    """`slopes(time, state)` has a row of the rate's derivatives by the time, and by each state.

    It may leave out some last states, whose rates are piecewise constant.
    """

    slopes: Callable[[Real, State], Array] = eqx.field(static=True)

    term_structure: ClassVar = diffrax.AbstractTerm
    interpolation_cls: ClassVar = _Interpolation

    def order(self, terms: Any) -> int:
        return 4

    def init(self, terms: Any, t0: Any, t1: Any, y0: State, args: Any) -> None:
        return None

    def func(self, terms: Any, t0: Any, y0: State, args: Any) -> State:
        return terms.vf(t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: State, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        slopes = self.slopes(t0, y0)
        step, size = t1 - t0, slopes.shape[1]
        inverted = inverse(jnp.eye(size) - _GAMMA * step * slopes[1:].T)

        def stage(stages: Array, tableau: tuple[Array, ...]) -> tuple[Array, None]:
            share, drift, point, coupling, slot = tableau
            rate = terms.vf(t0 + share * step, y0 + product(stages, point), args)
            right = step * rate + product(stages, coupling)
            solved = product(inverted, right[:size] + step**2 * drift * slopes[0])
            change = _GAMMA * jnp.concatenate([solved, right[size:]])
            return stages + change[:, None] * slot[None, :], None

        tableau: Any = (_TIMES, _DRIFTS, _POINTS, _COUPLINGS, np.eye(len(_TIMES)))
        stages, _ = jax.lax.scan(stage, jnp.zeros((len(y0), len(_TIMES))), tableau)
        results = jnp.stack([product(stages, jnp.asarray(weights)) for weights in _RESULTS])
        dense = {"y0": y0, "terms": results}
        return y0 + results[0], stages[:, -1], dense, None, diffrax.RESULTS.successful
