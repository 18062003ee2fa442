"""`simulate`, and the run that it returns."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError
from .._fields import Real
from ..dynamics.conflicts import warn_of_overruled_values
from ..dynamics.system import System
from ..mechanism.mechanism import Mechanism
from ..mechanism.outputs import MATRIX, Output, find_output
from .sampling import read_along, sample
from .solver import Solver
from .status import Status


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
        if index is None:
            return self.outputs[name]
        if catalogue[name].components == MATRIX:
            return self.outputs[name][..., index // 3, index % 3]
        return self.outputs[name][..., index]


def simulate(
    mechanism: Mechanism, times: Any, solver: Solver | None = None, *, start: Real = 0.0
) -> Run:
    """Integrate `mechanism` from its initial state at `start` (s), and report it at `times` (s).

    It works under `jit`, `vmap`, `grad` and `jacfwd`, and new values never recompile. A solve
    that fails raises nothing: check `run.status.ok`.
    """
    if not isinstance(mechanism, Mechanism):
        raise InputError(f"expected a Mechanism, such as study.mechanism, not {type(mechanism)}.")
    times = jnp.asarray(times, dtype=float)
    if times.ndim != 1 or len(times) == 0:
        raise InputError(f"must be a list of one or more times, not shape {times.shape}.", "times")
    start = np.float64(start) if isinstance(start, int | float) else start
    warn_of_overruled_values(mechanism, start)
    return _simulate(mechanism, times, start, solver or Solver())


@jax.jit
def _simulate(mechanism: Mechanism, times: Any, start: Real, solver: Solver) -> Run:
    sampled = sample(mechanism, times, times, start, np.inf, solver)
    system = System(mechanism, rigid=solver.is_rigid)
    outputs = read_along(system.outputs, times, sampled.states, sampled.stand_in)
    catalogue = mechanism.outputs()
    ordered = OrderedDict((key, outputs[key]) for key in catalogue)
    return Run(times, sampled.sensors, ordered, sampled.status, tuple(catalogue.items()))
