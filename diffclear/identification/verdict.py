"""From a solution to each parameter's estimate, and whether it can be used."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from .. import _keys
from .._fields import Role
from ..laws.contact import AbstractHysteresisContact
from .assessment import Uncertainty
from .problem import Problem
from .result import NOTES, Z95, Allowance, Estimate, FitWarning
from .rig.inertias import deformations, inertial_allowances


def _intervals(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty
) -> list[tuple[float, float] | None]:
    """Return each value's 95 % interval in SI units, or None where it is not determined.

    It may reach beyond the bounds, but not beyond what is valid. That of a play which may be at its
    lower bound reaches down to zero.
    """
    margins = np.minimum(Z95 * uncertainty.deviations, 1.0)
    lows, highs = (problem.unknowns.scaling.values(point + side * margins) for side in (-1, 1))
    intervals: list[tuple[float, float] | None] = []
    for index, entry in enumerate(problem.entries.values()):
        least, most = entry.spec.limits
        if entry.spec.role is Role.PLAY and point[index] <= margins[index]:
            lows[index] = 0.0
        interval = max(float(lows[index]), float(least)), min(float(highs[index]), float(most))
        intervals.append(interval if uncertainty.determined[index] else None)
    return intervals


def is_sound(warnings: Sequence[FitWarning]) -> bool:
    """Whether no warning puts the fit as a whole in doubt."""
    return all(warning.code in NOTES or warning.parameter for warning in warnings)


def estimates(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty, warnings: Sequence[FitWarning]
) -> dict[str, Estimate]:
    """Return the estimates of the user's parameters, by name.

    One is usable unless a warning is about it, or about all of them.
    """
    scaling, units, by_name = problem.unknowns.scaling, problem.units(), {}
    values, slopes = scaling.values(point), scaling.slopes(point)
    intervals, parts = _intervals(problem, point, uncertainty), _parts(problem, point)
    for index, name in problem.reported.items():
        moves = {
            cause: float(by[index] * slopes[index]) for cause, by in uncertainty.movement.items()
        }
        estimate = Estimate(
            float(values[index]),
            units[name],
            intervals[index],
            usable=is_sound(warnings) and all(warning.parameter != name for warning in warnings),
            movement=moves,
        )
        law_key, _, field = problem.unknowns.keys[name].rpartition(".")
        if field == "restitution" and isinstance(law := parts[law_key], AbstractHysteresisContact):
            estimate = estimate._replace(rebound=_rebound(law, estimate))
        by_name[name] = estimate
    return by_name


def _parts(problem: Problem, point: np.ndarray) -> dict[str, object]:
    return {key: part for key, part, _ in _keys.walk(problem.mechanism_at(point))}


@jax.jit
def _rebound_ratios(law: AbstractHysteresisContact, restitutions: np.ndarray) -> jax.Array:
    return jax.lax.map(lambda r: dataclasses.replace(law, restitution=r).rebound(), restitutions)


def _rebound(law: AbstractHysteresisContact, nominal: Estimate) -> Estimate:
    """Convert the estimate of a law's nominal restitution to the rebound of a free impact."""
    ratios = np.array([nominal.value, *(nominal.interval or (nominal.value,) * 2)]).clip(1e-6, 1)
    value, low, high = (ratios if law.damping == "exact" else _rebound_ratios(law, ratios)).tolist()
    return Estimate(value, "", nominal.interval and (low, high), usable=nominal.usable)


def allowances(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty, free: np.ndarray
) -> dict[str, Allowance]:
    """Return what the fit made of each uncertain value that was `free`, by key.

    A body that is uncertain as a whole is reported by its mass, centre and inertia.
    """
    values, units = problem.unknowns.scaling.values(point), problem.units()
    intervals = _intervals(problem, point, uncertainty)
    by_key = {
        key: Allowance(
            float(values[index]), units[key], intervals[index], (prior.lower, prior.upper)
        )
        for index, (key, prior) in enumerate(problem.priors.items(), problem.unknowns.learned.stop)
        if free[index]
    }
    slopes, names = problem.unknowns.scaling.slopes(point), problem.unknowns.names
    covariance = uncertainty.covariance * np.outer(slopes, slopes)
    for name, indices in deformations(names).items():
        widths = np.array([problem.priors[names[index]].upper * free[index] for index in indices])
        by_key = {
            key: each for key, each in by_key.items() if key not in map(names.__getitem__, indices)
        }
        body, block = problem.mechanism.bodies[name], covariance[np.ix_(indices, indices)]
        inertial = inertial_allowances(body, values[indices], block, widths)
        by_key |= {f"bodies.{name}.{key}": allowance for key, allowance in inertial.items()}
    return by_key


def correlations(problem: Problem, uncertainty: Uncertainty) -> dict[str, dict[str, float]]:
    """Return the correlation of each pair of the user's parameters, by their names."""
    names, matrix = problem.reported, np.clip(uncertainty.correlations, -1, 1)
    return {a: {b: float(matrix[i, j]) for j, b in names.items()} for i, a in names.items()}


def loosest(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty, rng: np.random.Generator
) -> dict[str, float]:
    """Return each fitted play's probability of being the largest in its unit, likeliest first.

    The probabilities are counted over draws from the estimates' normal distribution.
    """
    units, probabilities = problem.units(), {}
    for unit in ("m", "rad"):
        plays = {
            i: problem.reported[i] for i in problem.plays if units[problem.reported[i]] == unit
        }
        if len(plays) > 1:
            chosen = np.array(list(plays))
            deviations = np.minimum(uncertainty.deviations[chosen], 1.0)
            correlation = uncertainty.correlations[np.ix_(chosen, chosen)]
            draws = rng.multivariate_normal(0 * deviations, correlation, 4000, check_valid="ignore")
            points = np.clip(point[chosen] + draws * deviations, 0, 1)
            largest = np.argmax(problem.unknowns.scaling.part(chosen).values(points), axis=1)
            shares = np.bincount(largest, minlength=len(plays)) / len(largest)
            order = np.lexsort((-problem.unknowns.scaling.values(point)[chosen], -shares))
            probabilities |= {plays[int(chosen[place])]: float(shares[place]) for place in order}
    return probabilities
