"""The growth of a joint's clearance by Archard's law, as a law to fit to measurements.

Wear depends on the coefficient and the cycles only through their product. So one simulated curve
serves for every coefficient and duty, and a second, from a looser start, for every clearance.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from .._errors import ComputationError, InputError, require_type, suggest
from ..mechanism.joints.wear import RATE_ERROR
from ..mechanism.mechanism import Mechanism
from ..simulation.batch import in_parallel
from ..simulation.solver import Solver
from ..summaries.wear import CycleJumping, WearState, reseated, stages, wearing_joints

_LOOSER = 1.1
"""The second curve starts from this many times the first's clearance."""

_BEYOND = 1.25
"""A curve goes on to this many times the growth that is asked about."""


class Curve(NamedTuple):
    """The growth of one joint's clearance, with the wear coefficient that the model states."""

    joint: str
    stages: list[WearState]

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the cycles and the clearance (m) at each stage."""
        rows = [(stage.cycles, stage.clearances[self.joint]) for stage in self.stages]
        cycles, clearances = np.array(rows).T
        return cycles, clearances

    def at(self, cycles: np.ndarray) -> np.ndarray:
        """Interpolate the clearance (m). Beyond either end, it goes on in a straight line."""
        known, clearances = self.table()
        spline = scipy.interpolate.PchipInterpolator(known, clearances)
        nearest = np.clip(cycles, 0, known[-1])
        slopes = np.diff(clearances) / np.diff(known)
        return spline(nearest) + (cycles - nearest) * np.where(cycles < 0, slopes[0], slopes[-1])

    def error(self) -> float:
        """Return the mean rate's relative standard error, from the cycles' scatter and the bins."""
        scatters = [stage.scatter[self.joint] for stage in self.stages]
        return math.hypot(np.linalg.norm(scatters) / len(scatters), RATE_ERROR)


class Wearing(NamedTuple):
    """A joint that wears, and how to simulate that. Each run leaves its state at `start` (s)."""

    mechanism: Mechanism
    joint: str
    jumping: CycleJumping
    solver: Solver
    start: float = 0.0
    report: Callable[[str, float], None] = lambda text, share: None

    def curve(self, clearance: float, cycles: float | None, goal: float | None) -> Curve:
        """Wear it from a `clearance` (m), for so many `cycles` or until it reaches a `goal` (m)."""
        key = f"joints.{self.joint}"
        sizes = {f"{key}.clearance": clearance, f"{key}.journal_radius": None}
        most = cycles or math.inf
        widest = goal or math.inf

        def is_enough(stage: WearState) -> bool:
            return stage.clearances[self.joint] >= widest

        done = []
        mechanism = reseated(self.mechanism, sizes)
        for stage in stages(mechanism, self.jumping, self.solver, self.start, most, is_enough):
            now = stage.clearances[self.joint]
            share = max((now - clearance) / (widest - clearance), stage.cycles / most)
            self.report(f"clearance {1e3 * now:.4g} mm", min(share, 1.0))
            done.append(stage)
        return Curve(self.joint, done)

    def law(self, as_new: float, widest: float) -> "ArchardLaw":
        """Return the law of its growth from about `as_new` (m), as far as `widest` (m)."""
        key = f"joints.{self.joint}.wear"
        values = self.mechanism.values()
        if any(name.startswith(f"{key}.") and "depth" in name for name in values):
            problem = "cannot be given with measurements, which count from new. Remove one of them."
            raise InputError(problem, f"{key}.depth")
        if not values[f"{key}.coefficient"]:
            raise InputError("must be above 0. Any value serves here.", f"{key}.coefficient")
        growth = _BEYOND * max(widest - as_new, float(self.jumping.jump) * as_new)
        first, second = in_parallel(
            lambda initial: self.curve(initial, None, initial + growth), [as_new, _LOOSER * as_new]
        )
        if np.ptp(first.table()[1]) == 0:
            problem = f"joint {self.joint!r} does not rub in the model, so it cannot wear."
            raise ComputationError(problem)
        return ArchardLaw(first, second)


class ArchardLaw(NamedTuple):
    """A `Law` of growth between two curves. Its rise is that of the first curve's mean slope."""

    first: Curve
    second: Curve

    def cycles_for(self, rise: np.ndarray) -> np.ndarray:
        """Return the cycles, at the model's coefficient, that a `rise` (m) stands for."""
        cycles, clearances = self.first.table()
        return rise * cycles[-1] / (clearances[-1] - clearances[0])

    def __call__(self, coefficients: np.ndarray, ages: np.ndarray) -> np.ndarray:
        cycles = self.cycles_for(coefficients[1]) * ages
        tight, loose = (curve.table()[1][0] for curve in (self.first, self.second))
        looseness = (coefficients[0] - tight) / (loose - tight)
        return (1 - looseness) * self.first.at(cycles) + looseness * self.second.at(cycles)


def chosen_joint(mechanism: Mechanism, joint: str | None) -> str:
    """Return the name of the joint to forecast: `joint`, or else the only one that wears."""
    names = list(wearing_joints(mechanism))
    require_type(joint, str | None, "joint", "the name of a joint")
    if joint not in names and (joint is not None or len(names) > 1):
        raise InputError(f"must name a joint that wears. {suggest(joint or '', names)}", "joint")
    return joint or names[0]
