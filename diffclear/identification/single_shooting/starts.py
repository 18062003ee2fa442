"""Where the descents start: the best of a scan of the bounds, and of a population that evolves."""

from typing import NamedTuple

import numpy as np

from ..._errors import ComputationError
from ..._fields import Role
from ..assessment import equilibrated_inverse
from ..descent import Candidate
from ..ensemble import BATCH, residual_tables, succeeded
from ..parameters import PriorRows, sobol_points
from ..problem import Problem
from ..rig.kinds import FaultKind
from .budget import Budget
from .misfit import LEAST_IN_STEP, Misfit
from .population import Population
from .stretch import Stretch

_SCANNED = 1.5e5
"""The work of one run beyond which a scan takes only the start of a record."""

_FEWEST_SAMPLES = 64
"""The shortest horizon has so many samples of each sensor."""

_LEAD = 0.7
"""A search begins on the longest horizon where the best runs keep this share of their lead."""

_LEVELS = 0.7 ** np.arange(8)
"""The shares of its upper bound at which each of several plays is tried alone. A bounce's timing
goes with the cube root of the play, so one of these is within the right minimum."""

_GENERATIONS = 10

_STRAIGHT = 1e-3
"""Readings are linear if their mean at some points is within this share of their spread of those at
the mean point."""

_ALONG_VALLEYS = (0.03, -0.03, 0.1, -0.1)
"""How far from a minimum its neighbours are sought, as shares of a parameter's bounds."""

NUDGE = 1e-4
"""How far a point is moved in the unit cube, to see whether its run repeats."""

REPEATABLE = 0.5
"""A motion is chaotic if a run follows under this share of one whose point is nudged."""

_TRIED = {FaultKind.GREASE: (2, 12.0), FaultKind.LOAD: (10, 54.0)}
"""The faults that move impacts too far to show in a Jacobian, so that the population tries them.
Each has the number of its first coefficients that are tried, and the weight of their prior."""


class _Ranking(NamedTuple):
    """The best points of a scan, as judged on one stretch."""

    stretch: Stretch
    population: Population
    lead: float
    """The share by which the best few scores are below the median."""


