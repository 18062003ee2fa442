"""What kind of equations a mechanism has, for code that only plans how to solve them."""

from typing import NamedTuple

import jax

from .._memo import per_instance
from ..mechanism.mechanism import Mechanism
from .layout import Layout
from .system import System


class Outline(NamedTuple):
    """The structure of a smooth `System`, which has the same names."""

    layout: Layout
    is_prescribed: bool
    is_stiff: bool
    site_keys: list[str]


@per_instance
def outline(mechanism: Mechanism) -> Outline:
    """Find the structure by tracing. A `System` would compile each operation on its constants."""
    found = []

    def trace() -> None:
        system = System(mechanism)
        found.append(
            Outline(system.layout, system.is_prescribed, system.is_stiff, system.site_keys)
        )

    jax.eval_shape(trace)
    return found[0]
