"""A mechanism as a stick drawing, still or in motion. A spatial one is seen from a corner."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation

from .._errors import InputError, located, require_type
from .._fields import Number
from ..files.storage import check_writable, replacing
from ..mechanism.algebra import IDENTITY, Vec, direction, plane_axes, vector
from ..mechanism.beams.beam import Beam
from ..mechanism.body import GROUND
from ..mechanism.mechanism import Mechanism
from ..simulation.run import Run, simulate
from ..simulation.solver import Solver
from .arrows import APPLIED, REACTION, arrows, curved, straight
from .canvas import FAINT, MEASURED, MODEL, panels, rendering, styled
from .runs import require_run

_CORNER = np.array([[0.866, -0.5, 0.0], [0.211, 0.366, 0.906]])
_CIRCLE = np.stack([f(np.linspace(0, 2 * np.pi, 49)) for f in (np.cos, np.sin)], axis=1)
_FRAMES = 120


class Stroke(NamedTuple):
    points: np.ndarray
    """Of shape `(frames, points, 2)`."""
    style: dict[str, Any]
    name: str = ""


def _array(entries: Any) -> np.ndarray:
    return np.array([*entries], dtype=float)


class Scene:
    def __init__(self, mechanism: Mechanism, run: Run, rows: np.ndarray) -> None:
        self._mechanism, self._run, self._rows = mechanism, run, rows
        self._view = np.eye(2, 3) if mechanism.planar else _CORNER
        links = np.concatenate([stroke.points for stroke in self._links()], axis=1)
        self.size = float(np.ptp(links.reshape(-1, 2), axis=0).max()) or 0.1

    def _read(self, key: str) -> np.ndarray:
        return np.asarray(self._run[key])[self._rows]

    def _place(self, body: str, *points: Any) -> np.ndarray:
        """Points that are fixed in a body, as they are seen in each frame."""
        local = np.array([_array(vector(point)) for point in points])
        if body == GROUND:
            return np.broadcast_to(local @ self._view.T, (len(self._rows), len(local), 2))
        if (beam := self._mechanism.bodies[body].beam) is not None:
            return self._on_beam(body, local, beam) @ self._view.T
        local -= _array(self._mechanism.bodies[body].centre())
        turned = np.einsum("fij,pj->fpi", self._read(f"bodies.{body}.rotation"), local)
        return (self._read(f"bodies.{body}.position")[:, None] + turned) @ self._view.T

    def _shape(self, beam: str) -> np.ndarray:
        return self._read(f"bodies.{beam}.shape").reshape(len(self._rows), -1, 3)

    def _on_beam(self, body: str, local: np.ndarray, beam: Beam) -> np.ndarray:
        """Along its centre line, and from there in the axes of its root."""
        axis, length = _array(beam.along()), beam.length
        shape, along = self._shape(body), np.clip(local @ axis, 0, length)
        cells = np.linalg.norm(np.diff(shape[0], axis=0), axis=1)
        nodes = np.r_[0, np.cumsum(cells)] * length / cells.sum()
        weights = np.array([np.interp(along, nodes, unit) for unit in np.eye(len(nodes))])
        aside = local - np.outer(along, axis)
        turned = np.einsum("fij,pj->fpi", self._read(f"bodies.{body}.rotation"), aside)
        return np.einsum("fni,np->fpi", shape, weights) + turned

    def loads(self) -> tuple[list[Stroke], str]:
        """Their arrows, and the words that give their scales."""
        found, strokes, scales = list(arrows(self._mechanism, self._run)), [], []
        vectors = {own: self._vector(own.key) for own in found}
        for color, is_torque, name, unit in (
            (APPLIED, False, "green: applied forces", "N"),
            (APPLIED, True, "arcs: applied torques", "N m"),
            (REACTION, False, "purple: joint forces", "N"),
        ):
            alike = [own for own in found if (own.color, own.is_torque) == (color, is_torque)]
            sizes = [np.linalg.norm(vectors[own], axis=1) for own in alike]
            # An impact would dwarf everything else, so the rarest tenth is cut to length.
            full = max((np.quantile(own, 0.9) for own in sizes), default=0.0)
            for own, size in zip(alike, sizes, strict=True) if full > 1e-9 else ():
                share = vectors[own] / np.maximum(size, full)[:, None]
                start, longest = self._place(own.body, own.at), 0.14 * self.size
                if is_torque and self._mechanism.planar:
                    points = curved(start, share[:, 2], 0.05 * self.size)
                else:
                    points = straight(start, longest * (share @ self._view.T)[:, None], longest)
                strokes.append(Stroke(points, {"color": color, "lw": 2.4 if is_torque else 1.3}))
            name = name if self._mechanism.planar else name.replace("arcs", "thick")
            scales += [f"{name} to {float(f'{full:.2g}'):g} {unit}"] if full > 1e-9 else []
        return strokes, "; ".join(scales)

    def _vector(self, key: str) -> np.ndarray:
        """A force or a torque in world axes, which an actuator gives along its joint's axis."""
        values = self._read(key)
        if values.ndim == 2:
            return values
        _, name, effort = key.split(".")
        joint = self._mechanism.joints[getattr(self._mechanism.forces[name], "joint", "")]
        freedom = joint.placement(joint.initial_state().position).freedoms[joint.actuated()[effort]]
        axis = _array(freedom.linear if effort == "force" else freedom.angular)
        if joint.parent != GROUND:
            axis = self._read(f"bodies.{joint.parent}.rotation") @ axis
        return values[:, None] * axis

    def _links(self) -> Iterator[Stroke]:
        mechanism = self._mechanism
        for name, body in mechanism.bodies.items():
            held = [j.parent_at for j in mechanism.joints.values() if j.parent == name]
            held += [j.child_at for j in mechanism.joints.values() if j.child == name]
            parts: Any = (
                *mechanism.contacts.values(),
                *mechanism.forces.values(),
                *mechanism.sensors.values(),
            )
            held += [
                own.at
                for own in parts
                if getattr(own, "body", "") == name and getattr(own, "at", None)
            ]
            style = {"color": FAINT, "lw": 3, "solid_capstyle": "round"}
            if body.beam is None:
                spokes = [point for end in held for point in (body.center_of_mass, end)]
                yield Stroke(self._place(name, *spokes), style)
            else:
                yield Stroke(self._shape(name) @ self._view.T, style)
                for axis, end in ((body.beam.along(), end) for end in held):
                    foot = axis * np.clip(vector(end) @ axis, 0, body.beam.length)
                    yield Stroke(self._place(name, foot, end), style)
            if body.mass > 0:
                centre = self._place(name, body.centre())
                yield Stroke(centre, {"color": FAINT, "marker": "s", "ms": 7}, name)
        for name, joint in mechanism.joints.items():
            if not joint.holds_body:
                continue
            ends = (
                self._place(joint.parent, joint.parent_at),
                self._place(joint.child, joint.child_at),
            )
            yield Stroke(np.concatenate(ends, axis=1), {"color": MEASURED, "ls": ":"})
            if joint.parent == GROUND:
                marker = {"torque": "^", "force": "_"}.get(joint.effort, "+")
                yield Stroke(ends[0], {"color": MEASURED, "marker": marker, "ms": 13, "mew": 3})
            if joint.motions():
                pin = {"color": "black", "marker": "o", "mfc": "white", "ms": 5}
                yield Stroke(ends[1], pin, name)

    def _surfaces(self) -> Iterator[Stroke]:
        for name, contact in self._mechanism.contacts.items():
            centre, normal = _array(vector(contact.at)), _array(direction(contact.normal))
            rim = [contact.reach(Vec((*map(float, own), 0.0)), IDENTITY) for own in _CIRCLE]
            yield Stroke(
                self._place(contact.body, *(centre + _array(own) for own in rim)), {"color": MODEL}
            )
            along = (
                np.cross(normal, [0, 0, 1])
                if self._mechanism.planar
                else _array(plane_axes(contact.normal)[0])
            )
            ends = (_array(vector(contact.plane_at)) + side * self.size * along for side in (-1, 1))
            yield Stroke(self._place(contact.plane_body, *ends), {"color": MEASURED, "lw": 2}, name)
        for force in self._mechanism.forces.values():
            own: Any = force
            if hasattr(own, "other_body"):
                ends = self._place(own.body, own.at), self._place(own.other_body, own.other_at)
                yield Stroke(np.concatenate(ends, axis=1), {"color": "tab:green", "ls": "--"})

    def clearances(self) -> dict[str, float]:
        joints = [(name, own) for name, own in self._mechanism.joints.items() if own.holds_body]
        return {n: float(j.motions()[0].play or 0) for n, j in joints if j.play() is not None}

    def strokes(self, magnify: float) -> list[Stroke]:
        strokes = [*self._surfaces(), *self._links()]
        for name, clearance in self.clearances().items():
            joint, offset = (
                self._mechanism.joints[name],
                self._read(f"joints.{name}.world_eccentricity"),
            )
            offset = (offset @ self._view.T)[:, None]
            centre = self._place(joint.child, joint.child_at) - offset
            strokes.append(Stroke(centre + magnify * clearance * _CIRCLE, {"color": MODEL}))
            strokes.append(
                Stroke(centre + magnify * offset, {"color": MODEL, "marker": "o", "ms": 4})
            )
        return strokes


