"""The fit of each dated recording of one machine.

The first that can be fitted is the baseline, and is searched as any recording is. The later ones
start from it, and take the machine's masses and stiffnesses from it. So they are quick, and all
have the same steady bias. One that fits clearly better takes the baseline's place.
"""

import dataclasses
import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import optax

from .._errors import ComputationError, InputError
from ..identification import verdict
from ..identification.baseline import Baseline
from ..identification.descent import Descent
from ..identification.estimator import Options, Solution
from ..identification.excerpts import Excerpts, excerpts_of
from ..identification.judgement import judged
from ..identification.monitor import Monitor, OutOfTime
from ..identification.problem import Problem
from ..identification.result import Z95, Estimate, Excerpt
from ..identification.single_shooting.estimator import solution_of
from ..identification.single_shooting.pooling import LOST_SHARE, refitted, summaries
from ..identification.single_shooting.search import Search
from ..identification.solving import solve
from ..identification.steadiness import changing, scatter
from ..identification.study import Study
from ..identification.tiles import KNEE
from ..mechanism.cycle import timing_keys
from ..recordings.recording import Recording

_EFFORT = 0.25
"""The share of a whole search's work that a recording gets, when it starts from the baseline."""

_UNLIKE = 0.1
"""A recording is of another machine if the drawing misses its main motion by this share more than
twice what it does of the likest. That motion is the linkage's, and hardly changes as it wears."""

_UNRELATED = 0.8
"""It is so in any case if the drawing misses this share."""

UNSTEADY_BIAS = 0.5
"""The share of a fit's deviation that differs from record to record, though not within one. The
model's error changes with the speed, and the values that are shared are refined a little."""


class Visit(NamedTuple):
    """One dated recording, which is read only if it must be fitted."""

    name: str
    date: datetime.datetime
    read: Callable[[], Recording]
    identity: str = ""
    """What tells its contents from any other's, if its reading is to be remembered."""


class Reading(NamedTuple):
    """What one recording or inspection says of a machine.

    Args:
        parameters: The `Estimate` of each value by key. Its interval is the accuracy.
        repeatability: For each key, the half-width (95 %) within which the value would repeat if
            the machine had not changed. It is zero where that is not known.
        pace: The ratio of the machine's speed to the config's, if that was found.
        changing: The keys whose values change along the recording itself.
        warnings: What the fit had to say.
        excerpts: The parts of the recording that were fitted, with the values in each.
        mismatch: The share of the recording's main motion that the config as drawn misses.
        misfit: The root mean square of the fit's residuals, in units of the noise.
        is_inspection: Whether it was measured by other means, and so lacks the model's bias.
    """

    parameters: Mapping[str, Estimate]
    repeatability: Mapping[str, float]
    pace: float | None = None
    changing: Sequence[str] = ()
    warnings: Sequence[str] = ()
    excerpts: Sequence[Excerpt] = ()
    mismatch: float = 0.0
    misfit: float = 0.0
    is_inspection: bool = False

    @property
    def is_usable(self) -> bool:
        return any(estimate.usable for estimate in self.parameters.values())


@dataclasses.dataclass
class Memory:
    """The fits so far, by their visits' identities. `save` is called as each is added."""

    baseline: Baseline | None = None
    readings: dict[str, Reading] = dataclasses.field(default_factory=dict)
    save: Callable[["Memory"], None] = lambda memory: None


def readings_of(
    study: Study,
    visits: Sequence[Visit],
    memory: Memory,
    monitor: Callable[[str, float], Monitor],
    seed: int,
) -> dict[Visit, Reading | str]:
    """Return each visit's reading, or the reason for which it is set aside.

    `monitor` gives that of one fit, from the visit's name and the share of the work that is done.
    """
    fits = _Fits(memory, monitor, seed)
    fits.gather(_for_fits(study), visits)
    fits.fit_all()
    fits.repeat_the_poor()
    return {visit: _unless_useless(outcome) for visit, outcome in fits.outcomes.items()}


