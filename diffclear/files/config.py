"""Reading a TOML config, with its overrides and its recordings, into a `Study`."""

import dataclasses
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import tomlkit

from .._errors import (
    InputError,
    converting,
    located,
    refuse_unknown,
    require_type,
)
from .._fields import Count, Text
from ..identification.study import Study
from ..mechanism.mechanism import Mechanism, any_inertias
from ..recordings.recording import Recording
from ..simulation.solver import Solver
from .config_mechanism import check_inertias, read_mechanism
from .config_tables import FitTable, SimulateTable, build_table, table_at
from .config_unknowns import read_parameters, read_uncertain
from .display_units import display_units
from .document import set_value
from .robots.ratings import joint_limits
from .robots.reading import SUFFIXES, model_files, read_robot
from .sources import READING_KEYS, Source, given_sources, named_sources, read_options_of
from .sweeps import sweep_arguments
from .syntax import read_document
from .units import to_si

FORMAT = 1
"""The version of the config format that this diffclear reads."""
FilePath = str | PathLike[str]


class Config:
    """A config file with its overrides applied, before anything is built from it.

    A URDF or MJCF file stands for a config that only names it as its `model`.

    Attributes:
        path: The file. The names in it are relative to its folder.
        document: The TOML document, with its comments and with the overrides in place.
        overridden: The dotted keys of the overrides.
        imports: The Python files that were run to define parts which it names.
    """

    def __init__(
        self,
        path: FilePath,
        overrides: Mapping[str, object] | None = None,
        imports: Sequence[Path] = (),
    ) -> None:
        self.path = Path(path)
        self.imports = imports
        if self.path.suffix.lower() in SUFFIXES:
            self.document = tomlkit.document()
            self.document["model"] = self.path.name
        else:
            self.document = read_document(self.path)
        self.overridden = set(overrides or ())
        with located(file=self.path):
            for key, value in (overrides or {}).items():
                with converting(value, key, "a number, text, list or dict, as a config holds"):
                    plain = np.asarray(value).tolist() if hasattr(value, "dtype") else value
                    set_value(self.document, key, plain)

    def model(self) -> Path | None:
        """Return the path of the URDF or MJCF file that the config names, if it names one."""
        if "model" not in self.document:
            return None
        with located("model", self.path):
            name = Text().convert(self.document.unwrap()["model"])
        return self.path.parent / name.replace("\\", "/")

    def sources(self, key: str, replacement: object = None) -> list[Source]:
        """List the recordings for `key`, which is "data" or "validation".

        They are those of `replacement`, or if that is None, those that the `[fit]` table names.
        """
        if replacement is not None:
            return given_sources(replacement, key)
        with located(file=self.path):
            named = table_at(self.document.unwrap(), "fit").get(key, [])
            with located(f"fit.{key}"):
                return named_sources(named, self.path.parent)

    def files(self, data: object = None, validation: object = None) -> list[Path]:
        """List the files of the model and the recordings that `study` would read, once each."""
        sources = (*self.sources("data", data), *self.sources("validation", validation))
        model = self.model()
        of_model = model_files(model) if model else []
        of_recordings = [file for source in sources for file in source.files()]
        return list(dict.fromkeys([*of_model, *of_recordings]))

    def recording(self, source: Source, mechanism: Mechanism) -> Recording:
        """Read one recording of the mechanism, with the options of the `[fit]` table."""
        with located(file=self.path):
            return source.read(
                table_at(self.document.unwrap(), "fit"), mechanism, inputs_only=False
            )

    def study(
        self, data: object = None, validation: object = None, *, inputs_only: bool = False
    ) -> Study:
        """Build the mechanism, read the recordings, and return them as a study.

        `data` and `validation` are as in `load`. With `inputs_only`, just the measured inputs of
        the first recording are read, and nothing is read if the mechanism has none.
        """
        tables = self.document.unwrap()
        with located(file=self.path):
            _check_top_level(tables)
            model = self.model()
            with any_inertias():  # They are checked below, when it is known which are fitted.
                robot = None if model is None else read_robot(model)
                mechanism = read_mechanism(tables, robot)
                limits_table = table_at(tables, "limits")
                with located("limits"):
                    limits = joint_limits(mechanism, robot, limits_table)
            solver = build_table(Solver, table_at(tables, "solver"), "solver")
            times = _sample_times(tables, mechanism)

            fit = table_at(tables, "fit")
            _check_fit_table(fit)
            with located("fit"):
                unknowns = table_at(fit, "parameters")
                with located("parameters"):
                    parameters = dict(read_parameters(unknowns, mechanism))
                with located("uncertain"):
                    uncertain = read_uncertain(fit.get("uncertain", True), mechanism)
            check_inertias(mechanism, [*parameters, *(uncertain or ())])
            settings = {key: fit[key] for key in FitTable.specs() if key in fit}
            options = build_table(FitTable, settings, "fit")

            sweep = table_at(tables, "sweep")
            with located("sweep"):
                sweep = sweep_arguments(sweep, mechanism, solver) if "sweep" in tables else {}

            recordings, held_out = self._recordings(mechanism, fit, data, validation, inputs_only)
            return Study(
                mechanism,
                recordings,
                parameters,
                solver=solver,
                times=times,
                validation=held_out,
                initial_state=options.initial_state,
                window=options.window,
                uncertain=uncertain,
                exact=options.exact,
                sweep=sweep,
                limits=limits,
                tool=options.tool,
                notes=tuple(robot.notes if robot else ()),
                units=display_units(tables, mechanism),
            )

    def _recordings(
        self,
        mechanism: Mechanism,
        fit: Mapping[str, object],
        data: object,
        validation: object,
        inputs_only: bool,
    ) -> tuple[list[Recording], list[Recording]]:
        """Read the recordings that are fitted, and those that are held out."""
        sources = self.sources("data", data)
        held_out = self.sources("validation", validation)
        if inputs_only:
            sources = sources[:1] if mechanism.measured_inputs() else []
        if any(source.data is None for source in sources):
            raise InputError("is missing. Name the recording.", "fit.data.file")

        def read(source: Source) -> Recording:
            if source.data is not None:
                return source.read(fit, mechanism, inputs_only)
            # A held-out entry without a file chooses other rows of the first recording.
            other_rows = Source(sources[0].data, {**sources[0].options, **source.options})
            recording = other_rows.read(fit, mechanism, inputs_only)
            return dataclasses.replace(recording, name=f"{recording.name}, held out")

        recordings = [read(source) for source in sources]
        if inputs_only or not sources:
            return recordings, []
        return recordings, [read(source) for source in held_out]