def _labels(axes: Axes, strokes: list[Stroke], scale: float) -> list[tuple[Annotation, Stroke]]:
    """Bodies are named to the left and the rest to the right, each in the nearest free row.

    `scale` is the drawing's, in typographic points to the metre.
    """
    labels, taken = [], []
    for stroke in filter(lambda stroke: stroke.name, strokes):
        at, color, width = stroke.points[0, 0], stroke.style["color"], 5.5 * len(stroke.name)
        side = -1 if color == FAINT else 1
        for row in sorted(range(-12, 13), key=abs):
            shift = side * (9 + 8 * bool(row)), 11 * row - 8 * side
            x, y = at * scale + shift + (side * width / 2, 0)
            if not any(abs(x - u) < (width + w) / 2 and abs(y - v) < 10 for u, v, w in taken):
                taken.append((x, y, width))
                line = {"arrowstyle": "-", "color": color, "lw": 0.4, "relpos": (side < 0, 0.5)}
                style = {"color": color, "ha": "right" if side < 0 else "left", "va": "center"}
                style |= {"textcoords": "offset points", "arrowprops": line if row else None}
                labels.append((axes.annotate(stroke.name, at, shift, **style), stroke))
                break
    return labels


def _drawn(
    mechanism: Mechanism, run: Run, rows: np.ndarray, magnify: float | None, forces: bool = False
) -> Any:
    """A figure, and the function that shows a frame on it."""
    if magnify is not None:
        with located("magnify"):
            Number().convert(magnify)
    scene = Scene(mechanism, run, rows)
    widest = max(scene.clearances().values(), default=0.0)
    if magnify is None:
        magnify = max(float(f"{0.07 * scene.size / widest:.1g}"), 1.0) if widest else 1.0
    loads, scales = scene.loads() if forces else ([], "")
    strokes = scene.strokes(magnify) + loads
    points = np.concatenate([stroke.points.reshape(-1, 2) for stroke in strokes])
    low, high = points.min(axis=0) - 0.15 * scene.size, points.max(axis=0) + 0.15 * scene.size
    spare = max(0.7 * (high - low)[1] - (high - low)[0], 0.0) / 2  # Room for the names.
    low[0], high[0] = low[0] - spare, high[0] + spare
    aspect = float(np.clip((high - low)[1] / (high - low)[0], 0.3, 1.0))
    figure, (axes,) = panels(1, 1, 0.9 + 6.3 * aspect, 7.0)
    x, y = ("x (m)", "y (m)") if mechanism.planar else ("m", "m, with z up")
    axes.set(aspect=1, xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=x, ylabel=y)
    lines = [axes.plot(*stroke.points[0].T, **stroke.style)[0] for stroke in strokes]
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
    mechanism: Mechanism, run: Run | None = None, *, magnify: float | None = None
) -> Figure:
    """The mechanism at the first sample of `run`, or as it is assembled at time zero."""
    run = simulate(mechanism, [0.0, 1e-9], Solver()) if run is None else run
    require_run(mechanism, run)
    return _drawn(mechanism, run, _reached(run)[:1], magnify)[0]


