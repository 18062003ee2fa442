"""Estimates arranged by joint, and the words and units for the figures of a fit's reducers."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._units import Unit, display_unit
from ..identification.figures import TOOL
from ..identification.result import Estimate, FitResult
from ..mechanism.ties import transmissions
from ..robotics.catalogue import lost_motion_load
from .quantities import amount, estimate_text

_HEADINGS = {
    "friction_torque": "Dry friction",
    "friction_force": "Dry friction",
    "friction_torque.dynamic": "Sliding friction",
    "friction_force.dynamic": "Sliding friction",
    "friction_torque.static": "Static friction",
    "friction_force.static": "Static friction",
    "low_stiffness": "Stiffness to half load",
    "high_stiffness": "Stiffness above that",
    "tool_share": "Lost at the tool",
}


class Cell(NamedTuple):
    """An estimate as text: its `value` with its unit, and its `interval`."""

    value: str
    interval: str
    usable: bool


class JointTable(NamedTuple):
    """A column for each kind of value, and for each joint its cells. A cell is None if absent."""

    headings: list[str]
    rows: dict[str, list[Cell | None]]


def by_joint(result: FitResult, estimates: Mapping[str, Estimate]) -> JointTable:
    """Arrange those of the `estimates` that belong to joints, with a row for each joint."""
    cells: dict[str, dict[str, Cell]] = {}
    for name, estimate in estimates.items():
        group, _, rest = name.partition(".")
        if group != "joints":
            continue
        joint, _, field = rest.partition(".")
        heading = _HEADINGS.get(field, field.replace("_", " ").replace(".", " ").capitalize())
        if name in result.figures:
            unit = figure_unit(result, name)
        else:
            unit = display_unit(result.units, name, estimate.unit, estimate.value)
        value, interval = estimate_text(estimate, unit)
        cells.setdefault(joint, {})[heading] = Cell(value, interval, estimate.usable)
    headings = list(dict.fromkeys(heading for row in cells.values() for heading in row))
    rows = {joint: [row.get(heading) for heading in headings] for joint, row in cells.items()}
    return JointTable(headings, rows)


def figure_unit(result: FitResult, name: str) -> Unit:
    """Return the unit of a figure: that of its gear's backlash or stiffness, or millimetres."""
    estimate = result.figures[name]
    gear, _, field = name.rpartition(".")
    if field == "tool_share" or name == TOOL:
        return display_unit({}, name, "m", 0.0)
    alike = "mesh_stiffness" if field.endswith("stiffness") else "backlash"
    return display_unit(result.units, f"{gear}.{alike}", estimate.unit, estimate.value)


def figure_notes(result: FitResult) -> Iterator[str]:
    """Yield sentences on the loads at which the figures are stated, and on the tool."""
    loads: dict[str, list[str]] = {}
    for name, gear in transmissions(result.mechanism.joints).items():
        if f"joints.{name}.lost_motion" in result.figures:
            unit = "N m" if gear.output_effort == "torque" else "N"
            load = amount(float(lost_motion_load(gear) or 0), unit, 3)
            rating = amount(float(gear.rating or 0), unit, 3)
            loads.setdefault(f"±{load}, in a cycle of ±{rating}", []).append(name)
    for text, names in loads.items():
        owners = f" for {', '.join(names)}" if len(loads) > 1 else ""
        yield f"Lost motion is stated at {text}{owners}."
    tool = result.figures.get(TOOL)
    if tool is not None and tool.usable:
        value, interval = estimate_text(tool, figure_unit(result, TOOL))
        yield (
            f"The gears' lost motion moves the tool by up to {value} (95 % interval {interval}), "
            "in the worst of the recorded poses."
        )
