"""Measured signals."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError, converting, located, require_type, wrong_type
from .._fields import Number
from .._units import Units
from ..mechanism.band import Band

TACHOMETER = "tachometer"
"""The name of the input that holds the speed (rad/s) of a running machine's drive, if recorded."""


class Timing(NamedTuple):
    """How the clock of a running machine's drawing goes along a recording."""

    source: str
    """The name of the recording, of which this may be only an excerpt."""
    pace: float
    """The ratio of the drives' speeds to the drawing's."""
    pace_error: float
    shift: float
    """The time (s) at which the drives are at their initial angles."""
    shift_error: float = 0.0
    is_as_drawn: bool = False
    """Whether the recording agrees with the drawing's own speed and phase."""


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """The signals that were measured in one run of a machine, in SI units.

    `read_recording` makes one from a file. The times and the columns are stored as NumPy arrays.

    Args:
        times: The time (s) of each sample, in increasing order.
        signals: An array for each sensor, by its name, with a value for each time. NaN marks a gap.
            A DataFrame serves too.
        name: What results and messages call this recording.
        start: The time (s) at which the mechanism was in its initial state. By default it is that
            of the first sample.
        inputs: The columns that `Measured` signals follow, by column name, at the same times.
            One that is called "tachometer" is the speed (rad/s) of a running machine's drive.
        notes: Sentences on what was done to the file in reading it.
        band: The filter that the signals have been through. `below` sets it.
        unfiltered: The recording as it was before that filter. `below` sets it.
        units: For each sensor, the unit of its column in the file, in which reports show it.
        timing: The speed and the phase of a machine that was already running. A fit sets it.

    Raises:
        InputError: If the times do not increase, or a column does not match them.
    """

    times: np.ndarray
    signals: Mapping[str, np.ndarray]
    name: str = "recording"
    start: float | None = None
    inputs: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    band: Band | None = dataclasses.field(default=None, kw_only=True, repr=False)
    unfiltered: "Recording | None" = dataclasses.field(default=None, kw_only=True, repr=False)
    units: Units = dataclasses.field(default_factory=dict, kw_only=True, repr=False)
    timing: Timing | None = dataclasses.field(default=None, kw_only=True, repr=False)

    if TYPE_CHECKING:  # The constructor takes more types than the fields then hold.

        def __init__(
            self,
            times: ArrayLike,
            signals: Mapping[str, ArrayLike],
            name: str = "recording",
            start: float | None = None,
            inputs: Mapping[str, ArrayLike] = {},
            notes: tuple[str, ...] = (),
            *,
            band: Band | None = None,
            unfiltered: "Recording | None" = None,
            units: Units = ...,
            timing: Timing | None = None,
        ) -> None: ...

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

    def _columns(self, table: Mapping[str, ArrayLike], key: str) -> dict[str, np.ndarray]:
        """Convert and check the columns of the field `key`."""
        accepted = 'arrays by name, as in {"gyro": rates}'
        columns = {}
        if not hasattr(table, "items"):  # A DataFrame serves, though it is no Mapping.
            raise wrong_type(table, key, accepted)
        for name, values in table.items():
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
        """Filter the signals to a bandwidth without lag, and thin them to twice that rate.

        A fit passes the model's signals through the same filter, so it biases nothing. Use it to
        leave out noise or vibrations that the model does not describe.

        Args:
            bandwidth: The frequency (Hz) at which the filter halves the amplitude. It may be at
                most a quarter of each signal's sampling rate.

        Returns:
            The filtered recording. The inputs keep their full rate, in its `unfiltered`.

        Raises:
            InputError: If the bandwidth is too high, or leaves fewer than ten samples.
        """
        with located("bandwidth"):
            bandwidth = float(Number("Hz").convert(bandwidth))
            whole = self.as_recorded
            for name in whole.signals:
                most = 0.25 / whole.interval(name)
                if not 0 < bandwidth <= most * 1.001:
                    problem = f"must be above 0 and at most a quarter of the rate of {name!r}"
                    raise InputError(f"{problem}, which is {most:.4g} Hz. Lower it, or remove it.")
            band = Band(np.float64(bandwidth))  # A Python float would recompile for each value.
            times = band.times_within(whole.times[0], whole.times[-1])
            if len(times) < 10:
                raise InputError("leaves fewer than ten samples. Raise it, or record for longer.")
        signals = {
            name: band.of_samples(whole.times, signal, times)
            for name, signal in whole.signals.items()
        }
        notes = (
            *whole.notes,
            f"The signals are filtered to {bandwidth:g} Hz, as the model's will be.",
        )
        return Recording(
            times,
            signals,
            self.name,
            whole.origin,
            notes=notes,
            band=band,
            unfiltered=whole,
            units=self.units,
        )

    def interval(self, signal: str) -> float:
        """Return the median time (s) between the samples of the signal with this name."""
        steps = np.diff(self.times[np.isfinite(self.signals[signal])])
        return float(np.median(steps[steps > 0])) if steps.any() else np.inf

    def noise_share(self, signal: str) -> float:
        """Return the factor by which any filter has scaled a signal's white noise: 1 if none."""
        if self.band is None or self.unfiltered is None:
            return 1.0
        return self.band.noise_share(self.unfiltered.interval(signal))

    @property
    def as_recorded(self) -> "Recording":
        """The recording before any filter."""
        return self.unfiltered or self

    @property
    def source(self) -> str:
        """The name of the recording that this is an excerpt of, or else its own."""
        return self.timing.source if self.timing else self.name

    @property
    def pace(self) -> float:
        """The ratio of the drives' speeds to the drawing's."""
        return self.timing.pace if self.timing else 1.0

    @property
    def shift(self) -> float:
        """The time (s) at which the model's clock reads zero."""
        return self.timing.shift if self.timing else 0.0

    @property
    def origin(self) -> float:
        """The time (s) of the initial state: `start`, or else that of the first sample."""
        return float(self.times[0] if self.start is None else self.start)
