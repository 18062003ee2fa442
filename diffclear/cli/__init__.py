"""The command line. Exit status: 0 done, 1 the computation failed, 2 bad input."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from .._defaults import TIME_LIMIT
from .._errors import ComputationError, InputError, located
from .console import reporting, say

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
Imports = Annotated[
    list[Path] | None,
    typer.Option(
        "--import", metavar="FILE.py", help="Run this file first, for its own kinds of part."
    ),
]
Data = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A recording, in place of the config's. Repeatable."),
]


Validation = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A recording to hold out and check against. Repeatable."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the search.")]
NoiseSeed = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="Add the sensors' noise and quantisation, from this seed."
    ),
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Also draw a picture.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace outputs that are other files, even recordings.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Give large batches to this Dask scheduler.")
]
TimeLimit = Annotated[
    float, typer.Option(metavar="SECONDS", help="Then a fit returns its best so far. inf is none.")
]


class DeviceName(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


class GearSensors(StrEnum):
    GYRO = "gyro"
    ENCODERS = "encoders"
    MOTORS = "motors"


Device = Annotated[
    DeviceName, typer.Option(help="Where to compute. A GPU pays only in large sweeps.")
]

_FLAGS = {
    "client": "--scheduler",
    "device": "--device",
    "time_limit": "--time-limit",
    "samples": "--samples",
    "place": "--place",
    "duration": "--duration",
    "rate": "--rate",
}
"""The flag for each argument of the Python functions that an error may name."""


@contextmanager
def _commands(config: Path | None = None) -> Iterator[ModuleType]:
    """The commands themselves, with their errors turned into a message and an exit status."""
    # Importing and tracing make millions of lasting objects, which are not worth combing through.
    gc.set_threshold(1_000_000, 50, 100)
    atexit.register(gc.freeze)
    from . import commands, plugins  # These load JAX, which `--help` must not wait for.

    plugins.import_shipped_parts()
    try:
        with reporting(), located(file=config):
            yield commands
    except (InputError, ComputationError) as error:
        if isinstance(error, InputError):
            error.key = _FLAGS.get(error.key, error.key)
        say(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


def _show_version(wanted: bool) -> None:
    if wanted:
        with reporting():
            say(f"diffclear {version('diffclear')}")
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
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="An example, such as manipulator, or a URDF or MJCF file."
        ),
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")],
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOG", help="A robot's log, whose columns are matched to its joints."),
    ] = None,
    gears: Annotated[
        GearSensors | None,
        typer.Option(help="Describe a robot's reducers in full, as these sensors see them."),
    ] = None,
    settings: Settings = None,
) -> None:
    """Write a shipped example and its recording, or a first config for a robot."""
    with _commands() as run:
        run.init(name, folder, data, settings, None if gears is None else gears.value)


@app.command()
def check(
    config: ConfigPath,
    data: Data = None,
    plot: Plot = None,
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Validate, assemble and describe a mechanism and its data, and turn it through its cycle."""
    with _commands(config) as run:
        run.check(run.begin(config, settings, imports), data or None, plot, force)


