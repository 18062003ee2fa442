"""A robot's description as the tables of a config, in SI units."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy.spatial.transform import Rotation

from ...mechanism.body import tensor_entries

Table: TypeAlias = dict[str, object]

_SNAP = 1e-11
"""A length (m), an angle (rad) or an axis's component below this is zero. Files write right angles
to about twelve digits, and an exact zero saves arithmetic and keeps a planar robot planar."""


@dataclasses.dataclass
class Robot:
    """What was read from the file at `path`."""

    path: Path
    gravity: list[float]
    bodies: dict[str, Table] = dataclasses.field(default_factory=dict)
    joints: dict[str, Table] = dataclasses.field(default_factory=dict)
    ratings: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    """Each joint's "effort", "velocity" and gear "ratio", where the file has them."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """What was left out, renamed or assumed."""
    doubts: list[str] = dataclasses.field(default_factory=list)
    """Those of the notes that are about forces, and so merit a warning."""

    def leave_out(
        self, what: str, names: Collection[str], cure: str = "", *, acts: bool = False
    ) -> None:
        """Note that `what` is not used, if any parts have it. It `acts` if it is a force."""
        if not names:
            return
        listed = list(dict.fromkeys(names))
        shown = ", ".join(listed[:6]) + (f" and {len(listed) - 6} more" if listed[6:] else "")
        self.notes.append(f"Left out: {what} ({shown}). {cure}".strip())
        self.doubts += self.notes[-1:] if acts else []


def unused_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted` without dots, which separate keys, and made unlike any name that is `taken`."""
    name = wanted.replace(".", "_")
    while name in taken:
        name += "_"
    return name


def snapped(vector: Sequence[float] | np.ndarray) -> list[float]:
    return np.where(np.abs(vector) < _SNAP, 0.0, vector).tolist()


def points(**vectors: np.ndarray) -> Table:
    """Each point as a config has it: without its z if that is zero, and left out at the origin."""
    listed = {key: snapped(vector) for key, vector in vectors.items()}
    return {key: own if own[2] else own[:2] for key, own in listed.items() if any(own)}


def mounting(rotation: Rotation) -> Table:
    """A joint's `child_rotation`, as a plain angle if it is about z."""
    x, y, z = snapped(rotation.as_rotvec())
    return {"child_rotation": [x, y, z] if x or y else z} if x or y or z else {}


def body_table(mass: float, centre: np.ndarray, tensor: np.ndarray) -> Table:
    tensor = np.where(np.abs(tensor) < 1e-15 * np.abs(tensor).max(), 0.0, tensor)
    entries = tensor_entries(tensor)
    inertia = entries if any(entries[3:]) else entries[:3]
    return {"mass": float(mass), "inertia": inertia, **points(center_of_mass=centre)}


def massless() -> Table:
    return {"mass": 0.0, "inertia": 0.0}
