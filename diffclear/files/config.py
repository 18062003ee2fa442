"""From a config file to a study."""

import dataclasses
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from .. import _keys
from .._errors import InputError, converting, join_key, located, require_type, suggest
from .._fields import Count, Number, Real, Requirement, Text
from .._part import Part
from ..identification.inertias import is_whole_body
from ..identification.parameters import Parameter
from ..identification.priors import Tolerance, matching_keys
from ..identification.recording import Recording
from ..identification.study import Study
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import AbstractSensor
from ..simulation.noise import Seed
from ..simulation.solver import Solver
from .document import set_value
from .parts import build
from .robots.reading import SUFFIXES, read_robot, with_robot
from .sources import READING_KEYS, Source, given_sources, named_sources, reading
from .sweeps import sweep_arguments
from .syntax import read_document
from .units import conversion, to_si

FORMAT = 1
MOST_SAMPLES = 10_000_000
MOST_BODY_SAMPLES = 50_000_000
"""Samples times bodies. A run reports about 300 bytes for each."""

FilePath = str | PathLike[str]


class _SimulateTable(Part):
    duration: Real = Number("s", above=0).field()
    rate: Real = Number("Hz", above=0).field()
    noise_seed: int | None = Seed().field(None)

    def requirements(self) -> Iterator[Requirement]:
        problem = f"must give from 1 to {MOST_SAMPLES:,} samples in the duration. Check its unit."
        samples = float(self.duration) * float(self.rate)
        yield Requirement("rate", 1 <= samples + 1e-9 <= MOST_SAMPLES + 1, problem)

    def times(self, bodies: int) -> np.ndarray:
        intervals = int(self.duration * self.rate * (1 + 1e-12))
        if intervals * bodies > MOST_BODY_SAMPLES:
            raise InputError(
                f"gives {intervals:,} samples, and the limit for {bodies:,} bodies is "
                f"{MOST_BODY_SAMPLES // bodies:,}. Lower it, or shorten the duration.",
                "simulate.rate",
            )
        return np.arange(intervals + 1) / self.rate


class _FitTable(Part):
    initial_state: str = Text().field("known")
    window: Real | None = Number("s", above=0).field(None)


