"""The misfit of single shooting: one run from the initial state, compared with each recording."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..descent import promised_gain
from ..loss import Linearization, quadratic, total
from ..parameters import PriorRows
from ..problem import Problem
from ..residuals import weighing_of
from ..rig.kinds import FaultKind
from ..tiles import KNEE, Weighing
from .stretch import Stretch

LEAST_IN_STEP = 0.55
"""A run follows a record if it is in step with this share of what the record holds."""

AT_THE_NOISE = 0.01
"""A run is at the noise if under this share of its residuals' coefficients are more than noise."""

_MOST_MOVING = 24
"""Where derivatives need solves, a descent moves at most so many of the uncertain values."""

_BLOCK_ROWS = 4096

_INCOHERENT = 1e-3
"""The weight that a descent keeps for a tile that the model does not follow at all."""


@dataclasses.dataclass(frozen=True, eq=False)
class Misfit:
    """The loss of a `stretch` under one `weighing` of its tiles, plus that of the `prior`.

    Only the coordinates that are `moving` have derivatives.
    """

    stretch: Stretch
    weighing: Weighing
    prior: PriorRows
    moving: np.ndarray

    @classmethod
    def of(cls, stretch: Stretch, tables: Sequence[np.ndarray], prior: PriorRows) -> "Misfit":
        """Make the misfit whose tiles are weighed by one run's residuals in each recording."""
        signals = stretch.without_gaps(tables)
        sensors = [sensor for _, sensor in stretch.signals]
        weighed = weighing_of(
            stretch.problem, stretch.tiling, sensors, signals, stretch.measured_signals
        )
        return cls(stretch, weighed, prior, _differentiable(stretch.problem, prior))

    @classmethod
    def at(cls, stretch: Stretch, point: np.ndarray, prior: PriorRows) -> "Misfit":
        """Make the misfit whose tiles are weighed by the residuals at a point."""
        return cls.of(stretch, [run.residuals for run in stretch.runs(point)], prior)

    def reweighed(self, point: np.ndarray) -> "Misfit":
        """Return the misfit whose tiles are weighed by the residuals at another point."""
        return dataclasses.replace(self, weighing=self.at(self.stretch, point, self.prior).weighing)

    def evened(self, point: np.ndarray, *, wholly: bool = False) -> "Misfit":
        """Return the misfit of plain least squares, with each sensor weighed as at a point.

        Unless it is evened `wholly`, a motion that the model lacks there still counts for little.
        """
        residuals = self.stretch.residuals(point)
        is_lacking = self.weighing.is_lacking(residuals, self.stretch.measured)
        if wholly:
            is_lacking = np.zeros_like(is_lacking)
        return dataclasses.replace(self, weighing=self.weighing.evened(residuals, is_lacking))

    def pruned(self, point: np.ndarray) -> "Misfit":
        """Hold still the uncertain values that hardly matter near a point."""
        stretch = self.stretch
        whole = dataclasses.replace(self, moving=_differentiable(stretch.problem, self.prior))
        most = _MOST_MOVING // 2 if stretch.by_secants else _MOST_MOVING
        if whole.moving.sum() <= _MOST_MOVING // 2:  # Too few to be worth a Jacobian of their own.
            return whole
        unknowns = stretch.problem.unknowns
        values = np.arange(unknowns.learned.stop, len(unknowns.keys))  # Those that have priors.
        values = values[~stretch.problem.is_timing[values]]
        # What the data say of each, beside what its prior does.
        curvatures = np.diag(whole.linearize(point).curvature)[values]
        of_priors = 2 * self.prior.weights[values] ** 2
        effects = np.nan_to_num(curvatures / of_priors - 1)
        is_idle = effects < 0.01
        if not stretch.problem.is_prescribed:
            is_idle[np.argsort(-effects)[most:]] = True
        moving = whole.moving.copy()
        moving[values[is_idle]] = False
        return dataclasses.replace(self, moving=moving)

    @property
    def is_pruned(self) -> bool:
        return not np.array_equal(self.moving, _differentiable(self.stretch.problem, self.prior))

    @property
    def metric(self) -> np.ndarray:
        """For each coordinate, the damping that holds it as 1 holds one that has only bounds."""
        return np.where(self.moving, np.maximum(self.prior.weights**2 / 36, 1.0), 1.0)

    def scores(self, residuals: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Rank trial `points`, each of which has a column of `residuals`.

        By the loss alone, a run with no impacts would beat one whose impacts are a little late.
        """
        measured = self.stretch.measured
        unlikeness = self.weighing.unlikeness(residuals + measured[:, None], measured)
        scores = self.weighing.loss(residuals) + unlikeness + self.of_priors(points)
        return np.nan_to_num(scores, nan=np.inf, posinf=np.inf)

    def is_at_the_noise(self, point: np.ndarray) -> bool:
        """Whether noise is all that is left at the point by which the tiles were weighed."""
        return self.weighing.misfit < AT_THE_NOISE and self.stretch.mean_square(point) < KNEE

    def followed(self, point: np.ndarray) -> float:
        """Return the share of what the record holds with which the run at a point is in step."""
        stretch = self.stretch
        return self.weighing.followed(stretch.residuals(point), stretch.measured)

    def in_step(self, point: np.ndarray, without: Sequence[int] = ()) -> float:
        """Return the share of the record that the run has, or of the run that the record has.

        The second allows for a motion that the model lacks. It proves nothing of a joint that seems
        tight, since a run with no rattle has nothing to be out of step.
        """
        measured = self.stretch.measured
        residuals = self.stretch.residuals(point)
        followed = self.weighing.followed(residuals, measured, without)
        plays = self.stretch.problem.plays
        if plays and np.all(point[plays] < 0.1):
            return followed
        return max(followed, self.weighing.followed(-residuals, measured + residuals, without))

    def holding(self, index: int) -> "Misfit":
        """Return the same loss, with one coordinate that no longer moves."""
        moving = self.moving.copy()
        moving[index] = False
        return dataclasses.replace(self, moving=moving)

    def has_converged(self, point: np.ndarray) -> bool:
        """Whether a Gauss-Newton step from a point would hardly lower the loss."""
        return promised_gain(point, self.linearize(point), self.metric) < 5

    def trust(self, residuals: np.ndarray) -> np.ndarray:
        """Return the factor by which a descent heeds each tile's derivatives."""
        if self.weighing.knee > KNEE:
            return np.ones(len(self.weighing.noise))
        measured = self.stretch.measured
        coherence = np.maximum(self.weighing.coherence(residuals, measured), _INCOHERENT)
        # Only a fault can supply a motion that the model lacks, so those tiles must be heeded.
        return np.where(self.weighing.is_lacking(residuals, measured), 1.0, coherence)

    def of_priors(self, points: np.ndarray) -> np.ndarray:
        return np.sum(self.prior.residuals(points) ** 2, axis=-1)

    def loss(self, point: np.ndarray) -> float:
        """Return the loss, which is infinite if a solve fails."""
        return float(self.weighing.loss(self.stretch.residuals(point)) + self.of_priors(point))

    def linearize(self, point: np.ndarray, earlier: np.ndarray | None = None) -> Linearization:
        """Return the loss with its gradient and its Gauss-Newton curvature."""
        at = point if earlier is None else earlier
        return self.linearize_with(point, self.stretch.jacobian_by(at, self.moving))

    @np.errstate(over="ignore", invalid="ignore")  # A wild run is dropped by its result.
    def linearize_with(self, point: np.ndarray, jacobian: np.ndarray) -> Linearization:
        """Linearise with a Jacobian that is at hand, whose columns are those that are `moving`."""
        stretch = self.stretch
        residuals = stretch.residuals(point)
        weights = self.weighing.weights(residuals) * self.trust(residuals)
        weights = 2 * stretch.tiling.spread(weights)
        selection = np.eye(len(point))[self.moving]
        of_data = Linearization(
            self.weighing.loss(residuals),
            (weights * residuals) @ jacobian @ selection,
            selection.T @ weighted_gram(jacobian, weights) @ selection,
        )
        prior = quadratic(
            point - self.prior.centre, np.diag(2 * self.prior.weights**2 * self.moving)
        )
        return total(of_data, prior._replace(loss=self.of_priors(point)))


def weighted_gram(jacobian: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the matrix of the normal equations, summed over blocks of rows to save memory."""
    rows, columns = jacobian.shape
    gram = np.zeros((columns, columns))
    for first in range(0, rows, _BLOCK_ROWS):
        block = slice(first, first + _BLOCK_ROWS)
        scaled = np.sqrt(weights[block, None]) * jacobian[block]
        gram += scaled.T @ scaled
    return gram


def _differentiable(problem: Problem, prior: PriorRows) -> np.ndarray:
    """Return a mask of the free coordinates, less the run-ins, which only choose among orbits."""
    mask = prior.free
    for (effect, _), indices in problem.unknowns.effects.items():
        if effect.kind is FaultKind.RUN_IN:
            mask[indices] = False
    return mask
