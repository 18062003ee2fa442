"""The one assessment: from what an estimator has seen to each unknown's uncertainty.

An interval has three sources. The first is the curvature of the loss, in which a model's error
counts for few independent values. The second is the rivals that fit about as well. The third is
the shift that a known error of the computation would cause, such as an unfinished descent.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .parameters import PriorRows
from .result import Z95
from .tiles import Weighing

REFINEMENT = 30.0
"""How much tighter the solve is that shows the solver's error."""

TIGHTEST = 1e-12
"""Beyond this tolerance, rounding undoes any further gain."""

IMPERFECT = 1.5
"""No contact law is quite a rig's, and the parameters absorb the difference unseen. So the
deviations that the data give are this many times wider, unless the study is exact."""

FAULTY = 2.5
"""What takes its place for a rig that has needed a fault, or that leaves more than noise. A fault's
form is only a guess, and what is left is a fault for which the fit has no model."""

_RIVALRY = 8.0
"""A rival's weight falls by e for each so much that its loss lies beyond the interval's level. That
is about how far the ripples of a rough loss move it."""

_RESOLVED = 2.0
"""A tile's derivatives count only for what exceeds this many times their numerical error."""

_UNKNOWN = 1e-2
"""The precision that stands for none: a deviation of ten times the bounds."""


class Rival(NamedTuple):
    """Another estimate, and by how much its loss is above the best one's."""

    point: np.ndarray
    rise: float = 0.0


class Evidence(NamedTuple):
    """What the data say about the unknowns, near an estimator's optimum."""

    information: np.ndarray
    """Each sensor's part of the precision matrix, as `(sensors, unknowns, unknowns)`."""
    gradient: np.ndarray
    """Half of the derivative of the data's loss."""
    rivals: Sequence[Rival] = ()
    pulls: Mapping[str, np.ndarray] = {}
    """By cause, how a known error of the computation changes that `gradient`."""
    is_rough: bool = False
    """Whether the loss has ripples, which may have stopped the descent short of its optimum."""
    is_checked: bool = True
    """Whether the solves that show the solver's error succeeded."""

    def discounted(self, factor: float) -> "Evidence":
        """Return the evidence of data whose loss is divided by a `factor`."""
        rivals = [Rival(point, rise / factor) for point, rise in self.rivals]
        pulls = {cause: pull / factor for cause, pull in self.pulls.items()}
        return self._replace(
            information=self.information / factor,
            gradient=self.gradient / factor,
            rivals=rivals,
            pulls=pulls,
        )


class Linearized(NamedTuple):
    """Residuals and their Jacobian, as wavelet coefficients."""

    residuals: np.ndarray
    jacobian: np.ndarray


def linear_evidence(
    weighing: Weighing,
    measured: np.ndarray,
    fitted: Linearized,
    refined: Linearized,
    prior: PriorRows,
    sensors: int,
    minimised: Weighing | None = None,
) -> Evidence:
    """Work out the evidence of a least-squares optimum. The Jacobians have the free columns.

    `refined` is from a much tighter solve. Only what the two Jacobians agree on is information, and
    only where the model is in step with the record. If the optimum is that of another weighing than
    the best, as `minimised`, the information is less, as in the sandwich of White (1982),
    doi:10.2307/1912526.
    """
    tiling = weighing.tiling
    is_checked = all(np.isfinite(part).all() for part in (*fitted, *refined))
    if not is_checked:
        fitted = fitted._replace(jacobian=np.zeros_like(fitted.jacobian))
        refined = fitted
    # The columns are scaled by their priors' deviations. Bounds alone have a variance of 1/12.
    deviations = 1 / np.hypot(prior.weights[prior.free], 12**0.5)
    coherence = weighing.coherence(fitted.residuals, measured)
    used = (minimised or weighing).weights(fitted.residuals)
    tiles = tiling.spread(np.arange(len(used)))
    overweights = tiling.spread(used / weighing.weights(fitted.residuals))[:, None]

    selection = np.eye(len(prior.free))[prior.free] / deviations[:, None]
    information = []
    # Column by column, how the gradient follows from the residuals, and from the solver's error.
    sources = np.c_[fitted.residuals, refined.residuals - fitted.residuals]
    gradients = np.zeros((len(prior.free), 2))
    for sensor in range(sensors):
        rows = tiling.spread(tiling.sensors == sensor)
        jacobian = fitted.jacobian[rows].clip(-1e50, 1e50) * deviations
        errors = jacobian - refined.jacobian[rows].clip(-1e50, 1e50) * deviations
        # A tile counts only as far as its derivatives stand above their own error.
        sizes = np.bincount(tiles[rows], np.sum(jacobian**2, axis=1), len(used))
        error_sizes = np.bincount(tiles[rows], np.sum(errors**2, axis=1), len(used))
        agreement = np.clip(1 - _RESOLVED**2 * error_sizes / (sizes + 1e-300), 0.0, 1.0)
        roots = np.sqrt(used * coherence * agreement)[tiles[rows], None]
        shapes, strengths, axes = np.linalg.svd(roots * jacobian, full_matrices=False)
        # A direction that is only the first Jacobian's error is absent from the second.
        confirmed = np.sum(shapes * (roots * (jacobian - errors) @ axes.T), axis=0)
        resolved = np.clip(2 * confirmed - strengths, 0.0, strengths)
        sensitivity = resolved[:, None] * axes @ selection
        # The filling of the sandwich. It is the identity if the best weighing was minimised.
        scatter = shapes.T @ (overweights[rows] * shapes)
        gains = np.linalg.solve(scatter, sensitivity).T
        information.append(gains @ sensitivity)
        gradients += gains @ shapes.T @ (roots * sources[rows])
    pulls = {"solver": gradients[:, 1]}
    return Evidence(np.array(information), gradients[:, 0], pulls=pulls, is_checked=is_checked)


