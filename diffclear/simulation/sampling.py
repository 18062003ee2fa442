"""One solve, read by sensors that may each lag or lead by a delay of their own."""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from .._fields import Real
from .._jax.devices import find_device
from .._jax.vmapping import in_turn
from ..dynamics.system import State, System
from ..mechanism.mechanism import Mechanism
from .adaptive import Watcher
from .equations import traced_once
from .integrate import integrate
from .rigid.time_stepping import step_length
from .solve import Restart, States
from .solver import Solver
from .status import Status
from .twists import integrate_twists

_Readings = TypeVar("_Readings")

_FEWEST_SAMPLES = 2**7
_MANY_SAMPLES = 2**15


class SensorSamples(NamedTuple):
    """The sensors' signals by name, with the trajectory from which they were read."""

    sensors: dict[str, Array]
    states: States
    status: Status
    seen: PyTree[Array]
    """What the watcher saw, or None without one."""


class _Group(NamedTuple):
    """The `names` of the sensors that are read at the same `times`."""

    names: list[str]
    times: Array


def padded_count(count: int, *, tightly: bool = False) -> int:
    """Round a number of samples up to one of a few, so that records can share a compilation.

    Those are the powers of two. If they are padded `tightly`, or their memory matters, there are
    four sizes to each of those.
    """
    power = max(1 << (count - 1).bit_length(), _FEWEST_SAMPLES)
    stride = power // 8 if tightly or power > _MANY_SAMPLES else power
    return -(-count // stride) * stride


def read_along(
    system: System, read: Callable[[System, Real, State], _Readings], times: Array, states: States
) -> _Readings:
    """Apply `read(system, time, state)` at each sample. It is NaN where the solve did not reach."""
    initial = system.pack(system.initial_states.values())
    if system.is_prescribed:
        # The motion is a function of time alone, so a batch of runs can share its kinematics.
        at_time = traced_once(system, lambda system, time: read(system, time, initial), times[0])
        return jax.vmap(_nan_unless_reached)(_at_each(at_time, times), states[:, :1])

    def read_sample(system: System, time: Real, state: State) -> _Readings:
        # Reading a harmless state there keeps NaN out of the gradients of what was reached.
        harmless = jnp.where(jnp.all(jnp.isfinite(state)), state, initial)
        return _nan_unless_reached(read(system, time, harmless), state)

    traced = traced_once(system, read_sample, times[0], initial)
    return in_turn(lambda: _at_each(traced, times, states))


def _at_each(function: Callable[..., _Readings], *samples: Array) -> _Readings:
    if find_device(None).platform != "cpu":
        return jax.vmap(function)(*samples)
    # A loop is one kernel, where XLA would compile each fused operation of a batch on its own.
    return jax.lax.map(lambda sample: function(*sample), samples)


def _nan_unless_reached(readings: _Readings, state: State) -> _Readings:
    """Return one sample's readings, or NaN if its state has failed."""
    # Adding this is far quicker than selecting. It also hands on a failed state's derivative.
    nan_mask = jnp.where(jnp.all(jnp.isfinite(state)), 0.0, jnp.nan + jnp.sum(state[:1]))
    return jax.tree.map(lambda value: value + nan_mask, readings)


def _readings(names: list[str], system: System, time: Real, state: State) -> list[Array]:
    return system.readings(names, time, state)


def sample(
    mechanism: Mechanism,
    times: Array,
    state_times: Array,
    start: Real,
    stop: Real,
    solver: Solver,
    restart: Restart | None = None,
    watcher: Watcher | None = None,
    *,
    by_twists: bool = False,
) -> SensorSamples:
    """Solve, and return the sensors at `times` and the states at as many `state_times`.

    Those must be `times` unless a sensor is delayed or the mechanism has a band. A sensor that lags
    behind `start` reads the initial state, and one that leads takes the solve beyond `stop`. A
    mechanism that `only_twists` may be solved `by_twists`.
    """
    system = System(mechanism, rigid=solver.is_rigid)
    band = mechanism.band
    if band is not None:
        times = jnp.maximum(band.reading_times(times), start)
        stop = stop + band.reach
    sensors = mechanism.sensors
    delays = {name: sensor.delay for name, sensor in sensors.items() if sensor.delay is not None}
    groups = [_Group([name for name in sensors if name not in delays], times)]
    groups += [_Group([name], jnp.maximum(times - delay, start)) for name, delay in delays.items()]
    stop = stop - reduce(jnp.minimum, delays.values(), 0.0)

    if delays and solver.is_rigid:
        # Its forces are means between samples, so each group needs samples of its own.
        solver = dataclasses.replace(solver, step=step_length(solver, times[-1] - start))
        solves = [integrate(mechanism, group.times, start, stop, solver) for group in groups]
        solution = solves[0]
        states = solution.states
        by_group = [solve.states for solve in solves]
    elif delays or band is not None:
        # One solve serves every group, at all their times in order.
        wanted = jnp.concatenate([*(group.times for group in groups), state_times])
        order = jnp.argsort(wanted)
        if by_twists:
            solution = integrate_twists(
                mechanism, wanted[order], start, 2 * len(times), solver.tolerance
            )
        else:
            solution = integrate(mechanism, wanted[order], start, stop, solver, restart, watcher)
        edges = len(times) * np.arange(1, len(groups) + 1)
        *by_group, states = jnp.split(solution.states[jnp.argsort(order)], edges)
    else:
        solution = integrate(mechanism, times, start, stop, solver, restart, watcher)
        states = solution.states
        by_group = [states]

    readings = {}
    for group, group_states in zip(groups, by_group, strict=True):
        signals = read_along(system, partial(_readings, group.names), group.times, group_states)
        for name, signal in zip(group.names, signals, strict=True):
            readings[name] = signal if band is None else band.of_readings(signal)
    in_order = OrderedDict((name, readings[name]) for name in sensors)
    return SensorSamples(in_order, states, solution.status, solution.seen)
