"""What a fitted model leaves unexplained, sensor by sensor."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from . import bands
from .forward import Trajectory
from .noise import noise_level, rounding_error
from .problem import Problem
from .result import SensorFit

POOR_FIT = 0.15
"""The share of a signal, or of what the bounds can change in it, that a misfit may reach."""


@dataclasses.dataclass(frozen=True, eq=False)
class Residuals:
    """One sensor's residuals wherever the model followed, with the recordings end to end.

    `values`, `measured` and `stated_noise` are in units of `scale`, which is in SI units.
    """

    name: str
    times: np.ndarray
    values: np.ndarray
    measured: np.ndarray
    scale: float
    stated_noise: float | None
    correlations: Sequence[float] = (1.0,)
    """Those of the noise in samples that are 0, 1, 2... steps apart, as any filter leaves it."""

    @cached_property
    def mean_square(self) -> float:
        return float(np.sum(self.values**2) / max(len(self.values), 1))

    @cached_property
    def noise(self) -> float:
        """The standard deviation of the white noise in the residuals, where no impacts hide it."""
        if self.stated_noise:
            return self.stated_noise
        return max(noise_level(self.values, self.correlations), rounding_error(self.measured))

    @property
    def size(self) -> float:
        """The standard deviation of the measurements."""
        return float(np.std(self.measured))

    @property
    def excess(self) -> float:
        """The root mean square of the part that is not noise."""
        return float(np.sqrt(max(self.mean_square - self.noise**2, 0.0)))

    @property
    def exceeds_noise(self) -> bool:
        """Whether the misfit is more than chance, and more than a thousandth of the signal."""
        count = len(self.values)
        if not count:
            return False
        return (
            self.mean_square > self.noise**2 * noise_margin(count)
            and self.excess > 1e-3 * self.size
        )

    @property
    def fitted_excess(self) -> float:
        """The `excess` within the `fitted_bands`."""
        left_out = self.values - bands.restricted(self.values, self.fitted_bands())
        return float(np.sqrt(max(self.excess**2 - np.mean(left_out**2), 0.0)))

    def fitted_bands(self) -> list[bool]:
        """Return which bands to fit. A single True stands for all of them.

        They are the believed bands if the others hold a large motion that the model lacks. A motion
        that the model has, and gets wrong, is a poor fit and must stay in view.
        """
        if not (self.exceeds_noise and self.excess > POOR_FIT * self.size):
            return [True]
        kept, model = self.believed_bands(), self.measured + self.values
        lost = model - bands.restricted(model, kept)
        return kept if np.std(lost) < POOR_FIT * np.std(model) else [True]

    def believed_bands(self) -> list[bool]:
        """Say for each octave band, from the lowest up, whether the model explains it."""
        noise = max(self.noise, 1e-3 * self.size) or 1.0
        return bands.believed(self.measured / noise, self.values / noise)


def noise_margin(count: int) -> float:
    """Return how many times its estimated variance the mean square of `count` samples may be.

    Within this factor, the samples may be noise alone.
    """
    return 1.3 + 6 / np.sqrt(max(count, 1))


def by_sensor(problem: Problem, trajectories: Sequence[Trajectory]) -> list[Residuals]:
    """Gather the residuals of each sensor, from a trajectory for each recording."""
    forwards, sensors = problem.forwards, problem.study.mechanism.sensors
    residuals = np.concatenate([trajectory.residuals for trajectory in trajectories])
    measured = np.concatenate([forward.measured / forward.noise for forward in forwards])
    followed = np.concatenate([forward.present for forward in forwards]) & np.isfinite(residuals)
    band = problem.study.recordings[0].band
    times = np.cumsum(np.concatenate([np.diff(f.times, prepend=f.times[0]) for f in forwards]))
    return [
        Residuals(
            name,
            times[rows],
            residuals[rows, column],
            measured[rows, column],
            scale,
            None if sensors[name].noise is None else 1.0,
            (1.0,) if band is None else band.correlations(),
        )
        for column, ((name, scale), rows) in enumerate(
            zip(problem.noise.items(), followed.T, strict=True)
        )
    ]


def sensor_fits(problem: Problem, trajectories: Sequence[Trajectory]) -> dict[str, SensorFit]:
    """Return the RMS residual and the noise, in SI units, of each sensor that was followed."""
    units = problem.study.mechanism.sensor_units()
    return {
        s.name: SensorFit(s.mean_square**0.5 * s.scale, s.noise * s.scale, units[s.name])
        for s in by_sensor(problem, trajectories)
        if len(s.values)
    }
