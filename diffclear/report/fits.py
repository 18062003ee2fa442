"""Plots of a fit."""

import numpy as np
from matplotlib.figure import Figure

from ..identification.result import FitResult
from . import fit_charts
from .canvas import figure_of, panels, styled


def signals(result: FitResult, *, held_out: bool = False) -> Figure:
    """Each measured signal under the model's, with the residual beside it."""
    return figure_of(fit_charts.signals(result, held_out=held_out))


def spectra(result: FitResult, *, held_out: bool = False) -> Figure:
    """Amplitude spectral densities. A flat residual is noise; a peak is something left out."""
    return figure_of(fit_charts.spectra(result, held_out=held_out))


@styled
def correlations(result: FitResult) -> Figure:
    """Between the estimates. Near 1 or -1, the data can hardly tell two of them apart."""
    names = list(result.correlations)
    matrix = np.array([[result.correlations[a][b] for b in names] for a in names])
    figure, (axes,) = panels(1, 1, 0.8 + 0.45 * len(names), 4.5 + 0.6 * len(names))
    axes.pcolormesh(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(matrix):
        color = "white" if abs(value) > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, f"{value:.2f}", ha="center", va="center", color=color)
    middles = np.arange(len(names)) + 0.5
    axes.set_xticks(middles, [str(index + 1) for index in range(len(names))])
    axes.set_yticks(middles, [f"{name}  {index + 1}" for index, name in enumerate(names)])
    axes.invert_yaxis()
    return figure


def convergence(result: FitResult) -> Figure:
    """The misfit, the share of the data in use, and each estimate, at each stage of the search."""
    return figure_of(fit_charts.convergence(result))


def orbits(result: FitResult) -> Figure:
    """Each journal's centre in its bearing, as the model has it. The circle is the clearance."""
    return figure_of(fit_charts.orbits(result))