class Uncertainty(NamedTuple):
    """How well a point is known, in the coordinates of the unit cube."""

    covariance: np.ndarray
    conditional: np.ndarray
    """Each coordinate's standard deviation if all the others were known."""
    formal: np.ndarray
    """The covariance that the loss's curvature gives, before anything is added."""
    unbounded_step: np.ndarray
    """How far the descent would go on if there were no bounds."""
    movement: Mapping[str, np.ndarray] = {}
    """By cause, the standard deviations that `widened` has added."""

    @property
    def deviations(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def determined(self) -> np.ndarray:
        """Whether each interval is any narrower than the bounds."""
        return Z95 * self.deviations < 0.5

    @property
    def correlations(self) -> np.ndarray:
        return self.covariance / np.outer(self.deviations, self.deviations)

    def valley(self, index: int) -> np.ndarray:
        """Return the step of one formal deviation in a coordinate, with the others refitted."""
        return self.formal[index] * self.determined / np.sqrt(self.formal[index, index])

    def widened(self, movement: Mapping[str, np.ndarray]) -> "Uncertainty":
        """Add independent errors, each given as standard deviations under the name of its cause."""
        # One that could not be worked out is taken to span the bounds.
        movement = {cause: np.nan_to_num(by, nan=1.0, posinf=1.0) for cause, by in movement.items()}
        added = sum(deviations**2 for deviations in movement.values())
        # Rows and columns are scaled alike, which keeps the correlations.
        factors = np.sqrt(1 + added / self.deviations**2)
        covariance = self.covariance * np.outer(factors, factors)
        return self._replace(covariance=covariance, movement={**self.movement, **movement})


def equilibrated_inverse(precision: np.ndarray) -> np.ndarray:
    """Invert a precision matrix at a unit diagonal, so that unequal scales cost no accuracy."""
    sizes = np.sqrt(np.diag(precision))
    unit = precision / np.outer(sizes, sizes) + 1e-14 * np.eye(len(sizes))
    return np.linalg.inv(unit) / np.outer(sizes, sizes)


def assess(
    point: np.ndarray, prior: PriorRows, evidence: Evidence, without: Iterable[int] = ()
) -> Uncertainty:
    """Return the uncertainty of an optimum, `without` what the sensors of these indices say."""
    information = np.delete(evidence.information, list(without), axis=0).sum(axis=0)
    precision = information + np.diag(np.maximum(prior.weights**2, _UNKNOWN))
    covariance = equilibrated_inverse(precision)
    gradient = evidence.gradient + prior.weights * prior.residuals(point)
    formal = Uncertainty(
        covariance=covariance,
        conditional=np.diag(precision) ** -0.5,
        formal=covariance,
        unbounded_step=-covariance @ gradient,
    )

    movement = {cause: np.abs(covariance @ pull) for cause, pull in evidence.pulls.items()}
    if evidence.is_rough:
        is_inside = np.abs(point - 0.5) < 0.499  # A value at its bound has a warning of its own.
        movement["descent"] = np.abs(formal.unbounded_step) * is_inside
    # The deviation whose interval would just reach each rival, less for one that fits worse.
    reaches = [
        np.abs(other - point) / Z95 * np.exp(-max(rise - Z95**2, 0.0) / _RIVALRY)
        for other, rise in evidence.rivals
    ]
    if reaches:
        # A rival that the curvature already allows adds nothing.
        beyond = np.max(reaches, axis=0) ** 2 - formal.deviations**2
        movement["rivals"] = np.sqrt(np.maximum(beyond, 0.0))
    return formal.widened(movement)
