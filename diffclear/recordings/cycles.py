"""The speed and the phase of a running machine, from its signals alone.

Impacts come early or late with the play, and may differ from cycle to cycle. The first few
harmonics do not, since they are the rigid motion. So the signals are smoothed to those. The period
is then the lag at which they repeat, and the phase the shift that lays the model's cycle on them.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import scipy

from .recording import TACHOMETER, Recording

_POINTS = 128
"""The points of a smoothed signal in each turn of the fastest drive."""

_BLUR = _POINTS // 16
"""The deviation of the Gaussian that smooths it, in points. It halves the third harmonic."""

_SPEEDS = 1.25
"""The speed is sought within this factor of the expected one."""

_FEWEST_CYCLES = 1.6
"""A shorter record overlaps itself too little to show its period."""

UNLIKE = 0.5
"""Signals that differ by this share of their amplitude say nothing of each other's timing."""

_FEWEST_SAMPLES = 3
"""A signal with fewer samples in a turn cannot show it."""

_FINEST = 1e-4
"""No speed is taken to be known to a smaller share than this."""

_TACHOMETER_ERROR = 1e-3

_CAUTION = 2.0
"""What a signal leaves unexplained could be a shift of as many radians. This widens that bound."""

_HIGH_PASS_GAIN = 0.6
"""A high-pass filter, which advances the phase, is believed if it leaves this share of a misfit."""

_MOST_GAIN = 2.0
"""The model's cycle may be scaled by up to this factor to match a signal."""


class Smoothed(NamedTuple):
    """One signal's lowest harmonics, on a regular grid."""

    times: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, signal: np.ndarray, turn: float) -> "Smoothed":
        """Smooth a signal whose fastest drive takes `turn` seconds. Gaps are bridged."""
        present = np.isfinite(signal)
        if present.sum() < max(_FEWEST_SAMPLES * np.ptp(times) / turn, 2):
            return cls(np.zeros(0), np.zeros(0))
        times = times[present]
        step = turn / _POINTS
        edges = np.arange(times[0], times[-1], step)
        # Differences of the integral are means over each step, so that no impact is aliased.
        integral = scipy.integrate.cumulative_trapezoid(signal[present], times, initial=0)
        means = np.diff(np.interp(edges, times, integral)) / step
        blurred = scipy.ndimage.gaussian_filter1d(means, _BLUR, radius=3 * _BLUR)
        inner = slice(3 * _BLUR, -3 * _BLUR)
        return cls((edges[1:] - step / 2)[inner], blurred[inner])


def smoothed(recording: Recording, turn: float) -> dict[str, Smoothed]:
    """Return those of a recording's signals that move and last for half a `turn` (s), smoothed."""
    signals = {
        name: Smoothed.of(recording.times, signal, turn)
        for name, signal in recording.signals.items()
    }
    return {
        name: signal
        for name, signal in signals.items()
        if len(signal.times) > _POINTS / 2 and np.ptp(signal.values) > 0
    }


class Pace(NamedTuple):
    """A machine's speed as a `ratio` to its drawing's, and the most by which that may be wrong.

    Where the signals are too short or do not repeat, it is only a guess and its `error` is zero.
    """

    ratio: float
    error: float
    unrepeated: float
    """The share of the signals' amplitude that differs from one cycle to the next."""


def _minimum(function: Callable[[float], float], grid: np.ndarray) -> tuple[float, float]:
    """Return the place and the value of the least minimum near the points of a regular `grid`."""
    best = grid[np.argmin([function(point) for point in grid])]
    step = grid[1] - grid[0]
    found = scipy.optimize.minimize_scalar(
        function, bounds=(best - step, best + step), options={"xatol": 1e-5 * step}
    )
    return float(found.x), float(found.fun)  # pyright: ignore[reportAttributeAccessIssue]


def _repeating(signals: Mapping[str, Smoothed], cycle: float, turn: float, guess: float) -> Pace:
    """Find the pace near a `guess` at which the signals repeat best."""
    duration = min((np.ptp(signal.times) for signal in signals.values()), default=0.0)
    count = duration * guess / cycle
    if count < _FEWEST_CYCLES:
        return Pace(guess, 0.0, 1.0)
    splines = [(signal, scipy.interpolate.CubicSpline(*signal)) for signal in signals.values()]

    def unrepeated(lag: float) -> float:
        shares = []
        for (times, values), spline in splines:
            overlaps = times + lag <= times[-1]
            change = spline(times[overlaps] + lag) - values[overlaps]
            # Two unrelated stretches would differ by twice the variance, and so give a share of 1.
            shares.append(np.var(change) / np.var(values) / 2)
        return float(np.mean(shares))

    lags = np.arange(cycle / guess / _SPEEDS, cycle / guess * _SPEEDS, turn / 64)
    period, share = _minimum(unrepeated, lags)
    if share**0.5 > UNLIKE:
        return Pace(guess, 0.0, share**0.5)
    # A lag of several cycles divides the error by their number.
    cycles = 1
    while (2 * cycles + 0.5) * period <= duration:
        cycles *= 2
        lag, _ = _minimum(unrepeated, cycles * period + turn / 64 * np.arange(-4, 5))
        period = lag / cycles
    radians = 2 * np.pi * cycles * cycle / turn
    return Pace(cycle / period, max(_CAUTION * share**0.5 / radians, _FINEST), share**0.5)


