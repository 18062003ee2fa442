"""What each command does. Importing this takes a second or two."""

import hashlib
import shlex
import sys
import warnings
from pathlib import Path
from typing import Any

import typer

from .. import _api
from .._errors import ComputationError, InputError, located
from ..files.candidates import candidates
from ..files.config import Config
from ..files.document import parse_setting
from ..files.examples import copy_example
from ..files.results import COMPARISON, FITTED, REPORT, RESULT, write_comparison, write_fit
from ..files.runs import write_run
from ..files.storage import make_folder
from ..identification.result import FitResult
from ..identification.study import Study
from ..report.text import (
    describe_comparison,
    describe_design,
    describe_fit,
    describe_plan,
    describe_study,
    describe_sweep,
)
from ..simulation.run import Run
from ..simulation.status import Outcome
from ..sweeps.ledger import partial_folder
from ..sweeps.request import prepare
from .startup import use_compilation_cache, use_device

Files = list[Path] | None


def begin(config: Path, settings: list[str] | None, device: str = "cpu") -> Config:
    use_compilation_cache()
    use_device(device)
    with located(file=config):
        return Config(config, dict(map(parse_setting, settings or [])))


def _started(study: Study) -> Run:
    """The mechanism's first instant. One that cannot even start is bad input."""
    start = study.recordings[0].origin if study.recordings else 0.0
    run = _api.simulate(study.mechanism, [start, start + 1e-9], study.solver, start=start)
    if not run.status.ok:
        raise InputError(f"the mechanism cannot start: {run.status.message}")
    return run


def _span(study: Study) -> tuple[Any, float]:
    """The times at which to report a run, and its start."""
    if study.recordings and study.mechanism.measured_inputs():
        return study.recordings[0].times, study.recordings[0].origin
    if study.times is None:
        raise InputError(
            'is missing. Add it, with duration = "1 s" and rate = "1 kHz".', "simulate"
        )
    return study.times, 0.0


def _keep_sources(source: Config, data: Files, out: Path) -> None:
    sources = [source.path, *source.files(data)]
    if out.exists() and out.resolve() in map(Path.resolve, sources):
        raise InputError("is the config or one of its recordings. Choose another file.", "--out")


def init(name: str, folder: Path) -> None:
    config, *data = copy_example(name, folder)
    typer.echo(f"Wrote {', '.join(map(str, (config, *data)))}")
    path, tables = shlex.quote(str(config)), Config(config).document
    if "fit" in tables:
        typer.echo(f"Next: diffclear fit {path}{'' if data else ' --data FILE'}")
    elif "sweep" in tables:
        typer.echo(f"Next: diffclear sweep {path} --out sweep.nc")
    else:
        typer.echo(f"Next: diffclear simulate {path} --out run.csv")


def _plotting(picture: Path | None, film: Path | None = None) -> Any:
    """`diffclear.plot`, if it is needed. The files' names are checked before the work."""
    if picture is None and film is None:
        return None
    from .. import plot
    from ..report import canvas, drawing

    for path, check in ((picture, canvas.check_picture), (film, drawing.check_film)):
        if path is not None:
            check(path)
    return plot


def _save(figure: Any, path: Path) -> None:
    from ..report.canvas import save

    save(figure, path)
    typer.echo(f"Wrote {path}")


def check(source: Config, data: Files, picture: Path | None) -> None:
    plot, study = _plotting(picture), source.study(data)
    initial = _started(study)
    parts = [describe_study(study, initial)]
    if study.sweep:
        parts.append(describe_design(*prepare(**_sweep_arguments(study))))
    if "compare" in source.document:
        parts.append(f"Candidates to compare: {', '.join(_candidate_studies(source, [], [])[1])}")
    typer.echo("\n\n".join(parts))
    if picture is not None:
        _save(plot.mechanism(study.mechanism, initial), picture)


def simulate(
    source: Config, data: Files, out: Path, picture: Path | None, film: Path | None
) -> None:
    plot, study = _plotting(picture, film), source.study(data, inputs_only=True)
    times, start = _span(study)
    _keep_sources(source, data, out)
    run = _api.simulate(study.mechanism, times, study.solver, start=start)
    if not run.status.ok:
        if int(run.status.code) in (Outcome.OPEN_LOOP, Outcome.BURIED):
            raise InputError(f"the mechanism cannot start: {run.status.message}")
        if int(run.status.code) == Outcome.DRIVES_CONFLICT:
            raise InputError(run.status.message)
        raise ComputationError(f"{source.path}: {run.status.message}")
    write_run(out, study.mechanism, run, source.document.get("fit", {}).get("time_column"))
    typer.echo(f"Wrote {len(times)} simulated samples to {out}")
    if picture is not None:
        _save(plot.run(study.mechanism, run), picture)
    if film is not None:
        plot.animation(study.mechanism, run, film)
        typer.echo(f"Wrote {film}")


