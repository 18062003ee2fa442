"""`simulate`, and the run that it returns."""

import dataclasses
import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._errors import InputError, converting, located, require_type, wrong_type
from .._fields import Number, Real
from .._jax.programs import Program, Static
from .._jax.references import hidden_tracers, is_tracing
from ..dynamics.conflicts import warn_of_overruled_values
from ..dynamics.system import State, System
from ..mechanism.measured import require_recorded
from ..mechanism.mechanism import Mechanism
from ..mechanism.outputs import MATRIX, Output, find_output
from .noise import NoiseSeed, noise_key, sensor_noise, with_noise
from .precision import require_float64
from .sampling import padded_count, read_along, sample
from .solve import status_from
from .solver import Solver
from .status import Status

_MANY_OUTPUTS = 200
"""Each array that a program returns takes time to compile. So beyond this many outputs, it returns
one table, which is split afterwards."""
_TABLE = ""
"""The key of that table, which no output can have."""

_IMPULSES = {
    ".normal_force": ".normal_impulse",
    ".friction_force": ".friction_impulse",
    ".friction_torque": ".friction_angular_impulse",
}

_DEFAULT_SOLVER = Solver()
TIMES = "a list of one or more times in seconds, such as np.linspace(0, 1, 101)"
_KEYS = 'the key of one output, such as "joints.elbow.angle" (run.outputs lists them)'


