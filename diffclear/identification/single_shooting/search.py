"""The search of single shooting: scan the bounds, evolve a population, and descend.

It begins on as much of the record as the scan's best runs follow, and then takes in ever more.
Nothing here sets an interval. It only finds the optimum and its rivals.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import optax

from ..._errors import ComputationError
from ...simulation.batch import in_parallel
from ..descent import Candidate, Descent
from ..ensemble import is_batched
from ..estimator import Options, Unsuited
from ..pilot import piloted
from ..problem import Problem
from ..rig.timing import is_retimed
from .budget import Budget
from .faults import with_faults
from .found import Found, best_first, in_separate_valleys, rescored
from .misfit import Misfit
from .starts import Starts
from .stretch import Stretch

_LOOSEST = 1e-6
"""The solver's tolerance at which a search begins."""

_ROUNDS = 5
"""The most rounds of search on one horizon."""

_STARTS = 4
"""The most descents in one round."""

_GROWTH = 2.0
"""The factor by which the horizon grows."""

_APPROACH = (0.25, 0.5, 1.0)
"""The shares of the first horizon on which the model is fitted as drawn, in turn."""

_WORTHWHILE = 4.0
"""A round that lowers the loss by less than this is fruitless."""

_WELL_FOLLOWED = 0.9
"""With so much of the record followed, one fruitless round ends the search. Otherwise two do."""

_CONVERGED = 1e-4
"""A last descent ends when it promises less than this: a hundredth of a standard deviation."""

_BY_CHANCE = 8.0
"""The tolerances of a model that is right may lower its loss by so much, by fitting the noise."""

_CLOSE = 100.0
"""A minimum whose loss is within so much of the best is worth a further descent."""

_FOR_VALLEYS = 0.03
"""The share of the planned work that one step from every start along the valleys may take."""

_AS_GOOD = 1.25
"""A fit is as good as an earlier recording's if its mean square is within this factor."""

_OVERRUN = 1.3
"""Descents are cut short once this many times the planned work is done."""


