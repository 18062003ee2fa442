"""`SyntheticLikelihood`: the estimator for a rig that no run of the model can follow."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from ...sweeps.cluster import connected
from .. import diagnosis
from ..assessment import FAULTY, Evidence, Rival
from ..ensemble import BATCH
from ..estimator import AbstractEstimator, Options, Solution
from ..pilot import piloted
from ..problem import Problem
from ..rig.rig import Rig
from . import statistics, truncated
from .discrepancy import BandError, believed, by_signal, is_missed, is_quieter, unexplained_share
from .likelihood import Emulator, Likelihood
from .ringing import ringing_prior
from .runs import Runner, Runs
from .statistics import BandKey, OctaveBand
from .truncated import Normal

_FEWEST_ROUNDS = 10
_MOST_ROUNDS = 16
"""Between these two, the rounds end once the estimates have settled."""

_RUNS_PER_UNKNOWN = 6
"""A round has at least so many runs for each unknown."""

_WORK = 3e7
"""It has more if they fit within this work, in solver steps times states."""

_LOOSEST = 1e-5
"""The solver's tolerance. Runs that are compared by their statistics need no tighter one."""

_WIDENING = 1.2
"""The next round's points are spread this much wider than the likelihood, to surround the truth."""

_CONTRACTION = 3.0
"""They are at most this much narrower than the last round's."""

_TRIMMED = 0.2
"""This share of the runs is left out as least like the rest. A few wild ones would dominate."""

_DRAWS = 2000
"""The number of draws from which a posterior's mean and covariance are taken."""


class Round(NamedTuple):
    """The posterior's mean and standard deviations after a round."""

    point: np.ndarray
    deviations: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class SyntheticLikelihood(AbstractEstimator):
    """Compares the recording with the statistics of many runs, in rounds that close in on it.

    It is for a rig with impacts that neither one run nor windows can follow, and `fit` turns to it
    last. It needs no derivatives, and cannot be combined with `fit`'s `samples`.

    Each round draws points near the last posterior and runs them on every core, or on `fit`'s
    `device` or `client`. It then learns a normal likelihood from the runs' wavelet coefficients and
    band powers. Whatever the recording has that no run has counts as the model's error, and a
    frequency band that is mostly error is left out.

    The method is that of Wood (2010), doi:10.1038/nature09319. The statistics are reduced by
    regression, as in Fearnhead and Prangle (2012), doi:10.1111/j.1467-9868.2011.01010.x.

    Args:
        runs: The most runs in a round, if that leaves six for each unknown. More narrow the
            intervals, and take longer.
    """

    runs: int = 512

    def estimate(self, problem: Problem, options: Options) -> Solution:
        """Run the rounds, and gather the evidence of the last. `fit` calls this."""
        problem = problem.on(Rig.disturbed(problem.study))
        # Statistics cannot tell which faults are there, so all that have keys are allowed.
        prior = problem.stated_prior.holding(options.held)
        tolerance = max(float(problem.study.solver.tolerance), _LOOSEST)
        problem, cost = piloted(problem, prior, tolerance, options.rng)
        fewest = _RUNS_PER_UNKNOWN * max(int(prior.free.sum()), 12)
        wanted = int(max(min(_WORK / cost, self.runs), fewest))
        count = BATCH * math.ceil(wanted / BATCH)
        with nullcontext() if options.client is None else connected(options.client) as cluster:
            runner = Runner(problem, prior, options.rng, cluster, options.device)
            rounds, belief, likelihood = _rounds(runner, max(count, 2 * fewest), count)

        point = runner.whole(rounds[-1].point)
        evidence = _evidence(runner, rounds, belief, likelihood)
        errors = likelihood.errors
        has_missed = any(map(is_missed, by_signal(errors).values()))
        warnings = [] if has_missed or not is_quieter(errors) else diagnosis.about_quiet(problem)
        precision = evidence.information[0] + np.diag(prior.weights**2 + 0.01)
        variances = np.diag(np.linalg.inv(precision))

        def profile(index: int, start: np.ndarray) -> float:
            # The likelihood is normal by construction, and so its profiles are parabolas.
            return (start[index] - point[index]) ** 2 / variances[index]

        return Solution(
            problem=problem,
            point=point,
            prior=prior,
            evidence=evidence,
            trajectories=problem.runs(point),
            missed=range(len(problem.noise)) if has_missed else (),
            profile=profile,
            tolerance=float(problem.study.solver.tolerance),
            horizon=problem.duration,
            warnings=list(warnings),
            is_followed=False,
        )


