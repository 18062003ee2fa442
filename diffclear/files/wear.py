"""The reader of a config's `[wear]` table, which gives the arguments of `forecast_wear`."""

import datetime
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import InputError, located, require_type
from .._fields import Number, Real, Text
from .._part import Part
from ..mechanism.mechanism import Mechanism
from ..monitoring.archard import chosen_joint
from ..monitoring.series import DAY
from ..monitoring.trend import date_of
from ..monitoring.wear_forecast import Inspection
from ..summaries.wear import CycleJumping
from .config import Config
from .decoding import read_text
from .parts import build

_EXAMPLE = '{ date = 2026-03-01, clearance = "0.1 mm", margin = "5 um" }'


class _WearTable(CycleJumping):
    """The keys of a config's `[wear]` table, beside those that set the cycle jumping."""

    cycles: Real | None = Number(above=0).field(None)
    limit: Real | None = Number("m", above=0).field(None)
    joint: str | None = Text().field(None)
    cycles_per_day: Real | None = Number(above=0).field(None)
    since: object = None
    inspections: Sequence[Mapping[str, object]] = ()


class _InspectionTable(Part):
    """The keys of one entry of `wear.inspections`."""

    date: object = None
    cycles: Real | None = Number().field(None)
    clearance: Real | None = Number("m").field(None)
    margin: Real | None = Number("m").field(None)
    result: str | None = Text().field(None)


class Calendar(NamedTuple):
    """The duty of a machine, which turns a count of cycles into a date.

    It has run `cycles_per_day` ever `since` it was new. That date may be unknown.
    """

    cycles_per_day: float
    since: datetime.datetime | None

    def when(self, cycles: float) -> str:
        """Format the date by which the machine has run `cycles`, or else the days they take."""
        days = cycles / self.cycles_per_day
        if not math.isfinite(days):
            return "never"
        if self.since is None or days > 365 * 1000:
            return f"{days:.3g} days"
        return f"{self.since + days * DAY:%Y-%m-%d}"


class WearRequest(NamedTuple):
    """The forecast that a config's `[wear]` table asks for."""

    arguments: dict[str, Any]
    """The keyword arguments of `forecast_wear`."""
    calendar: Calendar
    files: list[Path]
    """The results of fits that the inspections were read from."""


def wear_request(config: Config, mechanism: Mechanism) -> WearRequest:
    """Read a config's `[wear]` table, with the dates of its inspections turned into cycles."""
    entries = config.document.unwrap().get("wear")
    with located("wear", config.path):
        if not isinstance(entries, Mapping):
            raise InputError(
                'is missing. Add the table, with period = "20 ms" and limit = "0.2 mm".'
            )
        table = build(_WearTable, entries)
    with located("wear" if table.joint else "", config.path):
        joint = chosen_joint(mechanism, table.joint)

    folder = config.path.parent
    inspections = []
    with located("wear", config.path):
        rows, dates = _inspection_rows(table)
        calendar = _calendar(table, [date for date in dates if date is not None])
        for index, (row, date) in enumerate(zip(rows, dates, strict=True)):
            with located(f"inspections.{index}"):
                cycles = row.cycles or 0.0
                if date is not None:
                    cycles = _cycles_by(date, calendar)
                clearance, margin = _measurement(row, folder, joint)
                inspections.append(Inspection(cycles=cycles, clearance=clearance, margin=margin))

    names = (*CycleJumping.specs(), "cycles", "limit")
    arguments = {name: getattr(table, name) for name in names}
    arguments |= {"joint": joint, "inspections": inspections}
    return WearRequest(arguments, calendar, [folder / row.result for row in rows if row.result])


def _inspection_rows(
    table: _WearTable,
) -> tuple[list[_InspectionTable], list[datetime.datetime | None]]:
    """Return the entries of `wear.inspections`, and the date of each that has one."""
    require_type(table.inspections, list | tuple, "inspections", f"a list of {_EXAMPLE}")
    rows = []
    dates = []
    for index, entry in enumerate(table.inspections):
        with located(f"inspections.{index}"):
            require_type(entry, Mapping, "", f"a table such as {_EXAMPLE}")
            row = build(_InspectionTable, entry)
            if (row.date is None) == (row.cycles is None):
                raise InputError("needs either a date or a number of cycles, and not both.")
            rows.append(row)
            dates.append(None if row.date is None else date_of(row.date, "date"))
    return rows, dates


def _calendar(table: _WearTable, dates: Sequence[datetime.datetime]) -> Calendar:
    """Return the duty. By default the machine never stops, and was new at its first inspection."""
    since = min(dates, default=None) if table.since is None else date_of(table.since, "since")
    if dates and table.cycles_per_day is None:
        raise InputError("is missing. Dates need it, to be turned into cycles.", "cycles_per_day")
    return Calendar(float(table.cycles_per_day or DAY.total_seconds() / table.period), since)


def _cycles_by(date: datetime.datetime, calendar: Calendar) -> float:
    assert calendar.since is not None
    if date < calendar.since:
        raise InputError("is before wear.since. Correct one of them.", "date")
    return (date - calendar.since) / DAY * calendar.cycles_per_day


def _measurement(row: _InspectionTable, folder: Path, joint: str) -> tuple[Real, Real | None]:
    """Return an inspection's clearance and margin (m), as typed or from a fit's `result.json`."""
    if (row.result is None) == (row.clearance is None) or (row.result and row.margin):
        raise InputError("needs either a clearance and its margin, or the result.json of a fit.")
    if row.clearance is not None:
        return row.clearance, row.margin
    assert row.result is not None
    key = f"joints.{joint}.clearance"
    text = read_text(folder / row.result)
    try:
        estimate = json.loads(text)["parameters"][key]
        lower, upper = estimate["interval"] or (0, 0)
        is_usable = estimate.get("usable", True)
        clearance = float(estimate["value"])
        margin = (upper - lower) / 2
    except (ValueError, LookupError, TypeError, RecursionError):
        problem = f"{row.result} is not the result.json of a fit of {key}. Name one that is."
        raise InputError(problem, "result") from None
    if not (is_usable and margin):
        problem = f"the clearance in {row.result} is not usable. Mend that fit, or leave it out."
        raise InputError(problem, "result")
    return clearance, margin
