"""Measured signals."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError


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

    def __post_init__(self) -> None:
        times = np.asarray(self.times, dtype=float)
        if times.ndim != 1 or len(times) < 2 or not np.isfinite(times).all():
            raise InputError("must be a list of at least two finite times.", "times")
        if np.any(np.diff(times) < 0) or times[-1] == times[0]:
            raise InputError("must increase. Sort the samples by time.", "times")
        if self.start is not None and self.start > times[0]:
            raise InputError(f"must not be after the first sample, at {times[0]:g} s.", "start")
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "signals", self._columns(self.signals))
        object.__setattr__(self, "inputs", self._columns(self.inputs))

    def _columns(self, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
        columns = {name: np.asarray(values, dtype=float) for name, values in given.items()}
        for name, column in columns.items():
            if column.shape != self.times.shape:
                raise InputError(f"needs one value for each of the {len(self.times)} times.", name)
            if np.isinf(column).any() or np.isnan(column).all():
                raise InputError("must hold finite values, with NaN only for gaps.", name)
        return columns

    @property
    def origin(self) -> float:
        """The time of the initial state."""
        return float(self.times[0] if self.start is None else self.start)
