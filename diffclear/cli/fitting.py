"""The `fit` and `compare` commands, which save their estimates before all that might fail."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict, Unpack

from .._errors import ComputationError, InputError
from ..files.candidates import candidates
from ..files.config import Config
from ..files.export.saving import export_result
from ..files.folders import OutputFolder, comparison_files, fit_files
from ..files.results import (
    COMPARISON,
    FITTED,
    MODULE,
    POSTERIOR,
    REPORT,
    RESULT,
    FitInputs,
    fitted_model_name,
)
from ..identification.fit import fit as fit_study
from ..identification.result import FitResult
from ..identification.study import Study
from ..inference.comparison import compare as compare_studies
from ..mechanism.inertia import require_resisted_joints
from ..report.page import write_report
from ..report.text import abridged, describe_comparison, describe_fit
from ..storage.writing import exclusive
from .common import Files, provenance, started
from .console import say, warn
from .outputs import check_outputs, input_files, save_or_rescue


class FitOptions(TypedDict):
    """The flags of `diffclear fit` that are arguments of the function `fit`."""

    seed: int
    profiles: bool
    samples: int | None
    device: str
    time_limit: float
    client: str | None


def _require_inertia(study: Study) -> None:
    """Refuse a joint that moves nothing, unless one of the parameters is what it moves."""
    rotors = {
        key: parameter.bounds[1]
        for key, parameter in study.parameters.items()
        if parameter.bounds and key.endswith(".rotor_inertia")
    }
    mechanism = study.mechanism.with_values(rotors)
    require_resisted_joints(mechanism.bodies, mechanism.joints)


@contextmanager
def _optional(what: str) -> Iterator[None]:
    """Turn a failure to write `what` into a warning, since the run is of use without it."""
    try:
        yield
    except (InputError, ComputationError) as error:
        warn(f"{what} was not written. {error}")


def _report(
    folder: Path, result: FitResult, source: Config, details: dict[str, str], force: bool
) -> None:
    config = source.document.as_string()
    write_report(
        result, folder / REPORT, title=source.path.stem, details=details, config=config, force=force
    )


def _copy_model(folder: Path, result: FitResult, model: Path, force: bool) -> None:
    name = fitted_model_name(model)
    with _optional(name):
        lost = export_result(result, model, folder / name, force).lost
        cannot = f". It cannot hold {abridged(lost)}." if lost else ""
        say(f"Wrote {MODULE} and {name} in {folder}{cannot}")


def _saved(write: Callable[[OutputFolder], Path], output: OutputFolder, force: bool) -> Path:
    """Call `write` on `output`, or if that fails on a temporary folder, which the error names."""

    def write_in(place: Path) -> Path:
        return write(output if place == output.path else OutputFolder(place, force))

    return save_or_rescue(write_in, output.path)


def _require_in_place(folder: Path, place: Path, what: str) -> None:
    """Fail if the results are not in `folder`, lest a script take the earlier ones for them."""
    if place != folder:
        raise ComputationError(
            f"{what} did not finish, so {folder} keeps its earlier results. These are in {place}."
        )


def fit(
    source: Config,
    data: Files,
    validation: Files,
    folder: Path,
    force: bool,
    **options: Unpack[FitOptions],
) -> None:
    study = source.study(data, validation)
    study.require_fit()
    _require_inertia(study)
    model = source.model()
    inputs = FitInputs(source, study, data, validation)
    details = provenance(source, source.files(data, validation))
    details |= {f"Model, note {count}": note for count, note in enumerate(study.notes, 1)}
    output = OutputFolder(folder, force)

    def checkpoint(result: FitResult) -> None:
        with _optional("the result so far"):
            output.checkpoint(result, inputs)

    with exclusive(folder):
        files = fit_files(folder, model, bool(options["samples"]))
        outputs = [("--out", path, kind) for path, kind in files.items()]
        check_outputs(outputs, input_files(source, data, validation), force)
        try:
            result = fit_study(study, checkpoint=checkpoint, **options)
        except ComputationError:
            started(study)  # If the mechanism cannot even start, that is the error to report.
            raise
        try:
            place = _saved(lambda output: output.write_fit(result, inputs), output, force)
        finally:  # Neither a full disk nor Ctrl-C may lose the estimates.
            say(describe_fit(result), color=None if result.status == "ok" else "yellow")
        samples = "" if result.sampling is None else f", {POSTERIOR}"
        say(f"Wrote {RESULT}{samples} and {FITTED} in {place}")
        if model is not None:
            _copy_model(place, result, model, force)
        _report(place, result, source, details, force)
        say(f"Wrote {REPORT} in {place}")
    _require_in_place(folder, place, "the fit")


def candidate_studies(
    source: Config, data: Files, validation: Files
) -> tuple[dict[str, Config], dict[str, Study]]:
    """Return the config and the study of each candidate in `[compare]`, by its name."""
    configs = candidates(source)
    studies = {}
    for name, config in configs.items():
        try:
            studies[name] = config.study(data, validation)
        except InputError as error:
            if error.file == source.path:
                error.key = f"compare.{name}: {error.key}"
            raise
    return configs, studies


def compare(
    source: Config,
    data: Files,
    validation: Files,
    folder: Path,
    holdout: float,
    seed: int,
    time_limit: float,
    force: bool,
) -> None:
    source.study(data, validation).require_fit()
    configs, studies = candidate_studies(source, data, validation)
    inputs = {name: FitInputs(configs[name], studies[name], data, validation) for name in configs}
    details = {name: provenance(source, configs[name].files(data, validation)) for name in configs}
    output = OutputFolder(folder, force)

    def checkpoint(name: str, result: FitResult) -> None:
        with _optional(f"the fit of {name}"):
            output.checkpoint(result, inputs[name], name)

    with exclusive(folder):
        files = comparison_files(folder, configs)
        outputs = [("--out", path, kind) for path, kind in files.items()]
        check_outputs(outputs, input_files(source, data, validation), force)
        ranking = compare_studies(
            studies, holdout=holdout, checkpoint=checkpoint, seed=seed, time_limit=time_limit
        )
        try:
            place = _saved(lambda output: output.write_comparison(ranking, inputs), output, force)
        finally:  # As in `fit`.
            say(describe_comparison(ranking))
        for candidate in ranking:
            name = candidate.name
            if candidate.result is not None:
                _report(place / name, candidate.result, configs[name], details[name], force)
    say(f"Wrote {COMPARISON}, and each candidate's fit and report, in {place}")
    if all(candidate.result is None for candidate in ranking):
        raise ComputationError(f"{source.path}: no candidate could be fitted.")
    _require_in_place(folder, place, "some candidates")