class Starts:
    """The trial points of one search. They vary only the coordinates that have wide ranges."""

    def __init__(
        self,
        problem: Problem,
        prior: PriorRows,
        budget: Budget,
        rng: np.random.Generator,
        runs: int,
    ) -> None:
        self._problem = problem
        self._prior = prior
        self._budget = budget
        self._rng = rng
        self._runs = runs
        self._searched = problem.searched & prior.free
        self._population = Population(np.zeros((0, problem.size)), np.zeros(0))
        self._scanned = self._population.points

    def searched_indices(self) -> list[int]:
        return np.flatnonzero(self._searched).tolist()

    def best(self, count: int) -> list[np.ndarray]:
        """Return the best trial point, and up to `count` in all that are good and far apart."""
        return list(self._population.distinct(count, self._searched))

    def along_valleys(self, misfit: Misfit, minimum: Candidate) -> list[np.ndarray]:
        """Return points on the floor of each parameter's valley through a minimum, nearest first.

        The population cannot find these, since a valley is narrow and the tolerances turn with it.
        """
        moving = misfit.moving
        curvature = minimum.curvature + np.diag(misfit.metric)
        covariance = equilibrated_inverse(curvature) * np.outer(moving, moving)
        valleys = [covariance[i] / covariance[i, i] for i in self._problem.reported if moving[i]]
        return [
            np.clip(minimum.point + distance * valley, 0, 1)
            for distance in _ALONG_VALLEYS
            for valley in valleys
        ]

    def without_search(self, whole: Stretch) -> Misfit | None:
        """Return the misfit at the model's own point, if all that is searched acts linearly.

        Least squares then has one minimum, which a descent finds from anywhere. A robot's torques
        are linear so in its friction and its inertias.
        """
        if not self._problem.is_prescribed:
            return None
        points = self._trial_points(4)
        scaling = self._problem.unknowns.scaling
        mean = scaling.point(np.mean(scaling.values(points), axis=0))
        *runs, at_mean = whole.transformed(self._tables(whole, np.vstack([points, mean]))).T
        bend = np.linalg.norm(np.mean(runs, axis=0) - at_mean)
        if not bend <= _STRAIGHT * np.linalg.norm(np.std(runs, axis=0)):
            return None
        self._population = Population(points[:1], np.zeros(1))
        return Misfit.at(whole, points[0], self._prior)

    def scan(self, whole: Stretch) -> Misfit:
        """Try points across the bounds, and return the misfit on which to refine the best.

        Raises:
            ComputationError: If no trial point can be simulated.
        """
        problem = self._problem
        problem.monitor.report("scanning", 0.0)
        shortest = problem.ages[min(_FEWEST_SAMPLES * len(problem.noise), len(problem.ages) - 1)]
        shortest = max(shortest, problem.ages[0] + 2 * problem.rig.cycle)
        # Only a whole record can be relied on to rattle each of several joints.
        share = 1.0 if len(problem.plays) > 1 else _SCANNED / self._budget.whole
        stretch = whole.until(max(share * problem.duration, shortest))
        most = self._runs // 4 if problem.is_prescribed else self._runs
        count = min(max(self._budget.trials(stretch, 0.1), 8), max(most, 1))
        points = np.vstack([self._trial_points(count), self._one_loose_at_a_time()])
        tables = self._tables(stretch, points)
        is_finite = succeeded(tables)
        if not is_finite.any():
            reason = stretch.status(points[0]).message
            raise ComputationError(f"every trial point failed to simulate: {reason}")
        points = points[is_finite]
        tables = [table[..., is_finite] for table in tables]

        # An error may grow along a run, and a long stretch then hides the good runs.
        rankings = [self._ranked(stretch, points, tables)]
        while len(problem.plays) < 2:
            stretch = stretch.until((stretch.horizon + problem.ages[0]) / 2, exactly=True)
            if stretch.horizon < shortest:
                break
            rankings.append(self._ranked(stretch, points, tables))
        greatest = max(ranking.lead for ranking in rankings)
        longest = next(ranking for ranking in rankings if not ranking.lead < _LEAD * greatest)
        self._scanned = longest.population.points
        return self._adopted(longest)

    def scan_around(self, whole: Stretch, centre: np.ndarray) -> Misfit:
        """Try each parameter alone across its bounds, since few change between two recordings."""
        self._problem.monitor.report("scanning", 0.0)
        points = [centre]
        for index in np.flatnonzero(self._prior.weights == 0):
            count = BATCH if index in self._problem.plays else BATCH // 4
            line = np.tile(centre, (count, 1))
            line[:, index] = (np.arange(count) + 0.5) / count
            points.extend(line)
        points = np.array(points)
        tables = self._tables(whole, points)
        if not succeeded(tables).any():
            raise ComputationError(whole.status(centre).message)
        return self._adopted(self._ranked(whole, points, tables))

    def _ranked(self, stretch: Stretch, points: np.ndarray, tables: list[np.ndarray]) -> _Ranking:
        """Rank `points` by their residual `tables`, as weighed by the first run that succeeded."""
        first = np.argmax(succeeded(tables))
        misfit = Misfit.of(stretch, [table[..., first] for table in tables], self._prior)
        scores = misfit.scores(stretch.transformed(tables), points)
        population = Population.best_of(points, scores, BATCH)
        with np.errstate(invalid="ignore"):  # The runs that failed score infinity.
            lead = 1 - np.mean(population.scores[:4]) / (np.median(scores) + 1e-300)
        return _Ranking(stretch, population, float(lead))

    def _adopted(self, ranking: _Ranking) -> Misfit:
        """Take a ranking's population as the present one, and return the misfit at its best."""
        self._population = ranking.population
        return Misfit.at(ranking.stretch, ranking.population.points[0], self._prior)

    def is_chaotic(self, misfit: Misfit) -> bool:
        """Whether most of the best runs are lost by runs that hardly differ from them."""
        stretch = misfit.stretch
        count = np.clip(self._budget.trials(stretch, 0.01), 1, 16)
        points = self._population.points[:count]
        nudged = points + NUDGE * self._searched * np.sign(0.5 - points)  # Away from the bounds.
        residuals = stretch.transformed(self._tables(stretch, np.vstack([points, nudged])))
        runs, others = np.split(residuals.T + stretch.measured, 2)
        shares = [
            misfit.weighing.followed(other - run, run)
            for run, other in zip(runs, others, strict=True)
        ]
        return bool(np.median(np.nan_to_num(shares)) < REPEATABLE)

    def evolve(self, misfit: Misfit) -> None:
        """Let the population evolve, for as long as a sixth of the budget lasts."""
        self._population = self._evolved(misfit, self._population.points, 0.15) or self._population

    def add(self, point: np.ndarray) -> None:
        """Let a point that was found otherwise compete, when the population next evolves."""
        points, scores = self._population
        self._population = Population(np.vstack([points, point]), np.r_[scores, np.inf])

    def best_as_drawn(self, misfit: Misfit) -> np.ndarray | None:
        """Return the best point of a population in the parameters alone, if that is cheap."""
        points = self._prior.as_drawn(self._population.points)
        population = self._evolved(misfit, points, 0.07)
        return population.points[0] if population else None

    def with_other_damping(self, misfit: Misfit, best: np.ndarray) -> list[np.ndarray]:
        """Evolve the scan's points again, with the form of damping that the `best` point lacks.

        The two forms fit with different stiffnesses and restitutions, so a population cannot cross
        from one to the other by small steps. Return its starts, if it beats the present one.
        """
        is_form = self._searched & self._problem.has_role(Role.DAMPING_FORM)
        if not is_form.any() or not len(self._scanned):
            return []
        other_form = np.where(best < 0.5, 1.0, 0.0)
        population = self._evolved(misfit, np.where(is_form, other_form, self._scanned), 0.15)
        if population is None:
            return []
        (present,) = self._scores(misfit, np.array(self.best(1)))
        if population.scores[0] > present:
            return []
        self._population = population
        self.evolve(misfit)
        return self.best(4)

    def renew(self, misfit: Misfit, best: np.ndarray) -> Misfit:
        """Evolve a population about the `best` point, and return the misfit that it was judged by.

        From now on it tries grease too, and unknown loads if the best run is out of step.
        """
        misfit = self._with_tried_faults(misfit, best)
        count = int(np.clip(self._budget.trials(misfit.stretch, 0.04), 8, 2 * BATCH))
        kept = self._population.points[: count // 4]
        fresh = self._trial_points(count - len(kept))
        # Some trials draw every coordinate afresh, and some only one or two.
        chances = np.geomspace(0.2, 1.0, len(fresh))[:, None]
        fresh = np.where(self._rng.random(fresh.shape) < chances, fresh, best)
        points = np.where(self._searched, np.vstack([kept, fresh]), best)
        self._population = Population.best_of(points, self._scores(misfit, points), BATCH)
        self.evolve(misfit)
        return misfit

    def _with_tried_faults(self, misfit: Misfit, best: np.ndarray) -> Misfit:
        """Add the `_TRIED` faults to what is searched, and return the misfit that frees them."""
        if not self._problem.mechanism.interfaces():
            return misfit
        kinds = [FaultKind.GREASE]
        if misfit.in_step(best) < LEAST_IN_STEP:
            kinds.append(FaultKind.LOAD)
        for fault in self._problem.faults:
            if fault.kind not in kinds:
                continue
            count, weight = _TRIED[fault.kind]
            indices = fault.indices[:count]
            self._searched[indices] = True
            self._prior = self._prior.with_weights(indices, weight)
            weights = np.minimum(misfit.prior.weights[indices], weight)
            misfit = Misfit.at(misfit.stretch, best, misfit.prior.with_weights(indices, weights))
        return misfit

    def _evolved(self, misfit: Misfit, points: np.ndarray, share: float) -> Population | None:
        """Evolve `points` with a `share` of the budget, unless that pays for too few trials."""
        trials = self._budget.trials(misfit.stretch, share)
        size = int(np.clip(trials // _GENERATIONS, 12, BATCH))
        if trials < 3 * size or len(points) < 3:
            return None
        population = Population.best_of(points, self._scores(misfit, points), size)
        for _ in range(min(_GENERATIONS, trials // size)):
            self._problem.monitor.report("searching", min(self._budget.spent, 1.0))
            population = population.evolved(lambda trials: self._scores(misfit, trials), self._rng)
        return population

    def _tables(self, stretch: Stretch, points: np.ndarray) -> list[np.ndarray]:
        self._budget.charge(len(points) * self._budget.of_trial(stretch))
        return residual_tables(stretch.spans, points, batched=self._budget.is_batched)

    def _scores(self, misfit: Misfit, points: np.ndarray) -> np.ndarray:
        stretch = misfit.stretch
        return misfit.scores(stretch.transformed(self._tables(stretch, points)), points)

    def _trial_points(self, count: int) -> np.ndarray:
        """Return the model's own point, and others across the ranges of what is searched."""
        points = np.tile(self._problem.starting_point(self._prior), (count, 1))
        if count == 1 or not self._searched.any():
            return points[:1]
        prior = self._prior.part(self._searched)
        points[1:, self._searched] = sobol_points(count - 1, prior, self._rng)
        return points

    def _one_loose_at_a_time(self) -> np.ndarray:
        """Return points with just one of several joints loose, since most joints are sound."""
        problem = self._problem
        scaling = problem.unknowns.scaling
        plays = [index for index in problem.plays if self._searched[index]]
        if len(plays) < 2:
            return np.zeros((0, problem.size))
        tight = problem.starting_point(self._prior)
        tight[plays] = 0.0
        points = []
        for index in plays:
            for level in _LEVELS:
                point = tight.copy()
                point[index] = scaling.point(level * scaling.upper)[index]
                points.append(point)
        return np.array(points)
