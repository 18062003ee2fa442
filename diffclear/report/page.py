"""A fit as one HTML page, with its pictures inside it and no scripts."""

import base64
import datetime
import platform
from collections.abc import Mapping
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from .._errors import require_type
from .._text import printable
from ..files.storage import check_writable, write_text
from ..identification.result import NOTES, FitResult
from .text import (
    amount,
    band_text,
    estimate_rows,
    estimate_text,
    loosest_text,
    posterior_rows,
    sampling_text,
    status_text,
)


def _embedded(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def write_report(
    result: FitResult,
    path: str | PathLike[str],
    *,
    title: str = "Fit",
    details: Mapping[str, str] | None = None,
    config: str | None = None,
) -> None:
    """Write the report of a fit, which needs no other file and no network.

    `details` are more rows for the table on how to repeat it, and `config` is shown as text.
    """
    import jinja2

    from . import canvas, corner, fits  # matplotlib is slow to import.

    fits.require_result(result)
    require_type(path, str | PathLike, "path", 'a path, such as "report.html"')
    require_type(title, str, "title", "text")
    require_type(details, Mapping | None, "details", 'rows by name, as in {"Rig": "bench 2"}')
    require_type(config, str | None, "config", "the text of a config")
    check_writable(Path(path))
    figures = {"signals": fits.signals(result), "spectra": fits.spectra(result)}
    figures["convergence"] = fits.convergence(result)
    if result.held_out:
        figures["held_out"] = fits.signals(result, held_out=True)
    if any(own.orbits for own in result.curves.values()):
        figures["orbits"] = fits.orbits(result)
    if result.sampling is not None:
        figures["corner"] = corner.corner(result)
    if result.laws:
        figures["laws"] = fits.laws(result)
    made = {
        **(details or {}),
        "Estimator": result.estimator or "none finished",
        "Seed": str(result.seed),
        "Solver": f"{result.solver.method}, at a final tolerance of {result.solver.tolerance:.3g}",
        "Software": ", ".join(
            f"{name} {version(name)}" for name in ("diffclear", "jax", "diffrax", "optax")
        ),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Written": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC",
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("fit.html").render(
        title=title,
        result=result,
        serious=[own for own in result.warnings if own.code not in NOTES],
        notes=[own for own in result.warnings if own.code in NOTES],
        estimates=list(estimate_rows(result.parameters)),
        loosest=loosest_text(result),
        posterior=list(posterior_rows(result)),
        sampling=sampling_text(result),
        status=status_text(result),
        bands={name: band_text(result, name) for name in result.sensors},
        estimate_text=estimate_text,
        pictures={
            name: _embedded(canvas.picture(figure, "svg")) for name, figure in figures.items()
        },
        made=made,
        config=config,
        amount=amount,
    )
    write_text(Path(path), printable(page))
