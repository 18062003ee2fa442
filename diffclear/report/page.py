"""`write_report`: a result as one HTML file, which needs nothing beside it."""

import datetime
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from .._errors import require_type, wrong_type
from .._text import printable
from ..identification.result import FitResult
from ..monitoring.trend import Trend
from ..storage.kinds import REPORT
from ..storage.writing import check_writable, write_text
from ..tolerancing.study import ToleranceStudy


def write_report(
    result: FitResult | Trend | ToleranceStudy | Sequence[ToleranceStudy],
    path: str | PathLike[str],
    *,
    title: str = "Fit",
    details: Mapping[str, str] | None = None,
    config: str | None = None,
    force: bool = False,
) -> None:
    """Write the report of a fit, a trend or a tolerance study. It needs no other file or network.

    Args:
        result: What `fit`, `trend` or `tolerance_study` returned. A list of tolerance studies, as
            for the points of a grid, makes one report that compares them.
        path: The HTML file. An earlier report is replaced in one step.
        title: The heading. The default stands for "Trend" or "Tolerance study" where it must.
        details: More rows for the table on how to repeat the work, as in `{"Rig": "bench 2"}`.
        config: The text of the config, which is shown as it is.
        force: Whether to replace a file that is not a report.

    Raises:
        InputError: If the file cannot be written or replaced.
    """
    studies = list(result) if isinstance(result, list | tuple) else [result]
    are_studies = bool(studies) and all(isinstance(study, ToleranceStudy) for study in studies)
    if not (isinstance(result, FitResult | Trend) or are_studies):
        accepted = "a FitResult, a Trend or a ToleranceStudy, as diffclear.fit and the like return"
        raise wrong_type(result, "result", accepted)
    require_type(path, str | PathLike, "path", 'a path, such as "report.html"')
    require_type(title, str, "title", "text")
    require_type(details, Mapping | None, "details", 'rows by name, as in {"Rig": "bench 2"}')
    require_type(config, str | None, "config", "the text of a config")
    check_writable(Path(path), REPORT.unless(force))

    from . import fit_page, markup, tolerance_page, trend_page  # matplotlib is slow to import.

    rows = dict(details or {})
    if isinstance(result, FitResult):
        template = "fit.html"
        content = fit_page.content(result)
        solver = f"{result.solver.method}, at a final tolerance of {result.solver.tolerance:.3g}"
        rows["Estimator"] = result.estimator or "none finished"
        rows["Seed"] = str(result.seed)
        rows["Solver"] = solver
    elif isinstance(result, Trend):
        template = "trend.html"
        content = trend_page.content(result)
        title = "Trend" if title == "Fit" else title
    else:
        cases = [tolerance_page.content(s) for s in studies if isinstance(s, ToleranceStudy)]
        template = "tolerances.html"
        content = {"cases": cases}
        title = "Tolerance study" if title == "Fit" else title
    page = markup.render(template, **content, title=title, made=rows | _software(), config=config)
    write_text(Path(path), printable(page), REPORT.unless(force))


def _software() -> dict[str, str]:
    packages = ("diffclear", "jax", "diffrax", "optax")
    return {
        "Software": ", ".join(f"{name} {version(name)}" for name in packages),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Written": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC",
    }
