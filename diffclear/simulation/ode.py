"""A mechanism as an ordinary differential equation that `diffrax.diffeqsolve` accepts."""

import math
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike

from .. import _keys
from .._errors import InputError, converting, located, require_type, wrong_type
from .._fields import Number, Real, is_traced
from ..dynamics.assembly import assemble
from ..dynamics.conflicts import warn_of_overruled_values
from ..dynamics.system import State, System
from ..laws.friction import AbstractFriction, state_size
from ..laws.smooth import root
from ..mechanism.mechanism import Mechanism
from ..mechanism.outputs import find_output
from ..mechanism.signals import Pulses, Step
from .equations import traced_once
from .sampling import read_along
from .scales import error_scale, speed_scale

_FORGETTING = 4.0
"""An error in an impact speed shrinks as this power of the gap, while the gap closes."""

_LEAST_GAP = 1e-12
"""Within this distance (m) of a touch the impact speed is left alone, as rounding rules there."""


class Ode(eqx.Module):
    """A mechanism's equations of motion, for your own call of `diffrax.diffeqsolve`.

    ```python
    ode = diffclear.Ode(mechanism)
    solution = diffrax.diffeqsolve(
        ode.term, diffrax.Tsit5(), 0.0, 1.0, None, ode.initial_state(),
        saveat=diffrax.SaveAt(ts=times), max_steps=100_000,
        stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=ode.atol(1e-8)),
    )
    outputs = ode.outputs(solution.ts, solution.ys)
    ```

    It is a pytree, and diffrax's adjoints give derivatives by the mechanism's numbers. The state is
    one vector, whose layout may change between releases: read it with `outputs` and `sensors`.

    `simulate` does more between its steps. It lands them on each touch and release, controls the
    error of derivatives, closes loops that have drifted, and resets friction's deflections. Here
    none of that is done, so derivatives through impacts need a much tighter tolerance, and warn.

    Args:
        mechanism: The mechanism. It may have no latch and no sampled controller, since their
            states jump between steps.

    Raises:
        InputError: If the mechanism has such a part.
    """

    mechanism: Mechanism

    def __check_init__(self) -> None:
        require_type(self.mechanism, Mechanism, "mechanism", "a Mechanism, such as study.mechanism")
        for key, part in self.mechanism.stateful_parts().items():
            if part._period() is not None or part._latches():
                raise InputError(
                    "makes the states jump between steps, which diffeqsolve cannot do. Remove it, "
                    "or pass your diffrax solver to simulate as Solver(method=...).",
                    f"{key}.{'latch' if part._latches() else 'period'}",
                )
        for key in _laws_that_reset(self.mechanism):
            warnings.warn(
                f"{key}: simulate resets this law's deflection when the surfaces part or slide, "
                "and diffeqsolve will not, so its friction differs afterwards. Use a law without a "
                "state, or pass your diffrax solver to simulate as Solver(method=...).",
                stacklevel=3,
            )

    @property
    def term(self) -> diffrax.ODETerm:
        """The equations as a diffrax term, which ignores `args`. It is NaN while a joint jams."""
        return diffrax.ODETerm(_vector_field(_with_derivative_warnings(self.mechanism)))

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
        start = _number(start, "start")
        warn_of_overruled_values(self.mechanism, start)
        state, open_loop = _assembled(self.mechanism, start)
        if not is_traced(open_loop) and open_loop >= 0:
            raise InputError(
                "its loop cannot be closed. Check that its links can reach, and give its joints "
                "initial values that are roughly right.",
                f"joints.{self.mechanism.topology().loops[open_loop]}",
            )
        return state

    def atol(self, rtol: Real) -> State:
        """Return the absolute tolerance of each state, for a step-size controller.

        One number would not do: play counts against its width, and creep against its slip speed.

        Args:
            rtol: The controller's relative tolerance, which must be positive.
        """
        rtol = _number(rtol, "rtol")
        if not is_traced(rtol) and rtol <= 0:
            raise InputError(f"must be greater than 0, not {rtol}.", "rtol")
        return _absolute_tolerance(self.mechanism, rtol)

    def jump_ts(self, start: float, stop: float) -> np.ndarray | None:
        """List the times at which a built-in signal jumps or bends.

        Their number depends on the values, so call this outside `jit`, `vmap` and `grad`.

        Args:
            start: The time (s) at which the solve begins.
            stop: The time (s) at which it ends.

        Returns:
            The times (s) for `diffrax.ClipStepSizeController`, or None if there are none.
        """
        time, end, breaks = _number(start, "start"), _number(stop, "stop"), []
        if any(map(is_traced, jax.tree.leaves((self.mechanism, time, end)))):
            raise InputError("needs plain numbers. Call it outside jit, vmap and grad.", "jump_ts")
        while (time := np.float64(_next_break(self.mechanism, time))) < end:
            breaks.append(time)
            time = np.nextafter(time, math.inf)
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
        listed = (
            tuple(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else (keys,)
        )
        if not all(isinstance(key, str) for key in listed):
            raise wrong_type(keys, "keys", "a list of keys, as in run.outputs")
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


def _laws_that_reset(mechanism: Mechanism) -> list[str]:
    """List the keys of the friction laws whose state `simulate` changes between its steps."""
    at_contacts = [
        f"{key}.friction"
        for key, interface in mechanism.interfaces().items()
        if state_size(interface.friction, 1)
    ]
    forgetful = [
        key
        for key, law, _ in _keys.walk(mechanism.unshared())
        if state_size(law, 1) and type(law).remembers is not AbstractFriction.remembers
    ]
    return list(dict.fromkeys([*at_contacts, *forgetful]))


@jax.custom_jvp
def _with_derivative_warnings(mechanism: Mechanism) -> Mechanism:
    """Return the mechanism, and warn if it is differentiated in a way that diffrax gets wrong."""
    return mechanism


@partial(_with_derivative_warnings.defjvp, symbolic_zeros=True)
def _warn_of_derivatives(
    primals: tuple[Mechanism], tangents: tuple[Mechanism]
) -> tuple[Mechanism, Mechanism]:
    (mechanism,), (changes,) = primals, tangents
    cure = "Pass your diffrax solver to simulate as Solver(method=...), which gets them right."
    if mechanism.interfaces():
        warnings.warn(
            "diffeqsolve does not control the error of derivatives, so through an impact they can "
            f"be wrong at a tolerance that suits the motion. {cure}",
            stacklevel=2,
        )
    for key, signal, _ in _keys.walk(changes):
        if isinstance(signal, Step | Pulses) and getattr(signal, "rise_time", None) is None:
            timing = signal.start, signal.duration, getattr(signal, "period", None)
            if not all(change is None or isinstance(change, SymbolicZero) for change in timing):
                problem = "diffeqsolve's derivatives by the time of a jump are wrong."
                warnings.warn(f"{key}: {problem} {cure}", stacklevel=2)
    return mechanism, changes


def _rate(system: System, time: Real, state: State) -> State:
    """Return the system's rate, extended to latch impact speeds and to be NaN in a jam."""
    rate = system.rate(time, state)
    if system.gap_count:
        latching = _impact_speed_rates(system, time, state, rate)
        rate = jnp.concatenate([rate[: -system.gap_count], latching])
    if system.jammable:
        rate += jnp.where(sum(system.unpack(rate)[1].jams) > 0, jnp.nan, 0.0)
    return rate


def _impact_speed_rates(system: System, time: Real, state: State, rate: State) -> Array:
    """Return rates that latch each impact speed, without a jump in the state or its rate.

    While a gap closes, the stored speed relaxes towards the one at which it would touch if its
    acceleration stayed as it is. The gain grows as the gap shrinks, so the two are equal at the
    touch, however short the flight was. In contact, and while the gap opens, the speed is held.
    """
    gap, change = jax.jvp(system.gaps, (time, state), (jnp.ones_like(time), rate))
    distance, approach = jnp.maximum(-gap.overlap, 0.0), jnp.maximum(gap.rate, 0.0)
    at_touch = root(approach**2 + 2 * change.rate * distance)
    gain = _FORGETTING * approach * distance / (distance**2 + _LEAST_GAP**2)
    return gain * (at_touch - state[-system.gap_count :])


class _VectorField(eqx.Module):
    rate: Callable[[Array, State], State]

    def __call__(self, time: Real, state: State, args: object) -> State:
        return self.rate(jnp.asarray(time, dtype=float), state)


@eqx.filter_jit
def _vector_field(mechanism: Mechanism) -> _VectorField:
    """Return the rate as a pytree, whose leaves are the constants of a run.

    Compiling this gives mechanisms of one structure the same trace, so `diffeqsolve` is reused.
    """
    system = System(mechanism)
    example = jnp.zeros(()), jnp.zeros(system.layout.size)
    return _VectorField(eqx.filter_closure_convert(traced_once(system, _rate, *example), *example))


@jax.jit
def _assembled(mechanism: Mechanism, start: Real) -> tuple[State, Array]:
    assembly = assemble(System(mechanism), start)
    is_sound = (assembly.open_loop < 0) & _keys.is_valid(mechanism)
    return jnp.where(is_sound, assembly.state, jnp.nan), assembly.open_loop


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
