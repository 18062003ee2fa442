"""`compare`: which of several models best predicts data that it was not fitted to."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._errors import ComputationError, InputError, located, require_type, suggest
from ..identification.fit import fit
from ..identification.result import FitResult
from ..identification.study import Study
from ..recordings.recording import Recording


class Ranked(NamedTuple):
    """One candidate model's place in the outcome of `compare`.

    Args:
        name: The candidate's name among the studies.
        error: The root mean square of its held-out residuals, each divided by the standard
            deviation of its signal. It is infinite if the candidate could not be fitted, or lost a
            held-out recording.
        coverage: The share of the held-out data that it could follow, from 0 to 1.
        result: Its fit, or None if it could not be fitted.
        failure: Why it could not be fitted, or else empty.
    """

    name: str
    error: float
    coverage: float
    result: FitResult | None
    failure: str = ""


def compare(
    studies: Mapping[str, Study],
    holdout: float = 0.3,
    *,
    checkpoint: Callable[[str, FitResult], None] | None = None,
    **options: Any,
) -> tuple[Ranked, ...]:
    """Fit several models to the same data, and rank them by their error on held-out data.

    Only a study's stated `uncertain` values are allowed for, since ordinary tolerances could give a
    candidate the very effect that it leaves out.

    Args:
        studies: Two or more studies, by name, with the same sensors and samples.
        holdout: The share at the end of each recording to hold out, from 0.05 to 0.9. It is not
            used if the studies have `validation` recordings.
        checkpoint: A function that is given each study's name and its fit as soon as that is done,
            so that it can save it.
        **options: Further arguments for `fit`, such as `seed` or `time_limit`.

    Returns:
        A `Ranked` for each study, best first. Those that follow under 80 % as much of the held-out
        data as another does come last.

    Raises:
        InputError: If the studies' data differ, or an option is not one of `fit`'s.
    """
    _check_arguments(studies, holdout, options)
    ranking = []
    for name, study in studies.items():
        study = dataclasses.replace(study, exact=True)
        try:
            result = fit(study if study.validation else _split(study, holdout), **options)
        except ComputationError as error:
            ranking.append(Ranked(name, np.inf, 0.0, None, str(error)))
            continue
        if checkpoint is not None:
            checkpoint(name, result)
        ranking.append(Ranked(name, *_score(result), result))
    most = max(entry.coverage for entry in ranking)
    return tuple(sorted(ranking, key=lambda entry: (entry.coverage < 0.8 * most, entry.error)))


def _check_arguments(
    studies: Mapping[str, Study], holdout: float, options: Mapping[str, object]
) -> None:
    """Refuse whatever would stop the comparison, before the first fit has taken its time."""
    require_type(studies, Mapping, "studies", 'studies by name, as in {"dry": one, "oiled": other}')
    for name, study in studies.items():
        require_type(name, str, "studies", "text as each name")
        require_type(study, Study, f"studies.{name}", "a Study, as diffclear.load returns")
    known = [name for name in inspect.signature(fit).parameters if name != "study"]
    for option in options:
        if option not in known:
            raise InputError(f"is not an option of fit. {suggest(option, known)}", option)
    if len(studies) < 2:
        raise InputError("needs two or more studies, by name.")
    if not (isinstance(holdout, float) and 0.05 <= holdout <= 0.9):
        raise InputError(f"must be a share from 0.05 to 0.9, not {holdout!r}.", "holdout")
    first = next(iter(studies.values()))
    for name, study in studies.items():
        with located(name):
            study.require_fit()
            if not _has_the_same_data(study, first):
                raise InputError("has other sensors or samples than the first. Give all the same.")


def _has_the_same_data(one: Study, other: Study) -> bool:
    ours = _columns(one)
    theirs = _columns(other)
    if len(ours) != len(theirs) or len(one.validation) != len(other.validation):
        return False
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(ours, theirs, strict=True))


def _columns(study: Study) -> list[np.ndarray]:
    """List the times and the signals of all a study's recordings, in a fixed order."""
    columns = []
    for recording in (*study.recordings, *study.validation):
        columns.append(recording.times)
        columns += [recording.signals[name] for name in sorted(recording.signals)]
    return columns


def _split(study: Study, holdout: float) -> Study:
    """Return the study with the last `holdout` share of each recording moved to its validation.

    From a known start, the end can be predicted only by running on from the beginning. The held-out
    recording then keeps all its times, and has gaps in the part that is fitted.
    """
    fitted = []
    held_out = []
    for recording in study.recordings:
        late = np.arange(len(recording.times)) >= (1 - holdout) * len(recording.times)
        fitted.append(_part(recording, ~late))
        if study.initial_state == "unknown":
            end = dataclasses.replace(_part(recording, late), start=None)
        else:
            signals = {n: np.where(late, signal, np.nan) for n, signal in recording.signals.items()}
            end = dataclasses.replace(recording, signals=signals)
        held_out.append(dataclasses.replace(end, name=f"{recording.name}, last {holdout:.0%}"))
    return dataclasses.replace(study, recordings=fitted, validation=held_out)


def _part(recording: Recording, rows: np.ndarray) -> Recording:
    signals = {name: column[rows] for name, column in recording.signals.items()}
    inputs = {name: column[rows] for name, column in recording.inputs.items()}
    return dataclasses.replace(
        recording, times=recording.times[rows], signals=signals, inputs=inputs
    )


def _score(result: FitResult) -> tuple[float, float]:
    """Return the `error` and the `coverage` of a fit, as `Ranked` defines them."""
    squares = []
    for name, validation in result.validation.items():
        for sensor, fitted in validation.sensors.items():
            spread = np.nanstd(result.held_out[name].recording.signals[sensor])
            squares.append((fitted.rms / spread) ** 2 if spread else np.nan)
    validations = result.validation.values()
    coverage = float(np.mean([validation.coverage for validation in validations] or 0.0))
    usable = np.isfinite(squares).any() and all(validation.sensors for validation in validations)
    return float(np.sqrt(np.nanmean(squares))) if usable else np.inf, coverage
