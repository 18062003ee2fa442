"""Which faults the residuals call for, judged by their evidence in the linearised model.

A fault is freed when the loss that it removes outweighs the price of its coefficients, which is the
Occam factor of MacKay (1992), doi:10.1162/neco.1992.4.3.415. The size of its prior is chosen in the
same way.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...recordings import bands
from ..parameters import PriorRows
from ..rig.kinds import Fault, FaultKind
from .misfit import Misfit

_WORTH_FREEING = 2.0
"""What a fault must gain beyond its price to be freed: odds of about three to one."""

_DECISIVE = 6.0
"""What it must gain to be named: odds of about twenty to one."""

_WEIGHTS = 6.0 * 3.0 ** np.arange(6)
"""The weights that are tried for a fault's prior. The first puts its bounds at 3 deviations."""

_LARGEST_BAND = 1024
"""Bands with more coefficients are left out. They cost the most, and are the least linear."""

_REWEIGHINGS = 4


class _Trial(NamedTuple):
    """The linear model's best loss, with the price of the coordinates, under a `prior`."""

    score: float
    prior: PriorRows
    step: np.ndarray


class _Step(NamedTuple):
    """One step of weighted least squares under a `prior`, in the free coordinates."""

    score: float
    """The `price`, plus the change in the weighted squares of the residuals."""
    price: float
    prior: PriorRows
    step: np.ndarray


class _LinearModel:
    """The residuals near a point, as linear functions of the coordinates in `columns`."""

    def __init__(self, misfit: Misfit, point: np.ndarray, columns: np.ndarray) -> None:
        stretch = misfit.stretch
        tiling = stretch.tiling
        self._point = point
        self._columns = columns
        self._weighing = misfit.weighing
        self._residuals = stretch.residuals(point)
        self._rows = tiling.spread(tiling.band_sizes[tiling.bands] <= _LARGEST_BAND)
        jacobian = stretch.jacobian_by(point, np.isin(range(len(point)), columns))[self._rows]
        self._jacobian = np.where(np.abs(jacobian) < 1e50, jacobian, 0.0)
        self._trust = tiling.spread(misfit.trust(self._residuals))[self._rows]

    def fitted(self, prior: PriorRows, fault: Fault | None) -> _Trial:
        """Minimise by reweighted least squares, with any `fault` freed at its likeliest size."""
        own = np.zeros(0, int) if fault is None else fault.indices
        is_free = prior.free[self._columns] | np.isin(self._columns, own)
        indices = self._columns[is_free]
        jacobian = self._jacobian[:, is_free]
        priors = [prior]
        if fault is not None:
            # Only a prior that is wider than the present one frees the fault.
            priors = [prior.with_weights(own, w) for w in _WEIGHTS if w < prior.weights[own[-1]]]

        best = _Trial(np.inf, prior, np.zeros(len(self._point)))
        if not priors:
            return best
        residuals = self._residuals.copy()
        for _ in range(_REWEIGHINGS):
            weights = self._weighing.tiling.spread(self._weighing.weights(residuals))[self._rows]
            weighted = (weights * self._trust)[:, None] * jacobian
            gram = weighted.T @ jacobian
            gradient = self._residuals[self._rows] @ weighted
            steps = [self._step(gram, gradient, each, indices) for each in priors]
            likeliest = min(steps, key=lambda step: step.score)
            residuals[self._rows] = self._residuals[self._rows] + jacobian @ likeliest.step
            whole = np.zeros(len(self._point))
            whole[indices] = likeliest.step
            score = float(self._weighing.loss(residuals)) + likeliest.price
            best = _Trial(score, likeliest.prior, whole)
        if fault is not None and np.all((self._point + best.step)[own] < 0):
            return best._replace(score=np.inf)  # It would have to be negative, and cannot.
        return best

    def _step(
        self, gram: np.ndarray, gradient: np.ndarray, prior: PriorRows, indices: np.ndarray
    ) -> _Step:
        """Solve the normal equations of the coordinates with these `indices`, under a prior."""
        weights = prior.weights[indices]
        offset = (self._point - prior.centre)[indices]
        # No prior is wider than the bounds, across which a uniform value has a variance of 1/12.
        precision = np.maximum(weights**2, 12.0)
        normal = gram + np.diag(precision)
        step = -np.linalg.solve(normal, gradient + weights**2 * offset)
        # Minus twice the log of the Occam factor: the loss of volume, and the prior's own loss.
        price = np.linalg.slogdet(normal)[1] - np.log(precision).sum()
        price += np.sum((weights * (offset + step)) ** 2)
        return _Step(price + step @ (2 * gradient + gram @ step), price, prior, step)


