"""The clock, the progress report and the history of one fit."""

import copy
import math
import time
from collections.abc import Callable, Mapping

from jaxtyping import ArrayLike

from .result import Checkpoint


class OutOfTime(Exception):
    """The fit's time limit has passed."""


class Monitor:
    """Shared by all the stages of a fit. `display(text, fraction)` shows its progress."""

    def __init__(
        self,
        display: Callable[[str, float], None] = lambda text, fraction: None,
        time_limit: float = math.inf,
    ) -> None:
        self.history: list[Checkpoint] = []
        """The estimates after each stage. The last is the best so far."""
        self.learned: Mapping[str, ArrayLike] = {}
        """The values without bounds, after the last stage."""
        self.deadline = time.monotonic() + time_limit
        self._display, self._shown = display, ("compiling", 0.0)

    def report(self, text: str, fraction: float) -> None:
        """Say what the estimator is doing, and about how much of its work is done."""
        self._shown = text, fraction
        self._display(text, fraction)

    def aside(self) -> "Monitor":
        """For a further fit under the same limit, whose stages are not part of this history."""
        other = copy.copy(self)
        other.history, other._display = [], lambda text, fraction: self._display(*self._shown)
        return other

    def check(self) -> None:
        """Raise `OutOfTime` if the limit has passed. Every solve of a fit is preceded by this."""
        if time.monotonic() > self.deadline:
            raise OutOfTime
        self._display(*self._shown)
