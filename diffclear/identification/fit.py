"""`fit`: scan, descend, finish, and judge the result."""

import dataclasses
from collections.abc import Callable

import numpy as np
import optax

from .. import _keys
from .._errors import ComputationError, InputError
from ..simulation.batch import in_parallel
from . import diagnosis
from .descent import Descent
from .finish import at_two_tolerances, converged_tolerance, gradient_errors, polish
from .problem import Problem
from .progress import progress_bar
from .recording import noise_level
from .result import Estimate, FitResult, SensorFit
from .scan import sobol_points
from .search import Search, Stage
from .study import Study
from .uncertainty import Z95, Uncertainty, uncertainty


def fit(
    study: Study,
    optimizer: optax.GradientTransformation | None = None,
    seed: int = 0,
    *,
    finish: bool = True,
    progress: bool = True,
) -> FitResult:
    """Find the study's parameters from its recordings. It needs bounds, but no good guess.

    - `optimizer`: any optax optimiser. It is given preconditioned gradients and its steps are
      rescaled to fit, so its rate hardly matters. The default, `optax.sgd(1.0)`, is the fastest.
    - `seed`: the same seed gives the same result.
    - `finish`: end with least squares. Without it, the result is the optimiser's own.
    - `progress`: show a bar on the terminal, if there is one.

    Raises `ComputationError` if no trial point can be simulated.
    """
    if not isinstance(study, Study):
        raise InputError(f"expected a Study, as diffclear.load returns, not {type(study)}.")
    problem, rng = Problem(study), np.random.default_rng(seed)
    descent = Descent(optax.sgd(1.0) if optimizer is None else optimizer)
    with progress_bar(progress) as report:
        stage = Search(problem, descent, rng, _share(report, 0.85)).run()
        report("finishing", 0.85)
        tolerance = converged_tolerance(problem, stage)
        landscape = problem.landscape(stage.horizon, tolerance)
        if finish:
            point = polish(problem, landscape, stage.point)
        else:
            point = descent.run(landscape, stage.point, 60, 0.003).point
        report("estimating the intervals", 0.95)
        return _judge(problem, stage._replace(tolerance=tolerance), point, rng, seed)


def _share(report: Callable[[str, float], None], share: float) -> Callable[[str, float], None]:
    return lambda text, done: report(text, share * done)


def _judge(
    problem: Problem, stage: Stage, point: np.ndarray, rng: np.random.Generator, seed: int
) -> FitResult:
    study, names = problem.study, problem.unknowns.names
    fitted, tighter = at_two_tolerances(problem, stage.horizon, stage.tolerance, point)
    if not all(np.isfinite(array).all() for linear in fitted for array in linear):
        status = problem.landscape(stage.horizon, stage.tolerance).status(point)
        raise ComputationError(f"the best point fails at the final tolerance: {status.message}")
    spread = uncertainty(fitted, tighter, problem.size)
    warnings = [
        *diagnosis.about_parameters(names, point, spread),
        *diagnosis.about_rivals(problem.unknowns, stage.candidates, spread),
        *diagnosis.about_gradients(names, gradient_errors(fitted, tighter)),
        *diagnosis.about_horizon(stage.horizon, problem.duration),
    ]

    sensors, sizes, units = {}, [], study.mechanism.sensor_units()
    sways = _sways(problem, stage.horizon, point, rng)
    for (name, scale), linear, sway in zip(problem.noise.items(), fitted, sways, strict=True):
        if len(linear.residuals) == 0:
            continue
        errors = linear.residuals * scale
        found = SensorFit(float(np.sqrt(np.mean(errors**2))), noise_level(errors), units[name])
        sensors[name] = found
        sizes.append(np.nanstd(np.hstack([r.signals.get(name, []) for r in study.recordings])))
        warnings += diagnosis.about_sensor(name, found, len(errors), sizes[-1], sway * scale)
    warnings += diagnosis.about_signals(list(sensors.values()), sizes)

    estimates = _estimates(problem, point, spread)
    first = {
        problem.unknowns.keys[names[i]]: estimates[names[i]].value
        for i in problem.unknowns.used_by[0]
    }
    return FitResult(
        parameters=estimates,
        sensors=sensors,
        warnings=tuple(warnings),
        mechanism=study.mechanism.with_values(first),
        solver=dataclasses.replace(study.solver, tolerance=stage.tolerance),
        horizon=stage.horizon,
        seed=seed,
    )


def _sways(
    problem: Problem, horizon: float, point: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How far each sensor typically moves, in units of its noise, when the unknowns are wrong."""
    landscape, counted = problem.landscape(horizon), problem.counted(horizon)
    runs = in_parallel(landscape.residuals, [point, *sobol_points(8, problem.size, rng)])
    squares = ((np.array(runs[1:]) - runs[0]) ** 2).sum(axis=1) / np.maximum(counted.sum(axis=0), 1)
    return np.sqrt(np.median(np.nan_to_num(squares, nan=np.inf), axis=0))


def _estimates(problem: Problem, point: np.ndarray, spread: Uncertainty) -> dict[str, Estimate]:
    scaling = problem.unknowns.scaling
    values, margins = scaling.values(point), Z95 * spread.deviations * scaling.slopes(point)
    lows = np.maximum(values - margins, scaling.lower)
    highs = np.minimum(values + margins, scaling.upper)
    return {
        name: Estimate(
            float(values[index]),
            _keys.entry(problem.study.mechanism, key).unit,
            (float(lows[index]), float(highs[index])) if spread.determined[index] else None,
        )
        for index, (name, key) in enumerate(problem.unknowns.keys.items())
    }
