"""A study arranged for fitting: its unknowns, its data, and the noise that weighs them."""

import dataclasses
from collections.abc import Mapping

import jax
import numpy as np

from .. import _keys
from .._errors import InputError, suggest
from .._fields import Real
from .landscape import Landscape, Model, Trial
from .parameters import Unknowns, scaling_of
from .recording import Recording, noise_level
from .result import Checkpoint
from .study import Study


class Problem:
    def __init__(self, study: Study) -> None:
        study.require_fit()
        self.study = study
        self.unknowns = Unknowns(study.parameters, [r.name for r in study.recordings])
        self.size = len(self.unknowns.names)
        self.noise = {
            name: _noise_scale(name, sensor.noise, study.recordings)
            for name, sensor in study.mechanism.sensors.items()
        }
        self.reported = {
            index: name
            for index, (name, key) in enumerate(self.unknowns.keys.items())
            if not study.is_only_a_start(key)
        }
        """The names of the coordinates that are estimates, by index."""
        solver = dataclasses.replace(study.solver, gradients="forward")
        layout = tuple(study.parameters), scaling_of(list(study.parameters.values()))
        self.models = [
            jax.device_put(Model(study.mechanism_for(recording), solver, *layout))
            for recording in study.recordings
        ]
        trials = list(map(self._trial, study.recordings, self.models))
        self.elapsed = np.concatenate([trial.times - trial.start for trial in trials])
        """The time of each row of the residuals, from the start of its recording."""
        self.present = np.concatenate([np.isfinite(trial.measured) for trial in trials])
        self.ages = np.sort(np.repeat(self.elapsed, self.present.sum(axis=1)))
        """The elapsed time of every measured value, in order."""
        self.duration = float(self.ages[-1])
        self._trials = tuple(jax.device_put(trials))
        self.history: list[Checkpoint] = []

    def note(self, point: np.ndarray, level: float, share: float) -> None:
        """Add a stage to the history. `level` is a mean square residual, in units of the noise."""
        values = self.unknowns.scaling.values(point)
        named = {name: float(values[index]) for index, name in self.reported.items()}
        self.history.append(Checkpoint(float(np.sqrt(level)), float(share), named))

    def measured(self, recording: Recording) -> np.ndarray:
        absent = np.full(len(recording.times), np.nan)
        return np.stack([recording.signals.get(name, absent) for name in self.noise], axis=1)

    def _trial(self, recording: Recording, model: Model) -> Trial:
        # Recordings are padded to one length, so that they share their compiled code.
        spare = (0, max(len(r.times) for r in self.study.recordings) - len(recording.times))
        return Trial(
            model,
            np.pad(recording.times, spare, mode="edge"),
            np.float64(recording.origin),
            np.pad(self.measured(recording), (spare, (0, 0)), constant_values=np.nan),
            np.array(list(self.noise.values())),
        )

    def weights(self, squares: np.ndarray) -> np.ndarray:
        """For the residuals: by the noise where it is given, and else by their mean `squares`."""
        given = [sensor.noise is not None for sensor in self.study.mechanism.sensors.values()]
        return np.where(given, 1.0, 1 / np.sqrt(np.maximum(squares, 1e-6)))

    def signal_sizes(self) -> dict[str, float]:
        """The standard deviation of each sensor's measurements."""
        measured = np.concatenate([self.measured(r) for r in self.study.recordings])
        return dict(zip(self.noise, np.nanstd(measured, axis=0), strict=True))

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


def _noise_scale(sensor: str, given: Real | None, recordings: tuple[Recording, ...]) -> float:
    """A sensor's noise, with a floor so that a noise-free signal still has a scale."""
    signals = [r.signals[sensor] for r in recordings if sensor in r.signals]
    if not signals:
        problem = "no recording has this signal. Add it, or remove the sensor."
        raise InputError(problem, f"sensors.{sensor}")
    if given is not None:
        return float(given)
    noise = np.sqrt(np.mean([noise_level(signal) ** 2 for signal in signals]))
    pooled = np.concatenate(signals)
    return float(max(noise, 1e-3 * np.nanstd(pooled)) or 1e-3 * np.nanmax(np.abs(pooled)) or 1.0)