def find_pace(recording: Recording, cycle: float, turn: float, speed: float) -> Pace:
    """Measure a machine's speed along a recording, with its tachometer if it has one.

    On the drawing its `cycle` and its fastest drive's `turn` take so many seconds, and the
    tachometer would read `speed` (rad/s).
    """
    signals = smoothed(recording, turn)
    unaided = _repeating(signals, cycle, turn, 1.0)
    readings = np.abs(recording.inputs.get(TACHOMETER, np.zeros(0)))
    readings = readings[np.isfinite(readings)]
    if not readings.any():
        return unaided
    ratio = float(readings.mean()) / speed
    # A key phasor may give several pulses in a turn.
    guesses = dict.fromkeys([ratio / max(round(ratio), 1), ratio])
    trials = {guess: _repeating(signals, cycle, turn, guess) for guess in guesses}
    guess = min(trials, key=lambda guess: trials[guess].unrepeated)
    aided = trials[guess]
    if unaided.error and aided.unrepeated > 2 * unaided.unrepeated:  # It is on another shaft.
        return unaided
    # The tachometer stands if the signals agree with it and are no more precise, or say nothing.
    is_confirmed = aided.error > max(_TACHOMETER_ERROR, abs(aided.ratio - guess))
    if is_confirmed or not aided.error:
        return Pace(guess, _TACHOMETER_ERROR, aided.unrepeated)
    return aided


class Alignment(NamedTuple):
    """The time (s) of a recording at which the model's clock reads zero, but for whole cycles."""

    shift: float
    error: float
    """The most (s) by which it may be wrong."""
    mismatch: float
    """The share of the smoothed signals' amplitude that the model's cycle misses, unscaled."""
    is_telling: bool = False
    """Whether the two are alike enough for the shift to be believed against the drawing."""


def find_alignment(recording: Recording, model: Recording, cycle: float, turn: float) -> Alignment:
    """Lay the last `cycle` (s) of a `model`'s run on a recording at the same speed."""
    templates = smoothed(model, turn)
    pairs = [
        (signal, templates[name])
        for name, signal in smoothed(recording, turn).items()
        if name in templates
    ]
    if not pairs:
        return Alignment(0.0, 0.0, 1.0)

    def misfit(shift: float, is_high_passed: bool, gain: float = _MOST_GAIN) -> float:
        shares = [_unexplained(*pair, shift, cycle, is_high_passed, gain) for pair in pairs]
        return float(np.mean(shares)) ** 0.5

    shifts = np.arange(0, cycle, turn / 64)
    shift, unexplained = _minimum(lambda shift: misfit(shift, is_high_passed=False), shifts)
    filtered_shift, filtered = _minimum(lambda shift: misfit(shift, is_high_passed=True), shifts)
    is_high_passed = filtered < _HIGH_PASS_GAIN * unexplained
    if is_high_passed:
        shift = filtered_shift
        unexplained = filtered
    error = _CAUTION * unexplained * turn / (2 * np.pi)
    return Alignment(shift, error, misfit(shift, is_high_passed, gain=1.0), unexplained < UNLIKE)


def _unexplained(
    signal: Smoothed,
    template: Smoothed,
    shift: float,
    cycle: float,
    is_high_passed: bool,
    most_gain: float,
) -> float:
    """Return the share of a signal's variance that is left by a template, `shift` (s) later."""
    times, values = signal
    end = template.times[-1]
    model = np.interp(end - (end - times + shift) % cycle, *template)  # Its last cycle, repeated.
    # An offset and a drift are taken out of both.
    terms = [np.ones(len(times)), times - times.mean()]
    if is_high_passed:  # Such a filter takes from its input a multiple of its output's integral.
        terms.append(np.cumsum(values - values.mean()))
    basis = np.linalg.qr(np.transpose(terms))[0]
    model = model - basis @ (basis.T @ model)
    rest = values - basis @ (basis.T @ values)
    gain = np.clip(rest @ model / (model @ model + 1e-300), 1 / most_gain, most_gain)
    return float(np.mean((rest - gain * model) ** 2) / np.var(scipy.signal.detrend(values)))


def excerpt(recording: Recording, first: int, count: int) -> Recording:
    """Return `count` samples from the `first` on, under a name that says where they lie."""
    rows = slice(first, first + count)
    times = recording.times[rows].copy()  # A view would keep the whole record in memory.

    def cut(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        parts = {name: column[rows].copy() for name, column in columns.items()}
        return {name: part for name, part in parts.items() if np.isfinite(part).any()}

    return dataclasses.replace(
        recording,
        times=times,
        signals=cut(recording.signals),
        inputs=cut(recording.inputs),
        name=f"{recording.name}, from {times[0]:.6g} s",
        start=None,
    )


def speed_from_pulses(times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the speed (rad/s) at each time, if each pulse is a turn. It is NaN where unknown."""
    present = np.isfinite(levels)
    sampled = times[present]
    levels = levels[present]
    low = levels.min()
    height = levels.max() - low
    # Two thresholds, as in a Schmitt trigger, keep noise on a flank from counting twice.
    is_high = levels > low + 0.7 * height
    decided = np.flatnonzero(is_high | (levels < low + 0.3 * height))
    rises = np.diff(is_high[decided].astype(int)) > 0
    edges = sampled[decided[1:][rises]]
    speeds = np.r_[np.nan, 2 * np.pi / np.diff(edges), np.nan]
    return speeds[np.searchsorted(edges, times)]