@styled
def animation(
    mechanism: Mechanism,
    run: Run,
    path: str | PathLike[str] | None = None,
    *,
    magnify: float | None = None,
    forces: bool = True,
) -> FuncAnimation:
    """`run` in up to 120 frames, saved as a GIF if there is a `path`.

    Each clearance is a circle, `magnify` times its size, in which a dot is the journal's centre.
    With `forces`, arrows show the applied loads and each joint's force on its child.
    """
    require_run(mechanism, run)
    require_type(path, str | PathLike | None, "path", 'a path, such as "run.gif"')
    if path is not None:
        check_film(Path(path))
        check_writable(Path(path))
    rows = _reached(run)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _FRAMES).astype(int))]
    figure, show = _drawn(mechanism, run, rows, magnify, forces)
    with rendering(figure, "gif"):
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        film = FuncAnimation(figure, show, len(rows), interval=50)
        if path is not None:
            with replacing(Path(path)) as draft:
                film.save(draft, writer="pillow", dpi=90)
    return film


def check_film(path: Path) -> None:
    if path.suffix.lower() != ".gif":
        raise InputError("must end in .gif.", file=path)


def _reached(run: Run) -> np.ndarray:
    if not run.outputs:
        raise InputError("has no outputs to draw. Simulate it without outputs=().", "run")
    first = np.asarray(next(iter(run.outputs.values())))
    rows = np.flatnonzero(np.isfinite(first).all(axis=1))
    if not len(rows):
        raise InputError(f"there is nothing to draw: {run.status.message}")
    return rows
