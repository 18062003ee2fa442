"""The output folder of a fit or a comparison, in which no result is ever lost.

An earlier fit's files get a number, as in `result.1.json`, when those of a new one take their
names. A run that got less far than the one before does not take them, and goes into a subfolder.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from ..identification.result import UNFINISHED, FitResult
from ..inference.comparison import Ranked
from ..storage import kinds
from ..storage.writing import Kind, write_text, writing_to
from .results import (
    COMPARISON,
    FITTED,
    MODULE,
    POSTERIOR,
    REPORT,
    RESULT,
    FitInputs,
    comparison_text,
    fitted_config_text,
    fitted_model_name,
    result_text,
)

SPARE = "unfinished"
"""The subfolder for a run that must not take the place of a finished one."""

_KINDS = {
    RESULT: kinds.RESULT,
    FITTED: kinds.CONFIG,
    REPORT: kinds.REPORT,
    POSTERIOR: kinds.POSTERIOR,
    "fitted.urdf": kinds.MODEL,
    "fitted.xml": kinds.MODEL,
    MODULE: kinds.MODULE,
}


def fit_files(folder: Path, model: Path | None = None, samples: bool = False) -> dict[Path, Kind]:
    """List the files that a fit writes in `folder`, given any `model` that its config names."""
    names = [RESULT, FITTED, REPORT]
    if samples:
        names.append(POSTERIOR)
    if model is not None:
        names += [fitted_model_name(model), MODULE]
    return {folder / name: _KINDS[name] for name in names}


def comparison_files(folder: Path, names: Iterable[str]) -> dict[Path, Kind]:
    """List the files that a comparison of the candidates with these `names` writes."""
    files = {folder / COMPARISON: kinds.COMPARISON}
    for name in names:
        files |= fit_files(folder / name)
    return files


def _holds_finished_fit(folder: Path) -> bool:
    if not kinds.RESULT.is_at(folder / RESULT):
        return False
    warnings = json.loads((folder / RESULT).read_bytes()).get("warnings", [])
    return not any(warning["code"] in UNFINISHED for warning in warnings)


def _finished_share(folder: Path) -> float:
    """Return the share of the candidates of a comparison in `folder` whose fits finished."""
    if not kinds.COMPARISON.is_at(folder / COMPARISON):
        return 0.0
    candidates = json.loads((folder / COMPARISON).read_bytes())["candidates"]
    finished = [
        c["status"] != "failed" and _holds_finished_fit(folder / c["name"]) for c in candidates
    ]
    return fmean(finished or [0.0])


class OutputFolder:
    """Where one run of `fit` or `compare` writes, both as it goes and at its end.

    With `force`, files of other kinds are replaced.
    """

    def __init__(self, path: Path, force: bool = False) -> None:
        self.path = path
        self._force = force
        self._checkpoints: set[Path] = set()
        """The folders that hold only this run's own results so far, which need not be kept."""

    def checkpoint(self, result: FitResult, inputs: FitInputs, candidate: str = "") -> None:
        """Save a fit that is still going on, or one `candidate` of a comparison that is."""
        is_taken = _finished_share(self.path) if candidate else _holds_finished_fit(self.path)
        folder = (self.path / SPARE if is_taken else self.path) / candidate
        self._write_fit(folder, result, inputs)
        self._checkpoints.add(folder)

    def write_fit(self, result: FitResult, inputs: FitInputs) -> Path:
        """Write a fit's estimates, samples and config, and return the folder that they are in."""
        is_worse = not result.is_finished and _holds_finished_fit(self.path)
        folder = self.path / SPARE if is_worse else self.path
        self._write_fit(folder, result, inputs)
        self._discard_checkpoints(but=[folder])
        return folder

    def write_comparison(self, ranking: Sequence[Ranked], inputs: Mapping[str, FitInputs]) -> Path:
        """Write the ranking and each candidate's fit, and return the folder that they are in."""
        fits = {ranked.name: ranked.result for ranked in ranking if ranked.result is not None}
        share = sum(fit.is_finished for fit in fits.values()) / len(ranking)
        folder = self.path / SPARE if share < _finished_share(self.path) else self.path
        earlier = [path for name in fits for path in self._earlier(folder / name)]
        if kinds.COMPARISON.is_at(folder / COMPARISON):
            earlier.append(folder / COMPARISON)
        kind = kinds.COMPARISON.unless(self._force)
        write_text(folder / COMPARISON, comparison_text(ranking), kind, keep=earlier)
        for name, result in fits.items():
            self._write_fit(folder / name, result, inputs[name])
        self._discard_checkpoints(but=[folder / name for name in fits])
        return folder

    def _earlier(self, folder: Path) -> list[Path]:
        """List the files that another run's fit has left in `folder`."""
        if folder in self._checkpoints:
            return []
        return [folder / name for name, kind in _KINDS.items() if kind.is_at(folder / name)]

    def _write_fit(self, folder: Path, result: FitResult, inputs: FitInputs) -> None:
        """Write what took longest to compute first, so that a later failure cannot lose it."""
        text = result_text(folder, result, inputs)
        write_text(folder / RESULT, text, kinds.RESULT.unless(self._force), self._earlier(folder))
        posterior = result.posterior
        if posterior is not None:
            from .posterior import write_posterior  # xarray takes half a second to import.

            write_posterior(folder / POSTERIOR, posterior, self._force)
        text = fitted_config_text(folder, result, inputs)
        write_text(folder / FITTED, text, kinds.CONFIG.unless(self._force))

    def _discard_checkpoints(self, but: Iterable[Path]) -> None:
        for folder in self._checkpoints - set(but):
            with writing_to(folder):
                (folder / RESULT).unlink(missing_ok=True)
                (folder / FITTED).unlink(missing_ok=True)
            for emptied in (folder, self.path / SPARE):
                with suppress(OSError):
                    emptied.rmdir()
