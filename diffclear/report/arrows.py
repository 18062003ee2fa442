"""The forces and torques of a run, as arrows that are drawn to one scale each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..mechanism.body import GROUND
from ..mechanism.mechanism import Mechanism
from ..simulation.run import Run

APPLIED, REACTION = "tab:green", "tab:purple"
_HEAD = 0.25
"""The share of an arrow that is its head, up to that of a third of the longest arrow."""


class Arrow(NamedTuple):
    """An output that is a force or a torque on the point `at` of `body`."""

    key: str
    body: str
    at: tuple[float, ...] | None
    color: str

    @property
    def is_torque(self) -> bool:
        return self.key.endswith("torque")


def arrows(mechanism: Mechanism, run: Run) -> Iterator[Arrow]:
    """Those of the applied loads and of the joints' forces that the run has."""
    found = []
    for name, force in mechanism.forces.items():
        body, at = getattr(force, "body", GROUND), getattr(force, "at", None)
        joint = mechanism.joints.get(getattr(force, "joint", ""))
        if joint is not None and joint.holds_body:
            body, at = joint.child, joint.child_at
        found += [Arrow(f"forces.{name}.{own}", body, at, APPLIED) for own in ("force", "torque")]
    for name, joint in mechanism.joints.items():
        found.append(Arrow(f"joints.{name}.force", joint.child, joint.child_at, REACTION))
    return (own for own in found if own.key in run.outputs and own.body in mechanism.bodies)


def straight(start: np.ndarray, reach: np.ndarray, longest: float) -> np.ndarray:
    """In each frame, a line along the shaft and round the head. All are `(frames, points, 2)`."""
    size = np.maximum(np.linalg.norm(reach, axis=-1, keepdims=True), 1e-300)
    back = reach * _HEAD * np.minimum(1.0, longest / 3 / size) * 1.5
    tip, aside = start + reach, 0.4 * back[..., ::-1] * (1, -1)
    return np.concatenate([start, tip, tip - back + aside, tip, tip - back - aside], axis=1)


def curved(centre: np.ndarray, share: np.ndarray, radius: float) -> np.ndarray:
    """An arc of three quarters of a turn for a `share` of 1, anticlockwise if that is positive."""
    angles = 1.5 * np.pi * share[:, None] * np.linspace(0, 1, 25)[None, :]
    arc = centre + radius * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    last = arc[:, -1:] - arc[:, -5:-4]
    head = straight(arc[:, -1:] - last, last, np.inf)[:, 1:]
    return np.concatenate([arc, arc[:, -1:] + 2 * (head - arc[:, -1:])], axis=1)
