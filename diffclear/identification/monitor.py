"""The clock, the progress report and the history of one fit."""

import copy
import math
import time
from collections.abc import Callable, Mapping

import numpy as np

from .._errors import InputError, located
from .._fields import Number
from .result import Checkpoint


def seconds_allowed(time_limit: float | None) -> float:
    """Check the argument `time_limit`, for which None is no limit."""
    if time_limit in (None, math.inf):
        return math.inf
    with located("time_limit"):
        limit = float(Number("s").convert(time_limit))
        if limit <= 0:
            raise InputError(f"must be a positive time, not {limit:g} s.")
    return limit


class OutOfTime(Exception):
    """The fit's time limit has passed."""


class Monitor:
    """The state that all the stages of a fit share: its deadline, its history and its display.

    `display(text, fraction)` shows the progress, and `time_limit` (s) counts from now.
    """

    def __init__(
        self,
        display: Callable[[str, float], None] = lambda text, fraction: None,
        time_limit: float = math.inf,
    ) -> None:
        self.history: list[Checkpoint] = []
        """The estimates after each stage. The last is the best so far."""
        self.learned: Mapping[str, np.ndarray] = {}
        """The values without bounds, after the last stage."""
        self.deadline = time.monotonic() + time_limit
        self._display = display
        self._shown = ("compiling", 0.0)

    def report(self, text: str, fraction: float) -> None:
        """Say what the estimator is doing, and about how much of its work is done."""
        self._shown = text, fraction
        self._display(text, fraction)

    def aside(self) -> "Monitor":
        """Return a monitor for a further fit under the same limit, with a separate history."""
        other = copy.copy(self)
        other.history = []
        # Its reports only keep this one's display alive.
        other._display = lambda text, fraction: self._display(*self._shown)
        return other

    def check(self) -> None:
        """Raise `OutOfTime` if the limit has passed. Every solve of a fit is preceded by this."""
        if time.monotonic() > self.deadline:
            raise OutOfTime
        self._display(*self._shown)