class Config:
    """A config file with its overrides applied. A model file stands for one that only names it."""

    def __init__(self, path: FilePath, overrides: Mapping[str, Any] | None = None) -> None:
        self.path = Path(path)
        is_model = self.path.suffix.lower() in SUFFIXES
        self.document = tomlkit.document() if is_model else read_document(self.path)
        if is_model:
            self.document["model"] = self.path.name
        self.overridden = set(overrides or ())
        with located(file=self.path):
            for key, value in (overrides or {}).items():
                with converting(value, key, "a number, text, list or dict, as a config holds"):
                    plain = np.asarray(value).tolist() if hasattr(value, "dtype") else value
                    set_value(self.document, key, plain)

    def model(self) -> Path | None:
        """The URDF or MJCF file that the config names."""
        if "model" not in self.document:
            return None
        with located("model", self.path):
            name = Text().convert(self.document.unwrap()["model"])
        return self.path.parent / name.replace("\\", "/")

    def sources(self, key: str, given: Any = None) -> list[Source]:
        """The "data" or the "validation": `given`, or else what the config names."""
        if given is not None:
            return given_sources(given, key)
        with located(file=self.path):
            named = _table(self.document.unwrap(), "fit").get(key, [])
            with located(f"fit.{key}"):
                return named_sources(named, self.path.parent)

    def files(self, data: Any = None, validation: Any = None) -> list[Path]:
        sources = (*self.sources("data", data), *self.sources("validation", validation))
        files = (self.model(), *(file for source in sources for file in source.files()))
        return [*dict.fromkeys(filter(None, files))]

    def study(
        self, data: Any = None, validation: Any = None, *, inputs_only: bool = False
    ) -> Study:
        """With `inputs_only`, a recording is read only if the mechanism needs one to move."""
        tables = self.document.unwrap()
        with located(file=self.path):
            _check_top_level(tables)
            parts = {key: table for key, table in tables.items() if key in Mechanism.specs()}
            model = self.model()
            mechanism, notes = (_mechanism(parts), []) if model is None else _robot(model, parts)
            solver = _section(Solver, _table(tables, "solver"), "solver")
            times = None
            if "simulate" in tables:
                sampling = _section(_SimulateTable, _table(tables, "simulate"), "simulate")
                times = sampling.times(len(mechanism.bodies))
            fit = _table(tables, "fit")
            known = [
                "data",
                "validation",
                "parameters",
                "uncertain",
                *_FitTable.specs(),
                *READING_KEYS,
            ]
            for key in fit.keys() - set(known):
                raise InputError(f"unknown key. {suggest(key, known)}", f"fit.{key}")
            reading(fit)
            with located("fit"):
                unknowns = _table(fit, "parameters")
                with located("parameters"):
                    parameters = dict(_parameters(unknowns, mechanism))
                with located("uncertain"):
                    uncertain = _uncertain(fit.get("uncertain", True), mechanism)
            options = _section(_FitTable, {k: fit[k] for k in _FitTable.specs() if k in fit}, "fit")
            sweep = _table(tables, "sweep")
            with located("sweep"):
                sweep = sweep_arguments(sweep, mechanism, solver) if "sweep" in tables else {}
            files, held_out = self.sources("data", data), self.sources("validation", validation)
            if inputs_only:
                files = files[:1] if mechanism.measured_inputs() else []
            if any(source.data is None for source in files):
                raise InputError("is missing. Name the recording.", "fit.data.file")

            def read(source: Source) -> Recording:
                if source.data is not None:
                    return source.read(fit, mechanism, inputs_only)
                other_rows = Source(files[0].data, {**files[0].own, **source.own})
                recording = other_rows.read(fit, mechanism, inputs_only)
                return dataclasses.replace(recording, name=f"{recording.name}, held out")

            return Study(
                mechanism,
                [*map(read, files)],
                parameters,
                solver=solver,
                times=times,
                validation=[*map(read, held_out)] if files and not inputs_only else [],
                initial_state=options.initial_state,
                window=options.window,
                uncertain=uncertain,
                sweep=sweep,
                notes=tuple(notes),
            )


def load(
    path: FilePath,
    data: Any = None,
    *,
    validation: Any = None,
    overrides: Mapping[str, Any] | None = None,
) -> Study:
    """Read a config and its recordings. Raises `InputError`, naming the file and key, if it is bad.

    `path` may also be a URDF or MJCF file, which gives the bare robot.

    `data` replaces the config's recordings with a file, a DataFrame or a list of them; `[]` reads
    none. `validation` likewise replaces those that are held out. `overrides` changes any key,
    as `--set` does: `{"joints.elbow.clearance": "0.2 mm"}`.
    """
    require_type(path, str | PathLike, "path", 'the path of a config, such as "arm.toml"')
    accepted = 'keys with their values, as in {"joints.elbow.clearance": "0.2 mm"}'
    require_type(overrides, Mapping | None, "overrides", accepted)
    for key in overrides or ():
        require_type(key, str, "overrides", accepted)
    return Config(path, overrides).study(data, validation)


def _table(tables: Mapping[str, Any], name: str) -> dict[str, Any]:
    table = tables.get(name, {})
    if not isinstance(table, dict):
        raise InputError(f"expected a table, begun by [{name}], not {table!r}.", name)
    return table


def _section(family: type[Part], table: Mapping[str, Any], name: str) -> Any:
    with located(name):
        return build(family, table)


def _check_top_level(tables: Mapping[str, Any]) -> None:
    if not tables:
        raise InputError("is empty. Start from an example, which diffclear init writes.")
    with located("format"):
        given = Count().convert(to_si(tables.get("format", FORMAT), ""))
        if given != FORMAT:
            raise InputError(f"this diffclear reads format {FORMAT}, not {given}. Upgrade it.")
    commands = ["simulate", "fit", "sweep", "compare", "wear"]
    known = ["format", "model", *Mechanism.specs(), "solver", *commands]
    for key in tables:
        if key not in known:
            raise InputError(f"unknown key. {suggest(key, known)}", key)


