"""The command line. Exit status: 0 done, 1 the computation failed, 2 bad input."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from ._errors import ComputationError, InputError, located
from .files.config import Config
from .files.document import parse_setting
from .files.examples import copy_example
from .files.recordings import write_run
from .files.results import FITTED, RESULT, write_fit
from .files.storage import make_folder
from .identification.fit import fit as fit_study
from .identification.plan import plan as plan_study
from .identification.study import Study
from .report.text import describe_fit, describe_plan, describe_study
from .simulation.run import Run
from .simulation.run import simulate as simulate_mechanism
from .simulation.status import Outcome

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML config.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the config. Repeatable."),
]
Data = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A recording, in place of the config's. Repeatable."),
]


@contextmanager
def _reported(config: Path | None = None) -> Iterator[None]:
    try:
        with located(file=config):
            yield
    except (InputError, ComputationError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


def _open(config: Path, settings: list[str] | None) -> Config:
    return Config(config, dict(map(parse_setting, settings or [])))


def _started(study: Study) -> Run:
    """The mechanism's first instant. One that cannot even start is bad input."""
    start = study.recordings[0].origin if study.recordings else 0.0
    run = simulate_mechanism(study.mechanism, [start, start + 1e-9], study.solver, start=start)
    if not run.status.ok:
        raise InputError(f"the mechanism cannot start: {run.status.message}")
    return run


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"diffclear {version('diffclear')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find how loose, bouncy and rough a machine's joints are, from a recording of it moving."""


@app.command()
def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An example, such as manipulator.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")],
) -> None:
    """Write a shipped example and its recording."""
    with _reported():
        config, *data = copy_example(name, folder)
    typer.echo(f"Wrote {', '.join(map(str, (config, *data)))}")
    path = shlex.quote(str(config))
    if "fit" in Config(config).document:
        typer.echo(f"Next: diffclear fit {path}{'' if data else ' --data FILE'}")
    else:
        typer.echo(f"Next: diffclear simulate {path} --out run.csv")


@app.command()
def check(config: ConfigPath, data: Data = None, settings: Settings = None) -> None:
    """Validate, assemble and describe a mechanism and its data."""
    with _reported(config):
        study = _open(config, settings).study(data or None)
        initial = _started(study)
    typer.echo(describe_study(study, initial))


@app.command()
def simulate(
    config: ConfigPath,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the sensors.")],
    data: Data = None,
    settings: Settings = None,
) -> None:
    """Simulate a mechanism and write its sensors in the layout that fit reads."""
    with _reported(config):
        source = _open(config, settings)
        study = source.study(data or None, inputs_only=True)
        times, start = study.times, 0.0
        if study.recordings:  # Its inputs drive the mechanism, so its times are the ones to use.
            times, start = study.recordings[0].times, study.recordings[0].origin
        if times is None:
            problem = 'is missing. Add it, with duration = "1 s" and rate = "1 kHz".'
            raise InputError(problem, "simulate")
        sources = [config, *source.data_files(data or None), *source.named_files("validation")]
        if out.exists() and out.resolve() in map(Path.resolve, sources):
            raise InputError(
                "is the config or one of its recordings. Choose another file.", "--out"
            )
        run = simulate_mechanism(study.mechanism, times, study.solver, start=start)
        if not run.status.ok:
            if int(run.status.code) in (Outcome.OPEN_LOOP, Outcome.BURIED):
                raise InputError(f"the mechanism cannot start: {run.status.message}")
            raise ComputationError(f"{config}: {run.status.message}")
        write_run(out, study.mechanism, run, source.document.get("fit", {}).get("time_column"))
    typer.echo(f"Wrote {len(times)} simulated samples to {out}")


@app.command()
def plan(config: ConfigPath, data: Data = None, settings: Settings = None) -> None:
    """Predict how well the planned sensors would determine each parameter."""
    with _reported(config):
        study = _open(config, settings).study(data or None, inputs_only=True)
        typer.echo(describe_plan(plan_study(study)))


@app.command()
def fit(
    config: ConfigPath,
    data: Data = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the search.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write the results. By default, ./NAME-fit."),
    ] = None,
    profiles: Annotated[
        bool, typer.Option("--profiles", help="Also trace each parameter's profile likelihood.")
    ] = False,
    settings: Settings = None,
) -> None:
    """Fit a mechanism's parameters to a recording."""
    folder = out or Path(f"{config.stem}-fit")
    with _reported(config):
        source = _open(config, settings)
        study = source.study(data or None)
        study.require_fit()
        make_folder(folder)  # Before the work, not after it.
        try:
            result = fit_study(study, seed=seed, profiles=profiles)
        except ComputationError:
            _started(study)
            raise
        try:  # Neither a closed pipe nor a full disk may lose the estimates.
            write_fit(folder, result, source, study, source.data_files(data or None))
        finally:
            typer.secho(describe_fit(result), fg=None if result.status == "ok" else "yellow")
    typer.echo(f"Wrote {folder / RESULT} and {folder / FITTED}")
