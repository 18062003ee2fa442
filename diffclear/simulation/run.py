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
from ..dynamics.outputs import read_outputs
from ..dynamics.system import Instant, System
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensor import MATRIX, Output, find_output
from .compilation import scalar_jit
from .integrate import integrate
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
        return _pick(self.outputs, dict(self._catalogue), key)


def _pick(outputs: Mapping[str, Array], catalogue: Mapping[str, Output], key: str) -> Array:
    name, index = find_output(key, catalogue)
    if index is None:
        return outputs[name]
    if catalogue[name].components == MATRIX:
        return outputs[name][..., index // 3, index % 3]
    return outputs[name][..., index]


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
    return _simulate(mechanism, times, start, np.float64(np.inf), solver or Solver())


def simulate_until(
    mechanism: Mechanism, times: Float[Array, " times"], start: Real, stop: Real, solver: Solver
) -> Run:
    """`simulate`, ending soon after `stop`, which may be traced. The rest of the run is NaN."""
    states, status = integrate(mechanism, times, start, stop, solver)
    system = System(mechanism)
    reached = jnp.all(jnp.isfinite(states), axis=1)
    # Reading a harmless state in the gaps keeps NaN out of the gradients of what was reached.
    states = jnp.where(reached[:, None], states, system.initial_state()[None, :])

    def read(time: Array, state: Array, reached: Array) -> dict[str, Array]:
        outputs = read_outputs(Instant(system, time, state))
        void = jnp.where(reached, 0.0, jnp.nan)  # Adding it is far quicker than selecting.
        return OrderedDict((key, value + void) for key, value in outputs.items())

    outputs = jax.vmap(read)(times, states, reached)
    catalogue = mechanism.outputs()
    sensors = OrderedDict(
        (name, _pick(outputs, catalogue, sensor.measures))
        for name, sensor in mechanism.sensors.items()
    )
    return Run(times, sensors, outputs, status, tuple(catalogue.items()))


_simulate = scalar_jit(simulate_until)
