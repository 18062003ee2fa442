"""Where in its cycle a loose joint unloads, judged by the load that it would carry without play."""

from typing import NamedTuple

import numpy as np

from ..mechanism.body import GROUND
from ..mechanism.joints.transmission import AbstractTransmission
from ..mechanism.mechanism import Mechanism
from ..simulation.run import Run

SMALL = 0.1
"""A load is small below this share of its peak."""
QUICK = 5.0
"""A load reverses quickly while its direction turns this many times as fast as the drive."""

_NO_LOAD = 1e-9


class Unloading(NamedTuple):
    """The `least` and the `peak` load across a joint's play, in `unit`, and when it unloads."""

    least: float
    peak: float
    unit: str
    spans: list[tuple[int, int]]
    """The first and last sample of each stretch, which may run on over the cycle's end."""


def loads_across_play(mechanism: Mechanism) -> dict[str, tuple[str, str]]:
    """Return the output that is each loose joint's load once the play is out, and its unit."""
    units = {"torque": "N m", "force": "N"}
    loads = {}
    for name, joint in mechanism.joints.items():
        if isinstance(joint, AbstractTransmission):
            if joint.backlash is not None:
                loads[name] = f"output_{joint.output_effort}", units[joint.output_effort]
        elif joint.play() is not None:
            loads[name] = "force", "N"
        elif joint.effort and any(s.backlash is not None for s in joint.acting_stops().values()):
            loads[name] = f"drive_{joint.effort}", units[joint.effort]
    return loads


def unloadings(mechanism: Mechanism, run: Run, step: float, is_cycle: bool) -> dict[str, Unloading]:
    """Judge each loose joint by a `run` without play, whose drive turns `step` (rad) a sample."""
    found = {}
    for name, (output, unit) in loads_across_play(mechanism).items():
        load = np.asarray(run[f"joints.{name}.{output}"])
        load = _across(mechanism, run, name, load) if output == "force" else load[:, None]
        sizes = np.linalg.norm(load, axis=1)
        is_unloaded = sizes < max(SMALL * sizes.max(), _NO_LOAD)
        # The scalar product of two samples gives the cosine of the angle between them.
        products = np.sum(load[1:] * load[:-1], axis=1)
        is_quick = products < np.cos(QUICK * step) * sizes[1:] * sizes[:-1]
        is_unloaded[1:] |= is_quick
        is_unloaded[:-1] |= is_quick
        # A load along one axis that changes sign has passed through zero between the samples.
        reverses = load.shape[1] == 1 and np.any(load[1:] * load[:-1] < 0)
        least = 0.0 if reverses else float(sizes.min())
        found[name] = Unloading(least, float(sizes.max()), unit, _spans(is_unloaded, is_cycle))
    return found


def _across(mechanism: Mechanism, run: Run, name: str, force: np.ndarray) -> np.ndarray:
    """Return the part of a joint's force that acts across its play, such as a pin's radial load."""
    joint = mechanism.joints[name]
    axes = np.array([[*axis] for axis in joint.motions()[0].axes], dtype=float).T[None]
    if joint.parent != GROUND:
        axes = np.asarray(run[f"bodies.{joint.parent}.rotation"]) @ axes
    components = axes.mT @ force[..., None]
    return (components if axes.shape[2] == 1 else axes @ components)[..., 0]


def _spans(mask: np.ndarray, is_cycle: bool) -> list[tuple[int, int]]:
    """Return the first and last index of each true stretch. In a cycle, the two ends join up."""
    edges = np.diff(np.r_[0, mask, 0])
    firsts = np.flatnonzero(edges > 0).tolist()
    lasts = (np.flatnonzero(edges < 0) - 1).tolist()
    if is_cycle and mask[0] and mask[-1] and len(firsts) > 1:
        firsts[0] = firsts.pop()
        lasts.pop()
    return list(zip(firsts, lasts, strict=True))
