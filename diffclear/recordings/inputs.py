"""Where a recording's measured inputs are known, and making a mechanism follow them."""

import dataclasses

import numpy as np
import scipy

from .._errors import InputError, suggest
from ..dynamics.outline import outline
from ..mechanism.measured import covered_span, usual_interval
from ..mechanism.mechanism import Mechanism
from .denoising import denoised, stretches
from .recording import Recording

_SMOOTHING = 3.0
"""Within a bandwidth, a measured motion is by default smoothed at so many times that. Its
acceleration's noise would otherwise fold into the band."""
RIGID_UP_TO = 20.0
"""Most robots vibrate above this frequency (Hz)."""
_STEADY = 0.1
"""An input begins at rest if it changes at under this share of its RMS rate."""
_BRIDGE = 6
"""For so many samples beside a long gap, the curve that bridges it spoils the acceleration."""


def is_imposed(key: str) -> bool:
    """Whether the measured input with this key moves a joint, and so is differentiated."""
    return key.startswith("joints.") and key.endswith((".motion", ".speed"))


def following(mechanism: Mechanism, recording: Recording, *, for_fit: bool = False) -> Mechanism:
    """Return the mechanism with its measured inputs following those of `recording`.

    Only `for_fit` do they have values beyond the record. A fit needs those to lead into its windows
    and to fill its filter, and compares no sample there.
    """
    band = recording.band
    whole = recording.as_recorded
    bound = {}
    for key, (signal, unit) in mechanism.measured_inputs().items():
        values = _column(whole, signal.column, key)
        cutoff = None
        if is_imposed(key) and signal.smoothing is None:
            if band is not None:
                cutoff = _SMOOTHING * float(band.bandwidth)
            if band is None or not for_fit:  # A fit's filter removes the noise without any bias.
                values = denoised(whole.times, values)
        begins_late = _begins_after(whole, signal.column, whole.origin)
        signal = signal.following(
            whole.times,
            values,
            is_motion=is_imposed(key) or unit in ("m", "rad"),
            is_speed=is_imposed(key) and key.endswith(".speed"),
            cutoff=cutoff,
            steady_since=whole.origin if begins_late else None,
        )
        bound[key] = signal.continued() if for_fit else signal
    return mechanism.with_values(bound)


def bandwidth_for(recording: Recording) -> float:
    """Return a frequency (Hz) that is well above the logged motion's, and that the log resolves."""
    fastest = 0.0
    for values in recording.inputs.values():
        present = np.isfinite(values)
        times = recording.times[present]
        interval = usual_interval(times)
        even = np.interp(np.arange(times[0], times[-1], interval), times, values[present])
        # The edge is the frequency below which the motion's velocity has 95 % of its power.
        frequencies, power = scipy.signal.periodogram(np.diff(even), 1 / interval, "hann")
        edge = np.searchsorted(np.cumsum(power), 0.95 * power.sum())
        fastest = max(fastest, frequencies[edge])
    most = RIGID_UP_TO
    for values in recording.signals.values():
        most = min(most, 0.2 / usual_interval(recording.times[np.isfinite(values)]))
    # The filter drops three of its samples at each end, so a short log needs many.
    least = 50 / np.ptp(recording.times)
    return float(f"{min(max(10 * fastest, least), most):.2g}")


def _column(recording: Recording, name: str, key: str) -> np.ndarray:
    """Return the column that the measured input `key` follows."""
    if name not in recording.inputs:
        cure = suggest(name, recording.inputs)
        raise InputError(f"{recording.name} has no input {name!r}. {cure}", key)
    return recording.inputs[name]


def _begins_after(recording: Recording, column: str, time: float) -> bool:
    """Whether an input's record does not reach back to this time (s)."""
    return time < covered_span(recording.times[np.isfinite(recording.inputs[column])])[0]


def _require_steady(recording: Recording, column: str) -> None:
    """Raise `InputError` if an input is changing as it begins, so that its past is not known."""
    values = denoised(recording.times, recording.inputs[column])
    values = values[np.isfinite(values)]
    rates = np.gradient(values, edge_order=2) if len(values) > 2 else np.zeros(1)
    if abs(rates[0]) > _STEADY * np.sqrt(np.mean(rates**2)) + 1e-12 * abs(values[0]):
        raise InputError(
            f"is before the input {column!r} begins in {recording.name}, and that is not at rest "
            'then. Record it from the start, or remove this key and set initial_state = "unknown".',
            "fit.start",
        )


def within_inputs(recording: Recording, mechanism: Mechanism, *, known_start: bool) -> Recording:
    """Return the part of a recording in which all the mechanism's measured inputs are known.

    Raises:
        InputError: If there is no such part, or it begins too late for a `known_start`.
    """
    whole = recording.as_recorded
    times = whole.times
    overlap = np.ones(len(times), bool)
    in_dropout = np.zeros(len(times), bool)
    late = []
    for key, (signal, _) in mechanism.measured_inputs().items():
        sampled = times[np.isfinite(_column(whole, signal.column, key))]
        first, last = covered_span(sampled)
        # Channels that are read in turn end within a sample of each other, which needs no cut.
        if times[0] < first:
            overlap &= times >= sampled[0]
            late.append(f"the input {signal.column!r} begins at {sampled[0]:g} s")
        elif whole.origin < first:
            _require_steady(whole, signal.column)
        if times[-1] > last:
            overlap &= times <= sampled[-1]
        if is_imposed(key):
            in_dropout |= _in_long_gaps(times, sampled)
    if late and known_start and not outline(following(mechanism, whole)).is_prescribed:
        raise InputError(
            f"{late[0]}, after the initial state at {whole.origin:g} s. Begin fit.time_range there "
            'and give the initial values of that time, or set initial_state = "unknown".',
            recording.name,
        )

    notes = []
    if not overlap.all():
        _require_overlap(whole, overlap & ~in_dropout)
        first, last = times[overlap][[0, -1]]
        notes.append(f"Only {first:g} to {last:g} s is used, where the inputs were recorded.")
    if any(np.isfinite(signal[in_dropout]).any() for signal in whole.signals.values()):
        _require_overlap(whole, overlap & ~in_dropout)
        notes.append("The samples in the long gaps of a measured motion are left out.")
    if not notes:
        return recording

    signals = {name: np.where(in_dropout, np.nan, values) for name, values in whole.signals.items()}
    part = dataclasses.replace(
        whole,
        times=times[overlap],
        signals={name: values[overlap] for name, values in signals.items()},
        inputs={name: values[overlap] for name, values in whole.inputs.items()},
        start=None if late else whole.start,
        notes=(*whole.notes, *notes),
    )
    if recording.band is None or recording.unfiltered is None:
        return part
    return part.below(float(recording.band.bandwidth))


def _in_long_gaps(times: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """Tell which `times` lie in or beside a long gap in those at which an input was `sampled`."""
    inside = np.zeros(len(times), bool)
    for stretch in stretches(sampled)[1:]:
        edges = np.clip([stretch.start - _BRIDGE, stretch.start + _BRIDGE], 0, len(sampled) - 1)
        first, last = sampled[edges]
        inside |= (times >= first) & (times <= last)
    return inside


def _require_overlap(recording: Recording, known: np.ndarray) -> None:
    """Raise `InputError` unless every signal has samples among those that are `known`."""
    counts = [np.isfinite(signal[known]).sum() for signal in recording.signals.values()]
    if min([known.sum(), *counts]) < 2:
        problem = "its signals and inputs were not recorded at the same time. Check their clocks."
        raise InputError(problem, recording.name)
