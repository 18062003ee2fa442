"""A study arranged for fitting: its unknowns, its data, and the noise that weighs them."""

import dataclasses
from collections.abc import Mapping

import jax
import numpy as np

from .. import _keys
from .._errors import InputError, suggest
from .._fields import Real
from .landscape import Landscape, Trial
from .parameters import Unknowns, scaling_of
from .recording import Recording, noise_level
from .study import Study


class Problem:
    def __init__(self, study: Study) -> None:
        study.require_fit()
        self.study = study
        self.unknowns = Unknowns(study.parameters, [r.name for r in study.recordings])
        self.size = len(self.unknowns.names)
        self.noise = {
            name: _noise_scale(name, study.recordings) for name in study.mechanism.sensors
        }
        trials = [self._trial(recording) for recording in study.recordings]
        self.elapsed = np.concatenate([trial.times - trial.start for trial in trials])
        """The time of each row of the residuals, from the start of its recording."""
        self.present = np.concatenate([np.isfinite(trial.measured) for trial in trials])
        self.ages = np.sort(np.repeat(self.elapsed, self.present.sum(axis=1)))
        """The elapsed time of every measured value, in order."""
        self.duration = float(self.ages[-1])
        self._trials = tuple(jax.device_put(trials))

    def _trial(self, recording: Recording) -> Trial:
        # Recordings are padded to one length, so that they share their compiled code.
        spare = (0, max(len(r.times) for r in self.study.recordings) - len(recording.times))
        absent = np.full(len(recording.times), np.nan)
        measured = np.stack([recording.signals.get(name, absent) for name in self.noise], axis=1)
        arrays = (
            np.pad(recording.times, spare, mode="edge"),
            np.float64(recording.origin),
            np.pad(measured, (spare, (0, 0)), constant_values=np.nan),
            np.array(list(self.noise.values())),
        )
        solver = dataclasses.replace(self.study.solver, gradients="forward")
        parameters = self.study.parameters
        scaling = scaling_of(list(parameters.values()))
        return Trial(self.study.mechanism, solver, *arrays, tuple(parameters), scaling)  # type: ignore

    def landscape(self, horizon: Real | None = None, tolerance: float | None = None) -> Landscape:
        horizon = self.duration if horizon is None else horizon
        return Landscape(
            self._trials,
            tuple(np.eye(self.size)[used] for used in self.unknowns.used_by),
            horizon if isinstance(horizon, jax.Array) else np.float64(horizon),
            np.float64(tolerance or self.study.solver.tolerance),
        )

    def counted(self, horizon: float, after: float = -np.inf) -> np.ndarray:
        """Which entries of the residuals are measurements between two elapsed times."""
        return self.present & ((self.elapsed <= horizon) & (self.elapsed > after))[:, None]

    def point(self, values: Mapping[str, Real]) -> np.ndarray:
        """The point for these values; any that are left out are the mechanism's own."""
        for name in values:
            if name not in self.unknowns.names:
                raise InputError(f"is not being fitted. {suggest(name, self.unknowns.names)}", name)
        chosen = []
        for name, key in self.unknowns.keys.items():
            value = values.get(name, _keys.entry(self.study.mechanism, key).value)
            chosen.append(np.mean(self.study.parameters[key].bounds) if value is None else value)
        return self.unknowns.scaling.point(chosen)


def _noise_scale(sensor: str, recordings: tuple[Recording, ...]) -> float:
    """A sensor's noise, with a floor so that a noise-free signal still has a scale."""
    signals = [r.signals[sensor] for r in recordings if sensor in r.signals]
    if not signals:
        problem = "no recording has this signal. Add it, or remove the sensor."
        raise InputError(problem, f"sensors.{sensor}")
    noise = np.sqrt(np.mean([noise_level(signal) ** 2 for signal in signals]))
    pooled = np.concatenate(signals)
    return float(max(noise, 1e-3 * np.nanstd(pooled)) or 1e-3 * np.nanmax(np.abs(pooled)) or 1.0)