class _Fits:
    """The steps of `readings_of`, and the `outcomes` so far."""

    def __init__(self, memory: Memory, monitor: Callable[[str, float], Monitor], seed: int) -> None:
        self.outcomes: dict[Visit, Reading | str] = {}
        self._memory = memory
        self._monitor = monitor
        self._seed = seed
        self._waiting: dict[Visit, Excerpts] = {}
        self._baselines: dict[Visit, Baseline | None] = {}
        """The baseline as it stood after each visit's fit."""

    def gather(self, study: Study, visits: Sequence[Visit]) -> None:
        """Recall each visit's reading from an earlier run, or else read its excerpts."""
        for visit in sorted(visits, key=lambda visit: visit.date):
            if known := self._memory.readings.get(visit.identity):
                self.outcomes[visit] = known
                continue
            try:
                own = dataclasses.replace(study, recordings=visit.read())
                own.require_fit()
                self._waiting[visit] = excerpts_of(own, self._monitor(visit.name, 0.0), always=True)
            except (InputError, OutOfTime) as error:
                self.outcomes[visit] = _reason(error)

    def fit_all(self) -> None:
        """Fit the recordings in order of date, but for those of another machine."""
        mismatches = [
            outcome.mismatch
            for outcome in self.outcomes.values()
            if isinstance(outcome, Reading) and outcome.is_usable
        ]
        mismatches += [excerpts.mismatch for excerpts in self._waiting.values()]
        most = min(_UNLIKE + 2 * min(mismatches, default=0.0), _UNRELATED)
        for count, (visit, excerpts) in enumerate(self._waiting.items()):
            if excerpts.mismatch > most:
                self.outcomes[visit] = _unlike(excerpts.mismatch)
            else:
                self._fit(visit, count / len(self._waiting))

    def repeat_the_poor(self) -> None:
        """Fit again from any better baseline. A search may miss what a later one has found."""
        for visit, baseline in list(self._baselines.items()):
            reading = self.outcomes[visit]
            best = self._memory.baseline
            if best is None or best is baseline or isinstance(reading, str):
                continue
            if _is_worse(reading.misfit, best.misfit):
                self._fit(visit, 1.0, reading)

    def _fit(self, visit: Visit, done: float, earlier: Reading | None = None) -> None:
        """Fit one recording and remember it. Any `earlier` reading stands unless this is better."""
        memory = self._memory
        monitor = self._monitor(visit.name, done)
        options = Options(Descent(optax.sgd(1.0)), np.random.default_rng(self._seed))
        try:
            reading, baseline = _fitted(
                self._waiting[visit], memory.baseline, monitor, options, afresh=earlier is None
            )
        except (InputError, ComputationError, OutOfTime) as error:
            self.outcomes[visit] = earlier or _reason(error)
            return
        if earlier is not None and not reading.misfit < earlier.misfit:
            return
        if baseline and (not memory.baseline or _is_worse(memory.baseline.misfit, baseline.misfit)):
            memory.baseline = baseline
        self.outcomes[visit] = reading
        self._baselines[visit] = memory.baseline
        if visit.identity:
            memory.readings[visit.identity] = reading
            memory.save(memory)


def _is_worse(misfit: float, other: float) -> bool:
    """Whether one fit's residuals are clearly more than noise, and than another's."""
    return misfit**2 > KNEE * max(other**2, 1.0)


def _for_fits(study: Study) -> Study:
    """Leave out what a few cycles cannot show, and what each recording will say for itself."""
    mechanism = study.mechanism
    wearing = [name for name, joint in mechanism.joints.items() if getattr(joint, "wear", None)]
    unworn = mechanism.with_values({f"joints.{name}.wear": None for name in wearing})
    timing = timing_keys(mechanism)
    parameters = {
        key: parameter
        for key, parameter in study.parameters.items()
        if not (study.is_running and key in timing)
    }
    return dataclasses.replace(
        study, mechanism=unworn, parameters=parameters, recordings=(), validation=()
    )


def _reason(error: Exception) -> str:
    if isinstance(error, OutOfTime):
        return "Its fit reached the time limit. Raise that."
    if isinstance(error, InputError):  # The visit is named beside its reason.
        return str(InputError(error.problem, error.key))
    return str(error)


def _unlike(mismatch: float) -> str:
    if mismatch >= 1:
        return (
            "It shows no cycle of this machine. Check that the machine was running, the times' "
            "unit, and that the record holds two cycles or more."
        )
    return (
        f"It does not look like this machine: the config misses {mismatch:.0%} of its main "
        "motion. Check the file, its unit and the sensor's place, and that the speed is within a "
        "fifth of the config's."
    )


