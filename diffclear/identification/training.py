"""Fitting unknowns that have no bounds, such as the weights of a neural law.

A law is a function of one or two numbers, so the data see only a few dozen combinations of its
weights, however many it has. Each round finds those combinations by a randomised range finder on
the Jacobian's transpose, which reverse mode applies at a cost that does not grow with the weights.
They then join the bounded unknowns in an ordinary least-squares problem.

The range finder is that of Halko, Martinsson and Tropp (2011), doi:10.1137/090771806.
"""

import dataclasses
import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from .._errors import ComputationError
from ..simulation.batch import in_parallel
from . import diagnosis
from .estimator import Options
from .forward import Window
from .model import Model, SolveSpan, advance
from .problem import Problem
from .result import FitWarning
from .single_shooting.misfit import Misfit
from .single_shooting.stretch import Stretch

_DIRECTIONS = 24
"""How many combinations of weights are fitted in one round, for each law."""

_HORIZONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
"""The shares of each recording on which an untrained law is tried first."""

_STEPS = 15
"""The steps in a round, after which its combinations are out of date."""

_ROUNDS = 40
"""The most rounds on the whole of the recordings."""

_SETTLED = 0.01
"""A round that gains less than this share of the residuals' mean square is the last."""


class Trained(NamedTuple):
    """A `problem` in which the weights are a few bounded coordinates, and its best `point`."""

    problem: Problem
    point: np.ndarray
    warnings: tuple[FitWarning, ...]


def train(problem: Problem, options: Options) -> Trained:
    """Train from the mechanism's values: on growing horizons, and then until the gain is small.

    Raises `ComputationError` if the mechanism cannot be simulated or differentiated at its start.
    """
    point = problem.point({})
    tolerance = float(problem.study.solver.tolerance)
    early = () if problem.is_prescribed else _HORIZONS
    has_settled = False
    for share in (*early, *[1.0] * _ROUNDS):
        problem.monitor.report("training", share)
        horizon = share * problem.duration
        reduced, start = _reduce(Stretch(problem, horizon, tolerance), point, options)
        stretch = Stretch(reduced, horizon, tolerance)
        misfit = Misfit.at(stretch, start, reduced.unknowns.prior)
        best = options.descent.run(misfit, start, _STEPS, 0.1)
        if not np.isfinite(best.loss):
            status = stretch.status(start)
            reason = "its gradient is not finite." if status.ok else status.message
            raise ComputationError(f"the law cannot be trained from its start: {reason}")
        values = reduced.unknowns.scaling.values(best.point)
        point = problem.point(reduced.unknowns.by_key(values))
        mean_square = stretch.mean_square(best.point)
        reduced.note(best.point, mean_square, share)
        has_settled = mean_square > (1 - _SETTLED) * stretch.mean_square(start)
        if has_settled and share == 1:
            break
    warnings = () if has_settled else (diagnosis.UNTRAINED,)
    reduced, start = _reduce(Stretch(problem, problem.duration, tolerance), point, options)
    return Trained(reduced, start, warnings)


def _reduce(stretch: Stretch, point: np.ndarray, options: Options) -> tuple[Problem, np.ndarray]:
    """Restrict the problem to the combinations of weights that the data see near `point`.

    Return that problem, and `point` in its coordinates.
    """
    problem = stretch.problem
    learned = problem.unknowns.learned
    weights = point[learned]
    laws = sum(parameter.bounds is None for parameter in problem.study.parameters.values())
    count = _DIRECTIONS * laws
    axes = np.eye(len(weights))
    if len(weights) > 2 * count:  # Fewer are all fitted, which needs no reverse pass.
        sketch = _sketch(stretch, point, count, options.rng)
        axes, _ = np.linalg.qr(sketch[:, learned].T)
    # The radius grows with the weights, so that a law whose units need large ones gets there.
    radius = max(math.hypot(*weights) / 2, 2.0)
    reduced = problem.on(problem.rig, problem.unknowns.weights.box(weights, axes, radius))
    middle = np.full(axes.shape[1], 0.5)
    return reduced, np.r_[point[: learned.start], middle, point[learned.stop :]]


def _sketch(
    stretch: Stretch, point: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `count` combinations of the Jacobian's rows: the gradient, and then random ones."""
    rows = np.zeros((count, len(point)))
    for forward, end in stretch.spans:
        forward.monitor.check()
        cotangents = np.zeros((count, forward.padded_length, len(forward.noise)))
        cotangents[:, :end] = rng.standard_normal(cotangents[:, :end].shape)
        cotangents[0, :end] = np.nan_to_num(
            forward.run(Window(0, end, point[forward.used])).residuals
        )
        cotangents[:, :end] *= forward.present[:end] / forward.noise
        solver = dataclasses.replace(forward.model.solver, gradients="reverse")
        model = dataclasses.replace(forward.model, solver=solver)
        span = dataclasses.replace(forward.from_start(point, end), budget=None)
        rows[:, forward.used] += _pull_back_in_parallel(
            model, point[forward.used], span, cotangents
        )
    return np.nan_to_num(rows, posinf=0.0, neginf=0.0)


def _pull_back_in_parallel(
    model: Model, point: np.ndarray, stretch: SolveSpan, cotangents: np.ndarray
) -> np.ndarray:
    def pull_back(half: np.ndarray) -> Array:
        return _pull_back(model, point, stretch, half).block_until_ready()

    return np.concatenate(in_parallel(pull_back, np.array_split(cotangents, 2)))


@jax.jit
def _pull_back(
    model: Model, point: Array, stretch: SolveSpan, cotangents: Float[Array, "count times sensors"]
) -> Float[Array, "count unknowns"]:
    """Multiply each of the `cotangents` by the Jacobian of the readings, in reverse mode."""
    _, transpose = jax.vjp(lambda at: advance.traceable(model, at, None, stretch)[0], point)
    return jax.lax.map(lambda cotangent: transpose(cotangent)[0], cotangents)
