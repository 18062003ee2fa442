"""A system's functions as diffrax wants them: traced once, and with time counted from the start."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State, System
from .scales import error_scale, speed_scale
from .solver import Solver


def _slopes(system: System, time: Real, state: State) -> Array:
    """The rate's derivatives by the time and each state, but for the jams and impact speeds."""
    size = len(state) - len(system.jammable) - system.gap_count

    def rate(time: Real, moving: Array) -> Array:
        return system.rate(time, jnp.concatenate([moving, state[size:]]))[:size]

    def along(unit: Array) -> Array:
        return jax.jvp(rate, (1.0 * time, state[:size]), (unit[0], unit[1:]))[1]

    return jax.lax.map(along, jnp.eye(size + 1))


class Equations:
    def __init__(self, system: System, origin: Real, solver: Solver) -> None:
        self.stiff = solver.method == "rodas4" or (
            solver.method == "auto" and system.has_deflections
        )

        def traced_once(function: Callable[[Real, State], Any]) -> Callable[..., Any]:
            ready = jax.jit(function)
            return lambda time, state: ready(origin + time, state)

        self.system, self._origin = system, origin
        self.rate = traced_once(system.rate)
        self.closed = traced_once(system.closed)
        self.gaps = traced_once(system.gaps)
        self.slopes = traced_once(partial(_slopes, system))
        self.kept_deflections = traced_once(system.kept_deflections)
        deflections = jax.tree.map(lambda _: 1.0, system.blank.deflections)
        still = jax.tree.map(lambda _: 0.0, list(system.given.values()))
        self.is_deflection = system.pack(still, system.blank._replace(deflections=deflections)) > 0
        self.error_scale = partial(error_scale, system, speed_scale(system, solver.tolerance))

    def impulse(self, time: Real, state: State, durations: list[Real]) -> State:
        """The change of state if each contact's force at first touch acts for a brief time."""
        rate = partial(self.system.rate, self._origin + time, state)
        return jax.jvp(rate, ([jnp.zeros(())] * len(durations),), (durations,))[1]

    def next_break(self, time: Real) -> Real | None:
        upcoming = self.system.next_break(self._origin + time)
        return None if upcoming is None else upcoming - self._origin
