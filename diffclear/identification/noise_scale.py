"""The noise by which a fit divides each sensor's residuals."""

import numpy as np

from ..recordings.noise import noise_level
from .study import Study


def noise_scale(name: str, study: Study, finest: float) -> float:
    """Return a sensor's noise in SI units, with its rounding and after any filter.

    An estimated noise has a floor, so that a noise-free signal still has a scale.
    """
    study.signal(name)  # This refuses a sensor that has none.
    sensor = study.mechanism.sensors[name]
    recordings = [recording for recording in study.recordings if name in recording.signals]
    signals = [recording.as_recorded.signals[name] for recording in recordings]
    share = np.mean([recording.noise_share(name) for recording in recordings])
    if sensor.noise is not None:
        rounding = (sensor.resolution or 0.0) / np.sqrt(12)  # It is uniform over one step.
        return float(share * np.hypot(sensor.noise, rounding))
    noise = share * np.sqrt(np.mean([noise_level(signal) ** 2 for signal in signals]))
    pooled = np.concatenate(signals)
    noise = max(noise, finest * np.nanstd(pooled))
    # A constant signal is scaled by its size instead, and one that is all zero by 1.
    return float(noise or finest * np.nanmax(np.abs(pooled)) or 1.0)
