"""The parts of a mechanism, as the code that a `Mechanism` calls while it is made sees them."""

from collections.abc import Mapping
from typing import Protocol

from .._fields import OptionalVector
from .body import Body
from .contacts import AbstractPlaneContact
from .forces import AbstractForce
from .joints.base import AbstractJoint
from .ties import Ties
from .topology import Topology


class Parts(Protocol):
    """Bodies, and what joins and loads them. Every `Mechanism` is one, and describes these."""

    gravity: OptionalVector

    @property
    def bodies(self) -> Mapping[str, Body]: ...

    @property
    def joints(self) -> Mapping[str, AbstractJoint]: ...

    @property
    def contacts(self) -> Mapping[str, AbstractPlaneContact]: ...

    @property
    def forces(self) -> Mapping[str, AbstractForce]: ...

    def topology(self) -> Topology: ...

    def ties(self) -> Ties: ...
