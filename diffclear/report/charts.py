"""Line charts as plain data. `svg.py` draws them for the report, and `canvas.py` in matplotlib."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MEASURED, MODEL, FAINT = "#7f8c99", "#c8401e", "#1f5fa8"


class Line(NamedTuple):
    """A line that breaks wherever a value is not finite. Its `width` is in points."""

    x: np.ndarray
    y: np.ndarray
    color: str
    width: float = 1.0
    label: str | None = None
    """Its entry in the legend, which is taken from a chart's first panel."""
    dotted: bool = False
    """Whether each sample is marked."""


class Panel(NamedTuple):
    """One pair of axes."""

    title: str
    xlabel: str
    ylabel: str
    lines: Sequence[Line]
    x_ticks: str = "any"
    """"any", "whole" numbers, or "decades" if x is the logarithm of what is labelled."""
    x_range: tuple[float, float] | None = None
    """What the x axis must span, if the lines do not."""
    is_square: bool = False
    """Whether both axes have one scale."""


class Chart(NamedTuple):
    """Panels in rows. The `height` of a row and the `width` of the whole are in inches."""

    panels: Sequence[Panel]
    columns: int
    height: float
    width: float = 10.0

    @property
    def legend(self) -> list[Line]:
        return [line for panel in self.panels[:1] for line in panel.lines if line.label]


def label(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit and unit != "1" else name


def thinned(times: ArrayLike, values: ArrayLike, most: int = 2000) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest sample in each of `most` stretches, so that no spike is lost."""
    times, values = np.asarray(times), np.asarray(values)
    if len(values) <= 2 * most:
        return times, values
    size = -(-len(values) // most)
    blocks = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    ends = [np.nan_to_num(sign * blocks, nan=np.inf).argmin(axis=1) for sign in (1, -1)]
    rows = np.sort(ends, axis=0).T + size * np.arange(len(blocks))[:, None]
    rows = np.minimum(rows.ravel(), len(values) - 1)
    return times[rows], values[rows]


def orbit(name: str, eccentricity: ArrayLike, clearance: float) -> Panel:
    """A journal's path in its bearing. In a ball joint, the two directions where it moves most."""
    points = 1e3 * np.asarray(eccentricity)
    points = points[:: -(-len(points) // 40_000)]
    shown = np.sort(np.argsort(np.nan_to_num(points).std(axis=0))[-2:])
    circle = 1e3 * clearance * np.exp(2j * np.pi * np.linspace(0, 1, 200))
    x, y = points[:, shown].T
    lines = [Line(circle.real, circle.imag, "black"), Line(x, y, FAINT, 0.5)]
    xlabel, ylabel = (f"eccentricity {'xyz'[index]} (mm)" for index in shown)
    return Panel(name, xlabel, ylabel, lines, is_square=True)
