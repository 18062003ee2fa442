"""What all the plots share. They never touch pyplot, so they need no display and leak nothing."""

import functools
import io
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import ArrayLike

from .._errors import InputError
from .._text import printable
from .._units import Unit
from ..storage.kinds import PLOT
from ..storage.writing import replacing
from .quantities import typeset_unit

# Measurements are grey and models red. Residuals and mechanisms are blue, and sensors green.
GREY = "#7f8c99"
RED = "#c8401e"
BLUE = "#1f5fa8"
GREEN = "#1d7a46"

MILLIMETRE = Unit("mm", 1e-3)

_MOST_ORBIT_POINTS = 40_000
_PICTURES = (".png", ".svg", ".pdf", ".jpg")
_NO_GLYPH = r"Glyph \d+ .*missing from|Matplotlib currently does not support"
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Panel(NamedTuple):
    """One plot, which a figure puts in a grid and a report puts under a caption of its own."""

    title: str
    draw: Callable[[Axes], None]


def _style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "text.parse_math": False,  # Names come from users, and a dollar is just a character.
            "svg.fonttype": "none",
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlelocation": "left",
            "axes.titlesize": 10,
            "lines.linewidth": 1.0,
            "legend.frameon": False,
        }
    )


def styled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a function that draws, so that it does so in the project's style."""

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        with _style():
            return function(*arguments, **options)

    return call


