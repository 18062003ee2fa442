"""The record that a planned experiment would give, with defaults for its times and its noise."""

import dataclasses

import numpy as np

from .._errors import ComputationError, InputError
from ..identification.study import Study
from ..mechanism.cycle import cycle_of
from ..recordings.recording import Recording
from ..simulation.run import Run, simulate

NOISE_SHARE = 0.01
"""A sensor whose noise is not stated has this share of its signal's standard deviation."""

_CYCLES = 3
_RATE_OVER_CUTOFF = 4
_SAMPLES = (600, 20_000)
"""The fewest and the most samples in a record whose times are not stated."""


def planned_times(study: Study) -> np.ndarray:
    """Return the times (s) of the samples: those of the inputs, the study's, or a few cycles."""
    driving = _driving(study)
    if driving is not None:
        return driving.as_recorded.times
    if study.times is not None:
        return study.times
    cycle = cycle_of(study.mechanism)
    if cycle is None:
        raise InputError("is missing. A plan needs the duration and rate to record at.", "simulate")
    duration = _CYCLES * cycle
    cutoffs = [float(sensor.lowpass or np.inf) for sensor in study.mechanism.sensors.values()]
    count = np.clip(_RATE_OVER_CUTOFF * max(cutoffs, default=0.0) * duration, *_SAMPLES)
    return np.linspace(0.0, duration, round(count) + 1)


def rehearsed(study: Study) -> Study:
    """Return the study with a simulated record that has no noise, and a `noise` for each sensor."""
    times = planned_times(study)
    driving = _driving(study)
    run = checked(simulate(study.mechanism, times, study.solver, start=float(times[0]), outputs=()))
    recording = Recording(times, run.sensors, inputs=driving.as_recorded.inputs if driving else {})
    if driving and driving.band:
        recording = recording.below(float(driving.band.bandwidth))
    noise = {
        f"sensors.{name}.noise": _default_noise(name, np.asarray(run.sensors[name]))
        for name, sensor in study.mechanism.sensors.items()
        if sensor.noise is None
    }
    mechanism = study.mechanism.with_values(noise) if noise else study.mechanism
    return dataclasses.replace(study, mechanism=mechanism, recordings=recording, validation=())


def checked(run: Run) -> Run:
    if not run.status.ok:
        raise ComputationError(run.status.message)
    return run


def _driving(study: Study) -> Recording | None:
    """Return the recording whose inputs the mechanism follows, if it has any."""
    is_driven = study.mechanism.measured_inputs() and study.recordings
    return study.recordings[0] if is_driven else None


def _default_noise(sensor: str, signal: np.ndarray) -> float:
    spread = np.std(signal)
    if spread <= 1e-9 * np.abs(signal).max():
        problem = "is missing, and this sensor's signal is constant, so it has no default. Give it."
        raise InputError(problem, f"sensors.{sensor}.noise")
    return float(f"{NOISE_SHARE * spread:.2g}")
