"""Saving and loading the numbers of a law, a controller or any other module, by key."""

import zipfile
import zlib
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import TypeVar

import equinox as eqx
import numpy as np

from .. import _keys
from .._errors import InputError, located
from .._modules import traceable
from ..storage.kinds import LAW, LAW_FORMAT_KEY
from ..storage.writing import replacing

_Law = TypeVar("_Law")

_FORMAT = 1


def _numbers(law: object, argument: str) -> dict[str, np.ndarray]:
    """Return a module's numbers and arrays by key. An error names the caller's `argument`."""
    entries = _keys.entries(traceable(law)) if callable(law) or isinstance(law, eqx.Module) else ()
    numbers = {key: np.asarray(entry.value) for key, entry in entries if entry.value is not None}
    if not numbers:
        problem = (
            f"expected an equinox or Flax module that holds numbers, not {type(law).__name__}."
        )
        raise InputError(problem, argument)
    return numbers


def _path(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"expected a file's name, not {type(path).__name__}.", "path")
    return Path(path)


def save_law(path: str | PathLike[str], law: object, *, force: bool = False) -> None:
    """Write the numbers and arrays of a module to an `.npz` file, each under its dotted key.

    The file holds no code, so `load_law` needs a module of the same structure to put them into.

    Args:
        path: The file to write. An earlier saved law is replaced, and no suffix is added.
        law: A law, a controller or any other equinox or Flax module that holds numbers.
        force: Whether to replace a file that is not a saved law.

    Raises:
        InputError: If `law` holds no numbers, or the file cannot be written or replaced.
    """
    target = _path(path)
    numbers = _numbers(law, "law")
    with replacing(target, LAW.unless(force)) as draft, draft.open("wb") as stream:
        np.savez(stream, **{LAW_FORMAT_KEY: _FORMAT}, **numbers)  # pyright: ignore[reportArgumentType]


def load_law(path: str | PathLike[str], like: _Law) -> _Law:
    """Read the numbers that `save_law` wrote into a copy of a module.

    Args:
        path: The file that `save_law` wrote.
        like: A module with the same structure as the one that was saved, such as a new network of
            the same size. It is not changed.

    Returns:
        A copy of `like` that has the file's numbers.

    Raises:
        InputError: If the file cannot be read or was not written by `save_law`, or if its keys or
            shapes differ from those of `like`.
    """
    source = _path(path)
    wanted = _numbers(like, "like")
    with located(file=source):
        try:
            numbers = _read(source, wanted)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}. Check its name.") from None
        except InputError:
            raise
        except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            raise InputError("is damaged, or was not written by save_law. Save it again.") from None
        return _keys.replace(like, numbers)


def _read(path: Path, keys: Collection[str]) -> dict[str, np.ndarray]:
    """Read a saved law that has exactly these `keys`. Any other file raises `ValueError`."""
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        if LAW_FORMAT_KEY not in archive:
            raise ValueError
        if archive[LAW_FORMAT_KEY] != _FORMAT:
            raise InputError("was written by a later diffclear. Upgrade to read it.")
        unmatched = set(keys) ^ (archive.keys() - {LAW_FORMAT_KEY})
        if unmatched:
            key = min(unmatched)
            where = "the module but not the file" if key in keys else "the file alone"
            raise InputError(f"is in {where}. Pass a module like the one saved.", key)
        numbers = {key: archive[key] for key in keys}
    if any(array.dtype.kind not in "iuf" for array in numbers.values()):
        raise ValueError
    return numbers
