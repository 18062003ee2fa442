"""The `trend` command."""

import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from .._errors import InputError
from ..files.config import Config
from ..files.results import REPORT
from ..files.trend_memory import memory_at
from ..files.trends import trend_request
from ..monitoring.trend import trending
from ..report.page import write_report
from ..report.trend_text import describe_trend
from ..storage import kinds
from ..storage.writing import exclusive, write_text
from .common import provenance, started
from .console import say, warn
from .outputs import check_outputs, input_files, save_or_rescue

TREND = "trend.json"
FITS = "fits.json"


def _or_warn(save: Callable[[], None]) -> None:
    try:
        save()
    except InputError as error:
        warn(f"the fits so far were not kept, so the next run will repeat them. {error}")


def trend(
    source: Config,
    files: list[Path],
    limits: list[str],
    folder: Path,
    seed: int,
    time_limit: float,
    force: bool,
) -> None:
    study = source.study([], [])
    request = trend_request(source, study, files, limits)
    if not (request.visits or request.inspections):
        reasons = "".join(f"\n  {name}: {why}" for name, why in request.undated.items())
        problem = "there is no dated recording. Name the files after the config, or list them here."
        raise InputError(problem + reasons, "trend.records")
    if request.visits:
        study.require_unknowns()
        started(study)

    with exclusive(folder):
        written = {TREND: kinds.TREND, FITS: kinds.TREND_FITS, REPORT: kinds.REPORT}
        outputs = [("--out", folder / name, kind) for name, kind in written.items()]
        check_outputs(outputs, input_files(source, request.files), force)
        memory = memory_at(folder / FITS, source, seed, force, _or_warn)
        with trending(study, progress=True, time_limit=time_limit) as run:
            run.set_aside |= request.undated
            records = run.fitted(request.visits, memory, seed)
            result = run.trend([*records, *request.inspections], request.limits, request.wear)

        contents = result.to_dict() | {"diffclear": version("diffclear")}
        text = json.dumps(contents, indent=2, allow_nan=False) + "\n"
        try:
            save_or_rescue(
                lambda path: write_text(path, text, kinds.TREND.unless(force)), folder / TREND
            )
        finally:  # Neither a full disk nor Ctrl-C may lose the forecast.
            say(describe_trend(result))
        write_report(
            result,
            folder / REPORT,
            title=source.path.stem,
            details=provenance(source, request.files, request.digests),
            config=source.document.as_string(),
            force=force,
        )
    say(f"Wrote {TREND} and {REPORT} in {folder}")
