"""The contents of a trend's report."""

import datetime
from functools import partial
from typing import NamedTuple

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes

from ..monitoring.series import DAY, Forecast
from ..monitoring.trend import Trend
from . import trend_text
from .canvas import BLUE, GREY, RED, Panel, label
from .markup import Picture, pictures

_AHEAD = 4.0
"""A plot looks ahead by at most so many times the span of its records."""

_LAWS = {
    "line": "The trend is a straight line in time.",
    "archard": "The trend follows Archard's law, with the coefficient that fits the records.",
    "parabola": "The trend is a parabola in time.",
}


class Section(NamedTuple):
    """One key's part of the page. Its `tone` is the style of its verdict."""

    key: str
    forecast: Forecast | None
    tone: str
    sentences: list[str]
    law: str
    rows: list[tuple[str, ...]]
    pictures: list[Picture]


def content(trend: Trend) -> dict[str, object]:
    """Return the values that `trend.html` uses."""
    return {
        "sections": [_section(trend, key) for key in trend_text.followed_keys(trend)],
        "headings": trend_text.HEADINGS,
        "set_aside": trend.set_aside,
        "remarks": [(name, r.warnings) for name, _, r in trend.records if r.warnings],
    }


def _section(trend: Trend, key: str) -> Section:
    forecast = trend.limits.get(key)
    sentences = [trend_text.change_sentence(trend, key)]
    tone = "plain"
    if forecast is not None:
        sentences.insert(0, trend_text.verdict_sentence(trend, key))
        if date := trend_text.date_sentence(forecast):
            sentences.append(date)
        tone = {"within": "ok", "undecided": "note", "beyond": "doubtful"}[forecast.verdict]
    plots = []
    if trend_text.usable_records(trend, key):
        plots = pictures([Panel("", partial(_draw, trend, key))], 7.5, 3.0)
    law = _LAWS.get(forecast.law if forecast else "", "")
    return Section(key, forecast, tone, sentences, law, list(trend_text.rows(trend, key)), plots)


def _days(date: datetime.date) -> float:
    return float(matplotlib.dates.date2num(date))


def _draw(trend: Trend, key: str, axes: Axes) -> None:
    """Plot the records against their dates, with the curve, the limit and the date of that."""
    symbol, size = trend_text.unit_of(trend, key)
    records = trend_text.usable_records(trend, key)
    days = np.array([_days(record.date) for record in records])
    estimates = [record.reading.parameters[key] for record in records]
    values = np.array([estimate.value for estimate in estimates])
    ends = np.transpose([e.interval or (e.value, e.value) for e in estimates])
    errors = np.abs(ends - values) / size
    axes.errorbar(days, values / size, errors, fmt="o", ms=3.5, color="black", label="records")

    forecast = trend.limits.get(key)
    span = max(np.ptp(days), 1.0)
    # The plot goes on past the last record, and past the limit's dates unless they are far off.
    farthest = days[-1] + span / 2
    if forecast is not None and forecast.date is not None:
        for date in filter(None, (forecast.date, *forecast.interval)):
            farthest = max(farthest, _days(date) + span / 10)
    last = min(farthest, days[-1] + _AHEAD * span)
    if (curve := trend.curves.get(key)) is not None:
        shown = np.linspace(days[0], last, 120)
        ages = (shown - _days(curve.origin)) / curve.days
        growth = curve.growth
        axes.plot(shown, growth.law(growth.coefficients, ages) / size, color=BLUE, label="trend")
        lower, upper = growth.band(ages) / size
        axes.fill_between(shown, lower, upper, color=BLUE, alpha=0.15, lw=0)
    if forecast is not None:
        axes.axhline(forecast.limit / size, color=RED, ls="--", label="limit")
    if forecast is not None and forecast.date is not None and _days(forecast.date) < last:
        earliest, latest = forecast.interval
        left = _days(earliest) if earliest else days[0]
        right = _days(latest + DAY) if latest else last
        axes.axvspan(left, min(right, last), color=RED, alpha=0.15, lw=0, label="reached, 95 %")
    locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(matplotlib.dates.DateFormatter("%Y-%m-%d"))
    axes.set(xlim=(days[0] - span / 20, last), ylabel=label(key.split(".", 2)[-1], symbol))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(color=GREY, alpha=0.2, lw=0.5)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.2)
