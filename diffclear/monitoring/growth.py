"""A curve of growth through measurements at several ages, and when it reaches a limit.

A measurement has two errors. One is its own, and sets how well it repeats. The other is the steady
bias of the method, which all its measurements share: it shifts the curve, and hardly tilts it. Any
scatter beyond those is estimated as by Paule and Mandel (1982), doi:10.6028/jres.087.022.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy

Law: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A curve's values from its coefficients and some ages. The coefficients lie along the first axis,
and the rest broadcast. The first is the value at age zero, and the second the rise by age one."""

_LEVELS = 128
"""The scatter is drawn at so many quantiles."""

_DRAWS = 64
"""So many curves are drawn at each of those."""

_BIAS_GROWTH = 0.5
"""The steady bias may change by its own deviation as the logarithm of the value does by this."""

_MISFIT = 0.05
"""A scatter that chance gives less often than this is not taken to be known exactly."""

_STRAY = 0.01
"""Values stray from a curve if even their whole errors would give such a misfit this seldom."""

_BY_CHANCE = 0.0027
"""A change is real if chance would give it less often than this: three standard deviations."""

_BEYOND = np.geomspace(1e-3, 1e3, 400)
"""The ages after the last measurement's, which is one, at which a limit is sought."""


def line(coefficients: np.ndarray, ages: np.ndarray) -> np.ndarray:
    return coefficients[0] + coefficients[1] * ages


def parabola(coefficients: np.ndarray, ages: np.ndarray) -> np.ndarray:
    return line(coefficients, ages) + coefficients[2] * ages * (ages - 1)


class Measurements(NamedTuple):
    """Values at some `ages`, of which the last is one, with the deviations of their two errors.

    A `repeatability` of zero is unknown, so that the scatter about the curve must give it.
    """

    ages: np.ndarray
    values: np.ndarray
    repeatability: np.ndarray
    bias: np.ndarray

    def covariance(self, scatter: float) -> np.ndarray:
        """Return the errors' covariance, with a further `scatter` of each value's own."""
        sizes = np.maximum(np.abs(self.values), self.bias) + 1e-300
        drift = self.bias * np.log(sizes / sizes[-1]) / _BIAS_GROWTH
        # The last term keeps it positive definite, where nothing is known of the repeatability.
        own = self.repeatability**2 + scatter**2 + (1e-7 * sizes.max()) ** 2
        return np.diag(own) + np.outer(self.bias, self.bias) + np.outer(drift, drift)

    def whitened(self, columns: np.ndarray, scatter: float = 0.0) -> np.ndarray:
        """Transform errors of the values into independent ones of unit variance."""
        return np.linalg.solve(np.linalg.cholesky(self.covariance(scatter)), columns)


class Growth(NamedTuple):
    """A `law` with its best `coefficients`, and `draws` of them that are as likely as the truth."""

    law: Law
    coefficients: np.ndarray
    draws: np.ndarray
    is_misfit: bool
    """Whether the measurements scatter about it by more than they repeat."""
    is_stray: bool
    """Whether they do so by more than their whole errors."""

    @property
    def is_real(self) -> bool:
        """Whether it rises or falls by more than chance."""
        rising = np.mean(self.draws[1] > 0)
        return bool(min(rising, 1 - rising) < _BY_CHANCE / 2)

    def band(self, ages: np.ndarray) -> np.ndarray:
        """Return the lower and the upper end of the 95 % interval at each of some ages."""
        return np.quantile(self.law(self.draws[..., None], ages), [0.025, 0.975], axis=0)

    def ages_at(
        self, limit: float, sense: float = 1.0, since: float = 0.0
    ) -> tuple[float, float, float]:
        """Return the age at which it goes above a limit, and the ends of that's 95 % interval.

        With a `sense` of -1 it is for going below. Infinity is never, and its negative is that it
        was beyond the limit already at the age `since` which it is sought.
        """
        ages = np.r_[np.linspace(since, 1, 50), 1 + _BEYOND]
        curves = np.c_[self.coefficients, self.draws][..., None]  # The best curve is the first.
        excess = sense * (self.law(curves, ages) - limit)
        # Each crossing is interpolated between the first age beyond the limit and the one before.
        after = np.argmax(excess >= 0, axis=1)
        rows = np.arange(len(excess))
        short = -excess[rows, after - 1]
        share = short / (excess[rows, after] + short + 1e-300)
        crossings = ages[after - 1] + share * (ages[after] - ages[after - 1])
        # `argmax` gives 0 for a curve that begins beyond the limit, and for one that never is.
        crossings[after == 0] = np.where(excess[after == 0, 0] >= 0, -np.inf, np.inf)
        lower, upper = np.quantile(crossings[1:], [0.025, 0.975], method="nearest")
        return float(crossings[0]), float(lower), float(upper)


