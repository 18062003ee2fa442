"""A normal likelihood for the unknowns, learned from runs.

There are far more statistics than runs. A ridge regression of the unknowns on the statistics
reduces them to one summary for each unknown, as in Fearnhead and Prangle (2012),
doi:10.1111/j.1467-9868.2011.01010.x. How those summaries depend on the truth, and how they scatter,
is then measured on each run as if it had been left out of the regression. So the likelihood claims
only what it can predict.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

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
        self.observed = observed
        self.centre = runs.points.mean(axis=0)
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


class _Statistics(NamedTuple):
    """Weighted statistics. Each field has an entry for each of them along its last axis."""

    runs: np.ndarray
    observed: np.ndarray
    error: np.ndarray
    """The variance that the model's error adds."""
    octaves: np.ndarray
    times: np.ndarray
    """When in the record each is, from 0 to 1, or NaN if it spans the whole."""


def _band_statistics(
    emulator: Emulator, key: BandKey, error: BandError, *, is_believed: bool, is_quiet: bool
) -> _Statistics:
    """Weigh one band's waveform and powers, and return those that have any weight."""
    waveform, powers = emulator.regressions[key]
    power_variances = error.power_variances
    are_powers_used = is_believed
    # A record that is only ever quieter than the model is evidence of the values, and no error.
    if is_quiet and error.loudness < 0:
        power_variances = error.log_power_errors**2 / 4
        are_powers_used = True

    def weights_of(part: Regression, variances: np.ndarray, is_used: bool) -> np.ndarray:
        relevance = part.relevance if is_used else 0.0
        return np.sqrt(relevance / (_SHRINKAGE * part.variance + variances))

    of_waveform = weights_of(waveform, error.waveform_variances, is_believed)
    of_powers = weights_of(powers, power_variances, are_powers_used)
    weights = np.concatenate([of_waveform, of_powers])
    statistics = _Statistics(
        runs=np.hstack([waveform.runs, powers.runs]) * weights,
        observed=np.hstack([waveform.observed, powers.observed]) * weights,
        error=np.hstack([error.waveform_variances, power_variances]) * weights**2,
        octaves=np.full(len(weights), key.octave),
        times=statistic_times(emulator.observed[key]),
    )
    return _Statistics(*(field[..., weights > 0] for field in statistics))


class Likelihood:
    """The likelihood of the recording's statistics, in the bands where the model is believed.

    The model's `errors` are judged with the unknowns at `point`.
    """

    def __init__(self, emulator: Emulator, point: np.ndarray) -> None:
        self.errors = emulator.errors(point)
        self._emulator = emulator
        is_quiet = is_quieter(self.errors)
        is_believed = believed(self.errors)
        bands = [
            _band_statistics(emulator, key, error, is_believed=is_believed[key], is_quiet=is_quiet)
            for key, error in self.errors.items()
        ]
        self._statistics = _Statistics(*(np.hstack(field) for field in zip(*bands, strict=True)))
        self._gram = self._statistics.runs @ self._statistics.runs.T

    def normal(self, without: np.ndarray | None = None) -> Normal:
        """Return the likelihood over the unit cube, less any statistics in the mask `without`."""
        emulator = self._emulator
        runs = self._statistics.runs
        truths = emulator.coordinates
        count, size = truths.shape
        kept = np.ones(runs.shape[1], dtype=bool) if without is None else ~without
        if not kept.any():
            return Normal(np.zeros((size, size)), np.zeros(size))

        # The ridge regression is solved in its dual form, which has a row for each run.
        gram = self._gram - runs[:, ~kept] @ runs[:, ~kept].T
        # The second term frees the intercept, so that leaving a run out moves the mean too.
        inverse = np.linalg.inv(gram + count * np.eye(count)) - 1 / count**2
        duals = inverse @ truths
        gains = runs.T @ duals * kept[:, None]
        # What each run's summaries would be if it had been left out, in closed form.
        summaries = truths * count / (count - 1) - duals / np.diag(inverse)[:, None]

        # The summaries are then taken to be linear in the truth, with a normal scatter.
        offset = summaries.mean(axis=0)
        response = truths.T @ summaries / count
        scatter = summaries - offset - truths @ response
        covariance = scatter.T @ scatter / (count - 2 * size - 2)
        covariance += gains.T @ (gains * self._statistics.error[:, None]) + 1e-14 * np.eye(size)
        jacobian = response.T @ emulator.whitening
        weighted = np.linalg.solve(covariance, jacobian)
        target = self._statistics.observed @ gains - offset + jacobian @ emulator.centre
        precision = jacobian.T @ weighted
        return Normal((precision + precision.T) / 2, weighted.T @ target)

    def without_each_part(self) -> Iterator[Normal]:
        """Yield the likelihood without each octave in turn, and then each stretch of time."""
        for octave in np.unique(self._statistics.octaves):
            yield self.normal(self._statistics.octaves == octave)
        for stretch in range(_STRETCHES):
            yield self.normal(np.floor(self._statistics.times * _STRETCHES) == stretch)
