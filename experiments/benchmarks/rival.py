"""Each program's fastest settings that keep the eccentricity within a bound."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline

import diffclear
from experiments.rigs import exudyn_models as theirs

from . import common


class Case(NamedTuple):
    name: str
    joint: str
    clearances: tuple
    duration: float
    ours: Callable
    theirs: Callable
    eccentricity: Callable
    """From Exudyn's coordinates, in the axes of the bearing."""
    converged: tuple
    grid: tuple
    """Exudyn's tolerances, largest steps and gap tolerances to choose from."""

    @property
    def times(self):
        return np.linspace(0, self.duration, 2001)


def _wrist_pin(coordinates):
    crank, rod, slider = coordinates[:, 0], coordinates[:, :2].sum(axis=1), coordinates[:, 2]
    offset = (0.17 + slider - 0.05 * np.exp(1j * crank)) * np.exp(-1j * rod) - 0.12
    return np.stack([offset.real, offset.imag], axis=1)


MANIPULATOR = Case(
    "manipulator",
    "elbow",
    (0.05e-3, 0.1e-3, 0.2e-3),
    2.0,
    common.manipulator,
    theirs.manipulator,
    lambda coordinates: coordinates[:, 4:6],
    (1e-13, 1e-5, 1e-12),
    ((1e-7, 1e-8, 1e-10, 1e-11, 1e-12), (2e-4, 1e-3, 2e-3), (1e-7, 1e-8, 1e-9)),
)
SLIDER_CRANK = Case(
    "slider-crank",
    "wrist_pin",
    (0.5e-3,),
    0.024,
    common.slider_crank,
    theirs.slider_crank,
    _wrist_pin,
    (1e-12, 1e-7, 1e-13),
    ((1e-7, 1e-8, 1e-9, 1e-10), (5e-6, 2e-5, 1e-4), (1e-9, 1e-11)),
)


def exudyn_run(case, model, settings, samples=2000, **options):
    named = dict(zip(("tolerance", "max_step", "gap_tolerance"), settings, strict=True))
    return theirs.solve(model, **named, period=case.duration / samples, **options)


@functools.cache
def _reference(case, clearance):
    times, places, _ = exudyn_run(case, case.theirs(clearance), case.converged, 200_000)
    eccentricity = case.eccentricity(places)
    return CubicHermiteSpline(times, eccentricity, np.gradient(eccentricity, times, axis=0))


def error(case, clearance, times, eccentricity):
    distance = np.linalg.norm(eccentricity - _reference(case, clearance)(times), axis=1)
    return distance.max() / clearance


def exudyn_error(case, clearance, settings):
    times, places, _ = exudyn_run(case, case.theirs(clearance), settings)
    return error(case, clearance, times, case.eccentricity(places))


def our_error(case, clearance, solver):
    run = diffclear.simulate(case.ours(clearance), case.times, solver)
    return error(case, clearance, case.times, run[f"joints.{case.joint}.eccentricity"])


@functools.cache
def _surveyed(case):
    """The time and the worst error of each of Exudyn's settings."""
    found = []
    for settings in itertools.product(*case.grid):
        errors = []

        def run(settings=settings, errors=errors):
            errors.extend(exudyn_error(case, size, settings) for size in case.clearances)

        for size in case.clearances:
            _reference(case, size)
        try:
            found.append((common.seconds(run), max(errors), settings))
        except theirs.exudyn.SolverError:
            continue
    return sorted(found)


@functools.cache
def fastest(case, bound):
    """Exudyn's settings, and our solver.

    Exudyn may have any lucky setting. Ours must hold at every tighter tolerance too.
    """
    close = [settings for _, worst, settings in _surveyed(case) if worst < bound][:4]
    model = case.theirs(case.clearances[-1])
    runs = [functools.partial(exudyn_run, case, model, settings) for settings in close]
    solvers = [
        solver for method in ("tsit5", "dopri8") if (solver := _loosest(case, bound, method))
    ]
    mechanism = case.ours(case.clearances[-1])
    ours = [functools.partial(diffclear.simulate, mechanism, case.times, s) for s in solvers]
    return close[np.argmin(common.best_of(3, *runs))], solvers[np.argmin(common.best_of(9, *ours))]


def _loosest(case, bound, method):
    chosen = None
    for tolerance in (1e-11, 3e-11, 1e-10, 3e-10, 1e-9, 3e-9, 1e-8, 3e-8, 1e-7, 3e-7, 1e-6):
        solver = diffclear.Solver(tolerance=tolerance, method=method)
        if max(our_error(case, size, solver) for size in case.clearances) > bound:
            break
        chosen = solver
    return chosen
