"""Analogue low-pass filters in state-space form, as a sensor's mount and amplifier have them."""

import math
from collections.abc import Iterator, Sequence

from .._fields import Real


def second_order_rates(
    frequency: Real, ratio: Real, state: Sequence[Real], level: Real
) -> tuple[Real, Real]:
    """Compute the rates of a second-order lag of this `frequency` (Hz) and damping `ratio`.

    Its `state` is the output's slope divided by the angular frequency, and then the output, so
    that both have the unit of its input, `level`.
    """
    speed = 2 * math.pi * frequency
    slope, output = state
    return speed * (level - output - 2 * ratio * slope), speed * slope


def butterworth_rates(
    cutoff: Real, order: int, state: Sequence[Real], level: Real
) -> Iterator[Real]:
    """Yield the rates of a Butterworth filter with this `cutoff` (Hz), whose input is `level`.

    It is a cascade of a first-order section if the `order` is odd, and then second-order ones. The
    last entry of each section's state is its output, and the input of the next.
    """
    if order % 2:
        yield 2 * math.pi * cutoff * (level - state[0])
        level = state[0]
        state = state[1:]
    for section in range(order // 2):
        # The poles are evenly spaced round a half circle, and each pair is one section.
        ratio = math.sin((2 * section + 1) * math.pi / (2 * order))
        own = state[2 * section : 2 * section + 2]
        yield from second_order_rates(cutoff, ratio, own, level)
        level = own[-1]


def butterworth_at_rest(order: int, level: Real) -> tuple[Real, ...]:
    """Return that filter's state after a long time at `level`."""
    first_order = (level,) if order % 2 else ()
    return first_order + (0.0, level) * (order // 2)
