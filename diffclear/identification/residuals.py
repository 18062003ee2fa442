"""What a fitted model leaves unexplained, sensor by sensor."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from ..recordings import bands
from ..recordings.noise import noise_level, rounding_error
from .forward import Trajectory
from .problem import Problem
from .result import SensorFit
from .tiles import Tiling, Weighing, noise_margin

POOR_FIT = 0.2
"""A sensor is missed if its residual has over this share of the amplitude of its best main band."""

_FEWEST = 32
"""The noise of fewer residuals than this cannot be estimated."""

_MAIN = 0.1
"""A main band has at least this share of the power of the model's strongest."""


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
    finest: float
    """The share of the signal's spread below which no model is trusted."""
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
        """Whether the misfit is more than chance, and more than the `finest` of the signal."""
        count = len(self.values)
        if not count:
            return False
        return (
            self.mean_square > self.noise**2 * noise_margin(count)
            and self.excess > self.finest * self.size
        )

    @property
    def is_missed(self) -> bool:
        """Whether the model gets none of its own main motions right.

        A motion that the model lacks does not count against it, and nor do impacts out of step.
        """
        if not self.exceeds_noise:
            return False
        model = self.measured + self.values
        powers = np.array([np.sum(band**2) for band in bands.split(model - self.measured.mean())])
        errors = np.array([np.sum(band**2 - self.noise**2) for band in bands.split(self.values)])
        # Impacts may hold most of the power, so the bands are compared sample for sample.
        densities = powers / [len(band) for band in bands.split(model)]
        is_main = densities >= _MAIN * densities.max()
        return not np.any(is_main & (errors < POOR_FIT**2 * powers))

    def believed_bands(self) -> list[bool]:
        """Say for each octave band, from the lowest up, whether the model explains it."""
        noise = max(self.noise, self.finest * self.size) or 1.0
        return bands.believed(self.measured / noise, self.values / noise)


def weighing_of(
    problem: Problem,
    tiling: Tiling,
    sensors: Sequence[int],
    residuals: Sequence[np.ndarray],
    measured: Sequence[np.ndarray],
) -> Weighing:
    """Weigh the tiles of some signals by their residuals. Each is of one of the `sensors`."""
    noise = np.ones(len(problem.noise))
    is_exact = problem.study.is_exact
    for index, name in enumerate(problem.noise):
        is_own = np.equal(sensors, index)
        values = np.concatenate([[], *compress(residuals, is_own)])
        if len(values) <= _FEWEST or not np.isfinite(values).all():
            continue
        signal = np.concatenate(list(compress(measured, is_own)))
        # The times matter only to a spectrum, so the values stand in for them.
        sensor = _residuals(problem, name, values, values, signal)
        if sensor.exceeds_noise:  # The record has the last word on whether the model is exact.
            is_exact = False
        noise[index] = sensor.stated_noise or _noise_in_residuals(sensor)
    coefficients = tiling.coefficients(residuals)
    return Weighing.of(tiling, coefficients, noise, is_exact=is_exact, copies=problem.copies)


def _noise_in_residuals(sensor: Residuals) -> float:
    """Return a sensor's noise as its residuals show it, in units of what its signal suggested.

    The signal's own estimate is too high where the motion is sampled coarsely.
    """
    level = min(sensor.noise, 1.0)
    if sensor.mean_square < noise_margin(len(sensor.values)) * level**2:  # All of it is noise.
        level = sensor.mean_square**0.5
    floor = min(sensor.finest * sensor.size, 1.0)
    # A signal that has not yet moved has no level, and keeps the whole record's.
    return max(level, floor) or 1.0


def _residuals(
    problem: Problem, name: str, times: np.ndarray, values: np.ndarray, measured: np.ndarray
) -> Residuals:
    band = problem.study.recordings[0].band
    stated = None if problem.study.mechanism.sensors[name].noise is None else 1.0
    correlations = (1.0,) if band is None else band.correlations()
    return Residuals(
        name, times, values, measured, problem.noise[name], stated, problem.finest, correlations
    )


def by_sensor(problem: Problem, trajectories: Sequence[Trajectory]) -> list[Residuals]:
    """Gather the residuals of each sensor, from a trajectory for each recording."""
    forwards = problem.forwards
    residuals = np.concatenate([trajectory.residuals for trajectory in trajectories])
    measured = np.concatenate([forward.measured / forward.noise for forward in forwards])
    followed = np.concatenate([forward.present for forward in forwards]) & np.isfinite(residuals)
    times = np.cumsum(np.concatenate([np.diff(f.times, prepend=f.times[0]) for f in forwards]))
    return [
        _residuals(problem, name, times[rows], residuals[rows, column], measured[rows, column])
        for column, (name, rows) in enumerate(zip(problem.noise, followed.T, strict=True))
    ]


def sensor_fits(problem: Problem, trajectories: Sequence[Trajectory]) -> dict[str, SensorFit]:
    """Return the RMS residual and the noise, in SI units, of each sensor that was followed."""
    units = problem.study.mechanism.sensor_units()
    return {
        s.name: SensorFit(s.mean_square**0.5 * s.scale, s.noise * s.scale, units[s.name])
        for s in by_sensor(problem, trajectories)
        if len(s.values)
    }
