"""Finding the runs of operations that repeat, and that one loop can therefore replace."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from .listing import Operation

_FEWEST_TURNS = 5
"""A loop is worth its overhead only if it makes so many turns."""
_LEAST_SAVING = 12
"""It must also save so many operations."""

_LONGEST_BLOCK = 2000
"""The most operations in one turn: enough for several spatial bodies of different kinds."""

_FURTHEST_BACK = 3
"""The most turns over which a loop will carry a value."""


class Repeat(NamedTuple):
    """A block of `period` operations from `start`, which comes once for each row of `inputs`."""

    start: int
    period: int
    inputs: Int[np.ndarray, "turns slots"]
    """The values that each turn reads, in the order of the operations' inputs."""
    is_internal: Bool[np.ndarray, " slots"]
    """Whether the loop makes a slot's value itself, always as long before it is read."""

    @property
    def end(self) -> int:
        return self.start + self.period * len(self.inputs)


class _Candidate(NamedTuple):
    """A stretch of operations in which the kinds repeat with a `period`, whatever their wiring."""

    start: int
    end: int
    period: int

    @property
    def saving(self) -> int:
        """The number of operations that a loop in its place would save."""
        return self.end - self.start - self.period


def find_repeats(operations: Sequence[Operation]) -> list[Repeat]:
    """List repeats that do not overlap, in order. Those that save the most are chosen first."""
    kinds = np.array([operation.kind for operation in operations])
    free = np.ones(len(kinds), bool)
    repeats = []
    candidates = sorted(_candidates(kinds), key=lambda run: run.saving, reverse=True)
    for start, end, period in candidates:
        for first, last in _true_runs(free[start:end], _least_length(period)):
            repeat = _consistent(operations, start + first, period, (last - first) // period)
            if repeat is not None:
                free[repeat.start : repeat.end] = False
                repeats.append(repeat)
    return sorted(repeats, key=lambda repeat: repeat.start)


def _least_length(period: int) -> int:
    return max(_FEWEST_TURNS * period, _LEAST_SAVING + period)


def _true_runs(flags: np.ndarray, least: int) -> list[tuple[int, int]]:
    """List the start and end of each run of at least `least` true flags."""
    breaks = np.concatenate([[-1], np.flatnonzero(~flags), [len(flags)]])
    return [(breaks[i] + 1, breaks[i + 1]) for i in np.flatnonzero(np.diff(breaks) > least)]


def _candidates(kinds: np.ndarray) -> Iterator[_Candidate]:
    """Yield each stretch in which the kinds repeat."""
    for period in range(1, min(_LONGEST_BLOCK, len(kinds) // _FEWEST_TURNS) + 1):
        alike = kinds[:-period] == kinds[period:]
        for start, end in _true_runs(alike, _least_length(period) - period):
            yield _Candidate(start, end + period, period)


def _consistent(
    operations: Sequence[Operation], start: int, period: int, turns: int
) -> Repeat | None:
    """Return the turns round the middle one that are wired as it is, or None if too few are."""
    run = operations[start : start + turns * period]
    read = [value for operation in run for value in operation.inputs]
    inputs = np.array(read, int).reshape(turns, -1)
    # Values are numbered as they are made, so each turn makes `stride` of them.
    first = run[0].outputs.start
    stride = run[period].outputs.start - first
    # An input is internal if successive turns find it at the same offset from their first value.
    # The middle turn sets the pattern, since those at the ends may be wired otherwise.
    middle = turns // 2
    offsets = inputs - (first + stride * np.arange(turns))[:, None]
    is_internal = (inputs[middle] >= first) & (offsets[middle + 1] == offsets[middle])
    if np.any(offsets[middle][is_internal] < -_FURTHEST_BACK * stride):
        return None
    wired = np.all((offsets == offsets[middle]) | ~is_internal, axis=1)
    for low, high in _true_runs(wired, 1):
        # All that it does not make itself must exist before the loop begins.
        latest = inputs[low:high, ~is_internal].max(initial=-1)
        low = max(low, (latest - first) // stride + 1)
        if (high - low) * period >= _least_length(period):
            return Repeat(start + low * period, period, inputs[low:high], is_internal)
    return None
