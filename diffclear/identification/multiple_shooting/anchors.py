"""Windows whose start states are coordinates of a JAX function, for `Objective`."""

import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._fields import Real
from ..._jax.tangents import push_forward
from ..._jax.vmapping import in_turn
from ...dynamics.system import State
from ..diagnosis import about_windows
from ..estimator import Options
from ..model import Model, SolveSpan, advance
from ..problem import Problem
from .coordinates import place_state
from .estimator import MultipleShooting, PooledFit, track_recordings, window_summary
from .pooling import Segment

_SPAN = 2.0
"""The width of the unit cube in spreads of the state. A locked window is far closer than that."""


class Anchor(NamedTuple):
    """The state at which a window locked on to the data, and the point that it had then.

    The state's own coordinates run from 0 to 1 along the columns of `basis`, and are 0.5 here.
    """

    point: Float[np.ndarray, " keys"]
    state: Float[np.ndarray, " state"]
    basis: Float[np.ndarray, "state freedoms"]


def lock_on(problem: Problem, options: Options) -> list[Segment]:
    """Cover the recordings with windows as `MultipleShooting` does, and warn of any left out."""
    weights = problem.unknowns.weights
    start = problem.point({})[problem.unknowns.learned]
    if start.size:
        # The search knows only bounded coordinates, so it leaves learned values as they are.
        problem = problem.on(problem.rig, weights.box(start, np.eye(start.size, 1), 1e-9))
    trackers, point = track_recordings(problem, MultipleShooting().runs, options)
    pooled = PooledFit(problem, options, trackers, point)
    pooled.run(float(problem.study.solver.tolerance))
    for warning in about_windows(window_summary(trackers, pooled.segments)):
        warnings.warn(warning.message, stacklevel=4)
    return pooled.segments


def anchors(problem: Problem, segments: list[Segment]) -> list[Anchor]:
    """Return an anchor for each window, with bases that are padded with zeros to one width."""
    bases = []
    for _, survey, window in segments:
        coordinates = survey.coordinates(window)
        _, tangents = coordinates.place(window.point, np.zeros(coordinates.size))
        bases.append(tangents[:, len(window.point) :])
    most = max(basis.shape[1] for basis in bases)
    anchored = []
    weights = problem.point({})[problem.unknowns.learned]
    keys = len(problem.unknowns.model_keys)
    for (_, _, window), basis in zip(segments, bases, strict=True):
        padded = np.pad(basis, ((0, 0), (0, most - basis.shape[1])))
        anchored.append(
            Anchor(np.r_[window.point[:keys], weights], np.asarray(window.state), padded)
        )
    return anchored


def _initial_state(
    model: Model, anchor: Anchor, time: Real, unknowns: Array
) -> tuple[State, Array]:
    """Return the state that `unknowns` stand for, and its derivatives by them.

    `unknowns` holds a point and then the state's coordinates.
    """
    size = len(anchor.point)
    basis = anchor.basis
    shift = _SPAN * basis @ (unknowns[size:] - 0.5)
    state, tangents = place_state.traceable(
        model, time, anchor.point, anchor.state, basis, unknowns[:size], shift
    )
    return state, jnp.hstack([tangents[:, :size], _SPAN * tangents[:, size:] @ basis])


_Fixed = tuple[Model, Anchor, SolveSpan]


@jax.custom_jvp
def anchored_readings(unknowns: Array, fixed: _Fixed) -> Float[Array, "times sensors"]:
    """Return the sensors' readings along a window that starts near its anchor.

    They can be differentiated in either mode, but only by `unknowns`.
    """
    model, anchor, stretch = fixed
    state, _ = _initial_state(model, anchor, stretch.start, unknowns)
    return advance.traceable(model, unknowns[: len(anchor.point)], state, stretch)[0]


@anchored_readings.defjvp
def _anchored_readings_jvp(
    primals: tuple[Array, _Fixed], input_tangents: tuple[Array, _Fixed]
) -> tuple[Array, Array]:
    """Form the whole Jacobian, so that JAX can transpose the product with it.

    Only `push_forward` may differentiate a solve that has a start state of its own.
    """
    unknowns, (model, anchor, stretch) = primals
    state, tangents = _initial_state(model, anchor, stretch.start, unknowns)

    def moved(change: Array) -> tuple[Array, Array]:
        point = (unknowns + change)[: len(anchor.point)]
        readings = advance.traceable(model, point, state + tangents @ change, stretch)[0]
        return readings, readings

    size = len(unknowns)
    jacobian, readings = in_turn(lambda: push_forward(moved, jnp.zeros(size), jnp.eye(size)))
    return readings, jnp.where(jnp.isfinite(readings)[..., None], jacobian, 0.0) @ input_tangents[0]
