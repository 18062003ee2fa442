"""A tolerance study in words and in rows, for the terminal and for its report."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..identification.result import Estimate
from ..tolerancing.study import PERCENTILES, Response, Sensitivity, ToleranceStudy
from .quantities import amount, counted, last_place, listed, percent, rounded, significant
from .sweep_text import limit_text
from .text import table_lines

_MOST_RANKED = 3
"""How many parameters the terminal lists for each response."""

_LEAST_SHARE = 0.01


def shown_limit(response: Response) -> tuple[float, float]:
    """Return a response's limit. One on the magnitude of what is never negative is an upper one."""
    lower, upper = response.limit or (-math.inf, math.inf)
    is_magnitude = lower == -upper and not (response.values < 0).any()
    return -math.inf if is_magnitude else lower, upper


def stated_limit(response: Response) -> str:
    """Write a response's `shown_limit`, or nothing if it has no limit."""
    return "" if response.limit is None else limit_text(shown_limit(response), response.shown)


def share_text(share: Estimate) -> tuple[str, str]:
    """Write a share of the builds, and its interval, in per cent."""
    low, high = share.interval or (0.0, 1.0)
    if high - low < 0.04:
        place = last_place(50 * (high - low), 100.0)
        value, *ends = (rounded(100 * number, place) for number in (share.value, low, high))
    else:
        value, *ends = map(percent, (share.value, low, high))
    return f"{value} %", f"{ends[0]} to {ends[1]} %"


def shown_percentiles(study: ToleranceStudy) -> list[int]:
    """Return the percentiles beyond which at least one successful run is expected."""
    percentiles = next(iter(study.responses.values())).percentiles
    return [level for level in PERCENTILES if percentiles[level].usable or level == 50]


def spread_headings(study: ToleranceStudy) -> list[str]:
    levels = ("median" if level == 50 else f"{level} %" for level in shown_percentiles(study))
    return ["least", *levels, "most"]


def spread_cells(study: ToleranceStudy, response: Response) -> list[str]:
    """Write a response's least value, percentiles and greatest value, in its `shown` unit."""
    values = response.values[~np.isnan(response.values)]
    middle = [response.percentiles[level].value for level in shown_percentiles(study)]
    ends = (values.min(), values.max()) if len(values) else (math.nan, math.nan)
    return [value_text(response, value) for value in (ends[0], *middle, ends[1])]


def value_text(response: Response, value: float) -> str:
    """Write one value of a response, to the digits that its median's interval supports."""
    if not math.isfinite(value):
        return "never" if value > 0 else "none"
    size = response.shown.size
    finite = response.values[np.isfinite(response.values)]
    if not response.varies:
        return significant(value / size)
    # A median's 95 % margin is about twice the interquartile range over the root of the count.
    spread = float(np.ptp(np.quantile(finite, [0.25, 0.75]))) or float(np.ptp(finite))
    place = last_place(2 * spread / math.sqrt(len(finite)) / size, value / size)
    return rounded(value / size, place)


def case_text(study: ToleranceStudy) -> str:
    """Give the values of any grid at which the study was made."""
    return ", ".join(
        f"{key} = {amount(float(variable.values), variable.shown)}"
        for key, variable in study.case.items()
    )


def yield_sentence(study: ToleranceStudy) -> str:
    """Say how many builds keep within the limits or, without any, how a response spreads."""
    if (within := study.within) is not None:
        limited = [name for name, response in study.responses.items() if response.limit]
        share, interval = share_text(within)
        few = {1: f"the limit on {limited[0]}", 2: "both limits"}
        limits = few.get(len(limited), f"all {len(limited)} limits")
        return (
            f"{round(within.value * study.builds):,} of {counted(study.builds, 'simulated build')} "
            f"keep within {limits}: {share} (95 % interval {interval})."
        )
    name, response = _leading(study)
    cells = spread_cells(study, response)
    symbol = response.shown.symbol
    if np.isnan(response.values).all():
        return f"None of {counted(study.builds, 'simulated build')} could be run."
    levels = [0, *shown_percentiles(study), 100]
    if 5 in levels:
        share = "90 %"
        ends = cells[levels.index(5)], cells[levels.index(95)]
    else:
        share = "all"
        ends = cells[0], cells[-1]
    span = f"{' and '.join(ends)} {symbol}".strip()
    return f"In {share} of {counted(study.builds, 'simulated build')}, {name} is between {span}."


def cause_sentence(study: ToleranceStudy) -> str:
    """Say which parameter matters most to the limit that is broken most often."""
    name, response = _leading(study)
    drivers = response.drivers
    ranked = response.sensitivities
    if not ranked:
        return ""
    if not drivers:
        return f"These runs show no parameter to have a steady effect on {name}."
    shares = listed(f"{100 * ranked[key].total:.0f}" for key in drivers)
    if len(drivers) == 1:
        return f"{drivers[0]} matters most: it causes {shares} % of the variance of {name}."
    if len(drivers) > _MOST_RANKED:
        return f"No parameter stands out for {name}: {len(drivers)} matter about equally."
    leaders = f"{listed(drivers)} matter most to {name}, with {shares} % of its variance."
    return f"{leaders} They are too close to rank."


def _leading(study: ToleranceStudy) -> tuple[str, Response]:
    """Return the response that the fewest builds pass or, without limits, the first."""
    limited = [name for name, response in study.responses.items() if response.limit]
    candidates = limited or study.main[:1] or study.responses
    name = min(candidates, key=lambda name: study.responses[name].passes.sum())
    return name, study.responses[name]


def describe_tolerances(studies: Sequence[ToleranceStudy]) -> str:
    """Write what `diffclear sweep` prints of random builds, for each point of any grid."""
    return "\n".join(line for study in studies for line in _study_lines(study)).rstrip()


def _study_lines(study: ToleranceStudy) -> Iterator[str]:
    main = {name: study.responses[name] for name in study.main}
    if study.case:
        yield f"With {case_text(study)}:"
    yield from filter(None, (yield_sentence(study), cause_sentence(study)))
    yield ""
    spreads = [(name, *spread_cells(study, r), r.shown.symbol) for name, r in main.items()]
    yield from table_lines("Percentiles", [("", *spread_headings(study), ""), *spreads])
    limits = [
        (name, stated_limit(response), *share_text(within))
        for name, response in main.items()
        if (within := response.within) is not None
    ]
    heading = [("", "limit", "within it", "95 % interval")] if limits else []
    yield from table_lines("Limits", heading + limits)
    yield from table_lines(
        "What matters most, as shares of the variance, with 95 % intervals",
        (row for name, response in main.items() for row in _ranking_rows(name, response)),
    )
    yield from (f"Warning: {warning}\n" for warning in study.warnings)


def index_text(sensitivity: Sensitivity) -> tuple[str, str]:
    """Write a share of the variance in per cent, and its interval rounded outwards."""
    low, high = (round(100 * end, 1) for end in sensitivity.interval)
    return f"{100 * sensitivity.total:.0f} %", f"{math.floor(low)} to {math.ceil(high)} %"


def _ranking_rows(name: str, response: Response) -> Iterator[tuple[str, str, str, str]]:
    if response.sensitivities and not response.drivers:
        yield name, "no steady effect", "", ""
    if not response.drivers:
        return
    (key, sensitivity), *others = list(response.sensitivities.items())[:_MOST_RANKED]
    yield name, key, *index_text(sensitivity)
    for key, sensitivity in others:
        if sensitivity.total >= _LEAST_SHARE:
            yield "", key, *index_text(sensitivity)
