"""`compare`: which of several models best predicts data that it was not fitted to."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._errors import ComputationError, InputError, located, require_type, suggest
from .fit import fit
from .recording import Recording
from .result import FitResult
from .study import Study


class Ranked(NamedTuple):
    """One candidate. Its `result` is None if it could not be fitted, and `failure` then says why.

    `error` is the RMS of its held-out residuals over the spread of each signal, and `coverage`
    the share of the held-out data that it could follow.
    """

    name: str
    error: float
    coverage: float
    result: FitResult | None
    failure: str = ""


def compare(
    studies: Mapping[str, Study], holdout: float = 0.3, **options: Any
) -> tuple[Ranked, ...]:
    """Fit each of `studies` to the same data, and rank them by held-out error, best first.

    What is held out is the studies' `validation`, or else the last `holdout` share of each
    recording. `options` go to `fit`. A candidate that follows far less of the data ranks last.
    Only a study's own `uncertain` values are allowed for: ordinary tolerances could give a
    candidate the very effect that it leaves out.
    """
    require_type(studies, Mapping, "studies", 'studies by name, as in {"dry": one, "oiled": other}')
    for name, study in studies.items():
        require_type(name, str, "studies", "text as each name")
        require_type(study, Study, f"studies.{name}", "a Study, as diffclear.load returns")
    known = [*inspect.signature(fit).parameters][1:]
    for option in options.keys() - set(known):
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
    found = []
    for name, study in studies.items():
        study = dataclasses.replace(study, uncertain=study.uncertain or {})
        try:
            result = fit(study if study.validation else _split(study, holdout), **options)
            found.append(Ranked(name, *_score(result), result))
        except ComputationError as error:
            found.append(Ranked(name, np.inf, 0.0, None, str(error)))
    most = max(own.coverage for own in found)
    return tuple(sorted(found, key=lambda own: (own.coverage < 0.8 * most, own.error)))


def _has_the_same_data(one: Study, other: Study) -> bool:
    def data(study: Study) -> list[np.ndarray]:
        recordings = (*study.recordings, *study.validation)
        return [
            own for r in recordings for own in (r.times, *map(r.signals.get, sorted(r.signals)))
        ]  # type: ignore

    pairs = data(one), data(other)
    alike = (np.array_equal(a, b, equal_nan=True) for a, b in zip(*pairs, strict=False))
    return (
        len(pairs[0]) == len(pairs[1])
        and len(one.validation) == len(other.validation)
        and all(alike)
    )


def _split(study: Study, holdout: float) -> Study:
    """From a known start, the end must be predicted by running on from the beginning."""
    fitted, held = [], []
    for recording in study.recordings:
        late = np.arange(len(recording.times)) >= (1 - holdout) * len(recording.times)
        fitted.append(_part(recording, ~late))
        if study.initial_state == "unknown":
            end = dataclasses.replace(_part(recording, late), start=None)
        else:
            signals = {n: np.where(late, own, np.nan) for n, own in recording.signals.items()}
            end = dataclasses.replace(recording, signals=signals)
        held.append(dataclasses.replace(end, name=f"{recording.name}, last {holdout:.0%}"))
    return dataclasses.replace(study, recordings=fitted, validation=held)


def _part(recording: Recording, rows: np.ndarray) -> Recording:
    signals, inputs = (
        {name: own[rows] for name, own in columns.items()}
        for columns in (recording.signals, recording.inputs)
    )
    return dataclasses.replace(
        recording, times=recording.times[rows], signals=signals, inputs=inputs
    )


def _score(result: FitResult) -> tuple[float, float]:
    squares = []
    for name, found in result.validation.items():
        for sensor, own in found.sensors.items():
            spread = np.nanstd(result.held_out[name].recording.signals[sensor])
            squares.append((own.rms / spread) ** 2 if spread else np.nan)
    coverage = float(np.mean([found.coverage for found in result.validation.values()] or 0.0))
    usable = np.isfinite(squares).any() and all(own.sensors for own in result.validation.values())
    return float(np.sqrt(np.nanmean(squares))) if usable else np.inf, coverage
