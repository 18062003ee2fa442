"""The numbers by which a compiled MuJoCo model tells the kinds of its parts.

They are written out so that the optional package need not be imported to name them.
"""

from enum import IntEnum


class JointType(IntEnum):
    """MuJoCo's `mjtJoint`. Those from `SLIDE` on have one axis."""

    FREE = 0
    BALL = 1
    SLIDE = 2
    HINGE = 3


class Equality(IntEnum):
    """Those of `mjtEq` that can be converted."""

    CONNECT = 0
    JOINT = 2


class Gain(IntEnum):
    """Those of `mjtGain` that can be converted."""

    FIXED = 0
    AFFINE = 1


class Bias(IntEnum):
    """Those of `mjtBias` that can be converted."""

    NONE = 0
    AFFINE = 1


class Dynamics(IntEnum):
    """Those of `mjtDyn` that can be converted."""

    NONE = 0
    INTEGRATOR = 1
    FILTER = 2
    EXACT_FILTER = 3


SITE = 6
"""The member of `mjtObj` for a site."""
ON_A_JOINT = (0, 1)
"""The members of `mjtTrn` for an actuator on a joint, in the child's or the parent's frame."""
