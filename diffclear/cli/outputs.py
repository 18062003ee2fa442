"""The files that a command writes: checked before the work, and rescued after it."""

import os
import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import TypeVar

from .._errors import InputError
from ..files.config import Config
from ..files.document import texts_within
from ..files.robots.reading import SUFFIXES, model_files
from ..storage.writing import Kind, check_writable, followed, is_stream, status_of

_Written = TypeVar("_Written")


def input_files(source: Config, *given: list[Path] | None) -> list[Path]:
    """List the config, the `given` recordings, imports, and every file that the config may name.

    Any text in `model`, `[fit]`, `[compare]` or `[trend]` is taken for a file's name, before and
    after `--set`. So a recording is safe even where this command does not use it, or its table is
    wrong. The files that a model includes are listed with it.
    """
    documents = [source.document]
    if source.overridden and source.path.is_file():
        documents.append(Config(source.path).document)
    tables = []
    for document in documents:
        contents = document.unwrap()
        tables += [contents.get(key) for key in ("model", "fit", "compare", "trend")]
    named = [source.path.parent / text.replace("\\", "/") for _, text in texts_within(tables)]

    files = [source.path, *named]
    for path in named:
        if path.suffix.lower() in SUFFIXES:
            files += model_files(path)
    files += source.imports
    for recordings in given:
        files += recordings or []
    return files


def check_outputs(
    outputs: Iterable[tuple[str, Path | None, Kind]], inputs: Iterable[Path], force: bool
) -> None:
    """Refuse an output that is an input or another output, or that cannot be written.

    Each output is the flag that chose it, its path or None if it is not wanted, and its kind.
    With `force`, it may replace any file.
    """
    protected = {_identity(file) for file in inputs if os.path.isfile(file)}  # noqa: PTH113
    wanted = [(flag, path, kind) for flag, path, kind in outputs if path is not None]
    taken: dict[Hashable, str] = {}
    for flag, path, kind in wanted:
        identity = _identity(path)
        if identity in protected and not force:
            problem = "would replace the config, its model or one of its recordings."
            raise InputError(f"{problem} Choose another place, or use --force.", flag, path)
        check_writable(path, kind.unless(force))
        if identity in taken and not path.is_char_device():
            problem = f"is also written for {taken[identity]}. Give each a file of its own."
            raise InputError(problem, flag, path)
        taken[identity] = flag
    for flag, path, _ in wanted:
        for parent in followed(path).parents:
            if (other := taken.get(_identity(parent))) is not None:
                problem = f"lies inside the file for {other}. Choose another place."
                raise InputError(problem, flag, path)


def _identity(path: Path) -> Hashable:
    """Return what all the names of one file have in common, through links of either kind."""
    try:
        status = status_of(path)
    except OSError:
        return os.path.normcase(followed(path))
    return status.st_dev, status.st_ino


def save_or_rescue(write: Callable[[Path], _Written], place: Path) -> _Written:
    """Call `write(place)`. If that fails, write to a temporary folder, which the error names."""
    try:
        return write(place)
    except InputError as error:
        spare = None if is_stream(place) else _rescued(write, place.name)
        if spare is not None:
            error.problem += f" The result is kept in {spare}."
        raise


def _rescued(write: Callable[[Path], object], name: str) -> Path | None:
    try:
        folder = Path(tempfile.mkdtemp(prefix="diffclear-"))
    except OSError:
        return None
    spare = folder / (name if name.strip(".") else "results")
    try:
        write(spare)
    except InputError:
        shutil.rmtree(folder, ignore_errors=True)
        return None
    return spare
