"""`trend`: how a machine's values change from one dated recording to the next."""

import dataclasses
import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import threadpoolctl

from .. import _keys
from .._defaults import TIME_LIMIT
from .._errors import ComputationError, InputError, located, require_type, suggest
from .._fields import Number
from .._progress import progress_bar
from .._units import Units
from ..identification.monitor import Monitor, seconds_allowed
from ..identification.result import plain
from ..identification.study import Study
from ..mechanism.cycle import cycle_of
from ..recordings.recording import Recording
from ..summaries.wear import CycleJumping
from .archard import Wearing
from .growth import Law, line
from .series import Change, DatedCurve, Forecast, Record, Series, compared
from .visits import Memory, Visit, readings_of


@dataclasses.dataclass(frozen=True, eq=False)
class Trend:
    """The outcome of `trend`. All values are in SI units.

    Args:
        limits: The `Forecast` for each key that has a limit.
        changes: The `Change` of each key that is usable on two dates or more.
        records: Each record's `name`, `date` and `reading`, in order of date.
        set_aside: Why each of the other records was left out, by its name.
        curves: The fitted growth of each key that has a change, for plots.
        units: The units in which the report shows each key.
    """

    limits: Mapping[str, Forecast]
    changes: Mapping[str, Change]
    records: tuple[Record, ...] = dataclasses.field(repr=False)
    set_aside: Mapping[str, str]
    curves: Mapping[str, DatedCurve] = dataclasses.field(repr=False)
    units: Units = dataclasses.field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the trend as plain numbers, lists and dicts, as `trend.json` stores it."""
        records = [
            {"name": name, "date": date.isoformat().removesuffix("T00:00:00"), **reading._asdict()}
            for name, date, reading in self.records
        ]
        fields = {"limits": self.limits, "changes": self.changes, "records": tuple(records)}
        return {"format": 1, **plain(fields), "set_aside": dict(self.set_aside)}


class WearSettings(NamedTuple):
    """How Archard's law is simulated, and the date `since` which the joints have worn."""

    jumping: CycleJumping | None = None
    since: datetime.datetime | None = None


def trend(
    study: Study,
    recordings: Mapping[datetime.date | str, Recording],
    limits: Mapping[str, float] | None = None,
    *,
    lower_limits: Mapping[str, float] | None = None,
    seed: int = 0,
    progress: bool = True,
    time_limit: float | None = TIME_LIMIT,
) -> Trend:
    """Fit dated recordings of one machine, and say how it changes and when it reaches its limits.

    The growth is a straight line in time, or follows Archard's law for the clearance of a joint
    that has `wear`. A recording that cannot be fitted, or is of another machine, is set aside.

    Args:
        study: The mechanism and the parameters to follow. Its own recordings are not used.
        recordings: A `Recording` for each date, which is a `datetime.date` or ISO 8601 text.
        limits: For some of the parameters' keys, the value that must not be exceeded, in SI units.
        lower_limits: The same for values that must not fall below a limit.
        seed: The seed of every random choice.
        progress: Whether to show a bar on a terminal, and elsewhere a line now and then.
        time_limit: The time (s) after which one recording's fit is given up. None is no limit.

    Returns:
        The verdict and the date for each limit, the changes, and each recording's estimates.

    Raises:
        InputError: If a limit is not on a parameter, or a date or a recording is not valid.
        ComputationError: If every recording has to be set aside.
    """
    require_type(study, Study, "study", "a Study, as diffclear.load returns")
    accepted = 'a Recording for each date, as in {"2026-03-01": recording}'
    require_type(recordings, Mapping, "recordings", accepted)
    visits = []
    for when, recording in recordings.items():
        require_type(recording, Recording, "recordings", accepted)
        date = date_of(when, "recordings")
        name = str(when) if recording.name == "recording" else f"{recording.name} ({when})"
        visits.append(Visit(name, date, lambda recording=recording: recording))
    if not visits:
        raise InputError(f"is empty. Give {accepted}.", "recordings")
    upper = _checked_limits("limits", limits, study)
    lower = _checked_limits("lower_limits", lower_limits, study)
    sided = {key: (value, True) for key, value in upper.items()}
    sided |= {key: (value, False) for key, value in lower.items()}
    study.require_unknowns()
    with trending(study, progress, time_limit) as run:
        return run.trend(run.fitted(visits, Memory(), seed), sided)


def _checked_limits(
    argument: str, limits: Mapping[str, float] | None, study: Study
) -> dict[str, float]:
    require_type(limits, Mapping | None, argument, "values by key")
    checked = {}
    with located(argument):
        for key, value in (limits or {}).items():
            require_followed(key, study.parameters)
            with located(key):
                checked[key] = float(Number().convert(value))
    return checked


