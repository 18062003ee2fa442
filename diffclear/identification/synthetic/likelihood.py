"""A normal likelihood for the unknowns, learned from runs.

There are far more statistics than runs. A ridge regression of the unknowns on the statistics
reduces them to one summary for each unknown, as in Fearnhead and Prangle (2012),
doi:10.1111/j.1467-9868.2011.01010.x. How those summaries depend on the truth, and how they scatter,
is then measured on each run as if it had been left out of the regression. So the likelihood claims
only what it can predict.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import linalg

from .discrepancy import BandError, Regression, band_error, believed, is_quieter
from .runs import Runs
from .statistics import BandKey, OctaveBand, statistic_times
from .truncated import Normal

_SHRINKAGE = 0.3
"""The share of each statistic's scatter that is taken to be independent, and so cannot be cancelled
against the others'. It guards against overfitting the runs."""

_STRETCHES = 4
"""Into how many stretches of time a record is cut, to see how an estimate moves without each."""


class Emulator:
    """The runs' statistics as linear functions of the unknowns, beside the recording's."""

    def __init__(self, runs: Runs, observed: Mapping[BandKey, OctaveBand]) -> None:
        self.observed, self.centre = observed, runs.points.mean(axis=0)
        root = np.linalg.cholesky(np.atleast_2d(np.cov(runs.points.T, ddof=0)))
        self.whitening = linalg.solve_triangular(root, np.eye(len(root)), lower=True)
        """The map from a point, less `centre`, to coordinates in which the runs are white."""
        self.coordinates = (runs.points - self.centre) @ self.whitening.T
        self.regressions = {
            key: (
                Regression.of(self.coordinates, band.waveform, observed[key].waveform),
                Regression.of(self.coordinates, band.powers, observed[key].powers),
            )
            for key, band in runs.bands.items()
        }
        """For each band, the regression of its waveform and that of its powers."""

    def outlier_scores(self) -> np.ndarray:
        """Return each run's distance from the regression, as a mean of standardised squares."""
        parts = [part for pair in self.regressions.values() for part in pair if part.variance.size]
        return np.mean([np.mean(part.scatter / part.variance, axis=1) for part in parts], axis=0)

    def errors(self, point: np.ndarray) -> dict[BandKey, BandError]:
        """Return the model's error in each band, with the unknowns at `point`."""
        at = self.whitening @ (point - self.centre)
        return {
            key: band_error(waveform, powers, self.observed[key], at)
            for key, (waveform, powers) in self.regressions.items()
        }


class Likelihood:
    """The likelihood of the recording's statistics, in the bands where the model is believed.

    The model's `errors` are judged with the unknowns at `point`.
    """

    def __init__(self, emulator: Emulator, point: np.ndarray) -> None:
        self.errors = errors = emulator.errors(point)
        self._emulator = emulator
        is_quiet, is_believed = is_quieter(errors), believed(errors)
        columns = []
        for key, regressions in emulator.regressions.items():
            error = errors[key]
            variances = [*error.variances]
            trusted = [is_believed[key]] * 2
            if is_quiet and error.loudness < 0:
                variances[1], trusted[1] = error.log_power_errors**2 / 4, True
            weights = np.concatenate(
                [
                    np.sqrt(trust * part.relevance / (_SHRINKAGE * part.variance + variance))
                    for part, variance, trust in zip(regressions, variances, trusted, strict=True)
                ]
            )
            table = (
                np.hstack([part.runs for part in regressions]) * weights,
                np.hstack([part.observed for part in regressions]) * weights,
                np.hstack(variances) * weights**2,
                np.full(len(weights), key.octave),
                statistic_times(emulator.observed[key]),
            )
            columns.append([field[..., weights > 0] for field in table])
        self._runs, self._observed, self._error, self._octaves, self._times = (
            np.hstack(field) for field in zip(*columns, strict=True)
        )
        self._gram = self._runs @ self._runs.T

    def normal(self, without: np.ndarray | None = None) -> Normal:
        """Return the likelihood over the unit cube, less any statistics in the mask `without`."""
        emulator, runs, gram = self._emulator, self._runs, self._gram
        truths = emulator.coordinates
        count, size = truths.shape
        kept = np.ones(runs.shape[1], dtype=bool) if without is None else ~without
        if not kept.any():
            return Normal(np.zeros((size, size)), np.zeros(size))
        gram = gram - runs[:, ~kept] @ runs[:, ~kept].T
        # The second term frees the intercept, so that leaving a run out moves the mean too.
        inverse = np.linalg.inv(gram + count * np.eye(count)) - 1 / count**2
        duals = inverse @ truths
        gains = runs.T @ duals * kept[:, None]
        summaries = truths * count / (count - 1) - duals / np.diag(inverse)[:, None]

        offset = summaries.mean(axis=0)
        response = truths.T @ summaries / count
        scatter = summaries - offset - truths @ response
        covariance = scatter.T @ scatter / (count - 2 * size - 2)
        covariance += gains.T @ (gains * self._error[:, None]) + 1e-14 * np.eye(size)
        jacobian = response.T @ emulator.whitening
        weighted = np.linalg.solve(covariance, jacobian)
        target = self._observed @ gains - offset + jacobian @ emulator.centre
        precision = jacobian.T @ weighted
        return Normal((precision + precision.T) / 2, weighted.T @ target)

    def without_each_part(self) -> Iterator[Normal]:
        """Yield the likelihood without each octave in turn, and then each stretch of time."""
        for octave in np.unique(self._octaves):
            yield self.normal(self._octaves == octave)
        for stretch in range(_STRETCHES):
            yield self.normal(np.floor(self._times * _STRETCHES) == stretch)
