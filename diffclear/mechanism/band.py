"""A low-pass filter without lag, through which a recording and a model can both be passed."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._fields import Real

_REACH = 3
"""How many of its own samples the filter looks ahead and back. More would sharpen its edge."""

STRIDE = 12
"""The readings of the model for each filtered sample. Dry friction's jumps need this many."""

_COMPLETE = 0.05
"""A filtered sample is a gap if the weights of the samples that it has are off by this share."""


def _kernel(offsets: np.ndarray) -> np.ndarray:
    """Evaluate Lanczos's windowed sinc, at offsets that are counted in filtered samples."""
    return np.sinc(offsets) * np.sinc(offsets / _REACH)


_WEIGHTS = _kernel(np.arange(2 * _REACH * STRIDE) / STRIDE - _REACH)
_WEIGHTS /= _WEIGHTS.sum()


class Band(eqx.Module):
    """The filter that halves the amplitude at `bandwidth` (Hz), and samples at twice that rate.

    White noise stays nearly white at that rate, so the filtered samples count as independent.
    """

    bandwidth: Real

    @property
    def spacing(self) -> Real:
        """The interval (s) between filtered samples."""
        return 0.5 / self.bandwidth

    @property
    def reach(self) -> Real:
        """The time (s) by which the filter looks ahead and back."""
        return _REACH * self.spacing

    def times_within(self, first: float, last: float) -> np.ndarray:
        """Return the times of the filtered samples that a record from `first` to `last` covers."""
        spacing = float(self.spacing)
        return first + spacing * np.arange(_REACH, int((last - first) / spacing) - _REACH + 1)

    def of_samples(self, times: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Filter a recorded signal, which may be uneven and have gaps, for the times `at`.

        A filtered sample is NaN where too much of its support is missing.
        """
        present = np.isfinite(values)
        places = (times[present] - at[0]) / self.spacing
        values = values[present]
        sums, weights = np.zeros((2, len(at)))
        # Each sample adds to the filtered ones within reach, of which one is taken in each turn.
        for shift in range(1 - _REACH, 1 + _REACH):
            slots = np.floor(places).astype(int) + shift
            is_wanted = (slots >= 0) & (slots < len(at))
            shares = _kernel(places - slots) * is_wanted
            slots = slots.clip(0, len(at) - 1)
            sums += np.bincount(slots, shares * values, len(at))
            weights += np.bincount(slots, shares, len(at))
        usual = np.median(weights[weights > 0]) if np.any(weights > 0) else 1.0
        is_complete = np.abs(weights / usual - 1) < _COMPLETE
        return sums / np.where(is_complete, weights, np.nan)

    def noise_share(self, interval: float) -> float:
        """Return the factor by which white noise shrinks, if sampled every `interval` (s)."""
        return float(np.sqrt(_WEIGHTS @ _WEIGHTS * STRIDE * interval / self.spacing))

    @staticmethod
    def correlations() -> list[float]:
        """Return those of filtered white noise, between samples that are 0, 1, 2... steps apart."""
        products = np.correlate(_WEIGHTS, _WEIGHTS, "full")[len(_WEIGHTS) - 1 :: STRIDE]
        return (products / products[0]).tolist()

    def reading_times(self, times: Float[Array, " times"]) -> Float[Array, " readings"]:
        """Return the times at which the model must be read, to be filtered for `times`.

        Those are evenly spaced, but may end in repeats.
        """
        steps = np.arange((len(times) + 2 * _REACH) * STRIDE) / STRIDE - _REACH
        return jnp.minimum(times[0] + steps * self.spacing, times[-1] + self.reach)

    def of_readings(self, readings: Float[Array, " readings"]) -> Float[Array, " times"]:
        """Filter the model's readings, which were taken at `reading_times`."""
        # A strided convolution as one product: `shares[i, k]` is what the i-th block of readings
        # gives under the k-th block of weights, so each filtered sample sums a diagonal.
        shares = readings.reshape(-1, STRIDE) @ _WEIGHTS.reshape(-1, STRIDE).T
        count = len(shares) - 2 * _REACH
        return jnp.sum(jnp.stack([shares[k : k + count, k] for k in range(2 * _REACH)]), axis=0)
