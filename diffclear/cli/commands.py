"""What each command does. Importing this takes a second or two."""

import shlex
import warnings
from pathlib import Path
from typing import Any

import typer

from .. import _api
from .._errors import ComputationError, InputError, located
from ..files.config import Config
from ..files.document import parse_setting
from ..files.examples import copy_example
from ..files.recordings import write_run
from ..files.results import FITTED, RESULT, write_fit
from ..files.storage import make_folder
from ..identification.study import Study
from ..report.text import (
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
    sources = [source.path, *source.data_files(data), *source.named_files("validation")]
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


def check(source: Config, data: Files) -> None:
    study = source.study(data)
    parts = [describe_study(study, _started(study))]
    if study.sweep:
        parts.append(describe_design(*prepare(**_sweep_arguments(study))))
    typer.echo("\n\n".join(parts))


def simulate(source: Config, data: Files, out: Path) -> None:
    study = source.study(data, inputs_only=True)
    times, start = _span(study)
    _keep_sources(source, data, out)
    run = _api.simulate(study.mechanism, times, study.solver, start=start)
    if not run.status.ok:
        if int(run.status.code) in (Outcome.OPEN_LOOP, Outcome.BURIED):
            raise InputError(f"the mechanism cannot start: {run.status.message}")
        raise ComputationError(f"{source.path}: {run.status.message}")
    write_run(out, study.mechanism, run, source.document.get("fit", {}).get("time_column"))
    typer.echo(f"Wrote {len(times)} simulated samples to {out}")


def plan(source: Config, data: Files) -> None:
    typer.echo(describe_plan(_api.plan(source.study(data, inputs_only=True))))


def fit(source: Config, data: Files, folder: Path, **options: Any) -> None:
    study = source.study(data)
    study.require_fit()
    make_folder(folder)  # Before the work, not after it.
    try:
        result = _api.fit(study, **options)
    except ComputationError:
        _started(study)
        raise
    try:  # Neither a closed pipe nor a full disk may lose the estimates.
        write_fit(folder, result, source, study, source.data_files(data))
    finally:
        typer.secho(describe_fit(result), fg=None if result.status == "ok" else "yellow")
    typer.echo(f"Wrote {folder / RESULT} and {folder / FITTED}")


def _sweep_arguments(study: Study) -> dict[str, Any]:
    """Those of `sweep`, once they are known to be good."""
    times, start = _span(study)
    model = {"mechanism": study.mechanism, "times": times, "solver": study.solver, "start": start}
    with located("sweep"):
        prepare(**model, **study.sweep)
    return {**model, **study.sweep}


def sweep(source: Config, data: Files, out: Path, device: str, scheduler: str | None) -> None:
    study = source.study(data, inputs_only=True)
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
    except InputError as error:
        error.key = {"client": "--scheduler", "device": "--device"}.get(error.key, error.key)
        raise
    typer.secho(describe_sweep(table), fg=None if table["ok"].all() else "yellow")
    typer.echo(f"Wrote {out}")
    if not table["ok"].any():
        raise ComputationError(f"{source.path}: every run failed.")