def _rounds(runner: Runner, first_count: int, count: int) -> tuple[list[Round], Normal, Likelihood]:
    """Run the rounds. Return them, what was believed before them, and the last likelihood."""
    problem = runner.problem
    free = runner.prior.part(runner.prior.free)
    # A bounded parameter is uniform. Its slight curvature only keeps the matrix regular.
    precision = np.maximum(free.weights**2, 0.1)
    prior = Normal(np.diag(precision), precision * free.centre)
    observed: dict[BandKey, OctaveBand] = {}
    for index, forward in enumerate(problem.forwards):
        observed |= statistics.observed(forward, index)
    belief = ringing_prior(runner, observed, prior, first_count)
    proposal = belief
    point = truncated.mode(belief)
    rounds: list[Round] = []
    earlier = None
    while True:
        text = f"comparing with many runs, round {len(rounds) + 1}"
        problem.monitor.report(text, len(rounds) / _MOST_ROUNDS)
        fresh = runner.run(truncated.draw(proposal, count if rounds else first_count, runner.rng))
        # The last round's runs are used again, unless they spanned the whole of the bounds.
        emulator = _emulator(fresh.joined(earlier) if earlier else fresh, observed)
        earlier = fresh if rounds else None
        # The model's error is judged at the last point, and again at the mode that this gives.
        likelihood = Likelihood(emulator, point)
        likelihood = Likelihood(emulator, truncated.mode(likelihood.normal() + belief))
        normal = likelihood.normal()
        draws = truncated.draw(normal + belief, _DRAWS, runner.rng)
        point = draws.mean(axis=0)
        rounds.append(Round(point, draws.std(axis=0)))
        _record_checkpoint(problem, runner.whole(point), likelihood.errors)
        if _has_settled(rounds, free.weights == 0):
            return rounds, belief, likelihood
        proposal = _proposal(normal, belief, emulator.whitening, point)


def _emulator(runs: Runs, observed: Mapping[BandKey, OctaveBand]) -> Emulator:
    """Regress the runs' statistics on the unknowns, without the runs that are outliers."""
    scores = Emulator(runs, observed).outlier_scores()
    return Emulator(runs.only(scores <= np.quantile(scores, 1 - _TRIMMED)), observed)


def _has_settled(rounds: Sequence[Round], judged: np.ndarray) -> bool:
    """Whether the last four rounds agree on the `judged` coordinates, and no longer narrow."""
    if len(rounds) < _FEWEST_ROUNDS:
        return False
    if len(rounds) >= _MOST_ROUNDS:
        return True
    points = np.array([past.point[judged] for past in rounds[-4:]])
    before = rounds[-3].deviations[judged]
    now = rounds[-1].deviations[judged]
    return bool(np.all(np.abs(points - points[-1]) < 2 * now) and np.all(now > 0.8 * before))


def _proposal(
    likelihood: Normal, prior: Normal, whitening: np.ndarray, centre: np.ndarray
) -> Normal:
    """Return the distribution about `centre` from which the next round is drawn.

    `whitening` describes the spread of the last round's points.
    """
    root = np.linalg.inv(whitening)
    strengths, axes = np.linalg.eigh(root.T @ likelihood.precision @ root / _WIDENING**2)
    axes = whitening.T @ axes
    precision = axes * np.clip(strengths, 0, _CONTRACTION**2) @ axes.T + prior.precision
    return Normal(precision, precision @ centre)


def _evidence(
    runner: Runner, rounds: Sequence[Round], belief: Normal, likelihood: Likelihood
) -> Evidence:
    """Return the evidence of the last round.

    Its rivals are the rounds before it, and the estimates without each band or stretch of time.
    """
    prior = runner.prior
    selection = np.eye(len(prior.free))[prior.free]
    point = rounds[-1].point
    normal = likelihood.normal()
    mode = truncated.mode(normal + belief)
    others = [past.point for past in rounds[-4:-1]]
    others += [
        point + truncated.mode(part + belief) - mode for part in likelihood.without_each_part()
    ]
    information = selection.T @ normal.precision @ selection
    gradient = (normal.precision @ point - normal.information) @ selection

    # What the parameters can imitate of the model's error leaves no residual. It is taken to be as
    # large a share of each as the rest is of the signal's main bands.
    share = max(map(unexplained_share, by_signal(likelihood.errors).values()))
    problem = runner.problem
    shift = share * problem.unknowns.scaling.sizes(runner.whole(point)) * (prior.weights == 0)
    pull = (information + np.diag(prior.weights**2)) @ shift
    rivals = [Rival(runner.whole(other)) for other in others]
    evidence = Evidence(information[None], gradient, rivals, {"misfit": pull})
    return evidence if problem.study.is_exact else evidence.discounted(FAULTY**2)


def _record_checkpoint(
    problem: Problem, point: np.ndarray, errors: Mapping[BandKey, BandError]
) -> None:
    """Add a round to the fit's history, with the misfit that noise and model error would leave."""
    sizes = np.array([error.size for error in errors.values()])
    unexplained = sum(error.unexplained for error in errors.values())
    is_believed = believed(errors)
    share = np.average([is_believed[key] for key in errors], weights=sizes)
    problem.note(point, 1 + unexplained / sizes.sum(), float(share))
