"""A mechanism as a stick drawing with its parts' names, still or in motion."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation

from .._errors import InputError, located, require_type
from .._fields import Number
from ..mechanism.measured import recorded_inputs
from ..mechanism.mechanism import Mechanism
from ..simulation.run import Run, first_instant
from ..storage.kinds import ANIMATION
from ..storage.writing import check_writable, replacing
from .arrows import load_strokes
from .canvas import BLUE, empty_axes, rendering, styled
from .runs import require_run
from .scene import Scene, Stroke
from .text import columns_taken

_FRAMES = 120


class _Room(NamedTuple):
    """The centre and the width of a name on the drawing, in typographic points."""

    x: float
    y: float
    width: float

    def overlaps(self, other: "_Room") -> bool:
        return abs(self.x - other.x) < (self.width + other.width) / 2 and abs(self.y - other.y) < 10


def _labels(axes: Axes, strokes: list[Stroke], scale: float) -> list[tuple[Annotation, Stroke]]:
    """Name the bodies to the left and the rest to the right, each in the nearest free row.

    `scale` is the drawing's, in typographic points to the metre.
    """
    labels = []
    taken: list[_Room] = []
    for stroke in strokes:
        if not stroke.name:
            continue
        at = stroke.points[0, 0]
        width = 5.5 * columns_taken(stroke.name)
        side = -1 if stroke.color == BLUE else 1
        for row in sorted(range(-12, 13), key=abs):
            # A name that is out of its own row stands further off, with a line to its part.
            shift = side * (17 if row else 9), 11 * row - 8 * side
            x, y = at * scale + shift + (side * width / 2, 0)
            room = _Room(x, y, width)
            if not any(room.overlaps(other) for other in taken):
                taken.append(room)
                labels.append((_annotation(axes, stroke, shift, has_line=row != 0), stroke))
                break
    return labels


def _annotation(axes: Axes, stroke: Stroke, shift: tuple[int, int], has_line: bool) -> Annotation:
    is_to_the_left = shift[0] < 0
    line = {"arrowstyle": "-", "color": stroke.color, "lw": 0.4, "relpos": (is_to_the_left, 0.5)}
    text = axes.annotate(
        stroke.name,
        stroke.points[0, 0],
        shift,
        textcoords="offset points",
        arrowprops=line if has_line else None,
    )
    text.set(color=stroke.color, ha="right" if is_to_the_left else "left", va="center")
    return text


def _axes_round(strokes: list[Stroke], scene: Scene) -> tuple[Figure, Axes, float]:
    """Make a figure that holds every frame. Its scale is in typographic points to the metre."""
    points = np.concatenate([stroke.points.reshape(-1, 2) for stroke in strokes])
    low = points.min(axis=0) - 0.15 * scene.size
    high = points.max(axis=0) + 0.15 * scene.size
    width, height = high - low
    spare = max(0.7 * height - width, 0.0) / 2  # Room for the names.
    low[0] -= spare
    high[0] += spare
    width = high[0] - low[0]

    aspect = float(np.clip(height / width, 0.3, 1.0))
    figure, (axes,) = empty_axes(1, 1, 0.9 + 6.3 * aspect, 7.0)
    x, y = ("x (m)", "y (m)") if scene.mechanism.planar else ("m", "m, with z up")
    axes.set(aspect=1, xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=x, ylabel=y)
    inches_to_the_metre = min(6.2 / width, 6.3 * aspect / height)
    return figure, axes, 72 * inches_to_the_metre


def _drawn(
    mechanism: Mechanism,
    run: Run,
    rows: np.ndarray,
    magnify: float | None,
    forces: bool = False,
    paths: Sequence[Stroke] = (),
) -> tuple[Figure, Callable[[int], None]]:
    """Return a figure of the run's samples at `rows`, and the function that shows one of them."""
    if magnify is not None:
        with located("magnify"):
            Number().convert(magnify)
    scene = Scene(mechanism, lambda key: np.asarray(run[key])[rows])
    widest = max(scene.clearances().values(), default=0.0)
    if magnify is None:  # The widest becomes about 7 % of the drawing, by a round factor.
        magnify = max(float(f"{0.07 * scene.size / widest:.1g}"), 1.0) if widest else 1.0
    loads, scales = load_strokes(scene, run.outputs) if forces else ([], "")
    sensors = [*scene.sensors(), *scene.sensor_axes()] if len(rows) == 1 else []
    strokes = [*paths, *scene.surfaces(), *scene.links(), *sensors]
    strokes += [*scene.journals(magnify), *loads]
    figure, axes, scale = _axes_round(strokes, scene)
    lines = [stroke.draw(axes) for stroke in strokes]
    names = _labels(axes, strokes, scale)
    remark = f", with clearances drawn {magnify:g} times their size" if widest else ""
    if scales:
        figure.supxlabel(scales[0].upper() + scales[1:], fontsize=8)

    def show(frame: int) -> None:
        for line, stroke in zip(lines, strokes, strict=True):
            line.set_data(*stroke.points[frame].T)
        for text, stroke in names:
            text.xy = stroke.points[frame, 0]
        axes.set_title(f"At {float(run.times[rows[frame]]):.4g} s{remark}")

    show(0)
    return figure, show


