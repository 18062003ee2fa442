"""The times of a Poincaré section: one in each cycle of the drive."""

from functools import reduce

import jax.numpy as jnp
from jaxtyping import Array

from .. import _keys
from .._errors import InputError
from .._fields import Real
from ..mechanism.joints.hinge import AbstractHinge
from ..mechanism.mechanism import Mechanism
from ..mechanism.signals import Pulses, Sine
from ..mechanism.ties import eliminate, weighted


def drive_period(mechanism: Mechanism) -> Real:
    """Return the longest period (s) among the sines, pulses and steadily turning joints.

    Raises:
        InputError: If the mechanism has none of them.
    """
    rates = []
    for _, part, _ in _keys.walk(mechanism):
        if isinstance(part, Sine):
            rates.append(part.frequency)
        elif isinstance(part, Pulses):
            rates.append(1 / part.period)
    rates += [abs(speed) / (2 * jnp.pi) for speed in _steady_speeds(mechanism)]
    if not rates:
        problem = "is needed for Poincaré points, since nothing in the model repeats. Give one."
        raise InputError(problem, "period")
    slowest = reduce(jnp.minimum, (jnp.where(rate > 0, rate, jnp.inf) for rate in rates))
    return 1 / slowest  # A drive that stands still is passed over.


def _steady_speeds(mechanism: Mechanism) -> list[Real]:
    """List the speeds (rad/s) of the hinges that turn steadily, through any gears and mimics.

    A motor's shaft does not count: the pose repeats only when the links have turned.
    """
    joints = mechanism.joints
    driven = mechanism.ties().driven
    speeds = {}
    for name in driven:
        speed = joints[name].steady_speed()
        if speed is not None:
            speeds[name] = speed
    steady_drives = set(speeds)
    for name, relation in eliminate(joints, driven, elastic=True).items():
        if relation.shares.keys() <= steady_drives:
            speeds[name] = weighted(relation.shares, speeds)
    return [
        speed
        for name, speed in speeds.items()
        if isinstance(joints[name], AbstractHinge) and joints[name].holds_body
    ]


def cycle_range(period: Real, start: Real, first: Real, last: Real) -> tuple[Array, Array]:
    """Return the first section between the times `first` and `last`, and how many lie there.

    Sections are numbered by the whole periods since `start`.
    """
    # The margins keep a section that lies at either end, but for rounding.
    earliest = jnp.ceil((first - start) / period - 1e-9)
    count = jnp.floor((last - start) / period + 1e-9) - earliest + 1
    return earliest, jnp.where(period > 0, count, 0)


def section_times(period: Real, start: Real, first: Real, last: Real, size: int) -> Array:
    """Return the times (s) of `size` sections from `first` on, with NaN for those beyond `last`."""
    earliest, count = cycle_range(period, start, first, last)
    times = jnp.minimum(start + (earliest + jnp.arange(size)) * period, last)
    return jnp.where(jnp.arange(size) < count, times, jnp.nan)
