"""The covariance of the estimates, allowing for correlated residuals and for solver error."""

from typing import NamedTuple

import numpy as np
from numpy import fft
from scipy import linalg

from .finish import Linear

Z95 = 1.96


class Uncertainty(NamedTuple):
    """In the coordinates of the unit cube."""

    covariance: np.ndarray
    alone: np.ndarray
    """Each coordinate's standard deviation if all the others were known."""
    newton_step: np.ndarray
    """Where the estimates would go next, were there no bounds."""
    inflation: np.ndarray
    """How many times each variance exceeds that for white noise and an exact solver."""

    @property
    def deviations(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def determined(self) -> np.ndarray:
        """Whether each interval is any narrower than the bounds."""
        return Z95 * self.deviations < 0.5

    @property
    def correlations(self) -> np.ndarray:
        return self.covariance / np.outer(self.deviations, self.deviations)


def noise_spectrum(residuals: np.ndarray, length: int) -> np.ndarray:
    """The power spectrum of the autoregression that Schwarz's criterion picks; flat, if white."""
    count = len(residuals)
    lags = fft.irfft(np.abs(fft.rfft(residuals, length)) ** 2, length)[:count] / count
    lags[0] = lags[0] * (1 + 1e-12) + 1e-300
    best, variance, weights = count * np.log(lags[0]), lags[0], np.zeros(0)
    for order in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64):
        if 10 * order > count:
            break
        trial = linalg.solve_toeplitz(lags[:order], lags[1 : order + 1])
        left = max(lags[0] - trial @ lags[1 : order + 1], 1e-14 * lags[0])
        score = count * np.log(left) + order * np.log(count)
        if score < best:
            best, variance, weights = score, left, trial
    return variance / np.abs(fft.rfft(np.r_[1.0, -weights], length)) ** 2


def _gradient_covariance(residuals: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """The covariance of `jacobian.T @ residuals` for noise with the residuals' spectrum."""
    length = 2 ** (2 * len(residuals) - 1).bit_length()
    shaped = (
        fft.rfft(jacobian, length, axis=0) * np.sqrt(noise_spectrum(residuals, length))[:, None]
    )
    coloured = fft.irfft(shaped, length, axis=0)
    return coloured.T @ coloured


def _jackknife(residuals: np.ndarray, jacobian: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Each coordinate's variance, from how far it moves when one window at a time is left out."""
    order = np.argsort(windows, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(windows[order])) + 1)
    if len(groups) < 4:
        return np.zeros(jacobian.shape[1])
    normal = jacobian.T @ jacobian + np.eye(jacobian.shape[1])
    moves = [
        np.linalg.lstsq(normal - own.T @ own, own.T @ residuals[rows])[0]
        for rows, own in ((rows, jacobian[rows]) for rows in groups)
    ]
    return (len(groups) - 1) * np.var(moves, axis=0)


def uncertainty(
    fitted: list[Linear], tighter: list[Linear], sensor_weights: np.ndarray, unknowns: int | None
) -> Uncertainty:
    """From the optimum as the fit saw it, and as a much tighter solve sees it.

    `unknowns` counts everything that was fitted. It is None for a plan, which has no residuals
    to go by and takes the noise to be white and as stated.
    """
    seen_by = [index for index, linear in enumerate(fitted) if len(linear.residuals)]
    pairs, weights = [(fitted[i], tighter[i]) for i in seen_by], sensor_weights[seen_by]

    def stacked(side: int, part: int) -> np.ndarray:
        return np.concatenate([p[side][part] * w for p, w in zip(pairs, weights, strict=True)])

    residuals, jacobian, tight_residuals, tight_jacobian = (
        stacked(side, part) for side in (0, 1) for part in (0, 1)
    )
    if not (np.isfinite(tight_residuals).all() and np.isfinite(tight_jacobian).all()):
        tight_residuals, tight_jacobian = residuals, jacobian  # A warning says so.
    sizes = np.maximum(np.linalg.norm(jacobian, axis=0), 1e-6)
    scaled = jacobian / sizes
    strengths, axes = np.linalg.eigh(scaled.T @ scaled)
    # Information no greater than the Jacobian's own error is no information.
    doubt = np.sum(((tight_jacobian - jacobian) / sizes @ axes) ** 2, axis=0)
    seen = strengths > np.maximum(4 * doubt, 1e-13)
    inverse = (axes[:, seen] / strengths[seen]) @ axes[:, seen].T / np.outer(sizes, sizes)

    if unknowns is None:
        scatter, residuals, tight_residuals = jacobian.T @ jacobian, 0 * residuals, 0 * residuals
    else:
        scatter = sum(
            _gradient_covariance(a.residuals * w, a.jacobian * w)
            for (a, _), w in zip(pairs, weights, strict=True)
        ) * (len(residuals) / max(len(residuals) - unknowns, 1))
    shift = inverse @ (jacobian.T @ (tight_residuals - residuals))
    unseen = axes[:, ~seen] * (np.abs(axes[:, ~seen]) > 0.02) * 1e3
    covariance = inverse @ scatter @ inverse + np.outer(shift, shift) + unseen @ unseen.T
    covariance += np.finfo(float).eps ** 2 * np.eye(len(sizes))
    if unknowns is not None and pairs[0][0].windows is not None:
        # A window that grazes a wall can claim more than it knows. The others then disagree.
        windows = np.concatenate([np.asarray(linear.windows) for linear, _ in pairs])
        widening = np.maximum(_jackknife(residuals, jacobian, windows) / np.diag(covariance), 1)
        covariance *= np.sqrt(np.outer(widening, widening))
    alone = np.where(sizes > 1e-6, np.sqrt(np.diag(scatter)) / sizes**2, np.inf)
    plain = np.diag(inverse + unseen @ unseen.T)
    inflation = np.diag(covariance) / np.maximum(plain, np.finfo(float).tiny)
    return Uncertainty(covariance, alone, -inverse @ (jacobian.T @ residuals), inflation)
