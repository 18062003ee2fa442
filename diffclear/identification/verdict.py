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
    lows = problem.unknowns.scaling.values(point - margins)
    highs = problem.unknowns.scaling.values(point + margins)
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
    scaling = problem.unknowns.scaling
    units = problem.units()
    values = scaling.values(point)
    slopes = scaling.slopes(point)
    intervals = _intervals(problem, point, uncertainty)
    parts = _parts(problem, point)
    by_name = {}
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
        law = parts.get(law_key)
        if field == "restitution" and isinstance(law, AbstractHysteresisContact):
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
    # There are always three, so that one compilation serves estimates with and without intervals.
    ends = nominal.interval or (nominal.value, nominal.value)
    ratios = np.array([nominal.value, *ends]).clip(1e-6, 1)
    if law.damping != "exact":
        ratios = _rebound_ratios(law, ratios)
    value, low, high = ratios.tolist()
    interval = None if nominal.interval is None else (low, high)
    return Estimate(value, "", interval, usable=nominal.usable)


def allowances(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty, free: np.ndarray
) -> dict[str, Allowance]:
    """Return what the fit made of each uncertain value that was `free`, by key.

    A body that is uncertain as a whole is reported by its mass, centre and inertia.
    """
    values = problem.unknowns.scaling.values(point)
    units = problem.units()
    intervals = _intervals(problem, point, uncertainty)
    by_key = {}
    for index, (key, prior) in enumerate(problem.priors.items(), problem.unknowns.learned.stop):
        if free[index]:
            allowed = (prior.lower, prior.upper)
            by_key[key] = Allowance(float(values[index]), units[key], intervals[index], allowed)

    names = problem.unknowns.names
    slopes = problem.unknowns.scaling.slopes(point)
    covariance = uncertainty.covariance * np.outer(slopes, slopes)
    for name, indices in deformations(names).items():
        for index in indices:
            by_key.pop(names[index], None)
        widths = np.array([problem.priors[names[index]].upper * free[index] for index in indices])
        block = covariance[np.ix_(indices, indices)]
        inertial = inertial_allowances(
            problem.mechanism.bodies[name], values[indices], block, widths
        )
        by_key |= {f"bodies.{name}.{key}": allowance for key, allowance in inertial.items()}
    return by_key


def correlations(problem: Problem, uncertainty: Uncertainty) -> dict[str, dict[str, float]]:
    """Return the correlation of each pair of the user's parameters, by their names."""
    names = problem.reported
    matrix = np.clip(uncertainty.correlations, -1, 1)
    return {a: {b: float(matrix[i, j]) for j, b in names.items()} for i, a in names.items()}


def loosest(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty, rng: np.random.Generator
) -> dict[str, float]:
    """Return each fitted play's probability of being the largest in its unit, likeliest first.

    The probabilities are counted over draws from the estimates' normal distribution.
    """
    units = problem.units()
    probabilities = {}
    for unit in ("m", "rad"):
        plays = [index for index in problem.plays if units[problem.reported[index]] == unit]
        if len(plays) < 2:
            continue
        scaling = problem.unknowns.scaling.part(np.array(plays))
        deviations = np.minimum(uncertainty.deviations[plays], 1.0)
        correlation = uncertainty.correlations[np.ix_(plays, plays)]
        draws = rng.multivariate_normal(0 * deviations, correlation, 4000, check_valid="ignore")
        points = np.clip(point[plays] + draws * deviations, 0, 1)
        largest = np.argmax(scaling.values(points), axis=1)
        shares = np.bincount(largest, minlength=len(plays)) / len(largest)
        # Among those that are equally likely, the larger estimate comes first.
        for place in np.lexsort((-scaling.values(point[plays]), -shares)):
            probabilities[problem.reported[plays[place]]] = float(shares[place])
    return probabilities
