"""Measured signals."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError, converting, located, require_type, wrong_type
from .._fields import Number
from ..mechanism.band import Band


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """Samples at `times` (s) of `signals`, by sensor name, in SI units. NaN marks a gap.

    `start` (s) is when the mechanism was in its initial state: by default, the first sample.
    `inputs` has the columns that `Measured` signals follow, by column name. `notes` say what was
    done to the file in reading it.
    """

    times: Any
    signals: Mapping[str, Any]
    name: str = "recording"
    start: float | None = None
    inputs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    band: Band | None = dataclasses.field(default=None, kw_only=True, repr=False)
    unfiltered: "Recording | None" = dataclasses.field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        with converting(self.times, "times", "a list of times in seconds"):
            times = np.asarray(self.times, dtype=float)
        require_type(self.name, str, "name", "text")
        if self.start is not None:
            with located("start"):
                Number("s").convert(self.start)
        if times.ndim != 1 or len(times) < 2 or not np.isfinite(times).all():
            raise InputError("must be a list of at least two finite times.", "times")
        if np.any(np.diff(times) < 0) or times[-1] == times[0]:
            raise InputError("must increase. Sort the samples by time.", "times")
        if self.start is not None and self.start > times[0]:
            raise InputError(f"must not be after the first sample, at {times[0]:g} s.", "start")
        object.__setattr__(self, "times", times)
        for key in ("signals", "inputs"):
            object.__setattr__(self, key, self._columns(getattr(self, key), key))

    def _columns(self, given: Mapping[str, Any], key: str) -> dict[str, np.ndarray]:
        accepted, columns = 'arrays by name, as in {"gyro": rates}', {}
        if not hasattr(given, "items"):  # A DataFrame serves, though it is no Mapping.
            raise wrong_type(given, key, accepted)
        for name, values in given.items():
            require_type(name, str, key, accepted)
            with converting(values, name, "an array of numbers in SI units"):
                columns[name] = np.asarray(values, dtype=float)
        for name, column in columns.items():
            if column.shape != self.times.shape:
                raise InputError(f"needs one value for each of the {len(self.times)} times.", name)
            if np.isinf(column).any() or np.isnan(column).all():
                raise InputError("must hold finite values, with NaN only for gaps.", name)
        return columns

    def below(self, bandwidth: float) -> "Recording":
        """The signals up to `bandwidth` (Hz), filtered without lag and thinned to twice that rate.

        A fit passes the model's signals through the same filter, so it biases nothing. The inputs
        keep their full rate, in the result's `unfiltered`.
        """
        with located("bandwidth"):
            bandwidth, whole = Number("Hz").convert(bandwidth), self.unfiltered or self
            for name in whole.signals:
                if not 0 < bandwidth <= (most := 0.25 / whole.interval(name)) * 1.001:
                    problem = f"must be above 0 and at most a quarter of the rate of {name!r}"
                    raise InputError(f"{problem}, which is {most:.4g} Hz. Lower it, or remove it.")
            band = Band(bandwidth)
            if len(times := band.times_within(whole.times[0], whole.times[-1])) < 10:
                raise InputError("leaves fewer than ten samples. Raise it, or record for longer.")
        signals = {n: band.of_samples(whole.times, own, times) for n, own in whole.signals.items()}
        notes = (
            *whole.notes,
            f"The signals are filtered to {bandwidth:g} Hz, as the model's will be.",
        )
        return Recording(
            times, signals, self.name, whole.origin, notes=notes, band=band, unfiltered=whole
        )

    def interval(self, signal: str) -> float:
        """The usual time (s) between a signal's samples."""
        steps = np.diff(self.times[np.isfinite(self.signals[signal])])
        return float(np.median(steps[steps > 0])) if steps.any() else np.inf

    def noise_share(self, signal: str) -> float:
        """The share of a sensor's white noise that any filter has left in its signal."""
        if self.band is None or self.unfiltered is None:
            return 1.0
        return self.band.noise_share(self.unfiltered.interval(signal))

    @property
    def origin(self) -> float:
        """The time of the initial state."""
        return float(self.times[0] if self.start is None else self.start)
