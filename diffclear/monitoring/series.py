"""One value through the dated records: its change, its verdict and the date of its limit."""

import datetime
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..identification.result import Z95, Estimate
from .growth import Growth, Law, Measurements, bending, fitted_growth, latest_change, line
from .visits import UNSTEADY_BIAS, Reading

DAY = datetime.timedelta(days=1)

_FARTHEST = 100 * 365
"""A date that is over so many days ahead is as good as never."""


class Record(NamedTuple):
    """A `Reading` with its `name` and `date`."""

    name: str
    date: datetime.datetime
    reading: Reading


class Change(NamedTuple):
    """The latest value less the first.

    Args:
        value: That difference, in SI units.
        interval: Its 95 % interval, from the repeatability.
        real: Whether it, or the slope through all the records, is beyond three deviations.
    """

    value: float
    interval: tuple[float, float]
    real: bool


class Forecast(NamedTuple):
    """Where a value stands against its limit, and when it reaches that.

    Args:
        limit: The limit, in SI units.
        is_upper: Whether the value must stay below it, or else above.
        verdict: "within", "beyond" or "undecided", by the latest record's interval.
        date: When the limit is reached, or None if the records show no movement towards it.
        interval: The 95 % interval of that date. An end is None where it is open.
        usable: Whether that interval can be relied on, however wide it is.
        law: "line", "parabola" or "archard", or "" if there are too few records for any.
        warnings: Why it is not usable, or else what to know about it.
    """

    limit: float
    is_upper: bool
    verdict: str
    date: datetime.date | None = None
    interval: tuple[datetime.date | None, datetime.date | None] = (None, None)
    usable: bool = False
    law: str = ""
    warnings: tuple[str, ...] = ()


class DatedCurve(NamedTuple):
    """A `growth`, whose age is zero at `origin` and one so many `days` later."""

    growth: Growth
    origin: datetime.datetime
    days: float

    def date(
        self, age: float, rounding: Callable[[float], int] = math.floor
    ) -> datetime.date | None:
        """Return the day on which it has this `age`, or None if that is as good as never."""
        days = age * self.days
        if not abs(days) < self.days + _FARTHEST:
            return None
        midnight = datetime.datetime.combine(self.origin.date(), datetime.time())
        return self.origin.date() + rounding(days + (self.origin - midnight) / DAY) * DAY


def _margin(estimate: Estimate) -> float:
    return float(np.ptp(estimate.interval or (0.0, 0.0))) / 2


def _share(estimate: Estimate) -> float:
    """Return an interval's margin as a share of the value, or 1 if that may be zero."""
    return _margin(estimate) / (max(abs(estimate.value), _margin(estimate)) or 1.0)


def compared(records: Sequence[Record]) -> list[Record]:
    """Widen the repeatability of each fit that is less accurate than the best.

    A bias that all the fits share is within the narrowest of their intervals. What a fit has beyond
    that comes of its own recording, and will not cancel.
    """
    least: dict[str, float] = {}
    for record in records:
        if record.reading.is_inspection:
            continue
        for key, estimate in record.reading.parameters.items():
            if estimate.usable:
                least[key] = min(least.get(key, 1.0), _share(estimate))

    def widened(reading: Reading) -> Reading:
        repeatability = dict(reading.repeatability)
        for key, estimate in reading.parameters.items():
            if estimate.usable and _share(estimate) and not reading.is_inspection:
                unshared = (1 - UNSTEADY_BIAS**2) * (1 - (least[key] / _share(estimate)) ** 2)
                own = math.hypot(repeatability[key], unshared**0.5 * _margin(estimate))
                repeatability[key] = min(own, max(repeatability[key], _margin(estimate)))
        return reading._replace(repeatability=repeatability)

    return [record._replace(reading=widened(record.reading)) for record in records]


