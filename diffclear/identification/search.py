"""The second stage of a fit: descend on ever longer horizons, without losing the motion."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from .._errors import ComputationError
from ..simulation.batch import in_parallel
from .descent import Candidate, Descent
from .finish import TIGHTEST, at_two_tolerances, gradient_errors, tighter
from .landscape import Landscape
from .problem import Problem
from .scan import GROWTH, next_horizon, race, sobol_points

_CANDIDATES = 8
_STEPS = 10
_LEAST_LEVEL = 0.05
"""A misfit this far below the apparent noise is as good as none."""


class Stage(NamedTuple):
    """Where the search stands. The best candidate is first."""

    horizon: float
    tolerance: float
    candidates: list[Candidate]
    level: float
    """The best candidate's mean square residual, in units of the noise."""

    @property
    def point(self) -> np.ndarray:
        return self.candidates[0].point


@dataclasses.dataclass
class Search:
    problem: Problem
    descent: Descent
    rng: np.random.Generator
    report: Callable[[str, float], None]
    rescues: int = 12
    """How many fruitless fresh starts are left before a misfit is put down to the model."""

    def run(self) -> Stage:
        problem = self.problem
        shortest, nominal = problem.landscape(0.0), problem.point({})
        # They share one trace, and then compile at once, each on its own core.
        jax.eval_shape(shortest.loss, nominal)
        in_parallel(lambda function: function(nominal), (shortest.loss, shortest.linearize))
        self.report("scanning", 0.0)
        points, first = race(problem, _CANDIDATES, self.rng)
        stage = self._refine(points, first, float(problem.study.solver.tolerance))
        stage = self._rescue(stage, None)
        while stage.horizon < problem.duration:
            share = problem.counted(stage.horizon).sum() / problem.present.sum()
            problem.note(stage.point, stage.level, share)
            self.report(f"descending on {stage.horizon:.3g} s", stage.horizon / problem.duration)
            longer = self._extend(stage)
            if longer is None:
                break
            stage = longer
        return stage

    def _extend(self, stage: Stage) -> Stage | None:
        """The next stage, or None if the motion is too sensitive to be followed any further."""
        points = np.array([candidate.point for candidate in stage.candidates])
        longer = None
        for growth in (GROWTH, GROWTH**0.3):
            horizon = next_horizon(self.problem, stage.horizon, growth)
            tolerance = self._sufficient_tolerance(stage, horizon)
            if tolerance is not None:
                longer = self._refine(points, horizon, tolerance)
                while self._is_lost(longer, stage) and self._is_misled(longer):
                    longer = self._refine(points, horizon, longer.tolerance / 10)
                if self.rescues == 0 or not self._is_lost(longer, stage):
                    return longer
        return None if longer is None else self._rescue(longer, stage)

    def _sufficient_tolerance(self, stage: Stage, horizon: float) -> float | None:
        """A tolerance at which the solver's error, up to `horizon`, is small against the misfit."""
        fresh = self.problem.counted(horizon, after=stage.horizon)
        tolerance = stage.tolerance
        while True:
            pair = [self.problem.landscape(horizon, tighter(tolerance, by)) for by in (1, 10)]
            loose, tight = in_parallel(lambda landscape: landscape.residuals(stage.point), pair)
            # A failed solve compares as false, and is left for the descent to step round.
            if not np.mean((loose - tight)[fresh] ** 2) > 0.1 * max(stage.level, _LEAST_LEVEL):
                return tolerance
            if tolerance < 2 * TIGHTEST:
                return None
            tolerance /= 10

    def _descend(self, landscape: Landscape, points: np.ndarray) -> list[Candidate]:
        return in_parallel(lambda point: self.descent.run(landscape, point, _STEPS, 0.3), points)

    def _refine(self, points: np.ndarray, horizon: float, tolerance: float) -> Stage:
        landscape = self.problem.landscape(horizon, tolerance)
        return self._stage(landscape, self._descend(landscape, points), points[0])

    def _stage(self, landscape: Landscape, found: list[Candidate], tried: np.ndarray) -> Stage:
        found = sorted(found, key=lambda candidate: candidate.loss)
        if not np.isfinite(found[0].loss):
            status = landscape.status(tried)
            reason = "its gradient is not finite." if status.ok else status.message
            raise ComputationError(f"no trial point could be followed further: {reason}")
        counted = self.problem.counted(landscape.horizon)
        level = float(np.mean(landscape.residuals(found[0].point)[counted] ** 2))
        kept: list[Candidate] = []
        for candidate in found:
            close = candidate.loss < found[0].loss + 30 + 0.05 * counted.sum()
            if close and not any(_same_minimum(candidate, other) for other in kept):
                kept.append(candidate)
        return Stage(
            float(landscape.horizon), float(landscape.tolerance), kept[:_CANDIDATES], level
        )

    def _is_lost(self, stage: Stage, before: Stage | None) -> bool:
        """Whether the misfit is more than the noise, or the last stage, accounts for."""
        count = self.problem.counted(stage.horizon).sum()
        expected = 1.0 if before is None else max(before.level, _LEAST_LEVEL)
        return stage.level > expected * (1.05 + 3 * np.sqrt(2 / count))

    def _is_misled(self, stage: Stage) -> bool:
        """Whether the descent may have stalled on gradients that a tighter solve would correct."""
        if stage.tolerance < 200 * TIGHTEST:
            return False
        pair = at_two_tolerances(self.problem, stage.horizon, stage.tolerance, stage.point)
        return bool(gradient_errors(*pair).max() > 0.5)

    def _rescue(self, stage: Stage, before: Stage | None) -> Stage:
        """Try fresh points, near the last good one and far from it, until the misfit is gone."""
        landscape = self.problem.landscape(stage.horizon, stage.tolerance)
        centre = (before or stage).candidates[0]
        curvatures, axes = np.linalg.eigh(centre.curvature)
        spread = axes / np.sqrt(np.maximum(curvatures, 0) / 2 + 10)
        for widest in (4.0, 16.0, 64.0):
            if self.rescues == 0 or not self._is_lost(stage, before):
                break
            widths = np.geomspace(1.0, widest, 48)[:, None]
            near = centre.point + widths * self.rng.standard_normal((48, len(spread))) @ spread.T
            far = sobol_points(256 if before is None else 16, len(spread), self.rng)
            points = np.clip(np.vstack([near, far]), 0, 1)
            order = np.argsort(landscape.losses(points), kind="stable")
            outsider = order[order >= len(near)][0]
            found = self._descend(landscape, points[[outsider, *order[order != outsider][:3]]])
            rescued = self._stage(landscape, stage.candidates + found, stage.point)
            fruitless, stage = rescued.level > 0.9 * stage.level, rescued
            if fruitless and _same_minimum(found[0], stage.candidates[0]):
                # Even a point from afar comes back here, so the misfit is likely the model's.
                self.rescues = max(self.rescues - 6, 0)
                break
            self.rescues -= fruitless
        return stage


def _same_minimum(a: Candidate, b: Candidate) -> bool:
    step = a.point - b.point
    return bool(step @ b.curvature @ step / 2 < 4)
