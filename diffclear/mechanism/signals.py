"""Functions of time for forces and torques. Each takes its unit from what it drives."""

import abc
import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from .._fields import Number, Real, Requirement, Series, SeriesLike
from .._modules import call
from .._part import Part

_Tree = TypeVar("_Tree")


class AbstractSignal(Part):
    """The family of functions of time. A config picks a member by the key `signal`."""

    tag = "signal"
    arguments = ("time",)
    smooth = False
    """Whether its slope is continuous, as that of a prescribed motion must be."""

    @abc.abstractmethod
    def __call__(self, time: Real) -> Real:
        """Evaluate the signal at this `time` (s)."""

    @abc.abstractmethod
    def next_break(self, time: Real) -> Real | None:
        """Return the time (s) of the first jump or corner after `time`.

        It is infinity if no more are to come, and None for a signal that never has any.
        """


Signal: TypeAlias = AbstractSignal | Callable[[Real], Real] | Real
"""A built-in signal, a user's function of time, or a constant."""


def level(signal: Signal, time: Real) -> Real:
    """Evaluate a signal, a user's function or a constant at this `time` (s)."""
    return call(signal, time) if callable(signal) else signal


def with_derivatives(signal: Signal, time: Real) -> tuple[Real, Real, Real]:
    """Evaluate a signal, and its first and second derivatives by time."""
    if not callable(signal):
        return signal, 0.0, 0.0

    def with_rate(time: Real) -> tuple[Real, Real]:
        # The factors of 1.0 make floats of whole numbers, which have no derivatives.
        return jax.jvp(lambda t: 1.0 * jnp.asarray(call(signal, t)), (time,), (1.0,))

    (value, rate), (_, acceleration) = jax.jvp(with_rate, (1.0 * time,), (1.0,))
    return value, rate, acceleration


class Sine(AbstractSignal):
    """The signal `offset + amplitude * sin(2 pi frequency t + phase)`, for a load or a motion.

    Args:
        amplitude: The amplitude, in the SI unit of what the signal drives.
        frequency: The frequency (Hz).
        phase: The phase (rad) at time zero.
        offset: The mean, in the unit of the amplitude.
    """

    kind = "sine"
    smooth = True

    amplitude: Real = Number("{signal}").field(tolerance_factor=1.03)
    frequency: Real = Number("Hz", at_least=0).field()
    phase: Real = Number("rad").field(0.0)
    offset: Real = Number("{signal}").field(0.0)

    def __call__(self, time: Real) -> Real:
        angle = 2 * jnp.pi * self.frequency * time + self.phase
        return self.offset + self.amplitude * jnp.sin(angle)

    def next_break(self, time: Real) -> None:
        return None


class Step(AbstractSignal):
    """A signal that jumps from zero to a level, and back again if it has a duration.

    Args:
        amplitude: The level, in the SI unit of what the signal drives.
        start: The time (s) of the jump.
        duration: The time (s) for which the level lasts. By default it lasts for ever.
    """

    kind = "step"

    amplitude: Real = Number("{signal}").field(tolerance_factor=1.03)
    start: Real = Number("s").field()
    duration: Real | None = Number("s", above=0).field(None)

    def _end(self) -> Real:
        return jnp.inf if self.duration is None else self.start + self.duration

    def __call__(self, time: Real) -> Real:
        return jnp.where((time >= self.start) & (time < self._end()), self.amplitude, 0.0)

    def next_break(self, time: Real) -> Real:
        end = self._end()
        once_started = jnp.where(time < end, end, jnp.inf)
        return jnp.where(time < self.start, self.start, once_started)