def _robot(path: Path, tables: Mapping[str, Any]) -> tuple[Mechanism, list[str]]:
    """The mechanism of a model file and the config's `tables`, and the notes on reading it."""
    robot = read_robot(path)
    merged = with_robot(robot, tables)
    try:
        return _mechanism(merged), robot.notes
    except InputError as error:
        group, name, field, *_ = (*error.key.split("."), "", "")
        imported = {"bodies": robot.bodies, "joints": robot.joints}.get(group, {}).get(name, {})
        if field in imported and field not in _table(_table(tables, group), name):
            error.file = path
            error.problem += " Correct the file, or set this key in the config."
        raise


def _mechanism(tables: Mapping[str, Any]) -> Mechanism:
    """Built twice, because a sensor's bias and noise are in a unit that the mechanism decides."""
    later = {name for name, spec in AbstractSensor.specs().items() if isinstance(spec, Number)}
    sensors = _table(tables, "sensors")
    bare: dict[str, Any] = {
        name: {key: value for key, value in table.items() if key not in later}
        if isinstance(table, dict)
        else table
        for name, table in sensors.items()
    }
    mechanism = build(Mechanism, {**tables, "sensors": bare})
    for name, unit in mechanism.sensor_units().items():
        with located(f"sensors.{name}"):
            bare[name] = build(AbstractSensor, sensors[name], unit)
            if bare[name].calibration is None:
                with located("unit"):
                    conversion(bare[name].unit or unit, unit)
    return dataclasses.replace(mechanism, sensors=bare)


def _parameters(
    table: Mapping[str, Any], mechanism: Mechanism, prefix: str = ""
) -> Iterator[tuple[str, Parameter]]:
    for name, given in table.items():
        key = join_key(prefix, name)
        is_table = isinstance(given, dict)
        if (
            is_table
            and given
            and all(isinstance(item, dict | list) for item in given.values())
            and ("bounds" not in given and key not in dict(_keys.entries(mechanism)))
        ):
            yield from _parameters(given, mechanism, key)  # A dotted key written without quotes.
            continue
        unit = _keys.entry(mechanism, key).unit
        with located(key):
            options = dict(given) if is_table else {"bounds": given}
            for option in options.keys() - {"bounds", "per_recording"}:
                raise InputError(
                    f"unknown key. {suggest(option, ['bounds', 'per_recording'])}", option
                )
            bounds = options.pop("bounds", None)
            if not isinstance(bounds, list) or len(bounds) != 2:
                raise InputError(f"expected the bounds [lower, upper], not {bounds!r}.")
            parameter = Parameter((to_si(bounds[0], unit), to_si(bounds[1], unit)), **options)
        yield key, parameter


def _uncertain(table: object, mechanism: Mechanism) -> dict[str, Tolerance] | None:
    """`[fit.uncertain]` in SI units. True leaves them to the fit, and false allows none."""
    if isinstance(table, bool):
        return None if table else {}
    if not isinstance(table, dict):
        raise InputError(f"expected a table, begun by [fit.uncertain], or false, not {table!r}.")
    ranges, relative = {}, {}
    for pattern, given in sorted(_flattened(table), key=lambda pair: -pair[0].count("*")):
        with located(pattern):
            # A range is read for each key, since a wildcard may match numbers of several units.
            matches = {} if is_whole_body(pattern) else matching_keys(mechanism, pattern)
            for key, entry in matches.items():
                ranges.pop(key, None)
                if isinstance(given, list):
                    ranges[key] = [to_si(end, entry.unit) for end in given]
        if not (matches and isinstance(given, list)):
            relative[pattern] = given
    return relative | ranges


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The entries of a table, in which dotted keys may have been written without quotes."""
    for name, given in table.items():
        key = join_key(prefix, name)
        if isinstance(given, dict) and given and "factor" not in given and "." not in name:
            yield from _flattened(given, key)
        else:
            yield key, given
