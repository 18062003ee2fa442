"""The forces and torques of a run, as arrows that are drawn to one scale for each kind."""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from ..mechanism.body import GROUND
from ..mechanism.mechanism import Mechanism
from .quantities import amount
from .scene import LocalPoint, Points, Scene, Stroke, as_array

_APPLIED = "tab:green"
_REACTION = "tab:purple"
_HEAD = 0.25
"""The share of an arrow that is its head, up to that of a third of the longest arrow."""


class _Arrow(NamedTuple):
    """An output that is a force or a torque on the point `at` of `body`."""

    key: str
    body: str
    at: LocalPoint
    color: str


def _arrows(mechanism: Mechanism) -> Iterator[_Arrow]:
    for name, force in mechanism.forces.items():
        body = getattr(force, "body", GROUND)
        at = getattr(force, "at", None)
        joint = mechanism.joints.get(getattr(force, "joint", ""))
        if joint is not None and joint.holds_body:
            body = joint.child
            at = joint.child_at
        for effort in ("force", "torque"):
            yield _Arrow(f"forces.{name}.{effort}", body, at, _APPLIED)
    for name, joint in mechanism.joints.items():
        yield _Arrow(f"joints.{name}.force", joint.child, joint.child_at, _REACTION)


def load_strokes(scene: Scene, outputs: Container[str]) -> tuple[list[Stroke], str]:
    """Return arrows for the loads that are among a run's `outputs`, and their scales in words."""
    mechanism = scene.mechanism
    arrows = [a for a in _arrows(mechanism) if a.key in outputs and a.body in mechanism.bodies]
    strokes = []
    scales = []
    for color, effort, name, unit in (
        (_APPLIED, "force", "green: applied forces", "N"),
        (_APPLIED, "torque", f"{'arcs' if mechanism.planar else 'thick'}: applied torques", "N m"),
        (_REACTION, "force", "purple: joint forces", "N"),
    ):
        alike = [arrow for arrow in arrows if arrow.color == color and arrow.key.endswith(effort)]
        loads = [_world_load(scene, arrow.key) for arrow in alike]
        # An impact would dwarf everything else, so the rarest tenth is cut to length.
        full = max((np.quantile(np.linalg.norm(load, axis=1), 0.9) for load in loads), default=0.0)
        if not full > 1e-9:
            continue
        for arrow, load in zip(alike, loads, strict=True):
            share = load / np.maximum(np.linalg.norm(load, axis=1, keepdims=True), full)
            start = scene.place(arrow.body, arrow.at)
            longest = 0.14 * scene.size
            if effort == "torque" and mechanism.planar:
                points = _curved(start, share[:, 2], 0.05 * scene.size)
            else:
                points = _straight(start, longest * (share @ scene.view.T)[:, None], longest)
            strokes.append(Stroke(points, color, width=2.4 if effort == "torque" else 1.3))
        scales.append(f"{name} to {amount(float(full), unit, 2)}")
    return strokes, "; ".join(scales)


def _world_load(scene: Scene, key: str) -> np.ndarray:
    """Return a force or a torque in world axes. An actuator's output is along its joint's axis."""
    values = scene.read(key)
    mechanism = scene.mechanism
    if values.ndim == 2:
        return values
    _, name, effort = key.split(".")
    joint = mechanism.joints[getattr(mechanism.forces[name], "joint", "")]
    placement = joint.placement(joint.initial_state().position)
    freedom = placement.freedoms[joint.actuated()[effort]]
    axis = as_array(freedom.linear if effort == "force" else freedom.angular)
    if joint.parent != GROUND:
        axis = scene.read(f"bodies.{joint.parent}.rotation") @ axis
    return values[:, None] * axis


def _straight(start: Points, reach: Points, longest: float) -> Points:
    """Return a line along an arrow's shaft and round its head."""
    size = np.maximum(np.linalg.norm(reach, axis=-1, keepdims=True), 1e-300)
    back = reach * _HEAD * np.minimum(1.0, longest / 3 / size) * 1.5
    tip = start + reach
    aside = 0.4 * back[..., ::-1] * (1, -1)  # A quarter turn from the shaft.
    return np.concatenate([start, tip, tip - back + aside, tip, tip - back - aside], axis=1)


def _curved(centre: Points, share: np.ndarray, radius: float) -> Points:
    """Return an arc of three quarters of a turn for a `share` of 1, anticlockwise if positive."""
    angles = 1.5 * np.pi * share[:, None] * np.linspace(0, 1, 25)[None, :]
    arc = centre + radius * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    last = arc[:, -1:] - arc[:, -5:-4]  # The head points along the arc's last chord.
    head = _straight(arc[:, -1:] - last, last, np.inf)[:, 1:]
    return np.concatenate([arc, arc[:, -1:] + 2 * (head - arc[:, -1:])], axis=1)
