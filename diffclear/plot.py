"""Plots of fits, runs, sweeps and mechanisms, as matplotlib figures and animations."""

from .report.corner import corner
from .report.drawing import animation, mechanism
from .report.fits import convergence, correlations, laws, orbits, signals, spectra
from .report.runs import run, sweep
from .report.tolerance_plots import tolerance_study
from .report.wear import wear

__all__ = [
    "animation",
    "convergence",
    "corner",
    "correlations",
    "laws",
    "mechanism",
    "orbits",
    "run",
    "signals",
    "spectra",
    "sweep",
    "tolerance_study",
    "wear",
]