def plan(source: Config, data: Files) -> None:
    typer.echo(describe_plan(_api.plan(source.study(data, inputs_only=True))))


def _keep(folder: Path, result: FitResult, source: Config, study: Study, *files: Files) -> None:
    write_fit(folder, result, source, study, *files)
    details = {"Command": shlex.join(["diffclear", *sys.argv[1:]])}
    for index, file in enumerate(source.files(*files), 1):
        with file.open("rb") as stream:
            details[f"File {index}"] = (
                f"{file}, SHA-256 {hashlib.file_digest(stream, 'sha256').hexdigest()}"
            )
    config = source.document.as_string()
    _api.write_report(
        result, folder / REPORT, title=source.path.stem, details=details, config=config
    )


def fit(source: Config, data: Files, validation: Files, folder: Path, **options: Any) -> None:
    study = source.study(data, validation)
    study.require_fit()
    make_folder(folder)  # Before the work, not after it.
    try:
        result = _api.fit(study, **options)
    except ComputationError:
        _started(study)
        raise
    try:  # Neither a closed pipe nor a full disk may lose the estimates.
        _keep(folder, result, source, study, data, validation)
    finally:
        typer.secho(describe_fit(result), fg=None if result.status == "ok" else "yellow")
    typer.echo(f"Wrote {RESULT}, {FITTED} and {REPORT} in {folder}")


def _candidate_studies(source: Config, *files: Any) -> tuple[dict[str, Config], dict[str, Study]]:
    configs, studies = candidates(source), {}
    for name, config in configs.items():
        try:
            studies[name] = config.study(*files)
        except InputError as error:
            if error.file == source.path:
                error.key = f"compare.{name}: {error.key}"
            raise
    return configs, studies


def compare(source: Config, data: Files, validation: Files, folder: Path, **options: Any) -> None:
    source.study(data, validation).require_fit()
    configs, studies = _candidate_studies(source, data, validation)
    make_folder(folder)
    ranking = _api.compare(studies, **options)
    try:
        write_comparison(folder, ranking)
        for name, _, _, result, _ in ranking:
            if result is not None:
                _keep(folder / name, result, configs[name], studies[name], data, validation)
    finally:
        typer.echo(describe_comparison(ranking))
    typer.echo(f"Wrote {COMPARISON}, and each candidate's fit and report, in {folder}")
    if all(own.result is None for own in ranking):
        raise ComputationError(f"{source.path}: no candidate could be fitted.")


def _sweep_arguments(study: Study) -> dict[str, Any]:
    """Those of `sweep`, once they are known to be good."""
    times, start = _span(study)
    model = {"mechanism": study.mechanism, "times": times, "solver": study.solver, "start": start}
    with located("sweep"):
        prepare(**model, **study.sweep)
    return {**model, **study.sweep}


def sweep(
    source: Config, data: Files, out: Path, device: str, scheduler: str | None, picture: Path | None
) -> None:
    plot, study = _plotting(picture), source.study(data, inputs_only=True)
    if not study.sweep:
        example = '"joints.elbow.clearance" = ["0.1 mm", "0.2 mm"]'
        raise InputError(f"is missing. Add it, with keys such as {example}.", "sweep.parameters")
    for key in source.overridden & study.sweep["parameters"].keys():
        raise InputError(f"is swept. To change its values, set sweep.parameters.{key}.", key)
    arguments = _sweep_arguments(study)
    _keep_sources(source, data, out)
    if partial_folder(out).is_dir():
        typer.echo(f"Resuming from {partial_folder(out)}", err=True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* runs failed; see")
            table = _api.sweep(**arguments, out=out, device=device, client=scheduler)
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished runs are kept: give the same command to resume.", err=True)
        raise typer.Exit(130) from None
    typer.secho(describe_sweep(table), fg=None if table["ok"].all() else "yellow")
    typer.echo(f"Wrote {out}")
    if picture is not None:
        _save(plot.sweep(table), picture)
    if not table["ok"].any():
        raise ComputationError(f"{source.path}: every run failed.")
