"""Which software is running. It keys the stored traces, and a cluster's workers must share it."""

import functools
import hashlib
from importlib import metadata
from pathlib import Path


@functools.cache
def _source_digest() -> str:
    """Hash the package's source, which can change while its version does not."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        digest.update((package / name).read_text("utf-8").encode())
    return digest.hexdigest()[:16]


def versions() -> dict[str, str]:
    """Return the version of each package that shapes a result, with a digest of our source."""
    installed = {
        name: metadata.version(name)
        for name in ("diffclear", "jax", "jaxlib", "diffrax", "equinox")
    }
    return installed | {"diffclear": f"{installed['diffclear']} (source {_source_digest()})"}
