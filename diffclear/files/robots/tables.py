"""Describing a robot by the tables of a config, in SI units."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial.transform import Rotation

from ...mechanism.body import tensor_entries

Table: TypeAlias = dict[str, Any]

MOST_LINKS = 1000

_SNAP = 1e-11
"""A length (m), an angle (rad) or an axis's component below this is zero. Files write right angles
to about twelve digits, and an exact zero saves arithmetic and keeps a planar robot planar."""


@dataclasses.dataclass
class Robot:
    """The gravity (m/s^2), bodies, joints and servos of the model file at `path`."""

    path: Path
    gravity: list[float]
    bodies: dict[str, Table] = dataclasses.field(default_factory=dict)
    joints: dict[str, Table] = dataclasses.field(default_factory=dict)
    forces: dict[str, Table] = dataclasses.field(default_factory=dict)
    actuated: set[str] = dataclasses.field(default_factory=set)
    """The joints that the file gives an actuator or a transmission."""
    ratings: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    """Each joint's "effort", "velocity" and gear "ratio", where the file has them."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """Remarks on what was left out, renamed or assumed."""
    losses: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    """What changes the motion and is not converted: its name in `ignore`, and a description."""

    def leave_out(self, what: str, names: Collection[str], cure: str = "") -> None:
        """Note that the harmless feature `what` is ignored in any parts `names`."""
        if names:
            self.notes.append(f"Left out: {what} ({_listed(names)}). {cure}".strip())

    def keep(self, what: str, names: Collection[str]) -> None:
        """Note that the defect `what` is kept in any parts `names`, as their simulator keeps it."""
        if names:
            self.notes.append(f"Kept as the file has them: {what} ({_listed(names)}).")

    def lose(self, key: str, what: str, names: Collection[str]) -> None:
        """Record a feature of the parts `names` that a config must ignore by its `key`."""
        if names:
            self.losses.append((key, f"{what} ({_listed(names)})"))


def _listed(names: Collection[str]) -> str:
    listed = list(dict.fromkeys(names))
    shown = ", ".join(listed[:6])
    return f"{shown} and {len(listed) - 6} more" if len(listed) > 6 else shown


def coordinate_of(joint: Table) -> str:
    """Name the coordinate of a hinge or a slide."""
    return "angle" if joint["type"] == "revolute" else "position"


def unused_name(wanted: str, taken: Collection[str]) -> str:
    """Return `wanted` without dots, which separate keys, and unlike any name that is `taken`."""
    name = wanted.replace(".", "_")
    while name in taken:
        name += "_"
    return name


def snapped(vector: Sequence[float] | np.ndarray) -> list[float]:
    """Return a vector as a list, with exact zeros for its negligible components."""
    return np.where(np.abs(vector) < _SNAP, 0.0, vector).tolist()


def points(**vectors: np.ndarray) -> Table:
    """Write points as a config has them: with no z if that is zero, and left out at the origin."""
    listed = {key: snapped(vector) for key, vector in vectors.items()}
    return {key: point if point[2] else point[:2] for key, point in listed.items() if any(point)}


def parent_point(joint: Table) -> np.ndarray:
    """Return the three coordinates (m) of `parent_at` in a joint's table, as `points` left it."""
    point = np.array(joint.get("parent_at", ()), float)
    return np.pad(point, (0, 3 - len(point)))


def mounting(rotation: Rotation) -> Table:
    """Write a joint's `child_rotation`: a rotation vector, a plain angle about z, or nothing."""
    x, y, z = snapped(rotation.as_rotvec())
    if x or y:
        return {"child_rotation": [x, y, z]}
    return {"child_rotation": z} if z else {}


def body_table(mass: float, centre: np.ndarray, tensor: np.ndarray) -> Table:
    """Write a body's table, from its inertia `tensor` about its `centre` in the body's axes."""
    tensor = np.where(np.abs(tensor) < 1e-15 * np.abs(tensor).max(), 0.0, tensor)
    entries = tensor_entries(tensor)
    inertia = entries if any(entries[3:]) else entries[:3]
    return {"mass": float(mass), "inertia": inertia, **points(center_of_mass=centre)}


def massless() -> Table:
    """Return the table of a link that has no mass, and only joins two joints."""
    return {"mass": 0.0, "inertia": 0.0}
