"""Traced programs on disk. JAX's own cache saves compiling, but tracing takes just as long."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path

import jax
import jax.extend.backend
from jaxtyping import PyTree

from .._errors import InputError
from .._software import versions
from ..files.storage import ANYTHING, replacing
from ..simulation.devices import find_device

_MOST_TRACES = 200


def _platform() -> str:
    """Name the default device's backend, such as "cuda" or "rocm". A device says only "gpu"."""
    client = find_device(None).client
    return next(name for name, other in jax.extend.backend.backends().items() if other is client)


def kept_call(
    folder: Path, function: Callable[..., PyTree], arguments: tuple[PyTree, ...]
) -> PyTree:
    """Apply `function` through its trace in `folder`, which is made if it is absent or damaged."""
    leaves, structure = jax.tree.flatten(arguments)
    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
    platform = _platform()
    # The pickle is only hashed: unlike a repr, it leaves out nothing of the structure.
    identity = pickle.dumps(
        (str(versions()), function.__module__, function.__name__, platform, str(shapes), structure)
    )
    key = hashlib.sha256(identity).digest()
    path = folder / f"{key.hex()}.trace"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(key + stored[32:]).digest() == stored[:32]:
            path.touch()
            return jax.export.deserialize(bytearray(stored[32:])).call(*leaves)
    flat = jax.jit(lambda *leaves: function(*structure.unflatten(leaves)))
    stored = jax.export.export(flat, platforms=[platform])(*shapes).serialize()
    with contextlib.suppress(InputError, OSError):
        with replacing(path, ANYTHING) as draft:
            draft.write_bytes(hashlib.sha256(key + stored).digest() + stored)
        newest_first = sorted(folder.glob("*.trace"), key=lambda file: -file.stat().st_mtime)
        for old in newest_first[_MOST_TRACES:]:
            old.unlink()
    return jax.export.deserialize(stored).call(*leaves)
