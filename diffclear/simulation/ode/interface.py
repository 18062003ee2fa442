"""A mechanism as an ordinary differential equation that `diffrax.diffeqsolve` accepts."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from ... import _keys
from ..._errors import InputError, converting, located, require_signature, require_type
from ..._fields import Number, Real, is_traced
from ..._jax.references import hidden_tracers
from ..._jax.switches import is_rough
from ...dynamics.assembly import assemble
from ...dynamics.conflicts import warn_of_overruled_values
from ...dynamics.system import State, System
from ...laws.friction import AbstractFriction, state_size
from ...mechanism.mechanism import Mechanism
from ...mechanism.outputs import find_output
from ...mechanism.signals import AbstractSignal, with_switches_apart
from ..corners import refusing_corners
from ..equations import switches_of
from ..precision import require_float64
from ..run import listed_keys
from ..sampling import read_along
from ..scales import error_scale, speed_scale
from ..status import NO_REST
from .controller import EventFunctions, OdeController
from .term import continuous_rate, vector_field

_SWITCH_SPACING = 1e-10
"""The time (s) between signals that would jump together. It is a few roundings of an hour."""

_USE_SIMULATE = "or pass your diffrax solver to simulate as Solver(method=...)."


class Ode(eqx.Module):
    """A mechanism's equations of motion, for your own call of `diffrax.diffeqsolve`.

    ```python
    ode = diffclear.Ode(mechanism)
    solution = diffrax.diffeqsolve(
        ode.term, diffrax.Tsit5(), 0.0, 1.0, None, ode.initial_state(),
        saveat=diffrax.SaveAt(ts=times), max_steps=100_000,
        stepsize_controller=ode.controller(1e-8),
    )
    outputs = ode.outputs(solution.ts, solution.ys)
    ```

    It is a pytree, and diffrax's adjoints give derivatives by the mechanism's numbers. The state is
    one vector, whose layout may change between releases: read it with `outputs` and `sensors`.

    Args:
        mechanism: The mechanism. It may have no latch, sampled controller or `StictionFriction`,
            since their states jump between steps.

    Raises:
        InputError: If the mechanism has such a part.
    """

    mechanism: Mechanism

    def __check_init__(self) -> None:
        require_type(self.mechanism, Mechanism, "mechanism", "a Mechanism, such as study.mechanism")
        require_float64()
        for key, part in self.mechanism.stateful_parts().items():
            if part._period() is not None or part._latches():
                raise InputError(
                    "makes the states jump between steps, which diffeqsolve cannot do. Remove it, "
                    + _USE_SIMULATE,
                    f"{key}.{'latch' if part._latches() else 'period'}",
                )
        for key, law, _ in _keys.walk(self.mechanism.unshared()):
            # A law that overrides `remembers` drops its state at times.
            if state_size(law, 1) and type(law).remembers is not AbstractFriction.remembers:
                raise InputError(
                    "resets its deflection between steps, which diffeqsolve cannot do. Use another "
                    f"law, such as LuGreFriction, {_USE_SIMULATE}",
                    key,
                )

    @property
    def term(self) -> diffrax.ODETerm:
        """The equations as a diffrax term, which ignores `args`. It is NaN while a joint jams.

        It raises `InputError` in a solve whose step-size controller could miss a pulse, or would
        give a wrong derivative of an impact or a jump. `controller` does neither.
        """
        require_float64()
        cure = "Use simulate, which refuses them only if the motion crosses it."
        mechanism = refusing_corners(self.mechanism, _has_corners, cure)
        hidden = hidden_tracers(mechanism)
        return diffrax.ODETerm(vector_field(_with_switches_apart(mechanism), hidden))

    def controller(
        self,
        rtol: Real = 1e-7,
        atol: PyTree[Real] | None = None,
        *,
        select: Callable[[PyTree], State] | None = None,
    ) -> diffrax.AbstractAdaptiveStepSizeController:
        """Return a step-size controller that lands on impacts and on the jumps of signals.

        Its steps move with those events, so that diffrax's adjoints differentiate them. It also
        finds the pulses of your own loads.

        Args:
            rtol: The relative tolerance, which must be positive.
            atol: The absolute tolerance, as one number or in the form of the solve's state. By
                default it is `atol(rtol)`.
            select: Where the solve has states of your own as well, a function that picks the
                mechanism's vector out of that pytree, such as `lambda y: y[0]`. It needs `atol`.

        Returns:
            The `stepsize_controller` for a `diffeqsolve` of `term`.
        """
        default = self.atol(rtol)
        if select is not None:
            require_signature(select, ["y"], "select")
            if atol is None:
                problem = "is missing. With select, give one such as (ode.atol(rtol), 1e-9)."
                raise InputError(problem, "atol")
        mechanism = _with_switches_apart(self.mechanism)
        events = _event_functions(mechanism, hidden_tracers(mechanism))
        atol = default if atol is None else atol
        rtol = jnp.asarray(rtol, dtype=float)
        return OdeController(rtol=rtol, atol=atol, events=events, select=select or _whole)

    def initial_state(self, start: Real = 0.0) -> State:
        """Return the state vector at the start, with the loops closed.

        Args:
            start: The time (s) at which the solve begins.

        Returns:
            The state, as `y0` for `diffeqsolve`. Under `jit` or `vmap` it is NaN if a loop cannot
            be closed, or if a value is out of its range.

        Raises:
            InputError: If a loop cannot be closed, outside `jit` and `vmap`.
        """
        require_float64()
        start = _number(start, "start")
        warn_of_overruled_values(self.mechanism, start)
        state, open_loop, is_seated = _assembled(self.mechanism, start)
        if not is_traced(open_loop) and open_loop >= 0:
            raise InputError(
                "its loop cannot be closed. Check that its links can reach, and give its joints "
                "initial values that are roughly right.",
                f"joints.{self.mechanism.topology().loops[open_loop]}",
            )
        if not is_traced(is_seated) and not is_seated:
            raise InputError(NO_REST, "mechanism")
        return state

    def atol(self, rtol: Real) -> State:
        """Return the absolute tolerance of each state, for a step-size controller.

        One number would not do: play counts against its width, and creep against its slip speed.

        Args:
            rtol: The controller's relative tolerance, which must be positive.
        """
        require_float64()
        rtol = _number(rtol, "rtol")
        if not is_traced(rtol) and rtol <= 0:
            raise InputError(f"must be greater than 0, not {rtol}.", "rtol")
        return _absolute_tolerance(self.mechanism, rtol)

    def jump_ts(self, start: float, stop: float) -> np.ndarray | None:
        """List the times at which a built-in signal jumps or bends, for a controller of your own.

        Their number depends on the values, so call this outside `jit`, `vmap` and `grad`.

        Args:
            start: The time (s) at which the solve begins.
            stop: The time (s) at which it ends.

        Returns:
            The times (s) for `diffrax.ClipStepSizeController`, or None if there are none.
        """
        time = _number(start, "start")
        end = _number(stop, "stop")
        breaks = []
        if any(map(is_traced, jax.tree.leaves((self.mechanism, time, end)))):
            raise InputError("needs plain numbers. Call it outside jit, vmap and grad.", "jump_ts")
        mechanism = _with_switches_apart(self.mechanism)
        upcoming = np.float64(_next_break(mechanism, time))
        while upcoming < end:
            breaks.append(upcoming)
            upcoming = np.float64(_next_break(mechanism, np.nextafter(upcoming, math.inf)))
        return np.array(breaks) if breaks else None

    def outputs(
        self, times: ArrayLike, states: ArrayLike, keys: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """Read the outputs that `simulate` would report from a diffrax solution.

        Args:
            times: The solution's `ts`, of shape `(n,)`.
            states: The solution's `ys`, with a row for each time.
            keys: The keys of outputs or of their components. By default, all of `run.outputs`.

        Returns:
            An array for each key, with time along its first axis. It is NaN where the solution is
            infinite.
        """
        catalogue = self.mechanism.outputs()
        keys = catalogue if keys is None else keys
        listed = tuple(listed_keys(keys, "keys"))
        with located("keys"):
            for key in listed:
                find_output(key, catalogue)
        return _outputs(self.mechanism, *_samples(times, states), listed)

    def sensors(self, times: ArrayLike, states: ArrayLike) -> dict[str, Array]:
        """Read the sensors from a diffrax solution, as `run.sensors` would have them.

        Args:
            times: The solution's `ts`, of shape `(n,)`.
            states: The solution's `ys`, with a row for each time.

        Raises:
            InputError: If a sensor has a delay.
        """
        for name, sensor in self.mechanism.sensors.items():
            if sensor.delay is not None:
                raise InputError(
                    "needs the state at other times than the samples'. Remove it, and save the "
                    "solution that much earlier.",
                    f"sensors.{name}.delay",
                )
        return _readings(self.mechanism, *_samples(times, states))


def _number(value: Real, key: str) -> Real:
    with located(key):
        return Number().convert(value)


def _samples(times: ArrayLike, states: ArrayLike) -> tuple[Array, Array]:
    with converting(times, "times", "an array, such as solution.ts"):
        times = jnp.asarray(times, dtype=float)
    with converting(states, "states", "an array, such as solution.ys"):
        return times, jnp.asarray(states, dtype=float)


def _whole(state: State) -> State:
    return state


def _with_switches_apart(mechanism: Mechanism) -> Mechanism:
    """Part the jumps of signals, so that the steps can move with each. A lone one stays put."""
    count = sum(isinstance(part, AbstractSignal) for _, part, _ in _keys.walk(mechanism))
    return with_switches_apart(mechanism, _SWITCH_SPACING) if count > 1 else mechanism


def _has_corners(mechanism: Mechanism) -> bool:
    system = System(mechanism)
    return switches_of(system, system.rate, is_rough, whole=True) is not None


@eqx.filter_jit
def _event_functions(mechanism: Mechanism, hidden: frozenset[int]) -> EventFunctions:
    """Trace the controller's functions, once for each structure and set of `hidden` tracers."""
    system = System(mechanism)
    return EventFunctions.of(system, partial(continuous_rate, system))


