"""How well the fitted values explain recordings that the fit did not see."""

import dataclasses

import numpy as np

from .._errors import ComputationError
from .curves import curves, in_one_run
from .descent import Descent
from .finish import Linear
from .judge import sensor_fits
from .problem import Problem
from .recording import Recording
from .result import Curves, Validation
from .single import fit_in_one_run
from .study import Study
from .windows.shooting import fit_in_windows


def validate(
    fitted: Study, recording: Recording, descent: Descent, rng: np.random.Generator
) -> tuple[Validation, Curves]:
    """`fitted` has the estimates. Only what belongs to one recording is fitted afresh."""
    study = dataclasses.replace(fitted, recordings=recording, validation=())
    own = {key: p for key, p in study.parameters.items() if p.per_recording}
    coverage, lost = 1.0, (Validation({}, 0.0), Curves(recording, {}, {}))
    try:
        if study.initial_state == "unknown":
            problem = Problem(study)
            point, names = problem.point({}), problem.reported
            held = {index: point[index] for index, name in names.items() if name not in own}
            optimum = fit_in_windows(problem, descent, rng, lambda *_: None, held)
            linear, coverage = optimum.fitted, optimum.windows.coverage if optimum.windows else 1.0
            point, followed = optimum.point, optimum.followed
        elif own:
            problem = Problem(dataclasses.replace(study, parameters=own))
            optimum = fit_in_one_run(problem, descent, rng, lambda *_: None, finish=True)
            linear, coverage = optimum.fitted, optimum.horizon / problem.duration
            point, followed = optimum.point, optimum.followed
        else:
            problem = Problem(study)
            landscape, point = problem.landscape(), problem.point({})
            residuals, followed = landscape.residuals(point), in_one_run(problem, landscape, point)
            if not np.isfinite(residuals).all():
                return lost
            linear = [
                Linear(residuals[rows, i], np.empty(0)) for i, rows in enumerate(problem.present.T)
            ]
    except ComputationError:
        return lost
    found = Validation(sensor_fits(problem, linear), float(coverage))
    return found, curves(problem, point, followed)[recording.name]