@app.command()
def simulate(
    config: ConfigPath,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the sensors.")],
    data: Data = None,
    plot: Plot = None,
    animate: Annotated[
        Path | None, typer.Option(metavar="FILE.gif", help="Also save an animation.")
    ] = None,
    noise_seed: NoiseSeed = None,
    device: Device = DeviceName.CPU,
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Simulate a mechanism and write its sensors in the layout that fit reads."""
    with _commands(config) as run:
        source = run.begin(config, settings, imports, device.value)
        run.simulate(source, data or None, out, plot, animate, noise_seed, force)


@app.command()
def plan(
    config: ConfigPath,
    data: Data = None,
    place: Annotated[
        str | None,
        typer.Option(metavar="SENSOR", help="Rank places for this accelerometer or gyro."),
    ] = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="Then it gives up. inf is none.")
    ] = TIME_LIMIT,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Predict how well a motion determines each parameter, and where a sensor is best put."""
    with _commands(config) as run:
        run.plan(run.begin(config, settings, imports), data or None, place, time_limit)


@app.command()
def design(
    config: ConfigPath,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the motion.")],
    duration: Annotated[str, typer.Option(metavar="TIME", help="From 2 to 60 s.")] = "10 s",
    rate: Annotated[str, typer.Option(metavar="FREQUENCY", help="That of the samples.")] = "1 kHz",
    seed: Seed = 0,
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Find the motion of an arm that determines its parameters best, within its limits."""
    with _commands(config) as run:
        run.design(run.begin(config, settings, imports), duration, rate, out, seed, force)


@app.command()
def fit(
    config: ConfigPath,
    data: Data = None,
    validation: Validation = None,
    seed: Seed = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write the results. By default, ./NAME-fit."),
    ] = None,
    profiles: Annotated[
        bool, typer.Option("--profiles", help="Also trace each parameter's profile likelihood.")
    ] = False,
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", help="Also draw N posterior samples in each of four chains."),
    ] = None,
    device: Device = DeviceName.CPU,
    time_limit: TimeLimit = TIME_LIMIT,
    scheduler: Scheduler = None,
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Fit a mechanism's parameters to a recording."""
    with _commands(config) as run:
        source = run.begin(config, settings, imports, device.value)
        folder = out or Path(f"{config.stem}-fit")
        options = {
            "seed": seed,
            "profiles": profiles,
            "device": device.value,
            "time_limit": time_limit,
            "client": scheduler,
            "samples": samples,
        }
        run.fit(source, data or None, validation or None, folder, force, **options)


@app.command()
def trend(
    config: ConfigPath,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Recordings whose names begin with their dates, in place of the config's.",
        ),
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option(
            "--limit",
            metavar="KEY=VALUE",
            help="An upper limit; or KEY>VALUE, a lower. Repeatable.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write the results. By default, ./NAME-trend."),
    ] = None,
    seed: Seed = 0,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="Then a recording is set aside. inf is none.")
    ] = TIME_LIMIT,
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Fit dated recordings, and say when a value reaches its limit. Each is fitted only once."""
    with _commands(config) as run:
        source = run.begin(config, settings, imports)
        folder = out or Path(f"{config.stem}-trend")
        run.trend(source, files or [], limits or [], folder, seed, time_limit, force)


@app.command()
def export(
    config: ConfigPath,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to write it: .xml for MJCF, or .urdf.")
    ],
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Write a config's mechanism as MJCF or URDF, with a NumPy module for its friction."""
    with _commands(config) as run:
        run.export(run.begin(config, settings, imports), out, force)


@app.command()
def compare(
    config: ConfigPath,
    data: Data = None,
    validation: Validation = None,
    holdout: Annotated[
        float,
        typer.Option(metavar="SHARE", help="Without validation, hold out this end of the data."),
    ] = 0.3,
    seed: Seed = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write the results. By default, ./NAME-compare."),
    ] = None,
    time_limit: TimeLimit = TIME_LIMIT,
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Fit a config's candidate models, and rank them by held-out error."""
    with _commands(config) as run:
        source = run.begin(config, settings, imports)
        folder = out or Path(f"{config.stem}-compare")
        run.compare(
            source, data or None, validation or None, folder, holdout, seed, time_limit, force
        )


@app.command()
def sweep(
    config: ConfigPath,
    out: Annotated[Path, typer.Option(metavar="FILE.nc", help="Where to write the results.")],
    data: Data = None,
    plot: Plot = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="Where to write a tolerance study's report. By default, FILE-report.html.",
        ),
    ] = None,
    noise_seed: NoiseSeed = None,
    device: Device = DeviceName.CPU,
    scheduler: Scheduler = None,
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Run a config's sweep or tolerance study. If it is stopped, the same command resumes it."""
    with _commands(config) as run:
        source = run.begin(config, settings, imports, "cpu" if scheduler else device.value)
        run.sweep(
            source, data or None, out, device.value, scheduler, plot, noise_seed, report, force
        )


@app.command()
def wear(
    config: ConfigPath,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write the clearance's growth.")
    ] = None,
    data: Data = None,
    plot: Plot = None,
    force: Force = False,
    settings: Settings = None,
    imports: Imports = None,
) -> None:
    """Forecast a joint's wear from its model, and draw its worn shape."""
    with _commands(config) as run:
        run.wear(run.begin(config, settings, imports), data or None, out, plot, force)
