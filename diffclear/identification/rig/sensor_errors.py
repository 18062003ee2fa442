"""What a sensor and its recorder may do to a signal unannounced: delay it, or filter out its mean.

These act after the solve, and are linear, so they cost no derivative of the motion.
"""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

COEFFICIENTS = 3
"""Each sensor's errors have one coefficient for its delay, and two for its drift."""

LONGEST_DELAY = 24
"""The longest delay that is allowed for, in samples."""


class SensorErrors(NamedTuple):
    """The errors of all the sensors of a recording, with three coefficients for each.

    They scale a delay, a first-order high-pass filter and a steady drift.
    """

    times: np.ndarray
    interval: float
    """The time (s) between the samples as they were recorded."""
    drifts: np.ndarray
    """What the last two add to the readings, as `(times, sensors, 2)`."""

    @classmethod
    def of(
        cls, times: np.ndarray, measured: np.ndarray, interval: float, rate: float
    ) -> "SensorErrors":
        """Prepare for `measured` signals, with NaN in gaps, whose main frequency is `rate` (rad/s).

        A high-pass filter takes from its input a multiple of its own output's integral. Its corner
        may be as high as the main frequency.
        """
        drifts = np.zeros((*measured.shape, 2))
        ramp = (times - times.mean()) / np.ptp(times)
        for sensor, signal in enumerate(measured.T):
            present = np.isfinite(signal)
            if present.any():
                filled = np.interp(times, times[present], signal[present])
                integral = cumulative_trapezoid(filled - filled.mean(), times, initial=0)
                drifts[:, sensor, 0] = -rate * (integral - integral.mean())
                drifts[:, sensor, 1] = ramp * filled.std()
        return cls(times, interval, drifts)

    def _lags(self, readings: np.ndarray) -> np.ndarray:
        """Return what the longest delay adds to `(times, ...)` readings, to first order."""
        count = len(readings)
        later = np.minimum(np.arange(count) + 1, count - 1)
        earlier = np.maximum(np.arange(count) - 1, 0)
        spans = np.maximum(self.times[later] - self.times[earlier], self.interval)
        rises = readings[later] - readings[earlier]
        return -LONGEST_DELAY * self.interval * (rises.T / spans).T

    def delayed(self, signals: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Apply the delays to `(times, sensors)` readings, or to a derivative of them."""
        delays = coefficients[::COEFFICIENTS]
        return signals + delays * self._lags(signals) if delays.any() else signals

    def applied(self, readings: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the first rows of a recording's readings as they would be recorded."""
        drifts = self.drifts[: len(readings)] * coefficients.reshape(-1, COEFFICIENTS)[:, 1:]
        return self.delayed(readings, coefficients) + drifts.sum(axis=2)

    def jacobian(self, readings: np.ndarray) -> np.ndarray:
        """Return the derivatives of `applied` by the coefficients."""
        count, sensors = readings.shape
        terms = np.dstack([self._lags(readings), self.drifts[:count]])
        return np.einsum("tsk,sr->tsrk", terms, np.eye(sensors)).reshape(count, sensors, -1)
