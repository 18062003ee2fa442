"""The fixed joint."""

from .base import AbstractJoint
from .motions import Motion


class Fixed(AbstractJoint):
    """A weld. Use it to attach a payload, or to read the load at a section."""

    kind = "fixed"

    def motions(self) -> tuple[Motion, ...]:
        return ()
