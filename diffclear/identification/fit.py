"""`fit`: find the optimum, and judge it."""

import dataclasses

import jax
import numpy as np
import optax

from .._errors import InputError
from .._progress import progress_bar
from ..simulation.devices import find_device
from . import diagnosis, judge
from .curves import curves
from .descent import Descent
from .problem import Problem
from .profile import profile
from .result import FitResult
from .single import fit_in_one_run
from .study import Study
from .uncertainty import uncertainty
from .validation import validate
from .windows.shooting import fit_in_windows


def fit(
    study: Study,
    optimizer: optax.GradientTransformation | None = None,
    seed: int = 0,
    *,
    finish: bool = True,
    profiles: bool = False,
    device: str = "cpu",
    progress: bool = True,
) -> FitResult:
    """Find the study's parameters from its recordings. It needs bounds, but no good guess.

    - `optimizer`: any optax optimiser. It is given preconditioned gradients and its steps are
      rescaled to fit, so its rate hardly matters. The default, `optax.sgd(1.0)`, is the fastest.
    - `seed`: the same seed gives the same result.
    - `finish`: end with least squares. Without it, the result is the optimiser's own.
      Windows are always pooled by least squares.
    - `profiles`: also trace each parameter's profile likelihood, which takes several refits.
    - `device`: "cpu" or "gpu". A fit takes its runs a few at a time, so the CPU is far faster.
    - `progress`: show a bar on the terminal, if there is one.

    Raises `ComputationError` if no trial point can be simulated.
    """
    if not isinstance(study, Study):
        raise InputError(f"expected a Study, as diffclear.load returns, not {type(study)}.")
    with jax.default_device(find_device(device)), progress_bar(progress) as report:
        problem, rng = Problem(study), np.random.default_rng(seed)
        descent = Descent(optax.sgd(1.0) if optimizer is None else optimizer)
        if study.initial_state == "unknown":
            optimum = fit_in_windows(problem, descent, rng, report)
        else:
            optimum = fit_in_one_run(problem, descent, rng, report, finish)
        spread = uncertainty(optimum.fitted, optimum.tighter, optimum.weights, optimum.unknowns)
        estimates = judge.estimates(problem, optimum.point, spread)
        sensors = judge.sensor_fits(problem, optimum.fitted)
        warnings = list(judge.warnings(problem, optimum, spread))

        traced = {}
        for index, name in problem.reported.items() if profiles else ():
            report(f"profiling {name}", 0.9)
            if found := profile(optimum, spread, problem.unknowns.scaling, index):
                traced[name] = found

        first = [problem.reported.get(index) for index in problem.unknowns.used_by[0]]
        values = {problem.unknowns.keys[name]: estimates[name].value for name in first if name}
        fitted = dataclasses.replace(
            study,
            mechanism=study.mechanism.with_values(values),
            solver=dataclasses.replace(study.solver, tolerance=optimum.tolerance),
        )
        validation, held_out = {}, {}
        for recording in study.validation:
            report(f"validating on {recording.name}", 0.95)
            found = validate(fitted, recording, descent, rng)
            validation[recording.name], held_out[recording.name] = found
            warnings += diagnosis.about_validation(
                recording.name, validation[recording.name], sensors
            )

    return FitResult(
        parameters=estimates,
        sensors=sensors,
        warnings=tuple(warnings),
        correlations=judge.correlations(problem, spread),
        profiles=traced,
        validation=validation,
        windows=optimum.windows,
        mechanism=fitted.mechanism,
        solver=fitted.solver,
        horizon=optimum.horizon,
        seed=seed,
        curves=curves(problem, optimum.point, optimum.followed),
        held_out=held_out,
        history=tuple(problem.history),
    )
