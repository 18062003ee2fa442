"""A system's functions as diffrax wants them: traced once, and with time counted from the start."""

from collections.abc import Callable
from typing import Any

import jax

from .._fields import Real
from ..dynamics.system import State, System
from .compilation import with_looped_tangents


class Equations:
    """With `looped`, Jacobians compile faster, but only forward mode can use them."""

    def __init__(self, system: System, origin: Real, example: State, *, looped: bool) -> None:
        def traced_once(function: Callable[[Real, State], Any], looped: bool) -> Callable[..., Any]:
            ready = with_looped_tangents(function, origin, example) if looped else jax.jit(function)
            return lambda time, state: ready(origin + time, state)

        self.system, self._origin = system, origin
        self.rate = traced_once(system.rate, looped)
        self.closed = traced_once(system.closed, looped and bool(system.loops))
        self.gaps = traced_once(system.gaps, looped and bool(system.mechanism.contacts))
        self.kept_deflections = traced_once(system.kept_deflections, False)

    def next_break(self, time: Real) -> Real | None:
        upcoming = self.system.next_break(self._origin + time)
        return None if upcoming is None else upcoming - self._origin
