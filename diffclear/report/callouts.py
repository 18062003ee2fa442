"""The report's drawing of a mechanism, with balloons and a list of parts as on an assembly drawing.

Names go in the list and not in the picture, so that any length or script of them can be read.
"""

import string
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._units import display_unit
from ..identification.result import FitResult
from ..mechanism.joints.base import AbstractJoint
from .answer import may_be_none, play_text, plays
from .canvas import GREEN, GREY, RED, empty_axes, styled
from .quantities import amount, typeset_amount
from .scene import Scene, Stroke

_MOST_JOINTS = 12
"""With more joints than this, only the loose ones get balloons."""

_COLORS = {"loose": RED, "joint": "#3d4852", "sensor": GREEN}
_WIDTH = 5.0
_BALLOON = 0.032
"""A balloon's radius, as a share of the drawing's larger side."""


class Callout(NamedTuple):
    """A row of the list of parts, and its balloon's `mark`. The `role` is a key of `_COLORS`."""

    mark: str
    role: str
    name: str
    description: str
    place: np.ndarray | None


def assembly_drawing(result: FitResult) -> tuple[Figure, list[Callout]]:
    """Draw the fitted mechanism at the start of its first recording, and list what is marked."""
    start = next((curves.recording.origin for curves in result.curves.values()), 0.0)
    scene = Scene.at_start(result.mechanism, start, result.solver.is_rigid)
    callouts = [*_joints(result, scene), *_sensors(scene)]
    return _figure(scene, callouts), callouts


def _joints(result: FitResult, scene: Scene) -> Iterator[Callout]:
    fitted = dict[str, list[str]]()
    loose = set[str]()
    for name, joint, kind in plays(result):
        estimate = result.parameters[name]
        size = typeset_amount(play_text(result, name)) if estimate.usable else "not established"
        fitted.setdefault(joint, []).append(f"{kind} {size}")
        if estimate.usable and not may_be_none(estimate):
            loose.add(joint)
    joints = result.mechanism.joints
    assumed = {}
    for name, joint in joints.items():
        if name not in fitted and _assumed_play(joint):
            assumed[name] = [_assumed_play(joint)]
    remarks = fitted | assumed

    for number, name in enumerate(_marked_joints(joints, remarks), 1):
        joint = joints[name]
        tie = joint.tie()
        kind = joint.kind.replace("_", " ")
        if tie and not joint.holds_body:
            kind += f" at {', '.join(tie.shares)}"
        role = "loose" if name in loose or name in assumed else "joint"
        place = scene.joint_place(name)[0, 0]
        yield Callout(str(number), role, name, ", ".join([kind, *remarks.get(name, [])]), place)


def _marked_joints(joints: Mapping[str, AbstractJoint], with_play: Collection[str]) -> list[str]:
    """Name the joints that get a balloon: those `with_play`, and all that move if they are few."""
    moving = [name for name, joint in joints.items() if joint.holds_body and joint.motions()]
    others = set(moving) if len(moving) <= _MOST_JOINTS else set()
    for name in with_play:
        if tie := joints[name].tie():  # A gear's balloon stands for the joint that it drives.
            others.discard(next(iter(tie.shares)))
    return [name for name in joints if name in with_play or name in others]


def _assumed_play(joint: AbstractJoint) -> str:
    """Describe a clearance or a backlash that the model has, and that was not fitted."""
    backlashes = [getattr(part, "backlash", None) for part in (joint, *joint.stops.values())]
    if any(backlashes):
        return "backlash as given"
    if clearance := getattr(joint, "clearance", None):
        return f"clearance {typeset_amount(amount(1e3 * float(clearance), 'mm'))} as given"
    return ""


def _sensors(scene: Scene) -> Iterator[Callout]:
    for index, (name, sensor) in enumerate(scene.mechanism.sensors.items()):
        round_, letter = divmod(index, 26)  # After Z come A2, B2 and so on.
        mark = string.ascii_uppercase[letter]
        if round_:
            mark += str(round_ + 1)
        kind = sensor.kind.replace("_", " ")
        if mount := getattr(sensor, "body", None) or getattr(sensor, "joint", None):
            kind += f" on {mount}"
        place = scene.sensor_place(name)
        if output := getattr(sensor, "measures", ""):
            _, owner, *quantity = output.split(".")
            kind = f"{' '.join(quantity).replace('_', ' ')} of {owner}"
        yield Callout(mark, "sensor", name, kind, None if place is None else place[0, 0])


