"""The texts of the files that a fit or a comparison leaves in its output folder."""

import copy
import json
import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import tomlkit

from .. import _keys
from ..identification.result import FitResult
from ..identification.study import Study
from ..inference.comparison import Ranked
from ..laws.base import AbstractLaw
from ..mechanism.mechanism import Mechanism
from ..storage.kinds import FITTED_BY
from ..storage.writing import followed, relative_path
from .config import Config
from .document import set_value
from .fitted import fitted_table

RESULT = "result.json"
FITTED = "fitted.toml"
REPORT = "report.html"
COMPARISON = "comparison.json"
POSTERIOR = "posterior.nc"
MODULE = "fitted_dynamics.py"


def fitted_model_name(model: Path) -> str:
    """Return the file name for the fitted copy of a URDF or MJCF file."""
    return "fitted.urdf" if model.suffix.lower() == ".urdf" else "fitted.xml"


class FitInputs(NamedTuple):
    """What a fit was given. `data` and `validation` are as in `load`."""

    config: Config
    study: Study
    data: object = None
    validation: object = None


def result_text(folder: Path, result: FitResult, inputs: FitInputs) -> str:
    """Return the text of `result.json`, for a file in `folder`."""
    sources = inputs.config.sources("data", inputs.data)
    files = [relative_path(followed(file), folder) for source in sources for file in source.files()]
    contents = result.to_dict() | {"data": files, "diffclear": version("diffclear")}
    return json.dumps(contents, indent=2, allow_nan=False) + "\n"


def fitted_config_text(folder: Path, result: FitResult, inputs: FitInputs) -> str:
    """Return the text of `fitted.toml`: the config with the estimates, for a file in `folder`."""
    document = copy.deepcopy(inputs.config.document)
    _set_estimates(document, result, inputs.study)
    _set_paths(document, folder, inputs)
    document.pop("fitted", None)
    heading = f"# {FITTED_BY} Status: {result.status}; see {RESULT}."
    record = tomlkit.dumps({"fitted": fitted_table(result, inputs.study.mechanism)})
    return f"{heading}\n{tomlkit.dumps(document)}\n{record}"


def _set_estimates(document: tomlkit.TOMLDocument, result: FitResult, study: Study) -> None:
    values = result.mechanism.values()
    # A parameter with a value for each recording is named KEY[recording].
    fitted = [
        key
        for key in study.parameters
        if any(name == key or name.startswith(f"{key}[") for name in result.parameters)
    ]
    # A unit that follows a fitted number, as a stiffness's does its exponent, no longer applies.
    before = dict(_keys.entries(study.mechanism))
    after = dict(_keys.entries(result.mechanism))
    changed = [key for key in values if key in before and before[key].unit != after[key].unit]
    for key in (*fitted, *changed):
        set_value(document, key, float(values[key]))
    for key, value in _uncertain_values(result, study.mechanism):
        set_value(document, key, value)
    for key in set(changed) & set(study.parameters):
        bounds = list(study.parameters[key].bounds or ())
        set_value(document, f"fit.parameters.{key}.bounds", bounds)
    set_value(document, "solver.tolerance", float(f"{result.solver.tolerance:.3g}"))


def _set_paths(document: tomlkit.TOMLDocument, folder: Path, inputs: FitInputs) -> None:
    """Name the recordings that were used, and the model file, relative to `folder`."""

    def relative(file: Path) -> str:
        return relative_path(followed(file), folder)

    for key, replacement in (("data", inputs.data), ("validation", inputs.validation)):
        entries = [source.entry(relative) for source in inputs.config.sources(key, replacement)]
        if entries:
            set_value(document, f"fit.{key}", entries[0] if len(entries) == 1 else entries)
    model = inputs.config.model()
    if model is not None:
        set_value(document, "model", relative(model))


def _uncertain_values(result: FitResult, nominal: Mechanism) -> Iterator[tuple[str, object]]:
    """Yield the fitted uncertain values by the keys under which a config can hold them.

    A vector, or a law that the `nominal` mechanism lacks, is given whole.
    """
    values = result.mechanism.values()
    nominal_parts = {key: part for key, part, _ in _keys.walk(nominal)}
    parts = {key: part for key, part, _ in _keys.walk(result.mechanism)}
    for key in result.uncertain:
        if key not in values:
            continue
        owner = key.rpartition(".")[0]
        members = {
            name.removeprefix(f"{owner}."): float(value)
            for name, value in values.items()
            if name.startswith(f"{owner}.")
        }
        part = parts.get(owner)
        if owner not in parts:  # It is a vector.
            yield owner, list(members.values())
        elif isinstance(part, AbstractLaw) and nominal_parts.get(owner) is None:
            yield owner, {"law": part.kind, **members}
        else:
            yield key, float(values[key])


def comparison_text(ranking: Sequence[Ranked]) -> str:
    """Return the text of `comparison.json`."""
    candidates = [
        {
            "name": name,
            "error": error if math.isfinite(error) else None,
            "coverage": coverage,
            "status": "failed" if result is None else result.status,
            "failure": failure or None,
        }
        for name, error, coverage, result, failure in ranking
    ]
    contents = {"format": 1, "candidates": candidates, "diffclear": version("diffclear")}
    return json.dumps(contents, indent=2) + "\n"
