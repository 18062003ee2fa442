"""The time that a signal takes to settle at its final value."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from .._fields import Real

SETTLING_BAND = 0.02
"""The usual half-width of the band, as a share of the largest departure from the final value."""

_LATEST = 0.8
"""A signal that enters its band after this share of the run has not been seen to stay there."""


def settling_time(
    times: Float[Array, " times"],
    signal: Float[Array, " times"],
    start: Real,
    band: Real,
    is_share: bool,
) -> Float[Array, ""]:
    """Return the time (s) from `start` until `signal` enters a band round its last value to stay.

    `band` is the half-width, in the signal's unit or, if `is_share`, as a share of the largest
    departure from the last value. The entry is interpolated between two samples. The result is
    infinite if the signal is still outside the band in the last fifth of the run.
    """
    departure = signal - signal[-1]
    width = band * jnp.max(jnp.abs(departure)) if is_share else band
    # The last sample outside the band. It is -1 if there is none.
    last = jnp.max(jnp.where(jnp.abs(departure) > width, jnp.arange(len(times)), -1))
    outside = departure[last]
    inside = departure[last + 1]
    fraction = (outside - jnp.sign(outside) * width) / jnp.where(last < 0, 1.0, outside - inside)
    entry = times[last] + fraction * (times[last + 1] - times[last])
    elapsed = jnp.where(last < 0, 0.0, entry - start)
    return jnp.where(elapsed > _LATEST * (times[-1] - start), jnp.inf, elapsed)
