"""What `plan` predicts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..identification.result import Estimate, FitWarning
from ..robotics.limits import Use


class Place(NamedTuple):
    """A place and an axis for a sensor, with what a fit would report if it were there.

    Args:
        sensor: The name of the sensor that would be moved.
        body: The name of the body.
        at: The point (m) in the body's frame.
        axis: The sensitive axis in the body's frame, as a unit vector.
        parameters: Each assumed value with the interval to expect round it, by name.
        is_present: Whether the mechanism has the sensor there already.
    """

    sensor: str
    body: str
    at: tuple[float, ...]
    axis: tuple[float, ...]
    parameters: Mapping[str, Estimate]
    is_present: bool = False


class Plan(NamedTuple):
    """The outcome of `plan`: what a fit to the planned experiment would report.

    Args:
        parameters: Each assumed value with the interval to expect round it, by name.
        correlations: The correlation of each pair of estimates, as `correlations[one][other]`.
        warnings: The parameters that the experiment would not determine, and why; and the limits
            that it would break.
        uses: The extremes of each joint that has limits, beside those.
        places: The places for a sensor, from the best down, if they were ranked.
        times: The times (s) of the samples that were assumed.
        noise: The standard deviation that was assumed for each sensor's noise, in its SI unit.
        in_windows: Whether no one run would follow the record, so that it is fitted in windows.
    """

    parameters: Mapping[str, Estimate]
    correlations: Mapping[str, Mapping[str, float]]
    warnings: tuple[FitWarning, ...]
    uses: tuple[Use, ...] = ()
    places: tuple[Place, ...] = ()
    times: np.ndarray | None = None
    noise: Mapping[str, float] = {}
    in_windows: bool = False