@styled
def _figure(scene: Scene, callouts: list[Callout]) -> Figure:
    strokes = [*scene.surfaces(), *scene.links(), *scene.sensors()]
    for callout in callouts:
        if callout.role == "loose" and callout.place is not None:
            ring = callout.place[None, None]
            strokes.append(Stroke(ring, RED, width=2, marker="o", size=16, fill="none"))
    lines = [stroke.points[0] for stroke in strokes]
    extent = float(np.ptp(np.concatenate(lines), axis=0).max())
    size = extent or 1.0
    taken = _points_along(lines)
    placed = [callout for callout in callouts if callout.place is not None]
    centres = []
    for callout in placed:
        centres.append(_free_place(np.asarray(callout.place), taken, centres, size))

    low, high = _frame(np.vstack([taken, *centres]), size)
    width, height = high - low
    figure, (axes,) = empty_axes(1, 1, _WIDTH * height / width, _WIDTH)
    axes.set(aspect=1, xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()
    for stroke in strokes:
        stroke.draw(axes)
    for callout, centre in zip(placed, centres, strict=True):
        _draw_balloon(axes, callout, centre)
    if extent:  # A wheel or a block has all its parts at one point, and so no scale.
        _draw_scale(axes, low + 0.02 * size, size)
    return figure


def _points_along(lines: list[np.ndarray]) -> np.ndarray:
    """Return points all along the `lines`, which the balloons keep clear of."""
    steps = np.linspace(0, 1, 12)[:, None, None]
    between = [(line[:-1] + steps * np.diff(line, axis=0)).reshape(-1, 2) for line in lines]
    return np.concatenate([*lines, *between])


def _frame(points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower left and upper right corners of a picture that holds the `points`."""
    low = points.min(axis=0) - 0.07 * size
    high = points.max(axis=0) + 0.07 * size
    low[1] -= 0.06 * size  # Room for the scale bar.
    # The picture's width on the page is fixed, so a tall mechanism gets room at its sides.
    width, height = high - low
    spare = max(1.25 * height - width, size - width, 0.0) / 2
    low[0] -= spare
    high[0] += spare
    return low, high


def _draw_scale(axes: Axes, corner: np.ndarray, size: float) -> None:
    length = float(f"{size / 4:.1g}")
    text = amount(length, display_unit({}, "", "m", length))
    axes.plot(corner[0] + np.array([0, length]), [corner[1]] * 2, "|-", color=GREY)
    axes.text(corner[0] + length + 0.02 * size, corner[1], text, color=GREY, va="center")


def _free_place(
    target: np.ndarray, lines: np.ndarray, balloons: list[np.ndarray], size: float
) -> np.ndarray:
    """Choose a place near `target` for a balloon, clear of the `lines` and the other `balloons`."""
    angles, distances = np.meshgrid(np.arange(24) * np.pi / 12 + 0.9, [0.13, 0.19, 0.26, 0.34])
    directions = np.column_stack([np.cos(angles).ravel(), np.sin(angles).ravel()])
    places = target + size * (distances.reshape(-1, 1) * directions)

    def room(others: np.ndarray) -> np.ndarray:
        return np.linalg.norm(places[:, None] - others[None], axis=2).min(axis=1) / size

    clear = np.minimum(room(lines) / (3.6 * _BALLOON), 1.0)
    if balloons:
        clear = np.minimum(clear, room(np.array(balloons)) / (3.6 * _BALLOON))
    # Of the places that are clear enough, the nearest wins.
    return places[np.argmax(clear - 0.5 * distances.ravel())]


def _draw_balloon(axes: Axes, callout: Callout, centre: np.ndarray) -> None:
    color = _COLORS[callout.role]
    is_filled = callout.role != "joint"
    axes.plot(*np.array([callout.place, centre]).T, color=color, lw=0.6, zorder=1)
    marker = "s" if callout.role == "sensor" else "o"
    axes.plot(*centre, marker, ms=16, color=color, mfc=color if is_filled else "white")
    ink = "white" if is_filled else color
    axes.text(
        centre[0],
        centre[1],
        callout.mark,
        color=ink,
        ha="center",
        va="center_baseline",
        weight="bold",
    )
