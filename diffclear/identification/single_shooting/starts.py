"""Where the descents start: the best of a scan of the bounds, and of a population that evolves."""

import numpy as np

from ..._errors import ComputationError
from ..assessment import equilibrated_inverse
from ..descent import Candidate
from ..ensemble import BATCH, residual_tables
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

NUDGE, REPEATABLE = 1e-4, 0.5
"""A motion is chaotic if a run follows under this share of one whose point is nudged so far."""

_TRIED = {FaultKind.GREASE: (2, 12.0), FaultKind.LOAD: (10, 54.0)}
"""The faults that move impacts too far to show in a Jacobian, so that the population tries them.
Each has the number of its first coefficients that are tried, and the weight of their prior."""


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
        succeeded = np.all([np.isfinite(table).all(axis=(0, 1)) for table in tables], axis=0)
        if not succeeded.any():
            reason = stretch.status(points[0]).message
            raise ComputationError(f"every trial point failed to simulate: {reason}")
        points = points[succeeded]
        tables = [table[..., succeeded] for table in tables]

        # An error may grow along a run, and a long stretch then hides the good runs.
        rungs = []
        while not rungs or (stretch.horizon >= shortest and len(problem.plays) < 2):
            misfit = Misfit.of(stretch, [table[..., 0] for table in tables], self._prior)
            scores = misfit.scores(stretch.transformed(tables), points)
            population = Population.best_of(points, scores, BATCH)
            lead = 1 - np.mean(population.scores[:4]) / (np.median(scores) + 1e-300)
            rungs.append((lead, stretch, population))
            stretch = stretch.until((stretch.horizon + problem.ages[0]) / 2, exactly=True)
        greatest = max(lead for lead, _, _ in rungs)
        _, stretch, self._population = next(r for r in rungs if not r[0] < _LEAD * greatest)
        self._scanned = self._population.points
        return Misfit.at(stretch, self._population.points[0], self._prior)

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
        succeeded = np.all([np.isfinite(table).all(axis=(0, 1)) for table in tables], axis=0)
        if not succeeded.any():
            raise ComputationError(whole.status(centre).message)
        misfit = Misfit.of(whole, [t[..., np.argmax(succeeded)] for t in tables], self._prior)
        self._population = Population.best_of(
            points, misfit.scores(whole.transformed(tables), points), BATCH
        )
        return Misfit.at(whole, self._population.points[0], self._prior)

    def is_chaotic(self, misfit: Misfit) -> bool:
        """Whether most of the best runs are lost by runs that hardly differ from them."""
        stretch = misfit.stretch
        points = self._population.points[: np.clip(self._budget.trials(stretch, 0.01), 1, 16)]
        nudged = points + NUDGE * self._searched * np.sign(0.5 - points)
        residuals = stretch.transformed(self._tables(stretch, np.vstack([points, nudged])))
        runs, others = np.split(residuals.T + stretch.measured, 2)
        shares = list(map(misfit.weighing.followed, others - runs, runs))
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
        shares = self._searched & np.char.endswith(self._problem.unknowns.names, ".viscous_share")
        if not shares.any() or not len(self._scanned):
            return []
        points = np.where(shares, best < 0.5, self._scanned)
        population = self._evolved(misfit, points, 0.15)
        if population is None or population.scores[0] > self._scores(
            misfit, np.array(self.best(1))
        ):
            return []
        self._population = population
        self.evolve(misfit)
        return self.best(4)

    def renew(self, misfit: Misfit, best: np.ndarray) -> Misfit:
        """Evolve a population about the `best` point, and return the misfit that it was judged by.

        From now on it tries grease too, and unknown loads if the best run is out of step.
        """
        is_out_of_step = misfit.in_step(best) < LEAST_IN_STEP
        for fault in self._problem.faults if self._problem.mechanism.interfaces() else ():
            if fault.kind is FaultKind.GREASE or (fault.kind is FaultKind.LOAD and is_out_of_step):
                count, weight = _TRIED[fault.kind]
                indices = fault.indices[:count]
                self._searched[indices] = True
                self._prior = self._prior.with_weights(indices, weight)
                weights = np.minimum(misfit.prior.weights[indices], weight)
                prior = misfit.prior.with_weights(indices, weights)
                misfit = Misfit.at(misfit.stretch, best, prior)
        count = int(np.clip(self._budget.trials(misfit.stretch, 0.04), 8, 2 * BATCH))
        kept = self._population.points[: count // 4]
        fresh = self._trial_points(count - len(kept))
        # Some trials draw every coordinate afresh, and some only one or two.
        is_drawn = self._rng.random(fresh.shape) < np.geomspace(0.2, 1.0, len(fresh))[:, None]
        points = np.where(self._searched, np.vstack([kept, np.where(is_drawn, fresh, best)]), best)
        self._population = Population.best_of(points, self._scores(misfit, points), BATCH)
        self.evolve(misfit)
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
        prior = PriorRows(*(field[self._searched] for field in self._prior))
        points[1:, self._searched] = sobol_points(count - 1, prior, self._rng)
        return points

    def _one_loose_at_a_time(self) -> np.ndarray:
        """Return points with just one of several joints loose, since most joints are sound."""
        problem = self._problem
        scaling = problem.unknowns.scaling
        plays = [index for index in problem.plays if self._searched[index]]
        tight = problem.starting_point(self._prior)
        tight[plays] = 0.0
        points = []
        for index in plays if len(plays) > 1 else ():
            for level in _LEVELS:
                points.append(tight.copy())
                points[-1][index] = scaling.point(level * scaling.upper)[index]
        return np.reshape(points, (-1, problem.size))
