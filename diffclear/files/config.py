"""From a config file to a study."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from .. import _keys
from .._errors import InputError, join_key, located, suggest
from .._fields import Number, Part, Real, Requirement, Text
from ..identification.parameters import Parameter
from ..identification.recording import Recording
from ..identification.study import Study
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import AbstractSensor
from ..simulation.solver import Solver
from .document import read_document, set_value
from .parts import build
from .recordings import read_recording
from .sweeps import sweep_arguments
from .units import conversion, to_si

FORMAT = 1
MOST_SAMPLES = 10_000_000

FilePath = str | PathLike[str]


class _SimulateTable(Part):
    duration: Real = Number("s", above=0).field()
    rate: Real = Number("Hz", above=0).field()

    def requirements(self) -> Iterator[Requirement]:
        problem = f"must give from 1 to {MOST_SAMPLES:,} samples in the duration. Check its unit."
        yield Requirement(
            "rate", 1 <= self.duration * self.rate + 1e-9 <= MOST_SAMPLES + 1, problem
        )

    def times(self) -> np.ndarray:
        return np.arange(int(self.duration * self.rate * (1 + 1e-12)) + 1) / self.rate


class _FitTable(Part):
    time_column: str | None = Text().field(None)
    start: Real | None = Number("s").field(None)
    initial_state: str = Text().field("known")
    window: Real | None = Number("s", above=0).field(None)


class Config:
    """A config file with its overrides applied."""

    def __init__(self, path: FilePath, overrides: Mapping[str, Any] | None = None) -> None:
        self.path = Path(path)
        self.document: tomlkit.TOMLDocument = read_document(self.path)
        self.overridden = set(overrides or ())
        with located(file=self.path):
            for key, value in (overrides or {}).items():
                set_value(
                    self.document,
                    key,
                    np.asarray(value).tolist() if hasattr(value, "dtype") else value,
                )

    def data_files(self, data: FilePath | Sequence[FilePath] | None = None) -> list[Path]:
        """`data`, or else the files that the config names, which are relative to its folder."""
        if data is not None:
            return [Path(data)] if isinstance(data, str | PathLike) else [*map(Path, data)]
        return self.named_files("data")

    def named_files(self, key: str) -> list[Path]:
        with located(file=self.path):
            named = _table(self.document.unwrap(), "fit").get(key, [])
            with located(f"fit.{key}"):
                names = [
                    Text().convert(name) for name in (named if isinstance(named, list) else [named])
                ]
        return [self.path.parent / name.replace("\\", "/") for name in names]

    def study(
        self, data: FilePath | Sequence[FilePath] | None = None, *, inputs_only: bool = False
    ) -> Study:
        """With `inputs_only`, a recording is read only if the mechanism needs one to move."""
        tables = self.document.unwrap()
        with located(file=self.path):
            _check_top_level(tables)
            mechanism = _mechanism({k: v for k, v in tables.items() if k in Mechanism.specs()})
            solver = _section(Solver, _table(tables, "solver"), "solver")
            times = None
            if "simulate" in tables:
                times = _section(_SimulateTable, _table(tables, "simulate"), "simulate").times()
            fit = _table(tables, "fit")
            for key in fit.keys() - {"data", "validation", "parameters", *_FitTable.specs()}:
                cure = suggest(key, ["data", "validation", "parameters", *_FitTable.specs()])
                raise InputError(f"unknown key. {cure}", f"fit.{key}")
            with located("fit"):
                unknowns = _table(fit, "parameters")
                with located("parameters"):
                    parameters = dict(_parameters(unknowns, mechanism))
            options = _section(_FitTable, {k: fit[k] for k in _FitTable.specs() if k in fit}, "fit")
            sweep = _table(tables, "sweep")
            with located("sweep"):
                sweep = sweep_arguments(sweep, mechanism, solver) if "sweep" in tables else {}
            files, held_out = self.data_files(data), self.named_files("validation")
            if inputs_only:
                files = files[:1] if mechanism.measured_inputs() else []

            def read(file: Path) -> Recording:
                settings = options.time_column, options.start
                return read_recording(file, mechanism, *settings, inputs_only=inputs_only)

            return Study(
                mechanism,
                [*map(read, files)],
                parameters,
                solver=solver,
                times=times,
                validation=[*map(read, held_out)] if files and not inputs_only else [],
                initial_state=options.initial_state,
                window=options.window,
                sweep=sweep,
            )


def load(
    path: FilePath,
    data: FilePath | Sequence[FilePath] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
) -> Study:
    """Read a config and its recordings. Raises `InputError`, naming the file and key, if it is bad.

    `data` replaces the config's recordings; `[]` reads none. `overrides` changes any of its keys,
    as `--set` does: `{"joints.elbow.clearance": "0.2 mm"}`.
    """
    return Config(path, overrides).study(data)


def _table(tables: Mapping[str, Any], name: str) -> dict[str, Any]:
    table = tables.get(name, {})
    if not isinstance(table, dict):
        raise InputError(f"expected a table, begun by [{name}], not {table!r}.", name)
    return table


def _section(family: type[Part], table: Mapping[str, Any], name: str) -> Any:
    with located(name):
        return build(family, table)


def _check_top_level(tables: Mapping[str, Any]) -> None:
    if tables.get("format", FORMAT) != FORMAT:
        problem = f"this diffclear reads format {FORMAT}, not {tables['format']!r}. Upgrade it."
        raise InputError(problem, "format")
    known = ["format", *Mechanism.specs(), "solver", "simulate", "fit", "sweep"]
    for key in tables:
        if key not in known:
            raise InputError(f"unknown key. {suggest(key, known)}", key)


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