class _Solution(NamedTuple):
    """The best `coefficients`, a square `root` of their covariance, and the fit's chi-squared."""

    coefficients: np.ndarray
    root: np.ndarray
    chi_squared: float


def fitted_growth(measured: Measurements, law: Law = line, terms: int = 2) -> Growth:
    """Fit a law that has so many `terms`, by generalised least squares."""
    ages = measured.ages
    values = measured.values
    size = np.abs(values).max() or 1.0

    def errors(scaled: np.ndarray) -> np.ndarray:
        return (law(size * scaled, ages) - values) / size

    # The laws are nearly linear, so plain least squares serves to linearise about.
    guess = np.r_[values[0], values[-1] - values[0], np.zeros(terms - 2)] / size
    plain = scipy.optimize.least_squares(errors, guess, xtol=1e-12, ftol=1e-12, gtol=1e-12)
    table = np.c_[plain.jac, -size * plain.fun]

    def solved(scatter: float) -> _Solution:
        whitened = measured.whitened(table, scatter)
        jacobian = whitened[:, :-1]
        residuals = whitened[:, -1]
        inverse = np.linalg.pinv(jacobian)
        step = inverse @ residuals
        chi_squared = np.sum((residuals - jacobian @ step) ** 2)
        return _Solution(size * plain.x + step, np.linalg.qr(inverse.T)[1].T, float(chi_squared))

    def scatter_for(chi_squared: float) -> float:
        """Return the least further scatter that brings the misfit down to `chi_squared`."""
        if solved(0.0).chi_squared <= chi_squared:
            return 0.0
        found = scipy.optimize.root_scalar(
            lambda scatter: solved(scatter).chi_squared - chi_squared,
            bracket=(0, 1e5 * size),
            xtol=1e-9 * size,
        )
        return float(found.root)

    freedoms = len(ages) - terms
    is_known = bool(measured.repeatability.all())
    chance = scipy.stats.chi2.sf(solved(0.0).chi_squared, freedoms) if freedoms else 1.0
    # Paule and Mandel's estimate makes chi-squared equal to its expected value.
    likeliest = scatter_for(freedoms) if freedoms else 0.0
    scatters = [likeliest] * _LEVELS
    if chance < _MISFIT:  # A few values tell their scatter only roughly, so it is drawn too.
        levels = scipy.stats.chi2.ppf((np.arange(_LEVELS) + 0.5) / _LEVELS, freedoms)
        scatters = list(map(scatter_for, levels))
    normal = scipy.stats.qmc.MultivariateNormalQMC(np.zeros(terms), rng=0)
    draws = []
    for scatter in scatters:
        solution = solved(scatter)
        draws.append(solution.coefficients[:, None] + solution.root @ normal.random(_DRAWS).T)

    with_whole_errors = solved(float(np.median(measured.bias))).chi_squared
    is_stray = freedoms > 0 and scipy.stats.chi2.sf(with_whole_errors, freedoms) < _STRAY
    return Growth(
        law,
        solved(likeliest).coefficients,
        np.hstack(draws),
        is_misfit=bool(is_known and chance < _MISFIT),
        is_stray=bool(is_known and is_stray),
    )


def bending(measured: Measurements, straight: Growth) -> Growth | None:
    """Return a parabola, if the reason that a curve misses the values is that they bend."""
    if not straight.is_misfit or len(np.unique(measured.ages)) < 4:
        return None
    bent = fitted_growth(measured, parabola, terms=3)
    lower, upper = np.quantile(bent.draws[2], [0.025, 0.975])
    return bent if lower * upper > 0 else None


def latest_change(measured: Measurements) -> tuple[float, float, bool]:
    """Return the last value less the first, the deviation of that, and whether it is real."""
    contrast = np.eye(len(measured.ages))[-1] - np.eye(len(measured.ages))[0]
    change = float(contrast @ measured.values)
    deviation = float(np.sqrt(contrast @ measured.covariance(0.0) @ contrast))
    is_beyond_chance = 2 * scipy.stats.norm.sf(abs(change) / deviation) < _BY_CHANCE
    return change, deviation, bool(is_beyond_chance and measured.repeatability.all())
