"""`SingleShooting`: the estimator for recordings that one run can follow."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import optax

from .. import diagnosis
from ..assessment import FAULTY, IMPERFECT, Evidence, Linearized, Rival, linear_evidence
from ..descent import Descent
from ..estimator import AbstractEstimator, Followed, Options, Solution
from ..problem import Problem
from ..rig.rig import Rig
from .misfit import Misfit
from .search import Found, Search

_WIDENING = 12.0
"""Where impacts are out of step, the loss has ripples, and its curvature is only that of one. So
the deviations grow by this many times the share of the record that is out of step."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SingleShooting(AbstractEstimator):
    """Fits one run to each whole recording, by descents on the exact Jacobian.

    The run leaves a known or fitted initial state or, for a machine that was already running,
    settles first. It is what `fit` tries first. A population of trial runs finds the starts of the
    descents, and the rivals of the best. Faults such as a wandering speed or an unknown load are
    added to the model where the residuals call for them.

    Args:
        runs: The most points with which the bounds are first scanned. Raise it for wide bounds on
            many parameters.
    """

    def estimate(self, problem: Problem, options: Options) -> Solution:
        """Search for the optimum, and gather the evidence there. `fit` calls this."""
        if options.prior is None:
            problem = problem.on(Rig.disturbed(problem.study))
        if options.start is not None:
            # What the rig has added to the point starts from its defaults.
            added = problem.point({})[len(options.start) :]
            options = options._replace(start=np.r_[options.start, added])
        return solution_of(Search(problem, options, self.runs).run(), options)

    def follow(self, problem: Problem, options: Options) -> Followed:
        """Find what belongs to a held-out recording alone, if anything does. `fit` calls this."""
        if not problem.unknowns.prior.holding(options.held).free.any():
            return super().follow(problem, options)
        found = Search(problem, options, self.runs).run()
        stretch = found.misfit.stretch
        return Followed(found.point, stretch.trajectories(found.point), stretch.share)


def solution_of(found: Found, options: Options) -> Solution:
    """Gather the evidence at the end of a search."""
    misfit = found.misfit
    stretch = misfit.stretch
    problem = stretch.problem
    problem.monitor.report("assessing", 1.0)
    point = found.point
    found.note()
    rivals = [Rival(other.point, other.loss - found.loss) for other in found.minima[1:]]
    missed = found.missed()
    warnings = list(diagnosis.about_horizon(stretch.horizon, problem.duration))
    if not options.finish and not misfit.has_converged(point):
        warnings.append(diagnosis.UNCONVERGED)
    gauss_newton = Descent(optax.sgd(1.0))

    def profile(index: int, start: np.ndarray) -> float:
        return gauss_newton.run(misfit.holding(index), start, 10, 1e-3).loss

    return Solution(
        problem=problem,
        point=point,
        prior=misfit.prior,
        evidence=evidence_at(misfit, point, rivals, missed),
        trajectories=stretch.trajectories(point),
        missed=missed,
        profile=profile,
        tolerance=min(stretch.tolerance, float(problem.study.solver.tolerance)),
        horizon=stretch.horizon,
        warnings=warnings,
        faults=found.faults,
        is_followed=found.is_in_step(),
        in_step=found.in_step(),
    )


def evidence_at(
    misfit: Misfit, point: np.ndarray, rivals: Sequence[Rival] = (), missed: Sequence[int] = ()
) -> Evidence:
    """Return the evidence of a misfit's optimum, as checked by a much tighter solve.

    `missed` has the indices of the sensors that will be left out.
    """
    stretch = misfit.stretch
    problem = stretch.problem
    fitted = Linearized(stretch.residuals(point), stretch.jacobian_by(point, misfit.moving))
    refined = fitted
    if not (problem.is_prescribed or stretch.by_secants):
        tighter = stretch.refined()
        refined = Linearized(tighter.residuals(point), tighter.jacobian_by(point, misfit.moving))
    # The run-in has no derivative.
    prior = misfit.prior.holding(dict.fromkeys(np.flatnonzero(~misfit.moving).tolist(), 0.0))
    sensors = len(problem.noise)
    best = Misfit.at(stretch, point, prior).weighing
    evidence = linear_evidence(
        best, stretch.measured, fitted, refined, prior, sensors, misfit.weighing
    )
    evidence = evidence._replace(rivals=rivals)
    if not problem.study.mechanism.interfaces():
        return evidence
    out_of_step = 1 - misfit.in_step(point, missed)
    has_faults = np.any(misfit.prior.free & ~problem.unknowns.prior.free)
    is_sound = misfit.is_at_the_noise(point) and not has_faults
    if problem.study.is_exact:
        widening = 1.0
    elif is_sound:
        widening = IMPERFECT
    else:
        widening = FAULTY
    widening += _WIDENING * out_of_step
    return evidence._replace(is_rough=True).discounted(widening**2)