class Series:
    """The usable estimates of one key, in order of date."""

    def __init__(self, key: str, records: Sequence[Record]) -> None:
        self.key = key
        unusable = Estimate(math.nan, "", None, usable=False)
        self.records = [r for r in records if r.reading.parameters.get(key, unusable).usable]
        self.estimates = [record.reading.parameters[key] for record in self.records]
        # Where a record does not say how well it repeats, a third is needed to show that.
        needed = 2 if all(r.reading.repeatability[key] for r in self.records) else 3
        self.has_curve = len({record.date for record in self.records}) >= needed
        measuring = [record for record in records if key in record.reading.parameters]
        self._is_current = bool(self.records) and self.records[-1].date == measuring[-1].date

    def measurements(self, origin: datetime.datetime) -> Measurements:
        """Return the values and their deviations, at ages that are zero at `origin`."""
        days = np.array([(record.date - origin) / DAY for record in self.records])
        values = np.array([estimate.value for estimate in self.estimates])
        margins = np.array(list(map(_margin, self.estimates)))
        repeats = np.array([record.reading.repeatability[self.key] for record in self.records])
        is_fitted = np.array([not record.reading.is_inspection for record in self.records])
        # The fits have one bias between them, which grows with the value.
        sizes = np.maximum(np.abs(values), margins)
        shares = np.array([_share(estimate) for estimate in self.estimates])
        share = np.median(shares[is_fitted]) if is_fitted.any() else 0.0
        bias = np.where(is_fitted, share * sizes / Z95, 0.0)
        return Measurements(days / days[-1], values, repeats / Z95, bias)

    def fitted(self, law: Law, origin: datetime.datetime) -> tuple[Change, DatedCurve, Growth]:
        """Return the change, the curve to go by, and the one before any bend was allowed.

        A line takes the place of a `law` that misses the values, if it does not miss them too.
        """
        measured = self.measurements(origin)
        straight = fitted_growth(measured, law)
        if straight.is_misfit:
            plain = fitted_growth(measured)
            if not plain.is_misfit:
                straight = plain
        value, deviation, is_real = latest_change(measured)
        if not measured.repeatability.all():  # Only the scatter about the curve tells the error.
            deviation = float(np.ptp(np.quantile(straight.draws[1], [0.025, 0.975]))) / 2 / Z95
        interval = value - Z95 * deviation, value + Z95 * deviation
        change = Change(value, interval, is_real or straight.is_real)
        days = (self.records[-1].date - origin) / DAY
        return change, DatedCurve(bending(measured, straight) or straight, origin, days), straight

    def against(self, limit: float, is_upper: bool) -> Forecast:
        """Judge the latest estimate against a limit, with no date as yet."""
        if not self._is_current:
            warning = "The latest record gives no usable value, so the trend may be out of date."
            return Forecast(limit, is_upper, "undecided", warnings=(warning,))
        latest = self.estimates[-1]
        lower, upper = latest.interval or (latest.value, latest.value)
        verdict = "undecided"
        if upper < limit or lower > limit:
            verdict = "within" if (upper < limit) == is_upper else "beyond"
        lacking = () if self.has_curve else ("There are too few usable records for a date.",)
        return Forecast(limit, is_upper, verdict, warnings=lacking)

    def dated(
        self,
        forecast: Forecast,
        change: Change,
        curve: DatedCurve,
        straight: Growth,
        warnings: Sequence[str],
    ) -> Forecast:
        """Add the date to a forecast. If the growth bends, its interval spans both curves'."""
        growth = curve.growth
        sense = 1.0 if forecast.is_upper else -1.0
        since = 1.0 if forecast.verdict == "within" else 0.0
        age, *ends = growth.ages_at(forecast.limit, sense, since)
        warnings = [*forecast.warnings, *warnings]
        law = "line" if straight.law is line else "archard"
        if growth is not straight:
            other, *others = straight.ages_at(forecast.limit, sense, since)
            age = min(age, other)
            ends += others
            law = "parabola"
            how = "speeds up" if sense * growth.coefficients[2] > 0 else "slows down"
            warnings.append(f"The change {how}. The date is the earlier of the two curves'.")
        earliest = min(ends)
        latest = max(*ends, 0.0)
        # The dates must agree with the verdict on the latest record, whose age is one.
        if forecast.verdict == "beyond":
            age, earliest, latest = (min(each, 1.0) for each in (age, earliest, latest))
        elif not change.real:
            age = latest = math.inf
        if forecast.verdict == "within":
            age, earliest, latest = (max(each, 1.0) for each in (age, earliest, latest))
        if growth.is_stray:
            warnings.append(
                "The values stray from a steady trend by more than their intervals, as after a "
                "repair or a change of duty. Leave out the records before that."
            )
        # A limit that is out of reach is still not reached before the last day that was tried.
        earliest = min(earliest, 1 + 0.999 * min(_FARTHEST / curve.days, 1e3))
        return forecast._replace(
            date=curve.date(age),
            interval=(curve.date(earliest), curve.date(latest, math.ceil)),
            usable=self._is_current and not growth.is_stray,
            law=law,
            warnings=tuple(warnings),
        )
