"""A trend in words and in rows, for the terminal and for its report."""

from collections.abc import Iterator

from .._units import Unit, display_unit
from ..identification.result import Estimate
from ..monitoring.series import Forecast, Record
from ..monitoring.trend import Trend
from .quantities import amount, estimate_text
from .text import table_lines

HEADINGS = ("Date", "Record", "Value", "95 % interval", "Repeats within", "Speed", "Note")


def followed_keys(trend: Trend) -> list[str]:
    """List the keys that have limits, and then the other parameters."""
    others = (key for record in trend.records for key in record.reading.parameters)
    return list(dict.fromkeys([*trend.limits, *others]))


def records_of(trend: Trend, key: str) -> list[Record]:
    return [record for record in trend.records if key in record.reading.parameters]


def usable_records(trend: Trend, key: str) -> list[Record]:
    return [record for record in records_of(trend, key) if record.reading.parameters[key].usable]


def unit_of(trend: Trend, key: str) -> Unit:
    estimates = [record.reading.parameters[key] for record in records_of(trend, key)]
    if not estimates:
        return display_unit(trend.units, key, "")
    return display_unit(trend.units, key, estimates[-1].unit, estimates[-1].value)


def verdict_sentence(trend: Trend, key: str) -> str:
    """Say where the latest value stands against its limit."""
    forecast = trend.limits[key]
    unit = unit_of(trend, key)
    limit = f"its {'' if forecast.is_upper else 'lower '}limit of {amount(forecast.limit, unit)}"
    records = records_of(trend, key)
    latest = records[-1].reading.parameters[key] if records else None
    if latest is None or not latest.usable:
        return f"Undecided: the latest record gives no usable value to compare with {limit}."
    value, interval = estimate_text(latest, unit)
    found = f"On {records[-1].date:%Y-%m-%d} it was {value}"
    if latest.interval:
        found += f" ({interval})"
    if forecast.verdict == "undecided":
        return f"Undecided: it may be on either side of {limit}. {found}."
    return f"It is {forecast.verdict} {limit}. {found}."


def change_sentence(trend: Trend, key: str) -> str:
    """Say whether a value has changed since its first record."""
    if (change := trend.changes.get(key)) is None:
        return "Its change is not known, since too few records give a usable value."
    since = f"since {usable_records(trend, key)[0].date:%Y-%m-%d}"
    sign = -1 if change.real and change.value < 0 else 1  # A real fall is stated by its size.
    lower, upper = sorted(sign * end for end in change.interval)
    size = Estimate(sign * change.value, "", (lower, upper))
    value, interval = estimate_text(size, unit_of(trend, key))
    if not change.real:
        return f"It shows no real change {since}: {value} ({interval})."
    verb = "grown" if sign > 0 else "fallen"
    return f"It has {verb} by {value} ({interval}) {since}. That is real."


def date_sentence(forecast: Forecast) -> str:
    """Say when a limit is reached, or "" if there is no curve to tell."""
    if not forecast.law:
        return ""
    earliest, latest = forecast.interval
    if earliest and latest:
        between = f"{earliest} to {latest}"
    elif earliest:
        between = f"not before {earliest}"
    elif latest:
        between = f"by {latest}"
    else:
        return "The records cannot say when it reaches the limit."
    doubt = "" if forecast.usable else " That is NOT USABLE."
    verb = "reached" if forecast.verdict == "beyond" else "reaches"
    if forecast.date is not None:
        return f"It {verb} the limit on about {forecast.date} (95 %: {between}).{doubt}"
    if earliest is None:
        return f"It had reached the limit {between}.{doubt}"
    return f"It is not seen to approach the limit. The earliest date for that is {earliest}.{doubt}"


def rows(trend: Trend, key: str) -> Iterator[tuple[str, ...]]:
    """Yield the cells under the `HEADINGS` for each record of a key."""
    unit = unit_of(trend, key)
    for name, date, reading in records_of(trend, key):
        estimate = reading.parameters[key]
        value, interval = estimate_text(estimate, unit)
        repeatability = reading.repeatability[key]
        note = "changes along the record" if key in reading.changing else ""
        yield (
            f"{date:%Y-%m-%d}",
            name,
            value,
            "" if reading.is_inspection and estimate.interval is None else interval,
            amount(repeatability, unit, 2) if repeatability and estimate.usable else "",
            f"{100 * (reading.pace - 1):+.1f} %" if reading.pace else "",
            note if estimate.usable else "not usable",
        )


def describe_trend(trend: Trend) -> str:
    """Write what `diffclear trend` prints."""
    lines = []
    for key in followed_keys(trend):
        forecast = trend.limits.get(key)
        if forecast is None and trend.limits:
            lines += [f"{key}: {change_sentence(trend, key)}", ""]
            continue
        lines += table_lines(key, [HEADINGS, *rows(trend, key)])
        sentences = [change_sentence(trend, key)]
        if forecast is not None:
            sentences = [verdict_sentence(trend, key), *sentences, date_sentence(forecast)]
            sentences += [f"Warning: {warning}" for warning in forecast.warnings]
        lines += [*(f"  {sentence}" for sentence in sentences if sentence), ""]
    lines += table_lines("Set aside", trend.set_aside.items())
    return "\n".join(lines).rstrip()
