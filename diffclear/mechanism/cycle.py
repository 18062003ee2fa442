"""The cycle of a machine whose drives all repeat: its steady speeds and its sines."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from .. import _keys
from .joints.hinge import AbstractHinge
from .joints.transmission import Gear, Screw
from .mechanism import Mechanism
from .signals import AbstractSignal, Sine

_MOST_TURNS = 12
"""Drives have a common cycle if it takes the slowest at most so many turns."""


class Rhythm(NamedTuple):
    """One drive that repeats, with the keys of its rate and its phase."""

    hertz: float
    """How often the motion that it gives repeats. Behind a gear, that is the output's turn."""
    angular_rate: float
    """The rate (rad/s) at which its phase grows."""
    rate_key: str
    phase_key: str


def rhythms(mechanism: Mechanism) -> Iterator[Rhythm]:
    """Yield each hinge that is driven at a steady speed, and each sine that is not still."""
    for key, part, _ in _keys.walk(mechanism):
        if isinstance(part, Sine) and part.frequency:
            hertz = float(part.frequency)
            yield Rhythm(hertz, math.tau * hertz, f"{key}.frequency", f"{key}.phase")
        speed = part.steady_speed() if isinstance(part, AbstractHinge) else None
        if speed:
            reduction = float(part.ratio) if isinstance(part, Gear) else 1.0
            hertz = abs(float(speed) / reduction) / math.tau
            yield Rhythm(hertz, float(speed), f"{key}.speed", f"{key}.initial.angle")


def timing_keys(mechanism: Mechanism) -> set[str]:
    """Return the keys of the rates and the phases of all the `rhythms`."""
    return {key for each in rhythms(mechanism) for key in (each.rate_key, each.phase_key)}


def at_pace(mechanism: Mechanism, pace: float) -> Mechanism:
    """Return the mechanism with each of its `rhythms` so many times as fast."""
    values = mechanism.values()
    rates = {each.rate_key: pace * float(values[each.rate_key]) for each in rhythms(mechanism)}
    return mechanism.with_values(rates)


def lags(mechanism: Mechanism, delay: float) -> dict[str, float]:
    """Return the change (rad) in each phase, by key, that makes a motion `delay` seconds later."""
    changes = {}
    for each in rhythms(mechanism):
        turns = delay * each.hertz
        # Whole turns change nothing, so the change is the smallest that will do.
        changes[each.phase_key] = -each.angular_rate * (turns - round(turns)) / each.hertz
    return changes


def cycle_of(mechanism: Mechanism) -> float | None:
    """Return the time (s) after which all the drives repeat, or None if they never do."""
    frequencies = [rhythm.hertz for rhythm in rhythms(mechanism)]
    if not frequencies or _has_other_drives(mechanism):
        return None
    slowest = min(frequencies)
    ratios = [hertz / slowest for hertz in frequencies]
    fractions = [Fraction(ratio).limit_denominator(_MOST_TURNS) for ratio in ratios]
    turns = math.lcm(*(fraction.denominator for fraction in fractions))
    is_whole = all(map(math.isclose, ratios, fractions))
    return turns / slowest if is_whole and turns <= _MOST_TURNS else None


def _has_other_drives(mechanism: Mechanism) -> bool:
    """Whether anything else depends on the time: another signal, a function or a steady feed."""
    for _, part, _ in _keys.walk(mechanism):
        if isinstance(part, AbstractSignal) and not isinstance(part, Sine):
            return True
    for joint in mechanism.joints.values():
        is_a_feed = isinstance(joint, Screw) or not isinstance(joint, AbstractHinge)
        if joint.steady_speed() and is_a_feed:
            return True
    signals = [getattr(joint, "motion", None) for joint in mechanism.joints.values()]
    signals += [getattr(force, "value", None) for force in mechanism.forces.values()]
    return any(callable(signal) and not isinstance(signal, Sine) for signal in signals)
