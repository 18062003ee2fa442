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
    r"(?P<year>(?:19|20)\d\d)"
    r"(?:[-_.](?P<month>\d\d)(?:[-_.](?P<day>\d\d?)|(?![-_.]\d))"
    r"|(?P<joined_month>\d\d)(?P<joined_day>\d\d))"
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
    digests: dict[Path, bytes]
    """The SHA-256 digest of each file that a visit's identity was made from."""


class _Entry(NamedTuple):
    """A recording of a trend, with its date if the config gives one."""

    source: Source
    date: datetime.datetime | None = None


def trend_request(
    config: Config, study: Study, files: Sequence[Path], limits: Sequence[str]
) -> TrendRequest:
    """Read the config's `[trend]` and `[wear]`. Any `files` take the place of the config's."""
    listed = _records(config)
    if files:
        # A file that the config lists too keeps its options and its date.
        known = {file.resolve(): entry for entry in listed for file in entry.source.files()}
        listed = [known.get(file.resolve(), _Entry(Source(file, {}))) for file in files]
    digests = {}
    visits, undated = _visits(config, study, listed, digests)

    inspections, stated, wear, results = _of_wear(config, study)
    followed = [*study.parameters, *stated]
    for record in inspections:
        followed += record.reading.parameters
    stated |= _limits_of_config(config, study, followed)
    stated |= _limits_of_options(limits, study, followed)

    recordings = [file for entry in listed for file in entry.source.files()]
    inputs = [*recordings, *results]
    return TrendRequest(visits, undated, inspections, stated, wear, inputs, digests)


def _visits(
    config: Config, study: Study, listed: Sequence[_Entry], digests: dict[Path, bytes]
) -> tuple[list[Visit], dict[str, str]]:
    """Return a visit for each dated recording, and why each of the others is set aside.

    Each file's digest is put in `digests`, so that a file is read once for it.
    """
    visits = []
    undated = {}
    for name, (source, date) in _named(listed).items():
        date = date or date_in_name(source.files()[0])
        if date:
            read = partial(config.recording, source, study.mechanism)
            visits.append(Visit(name, date, read, _identity(source, digests)))
        else:
            cure = f"Begin its name with one, as in 2026-05-04.csv, or list it as {_EXAMPLE}"
            undated[name] = f"It has no date. {cure} in trend.records."
    return visits, undated


def _limits_of_config(
    config: Config, study: Study, followed: Sequence[str]
) -> dict[str, tuple[float, bool]]:
    table = _table(config)
    stated = {}
    with located("trend", config.path):
        for name in ("limits", "lower_limits"):
            require_type(table.get(name, {}), Mapping, name, "keys with their limits")
            with located(name):
                for key, value in flattened(table.get(name, {})):
                    is_upper = name == "limits"
                    stated[key] = (_limit(study, followed, key, value), is_upper)
    return stated


def _limits_of_options(
    texts: Sequence[str], study: Study, followed: Sequence[str]
) -> dict[str, tuple[float, bool]]:
    """Read each `--limit`. With `>` or `>=` it is a lower limit, and otherwise an upper one."""
    stated = {}
    for text in texts:
        match = _LIMIT.fullmatch(text.strip())
        if match is None:
            example = '"joints.pin.clearance=0.25 mm"'
            raise InputError(f"expected KEY=VALUE, such as {example}, not {text!r}.", "--limit", "")
        key, sign, value = match.groups()
        try:
            is_upper = ">" not in sign
            stated[key] = (_limit(study, followed, key, value), is_upper)
        except InputError as error:
            raise InputError(error.problem, f"--limit {error.key}", "") from None
    return stated


def _table(config: Config) -> Mapping[str, Any]:
    table = config.document.unwrap().get("trend", {})
    with located("trend", config.path):
        require_type(table, Mapping, "", "a table, begun by [trend]")
        refuse_unknown(table, ("records", "limits", "lower_limits"))
    return table


def _records(config: Config) -> list[_Entry]:
    entries = _table(config).get("records", [])
    with located("trend.records", config.path):
        return list(_listed(entries, config.path.parent))


def listed_files(config: Config) -> list[Path]:
    """List the files that a config's `trend.records` names."""
    return [file for source, _ in _records(config) for file in source.files()]


def date_in_name(file: Path) -> datetime.datetime | None:
    """Return the ISO 8601 date that a file's name begins with. A month alone is its first day."""
    match = _DATE.match(file.name)
    if match is None:
        return None
    year = int(match["year"])
    month = int(match["month"] or match["joined_month"])
    day = match["day"] or match["joined_day"]
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    try:
        if day is None:
            return datetime.datetime(year, month, 1)
        return datetime.datetime(year, month, int(day), hour, minute, second)
    except ValueError:
        return None


def _listed(entries: object, folder: Path) -> Iterator[_Entry]:
    """Yield the recordings of `trend.records`, each with any date. A `*` stands for any text."""
    for index, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        with located(str(index)):
            if isinstance(entry, str) and "*" in entry:
                matches = glob.glob(entry.replace("\\", "/"), root_dir=folder)  # noqa: PTH207
                yield from (_Entry(Source(folder / name, {})) for name in sorted(matches))
                continue
            options = dict(entry) if isinstance(entry, Mapping) else {"file": entry}
            date = date_of(options.pop("date"), "date") if "date" in options else None
            (source,) = named_sources(options, folder)
            if not source.files():
                raise InputError(f"is missing. Write each record as {_EXAMPLE}.", "file")
            yield _Entry(source, date)


def _named(listed: Sequence[_Entry]) -> dict[str, _Entry]:
    """Name each record by its file, with more where that is not enough. A repeat is dropped."""
    named = {}
    for entry in listed:
        file = entry.source.files()[0]
        if entry not in named.values():
            choices = file.name, str(file), f"{file}, record {len(named) + 1}"
            named[next(name for name in choices if name not in named)] = entry
    return named


def _identity(source: Source, digests: dict[Path, bytes]) -> str:
    """Return a digest of a recording's options and files, or "" if they cannot be read twice.

    Each file's own digest is added to `digests`.
    """
    digest = hashlib.sha256(repr(source.entry(lambda _: "")).encode())
    for file in source.files():
        try:
            if not file.is_file():
                return ""
            with file.open("rb") as stream:
                digests[file] = hashlib.file_digest(stream, "sha256").digest()
            digest.update(digests[file])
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
