"""What `diffclear trend` is asked: its dated records, its limits, and any inspections."""

import datetime
import glob
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from .. import _keys
from .._errors import InputError, located, refuse_unknown, require_type
from .._fields import Number
from ..identification.result import Estimate
from ..identification.study import Study
from ..monitoring.series import DAY, Record
from ..monitoring.trend import WearSettings, date_of, require_followed
from ..monitoring.visits import Reading, Visit
from ..summaries.wear import CycleJumping
from .config import Config
from .config_unknowns import flattened
from .sources import Source, named_sources
from .units import to_si
from .wear import wear_request

_DATE = re.compile(
    r"(?P<year>(?:19|20)\d\d)(?:[-_.](?P<month>\d\d)(?:[-_.](?P<day>\d\d?)|(?![-_.]\d))|(?P<both>\d{4}))"
    r"(?:[T_ -](?P<hour>[01]\d|2[0-3])[-:.h]?(?P<minute>[0-5]\d)(?:[-:.]?(?P<second>[0-5]\d))?)?"
    r"(?!\d)"
)
_LIMIT = re.compile(r"(.+?)\s*(<=|>=|=|<|>)\s*([^=<>]+)")
_EXAMPLE = '{ file = "may.csv", date = 2026-05-04 }'


class TrendRequest(NamedTuple):
    """The records to fit, those that were measured otherwise, and what to make of them."""

    visits: list[Visit]
    undated: dict[str, str]
    """Why each file that has no date is set aside, by its name."""
    inspections: list[Record]
    limits: dict[str, tuple[float, bool]]
    """Each limit in SI units, and whether it is an upper one."""
    wear: WearSettings
    files: list[Path]


def trend_request(
    config: Config, study: Study, files: Sequence[Path], limits: Sequence[str]
) -> TrendRequest:
    """Read the config's `[trend]` and `[wear]`. Any `files` take the place of the config's."""
    table = _table(config)
    listed = _records(config)
    if files:
        known = {file.resolve(): entry for entry in listed for file in entry[0].files()}
        listed = [known.get(file.resolve(), (Source(file, {}), None)) for file in files]

    visits = []
    undated = {}
    for name, (source, date) in _named(listed).items():
        if date := date or date_in_name(source.files()[0]):
            read = partial(config.recording, source, study.mechanism)
            visits.append(Visit(name, date, read, _identity(source)))
        else:
            cure = f"Begin its name with one, as in 2026-05-04.csv, or list it as {_EXAMPLE}"
            undated[name] = f"It has no date. {cure} in trend.records."

    inspections, stated, wear, results = _of_wear(config, study)
    followed = [*study.parameters, *stated, *(k for r in inspections for k in r.reading.parameters)]
    with located("trend", config.path):
        for name in ("limits", "lower_limits"):
            require_type(table.get(name, {}), Mapping, name, "keys with their limits")
            with located(name):
                for key, value in flattened(table.get(name, {})):
                    stated[key] = _limit(study, followed, key, value), name == "limits"
    for text in limits:
        if not (match := _LIMIT.fullmatch(text.strip())):
            example = '"joints.pin.clearance=0.25 mm"'
            raise InputError(f"expected KEY=VALUE, such as {example}, not {text!r}.", "--limit", "")
        key, sign, value = match.groups()
        try:
            stated[key] = _limit(study, followed, key, value), ">" not in sign
        except InputError as error:
            raise InputError(error.problem, f"--limit {error.key}", "") from None
    every = [file for source, _ in listed for file in source.files()]
    return TrendRequest(visits, undated, inspections, stated, wear, [*every, *results])


def _table(config: Config) -> Mapping[str, Any]:
    table = config.document.unwrap().get("trend", {})
    with located("trend", config.path):
        require_type(table, Mapping, "", "a table, begun by [trend]")
        refuse_unknown(table, ("records", "limits", "lower_limits"))
    return table


def _records(config: Config) -> list[tuple[Source, datetime.datetime | None]]:
    entries = _table(config).get("records", [])
    with located("trend.records", config.path):
        return list(_listed(entries, config.path.parent))