def load(
    path: FilePath,
    data: object = None,
    *,
    validation: object = None,
    overrides: Mapping[str, object] | None = None,
) -> Study:
    """Read a config file and the recordings that it names.

    Args:
        path: A TOML config. It may also be a URDF or MJCF file, which gives the bare robot.
        data: The recordings to use in place of the config's `fit.data`: a file, a DataFrame, or a
            list of them. An item may also be a dict with a `file` and options of `read_recording`.
            `[]` reads none, and the default reads the config's.
        validation: The held-out recordings to use in place of `fit.validation`, in the same forms.
        overrides: New values by dotted key, as `--set` gives them on the command line, such as
            `{"joints.elbow.clearance": "0.2 mm"}`. A number without a unit is in SI units.

    Returns:
        The study, with its mechanism, solver, recordings and parameters, all in SI units.

    Raises:
        InputError: If the config, its model or a recording is invalid. The message names the file
            and the key.
    """
    require_type(path, str | PathLike, "path", 'the path of a config, such as "arm.toml"')
    accepted = 'keys with their values, as in {"joints.elbow.clearance": "0.2 mm"}'
    require_type(overrides, Mapping | None, "overrides", accepted)
    for key in overrides or ():
        require_type(key, str, "overrides", accepted)
    return Config(path, overrides).study(data, validation)


def _check_top_level(tables: Mapping[str, object]) -> None:
    """Refuse an empty config, another version of the format, and unknown top-level keys."""
    if not tables:
        raise InputError("is empty. Start from an example, which diffclear init writes.")
    with located("format"):
        version = Count().convert(to_si(tables.get("format", FORMAT), ""))
        if version != FORMAT:
            raise InputError(f"this diffclear reads format {FORMAT}, not {version}. Upgrade it.")
    if "ignore" in tables and "model" not in tables:
        raise InputError(
            "applies only to a model file. Name one in `model`, or remove it.", "ignore"
        )
    commands = ["simulate", "fit", "sweep", "compare", "wear", "trend", "limits", "fitted"]
    refuse_unknown(tables, ["format", "model", "ignore", *Mechanism.specs(), "solver", *commands])


def _check_fit_table(fit: Mapping[str, object]) -> None:
    """Refuse unknown keys and bad reading options, even if no recording is to be read."""
    known = ["data", "validation", "parameters", "uncertain", *FitTable.specs(), *READING_KEYS]
    with located("fit"):
        refuse_unknown(fit, known)
    read_options_of(fit)


def _sample_times(tables: Mapping[str, object], mechanism: Mechanism) -> np.ndarray | None:
    """Return the times (s) that `[simulate]` asks for, or None if there is no such table."""
    if "simulate" not in tables:
        return None
    sampling = build_table(SimulateTable, table_at(tables, "simulate"), "simulate")
    return sampling.times(len(mechanism.bodies))
