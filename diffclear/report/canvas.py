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
import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text

from .._errors import InputError
from .._text import printable
from ..files.storage import replacing

MEASURED, MODEL, FAINT = "#7f8c99", "#c8401e", "#1f5fa8"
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


def label(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit and unit != "1" else name


def thinned(times: Any, values: Any, most: int = 2000) -> tuple[np.ndarray, np.ndarray]:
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


def draw_orbit(axes: Any, name: str, eccentricity: Any, clearance: float) -> None:
    """In a ball joint, the two directions in which it moves most."""
    points = 1e3 * np.asarray(eccentricity)[:: -(-len(eccentricity) // 40_000)]
    shown = np.sort(np.argsort(np.nan_to_num(points).std(axis=0))[-2:])
    circle = 1e3 * clearance * np.exp(2j * np.pi * np.linspace(0, 1, 200))
    axes.plot(circle.real, circle.imag, color="black")
    axes.plot(*points[:, shown].T, color=FAINT, lw=0.5)
    x, y = (f"eccentricity {'xyz'[index]} (mm)" for index in shown)
    axes.set(aspect=1, title=name, xlabel=x, ylabel=y)
    axes.locator_params(nbins=5)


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