def date_of(entry: object, key: str) -> datetime.datetime:
    """Read a date or ISO 8601 text, and drop any time zone."""
    try:
        return datetime.datetime.fromisoformat(str(entry)).replace(tzinfo=None)
    except ValueError:
        raise InputError(f"expected a date such as 2026-03-01, not {entry!r}.", key) from None


def require_followed(key: str, followed: Sequence[str] | Mapping[str, object]) -> None:
    if key not in followed:
        cure = suggest(str(key), followed)
        raise InputError(f"is not among fit.parameters, so it has no trend. {cure}", str(key))


@contextmanager
def trending(study: Study, progress: bool, time_limit: float | None) -> Iterator["Trending"]:
    """Prepare for the work of a trend, whose progress is shown within this context."""
    if study.learned_values():
        problem = "a trend needs bounds for each. Leave out the values that are to be learned."
        raise InputError(problem, "fit.parameters")
    seconds = seconds_allowed(time_limit)
    with threadpoolctl.threadpool_limits(1, "blas"), progress_bar(progress) as display:
        yield Trending(study, display, seconds)


class Trending:
    """The two steps of a trend: fitting the recordings, and then the growth through them."""

    def __init__(self, study: Study, display: Callable[[str, float], None], seconds: float) -> None:
        self._study = study
        self._display = display
        self._seconds = seconds
        self.set_aside: dict[str, str] = {}

    def fitted(self, visits: Sequence[Visit], memory: Memory, seed: int) -> list[Record]:
        """Return the records of those visits that are not set aside."""
        records = []

        def monitor(name: str, done: float) -> Monitor:
            return Monitor(lambda text, _: self._display(f"{name}: {text}", done), self._seconds)

        for visit, reading in readings_of(self._study, visits, memory, monitor, seed).items():
            if isinstance(reading, str):
                self.set_aside[visit.name] = reading
            else:
                records.append(Record(visit.name, visit.date, reading))
        return records

    def trend(
        self,
        records: Sequence[Record],
        limits: Mapping[str, tuple[float, bool]],
        wear: WearSettings | None = None,
    ) -> Trend:
        """Fit the growth of each value. Each of the `limits` says whether it is an upper one."""
        if not records:
            reasons = "".join(f"\n  {name}: {why}" for name, why in self.set_aside.items())
            raise ComputationError(f"every record had to be set aside.{reasons}")
        records = compared(sorted(records, key=lambda record: record.date))
        keys = dict.fromkeys(limits)
        for record in records:
            keys |= dict.fromkeys(record.reading.parameters)
        changes = {}
        curves = {}
        forecasts = {}
        for key in keys:
            series = Series(key, records)
            warnings = []
            if key in limits:
                forecasts[key] = series.against(*limits[key])
            if not series.has_curve:
                continue
            law, origin = self._law(series, limits.get(key), wear or WearSettings(), warnings)
            change, curve, straight = series.fitted(law, origin)
            if straight.law is not law:
                warnings.append("The values follow a straight line, and not Archard's law.")
            changes[key] = change
            curves[key] = curve
            if key in limits:
                forecasts[key] = series.dated(forecasts[key], change, curve, straight, warnings)
        units = self._study.shown_units()
        return Trend(forecasts, changes, tuple(records), self.set_aside, curves, units)

    def _law(
        self,
        series: Series,
        limit: tuple[float, bool] | None,
        wear: WearSettings,
        warnings: list[str],
    ) -> tuple[Law, datetime.datetime]:
        """Return the law of a value's growth, and the date from which it counts."""
        mechanism = self._study.mechanism
        first = series.records[0].date
        joints = {f"joints.{name}.clearance": name for name in mechanism.joints}
        joint = joints.get(series.key)
        if joint is None or getattr(mechanism.joints[joint], "wear", None) is None:
            return line, first
        period = cycle_of(mechanism)
        jumping = wear.jumping or (CycleJumping(period=period) if period else None)
        if jumping is None:
            raise InputError("is missing. Archard's law needs the machine's cycle.", "wear.period")
        values = [estimate.value for estimate in series.estimates]
        origin = min(wear.since or first, first)
        drawn = float(dict(_keys.entries(mechanism))[series.key].value or values[0])
        as_new = values[0] if origin == first else min(values[0], drawn)  # Wear only loosens.
        wearing = Wearing(mechanism, joint, jumping, self._study.solver, report=self._display)
        try:
            return wearing.law(as_new, max(*values, limit[0] if limit else 0.0)), origin
        except ComputationError as error:
            warnings.append(f"The trend is a straight line, since Archard's law failed: {error}")
            return line, first
