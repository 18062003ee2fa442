"""A mechanism as a stick drawing with its parts' names, still or in motion."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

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


def _labels(axes: Axes, strokes: list[Stroke], scale: float) -> list[tuple[Annotation, Stroke]]:
    """Name the bodies to the left and the rest to the right, each in the nearest free row.

    `scale` is the drawing's, in typographic points to the metre.
    """
    labels, taken = [], []
    for stroke in filter(lambda stroke: stroke.name, strokes):
        at, color, width = stroke.points[0, 0], stroke.color, 5.5 * columns_taken(stroke.name)
        side = -1 if color == BLUE else 1
        for row in sorted(range(-12, 13), key=abs):
            shift = side * (9 + 8 * bool(row)), 11 * row - 8 * side
            x, y = at * scale + shift + (side * width / 2, 0)
            if not any(abs(x - u) < (width + w) / 2 and abs(y - v) < 10 for u, v, w in taken):
                taken.append((x, y, width))
                line = {"arrowstyle": "-", "color": color, "lw": 0.4, "relpos": (side < 0, 0.5)}
                text = axes.annotate(
                    stroke.name,
                    at,
                    shift,
                    textcoords="offset points",
                    arrowprops=line if row else None,
                )
                text.set(color=color, ha="right" if side < 0 else "left", va="center")
                labels.append((text, stroke))
                break
    return labels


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
    if magnify is None:
        magnify = max(float(f"{0.07 * scene.size / widest:.1g}"), 1.0) if widest else 1.0
    loads, scales = load_strokes(scene, run.outputs) if forces else ([], "")
    sensors = [*scene.sensors(), *scene.sensor_axes()] if len(rows) == 1 else []
    strokes = [*paths, *scene.surfaces(), *scene.links(), *sensors]
    strokes += [*scene.journals(magnify), *loads]
    points = np.concatenate([stroke.points.reshape(-1, 2) for stroke in strokes])
    low, high = points.min(axis=0) - 0.15 * scene.size, points.max(axis=0) + 0.15 * scene.size
    spare = max(0.7 * (high - low)[1] - (high - low)[0], 0.0) / 2  # Room for the names.
    low[0], high[0] = low[0] - spare, high[0] + spare
    aspect = float(np.clip((high - low)[1] / (high - low)[0], 0.3, 1.0))
    figure, (axes,) = empty_axes(1, 1, 0.9 + 6.3 * aspect, 7.0)
    x, y = ("x (m)", "y (m)") if mechanism.planar else ("m", "m, with z up")
    axes.set(aspect=1, xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=x, ylabel=y)
    lines = [stroke.draw(axes) for stroke in strokes]
    names = _labels(axes, strokes, 72 * min(6.2 / (high - low)[0], 6.3 * aspect / (high - low)[1]))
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