def _unless_useless(outcome: Reading | str) -> Reading | str:
    if isinstance(outcome, Reading) and not outcome.is_usable:
        return " ".join(["No value is usable.", *outcome.warnings])
    return outcome


def _fitted(
    excerpts: Excerpts,
    baseline: Baseline | None,
    monitor: Monitor,
    options: Options,
    *,
    afresh: bool,
) -> tuple[Reading, Baseline | None]:
    """Fit one recording. Return its reading, and a baseline if it can serve as one.

    If the `baseline` does not serve it, it is searched `afresh`, or else the fit fails.
    """
    solution = None
    if baseline is not None:
        solution = _beside(baseline, Problem(excerpts.steadiest, monitor), options)
    shares_the_bias = solution is not None or baseline is None
    if solution is None and not afresh:
        raise ComputationError("no run near the baseline follows it.")
    if solution is None:
        _, solution = solve(excerpts, monitor, None, options, pooling=False)
    is_one_run = solution.in_step > 0
    if is_one_run and solution.is_followed and len(excerpts.sampled.recordings) > 1:
        parts = refitted(solution, excerpts.sampled, options)
        solution = solution._replace(excerpts=summaries(parts))
    uncertainty, warnings = judged(solution, options)
    estimates = verdict.estimates(solution.problem, solution.point, uncertainty, warnings)

    share = UNSTEADY_BIAS if is_one_run and shares_the_bias else 1.0
    repeatability = {}
    for key, estimate in estimates.items():
        values = [part.values[key] for part in solution.excerpts]
        estimates[key] = _moved(estimate, float(np.median(values or [estimate.value])))
        repeatability[key] = _repeatability(estimate, values, share)
    pace = None
    if excerpts.steadiest.recordings[0].timing is not None:
        pace = float(np.mean([recording.pace for recording in excerpts.sampled.recordings]))
    reading = Reading(
        estimates,
        repeatability,
        pace=pace,
        changing=list(changing(solution.excerpts, estimates)),
        warnings=[warning.message for warning in warnings],
        excerpts=solution.excerpts,
        mismatch=excerpts.mismatch,
        misfit=solution.misfit(),
    )
    if not (is_one_run and reading.is_usable):
        return reading, None
    return reading, Baseline.of(solution, uncertainty.deviations)


def _repeatability(estimate: Estimate, values: list[float], share: float) -> float:
    """Return the 95 % margin within which an estimate would repeat.

    `values` are the excerpts' own, and `share` is the part of its bias that other records lack.
    """
    margin = np.ptp(estimate.interval or (0.0, 0.0)) / 2
    if share >= 1:
        return float(margin)
    # Without excerpts to compare, the noise's own part is taken to be as large again.
    own = Z95 * scatter(values) if len(values) > 1 else share * margin
    return float(np.hypot(share * margin, own))


def _beside(baseline: Baseline, problem: Problem, options: Options) -> Solution | None:
    """Search near the baseline. Return None if no run there follows the recording as well."""
    problem, start, prior = baseline.applied(problem)
    own = options._replace(prior=baseline.narrowed(problem, prior), effort=_EFFORT)
    try:
        found = Search(problem, own, runs=256).around(start, baseline.misfit**2)
    except ComputationError:
        return None
    if not found.is_in_step() or found.in_step() < baseline.in_step - LOST_SHARE:
        return None
    solution = solution_of(found, options)
    # The baseline's knowledge has the same bias as this recording's, and must not count twice.
    was_free = prior.free & solution.prior.free
    weights = np.where(
        was_free, np.minimum(prior.weights, solution.prior.weights), solution.prior.weights
    )
    return solution._replace(prior=solution.prior._replace(weights=weights))


def _moved(estimate: Estimate, value: float) -> Estimate:
    """Return an estimate with another value, and an interval as wide about that."""
    if estimate.interval is None:
        return estimate
    change = value - estimate.value
    lower, upper = estimate.interval
    if lower != 0:  # An interval that reaches zero still does.
        lower += change
    return Estimate(value, estimate.unit, (lower, upper + change), estimate.usable)
