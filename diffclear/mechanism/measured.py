"""A force, torque or motion that follows a column of a recording."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, PyTree

from .._errors import InputError
from .._fields import Number, Real, Samples, Text, derived, is_traced
from .signals import AbstractSignal, next_knot
from .smoothing import bending_ends, smoothed


def usual_interval(times: np.ndarray) -> float:
    """Return the time (s) between samples. It is not the median, since some logs come in bursts."""
    return float(np.quantile(np.diff(times), 0.95, method="lower")) if len(times) > 1 else 0.0


def covered_span(times: np.ndarray) -> np.ndarray:
    """Return the first and last time (s) that samples at these `times` speak for.

    That is one interval beyond each end, so that channels which are read in turn cover each other.
    """
    interval = 1.000001 * usual_interval(times)
    return np.array([times[0] - interval, times[-1] + interval])


class Measured(AbstractSignal):
    """A signal that follows a column of the recording that is being fitted or simulated.

    Its value is `offset + gain * column`. A force or torque runs straight between the samples. A
    motion or a speed is differentiated, so it follows a cubic spline. A `Study` supplies the
    samples. Beyond them the signal is NaN, so a run must keep within the record.

    Args:
        column: The name of the column.
        unit: The column's unit, for files whose header gives none.
        calibration: A conversion from that unit, such as "100 mV/N".
        gain: A factor on the column.
        offset: A constant to add, in the SI unit of what the signal drives.
        delay: The time (s) by which the signal lags the column, as a command's effect does. Until
            then a load has its first value.
        smoothing: A cut-off (Hz) for a smoothing spline. By default a load is not smoothed, and a
            joint's motion is smoothed as much as its noise needs.
    """

    kind = "measured"
    smooth = True

    column: str = Text().field()
    unit: str | None = Text().field(None)
    calibration: str | None = Text().field(None)
    gain: Real = Number().field(1.0)
    offset: Real = Number("{signal}").field(0.0)
    delay: Real | None = Number("s").field(None)
    smoothing: float | None = Number("Hz", above=0).field(None, static=True)
    knots: Samples | None = derived()
    polynomials: Float[np.ndarray, "piece power"] = derived()
    integrals: Float[np.ndarray, "piece power"] = derived()
    span: Float[np.ndarray, "2"] = derived()

    def following(
        self,
        times: np.ndarray,
        values: np.ndarray,
        *,
        is_motion: bool,
        is_speed: bool = False,
        cutoff: float | None = None,
        steady_since: float | None = None,
    ) -> Self:
        """Return a copy that holds these samples. Gaps are bridged and repeated times averaged.

        Args:
            times: The time (s) of each sample.
            values: The samples in SI units, with NaN for a gap.
            is_motion: Whether to interpolate by a cubic spline, and not by straight lines.
            is_speed: Whether it is a joint's speed, whose `integral` is needed.
            cutoff: The cut-off (Hz) to use if there is no `smoothing`.
            steady_since: An earlier time (s), from which the signal stood at its first sample.

        Raises:
            InputError: If there are fewer than five samples.
        """
        present = np.isfinite(values)
        knots, slots = np.unique(times[present], return_inverse=True)
        if len(knots) < 5:
            raise InputError("an input needs at least five samples.", f"column {self.column!r}")
        levels = np.bincount(slots, values[present]) / np.bincount(slots)
        cutoff = self.smoothing or cutoff
        if cutoff is not None:
            trend = bending_ends(knots, levels, 1 / cutoff) if is_motion else 0.0
            levels = trend + smoothed(knots, levels - trend, cutoff)
        # Each row of `polynomials` is a piece, with its highest power first, as in SciPy.
        if is_motion:
            beginning = "not-a-knot" if steady_since is None else "clamped"
            spline = scipy.interpolate.CubicSpline(knots, levels, bc_type=(beginning, "not-a-knot"))
            polynomials = spline.c.T
        else:
            polynomials = np.column_stack([np.diff(levels) / np.diff(knots), levels[:-1]])
        span = covered_span(knots)
        if steady_since is not None:
            # One more piece, which is level, leads up to the first sample.
            constant = np.pad(levels[:1], (polynomials.shape[1] - 1, 0))
            polynomials = np.vstack([constant, polynomials])
            knots = np.r_[steady_since, knots]
            span[0] = steady_since
        curve = scipy.interpolate.PPoly(polynomials.T, knots)
        integrals = curve.antiderivative().c.T if is_speed else None
        return dataclasses.replace(
            self, knots=knots, polynomials=polynomials, integrals=integrals, span=span
        )

    def continued(self) -> Self:
        """Return a copy that goes on beyond its record: a load level, and a motion at its speed."""
        return dataclasses.replace(self, span=np.array([-np.inf, np.inf]))

    def __call__(self, time: Real) -> Real:
        return self.offset + self.gain * self._along(self.polynomials, time)

    def integral(self, time: Real) -> Real:
        """Return the integral since the record began, which makes a motion of a logged speed."""
        elapsed = time - self._knots()[0]
        return self.offset * elapsed + self.gain * self._along(self.integrals, time)

    def _along(self, polynomials: np.ndarray, time: Real) -> Real:
        """Evaluate the piecewise `polynomials`, of which one begins at each knot."""
        knots = self._knots()
        is_outside = (time < self.span[0]) | (time > self.span[1])
        piece = jnp.clip(jnp.searchsorted(knots, time, side="right") - 1, 0, len(knots) - 2)
        is_early = time < knots[0]
        inside = jnp.where(is_early, knots[0], jnp.where(time > knots[-1], knots[-1], time))
        # Horner's scheme, for the polynomial and its derivative together.
        level = slope = 0.0
        for coefficient in jnp.asarray(polynomials)[piece]:
            along = inside - knots[piece]
            slope = slope * along + level
            level = level * along + coefficient
        # Next to the record a load holds its level, and a motion its speed.
        if polynomials.shape[1] > 2:
            level += slope * (time - inside)
        # As a factor, NaN reaches a motion's speed and acceleration too.
        return level * jnp.where(is_outside, jnp.nan, 1.0)

    def next_break(self, time: Real) -> Real:
        return next_knot(self._knots(), time)

    def _knots(self) -> Array:
        if self.knots is None:
            raise InputError(
                f"the input column {self.column!r} needs a recording. Pass one with --data, or in "
                "Python take the mechanism from a Study that has one."
            )
        knots = jnp.asarray(self.knots)
        return knots if self.delay is None else knots + self.delay


def recorded_inputs(mechanism: PyTree) -> list[Measured]:
    """List a mechanism's measured signals that have their samples, unless those are traced."""
    parts = jax.tree.leaves(mechanism, is_leaf=lambda part: isinstance(part, Measured))
    signals = [part for part in parts if isinstance(part, Measured) and part.knots is not None]
    return [signal for signal in signals if not is_traced(signal.span)]


def require_recorded(mechanism: PyTree, first: Real, last: Real) -> None:
    """Raise `InputError` if a run from `first` to `last` (s) would leave a measured input's record.

    Traced times cannot be checked. Such a run gives NaN where it leaves the record.
    """
    if is_traced(first) or is_traced(last):
        return
    for signal in recorded_inputs(mechanism):
        begins, ends = np.asarray(signal.span)
        if float(first) < begins or float(last) > ends:
            knots = np.asarray(signal.knots)
            raise InputError(
                f"the run lasts from {first:g} to {last:g} s, but the input {signal.column!r} was "
                f"recorded only from {knots[0]:g} to {knots[-1]:g} s. Keep the run's start and "
                "times within that."
            )
