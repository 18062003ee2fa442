"""What all the plots share. They never touch pyplot, so they need no display and leak nothing."""

import functools
import io
import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from .._errors import InputError
from .._text import printable
from ..files.storage import replacing
from .charts import Chart, Panel

_STYLE: Any = {
    "text.parse_math": False,  # Names come from users, and a dollar sign is just a character.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "lines.linewidth": 1.0,
    "legend.frameon": False,
}
_PICTURES = (".png", ".svg", ".pdf", ".jpg")
_NO_GLYPH = r"Glyph \d+ .*missing from|Matplotlib currently does not support"
_Function = TypeVar("_Function", bound=Callable[..., Any])


def styled(function: _Function) -> _Function:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        with matplotlib.rc_context(_STYLE):
            return function(*arguments, **options)

    return cast(_Function, call)


def panels(
    count: int, columns: int, height: float, width: float = 10.0
) -> tuple[Figure, list[Any]]:
    """`count` axes in rows, each row `height` inches tall."""
    rows = max(math.ceil(count / columns), 1)
    figure = Figure((width, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def draw(axes: Axes, panel: Panel) -> None:
    for x, y, color, width, name, dotted in panel.lines:
        axes.plot(x, y, "o-" if dotted else "-", color=color, lw=width, label=name, ms=3)
    if panel.x_range is not None:
        axes.update_datalim([(end, 0.0) for end in panel.x_range], updatey=False)
    axes.set(title=panel.title, xlabel=panel.xlabel, ylabel=panel.ylabel)
    if panel.x_ticks != "any":
        axes.locator_params("x", integer=True)
    if panel.x_ticks == "decades":
        axes.xaxis.set_major_formatter(lambda exponent, _: f"{10**exponent:g}")
    axes.ticklabel_format(axis="y", useOffset=False)
    if panel.is_square:
        axes.set_aspect(1)
        axes.locator_params(nbins=5)


@styled
def figure_of(chart: Chart) -> Figure:
    figure, all_axes = panels(len(chart.panels), chart.columns, chart.height, chart.width)
    for axes, panel in zip(all_axes, chart.panels, strict=True):
        draw(axes, panel)
        if chart.columns > 2:
            axes.set_title(panel.title, fontsize=8 if len(panel.title) < 46 else 6.5, pad=14)
    if chart.legend:
        figure.legend(handles=all_axes[0].lines, loc="outside upper right", ncols=len(chart.legend))
    return figure


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"must end in one of {', '.join(_PICTURES)}.", file=path)


@contextmanager
def rendering(figure: Figure, kind: str) -> Iterator[None]:
    """For drawing `figure` as a `kind` of file, such as "png", whatever names are in it.

    An SVG keeps its text as text, so that the viewer's fonts supply any script. Elsewhere, the
    characters that matplotlib's font lacks get one warning between them.
    """
    for text in figure.findobj(Text):
        text.set_text(printable(text.get_text()))
    style: Any = _STYLE | {"svg.fonttype": "none"}
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _NO_GLYPH)
        yield
    others = [each for each in caught if not re.match(_NO_GLYPH, str(each.message))]
    for each in others:
        warnings.warn(each.message, stacklevel=3)
    if len(others) < len(caught) and kind != "svg":
        warnings.warn(
            "the picture's font lacks some characters, which are drawn as boxes. Save it as .svg, "
            "or set font.family in your matplotlibrc.",
            stacklevel=3,
        )


def picture(figure: Figure, kind: str) -> bytes:
    """The contents of a `kind` of file, such as "png", that shows `figure`."""
    stream = io.BytesIO()
    with rendering(figure, kind):
        figure.savefig(stream, format=kind, dpi=130)
    return stream.getvalue()


def save(figure: Figure, path: Path) -> None:
    check_picture(path)
    contents = picture(figure, path.suffix[1:].lower())
    with replacing(path) as draft:
        draft.write_bytes(contents)