def with_faults(
    misfit: Misfit, point: np.ndarray, absent: Sequence[Fault]
) -> tuple[Misfit, list[Fault]]:
    """Free those of the `absent` faults that the residuals at a point call for, one by one.

    Returns:
        The misfit in which they can move, and the faults themselves.
    """
    misfit = _with_tones(misfit, point, absent)
    columns = np.union1d(np.flatnonzero(misfit.moving), np.concatenate([f.indices for f in absent]))
    model = _LinearModel(misfit, point, columns)
    prior = misfit.prior
    found: list[Fault] = []
    remaining = list(absent)
    earlier = np.zeros(len(absent))
    while remaining:
        present = model.fitted(prior, None).score
        trials = [model.fitted(prior, fault) for fault in remaining]
        gains = present - np.array([trial.score for trial in trials])
        if found and _has_rival(found[-1], remaining, earlier, gains):
            found[-1] = found[-1]._replace(is_clear=False)
        best = int(np.argmax(gains))
        if not gains[best] > _WORTH_FREEING:
            break
        prior = trials[best].prior
        found.append(remaining.pop(best)._replace(is_clear=bool(gains[best] > _DECISIVE)))
        earlier = gains
    moving = misfit.moving.copy()
    for fault in found:
        moving[fault.indices] = True
    return dataclasses.replace(misfit, prior=prior, moving=moving), found


def _has_rival(
    freed: Fault, remaining: Sequence[Fault], before: np.ndarray, after: np.ndarray
) -> bool:
    """Whether another fault explained nearly as much as the one just `freed`, and now does not.

    `before` has the gains when it was chosen as the largest, and `after` those of the `remaining`.
    """
    displaced = np.delete(before, np.argmax(before)) - np.maximum(after, 0)
    # Either of two tones would be reported as a vibration of the floor.
    is_kin = np.array([fault.kind is freed.kind is FaultKind.TONE for fault in remaining])
    return not np.all(is_kin | (displaced < before.max() / 2))


def _with_tones(misfit: Misfit, point: np.ndarray, absent: Sequence[Fault]) -> Misfit:
    """Tune the floor's tones that are still absent to the strongest lines of the residuals."""
    stretch = misfit.stretch
    residuals = stretch.residuals(point)
    changes = []
    for recording, (forward, _) in enumerate(stretch.spans):
        disturbances = forward.model.disturbances
        assert disturbances is not None
        tones = list(disturbances.tones)
        free = [
            int(f.owner) for f in absent if (f.kind, f.recording) == (FaultKind.TONE, recording)
        ]
        lines = _lines(misfit, residuals, recording, len(free)) if free else []
        for index, frequency in zip(free, lines, strict=False):
            tones[index] = tones[index]._replace(frequency=np.float64(frequency))
        changes.append({"disturbances": disturbances._replace(tones=tuple(tones))})
    tuned = dataclasses.replace(stretch, problem=stretch.problem.with_models(changes))
    return dataclasses.replace(misfit, stretch=tuned)


def _lines(misfit: Misfit, residuals: np.ndarray, recording: int, count: int) -> list[float]:
    """Return the frequencies (Hz) of the highest peaks in a recording's weighted residuals."""
    stretch = misfit.stretch
    tiling = stretch.tiling
    forward, end = stretch.spans[recording]
    weights = misfit.weighing.weights(residuals)
    typical = tiling.in_bands(weights) / tiling.band_sizes
    matched = residuals * tiling.spread(weights / np.sqrt(typical[tiling.bands]))

    step = float(np.median(np.diff(forward.times[:end])))
    slots = np.round((forward.times[:end] - forward.times[0]) / step).astype(int)
    padding = 16  # Zeros make the spectrum so many times finer than the record's own.
    length = padding * (slots[-1] + 1)
    power = np.zeros(length // 2 + 1)
    for signal, (owner, sensor) in enumerate(stretch.signals):
        if owner == recording:
            present = slots[forward.present[:end, sensor]]
            values = bands.joined(tiling.by_band(matched, signal))[: len(present)]
            power += np.abs(np.fft.rfft(np.bincount(present, values), length)) ** 2
    # Slower lines are drifts, and a line blots out its neighbours.
    power[: 2 * padding] = 0.0
    lines = []
    for _ in range(count):
        peak = int(np.argmax(power))
        lines.append(peak / (length * step))
        power[max(peak - 2 * padding, 0) : peak + 2 * padding] = 0.0
    return lines
