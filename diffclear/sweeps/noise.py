"""Sensors' noise in a sweep."""

import itertools
from collections.abc import Iterable, Mapping

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .._errors import InputError
from .._jax.devices import find_device
from ..simulation.noise import Seed, SensorNoise, noise_key, sensor_noise, with_noise
from .design import Design
from .job import Job


class SweepNoise:
    """Adds noise to finished runs, on the CPU of the machine that keeps the results.

    A run's noise comes from the `seed` and its place in the `design` alone. So it does not matter
    where the run was computed, when, or beside which others.
    """

    def __init__(self, seed: int, design: Design, job: Job) -> None:
        self.seed = Seed().convert(seed)
        self._design = design
        if not job.trajectories:
            raise InputError("has no effect without trajectories, since summaries have no noise.")
        self._names = list(job.mechanism.sensors)
        self._columns: dict[tuple[str, str], int] = {}
        """Where a row of the design has each noise or resolution that is swept."""
        for name, field in itertools.product(self._names, SensorNoise._fields):
            key = f"sensors.{name}.{field}"
            if key in design.keys:
                self._columns[name, field] = design.keys.index(key)
        # A stand-in value makes a sensor count as noisy. `_sensors_at` puts in each run's own.
        swept = {design.keys[column]: 1.0 for column in self._columns.values()}
        self._sensors = sensor_noise(job.mechanism.with_values(swept))

    def add(
        self, runs: np.ndarray, values: Mapping[str, np.ndarray], measures: Iterable[str]
    ) -> dict[str, np.ndarray]:
        """Add noise to the `values` of these `runs`. The first `measures` are the sensors'."""
        variables = dict(zip(self._names, measures, strict=False))
        signals = {name: np.array(values[variables[name]]) for name in self._sensors}
        with jax.default_device(find_device("cpu")):
            key = noise_key(self.seed)
            for index, (run, row) in enumerate(zip(runs, self._design.rows(runs), strict=True)):
                clean = {name: signal[index] for name, signal in signals.items()}
                for name, noisy in _with_noise(clean, self._sensors_at(row), key, run).items():
                    signals[name][index] = noisy
        return {**values, **{variables[name]: signal for name, signal in signals.items()}}

    def _sensors_at(self, row: np.ndarray) -> dict[str, SensorNoise]:
        sensors = dict(self._sensors)
        for (name, field), column in self._columns.items():
            sensors[name] = sensors[name]._replace(**{field: row[column]})
        return sensors


@jax.jit
def _with_noise(
    signals: Mapping[str, np.ndarray],
    sensors: Mapping[str, SensorNoise],
    key: PRNGKeyArray,
    run: np.integer,
) -> dict[str, Array]:
    return with_noise(signals, sensors, jax.random.fold_in(key, run))
