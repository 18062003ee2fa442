"""Sobol' indices from runs that were drawn at random, by a sparse polynomial chaos expansion.

The response is regressed on products of polynomials that are orthonormal over each parameter's
distribution. Each term's squared coefficient is then its share of the variance, so the indices
need no runs of a special design. The idea is that of Blatman and Sudret (2011),
doi:10.1016/j.jcp.2010.12.021, with forward selection in place of least-angle regression.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

Inputs = Float[np.ndarray, "runs parameters"]
Outputs = Float[np.ndarray, " runs"]
Degrees = Int[np.ndarray, "terms parameters"]
"""Each term's degree in each parameter."""

Population = Float[np.ndarray, " quantiles"] | None
"""Evenly spaced quantiles of a parameter's distribution. With None, its draws stand for it."""

_FOLDS = 20
_MOST_RUNS = 4000
"""More runs than these would narrow the intervals, already near 0.02, at a cost in seconds."""
_MOST_DEGREE = 10
_RUNS_PER_DEGREE = 8
_MOST_CANDIDATES = 800
_MOST_TERMS = 60
_LEAST_MARGIN = 0.01
"""Quantiles miss a little of a distribution's tails, which no refitting would show."""
_NEGLIGIBLE = 1e-4
"""Terms are added until no more than this share of the variance is left."""


class SobolIndices(NamedTuple):
    """Shares of a response's variance, for each parameter.

    `first_order` is the share that the parameter causes alone, and `total` includes its
    interactions. `margin` is the half-width of the 95 % interval of `total`. `explained` is the
    share that the expansion predicts in runs that it was not fitted to; the rest is in no index.
    """

    first_order: Float[np.ndarray, " parameters"]
    total: Float[np.ndarray, " parameters"]
    margin: Float[np.ndarray, " parameters"]
    explained: float


class _Expansion(NamedTuple):
    """A fitted expansion's `predictions` for every run, and the shares of its own variance."""

    predictions: Outputs
    first_order: Float[np.ndarray, " parameters"]
    total: Float[np.ndarray, " parameters"]


def fewest_runs(parameters: int) -> int:
    """Return how many runs `sobol_indices` needs for so many parameters."""
    return 2 * parameters + 8


def sobol_indices(
    inputs: Inputs, outputs: Outputs, populations: Sequence[Population]
) -> SobolIndices:
    """Estimate the indices from runs with independent `inputs`, whose `outputs` must vary.

    The expansion is fitted again without each twentieth of the runs. Those fits give both the
    error of its predictions and, by the jackknife, the margins.
    """
    inputs = inputs[:_MOST_RUNS]
    outputs = outputs[:_MOST_RUNS]
    outputs = (outputs - outputs.mean()) / (outputs.std() or 1.0)
    candidates = _candidates(*inputs.shape)
    count = min(_FOLDS, len(outputs))
    folds = [np.arange(len(outputs)) % count == fold for fold in range(count)]
    errors = np.zeros(len(outputs))
    fold_totals = []
    for held_out in folds:
        expansion = _expansion(inputs, outputs, ~held_out, populations, candidates)
        errors[held_out] = (outputs - expansion.predictions)[held_out]
        fold_totals.append(expansion.total)

    def explained(runs: np.ndarray) -> float:
        variance = outputs[runs].var(ddof=1)
        return max(1 - float(np.mean(errors[runs] ** 2) / variance), 0.0) if variance else 0.0

    # An expansion's shares are of its own variance, which is only the explained part of the whole.
    totals = [total * explained(~fold) for total, fold in zip(fold_totals, folds, strict=True)]
    deviation = np.sqrt((count - 1) * np.var(totals, axis=0))  # The jackknife's standard error.
    margin = np.maximum(scipy.stats.t.ppf(0.975, count - 1) * deviation, _LEAST_MARGIN)

    everything = np.ones(len(outputs), bool)
    whole = _expansion(inputs, outputs, everything, populations, candidates)
    share = explained(everything)
    return SobolIndices(whole.first_order * share, whole.total * share, margin, share)


