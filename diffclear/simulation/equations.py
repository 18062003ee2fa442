"""A system's functions as the stepping loop needs them: traced once, and timed from the start."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from .._fields import Real
from .._jax.references import holds_own_code
from .._jax.rolling.evaluation import rolled
from .._jax.switches import Kind, Source, Switches, can_hide_a_pulse, can_spoil_a_derivative
from ..dynamics.compact import is_rolled
from ..dynamics.outline import Outline
from ..dynamics.system import State, System
from ..mechanism.algebra import stacked
from .scales import error_scale, speed_scale
from .solver import Solver

_Result = TypeVar("_Result")


def traced_once(
    system: System, function: Callable[..., _Result], *example: Real
) -> Callable[..., _Result]:
    """Trace `function(system, *arguments)` for arguments like the `example`, outside any loop.

    In a large mechanism, what is repeated from body to body is compiled only once.
    """
    if not is_rolled(system.mechanism):
        return jax.jit(partial(function, system))
    # A new system, so that the constants that it works out are rolled too.
    return jax.jit(rolled(lambda *arguments: function(system.retraced(), *arguments), *example))


def _rate_jacobian(
    rate: Callable[[Real, State], State], size: int, time: Real, state: State
) -> Array:
    """Return the rate's derivatives, in a row for the time and one for each of `size` states."""

    def moving_rate(time: Real, moving: Array) -> Array:
        return rate(time, jnp.concatenate([moving, state[size:]]))[:size]

    def along(unit: Array) -> Array:
        return jax.jvp(moving_rate, (1.0 * time, state[:size]), (unit[0], unit[1:]))[1]

    return jax.lax.map(along, jnp.eye(size + 1))


def _kept_deflections(system: System, time: Real, state: State) -> Array:
    """Return the deflections for the next step, followed by the jam timers reset to zero."""
    return stacked([*system.kept_deflections(time, state), *system.layout.blank.jams])


def switches_of(
    system: System,
    function: Callable[[Real, State], PyTree],
    is_wanted: Callable[[Kind, Source], bool] = can_hide_a_pulse,
    *,
    whole: bool = False,
    size: int | None = None,
) -> Switches | None:
    """Return the `Switches` of a function of a system's time and state, or None if it has none.

    With a `size`, the function takes only so many of the state's entries.
    """
    if not (whole or holds_own_code(system.mechanism)):
        return None
    size = system.layout.size if size is None else size
    switches = Switches(function, size, system.layout.position_count, is_wanted, whole=whole)
    return switches if len(switches) else None


def is_stiff(system: System | Outline, solver: Solver) -> bool:
    """Return whether the solve takes the linearly implicit steps of RODAS."""
    return solver.method == "rodas4" or (solver.method == "auto" and system.is_stiff)


class Equations:
    """The functions of a `system`, each of a state and of the time since `origin`.

    `closed`, `with_latches` and `kept_deflections` exist only if the system needs them.
    """

    def __init__(
        self, system: System, origin: Real, solver: Solver, *, is_differentiated: bool
    ) -> None:
        self.system = system
        self._origin = origin
        self._tolerance = solver.tolerance
        self.stiff = is_stiff(system, solver)
        self.is_deflection = system.layout.mask("deflections")
        self.rate = self._prepared(System.rate)
        self.gaps = self._prepared(System.gaps)
        self.error_scale = self._prepared(self._error_scale)
        is_wanted = can_spoil_a_derivative if is_differentiated else can_hide_a_pulse
        self.switches = switches_of(system, system.rate, is_wanted)
        """The switches in the user's code, which take the absolute time."""
        if system.loops:
            self.closed = self._prepared(System.closed)
        if system.latching:
            self.with_latches = self._prepared(System.with_latches)
        if system.has_deflections:
            self.kept_deflections = self._prepared(_kept_deflections)
        # Jams and impact speeds have rates that are piecewise constant.
        moving = int(np.sum(~system.layout.mask("jams", "impact_speeds")))
        self.jacobian = jax.jit(partial(_rate_jacobian, self.rate, moving))

    def _prepared(
        self, function: Callable[[System, Real, State], _Result]
    ) -> Callable[[Real, State], _Result]:
        traced = traced_once(self.system, function, np.zeros(()), np.zeros(self.system.layout.size))
        return lambda time, state: traced(self._origin + time, state)

    def _error_scale(self, system: System, time: Real, state: State) -> State:
        return error_scale(system, speed_scale(system, self._tolerance), state)

    def impulse(self, time: Real, state: State, durations: Array) -> State:
        """Return the change of state if each contact's force at first touch acts for a moment."""
        rate = partial(self.system.rate, self._origin + time, state)
        return jax.jvp(rate, ([*jnp.zeros_like(durations)],), ([*durations],))[1]

    def sampled(self, t0: Real, t1: Real, state: State, margin: Real) -> State:
        """Return the end of a step, after any sampling instant that is within `margin` of it."""
        return self.system.sampled(self._origin + t1, state, self._origin + t0, margin)

    def next_break(self, time: Real) -> Real | None:
        upcoming = self.system.next_break(self._origin + time)
        return None if upcoming is None else upcoming - self._origin
