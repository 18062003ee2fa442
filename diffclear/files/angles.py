"""Unwrapping an angle that an instrument keeps within one turn."""

import numpy as np
import scipy

from .._errors import InputError
from ..mechanism.measured import usual_interval

TURN = 2 * np.pi

_COARSEST = TURN / 50
"""The largest step that may be an encoder's resolution."""


def exceeds_a_turn(angles: np.ndarray) -> bool:
    """Tell whether `angles` (rad) span clearly more than a turn, and so cannot be wrapped."""
    return bool(np.ptp(angles) > 1.05 * TURN)


def wraps(times: np.ndarray, angles: np.ndarray) -> bool:
    """Tell whether `angles` (rad) jump by over half a turn because they are kept within one.

    Across a wrap the motion carries on as it does on either side, and across a step of a reference
    it does not. If there are jumps of both kinds, or a gap may hide a turn, that is refused.
    """
    jumps = np.abs(np.diff(angles)) > TURN / 2
    if not jumps.any() or exceeds_a_turn(angles):
        return False
    steps = np.abs(np.diff(np.unwrap(angles)))
    resolution = steps[~jumps & (steps > 0) & (steps < _COARSEST)].min(initial=_COARSEST)
    beside = scipy.ndimage.maximum_filter(steps, footprint=[1, 1, 1, 0, 1, 1, 1], mode="constant")
    # So far may the angle have moved, at the speed that it has nearby.
    travel = beside * np.maximum(np.diff(times) / (usual_interval(times) or 1.0), 1)
    is_moving = steps[~jumps].any() or jumps.sum() > 1
    carries_on = (steps <= 3 * (travel + resolution)) & ((travel > 0) | is_moving)
    if not carries_on[jumps].any():
        return False
    in_doubt = (jumps & ~carries_on) | (travel > TURN / 2)
    if in_doubt.any():
        index = np.argmax(in_doubt)
        raise InputError(
            f"seems to wrap within one turn, but its move at {times[index]:g} s may be either way "
            "round. Give fit.unwrap: true for the shorter way, or false to keep the file's values."
        )
    return True
