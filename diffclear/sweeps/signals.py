"""The sensors and outputs that a sweep reports, each under one name."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from .._errors import InputError
from .._fields import Real
from ..dynamics.system import State, System
from ..mechanism.algebra import Mat, Vec, norm, stacked
from ..mechanism.mechanism import Mechanism
from ..mechanism.outputs import find_output
from ..simulation.adaptive import Watcher
from ..simulation.sampling import read_along, sample
from ..simulation.solver import Solver
from ..simulation.status import Status

Series = dict[str, Float[Array, " times"]]
"""Signals by name."""


def load_outputs(mechanism: Mechanism) -> list[str]:
    """Return the keys of the forces and accelerations whose peaks matter in any mechanism."""
    keys = [f"{key}.normal_force" for key in mechanism.interfaces()]
    keys += [f"joints.{name}.force" for name, joint in mechanism.joints.items() if joint.holds_body]
    for name in mechanism.bodies:
        keys += [f"bodies.{name}.acceleration", f"bodies.{name}.angular_acceleration"]
    return keys


def motion_outputs(mechanism: Mechanism) -> list[str]:
    """Return the keys of the motions in which a loose mechanism is compared with its ideal."""
    if mechanism.planar:
        names = [
            "position.x",
            "position.y",
            "velocity.x",
            "velocity.y",
            "angle",
            "angular_velocity",
        ]
    else:
        names = ["position", "velocity", "angular_velocity"]
    return [f"bodies.{body}.{name}" for body in mechanism.bodies for name in names]


def coordinate_outputs(mechanism: Mechanism) -> list[str]:
    """Return the keys of the joints' positions and velocities."""
    keys = []
    for name, joint in mechanism.joints.items():
        for motion in joint.motions():
            keys += [
                f"joints.{name}.{motion.kind.position}",
                f"joints.{name}.{motion.kind.velocity}",
            ]
    return keys


class Sampled(NamedTuple):
    """The signals at two lists of times, how their solve ended, and what its watcher has `seen`."""

    at_times: Series
    at_others: Series
    status: Status
    seen: PyTree


class Signals:
    """The mechanism's sensors, and `outputs`, which are `split` into their components.

    With `if_any`, outputs that the mechanism lacks are passed over.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        outputs: Iterable[str],
        *,
        split: bool = True,
        if_any: bool = False,
    ) -> None:
        self._mechanism = mechanism
        self.outputs = {}
        catalogue = mechanism.outputs()
        for key in outputs:
            try:
                name, index = find_output(key, catalogue)
            except InputError as error:
                if if_any:
                    continue
                raise InputError(error.problem, "outputs") from None
            parts = catalogue[name].components if split and index is None else ()
            names = [f"{name}.{part}" for part in parts] or [key]
            self.outputs |= dict.fromkeys(names, catalogue[name].unit)
        self.units: dict[str, str] = mechanism.sensor_units() | self.outputs

    def at(
        self,
        times: Array,
        others: Array,
        start: Real,
        solver: Solver,
        watcher: Watcher | None = None,
    ) -> Sampled:
        """Solve once, and return the signals at `times` and at `others`, in which NaN gives NaN."""
        # The solve takes one list of times, finite and in order. The sorting is undone below.
        merged = jnp.concatenate([times, jnp.nan_to_num(others, nan=times[-1])])
        order = None
        if len(others):
            order = jnp.argsort(merged)
            merged = merged[order]
        run = sample(self._mechanism, merged, merged, start, jnp.inf, solver, None, watcher)
        system = System(self._mechanism, rigid=solver.is_rigid)
        read = partial(System.outputs, keys=self.outputs)
        series = {**run.sensors, **read_along(system, read, merged, run.states)}
        if order is not None:
            series = {name: values[jnp.argsort(order)] for name, values in series.items()}
        at_times = {name: values[: len(times)] for name, values in series.items()}
        # Zero times a NaN is NaN.
        at_others = {name: values[len(times) :] + 0 * others for name, values in series.items()}
        return Sampled(at_times, at_others, run.status, run.seen)

    def magnitudes(self, system: System) -> Callable[[Real, State], Array]:
        """Return a function from a time and a state to each signal's magnitude.

        A contact with several places has that of the largest.
        """

        def read(time: Real, state: State) -> Array:
            now = system.at(time, *system.unpack(state))
            values = [now.reading(name) for name in self._mechanism.sensors]
            values += [now.output(key) for key in self.outputs]
            return stacked([_magnitude(value) for value in values])

        return read


def _magnitude(value: Real | Vec | Mat | Sequence[Real]) -> Real:
    if isinstance(value, Mat):
        raise InputError("a rotation matrix has no peak. Name one of its entries.", "outputs")
    if isinstance(value, Vec):
        return norm(value)
    return jnp.max(jnp.abs(jnp.array(value)))
