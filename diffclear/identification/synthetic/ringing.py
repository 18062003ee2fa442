"""A first guess for the values that tune a resonance, from the recording's spectrum.

A run that rings at the wrong frequency is further from the record than one that does not ring at
all, so no regression over wide bounds leads to such a value. The spectra are compared instead.
"""

import re
from collections.abc import Mapping

import numpy as np

from ..problem import Problem
from . import truncated
from .runs import Runner, Runs
from .statistics import BandKey, OctaveBand, spectrum
from .truncated import Normal

_TUNING_KEYS = re.compile(r"(bodies\..*\.beam\.\w+_stiffness(\.\w+)?|sensors\..*\.resonance)$")
"""Matches the keys of the values that set a natural frequency."""

_BEST_SHARE = 0.06
"""The share of the runs that is taken to ring as the record does."""

_LEAST_ERROR = 0.08
"""The relative deviation of a frequency from a spectrum, whose peaks repeated impacts blur."""


def ringing_prior(
    runner: Runner, observed: Mapping[BandKey, OctaveBand], prior: Normal, count: int
) -> Normal:
    """Add to `prior` what the spectrum says of each parameter that sets a natural frequency.

    That takes two rounds of `count` runs, of which the second closes in on the first's best. If
    there is no such parameter, `prior` itself is returned.
    """
    problem = runner.problem
    names = problem.reported.items()
    indices = [index for index, name in names if _TUNING_KEYS.match(problem.unknowns.keys[name])]
    if not indices:
        return prior
    is_tuning = np.isin(np.flatnonzero(runner.prior.free), indices)
    guess = prior
    for widening in (2.0, 1.0):
        problem.monitor.report("looking for the ringing", 0.0)
        runs = runner.run(truncated.draw(guess, count, runner.rng))
        order = np.argsort(-_spectral_similarity(runs, observed))
        best = runs.points[order[: max(int(_BEST_SHARE * count), 8)]]
        centre = np.median(best, axis=0)
        spread = np.maximum(
            1.5 * np.median(np.abs(best - centre), axis=0),
            _least_deviations(problem, runner.whole(centre))[runner.prior.free],
        )
        precision = is_tuning / (widening * spread) ** 2
        guess = prior + Normal(np.diag(precision), precision * centre)
    return guess


def _least_deviations(problem: Problem, point: np.ndarray) -> np.ndarray:
    """Return each coordinate's least deviation. A stiffness goes as its frequency squared."""
    powers = np.array([1 if name.endswith(".resonance") else 2 for name in problem.unknowns.names])
    return _LEAST_ERROR * powers * problem.unknowns.scaling.sizes(point) + 1e-6


def _spectral_similarity(runs: Runs, observed: Mapping[BandKey, OctaveBand]) -> np.ndarray:
    """Return the Bhattacharyya coefficient of each run's spectrum and the record's.

    It is summed over the signals. It heeds where the power is and not how much there is, so a run
    need not have the right losses.
    """
    similarity = np.zeros(len(runs.points))
    for signal in sorted({band_key[:2] for band_key in observed}):
        # The lowest bands are too short to have a spectrum. They hold the gross motion.
        keys = [key for key in observed if key[:2] == signal and spectrum(observed[key]).size]
        if not keys:
            continue
        record = np.concatenate([spectrum(observed[key]) for key in keys], axis=-1)
        model = np.concatenate([spectrum(runs.bands[key]) for key in keys], axis=-1)
        model_shares = model / model.sum(axis=1)[:, None]
        similarity += np.sqrt(model_shares) @ np.sqrt(record / record.sum())
    return similarity
