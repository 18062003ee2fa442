"""What a fit showed besides the rig's differences from its model, in an engineer's words."""

from collections.abc import Iterator, Mapping

import numpy as np

from .. import _keys
from .._units import display_unit
from ..dynamics.bending import lowered
from ..mechanism.beams.beam import mode_text
from ..mechanism.cycle import rhythms
from .assessment import Uncertainty
from .estimator import Solution
from .findings import rounded
from .key_parts import KeyParts
from .problem import Problem
from .result import Estimate
from .rig.inertias import deformations, determined_combinations
from .steadiness import changing


def remarks(
    solution: Solution, uncertainty: Uncertainty, estimates: Mapping[str, Estimate]
) -> tuple[str, ...]:
    """Say what else the fit showed: speeds, steadiness, inertias, standstills, modes and inputs."""
    problem = solution.problem
    sentences = (
        *_speeds(solution),
        *_steadiness(solution, estimates),
        *_inertias(problem, uncertainty),
        *_standstills(problem),
        *_modes(problem, solution),
        *_noisy_inputs(problem, uncertainty),
    )
    return tuple(f"{sentence}." for sentence in sentences)


def _speeds(solution: Solution) -> Iterator[str]:
    """Give the speed of each recording whose speed or phase is not the drawing's."""
    study = solution.problem.study
    retimed = {
        recording.source: recording.pace
        for recording in study.recordings
        if recording.timing is not None and not recording.timing.is_as_drawn
    }
    for source, pace in retimed.items():
        paces = [part.pace for part in solution.excerpts if part.recording == source] or [pace]
        key = next(rhythms(study.mechanism)).rate_key
        symbol, size = display_unit(study.units, key, _keys.entry(study.mechanism, key).unit)
        drawn = float(study.mechanism.values()[key]) / size
        slowest = f"{drawn * min(paces):.4g}"
        fastest = f"{drawn * max(paces):.4g}"
        speed = slowest if slowest == fastest else f"{slowest} to {fastest}"
        name = KeyParts.of(key).owner
        yield f"In {source}, {name} ran at {speed} {symbol}. Its phase was found from the signal"


def _steadiness(solution: Solution, estimates: Mapping[str, Estimate]) -> Iterator[str]:
    """Say whether each play, and any other value that does, changes along a long recording."""
    problem = solution.problem
    changed = list(changing(solution.excerpts, estimates))
    plays = [problem.reported[index] for index in problem.plays]
    for name in dict.fromkeys([*plays, *changed]):
        values = [part.values[name] for part in solution.excerpts if name in part.values]
        if len(values) < 2 or not estimates[name].usable:
            continue
        symbol, size = display_unit(problem.study.units, name, estimates[name].unit, values[0])
        ends = (values[0], values[-1]) if name in changed else (min(values), max(values))
        first, last = (rounded(end / size, digits=4) for end in ends)
        amounts = f"{first} to {last} {symbol}".strip()
        if name in changed:
            yield f"{name} changes along the record, from {amounts}"
        else:
            yield f"{name} shows no change along the record: {amounts} in {len(values)} excerpts"


def _inertias(problem: Problem, uncertainty: Uncertainty) -> Iterator[str]:
    """Say how many combinations of the values of wholly uncertain bodies the data determine."""
    names = problem.unknowns.names
    indices = []
    for of_body in deformations(names).values():
        indices += [index for index in of_body if names[index] not in problem.rig.priors]
    if not indices:
        return
    covariance = uncertainty.formal[np.ix_(indices, indices)]
    count = determined_combinations(covariance, problem.unknowns.prior.weights[indices])
    yield (
        f"The data determine {count} combinations of the links' {len(indices)} inertial "
        "values. The rest cannot be separated, and stay near the model's"
    )


def _standstills(problem: Problem) -> Iterator[str]:
    """Say how much of each drive's signal was left out because its joint was stuck."""
    listed = []
    for name in problem.standstills[0]:
        share = np.mean(np.concatenate([masks[name] for masks in problem.standstills]))
        if share:
            listed.append(f"{100 * share:.2g} % of {name}")
    if listed:
        yield f"Left out, since friction held the joint still: {', '.join(listed)}"


def _modes(problem: Problem, solution: Solution) -> Iterator[str]:
    """Give the first mode of each beam, with the fitted values."""
    if problem.study.mechanism.meshes:
        for name, chain in lowered(problem.mechanism_at(solution.point)).chains.items():
            hertz = (frequency / (2 * np.pi) for frequency in chain.frequencies)
            yield f"As fitted, the first mode of {name} is at {mode_text(*hertz)}"


def _noisy_inputs(problem: Problem, uncertainty: Uncertainty) -> Iterator[str]:
    """Name the estimates whose variance is mostly the allowance for the inputs' noise."""
    is_mostly = uncertainty.movement.get("inputs", 0.0) ** 2 > uncertainty.deviations**2 / 2
    if names := [name for index, name in problem.reported.items() if is_mostly[index]]:
        yield (
            f"Noise in the measured inputs accounts for most of the interval of {', '.join(names)}."
            " A fit.bandwidth that filters more of it out would narrow that"
        )