class Run(eqx.Module):
    """A mechanism's motion as `simulate` returns it, in SI units, with time along the first axis.

    `run["joints.elbow.eccentricity"]` is an output, and `run["bodies.arm.position.x"]` is a
    component of one. From the time at which a run failed its values are NaN.

    Attributes:
        times: The sample times (s).
        sensors: Each sensor's signal, by the sensor's name.
        outputs: The outputs that were asked for, by key.
        status: Whether the run succeeded, and why not.
    """

    times: Float[Array, " times"]
    sensors: Mapping[str, Float[Array, " times"]]
    outputs: Mapping[str, Array]
    status: Status
    _catalogue: tuple[tuple[str, Output], ...] = eqx.field(static=True, repr=False)

    def __getitem__(self, key: str) -> Array:
        """Return the output or the component with this `key`, or raise `InputError`."""
        require_type(key, str, "run[...]", _KEYS)
        catalogue = dict(self._catalogue)
        if key in self.sensors and key not in catalogue:
            raise InputError(f"is a sensor, and not an output. Write run.sensors[{key!r}].", key)
        name, index = find_output(key, catalogue)
        if name not in self.outputs:
            raise InputError("was left out of this run. Add it to simulate's outputs.", key)
        if index is None:
            return self.outputs[name]
        if catalogue[name].components == MATRIX:
            return self.outputs[name][..., index // 3, index % 3]
        return self.outputs[name][..., index]


def simulate(
    mechanism: Mechanism,
    times: ArrayLike | Sequence[Real],
    solver: Solver | None = None,
    *,
    start: Real = 0.0,
    outputs: Iterable[str] | None = None,
    noise_seed: NoiseSeed | None = None,
) -> Run:
    """Integrate a mechanism's motion from its initial state.

    It works under `jit`, `vmap`, `grad` and `jacfwd`, and new values never recompile.

    Args:
        mechanism: The mechanism to simulate.
        times: The times (s) at which to report the motion, in order and not before `start`.
        solver: The method and its accuracy. By default it is `Solver()`.
        start: The time (s) at which the mechanism is in its initial state.
        outputs: The keys of the outputs to keep: by default all of them, and with `()` none. Fewer
            take less memory and less time to compile. The sensors are always kept.
        noise_seed: A whole number or a JAX random key. With one, each sensor's `noise` is added to
            its signal, which is then rounded to its `resolution`. The outputs stay exact.

    Returns:
        The run. A solve that fails raises nothing, so check `run.status.ok`.

    Raises:
        InputError: If an argument has the wrong type or shape, names no output, or runs beyond
            the record of a measured input.
    """
    require_float64()
    require_model(mechanism, solver)
    instants = _sample_times(times)
    with located("start"):
        start = Number("s").convert(start)
    solver = solver or _DEFAULT_SOLVER
    keys = None if outputs is None else _whole_outputs(mechanism, solver, outputs)
    noise = None
    if noise_seed is not None:
        with located("noise_seed"):
            noise = (sensor_noise(mechanism), noise_key(noise_seed))
    require_recorded(mechanism, start, instants[-1])
    warn_of_overruled_values(mechanism, start)
    solve = _simulate if is_tracing() else _simulate_padded
    run = solve(mechanism, instants, start, solver, keys, hidden_tracers(mechanism))
    if noise is not None:
        run = dataclasses.replace(run, sensors=with_noise(run.sensors, *noise))
    return _with_table_split(run, keys) if _TABLE in run.outputs else run


def _sample_times(times: ArrayLike | Sequence[Real]) -> Array:
    """Convert `simulate`'s times to an array, or raise `InputError`."""
    # What is not traced goes to the device with the other arguments, and needs no program.
    is_numpy = isinstance(times, np.ndarray) or not is_tracing()
    library: Any = np if is_numpy else jnp
    with converting(times, "times", TIMES):
        instants = library.asarray(times, dtype=float)
    if instants.ndim != 1 or len(instants) == 0:
        raise InputError(f"must be {TIMES}, not shape {instants.shape}.", "times")
    return instants


def _with_table_split(run: Run, keys: frozenset[str] | None) -> Run:
    """Split a run's one table into the outputs with these `keys`, or all of them for None."""
    split = OrderedDict()
    first = 0
    for key, output in run._catalogue:
        if keys is None or key in keys:
            split[key] = _columns(run.outputs[_TABLE], first, output.shape)
            first += math.prod(output.shape)
    return dataclasses.replace(run, outputs=split)


def first_instant(mechanism: Mechanism, solver: Solver | None = None, start: float = 0.0) -> Run:
    """Simulate just long enough to show the mechanism as it is assembled at `start` (s)."""
    return simulate(mechanism, [start, start + 1e-9], solver, start=start)


def require_model(mechanism: object, solver: object = None) -> None:
    """Raise `InputError` unless the arguments of these names have their types."""
    require_type(mechanism, Mechanism, "mechanism", "a Mechanism, such as load(path).mechanism")
    require_type(solver, Solver | None, "solver", "a Solver, such as Solver(tolerance=1e-8)")


def _impulses(catalogue: Mapping[str, Output]) -> dict[str, str]:
    """Map the key of each impulse that the rigid solver finds to that of its force."""
    impulses = {}
    for key in catalogue:
        if key.startswith("forces."):
            continue
        for force, impulse in _IMPULSES.items():
            if key.endswith(force):
                impulses[key.removesuffix(force) + impulse] = key
    return impulses


def _catalogue(mechanism: Mechanism, solver: Solver) -> dict[str, Output]:
    """Return every output that a run with this solver can have, by key."""
    outputs = mechanism.outputs()
    forces = _impulses(outputs) if solver.is_rigid else {}
    return outputs | {
        key: outputs[force]._replace(unit=f"{outputs[force].unit} s")
        for key, force in forces.items()
    }


def listed_keys(keys: Iterable[str], argument: str) -> list[str]:
    """Return the keys that a user gave as this `argument`, which may be a single one, in a list."""
    is_many = isinstance(keys, Iterable) and not isinstance(keys, str)
    listed: list[Any] = list(keys) if is_many else [keys]
    if not all(isinstance(key, str) for key in listed):
        raise wrong_type(keys, argument, "a list of keys, as in run.outputs")
    return listed


def _whole_outputs(mechanism: Mechanism, solver: Solver, keys: Iterable[str]) -> frozenset[str]:
    """Return the keys of the outputs that are named, or that have a component that is."""
    listed = listed_keys(keys, "outputs")
    catalogue = _catalogue(mechanism, solver)
    try:
        return frozenset(find_output(key, catalogue)[0] for key in listed)
    except InputError as error:
        raise InputError(error.problem, "outputs") from None


def _simulate_padded(mechanism: Mechanism, times: ArrayLike, *rest: Any) -> Run:
    """Simulate at one of a few numbers of samples, so that another seldom needs compiling."""
    times = np.asarray(times)
    count = len(times)
    run = _simulate(mechanism, np.pad(times, (0, padded_count(count) - count), "edge"), *rest)
    # Slicing in JAX would compile for each count.
    series = jax.tree.map(lambda rows: np.asarray(rows)[:count], (run.sensors, run.outputs))
    device = run.times.device if run.times.committed else None
    instants, (sensors, outputs) = jax.device_put((times, series), device)
    return Run(instants, sensors, outputs, run.status, run._catalogue)


@partial(jax.jit, static_argnames=("keys", "hidden"))
def _simulate(
    mechanism: Mechanism,
    times: Array,
    start: Real,
    solver: Solver,
    keys: frozenset[str] | None,
    hidden: frozenset[int],
) -> Run:
    """Solve, and read the sensors and the outputs with these `keys`, or all of them for None.

    `hidden` only tells one trace from another: see `hidden_tracers`.
    """
    catalogue = _catalogue(mechanism, solver)
    wanted = tuple(key for key in catalogue if keys is None or key in keys)
    hidden_ids = tuple(sorted(hidden))
    signals, outputs, summary = _read(mechanism, times, start, solver, Static((wanted, hidden_ids)))
    output_keys = [_TABLE] if len(wanted) > _MANY_OUTPUTS else wanted
    return Run(
        times,
        OrderedDict(zip(mechanism.sensors, signals, strict=True)),
        OrderedDict(zip(output_keys, outputs, strict=True)),
        status_from(mechanism, *summary),
        tuple(catalogue.items()),
    )


@Program
def _read(
    mechanism: Mechanism,
    times: Array,
    start: Real,
    solver: Solver,
    request: Static[tuple[tuple[str, ...], tuple[int, ...]]],
) -> tuple[tuple[Array, ...], ...]:
    """Return the sensors' signals, the requested outputs, and the numbers of the status."""
    wanted, _ = request.value
    sampled = sample(mechanism, times, times, start, np.inf, solver)
    forces = _impulses(_catalogue(mechanism, solver)) if solver.is_rigid else {}
    # An impulse is read as its force, and then multiplied by the time since the sample before.
    sources = [forces.get(key, key) for key in wanted]
    is_table = len(wanted) > _MANY_OUTPUTS

    def read(system: System, time: Real, state: State) -> list[Array]:
        if is_table:
            return [system.output_row(time, state, sources)]
        values = system.outputs(time, state, sources)
        return [values[source] for source in sources]

    outputs = read_along(System(mechanism, rigid=solver.is_rigid), read, times, sampled.states)
    if forces.keys() & wanted:
        # The rigid solver's forces are means since the sample before.
        intervals = jnp.diff(times, prepend=start)
        if is_table:
            catalogue = _catalogue(mechanism, solver)
            sizes = [math.prod(catalogue[key].shape) for key in wanted]
            marks = np.repeat([key in forces for key in wanted], sizes)[None, :]
            outputs = [outputs[0] * jnp.where(marks, intervals[:, None], 1.0)]
        else:
            outputs = [
                jnp.einsum("t...,t->t...", values, intervals) if key in forces else values
                for key, values in zip(wanted, outputs, strict=True)
            ]
    return tuple(sampled.sensors.values()), tuple(outputs), tuple(jax.tree.leaves(sampled.status))


@partial(jax.jit, static_argnames="shape")
def _columns(table: Array, first: int, shape: tuple[int, ...]) -> Array:
    return jax.lax.dynamic_slice_in_dim(table, first, math.prod(shape), 1).reshape(-1, *shape)