@jax.jit
def _assembled(mechanism: Mechanism, start: Real) -> tuple[State, Array, Array]:
    assembly = assemble(System(mechanism), start)
    is_sound = (assembly.open_loop < 0) & assembly.is_seated & _keys.is_valid(mechanism)
    return jnp.where(is_sound, assembly.state, jnp.nan), assembly.open_loop, assembly.is_seated


@jax.jit
def _absolute_tolerance(mechanism: Mechanism, rtol: Real) -> State:
    system = System(mechanism)
    scale = error_scale(
        system, speed_scale(system, rtol), system.pack(system.initial_states.values())
    )
    # `simulate` limits the step for filters, which have no scale. Here they count against one.
    return jax.lax.stop_gradient(jnp.where(scale < jnp.inf, scale, 1.0) * rtol)


@jax.jit
def _next_break(mechanism: Mechanism, time: Real) -> Real:
    upcoming = System(mechanism).next_break(time)
    return jnp.inf if upcoming is None else upcoming


def _read(
    mechanism: Mechanism,
    read: Callable[[System, Real, State], dict[str, Array]],
    times: Array,
    states: Array,
) -> dict[str, Array]:
    """Check the shapes of a diffrax solution, and apply `read` at each of its samples."""
    system = System(mechanism)
    size = system.layout.size
    if times.ndim != 1 or not len(times) or states.shape != (len(times), size):
        raise InputError(
            f"expected n times and states of shape (n, {size}), as in solution.ts and solution.ys, "
            f"not shapes {times.shape} and {states.shape}. For a batch, use jax.vmap."
        )
    # diffrax pads its times with infinity, which would put NaN into the gradients of the rest.
    return read_along(system, read, jnp.where(jnp.isfinite(times), times, 0.0), states)


@partial(jax.jit, static_argnames="keys")
def _outputs(
    mechanism: Mechanism, times: Array, states: Array, keys: tuple[str, ...]
) -> dict[str, Array]:
    return _read(mechanism, partial(System.outputs, keys=keys), times, states)


@jax.jit
def _readings(mechanism: Mechanism, times: Array, states: Array) -> dict[str, Array]:
    def read(system: System, time: Real, state: State) -> dict[str, Array]:
        names = list(mechanism.sensors)
        return OrderedDict(zip(names, system.readings(names, time, state), strict=True))

    return _read(mechanism, read, times, states)
