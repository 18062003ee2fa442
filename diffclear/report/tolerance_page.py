"""What the template of a tolerance study's report is filled with."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..tolerancing.study import Response, ToleranceStudy
from .markup import Picture, pictures
from .quantities import last_place, rounded
from .tolerance_plots import response_panels
from .tolerance_text import (
    case_text,
    cause_sentence,
    index_text,
    share_text,
    shown_percentiles,
    spread_cells,
    spread_headings,
    stated_limit,
    value_text,
    yield_sentence,
)


class Section(NamedTuple):
    """One main response: its limit and the share within that, and its percentiles' intervals."""

    name: str
    response: Response
    limit: str
    within: tuple[str, str] | None
    intervals: list[str]
    pictures: list[Picture]


def content(study: ToleranceStudy) -> dict[str, object]:
    """Return the values that `tolerances.html` uses for one study."""
    return {
        "study": study,
        "case": case_text(study),
        "answer": yield_sentence(study),
        "cause": cause_sentence(study),
        "within": None if study.within is None else share_text(study.within),
        "headings": spread_headings(study),
        "spreads": {name: spread_cells(study, r) for name, r in study.responses.items()},
        "sections": [_section(study, name) for name in study.main],
        "index_text": index_text,
        "draws": list(_draws(study)),
    }


def _section(study: ToleranceStudy, name: str) -> Section:
    response = study.responses[name]
    ends = (response.percentiles[level].interval for level in shown_percentiles(study))
    intervals = [
        " to ".join(value_text(response, end) for end in pair) if pair else "too few runs"
        for pair in ends
    ]
    within = None if response.within is None else share_text(response.within)
    plots = pictures(response_panels(response), 3.0, 2.1) if response.varies else []
    return Section(name, response, stated_limit(response), within, ["", *intervals, ""], plots)


def _draws(study: ToleranceStudy) -> Iterator[tuple[str, list[str], str]]:
    """Yield each parameter's key, its mean, deviation and extreme draws, and its unit."""
    for key, parameter in study.parameters.items():
        symbol, size = parameter.shown
        values = parameter.values / size
        # The mean and the deviation are the distribution's own, if the sweep recorded that.
        population = values if parameter.quantiles is None else parameter.quantiles / size
        place = last_place(float(np.std(population)) / 3, float(np.abs(values).max()))
        figures = population.mean(), population.std(), values.min(), values.max()
        yield key, [rounded(float(figure), place) for figure in figures], symbol
