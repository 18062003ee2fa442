"""The kinds of fault that a fit looks for."""

import enum
from typing import NamedTuple

import numpy as np


class FaultKind(enum.Enum):
    """What a rig may have that its drawing does not. The value names it in messages."""

    WANDER = "a wandering speed in"
    RIPPLE = "a rippling speed in"
    LOAD = "an unknown load on"
    VISCOSITY = "viscous damping in"
    HYSTERESIS = "hysteresis in"
    GREASE = "grease in"
    TONE = "a vibration of the floor"
    OFFSET = "an offset in"
    DELAY = "a delay in"
    DRIFT = "a high-pass filter or a drift in"
    RUN_IN = "the length of the run-in"
    """This is no fault. A machine may have several steady orbits, and this chooses among them."""


class Fault(NamedTuple):
    """One fault that a rig may have, and the `indices` of its coordinates in a point."""

    kind: FaultKind
    owner: str
    """The name of its joint or its sensor, or the number of a tone."""
    recording: int
    indices: np.ndarray
    is_clear: bool = False
    """Once it is found, whether no other fault would have explained much the same."""