@styled
def mechanism(
    mechanism: Mechanism,
    run: Run | None = None,
    *,
    magnify: float | None = None,
    paths: Run | None = None,
) -> Figure:
    """Draw a mechanism with the names of its bodies, joints and sensors, and the sensors' axes.

    Args:
        mechanism: The model. A spatial one is seen from a corner.
        run: It is drawn at the first sample of this run or, without one, as assembled at time zero
            or when its measured inputs begin.
        magnify: How many times their size the clearances are drawn. By default, enough to be seen.
        paths: A run through which to trace the paths of the joints and the sensors.
    """
    if run is None:
        beginnings = [float(np.min(signal.span)) for signal in recorded_inputs(mechanism)]
        run = first_instant(mechanism, start=max([0.0, *beginnings]))
    require_run(mechanism, run)
    traced = []
    if paths is not None:
        require_type(paths, Run, "paths", "a Run, as simulate returns")
        rows = _reached(paths)
        traced = list(Scene(mechanism, lambda key: np.asarray(paths[key])[rows]).paths())
    return _drawn(mechanism, run, _reached(run)[:1], magnify, paths=traced)[0]


@styled
def animation(
    mechanism: Mechanism,
    run: Run,
    path: str | PathLike[str] | None = None,
    *,
    magnify: float | None = None,
    forces: bool = True,
    force: bool = False,
) -> FuncAnimation:
    """Animate a run in up to 120 frames.

    Args:
        mechanism: The model that was simulated.
        run: What `simulate` returned, with its outputs.
        path: Where to save the animation as a GIF, if anywhere.
        magnify: Each clearance is a circle of so many times its size, in which a dot is the
            journal's centre. By default, enough to be seen.
        forces: Whether arrows show the applied loads, and each joint's force on its child.
        force: Whether to replace a file at `path` that is not an animation.
    """
    require_run(mechanism, run)
    require_type(path, str | PathLike | None, "path", 'a path, such as "run.gif"')
    if path is not None:
        check_film(Path(path))
        check_writable(Path(path), ANIMATION.unless(force))
    rows = _reached(run)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _FRAMES).astype(int))]
    figure, show = _drawn(mechanism, run, rows, magnify, forces)
    with rendering(figure, "gif"):
        # The layout is found once and then fixed, so that the axes stay put from frame to frame.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        film = FuncAnimation(figure, show, len(rows), interval=50)
        if path is not None:
            with replacing(Path(path), ANIMATION.unless(force)) as draft:
                film.save(draft, writer="pillow", dpi=90)
    return film


def check_film(path: Path) -> None:
    if path.suffix.lower() != ".gif":
        raise InputError("must end in .gif.", file=path)


def _reached(run: Run) -> np.ndarray:
    """Return the samples before any failure of the run."""
    if not run.outputs:
        raise InputError("has no outputs to draw. Simulate it without outputs=().", "run")
    first = np.asarray(next(iter(run.outputs.values())))
    rows = np.flatnonzero(np.isfinite(first).all(axis=1))
    if not len(rows):
        raise InputError(f"there is nothing to draw: {run.status.message}")
    return rows