def empty_axes(
    count: int, columns: int, height: float, width: float = 10.0
) -> tuple[Figure, list[Axes]]:
    """Make a figure with `count` axes in rows, each row `height` inches tall."""
    rows = max(math.ceil(count / columns), 1)
    figure = Figure((width, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


@styled
def grid(panels: Sequence[Panel], columns: int, height: float, width: float = 10.0) -> Figure:
    """Draw the `panels` in rows, each `height` inches tall, with their titles."""
    figure, places = empty_axes(len(panels), columns, height, width)
    for axes, panel in zip(places, panels, strict=True):
        panel.draw(axes)
        # A long title is set smaller, down to 6 points, to keep within its panel.
        characters = 14 * width / columns
        fitting_size = 10 * characters / (len(panel.title) + 1)
        axes.set_title(panel.title, fontsize=min(10, max(fitting_size, 6)))
    return figure


def label(name: str, unit: str | None) -> str:
    """Write an axis's label, with its unit in brackets."""
    return f"{name} ({typeset_unit(unit)})".strip() if unit and unit != "1" else name


def envelope_rows(values: np.ndarray, stretches: int) -> np.ndarray:
    """Return the rows of the lowest and highest value in each of so many `stretches`, in order.

    Drawing only these loses no spike. Where there are few values, all the rows are returned.
    """
    if len(values) <= 2 * stretches:
        return np.arange(len(values))
    size = math.ceil(len(values) / stretches)
    blocks = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    # A NaN is chosen only where a whole stretch is a gap.
    lowest = np.nan_to_num(blocks, nan=np.inf).argmin(axis=1)
    highest = np.nan_to_num(-blocks, nan=np.inf).argmin(axis=1)
    rows = np.sort([lowest, highest], axis=0).T + size * np.arange(len(blocks))[:, None]
    return np.minimum(rows.ravel(), len(values) - 1)  # The padding stands for the last row.


def thinned(times: ArrayLike, values: ArrayLike, most: int = 2000) -> tuple[np.ndarray, np.ndarray]:
    """Return a signal's times and values at its `envelope_rows`."""
    rows = envelope_rows(np.asarray(values), most)
    return np.asarray(times)[rows], np.asarray(values)[rows]


class OrbitPlot(NamedTuple):
    """A journal's `eccentricity` (m) at each sample, in the circle of its `clearance` (m)."""

    title: str
    eccentricity: np.ndarray
    clearance: float


def orbit_panels(orbits: Sequence[OrbitPlot], unit: Unit = MILLIMETRE) -> list[Panel]:
    """Make a panel for each orbit, all to one scale. A ball joint's shows its two widest axes."""
    sizes = [(o.clearance, np.abs(np.nan_to_num(o.eccentricity)).max(initial=0)) for o in orbits]
    reach = 1.06 * np.max(sizes, initial=1e-12) / unit.size

    def draw(orbit: OrbitPlot, axes: Axes) -> None:
        stride = math.ceil(len(orbit.eccentricity) / _MOST_ORBIT_POINTS)
        points = orbit.eccentricity[::stride] / unit.size
        shown = np.sort(np.argsort(np.nan_to_num(points).std(axis=0))[-2:])
        circle = orbit.clearance / unit.size * np.exp(2j * np.pi * np.linspace(0, 1, 200))
        axes.plot(circle.real, circle.imag, color="black")
        axes.plot(*points[:, shown].T, color=BLUE, lw=0.5)
        x, y = (label(f"eccentricity {'xyz'[index]}", unit.symbol) for index in shown)
        axes.set(aspect=1, xlabel=x, ylabel=y, xlim=(-reach, reach), ylim=(-reach, reach))
        axes.locator_params(nbins=5)

    return [Panel(orbit.title, functools.partial(draw, orbit)) for orbit in orbits]


def check_picture(path: Path) -> None:
    """Raise `InputError` unless the name of `path` is that of a kind of picture that we write."""
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"must end in one of {', '.join(_PICTURES)}.", file=path)


@functools.cache
def _family_with(character: str) -> str | None:
    """Find an installed font family with `character`, trying the default and sans ones first."""
    default = font_manager.findfont(font_manager.FontProperties())
    fonts = sorted(
        (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name),
        key=lambda font: (font.fname != str(default), "Sans" not in font.name, len(font.name)),
    )
    for font in fonts:
        with suppress(OSError, RuntimeError):  # It has been removed, or is no outline font.
            if font_manager.get_font(font.fname).get_char_index(ord(character)):
                return font.name
    return None


@contextmanager
def rendering(figure: Figure, kind: str) -> Iterator[None]:
    """Prepare for drawing `figure` as a `kind` of file, such as "png", whatever names are in it.

    Each text is given the installed fonts that its characters need. An SVG keeps its text as text,
    so that the viewer's fonts supply any script. Elsewhere, the characters that no font has get one
    warning between them.
    """
    for text in figure.findobj(Text):
        text.set_text(printable(text.get_text()))
        foreign = {character for character in text.get_text() if not character.isascii()}
        families = sorted(filter(None, {_family_with(character) for character in foreign}))
        if families:
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
    with _style(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _NO_GLYPH)
        yield
    others = [warning for warning in caught if not re.match(_NO_GLYPH, str(warning.message))]
    for warning in others:
        warnings.warn(warning.message, stacklevel=3)
    if len(others) < len(caught) and kind != "svg":
        warnings.warn(
            "no installed font has some of the picture's characters, which are drawn as boxes. "
            "Save it as .svg, or install a font for that script.",
            stacklevel=3,
        )


def picture(figure: Figure, kind: str) -> bytes:
    """Return the contents of a `kind` of file, such as "png", that shows `figure`."""
    stream = io.BytesIO()
    # A plot is told from a photograph by its maker's name, which only a JPEG would lack.
    options: dict[str, Any] = {"pil_kwargs": {"comment": "Matplotlib"}} if kind == "jpg" else {}
    with rendering(figure, kind):
        figure.savefig(stream, format=kind, dpi=130, **options)
    return stream.getvalue()


def save(figure: Figure, path: Path, force: bool = False) -> None:
    """Write `figure` atomically, as the kind of picture that the name of `path` says."""
    check_picture(path)
    contents = picture(figure, path.suffix[1:].lower())
    with replacing(path, PLOT.unless(force)) as draft:
        draft.write_bytes(contents)
