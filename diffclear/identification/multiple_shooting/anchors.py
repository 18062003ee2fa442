"""Windows whose start states are coordinates of a JAX function, for `Objective`."""

import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._fields import Real
from ...dynamics.system import State
from ...simulation.tangents import push_forward
from ...simulation.vmapping import in_turn
from ..diagnosis import about_windows
from ..estimator import Options
from ..forward import Model, Stretch, advance
from ..problem import Problem
from .coordinates import _place
from .estimator import MultipleShooting, _Pool, _windows
from .pooling import Segment

_SPAN = 2.0
"""How many spreads of the state the unit cube covers. A locked window is far closer than that."""


class Anchor(NamedTuple):
    """The state at which a window locked on to the data, and the point that it had then.

    The state's own coordinates run from 0 to 1 along the columns of `basis`, and are 0.5 here.
    """

    point: Float[np.ndarray, " keys"]
    state: Float[np.ndarray, " state"]
    basis: Float[np.ndarray, "state freedoms"]


def lock_on(problem: Problem, options: Options) -> list[Segment]:
    """Cover the recordings with windows as `MultipleShooting` does, and warn of any left out."""
    weights, start = problem.unknowns.weights, problem.point({})[problem.unknowns.learned]
    if start.size:
        # The search knows only bounded coordinates, so it leaves learned values as they are.
        problem = problem.with_weights(weights.box(start, np.eye(start.size, 1), 1e-9))
    trackers, point = MultipleShooting()._track(problem, options)
    pooled = _Pool(problem, options, trackers, point)
    pooled.run(float(problem.study.solver.tolerance))
    for warning in about_windows(_windows(trackers, pooled.segments)):
        warnings.warn(warning.message, stacklevel=4)
    return pooled.segments


def anchors(problem: Problem, segments: list[Segment]) -> list[Anchor]:
    """One for each window. All have as many coordinates as the one with the most freedoms."""
    bases = []
    for _, survey, window in segments:
        coordinates = survey.coordinates(window)
        _, tangents = coordinates.place(window.point, np.zeros(coordinates.size))
        bases.append(tangents[:, len(window.point) :])
    most, found = max(basis.shape[1] for basis in bases), []
    weights, keys = problem.point({})[problem.unknowns.learned], len(problem.unknowns.model_keys)
    for (_, _, window), basis in zip(segments, bases, strict=True):
        padded = np.pad(basis, ((0, 0), (0, most - basis.shape[1])))
        found.append(Anchor(np.r_[window.point[:keys], weights], np.asarray(window.state), padded))
    return found


def _start(model: Model, anchor: Anchor, time: Real, unknowns: Array) -> tuple[State, Array]:
    """The state that `unknowns`, a point and then the state's coordinates, stand for.

    Its derivatives by them come with it.
    """
    size, basis = len(anchor.point), anchor.basis
    shift = _SPAN * basis @ (unknowns[size:] - 0.5)
    state, tangents = _place.traceable(
        model, time, anchor.point, anchor.state, basis, unknowns[:size], shift
    )
    return state, jnp.hstack([tangents[:, :size], _SPAN * tangents[:, size:] @ basis])


_Fixed = tuple[Model, Anchor, Stretch]


@jax.custom_jvp
def anchored_readings(unknowns: Array, fixed: _Fixed) -> Float[Array, "times sensors"]:
    """The readings along a window. They can be differentiated, in any mode, by `unknowns` alone."""
    model, anchor, stretch = fixed
    state, _ = _start(model, anchor, stretch.start, unknowns)
    return advance.traceable(model, unknowns[: len(anchor.point)], state, stretch)[0]


@anchored_readings.defjvp
def _through_the_jacobian(
    primals: tuple[Array, _Fixed], changes: tuple[Array, _Fixed]
) -> tuple[Array, Array]:
    """Only `push_forward` may differentiate a solve that has a start state of its own."""
    unknowns, (model, anchor, stretch) = primals
    state, tangents = _start(model, anchor, stretch.start, unknowns)

    def moved(change: Array) -> tuple[Array, Array]:
        point = (unknowns + change)[: len(anchor.point)]
        return (advance.traceable(model, point, state + tangents @ change, stretch)[0],) * 2

    size = len(unknowns)
    jacobian, readings = in_turn(lambda: push_forward(moved, jnp.zeros(size), jnp.eye(size)))
    return readings, jnp.where(jnp.isfinite(readings)[..., None], jacobian, 0.0) @ changes[0]
