"""Signals split into octave bands, and the bands in which a model can be believed.

The split is an orthonormal wavelet transform with the least asymmetric wavelets of Daubechies
(1992). White noise stays white and of the same size, sums of squares are kept, and each coefficient
belongs to a time as well as to a band.
"""

from collections.abc import Sequence

import numpy as np
import pywt

_WAVELET = "sym4"
"""This wavelet is short enough to keep an impact from spreading into the free flight before it."""

_FEWEST = 6
"""The least number of coefficients in a band."""

UNEXPLAINED_SHARE = 0.5
"""A band is not believed if the model leaves more than this share of its power unexplained."""


def _levels(count: int) -> int:
    return int(np.log2(max(count / (_FEWEST + 1), 1)))


def split(values: np.ndarray) -> list[np.ndarray]:
    """Return the wavelet coefficients of each band along the first axis, from the lowest up."""
    details = []
    for _ in range(_levels(len(values))):
        if len(values) % 2:  # PyWavelets would repeat the last value, which then counts twice.
            values = np.concatenate([values, np.zeros_like(values[:1])])
        values, detail = pywt.dwt(values, _WAVELET, "periodization", axis=0)
        details.append(detail)
    return [values, *reversed(details)]


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Undo `split`. A signal of odd length comes back with one more sample."""
    return pywt.waverec(list(parts), _WAVELET, "periodization", 0)


def believed(measured: np.ndarray, residuals: np.ndarray) -> list[bool]:
    """Say for each band whether the model explains it. Both signals are in units of the noise."""
    # Noise alone leaves a power of 1, and twice that is allowed for.
    return [
        bool(np.mean(missed**2) < 2 + UNEXPLAINED_SHARE * np.mean(signal**2))
        for signal, missed in zip(split(measured), split(residuals), strict=True)
    ]


def highest_frequency(times: np.ndarray, kept: Sequence[bool]) -> float:
    """Return the frequency (Hz) up to which every band is `kept`, for samples at `times` (s)."""
    count = next((index for index, keep in enumerate(kept) if not keep), len(kept))
    nyquist = (len(times) - 1) / max(times[-1] - times[0], 1e-300) / 2
    return float(nyquist / 2 ** (len(kept) - count)) if count else 0.0
