"""The files that a fit leaves behind."""

import copy
import json
import math
import os
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomlkit

from .. import _keys
from ..identification.comparison import Ranked
from ..identification.result import FitResult
from ..identification.study import Study
from ..laws.base import AbstractLaw
from ..mechanism.mechanism import Mechanism
from .config import Config
from .document import set_value
from .sources import Source
from .storage import write_text

RESULT, FITTED, REPORT = "result.json", "fitted.toml", "report.html"
COMPARISON = "comparison.json"


def write_fit(
    folder: Path,
    result: FitResult,
    config: Config,
    study: Study,
    data: Any = None,
    validation: Any = None,
) -> None:
    """Write the estimates, and the config with them filled in, which can be run as it is."""
    document = copy.deepcopy(config.document)
    values = result.mechanism.values()
    fitted = [name.partition("[")[0] for name in result.parameters]
    # A unit that follows a fitted number, as a stiffness's does its exponent, no longer applies.
    assumed, found = (dict(_keys.entries(m)) for m in (study.mechanism, result.mechanism))
    changed = [key for key in values if key in assumed and assumed[key].unit != found[key].unit]
    for key in (*fitted, *changed):
        set_value(document, key, float(values[key]))
    for key, value in _allowed_values(result, study.mechanism):
        set_value(document, key, value)
    for key in set(changed) & set(study.parameters):
        set_value(document, f"fit.parameters.{key}.bounds", list(study.parameters[key].bounds))
    set_value(document, "solver.tolerance", float(f"{result.solver.tolerance:.3g}"))
    for key, given in (("data", data), ("validation", validation)):
        if entries := [_entry(source, folder) for source in config.sources(key, given)]:
            set_value(document, f"fit.{key}", entries[0] if len(entries) == 1 else entries)
    files = [_relative(source.data, folder) for source in config.sources("data", data)]
    heading = f"# Fitted by diffclear. Status: {result.status}; see {RESULT}.\n"
    write_text(folder / FITTED, heading + tomlkit.dumps(document))
    contents = result.to_dict() | {"data": files, "diffclear": version("diffclear")}
    write_text(folder / RESULT, json.dumps(contents, indent=2, allow_nan=False) + "\n")


def _allowed_values(result: FitResult, drawing: Mechanism) -> Iterator[tuple[str, object]]:
    """The uncertain values as a config has them. Vectors, and laws that were added, go in whole."""
    values, drawn = result.mechanism.values(), {key: part for key, part, _ in _keys.walk(drawing)}
    parts = {key: part for key, part, _ in _keys.walk(result.mechanism)}
    for key in filter(values.__contains__, result.uncertain):
        owner = key.rpartition(".")[0]
        members = {
            k.removeprefix(f"{owner}."): float(v)
            for k, v in values.items()
            if k.startswith(f"{owner}.")
        }
        if owner not in parts:
            yield owner, list(members.values())
        elif isinstance(law := parts[owner], AbstractLaw) and drawn.get(owner) is None:
            yield owner, {"law": law.kind, **members}
        else:
            yield key, float(values[key])


def write_comparison(folder: Path, ranking: Sequence[Ranked]) -> None:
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
    write_text(folder / COMPARISON, json.dumps(contents, indent=2) + "\n")


def _entry(source: Source, folder: Path) -> Any:
    named = {} if source.data is None else {"file": _relative(source.data, folder)}
    return {**named, **source.own} if source.own or not named else named["file"]


def _relative(file: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # On another Windows drive.
        return file.resolve().as_posix()
