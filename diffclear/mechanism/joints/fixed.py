"""The fixed joint."""

from collections.abc import Sequence

from ..._fields import Real
from ..algebra import Mat
from ..outputs import Output
from .base import AbstractJoint, JointState, Placement, Readings


class Fixed(AbstractJoint):
    """A weld. Use it to attach a payload, or to read the load at a section."""

    kind = "fixed"

    def initial_state(self) -> JointState:
        return JointState()

    def placement(self, position: tuple[Real, ...]) -> Placement:
        return Placement()

    def moves_in_plane(self) -> bool:
        return True

    def outputs(self) -> dict[str, Output]:
        return {}

    def readings(self, state: JointState, acceleration: Sequence[Real], axes: Mat) -> Readings:
        return {}