def _candidates(runs: int, parameters: int) -> Degrees:
    """List the terms to choose from: the linear ones first, then powers, then interactions."""
    highest = min(max(runs // _RUNS_PER_DEGREE, 1), _MOST_DEGREE)

    def terms(order: int, degree: int) -> Iterator[np.ndarray]:
        """Yield those of a total `degree` that involve `order` parameters."""
        for degrees in itertools.product(range(1, degree + 1), repeat=order):
            if sum(degrees) != degree:
                continue
            for members in itertools.combinations(range(parameters), order):
                yield np.bincount(members, degrees, parameters).astype(int)

    listed = [term for degree in range(1, highest + 1) for term in terms(1, degree)]
    for degree, order in itertools.product(range(2, highest + 1), (2, 3)):
        # Each group of like terms is taken whole or not at all, so that no parameter is favoured.
        size = math.comb(parameters, order) * math.comb(degree - 1, order - 1)
        if len(listed) + size <= _MOST_CANDIDATES:
            listed += terms(order, degree)
    return np.array(listed)


def _polynomials(
    draws: Outputs, fitted: Bool[np.ndarray, " runs"], population: Population, degree: int
) -> Float[np.ndarray, "runs degrees"]:
    """Evaluate at `draws` the polynomials up to `degree` that are orthonormal over `population`.

    Beyond the `fitted` draws the cubic and higher powers are held level, since they would run
    away. Those that the draws cannot support are zero, as when there are few distinct values, or
    one draw would carry half of the square.
    """
    population = draws[fitted] if population is None else population
    # The first `count` points are the draws. Means are taken over the rest, the population.
    count = len(draws)
    points = np.r_[draws, population]
    scaled = (points - population.mean()) / (population.std() or 1.0)
    inside = np.clip(scaled, scaled[:count][fitted].min(), scaled[:count][fitted].max())
    columns = np.zeros((len(points), degree + 1))
    columns[:, 0] = 1.0
    columns[:, 1] = scaled
    for order in range(2, degree + 1):
        power = (scaled if order == 2 else inside) ** order
        for _ in range(2):  # Gram and Schmidt's process, twice over to undo its rounding.
            power -= columns @ (power[count:] @ columns[count:]) / len(population)
        norm = power[count:].std()
        largest = np.abs(power[:count]).max()
        if norm < 1e-6 or (order > 2 and largest**2 > 0.5 * fitted.sum() * norm**2):
            break
        columns[:, order] = power / norm
    return columns[:count]


def _expansion(
    inputs: Inputs,
    outputs: Outputs,
    fitted: Bool[np.ndarray, " runs"],
    populations: Sequence[Population],
    candidates: Degrees,
) -> _Expansion:
    """Fit an expansion to the runs that are `fitted`. The first column of its basis is constant."""
    basis = np.ones((len(outputs), 1 + len(candidates)), order="F")
    for draws, population, degrees in zip(inputs.T, populations, candidates.T, strict=True):
        terms = np.flatnonzero(degrees)
        polynomials = _polynomials(draws, fitted, population, degrees.max())
        basis[:, 1 + terms] *= polynomials[:, degrees[terms]]
    chosen = _forward_selection(basis[fitted], outputs[fitted], 1 + inputs.shape[1])
    inverse = np.linalg.pinv(basis[:, chosen][fitted])
    coefficients = inverse @ outputs[fitted]
    predictions = basis[:, chosen] @ coefficients
    scatter = np.sum((outputs - predictions)[fitted] ** 2) / (fitted.sum() - len(chosen))
    # Scatter alone would give each coefficient a square of about its own variance.
    variances = np.maximum(coefficients**2 - scatter * np.sum(inverse**2, axis=1), 0.0)[1:]
    involved = candidates[np.array(chosen[1:]) - 1] > 0
    alone = involved & (involved.sum(axis=1, keepdims=True) == 1)
    shares = np.array([variances @ alone, variances @ involved]) / (variances.sum() or 1)
    return _Expansion(predictions, *shares)


def _forward_selection(
    basis: Float[np.ndarray, "runs terms"], outputs: Outputs, kept: int
) -> list[int]:
    """Choose columns of `basis`: the first `kept`, and then whichever most lowers the residual.

    It stops when the extended Bayesian information criterion would rise, which allows for the best
    of many candidates fitting by chance.
    """
    runs = len(outputs)
    chosen = list(range(kept))
    frame = scipy.linalg.orth(basis[:, :kept])  # An orthonormal basis of the chosen columns.
    residuals = outputs - frame @ (frame.T @ outputs)
    squares = np.einsum("rt,rt->t", basis, basis)
    # A column's novelty is its squared length outside the frame.
    novelty = squares - np.sum((frame.T @ basis) ** 2, axis=0)
    penalty = math.log(runs) + 2 * math.log(basis.shape[1])
    while len(chosen) < min(runs // 3, kept + _MOST_TERMS):
        left = residuals @ residuals
        # A column that lies almost within the frame is given no gain.
        gains = (residuals @ basis) ** 2 / np.where(novelty > 1e-3 * squares, novelty, np.inf)
        best = int(np.argmax(gains))
        needed = -math.expm1(-penalty / (runs - len(chosen)))
        if left < _NEGLIGIBLE * runs or gains[best] < needed * left:
            break
        direction = basis[:, best] - frame @ (frame.T @ basis[:, best])
        direction /= np.linalg.norm(direction)
        frame = np.column_stack([frame, direction])
        residuals = residuals - direction * (direction @ residuals)
        novelty -= (direction @ basis) ** 2
        chosen.append(best)
    return chosen
