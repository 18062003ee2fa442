"""The files that a fit leaves behind."""

import copy
import json
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import tomlkit

from .. import _keys
from ..identification.result import FitResult
from ..identification.study import Study
from .config import Config
from .document import set_value
from .storage import write_text

RESULT, FITTED = "result.json", "fitted.toml"


def write_fit(
    folder: Path, result: FitResult, config: Config, study: Study, data: Sequence[Path]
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
    for key in set(changed) & set(study.parameters):
        set_value(document, f"fit.parameters.{key}.bounds", list(study.parameters[key].bounds))
    set_value(document, "solver.tolerance", float(f"{result.solver.tolerance:.3g}"))
    files = [_relative(file, folder) for file in data]
    set_value(document, "fit.data", files[0] if len(files) == 1 else files)
    if result.validation:
        held_out = [_relative(file, folder) for file in config.named_files("validation")]
        set_value(document, "fit.validation", held_out)
    heading = f"# Fitted by diffclear. Status: {result.status}; see {RESULT}.\n"
    write_text(folder / FITTED, heading + tomlkit.dumps(document))
    contents = result.to_dict() | {"data": files, "diffclear": version("diffclear")}
    write_text(folder / RESULT, json.dumps(contents, indent=2, allow_nan=False) + "\n")


def _relative(file: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # On another Windows drive.
        return file.resolve().as_posix()