def listed_files(config: Config) -> list[Path]:
    """List the files that a config's `trend.records` names."""
    return [file for source, _ in _records(config) for file in source.files()]


def date_in_name(file: Path) -> datetime.datetime | None:
    """Return the ISO 8601 date that a file's name begins with. A month alone is its first day."""
    if not (match := _DATE.match(file.name)):
        return None
    month, day = match["month"], match["day"]
    if match["both"]:
        month, day = match["both"][:2], match["both"][2:]
    time = (int(match[part] or 0) for part in ("hour", "minute", "second") if day)
    try:
        return datetime.datetime(int(match["year"]), int(month), int(day or 1), *time)  # pyright: ignore[reportArgumentType]
    except ValueError:
        return None


def _listed(entries: object, folder: Path) -> Iterator[tuple[Source, datetime.datetime | None]]:
    """Yield the recordings of `trend.records`, each with any date. A `*` stands for any text."""
    for index, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        with located(str(index)):
            if isinstance(entry, str) and "*" in entry:
                matches = glob.glob(entry.replace("\\", "/"), root_dir=folder)  # noqa: PTH207
                yield from ((Source(folder / name, {}), None) for name in sorted(matches))
                continue
            options = dict(entry) if isinstance(entry, Mapping) else {"file": entry}
            date = date_of(options.pop("date"), "date") if "date" in options else None
            (source,) = named_sources(options, folder)
            if not source.files():
                raise InputError(f"is missing. Write each record as {_EXAMPLE}.", "file")
            yield source, date


def _named(
    listed: Sequence[tuple[Source, datetime.datetime | None]],
) -> dict[str, tuple[Source, datetime.datetime | None]]:
    """Name each record by its file, with more where that is not enough. A repeat is dropped."""
    named = {}
    for entry in listed:
        file = entry[0].files()[0]
        if entry not in named.values():
            choices = file.name, str(file), f"{file}, record {len(named) + 1}"
            named[next(name for name in choices if name not in named)] = entry
    return named


def _identity(source: Source) -> str:
    """Return a digest of a recording's options and files, or "" if they cannot be read twice."""
    digest = hashlib.sha256(repr(source.entry(lambda _: "")).encode())
    for file in source.files():
        try:
            if not file.is_file():
                return ""
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        except OSError:
            return ""  # Reading it will say why.
    return digest.hexdigest()


def _limit(study: Study, followed: Sequence[str], key: str, value: object) -> float:
    require_followed(key, followed)
    with located(key):
        unit = _keys.entry(study.mechanism, key).unit
        return float(Number(unit).convert(to_si(value, unit)))


def _of_wear(
    config: Config, study: Study
) -> tuple[list[Record], dict[str, tuple[float, bool]], WearSettings, list[Path]]:
    """Return the inspections, the limit and the settings of `[wear]`, and the files it names."""
    if "wear" not in config.document:
        return [], {}, WearSettings(), []
    arguments, calendar, files = wear_request(config, study.mechanism)
    key = f"joints.{arguments['joint']}.clearance"
    inspections = arguments["inspections"]
    if inspections and calendar.since is None:
        problem = "is missing. A trend needs it, to date the inspections."
        raise InputError(problem, "wear.since", config.path)
    records = []
    for number, inspection in enumerate(inspections, 1):
        assert calendar.since is not None
        value = float(inspection.clearance)
        margin = float(inspection.margin or 0.0)
        estimate = Estimate(value, "m", (value - margin, value + margin) if margin else None)
        seconds = (float(inspection.cycles) / calendar.cycles_per_day * DAY).total_seconds()
        date = calendar.since + datetime.timedelta(seconds=round(seconds))
        reading = Reading({key: estimate}, {key: margin}, is_inspection=True)
        records.append(Record(f"inspection {number}", date, reading))
    limits = {} if arguments["limit"] is None else {key: (float(arguments["limit"]), True)}
    jumping = CycleJumping(**{name: arguments[name] for name in CycleJumping.specs()})
    return records, limits, WearSettings(jumping, calendar.since), files
