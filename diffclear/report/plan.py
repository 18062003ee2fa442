"""A plan as text, as `diffclear plan` prints it."""

from collections.abc import Iterator

import numpy as np

from .._units import display_unit
from ..identification.result import Estimate
from ..identification.study import Study
from ..inference.rehearsal import NOISE_SHARE
from ..inference.result import Place, Plan
from .quantities import amount, counted, significant
from .text import estimate_lines, table_lines, warning_lines


def describe_plan(plan: Plan, study: Study) -> str:
    """Write what `diffclear plan` prints."""
    title = "To be expected, if the config's values are true and the model is right"
    lines = [*table_lines("Assumed", _assumptions(plan, study))]
    lines += estimate_lines(title, plan, study.units)
    lines += _ranking(plan, study)
    if plan.in_windows:
        lines += [
            "The motion is chaotic, or nothing sets its phase. So a fit would work in windows, for "
            "which places for a sensor are not ranked.",
            "",
        ]
    return "\n".join([*lines, *warning_lines(plan)]).rstrip()


def _assumptions(plan: Plan, study: Study) -> Iterator[tuple[str, str, str]]:
    """Yield a row for each value that the config left to its default."""
    if study.times is None and not study.recordings and plan.times is not None:
        duration = float(np.ptp(plan.times))
        rate = amount((len(plan.times) - 1) / duration, "Hz")
        yield "record", f"{amount(duration, 's')} at {rate}", "To change it, add [simulate]."
    for name, si_unit in study.mechanism.sensor_units().items():
        if study.mechanism.sensors[name].noise is None:
            unit = display_unit(study.units, f"sensors.{name}", si_unit)
            noise = amount(plan.noise[name], unit, 2)
            remark = f"That is {100 * NOISE_SHARE:g} % of its signal. To change it, give `noise`."
            yield f"noise of {name}", noise, remark


def _ranking(plan: Plan, study: Study) -> Iterator[str]:
    if not plan.places:
        return
    plays = [name for name in plan.parameters if name.endswith((".clearance", ".backlash"))]
    others = [name for name in plan.parameters if name not in plays]
    names = [*plays, *others][:4]
    size = 2 if study.mechanism.planar else 3
    rows = [("", "body", "at (mm)", "axis", *(name.split(".", 1)[1] for name in names), "")]
    for rank, place in enumerate(plan.places, 1):
        at = ", ".join(significant(1e3 * x) for x in place.at[:size])
        margins = (_margin(place.parameters[name]) for name in names)
        remark = "as in the config" if place.is_present else ""
        rows.append((str(rank), place.body, at, _axis(place), *margins, remark))
    title = f"{counted(len(plan.places), 'place')} for sensor {plan.places[0].sensor}, best first"
    yield from table_lines(f"{title}, with the 95 % margins to expect", rows)


def _axis(place: Place) -> str:
    if np.count_nonzero(place.axis) > 1:
        return ", ".join(significant(x, 2) for x in place.axis)
    return "xyz"[np.argmax(np.abs(place.axis))]


def _margin(estimate: Estimate) -> str:
    if estimate.interval is None:
        return "not determined"
    margin = (estimate.interval[1] - estimate.interval[0]) / 2
    if not estimate.value:
        return f"±{amount(margin, estimate.unit, 2)}"
    return f"±{amount(100 * margin / abs(estimate.value), '%', 2)}"