class Pulses(AbstractSignal):
    """A signal that switches between zero and a level, once in every period.

    Args:
        amplitude: The level, in the SI unit of what the signal drives.
        period: The time (s) from the start of one pulse to that of the next.
        start: The time (s) at which the first pulse starts. The signal is zero before it.
        duration: The time (s) from switching on to switching off.
        rise_time: The length (s) of a straight ramp that begins at each switch. By default the
            signal jumps.
    """

    kind = "pulses"

    amplitude: Real = Number("{signal}").field(1.0, tolerance_factor=1.03)
    period: Real = Number("s", above=0).field()
    start: Real = Number("s").field(0.0)
    duration: Real = Number("s", above=0).field()
    rise_time: Real | None = Number("s", above=0).field(None)

    def requirements(self) -> Iterator[Requirement]:
        rise = 0.0 if self.rise_time is None else self.rise_time
        problem = "must be shorter than the period, with any rise_time added."
        yield Requirement("duration", self.duration + rise < self.period, problem)
        yield Requirement("rise_time", rise <= self.duration, "must not exceed the duration.")

    def _switches(self, time: Real) -> tuple[Real, Real, Real]:
        """Return the start and end of the latest pulse, or else the first, and the next start."""
        count = jnp.maximum(jnp.floor((time - self.start) / self.period), 0.0)
        # The division may round across a switch, so the switches themselves have the last word.
        count += time >= self.start + (count + 1) * self.period
        count -= (time < self.start + count * self.period) & (count > 0)
        on = self.start + count * self.period
        return on, on + self.duration, self.start + (count + 1) * self.period

    def __call__(self, time: Real) -> Real:
        on, off, _ = self._switches(time)
        if self.rise_time is None:
            return jnp.where((time >= on) & (time < off), self.amplitude, 0.0)
        up, down = (jnp.clip((time - edge) / self.rise_time, 0.0, 1.0) for edge in (on, off))
        return self.amplitude * (up - down)

    def next_break(self, time: Real) -> Real:
        on, off, upcoming = self._switches(time)
        corners = [on, off]
        if self.rise_time is not None:
            corners = [on, on + self.rise_time, off, off + self.rise_time]
        for corner in reversed(corners):  # So the earliest that is still ahead is the one left.
            upcoming = jnp.where(corner > time, corner, upcoming)
        return upcoming


class Table(AbstractSignal):
    """A signal that runs straight between given points, and is level beyond either end.

    Args:
        times: The times (s) of two or more points, in increasing order.
        values: The value at each time, in the SI unit of what the signal drives.
    """

    kind = "table"

    times: SeriesLike = Series("s").field()
    values: SeriesLike = Series("{signal}").field()

    def requirements(self) -> Iterator[Requirement]:
        problem = f"needs one entry for each of the {len(self.times)} times."
        yield Requirement("values", len(self.values) == len(self.times), problem)
        yield Requirement("times", self.times[1:] > self.times[:-1], "must increase.")

    def __call__(self, time: Real) -> Real:
        return jnp.interp(time, self.times, self.values)

    def next_break(self, time: Real) -> Real:
        return next_knot(jnp.asarray(self.times), time)


def with_switches_apart(tree: _Tree, spacing: Real) -> _Tree:
    """Copy a tree so that each signal that jumps does so a different multiple of `spacing` early.

    A step can end on one switching time, and so carry its derivative. Two that coincide need a step
    between them, however short.
    """
    leads = (count * spacing for count in itertools.count(1))

    def early(part: object) -> object:
        if not isinstance(part, Step | Pulses):
            return part
        return eqx.tree_at(lambda signal: signal.start, part, part.start - next(leads))

    return jax.tree.map(early, tree, is_leaf=lambda part: isinstance(part, AbstractSignal))


def next_multiple(period: float, time: Real) -> Real:
    """Return the first whole multiple of `period` after `time`."""
    # The product decides, since the quotient may round across a multiple.
    nearest = jnp.round(time / period)
    has_passed = nearest * period <= time
    return period * (nearest + has_passed)


def next_knot(knots: Array, time: Real) -> Real:
    """Return the first of the sorted `knots` after `time`, or infinity if there is none."""
    later = knots[jnp.minimum(jnp.searchsorted(knots, time, side="right"), len(knots) - 1)]
    return jnp.where(later > time, later, jnp.inf)
