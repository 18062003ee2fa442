"""The first few runs of a fit, which set the budget of steps for all the others."""

import copy
import dataclasses

import numpy as np

from .._fields import ensured
from ..dynamics.outline import outline
from ..simulation.batch import in_parallel
from ..simulation.equations import is_stiff
from .forward import ForwardModel, Trajectory, Window
from .parameters import PriorRows, sobol_points
from .problem import Problem
from .rig.rig import sized_loads

_RUNS = 6
_FIRST_BUDGET = 20_000
"""The steps that each pilot run is first allowed. That grows until half of them succeed."""

_MARGIN = 4
"""A later run may take this many times the steps of one of the longer pilot runs."""

_STIFF_COST = 3.0
"""The cost of a step of the stiff method, in explicit steps."""


def piloted(
    problem: Problem, prior: PriorRows, tolerance: float, rng: np.random.Generator
) -> tuple[Problem, float]:
    """Give the problem's runs a budget of steps, and its unknown loads their sizes.

    Returns:
        That problem, and the work of a typical run along its recordings, as steps times states.
    """
    nominal = problem.starting_point(prior)
    points = np.where(problem.searched, sobol_points(_RUNS, prior, rng), nominal)
    points[0] = nominal
    system = outline(problem.mechanism)
    step_cost = system.layout.size * (_STIFF_COST if is_stiff(system, problem.study.solver) else 1)

    budgeted = copy.copy(problem)
    budgeted.forwards = []
    cost = 0.0
    states = []
    for forward in problem.forwards:
        forward = forward.at_tolerance(tolerance)
        runs = _successful_runs(forward, points[:, forward.used])
        steps = [run.steps for run in runs] or [_FIRST_BUDGET]
        budget = _MARGIN * float(np.quantile(steps, 0.7)) + 1000.0
        budgeted.forwards.append(dataclasses.replace(forward, step_budget=budget))
        of_steps = float(np.mean(np.minimum(steps, budget))) * step_cost
        of_samples = len(forward) * system.layout.size / 4
        cost += of_steps + of_samples
        states += [run.states for run in runs[:1]]

    rig = problem.rig
    if not states or rig.disturbances is None or rig.are_loads_sized:
        return budgeted, cost
    loads = sized_loads(rig.disturbances.loads, problem.mechanism, np.vstack(states))
    budgeted.rig = rig._replace(disturbances=rig.disturbances._replace(loads=loads))
    changes = [
        {"disturbances": ensured(forward.model.disturbances)._replace(loads=loads)}
        for forward in problem.forwards
    ]
    return budgeted.with_models(changes), cost


def _successful_runs(forward: ForwardModel, points: np.ndarray) -> list[Trajectory]:
    """Run the whole recording at each point, with as small a budget as lets half of them finish."""
    budget = _FIRST_BUDGET + 4.0 * len(forward)
    while True:
        limited = dataclasses.replace(forward, step_budget=budget)
        windows = [Window(0, len(forward), point) for point in points]
        runs = [limited.run(windows[0]), *in_parallel(limited.run, windows[1:])]
        finished = [run for run in runs if np.isfinite(run.residuals).all()]
        were_cut = sum(run.steps >= budget for run in runs)
        if were_cut <= len(finished):
            return finished
        budget *= 8
