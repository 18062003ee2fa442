"""The corner plot of a fit's posterior samples."""

import math
import textwrap
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from .._errors import InputError
from .._units import Unit, display_unit
from ..identification.result import Estimate, FitResult
from .canvas import BLUE, GREY, RED, label, styled

_Span = tuple[float, float]

_MOST = 8
"""The most values in one plot. More would be too small to read."""

_MASSES = (0.95, 0.68)
"""The share of the draws inside each contour."""


class _Quantity(NamedTuple):
    """One row and column of the plot. All its numbers are in the unit of its `estimate`."""

    name: str
    draws: np.ndarray
    estimate: Estimate
    span: _Span


def corner(result: FitResult, names: list[str] | None = None) -> Figure:
    """Plot posterior samples in SI units: each value's histogram, and each pair's draws.

    Args:
        result: A fit that was asked for `samples`. Its estimates are marked among the draws.
        names: Some of the parameters and uncertain values. By default, the first 8 parameters.
    """
    return corner_figure(result, names, in_si=True)


@styled
def corner_figure(result: FitResult, names: list[str] | None, *, in_si: bool) -> Figure:
    """Draw `corner`, in SI units or in those of the fit's config."""
    if not isinstance(result, FitResult) or result.sampling is None:
        raise InputError("expected a fit with posterior samples, from fit(study, samples=500).")
    sampling = result.sampling
    numbers = list(sampling.values)
    names = list(result.parameters)[:_MOST] if names is None else names
    if not (isinstance(names, list | tuple) and names and all(n in numbers for n in names)):
        raise InputError(f"expected a list of some of {numbers}, not {names!r}.", "names")
    quantities = [_quantity(result, name, sampling.values[name], in_si) for name in names]
    diverging = sampling.statistics["diverging"].ravel()

    count = len(names)
    side = min(max(2.4 * count, 6.5), 12.0)
    figure = Figure((side, side) if count > 1 else (4.5, 3.5), layout="constrained")
    grid = figure.add_gridspec(count, count, wspace=0.08, hspace=0.08)
    for row, up in enumerate(quantities):
        for column, across in enumerate(quantities[: row + 1]):
            axes = figure.add_subplot(grid[row, column])
            if column == row:
                _draw_marginal(axes, up)
            else:
                _draw_pair(axes, across, up, diverging)
                _set_vertical_axis(axes, up, is_labelled=column == 0)
            _set_horizontal_axis(axes, across, is_labelled=row == count - 1)
    _add_legend(figure, has_pairs=count > 1, has_divergences=bool(diverging.any()))
    if not sampling.converged:
        figure.suptitle("NOT CONVERGED", color=RED, x=0.02, ha="left", weight="bold")
    return figure


def _quantity(result: FitResult, name: str, draws: np.ndarray, in_si: bool) -> _Quantity:
    found = result.parameters[name] if name in result.parameters else result.uncertain[name]
    unit = Unit(found.unit) if in_si else display_unit(result.units, name, found.unit, found.value)
    interval = None
    if found.interval is not None:
        interval = found.interval[0] / unit.size, found.interval[1] / unit.size
    estimate = Estimate(found.value / unit.size, unit.symbol, interval)
    draws = draws.ravel() / unit.size
    return _Quantity(name, draws, estimate, _span(draws, [estimate.value, *(interval or ())]))


def _draw_marginal(axes: Axes, quantity: _Quantity) -> None:
    axes.hist(quantity.draws, 30, range=quantity.span, color=BLUE, alpha=0.6, histtype="stepfilled")
    axes.axvline(quantity.estimate.value, color=RED)
    for end in quantity.estimate.interval or ():
        axes.axvline(end, color=RED, ls="--")
    axes.set_yticks([])
    axes.spines.left.set_visible(False)


def _set_vertical_axis(axes: Axes, quantity: _Quantity, is_labelled: bool) -> None:
    axes.set_ylim(quantity.span)
    axes.locator_params("y", nbins=3)
    axes.yaxis.set_major_formatter(_digits(*quantity.span))
    axes.tick_params(labelleft=is_labelled)
    if is_labelled:
        axes.set_ylabel(_title(quantity.name, quantity.estimate.unit), fontsize=8)


def _set_horizontal_axis(axes: Axes, quantity: _Quantity, is_labelled: bool) -> None:
    axes.set_xlim(quantity.span)
    axes.locator_params("x", nbins=3)
    axes.xaxis.set_major_formatter(_digits(*quantity.span))
    axes.tick_params(labelsize=7)
    axes.tick_params("x", rotation=30, labelbottom=is_labelled)
    if is_labelled:
        axes.set_xlabel(_title(quantity.name, quantity.estimate.unit), fontsize=8)


def _add_legend(figure: Figure, has_pairs: bool, has_divergences: bool) -> None:
    draws = "draws, with 68 % and 95 % of them" if has_pairs else "draws"
    keys = [
        Line2D([], [], color=BLUE, label=draws),
        Line2D([], [], color=RED, label="the fit's estimate"),
        Line2D([], [], color=RED, ls="--", label="the fit's 95 % interval"),
    ]
    if has_divergences and has_pairs:
        keys.append(Line2D([], [], color="k", ls="", marker="x", label="divergences"))
    # With pairs, the grid's upper right corner is empty.
    figure.legend(handles=keys, loc="upper right" if has_pairs else "outside upper right")


def _span(draws: np.ndarray, marks: list[float]) -> _Span:
    low = min(draws.min(), *marks)
    high = max(draws.max(), *marks)
    margin = 0.05 * (high - low) or 1e-6 * abs(high) or 1.0  # An axis must have some width.
    return low - margin, high + margin


def _digits(low: float, high: float) -> str:
    """Return a format that tells ticks apart. An axis's offset would be hidden by neighbours."""
    digits = math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))) + 2
    return f"{{x:.{max(digits, 3)}g}}"


def _title(name: str, unit: str) -> str:
    """Write a key and its unit on several lines, broken after dots."""
    lines = textwrap.wrap(name.replace(".", ". "), 24)
    return "\n".join([*lines, label("", unit)]).replace(". ", ".").rstrip()


def _draw_pair(axes: Axes, across: _Quantity, up: _Quantity, diverging: np.ndarray) -> None:
    x = across.draws
    y = up.draws
    every = math.ceil(len(x) / 2000)
    axes.plot(x[::every], y[::every], ".", color=GREY, ms=1.5, alpha=0.5, rasterized=True)
    counts, *edges = np.histogram2d(x, y, 40, (across.span, up.span))
    density = gaussian_filter(counts, 1.5)
    # The level of a contour is the density at the draw that leaves the rest of the mass outside.
    levels = np.quantile(np.repeat(density, counts.ravel().astype(int)), 1 - np.array(_MASSES))
    if levels[0] < levels[1]:
        middles = ((bins[1:] + bins[:-1]) / 2 for bins in edges)
        axes.contour(*middles, density.T, levels, colors=BLUE, linewidths=1.0)
    axes.plot(x[diverging], y[diverging], "kx", ms=4)
    axes.plot(across.estimate.value, up.estimate.value, "+", color=RED, ms=9, mew=1.5)
