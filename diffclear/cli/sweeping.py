"""The `sweep` command, which reports a sweep over random builds as a tolerance study."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import typer

from .._errors import ComputationError, InputError, join_key
from .._units import Units
from ..files.config import Config
from ..identification.study import Study
from ..report.page import write_report
from ..report.sweep_text import describe_sweep
from ..report.tolerance_text import describe_tolerances
from ..storage import kinds
from ..storage.writing import is_stream
from ..sweeps.request import Request, prepare
from ..sweeps.sweep import sweep as run_sweep
from ..tolerancing.study import ToleranceStudy, tolerance_study
from .common import Files, check_pictures, is_printed, provenance, run_times, save_figure
from .console import say
from .outputs import check_outputs, input_files, save_or_rescue

if TYPE_CHECKING:
    import xarray

_MOST_CASES = 12
"""The most points of a grid that each get a tolerance study."""


def sweep_arguments(study: Study, noise_seed: int | None = None) -> tuple[dict[str, Any], Request]:
    """Check the config's sweep, and return the arguments of `sweep` with what they ask for.

    A `noise_seed` replaces the config's.
    """
    times, start = run_times(study)
    model = {"mechanism": study.mechanism, "times": times, "solver": study.solver, "start": start}
    arguments: dict[str, Any] = {**model, **study.sweep}
    if noise_seed is not None:
        arguments["noise_seed"] = noise_seed
    try:
        return arguments, prepare(**arguments)
    except InputError as error:
        is_flag = error.key == "noise_seed" and noise_seed is not None
        error.key = "--noise-seed" if is_flag else join_key("sweep", error.key)
        raise


def _why_no_study(request: Request) -> str:
    """Say why a sweep is not reported as a tolerance study. It is empty if it is."""
    sizes = request.design.sizes
    job = request.job
    if "sample" not in sizes:
        return "Give a key a distribution, and samples."
    if not job.selection.scalars(job.mechanism):
        return 'Add summaries, such as ["peaks", "final"].'
    if math.prod(sizes.values()) > _MOST_CASES * sizes["sample"]:
        return f"Keep its grid to {_MOST_CASES} points, or use diffclear.tolerance_study on each."
    return ""


def _studies(table: "xarray.Dataset", units: Units) -> list[ToleranceStudy]:
    """Make a tolerance study at each point of any grid."""
    axes = [axis for axis in table["ok"].dims if axis != "sample"]
    points = np.ndindex(*(table.sizes[axis] for axis in axes))
    cases = (table.isel(dict(zip(axes, point, strict=True))) for point in points)
    return [tolerance_study(case, units=units) for case in cases]


def _require_success(source: Config, table: "xarray.Dataset", out: Path, err: bool) -> None:
    """End the command before its report and plot replace good ones, if the sweep has failed."""
    from ..sweeps.netcdf import destination  # xarray is slow to import.

    written = destination(out, table)
    if written == out and table["ok"].any():
        return
    say(describe_sweep(table), err=err, color="yellow")
    say(f"Wrote {written}", err=err)
    problem = "runs failed." if table["ok"].any() else "every run failed."
    kept = "" if written == out else f" {out} keeps the earlier sweep, of which less failed."
    raise ComputationError(f"{source.path}: {problem}{kept}")


def _swept(out: Path, **arguments: Any) -> "xarray.Dataset":
    """Run the sweep. If Ctrl-C stops it, say how it is resumed."""
    try:
        with warnings.catch_warnings():
            # The command itself says both of these things, in full.
            warnings.filterwarnings("ignore", ".* (runs failed; see|is kept, since less)")
            return run_sweep(**arguments, out=out)
    except KeyboardInterrupt:
        if not is_stream(out):
            say("Stopped. Finished runs are kept: give the same command to resume.", err=True)
        raise typer.Exit(130) from None  # A shell's status for a command that Ctrl-C has ended.


def sweep(
    source: Config,
    data: Files,
    out: Path,
    device: str,
    scheduler: str | None,
    picture: Path | None,
    noise_seed: int | None,
    report: Path | None,
    force: bool,
) -> None:
    check_pictures(picture)
    study = source.study(data, inputs_only=True)
    if not study.sweep:
        example = '"joints.elbow.clearance" = ["0.1 mm", "0.2 mm"]'
        raise InputError(f"is missing. Add it, with keys such as {example}.", "sweep.parameters")
    for key in study.sweep["parameters"]:
        if key in source.overridden:
            raise InputError(f"is swept. To change its values, set sweep.parameters.{key}.", key)
    arguments, request = sweep_arguments(study, noise_seed)
    obstacle = _why_no_study(request)
    if obstacle and (report is not None or request.limits):
        key = "sweep.limits" if report is None else "--report"
        raise InputError(f"is for a tolerance study, which this sweep is not. {obstacle}", key)
    if not (obstacle or report or is_stream(out)):
        report = out.with_name(f"{out.stem}-report.html")
    outputs = [
        ("--out", out, kinds.SWEEP),
        ("--plot", picture, kinds.PLOT),
        ("--report", report, kinds.REPORT),
    ]
    check_outputs(outputs, input_files(source, data), force)
    err = is_printed(out, picture, report)
    details = provenance(source, source.files(data if study.recordings else [], []))

    table = _swept(out, **arguments, force=force, device=device, client=scheduler)
    _require_success(source, table, out, err)
    studies = [] if obstacle else _studies(table, study.units)
    text = describe_tolerances(studies) + "\n" if studies else describe_sweep(table)
    say(text, err=err, color=None if table["ok"].all() else "yellow")
    say(f"Wrote {out}", err=err)
    if report is not None:
        title = source.path.stem
        config = source.document.as_string()

        def write(path: Path) -> None:
            write_report(studies, path, title=title, details=details, config=config, force=force)

        save_or_rescue(write, report)
        say(f"Wrote {report}", err=err)
    if picture is not None:
        from ..report import runs, tolerance_plots  # matplotlib is slow to import.

        figure = (
            tolerance_plots.tolerance_study(studies[0]) if len(studies) == 1 else runs.sweep(table)
        )
        save_figure(figure, picture, err, force)
