"""Plots of a tolerance study: each response's spread, and the response against each parameter."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._errors import require_type
from ..tolerancing.study import Response, ToleranceStudy
from .canvas import BLUE, GREY, RED, Panel, label, styled
from .quantities import typeset_unit
from .tolerance_text import case_text, shown_limit

MOST_PARAMETERS = 8
"""A response is plotted against at most so many parameters: those that matter most."""

_MOST_DOTS = 3000


def ranked_keys(response: Response) -> list[str]:
    """Return the keys to plot a response against, with the one that matters most first."""
    return list(response.sensitivities or response.parameters)[:MOST_PARAMETERS]


def response_panels(response: Response) -> list[Panel]:
    """Make the panel of a response's histogram, and then one for each of its `ranked_keys`."""
    panels = [Panel("All builds", partial(_draw_histogram, response))]
    for key in ranked_keys(response):
        indices = response.sensitivities.get(key)
        share = "" if indices is None else f": {100 * indices.total:.0f}\u00a0%"
        panels.append(Panel(key + share, partial(_draw_scatter, response, key)))
    return panels


def _span(response: Response) -> tuple[float, float]:
    """Return the range of the response's axis. It takes in any limit that is not far away."""
    values = response.values[np.isfinite(response.values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    width = high - low if response.varies else (0.1 * abs(high) or 1.0)
    near = [end for end in _limits(response) if low - 2 * width < end < high + 2 * width]
    low = min([low, *near])
    high = max([high, *near])
    margin = 0.05 * max(high - low, width)
    return (low - margin) / response.shown.size, (high + margin) / response.shown.size


def _limits(response: Response) -> list[float]:
    """Return the ends of the response's limit that can be drawn."""
    return list(filter(math.isfinite, shown_limit(response)))


def _draw_histogram(response: Response, axes: Axes) -> None:
    finite = np.isfinite(response.values)
    size = response.shown.size
    span = _span(response)
    parts = [response.values[finite & side] / size for side in (response.passes, ~response.passes)]
    bins = int(np.clip(1.5 * math.sqrt(finite.sum()), 8, 40))
    axes.hist(parts, bins, range=span, stacked=True, color=[BLUE, RED], rwidth=0.92)
    for end in _limits(response):
        axes.axvline(end / size, color=RED, ls="--")
    axes.set(xlim=span, xlabel=typeset_unit(response.shown.symbol), ylabel="builds")
    axes.locator_params("x", nbins=4)
    axes.locator_params("y", nbins=4, integer=True)
    axes.xaxis.set_major_formatter("{x:.7g}")


def _draw_scatter(response: Response, key: str, axes: Axes) -> None:
    parameter = response.parameters[key]
    size = response.shown.size
    x = parameter.values / parameter.shown.size
    y = response.values / size
    finite = np.isfinite(y)
    first = np.arange(len(y)) < _MOST_DOTS
    for side, color, marker in ((response.passes, BLUE, "."), (~response.passes, RED, "x")):
        rows = finite & side & first
        many = len(y) > 300
        axes.plot(x[rows], y[rows], marker, color=color, ms=2.5 if many else 5, rasterized=many)
    # Builds that failed or never settled have no value, and are marked along the top.
    lost = x[~finite & first]
    axes.plot(
        lost,
        np.ones(len(lost)),
        "^",
        color=GREY,
        transform=axes.get_xaxis_transform(),
        ms=5,
        clip_on=False,
        in_layout=False,
    )
    for end in _limits(response):
        axes.axhline(end / size, color=RED, ls="--")
    axes.set(ylim=_span(response), ylabel=typeset_unit(response.shown.symbol))
    axes.set_xlabel(label(key.rpartition(".")[2], parameter.shown.symbol))
    axes.locator_params(nbins=4)
    axes.xaxis.set_major_formatter("{x:.7g}")
    axes.yaxis.set_major_formatter("{x:.7g}")


@styled
def tolerance_study(study: ToleranceStudy) -> Figure:
    """Plot a row for each main response: its histogram, then its values against each parameter.

    The parameters are in order of their share of the variance, which each title gives. Builds
    outside a limit are red, and those with no value are grey marks along the top.
    """
    require_type(study, ToleranceStudy, "study", "what diffclear.tolerance_study returns")
    columns = 1 + min(len(study.parameters), MOST_PARAMETERS)
    rows = max(len(study.main), 1)
    figure = Figure((2.9 * columns, 0.3 + 2.5 * rows), layout="constrained")
    for name, row in zip(study.main, figure.subfigures(rows, squeeze=False)[:, 0], strict=False):
        row.suptitle(name, x=0.005, ha="left", weight="bold", fontsize=10)
        panels = response_panels(study.responses[name])
        for axes, panel in zip(row.subplots(1, columns), panels, strict=True):
            panel.draw(axes)
            axes.set_title(panel.title, fontsize=8 if len(panel.title) < 38 else 6)
    title = f"Simulated: {study.builds:,} builds"
    if study.failures:
        title += f", of which {len(study.failures):,} FAILED"
    if study.case:
        title += f", with {case_text(study)}"
    figure.suptitle(title)
    return figure
