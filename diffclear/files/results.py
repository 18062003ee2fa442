"""The files that a fit or a comparison leaves behind."""

import copy
import functools
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomlkit

from .. import _keys
from .._text import printable
from ..identification.comparison import Ranked
from ..identification.result import FitResult
from ..identification.study import Study
from ..laws.base import AbstractLaw
from ..mechanism.mechanism import Mechanism
from .config import Config
from .document import set_value
from .robots.writing import fitted_model
from .storage import write_together

RESULT, FITTED, REPORT = "result.json", "fitted.toml", "report.html"
COMPARISON, POSTERIOR = "comparison.json", "posterior.nc"


def fitted_model_name(model: Path) -> str:
    return "fitted.urdf" if model.suffix.lower() == ".urdf" else "fitted.xml"


def fit_paths(folder: Path, model: Path | None = None) -> list[Path]:
    """The files of one fit, whose config may name a `model`."""
    copies = [] if model is None else [fitted_model_name(model)]
    return [folder / name for name in (RESULT, FITTED, REPORT, POSTERIOR, *copies)]


def write_fit(
    folder: Path,
    result: FitResult,
    config: Config,
    study: Study,
    data: Any = None,
    validation: Any = None,
) -> list[str]:
    """Write the estimates, and the config and any model file with them filled in.

    An earlier report is removed. So are earlier posterior samples, and any new ones are written.
    Returns the fitted keys that the model file cannot hold.
    """
    texts, lost = _fit_texts(folder, result, config, study, data, validation), []
    if (model := config.model()) is not None:
        texts[folder / fitted_model_name(model)], lost = fitted_model(result, model, folder)
    write_together(texts)
    if (posterior := result.posterior) is not None:
        from .posterior import write_posterior  # xarray takes half a second to import.

        write_posterior(folder / POSTERIOR, posterior)
    return lost


def _fit_texts(
    folder: Path, result: FitResult, config: Config, study: Study, data: Any, validation: Any
) -> dict[Path, str | None]:
    document = copy.deepcopy(config.document)
    values = result.mechanism.values()
    # A parameter with a value for each recording is named KEY[recording].
    fitted = [
        key
        for key in study.parameters
        if any(name == key or name.startswith(f"{key}[") for name in result.parameters)
    ]
    # A unit that follows a fitted number, as a stiffness's does its exponent, no longer applies.
    assumed, found = (dict(_keys.entries(m)) for m in (study.mechanism, result.mechanism))
    changed = [key for key in values if key in assumed and assumed[key].unit != found[key].unit]
    for key in (*fitted, *changed):
        set_value(document, key, float(values[key]))
    for key, value in _allowed_values(result, study.mechanism):
        set_value(document, key, value)
    for key in set(changed) & set(study.parameters):
        set_value(
            document, f"fit.parameters.{key}.bounds", list(study.parameters[key].bounds or ())
        )
    set_value(document, "solver.tolerance", float(f"{result.solver.tolerance:.3g}"))
    relative = functools.partial(_relative, folder=folder)
    for key, given in (("data", data), ("validation", validation)):
        if entries := [source.entry(relative) for source in config.sources(key, given)]:
            set_value(document, f"fit.{key}", entries[0] if len(entries) == 1 else entries)
    if (model := config.model()) is not None:
        set_value(document, "model", relative(model))
    files = [relative(file) for source in config.sources("data", data) for file in source.files()]
    heading = f"# Fitted by diffclear. Status: {result.status}; see {RESULT}.\n"
    contents = result.to_dict() | {"data": files, "diffclear": version("diffclear")}
    return {
        folder / RESULT: json.dumps(contents, indent=2, allow_nan=False) + "\n",
        folder / FITTED: heading + tomlkit.dumps(document),
        folder / REPORT: None,
        folder / POSTERIOR: None,
    }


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


def comparison_paths(folder: Path, names: Iterable[str]) -> list[Path]:
    """The files that a comparison of `names` replaces, and those of any earlier candidates."""
    earlier = []
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (folder / COMPARISON).is_file():
            listed = json.loads((folder / COMPARISON).read_bytes())["candidates"]
            named = {candidate["name"] for candidate in listed}
            earlier = [path.name for path in folder.iterdir() if path.name in named]
    folders = [folder / name for name in dict.fromkeys([*names, *earlier])]
    return [folder / COMPARISON, *(path for each in folders for path in fit_paths(each))]


def write_comparison(
    folder: Path,
    ranking: Sequence[Ranked],
    configs: Mapping[str, Config],
    studies: Mapping[str, Study],
    data: Any = None,
    validation: Any = None,
) -> None:
    """Write the ranking, and a folder with each candidate's fit, in place of any earlier ones."""
    texts: dict[Path, str | None] = dict.fromkeys(comparison_paths(folder, configs))
    for name, _, _, result, _ in ranking:
        if result is not None:
            model = configs[name], studies[name]
            texts |= _fit_texts(folder / name, result, *model, data, validation)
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
    write_together(texts | {folder / COMPARISON: json.dumps(contents, indent=2) + "\n"})
    for emptied in {path.parent for path in texts}:
        with suppress(OSError):
            emptied.rmdir()


def _relative(file: Path, folder: Path) -> str:
    path = file.resolve()
    with suppress(ValueError):  # On another Windows drive.
        path = Path(os.path.relpath(path, folder.resolve()))
    return printable(path.as_posix())
