"""From an optimum to estimates, intervals and warnings."""

from collections.abc import Iterator

import numpy as np

from .. import _keys
from . import diagnosis
from .finish import Linear, gradient_errors
from .optimum import Optimum
from .problem import Problem
from .recording import noise_level
from .result import Estimate, FitWarning, SensorFit
from .uncertainty import Z95, Uncertainty


def estimates(problem: Problem, point: np.ndarray, spread: Uncertainty) -> dict[str, Estimate]:
    scaling = problem.unknowns.scaling
    values, margins = scaling.values(point), Z95 * spread.deviations * scaling.slopes(point)
    lows = np.maximum(values - margins, scaling.lower)
    highs = np.minimum(values + margins, scaling.upper)
    return {
        name: Estimate(
            float(values[index]),
            _keys.entry(problem.study.mechanism, problem.unknowns.keys[name]).unit,
            (float(lows[index]), float(highs[index])) if spread.determined[index] else None,
        )
        for index, name in problem.reported.items()
    }


def correlations(problem: Problem, spread: Uncertainty) -> dict[str, dict[str, float]]:
    names, matrix = problem.reported, np.clip(spread.correlations, -1, 1)
    return {a: {b: float(matrix[i, j]) for j, b in names.items()} for i, a in names.items()}


def sensor_fits(problem: Problem, fitted: list[Linear]) -> dict[str, SensorFit]:
    mechanism, fits = problem.study.mechanism, {}
    for (name, unit), linear in zip(mechanism.sensor_units().items(), fitted, strict=True):
        errors = linear.residuals * problem.noise[name]
        if len(errors):
            noise = float(mechanism.sensors[name].noise or noise_level(errors))
            fits[name] = SensorFit(float(np.sqrt(np.mean(errors**2))), noise, unit)
    return fits


def warnings(problem: Problem, optimum: Optimum, spread: Uncertainty) -> Iterator[FitWarning]:
    names, reported = problem.unknowns.names, problem.reported.values()
    for warning in (
        *diagnosis.about_parameters(names, optimum.point, spread),
        *diagnosis.about_rivals(problem.unknowns, optimum.candidates, spread),
        *diagnosis.about_gradients(names, gradient_errors(optimum.fitted, optimum.tighter)),
    ):
        if warning.parameter in reported:
            yield warning
    measured = sum(len(linear.residuals) for linear in optimum.fitted)
    yield from diagnosis.about_size(measured, optimum.unknowns)
    yield from diagnosis.about_horizon(optimum.horizon, problem.duration)
    yield from diagnosis.about_windows(optimum.windows)
    fits, sizes = sensor_fits(problem, optimum.fitted), problem.signal_sizes()
    for (name, scale), linear, sway in zip(
        problem.noise.items(), optimum.fitted, optimum.sways, strict=True
    ):
        if name in fits:
            count = len(linear.residuals)
            yield from diagnosis.about_sensor(name, fits[name], count, sizes[name], sway * scale)
    yield from diagnosis.about_signals(list(fits.values()), [sizes[name] for name in fits])
