"""The tolerances of the drives' speeds and phases."""

import math
from collections.abc import Iterable

from ...mechanism.cycle import rhythms
from ...mechanism.mechanism import Mechanism
from ...recordings.recording import Recording
from ..priors import Prior, prior_about

CLOCK = 0.002
"""The share by which a drive's frequency may be off, as the recorder's clock measures it."""
PHASE = 0.03
"""The angle (rad) by which a drive's phase may be off."""

_ROUGH = 2.0
"""A descent finds a speed or a phase that is known within so many of its ordinary tolerances."""


def timing_priors(mechanism: Mechanism, recording: Recording) -> dict[str, Prior]:
    """Return the priors of the drives' rates and phases, about those that a recording shows."""
    timing = recording.timing
    if timing is None:
        return {}
    values = mechanism.values()
    priors = {}
    for rhythm in rhythms(mechanism):
        rate = timing.pace * float(values[rhythm.rate_key])
        priors[rhythm.rate_key] = prior_about(rate, abs(rate) * max(CLOCK, timing.pace_error))
        seconds = max(PHASE / (math.tau * rhythm.hertz), timing.shift_error)
        phase = float(values.get(rhythm.phase_key, 0.0))
        priors[rhythm.phase_key] = prior_about(phase, abs(rhythm.angular_rate) * seconds)
    return priors


def roughly_timed(mechanism: Mechanism, recording: Recording) -> set[str]:
    """Return the keys of the rates and phases that a recording shows too roughly for a descent."""
    timing = recording.timing
    if timing is None or timing.is_as_drawn:
        return set()
    keys = set()
    for rhythm in rhythms(mechanism):
        if timing.pace_error > _ROUGH * CLOCK:
            keys.add(rhythm.rate_key)
        if math.tau * rhythm.hertz * timing.shift_error > _ROUGH * PHASE:
            keys.add(rhythm.phase_key)
    return keys


def is_retimed(recordings: Iterable[Recording]) -> bool:
    """Whether any recording was found to have another speed or phase than the drawing's."""
    timings = (recording.timing for recording in recordings)
    return any(timing is not None and not timing.is_as_drawn for timing in timings)
