"""How well the fitted values explain recordings that the fit did not see."""

import dataclasses

import numpy as np

from .._errors import ComputationError
from ..recordings.recording import Recording
from .curves import curves
from .estimator import AbstractEstimator, Options, Solution
from .problem import Problem
from .residuals import sensor_fits
from .result import Curves, Validation


def validate(
    solution: Solution, recording: Recording, estimator: AbstractEstimator, options: Options
) -> tuple[Validation, Curves]:
    """Apply a solution to a held-out recording, and return its misfit and its curves.

    Only what belongs to the one recording is fitted afresh: its `per_recording` parameters, its
    run-in or the states of its windows, and passing faults such as a drift.
    """
    fitted = solution.problem
    solver = dataclasses.replace(fitted.study.solver, tolerance=solution.tolerance)
    study = dataclasses.replace(fitted.study, recordings=recording, validation=(), solver=solver)
    problem = Problem(study, fitted.monitor.aside()).on(fitted.rig, fitted.unknowns.weights)
    values = solution.point[fitted.unknowns.used_by[0]]
    pairs = zip(problem.unknowns.used_by[0].tolist(), values.tolist(), strict=True)
    held = {index: value for index, value in pairs if not problem.unknowns.is_separate[index]}
    lost = Validation({}, 0.0), Curves(recording, {}, {})
    try:
        point, trajectories, coverage = estimator.follow(problem, options._replace(held=held))
    except ComputationError:
        return lost
    if coverage == 1 and not np.isfinite(trajectories[0].residuals[-1]).all():
        return lost
    validation = Validation(sensor_fits(problem, trajectories), float(coverage))
    return validation, curves(problem, point, trajectories)[recording.name]
