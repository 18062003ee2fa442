"""`SingleShooting`: the estimator for recordings that one run can follow."""

import dataclasses

import numpy as np

from .. import diagnosis
from ..accuracy import Accuracy, CheckedRows
from ..estimator import AbstractEstimator, Options, Solution
from ..least_squares import assess, prior_rows
from ..problem import Problem
from ..residuals import POOR_FIT
from ..uncertainty import least_squares_movement, weighted_rows
from .finish import Finish
from .misfit import RecordMisfit
from .roughness import valley_widths
from .search import Search, require_match
from .secants import scan_plays, with_model_error


@dataclasses.dataclass(frozen=True, kw_only=True)
class SingleShooting(AbstractEstimator):
    """Fits one run from a known or fitted initial state to each recording.

    Every impact's timing depends on the earlier ones, so a whole record's misfit is full of local
    minima. The search scans the bounds on the start of the record, descends on ever longer
    horizons, and ends with least squares. Choose it when the start is known and the model is right,
    or has no contacts. A robot whose motors follow given motions needs no horizons, and its
    backlash is found one gear at a time.
    """

    candidates: int = 8
    """How many distinct minima are carried from one horizon to the next."""
    scan_size: tuple[int, int] = (128, 1024)
    """The fewest and the most points of the scan, which doubles with each unknown."""
    lost_loss: float = 2.0
    """The mean loss at which a run has plainly left the data. A perfect one has 1.1."""
    growth: float = 1.6
    """How much longer each horizon is. Faster growth loses the motion more often."""
    steps: int = 10
    """The optimiser's steps on each horizon, which need only keep it in the right minimum."""
    restarts: int = 12
    """How many fruitless fresh starts are tried before a misfit is put down to the model."""
    restart_widths: tuple[float, ...] = (4.0, 16.0, 64.0)
    """How many standard deviations from the last good point each round of fresh starts reaches."""
    hopeless: float = 0.4
    """An impatient search gives up at a misfit of this share, which no finish will mend."""
    disagreement: float = 2.5
    """Quarters of a record that move an estimate by so many deviations do not differ by chance."""
    accuracy: Accuracy = dataclasses.field(default_factory=Accuracy)

    def estimate(self, problem: Problem, options: Options) -> Solution:
        may_be_rough = bool(problem.study.mechanism.interfaces()) and options.finish
        by_secants = may_be_rough and problem.is_steered and not problem.is_prescribed
        tolerance = float(problem.study.solver.tolerance)
        if by_secants:
            misfit = RecordMisfit(problem, problem.duration, self.accuracy.for_secants(tolerance))
            point, candidates = options.start, []
            point = scan_plays(misfit, options.rng) if point is None else point
        elif options.start is None:
            stage = Search(problem, self, options, self.restarts).run()
            if not options.patient:
                require_match(stage.misfit, stage.point, self.hopeless)
            misfit, point, candidates = stage.misfit, stage.point, stage.candidates
        else:
            misfit = RecordMisfit(problem, problem.duration, tolerance)
            point, candidates = options.start, []

        problem.monitor.report("finishing", 1.0)
        accuracy, finish, wander = self.accuracy, Finish(misfit, point, options), None
        if by_secants:
            tighter = misfit.tolerance / accuracy.reference_factor
            checked, wander = finish.run_by_secants(self.steps, tighter)
        elif may_be_rough and options.start is not None:
            checked, wander = finish.run_smoothed()
        elif problem.is_prescribed:
            finish.run(misfit.tolerance)
            rows = finish.rows(misfit.tolerance)
            checked = CheckedRows(misfit.tolerance, rows, rows)
        else:
            first = accuracy.for_jacobian(finish.rows, misfit.tolerance, accuracy.converged)
            # While friction holds, derivatives that are right at one point can be wild nearby.
            checked = accuracy.for_jacobian(
                finish.rows, first.tolerance, accuracy.unreliable, finish.run
            )
        misfit, point = finish.misfit, finish.point
        problem.note(point, misfit.mean_square(point), misfit.present.sum() / len(problem.ages))
        if not options.patient:
            require_match(misfit, point, POOR_FIT)

        trajectories = misfit.trajectories(point)
        uncertainty, believed, warnings = assess(
            problem,
            point,
            checked,
            finish.weights,
            trajectories,
            unknowns=problem.size,
            variation=lambda: misfit.variation(point),
            accuracy=accuracy,
        )
        if may_be_rough and wander is None:
            wander = valley_widths(finish.chi_squared, point, uncertainty, problem.reported)
            # A fit with impacts can absorb a model's error and still reach the noise. The parts of
            # the record then disagree.
            weighted = weighted_rows(checked.fitted, finish.weights)
            moves = least_squares_movement(weighted, prior_rows(problem, point))["window"]
            disagrees = np.any(moves > self.disagreement * uncertainty.deviations)
            is_noisy = misfit.mean_square(point) > 0.25  # Else the solver's error is all there is.
            if disagrees and is_noisy and not uncertainty.movement:
                warnings += diagnosis.about_losses(problem)
                uncertainty = uncertainty.widened(window=moves)
        if by_secants:
            uncertainty = with_model_error(
                uncertainty, misfit, point, checked.fitted, finish.weights
            )
        if wander is not None:
            uncertainty = uncertainty.widened(seed=wander)
        if not (options.finish or finish.has_converged(checked.fitted)):
            warnings.append(diagnosis.UNCONVERGED)
        warnings += diagnosis.about_rivals(problem, candidates, uncertainty)
        warnings += diagnosis.about_horizon(misfit.horizon, problem.duration)
        return Solution(
            point=point,
            uncertainty=uncertainty,
            trajectories=trajectories,
            believed=believed,
            warnings=warnings,
            profile=lambda index, start: finish.minimize(start, held=index)[1],
            tolerance=misfit.tolerance,
            horizon=misfit.horizon,
        )
