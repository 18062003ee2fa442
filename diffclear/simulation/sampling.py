"""One solve, read by sensors that may each lag or lead by a delay of their own."""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State, System
from ..mechanism.mechanism import Mechanism
from .adaptive import Watcher
from .integrate import integrate
from .rigid.marching import step_of
from .solve import Restart, States
from .solver import Solver
from .status import Status


class Sampled(NamedTuple):
    sensors: dict[str, Array]
    states: States
    stand_in: State
    """A harmless state, to read in place of those that the solve did not reach."""
    status: Status
    seen: Any


def read_along(read: Callable[..., Any], times: Array, states: States, stand_in: State) -> Any:
    """`read(time, state)` at each sample, and NaN where the solve did not reach."""
    reached = jnp.all(jnp.isfinite(states), axis=1)
    # Reading the stand-in keeps NaN out of the gradients of what was reached.
    states = jnp.where(reached[:, None], states, stand_in[None, :])

    def one(time: Array, state: State, reached: Array) -> Any:
        void = jnp.where(reached, 0.0, jnp.nan)  # Adding it is far quicker than selecting.
        return jax.tree.map(lambda value: value + void, read(time, state))

    return jax.lax.map(lambda row: one(*row), (times, states, reached))


def sample(
    mechanism: Mechanism,
    times: Array,
    state_times: Array,
    start: Real,
    stop: Real,
    solver: Solver,
    restart: Restart | None = None,
    watcher: Watcher | None = None,
) -> Sampled:
    """The sensors at `times`, and the states at as many `state_times`.

    Those must be `times` unless a sensor is delayed. One that lags behind `start` reads the
    initial state, and one that leads takes the solve on beyond `stop`.
    """
    sensors, system = mechanism.sensors, System(mechanism, rigid=solver.is_rigid)
    delayed = {name: sensor.delay for name, sensor in sensors.items() if sensor.delay is not None}
    groups = [([name for name in sensors if name not in delayed], times)]
    groups += [([name], jnp.maximum(times - delay, start)) for name, delay in delayed.items()]
    stop = stop - reduce(jnp.minimum, delayed.values(), 0.0)
    if delayed and solver.is_rigid:
        # Its forces are means between samples, so each group needs samples of its own.
        solver = dataclasses.replace(solver, step=step_of(solver, times[-1] - start))
        solves = [integrate(mechanism, moments, start, stop, solver) for _, moments in groups]
        parts, (states, status, seen) = [own.states for own in solves], solves[0]
    elif delayed:
        wanted = jnp.concatenate([*(moments for _, moments in groups), state_times])
        order = jnp.argsort(wanted)
        merged, status, seen = integrate(
            mechanism, wanted[order], start, stop, solver, restart, watcher
        )
        *parts, states = jnp.split(merged[jnp.argsort(order)], len(groups) + 1)
    else:
        states, status, seen = integrate(mechanism, times, start, stop, solver, restart, watcher)
        parts = [states]
    stand_in = system.pack(system.given.values())
    readings = {}
    for (names, moments), part in zip(groups, parts, strict=True):
        values = read_along(partial(system.readings, names), moments, part, stand_in)
        readings.update(zip(names, values, strict=True))
    return Sampled(OrderedDict((n, readings[n]) for n in sensors), states, stand_in, status, seen)
