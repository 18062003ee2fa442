"""A linkage's cycle as text, as `diffclear check` describes it."""

import math
from collections.abc import Iterator

import numpy as np

from ..mechanism.joints.transmission import Gear
from ..mechanism.mechanism import Mechanism
from ..summaries.linkage import Linkage
from ..summaries.unloading import Unloading
from .quantities import amount, listed, significant
from .text import table_lines


class _Dial:
    """Tells each sample by the angle of a crank that turns once a cycle, or else by its time."""

    def __init__(self, mechanism: Mechanism, linkage: Linkage) -> None:
        self.name = "t"
        self._unit = "s"
        self._texts = [significant(time, 3) for time in linkage.times - linkage.times[0]]
        for name, angles in _crank_angles(mechanism, linkage.times):
            turns = np.ptp(angles) / math.tau
            if math.isclose(turns, 1) or (turns < 1 and not linkage.is_cycle):
                self.name = name
                self._unit = "deg"
                self._texts = [f"{angle % 360:.0f}" for angle in np.round(np.degrees(angles))]
                break

    def at(self, *samples: int) -> str:
        """Write one sample, or the stretch from one to another."""
        return f"{' to '.join(self._texts[sample] for sample in samples)} {self._unit}"


def _crank_angles(mechanism: Mechanism, times: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each hinge that turns steadily, by itself or behind a gear, with its angles (rad)."""
    for name, joint in mechanism.joints.items():
        speed = joint.steady_speed() if joint.effort == "torque" else None
        if not speed:
            continue
        angles = float(joint.initial_state().position[-1]) + float(speed) * times
        if joint.holds_body:
            yield name, angles
        elif isinstance(joint, Gear) and len(joint.tie().shares) == 1:
            yield joint.joint, (angles - float(joint.tie().constant)) / float(joint.ratio)


def describe_linkage(mechanism: Mechanism, linkage: Linkage) -> str:
    """Write what `diffclear check` prints of a driven linkage."""
    dial = _Dial(mechanism, linkage)
    duration = amount(float(np.ptp(linkage.times)), "s")
    extent = f"its cycle of {duration}" if linkage.is_cycle else f"the first {duration} of its run"
    lines = [f"Without its play, it moves through {extent}."]
    if linkage.lock is not None:
        lines.append(f"Note: if it is driven for longer, {linkage.lock}")
    if linkage.has_change_point:
        lines.append(
            "Note: it passes a change point, where the links line up and could go on in either of "
            "two ways. The loads there depend on the play, so none are given."
        )
    if linkage.failure is not None:
        lines.append(
            f"Note: there are no strokes or loads, since it does not run: {linkage.failure}"
        )
    lines.append("")
    lengths = (
        (link.body, " to ".join(link.joints), amount(1e3 * link.length, "mm"))
        for link in linkage.links
    )
    lines += table_lines("Link lengths", lengths)
    lines += table_lines("Strokes and swings", _strokes(mechanism, linkage))
    lines += table_lines("Worst transmission angles", _worst_angles(linkage, dial))
    loads = (
        (name, _load_text(each), _unloading_text(each, len(linkage.times), dial))
        for name, each in linkage.unloadings.items()
    )
    lines += table_lines("Loads across the play", loads)
    return "\n".join(lines).rstrip()


def _strokes(mechanism: Mechanism, linkage: Linkage) -> Iterator[tuple[str, str]]:
    for name, stroke in linkage.strokes.items():
        if math.isinf(stroke):
            yield name, "goes round"
        elif mechanism.joints[name].effort == "torque":
            yield name, amount(round(math.degrees(stroke), 3), "deg")
        else:
            yield name, amount(round(1e3 * stroke, 4), "mm")


def _worst_angles(linkage: Linkage, dial: _Dial) -> Iterator[tuple[str, str, str]]:
    for name, angles in sorted(linkage.angles.items(), key=lambda item: np.nanmin(item[1])):
        worst = int(np.nanargmin(np.round(angles, 7)))  # Of equal minima, the first is named.
        yield name, f"{math.degrees(angles[worst]):.1f} deg", f"at {dial.name} = {dial.at(worst)}"


def _load_text(unloading: Unloading) -> str:
    least = significant(round(unloading.least, 6), 2 if unloading.spans else 3)
    return f"{least} to {amount(round(unloading.peak, 6), unloading.unit, 3)}"


def _unloading_text(unloading: Unloading, samples: int, dial: _Dial) -> str:
    if not unloading.spans:
        return "stays loaded"
    if unloading.spans == [(0, samples - 1)]:
        return "is never loaded"
    return f"unloads at {dial.name} = {listed(dial.at(*span) for span in unloading.spans)}"
