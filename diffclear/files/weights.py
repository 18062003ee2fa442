"""The numbers of a law, a controller or any other module, stored by key in a NumPy archive."""

import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import TypeVar

import equinox as eqx
import numpy as np

from .. import _keys
from .._errors import InputError, located
from .._modules import traceable
from .storage import replacing

_Law = TypeVar("_Law", bound=eqx.Module)

_FORMAT_KEY, _FORMAT = "diffclear format", 1


def _numbers(law: object, argument: str) -> dict[str, np.ndarray]:
    entries = _keys.entries(traceable(law)) if isinstance(law, eqx.Module) else ()
    numbers = {key: np.asarray(own.value) for key, own in entries if own.value is not None}
    if not numbers:
        problem = f"expected an equinox module that holds numbers, not {type(law).__name__}."
        raise InputError(problem, argument)
    return numbers


def _path(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"expected a file's name, not {type(path).__name__}.", "path")
    return Path(path)


def save_law(path: str | PathLike[str], law: eqx.Module) -> None:
    """Write the numbers and arrays of `law` to an `.npz` file, each under its key.

    The file holds no code. `load_law` puts the numbers back into a module of the same shape.
    """
    target, numbers = _path(path), _numbers(law, "law")
    with replacing(target) as draft, draft.open("wb") as stream:
        np.savez(stream, **{_FORMAT_KEY: _FORMAT}, **numbers)  # type: ignore


def load_law(path: str | PathLike[str], like: _Law) -> _Law:
    """A copy of `like`, such as a new network of the same size, with the numbers in the file."""
    source, wanted = _path(path), _numbers(like, "like")
    with located(file=source):
        try:
            with source.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
                if _FORMAT_KEY not in archive:
                    raise ValueError
                if archive[_FORMAT_KEY] != _FORMAT:
                    raise InputError("was written by a later diffclear. Upgrade to read it.")
                for key in sorted(wanted.keys() ^ (archive.keys() - {_FORMAT_KEY})):
                    where = "the module but not the file" if key in wanted else "the file alone"
                    raise InputError(f"is in {where}. Pass a module like the one saved.", key)
                numbers = {key: archive[key] for key in wanted}
                if any(array.dtype.kind not in "iuf" for array in numbers.values()):
                    raise ValueError
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}. Check its name.") from None
        except InputError:
            raise
        except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            raise InputError("is damaged, or was not written by save_law. Save it again.") from None
        return _keys.replace(like, numbers)
