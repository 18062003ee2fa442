"""The `check` command, which reads every table of a config as the command for it would."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from ..files.config import Config
from ..files.trends import trend_request
from ..files.wear import wear_request
from ..identification.study import Study
from ..mechanism.cycle import rhythms
from ..report.linkage import describe_linkage
from ..report.study import describe_study
from ..report.sweep_text import describe_design
from ..storage import kinds
from ..summaries.linkage import linkage_of
from .common import Files, check_pictures, is_printed, save_figure, simulate_seed, started
from .console import say
from .fitting import candidate_studies
from .outputs import check_outputs, input_files
from .sweeping import sweep_arguments


@contextlib.contextmanager
def _quick_compilation() -> Iterator[None]:
    """Leave programs unoptimised, for work that takes far longer to compile than to run."""
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", before)


@_quick_compilation()
def check(source: Config, data: Files, picture: Path | None, force: bool) -> None:
    check_pictures(picture)
    study = source.study(data)
    check_outputs([("--plot", picture, kinds.PLOT)], input_files(source, data), force)
    simulate_seed(source, study)
    initial = started(study)
    err = is_printed(picture)

    parts = [describe_study(study, initial)]
    linkage = linkage_of(study.mechanism, study.solver, _driven_span(study))
    if linkage is not None:
        parts.append(describe_linkage(study.mechanism, linkage))
    parts += _other_tables(source, study)
    say("\n\n".join(parts), err=err)

    if picture is not None:
        from ..report import drawing  # matplotlib is slow to import.

        paths = None if linkage is None else linkage.run
        save_figure(drawing.mechanism(study.mechanism, initial, paths=paths), picture, err, force)


def _other_tables(source: Config, study: Study) -> Iterator[str]:
    """Check and describe the tables that only one command each would read."""
    if study.sweep:
        _, sweep = sweep_arguments(study)
        yield describe_design(sweep)
    if "compare" in source.document:
        _, candidates = candidate_studies(source, [], [])
        yield f"Candidates to compare: {', '.join(candidates)}"
    if "trend" in source.document:
        visits = trend_request(source, study, [], []).visits
        yield f"Dated recordings for the trend: {len(visits)}"
    if "wear" in source.document:
        inspections = wear_request(source, study.mechanism).arguments["inspections"]
        yield f"Inspections for the forecast of wear: {len(inspections)}"


def _driven_span(study: Study) -> tuple[float, float] | None:
    """Return the first and last time (s) of all a study's runs, or None if its machine runs on."""
    spans = [(each.origin, each.times[-1]) for each in (*study.recordings, *study.validation)]
    if study.times is not None:
        spans.append((0.0, study.times[-1]))
    runs_on = study.initial_state == "unknown" and any(rhythms(study.mechanism))
    if runs_on or not spans:
        return None
    return float(np.min(spans)), float(np.max(spans))