class Search:
    """One search of a problem, whose scan has up to so many `runs`."""

    def __init__(self, problem: Problem, options: Options, runs: int) -> None:
        self._options = options
        prior = (options.prior or problem.unknowns.prior).holding(options.held)
        tolerance = max(float(problem.study.solver.tolerance), _LOOSEST)
        Stretch(problem, problem.duration, tolerance).compile_jacobian(
            problem.starting_point(prior)
        )
        self._problem, cost = piloted(problem, prior, tolerance, options.rng)
        self._whole = Stretch(self._problem, problem.duration, tolerance)
        self._prior = prior
        self._budget = Budget(cost, is_batched(self._problem.forwards[0]), options.effort)
        self._starts = Starts(self._problem, prior, self._budget, options.rng, runs)
        self._is_rough = bool(problem.study.mechanism.interfaces())
        """Whether there are impacts, which give the loss ripples and many local minima."""

    def run(self) -> Found:
        """Search up to the whole record, or to the longest horizon that a run can follow.

        Raises:
            Unsuited: If the motion is chaotic or no run follows it, and another estimator is left.
            ComputationError: If no trial point can be simulated.
        """
        problem = self._problem
        if (start := self._options.start) is not None:
            found = Found(Misfit.at(self._whole, start, self._prior), [])
            return self._finished(self._descended(found, [start]))
        if misfit := self._starts.without_search(self._whole):
            found = self._with_faults(self._descended(Found(misfit, []), self._starts.best(1)))
            problem.note(found.point, found.mean_square, 1.0)
            return self._finished(found)
        found = self._on_first_horizon()
        while (horizon := found.misfit.stretch.horizon) < problem.duration:
            problem.monitor.report(f"descending on {horizon:.3g} s", horizon / problem.duration)
            longer = self._extended(found)
            if longer is None:
                break
            found = longer
        if not (self._options.is_last or found.is_in_step()):
            raise Unsuited
        return self._finished(found)

    def near(self, start: np.ndarray) -> Found:
        """Descend from a point that fits a like recording, and free any fault that this one has."""
        found = Found(Misfit.at(self._whole, start, self._prior), [])
        return self._with_faults(self._descended(found, [start]))

    def around(self, start: np.ndarray, mean_square: float) -> Found:
        """Search about a point that left an earlier recording residuals of this `mean_square`."""
        misfit = self._starts.scan_around(self._whole, start)
        # If nothing has changed, the earlier point is right but for its phase, and may score ill.
        starts = list(np.unique([start, *self._starts.best(2)], axis=0))
        found = self._with_faults(self._descended(Found(misfit, []), starts))
        # That scan has not tried a speed or a phase which is known only roughly.
        is_untried = np.any(self._problem.searched & self._problem.is_timing)
        if not found.is_at_the_noise and (is_untried or found.mean_square > _AS_GOOD * mean_square):
            found = self._improved(found)
        return self._finished(found)

    def _on_first_horizon(self) -> Found:
        """Scan the bounds, and search the part of the record that the scan's best runs follow."""
        misfit = self._starts.scan(self._whole)
        if not self._options.is_last and self._is_rough and self._starts.is_chaotic(misfit):
            raise Unsuited(is_chaotic=True)
        if self._is_rough and not misfit.is_at_the_noise(self._starts.best(1)[0]):
            found = self._if_drawn_rightly(misfit)
            if found is not None:
                return found
            self._starts.evolve(misfit)
        return self._improved(Found(misfit, []))

    def _if_drawn_rightly(self, misfit: Misfit) -> Found | None:
        """Return a fit of the parameters alone, if it reaches the noise.

        An exact model's minimum is too narrow to be found among all the tolerances. Late impacts
        hide it with their ripples, so the descent begins on the early ones.
        """
        whole = misfit.stretch
        point = None if whole.by_secants else self._starts.best_as_drawn(misfit)
        if point is None:
            return None
        first = float(self._problem.ages[0])
        stages = []
        for share in _APPROACH:
            stretch = whole.until(first + share * (whole.horizon - first), exactly=True)
            shorter = Misfit.at(stretch, point, misfit.prior)
            point = self._as_drawn(self._options.descent, shorter, point).point
            stages.append((point, stretch.mean_square(point), stretch.share))
        misfit = Misfit.at(whole, point, misfit.prior)
        if not misfit.is_at_the_noise(point):
            self._starts.add(point)
            return None
        for stage in stages:
            self._problem.note(*stage)
        return self._descended(Found(misfit, []), [point])

    def _improved(self, found: Found) -> Found:
        """Search afresh, descend and free faults in rounds, until little more is won."""
        scanned = found.misfit
        fruitless = 0
        for _ in range(_ROUNDS):
            earlier = found.point if found.minima else None
            if earlier is not None:
                found = found._replace(misfit=self._starts.renew(found.misfit, earlier))
            count = self._budget.steps(found.misfit, 0.05, most=_STARTS)
            found = self._descended(found, self._starts.best(count))
            if earlier is None and found.in_step() < _WELL_FOLLOWED:
                found = self._with_other_damping(found, scanned, count)
            # With no impacts, a minimum that two descents reach is taken to be the only one.
            is_agreed = sum(other.loss < found.loss + _WORTHWHILE for other in found.minima) > 1
            found = self._accurate(found)
            found = self._past_ripples(found)
            found = self._with_faults(found)
            found = self._past_ridges(found)
            found.note()

            before = np.inf if earlier is None else found.misfit.loss(earlier)
            if before - found.loss < _WORTHWHILE:
                fruitless += 1
            followed = found.misfit.followed(found.point)
            if found.is_at_the_noise or (is_agreed and followed > 0.5 and not self._is_rough):
                break
            patience = 2 if followed < _WELL_FOLLOWED else 1
            if fruitless >= patience or self._budget.spent > 1:
                break
        return found

    def _with_other_damping(self, found: Found, scanned: Misfit, count: int) -> Found:
        """Try the other form of damping, beside the planned work, which the faults may yet need."""
        spent = self._budget.spent
        if starts := self._starts.with_other_damping(scanned, found.point):
            found = self._descended(found, starts[:count])
        self._budget.charge(spent - self._budget.spent)  # A refund of all that this took.
        return found

    def _descended(self, found: Found, starts: Sequence[np.ndarray]) -> Found:
        """Take a few steps from each start, and carry the best of all the minima to its end."""
        self._problem.monitor.report("descending", min(self._budget.spent, 1.0))
        first = found.point if found.minima else starts[0]
        misfit = self._pruned(found.misfit, first)
        minima = rescored(found.minima, misfit)
        # The first steps only rank the starts, so a lone one takes none.
        steps = 4 if len(starts) + len(minima) > 1 else 0
        minima += in_parallel(lambda start: self._descend(misfit, start, steps), starts)
        minima = best_first(minima)
        if not np.isfinite(minima[0].loss):
            status = misfit.stretch.status(first)
            reason = "its gradient is not finite." if status.ok else status.message
            raise ComputationError(f"no trial point could be followed further: {reason}")

        misfit, minima[0] = self._reweighed_descent(misfit, minima[0])
        if self._is_rough:
            minima = in_separate_valleys(minima, list(self._problem.reported))
        return Found(misfit, best_first(rescored(minima[: _STARTS + 2], misfit)), found.faults)

    def _reweighed_descent(self, misfit: Misfit, best: Candidate) -> tuple[Misfit, Candidate]:
        """Descend in turns. As the residuals shrink they count for more, so each weighs afresh."""
        for _ in range(5):
            misfit = misfit.reweighed(best.point)
            before = misfit.loss(best.point)
            descended = self._descend(misfit, best.point, 5)
            if np.isfinite(descended.loss):
                best = descended
            if not before - descended.loss > _WORTHWHILE / 2 or self._budget.spent > _OVERRUN:
                break
        return misfit.reweighed(best.point), best

    def _accurate(self, found: Found) -> Found:
        """Descend again at a tighter tolerance, if the solver's error may have hindered it."""
        misfit = found.misfit
        stretch = misfit.stretch.accurate(found.point, misfit.weighing)
        if stretch is misfit.stretch or found.is_at_the_noise:
            return found
        return self._descended(
            found._replace(misfit=Misfit.at(stretch, found.point, misfit.prior)), []
        )

    def _as_drawn(self, descent: Descent, misfit: Misfit, point: np.ndarray) -> Candidate:
        """Descend in the parameters alone, with the drawing's own values for all the rest."""
        # The drawing says nothing of a speed and a phase that were found from the record.
        is_timing = self._problem.is_timing & is_retimed(self._problem.study.recordings)
        is_parameter = (self._prior.weights == 0) | is_timing
        start = np.where(is_timing, point, self._prior.as_drawn(point))
        narrow = dataclasses.replace(misfit, moving=misfit.moving & is_parameter)
        self._budget.charge(3 * self._budget.of_step(narrow))
        return descent.run(narrow, start, 10, _CONVERGED)

    def _past_ripples(self, found: Found) -> Found:
        """Try the drawing's values if a run nearly fits, since ripples can hide the way to them."""
        misfit = found.misfit
        is_close = misfit.followed(found.point) > _WELL_FOLLOWED
        if found.is_at_the_noise or misfit.stretch.by_secants or not (self._is_rough and is_close):
            return found
        drawn = self._as_drawn(self._options.descent, misfit, found.point)
        is_promising = drawn.loss < found.loss + _CLOSE
        return self._descended(found, [drawn.point]) if is_promising else found

    def _past_ridges(self, found: Found) -> Found:
        """Seek lower minima along the valleys of the best, as far as descents are cheap."""
        if self._problem.is_prescribed:  # Efforts are nearly linear in the unknowns.
            return found
        while not found.is_at_the_noise and self._budget.spent < 1:
            count = int(_FOR_VALLEYS / self._budget.of_step(found.misfit))
            starts = self._starts.along_valleys(found.misfit, found.minima[0])[:count]
            if len(starts) < 2:
                break
            earlier = found.point
            found = self._descended(found, starts)
            if not found.misfit.loss(earlier) - found.loss > _WORTHWHILE:
                break
        return found

    def _pruned(self, misfit: Misfit, point: np.ndarray) -> Misfit:
        """Hold still the values that matter least. By secants that is too dear to do twice."""
        stretch = misfit.stretch
        if stretch.by_secants and misfit.is_pruned:
            return misfit
        pruned = misfit.pruned(point)
        if pruned.is_pruned:
            self._budget.charge(self._budget.of_jacobian(stretch, misfit.prior.free.sum()))
        return pruned

    def _descend(self, misfit: Misfit, start: np.ndarray, steps: int) -> Candidate:
        candidate = self._options.descent.run(misfit, start, steps, 0.1)
        self._budget.charge(candidate.linearizations * self._budget.of_step(misfit))
        return candidate

    def _with_faults(self, found: Found) -> Found:
        """Free the faults that the residuals call for and descend again, for as long as any do."""
        while not found.is_at_the_noise:
            misfit = found.misfit
            # A fault's last coordinate stands for it: the population may try only the first few.
            tried = {*self._options.held, *self._starts.searched_indices()}
            tried |= {fault.indices[-1] for fault in found.faults}
            absent = [fault for fault in self._problem.faults if fault.indices[-1] not in tried]
            columns = sum(len(fault.indices) for fault in absent) + int(misfit.moving.sum())
            cost = self._budget.of_jacobian(misfit.stretch, columns)
            if not absent or self._budget.spent + cost > _OVERRUN:
                break
            self._problem.monitor.report("looking for faults", min(self._budget.spent, 1.0))
            self._budget.charge(cost)
            misfit, faults = with_faults(misfit, found.point, absent)
            if not faults:
                break
            found = self._descended(Found(misfit, found.minima, (*found.faults, *faults)), [])
        return found

    def _extended(self, found: Found) -> Found | None:
        """Move to a longer horizon, or return None if no run follows the record any further."""
        extended = None
        for growth in (_GROWTH, _GROWTH**0.4):  # If the run is lost, a shorter stride may keep it.
            stretch = found.misfit.stretch.lengthened(growth)
            stretch = stretch.accurate(found.point, found.misfit.weighing)
            close = [m.point for m in found.minima[:2] if m.loss < found.loss + 10]
            starts = [start for start in close if np.isfinite(stretch.residuals(start)).all()]
            if not starts:
                continue
            misfit = Misfit.at(stretch, starts[0], found.misfit.prior)
            if misfit.is_at_the_noise(starts[0]):  # There is nothing to descend for yet.
                return Found(misfit, best_first(rescored(found.minima, misfit)), found.faults)
            extended = self._descended(Found(misfit, [], found.faults), starts)
            if stretch.is_whole or extended.is_worse_than(found):
                extended = self._with_faults(extended)
            if not extended.is_worse_than(found):
                return extended
            if not extended.is_lost_after(found):
                break
        if extended is None:
            return None
        if self._budget.spent < 1:
            extended = self._improved(extended)
        return None if extended.is_lost_after(found) else extended

    def _finished(self, found: Found) -> Found:
        """Finish the descent, at a tolerance at which the solver's error hardly counts."""
        self._problem.monitor.report("finishing", 1.0)
        stretch = found.misfit.stretch
        if stretch.by_secants:  # They are too coarse, and too dear, to gain any more.
            return found._replace(misfit=Misfit.at(stretch, found.point, found.misfit.prior))
        stretch = stretch.accurate(found.point, found.misfit.weighing)

        def misfit_at(point: np.ndarray) -> Misfit:
            misfit = Misfit.at(stretch, point, found.misfit.prior)
            # With no impacts to miss, all of a record counts alike.
            return misfit if self._is_rough else misfit.evened(point)

        finish = self._options.finish
        descent = Descent(optax.sgd(1.0)) if finish else self._options.descent
        start = found.point
        if finish and not self._is_rough and self._problem.mechanism.measured_inputs():
            # The tiles favour a model that hardly responds, since it passes on less input noise.
            plain = Misfit.at(stretch, start, found.misfit.prior).evened(start, wholly=True)
            start = descent.run(plain.pruned(start), start, 4, 0.1).point
        misfit = misfit_at(start).pruned(start)
        # What a rough descent leaves undone is added to the intervals, so it may be cut short.
        steps = self._budget.steps(misfit, 0.15, most=8) if self._is_rough else 8
        best = descent.run(misfit, start, steps if finish else 60, _CONVERGED)
        if not np.isfinite(best.loss):
            return found._replace(misfit=Misfit.at(found.misfit.stretch, found.point, misfit.prior))
        # A rival widens the intervals only if it fits as well, so it is descended too.
        rivals = [
            other.point
            for other in found.minima[1:_STARTS]
            if not other.is_near(found.minima[0]) and other.loss < found.loss + _CLOSE
        ]
        rivals = in_parallel(lambda start: descent.run(misfit, start, 3, 0.1), rivals)
        minima = best_first([best, *rivals])
        # Values that the data have no quarrel with stay as drawn. Moving them would only add noise.
        could_be_right = self._is_rough and found.is_at_the_noise
        if could_be_right and 0 < misfit.of_priors(minima[0].point) < _BY_CHANCE:
            drawn = self._as_drawn(descent, misfit, minima[0].point)
            if drawn.loss < minima[0].loss + _BY_CHANCE:
                minima[0] = drawn
        return Found(misfit_at(minima[0].point), minima, found.faults)
