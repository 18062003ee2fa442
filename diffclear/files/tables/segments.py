"""Joining the stretches in which LabVIEW logs a channel, each of which has its own time stamp."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._errors import InputError, located
from ..units import conversion
from .table import Column, Waveform


class Segment(NamedTuple):
    """A stretch of one channel's samples, whose `times` (s) count from its `stamp`."""

    values: np.ndarray
    times: np.ndarray
    stamp: Any
    unit: str | None


def join_segments(name: str, segments: Sequence[Segment], notes: list[str]) -> Column:
    """Join a channel's segments into one column, each at the time of its stamp."""
    segments = [segment for segment in segments if len(segment.times)] or segments[:1]
    first = segments[0]
    stamps: Any = pd.to_datetime([segment.stamp for segment in segments], utc=True)
    delays = np.nan_to_num((stamps - stamps[0]).total_seconds().to_numpy())

    times = [first.times]
    values = [first.values]
    for (before, segment), delay in zip(itertools.pairwise(segments), delays[1:], strict=True):
        # Times that carry on from the last segment may already include its delay.
        since_first = segment.times[0] - first.times[0]
        carries_on = segment.times[0] > before.times[-1] and delay < since_first + 1
        shifted = segment.times + (0.0 if carries_on else delay)
        end = times[-1][-1]
        if shifted[0] <= end:
            shifted = _one_step_after(shifted, end)
            notes.append("Segments whose times overlap were put end to end.")
        times.append(shifted)
        with located(f"column {name!r}, whose unit changes"):
            values.append(segment.values * conversion(segment.unit or "", first.unit or ""))

    are_times_absolute = any(first.times[:1] > 1e8)
    is_dated = stamps[0] is not pd.NaT and stamps[0].year > 1970 and not are_times_absolute
    is_placeholder = len(first.times) > 1 and bool(np.all(np.diff(first.times) == 1))
    waveform = Waveform(np.concatenate(times), stamps[0] if is_dated else None, is_placeholder)
    return Column.under(name, np.concatenate(values), first.unit, waveform=waveform)


def _one_step_after(times: np.ndarray, end: float) -> np.ndarray:
    """Shift `times` to begin one of their own steps after `end`."""
    if len(times) < 2:
        raise InputError("has segments that do not say when they began. Save it with one header.")
    return times - 2 * times[0] + times[1] + end
