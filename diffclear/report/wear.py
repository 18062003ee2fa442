"""A forecast of wear, as text and as a plot."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._errors import require_type
from ..files.wear import Calendar
from ..monitoring.wear_forecast import WearForecast
from ..summaries.wear import wearing_joints
from .canvas import BLUE, GREY, RED, empty_axes, styled
from .quantities import estimate_text
from .text import table_lines


def describe_wear(forecast: WearForecast, calendar: Calendar) -> str:
    """Write what `diffclear wear` prints."""
    life = forecast.cycles_to_limit
    estimates = {
        "wear coefficient": forecast.coefficient,
        "clearance when new": forecast.initial_clearance,
        "cycles to the limit": life,
    }
    rows = [
        (name, *estimate_text(estimate), "" if estimate.usable else "NOT USABLE")
        for name, estimate in estimates.items()
        if estimate is not None
    ]
    if life is not None and life.interval is not None:
        dates = " to ".join(map(calendar.when, life.interval))
        rows.append(("that is", calendar.when(life.value), dates, ""))
    heading = [("", "value", "95 % interval", "")] if rows else []
    lines = [*table_lines(f"Wear of joint {forecast.joint}", heading + rows)]
    first, last = 1e3 * forecast.clearance[[0, -1]]
    lines.append(
        f"Its clearance goes from {first:.4g} to {last:.4g} mm in {forecast.cycles[-1]:.3g} cycles "
        f"({calendar.when(forecast.cycles[-1])})."
    )
    if forecast.limit is not None and life is None:
        lines.append(f"It does not reach the limit of {1e3 * forecast.limit:.4g} mm by then.")
    if life is not None and not forecast.inspections:
        lines.append("The interval takes the model and its wear coefficient to be exact.")
    return "\n".join([*lines, *(f"Warning: {text}" for text in forecast.warnings)])


@styled
def wear(forecast: WearForecast) -> Figure:
    """Plot the growth of the clearance with any inspections, and the worn depths at its end."""
    require_type(forecast, WearForecast, "forecast", "what diffclear.forecast_wear returns")
    figure, (growth, profile) = empty_axes(2, 2, 3.6)
    _draw_growth(forecast, growth)
    _draw_depths(forecast, profile)
    return figure


def _draw_growth(forecast: WearForecast, axes: Axes) -> None:
    axes.plot(forecast.cycles, 1e3 * forecast.clearance, color=RED, label="forecast")
    if forecast.inspections:
        rows = [(each.cycles, each.clearance, each.margin or 0.0) for each in forecast.inspections]
        ages, clearances, margins = np.array(rows).T
        style = {"color": "black", "ms": 3, "label": "inspections"}
        axes.errorbar(ages, 1e3 * clearances, 1e3 * margins, fmt="o", **style)
    if forecast.limit is not None:
        axes.axhline(1e3 * forecast.limit, color=GREY, ls="--", label="limit")
    life = forecast.cycles_to_limit
    if life is not None and life.interval is not None:
        ends = np.minimum(life.interval, 2 * life.value)  # The upper end may be infinite.
        axes.axvspan(*ends, color=RED, alpha=0.15, lw=0, label="limit reached, 95 %")
    axes.set(title=f"Joint {forecast.joint}", xlabel="cycles", ylabel="clearance (mm)")
    axes.legend(loc="center left", bbox_to_anchor=(0, 0.75))


def _draw_depths(forecast: WearForecast, axes: Axes) -> None:
    worn = wearing_joints(forecast.mechanism)[forecast.joint].wear
    for name, color, field in (("bearing", RED, "depth"), ("journal", BLUE, "journal_depth")):
        if (depth := getattr(worn, field)) is not None:
            closed = np.r_[depth, depth[0]]  # The first bin is at 360 degrees too.
            axes.plot(np.linspace(0, 360, len(closed)), 1e3 * closed, ".-", color=color, label=name)
    title = f"After {forecast.cycles[-1]:.3g} cycles"
    axes.set(title=title, xlabel="angle in each part's frame (deg)", ylabel="depth (mm)")
    axes.set(xticks=range(0, 361, 90), ylim=(0, None))
    axes.legend(loc="best")
