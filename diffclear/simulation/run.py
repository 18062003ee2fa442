"""`simulate`, and the run that it returns."""

import dataclasses
import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._fields import Real
from ..dynamics.conflicts import warn_of_overruled_values
from ..dynamics.system import State, System
from ..mechanism.mechanism import Mechanism
from ..mechanism.outputs import MATRIX, Output, find_output
from .sampling import read_along, sample
from .solver import Solver
from .status import Status

_MANY_OUTPUTS, _TABLE = 200, ""
"""Each array that a program returns takes time to compile. So beyond this many outputs, it returns
one table under that key, which is split afterwards."""


_DEFAULT_SOLVER = Solver()


class Run(eqx.Module):
    """A mechanism's motion, in SI units, with time along the first axis.

    `run["joints.elbow.eccentricity"]` is an output, `run["bodies.arm.position.x"]` one of its
    components, and `run.outputs` has them all. `run.sensors` has the sensors by name. From the
    time at which a run failed its values are NaN, and `run.status` says why.
    """

    times: Float[Array, " times"]
    sensors: Mapping[str, Float[Array, " times"]]
    outputs: Mapping[str, Array]
    status: Status
    _catalogue: tuple[tuple[str, Output], ...] = eqx.field(static=True, repr=False)

    def __getitem__(self, key: str) -> Array:
        catalogue = dict(self._catalogue)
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
    times: Any,
    solver: Solver | None = None,
    *,
    start: Real = 0.0,
    outputs: Iterable[str] | None = None,
) -> Run:
    """Integrate `mechanism` from its initial state at `start` (s), and report it at `times` (s).

    The run has every sensor, and the `outputs` with these keys: by default all of them, and with
    `()` none. Fewer take less memory and less time to compile.

    It works under `jit`, `vmap`, `grad` and `jacfwd`, and new values never recompile. A solve
    that fails raises nothing: check `run.status.ok`.
    """
    if not isinstance(mechanism, Mechanism):
        raise InputError(f"expected a Mechanism, such as study.mechanism, not {type(mechanism)}.")
    is_numpy = isinstance(times, np.ndarray)  # It goes to the device with the other arguments.
    times = (np if is_numpy else jnp).asarray(times, dtype=float)
    if times.ndim != 1 or len(times) == 0:
        raise InputError(f"must be a list of one or more times, not shape {times.shape}.", "times")
    start = np.float64(start) if isinstance(start, int | float) else start
    keys = None if outputs is None else _whole_outputs(mechanism, outputs)
    warn_of_overruled_values(mechanism, start)
    run = _simulate(mechanism, times, start, solver or _DEFAULT_SOLVER, keys)
    if _TABLE not in run.outputs:
        return run
    split, first = OrderedDict(), 0
    for key, output in run._catalogue:
        if keys is None or key in keys:
            split[key] = _columns(run.outputs[_TABLE], first, output.shape)
            first += math.prod(output.shape)
    return dataclasses.replace(run, outputs=split)


def _whole_outputs(mechanism: Mechanism, keys: Iterable[str]) -> frozenset[str]:
    """The outputs that are named, or that have a component that is."""
    keys = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]
    if not all(isinstance(key, str) for key in keys):
        raise InputError(f"expected a list of keys, as in run.outputs, not {keys!r}.", "outputs")
    catalogue = mechanism.outputs()
    try:
        return frozenset(find_output(key, catalogue)[0] for key in keys)
    except InputError as error:
        raise InputError(error.problem, "outputs") from None


@partial(jax.jit, static_argnames="keys")
def _simulate(
    mechanism: Mechanism, times: Array, start: Real, solver: Solver, keys: frozenset[str] | None
) -> Run:
    sampled, catalogue = sample(mechanism, times, times, start, np.inf, solver), mechanism.outputs()
    wanted = [key for key in catalogue if keys is None or key in keys]

    def read(system: System, time: Real, state: State) -> Mapping[str, Array]:
        if len(wanted) > _MANY_OUTPUTS:
            return {_TABLE: system.output_row(time, state, wanted)}
        return system.outputs(time, state, wanted)

    outputs = read_along(System(mechanism, rigid=solver.is_rigid), read, times, sampled.states)
    return Run(times, sampled.sensors, outputs, sampled.status, tuple(catalogue.items()))


@partial(jax.jit, static_argnames="shape")
def _columns(table: Array, first: int, shape: tuple[int, ...]) -> Array:
    return jax.lax.dynamic_slice_in_dim(table, first, math.prod(shape), 1).reshape(-1, *shape)
