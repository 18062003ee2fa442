"""A chart as SVG, for the report. Importing matplotlib and laying out would outlast a fit."""

import math
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

import numpy as np

from .._text import printable
from .charts import Chart, Line, Panel

_INCH, _FONT = 72, 9.0
"""All lengths are in points."""
_CHARACTER = 0.6
"""About how wide a character is, over the font's size. The viewer chooses the font."""
_TOP, _RIGHT, _BOTTOM, _LEGEND = 24, 14, 34, 16


class _Axis(NamedTuple):
    """The values from `low` to `high`, and the label of each tick."""

    low: float
    high: float
    ticks: dict[float, str]

    def place(self, values: np.ndarray | float, start: float, end: float) -> np.ndarray:
        return start + (end - start) * (np.asarray(values) - self.low) / (self.high - self.low)


def _axis(values: np.ndarray, kind: str, most_ticks: int) -> _Axis:
    """An axis that spans the finite `values`, with ticks at round numbers."""
    values = values[np.abs(values) < 1e300]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    size = max(abs(low), abs(high), 1e-290)
    margin = 0.05 * (high - low if high - low > 1e-12 * size else size if low else 1.0)
    low, high = low - margin, high + margin
    least = (high - low) / most_ticks
    if kind == "whole" or (kind == "decades" and math.floor(high) > math.ceil(low)):
        least = max(least, 1.0)
    power = math.floor(math.log10(least))
    step = next(step for m in (1, 2, 5, 10) if (step := m * 10.0**power) >= least)
    power = math.floor(math.log10(1.01 * step))

    def text(value: float) -> str:
        if kind == "decades":
            return f"{float(f'{10**value:.3g}'):g}"
        if value == 0 or 1e-4 <= size < 1e6:
            return f"{value:.{max(-power, 0) if value else 0}f}"
        return f"{value:.{math.floor(math.log10(1.0001 * abs(value))) - power}e}"

    ticks = (step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1))
    return _Axis(low, high, {tick: text(tick).replace("-", "\N{MINUS SIGN}") for tick in ticks})


def _text(words: str, x: float, y: float, anchor: str, size: float = _FONT, turn: int = 0) -> str:
    where = f'transform="translate({x:.1f} {y:.1f}) rotate({turn})"'
    words = escape(printable(words))
    return f'<text {where} text-anchor="{anchor}" font-size="{size:.1f}">{words}</text>'


def _stroke(path: str, color: str = "black", width: float = 0.8) -> str:
    return f'<path d="{path}" fill="none" stroke="{color}" stroke-width="{width}"/>'


def _line(line: Line, x: np.ndarray, y: np.ndarray) -> Iterator[str]:
    shown = np.isfinite(x) & np.isfinite(y)
    pens = np.where(np.r_[False, shown][:-1], "L", "M")
    points = list(zip(*(part[shown].tolist() for part in (pens, x, y)), strict=True))
    yield _stroke("".join(f"{pen}{a:.1f} {b:.1f}" for pen, a, b in points), line.color, line.width)
    for _, a, b in points if line.dotted else ():
        yield f'<circle cx="{a:.1f}" cy="{b:.1f}" r="2" fill="{line.color}"/>'


def _panel(panel: Panel, width: float, height: float) -> Iterator[str]:
    xs = np.concatenate([panel.x_range or (), *(line.x for line in panel.lines)])
    ys = np.concatenate([line.y for line in panel.lines])
    if panel.is_square:
        xs = ys = np.r_[xs, ys]
    across, up = _axis(xs, panel.x_ticks, 7), _axis(ys, "any", 6)
    digits = max([7, *map(len, up.ticks.values())])
    left, right = 26 + _CHARACTER * _FONT * digits, width - _RIGHT
    top, bottom = float(_TOP), height - _BOTTOM
    if panel.is_square:
        side = min(right - left, bottom - top)
        right, top = left + side, bottom - side
    for line in panel.lines:
        yield from _line(line, across.place(line.x, left, right), up.place(line.y, bottom, top))
    frame = f"M{left:.1f} {top:.1f}V{bottom:.1f}H{right:.1f}"
    for tick, words in across.ticks.items():
        x = float(across.place(tick, left, right))
        frame += f"M{x:.1f} {bottom:.1f}v3.5"
        yield _text(words, x, bottom + 14, "middle")
    for tick, words in up.ticks.items():
        y = float(up.place(tick, bottom, top))
        frame += f"M{left:.1f} {y:.1f}h-3.5"
        yield _text(words, left - 6, y + 3, "end")
    yield _stroke(frame)
    # A long title starts above the labels, and then shrinks.
    length = _CHARACTER * max(len(panel.title), 1)
    start = left if length * (_FONT + 1) < width - left else 6.0
    yield _text(panel.title, start, top - 7, "start", min(_FONT + 1, (width - start) / length))
    yield _text(panel.xlabel, (left + right) / 2, bottom + 27, "middle")
    yield _text(panel.ylabel, 14, (top + bottom) / 2, "middle", turn=-90)


def svg(chart: Chart) -> bytes:
    """The contents of an SVG file that shows `chart`. Its text stays text."""
    width, row_height = chart.width * _INCH, chart.height * _INCH
    column_width, top = width / chart.columns, _LEGEND * bool(chart.legend)
    height = top + row_height * max(math.ceil(len(chart.panels) / chart.columns), 1)
    parts, x = [], width
    for line in reversed(chart.legend):
        x -= 40 + _CHARACTER * _FONT * len(line.label or "")
        parts += [_stroke(f"M{x:.1f} 9h18", line.color, line.width)]
        parts += [_text(line.label or "", x + 24, 12, "start")]
    for index, panel in enumerate(chart.panels):
        row, column = divmod(index, chart.columns)
        corner = f"{column * column_width:.1f} {top + row * row_height:.1f}"
        drawn = _panel(panel, column_width, row_height)
        parts += [f'<g transform="translate({corner})">', *drawn, "</g>"]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}pt" height="{height:g}pt" '
        f'viewBox="0 0 {width:g} {height:g}" font-family="sans-serif" stroke-linejoin="round">'
        f"{''.join(parts)}</svg>"
    ).encode()
