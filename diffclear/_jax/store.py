"""The folder in which traced and compiled programs wait for later processes.

It only saves time. An entry that cannot be read is made again, and one that cannot be written is
not kept.
"""

import functools
import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs

from .._software import versions
from .settings import is_plain

_MOST_BYTES = 2**30
_MOST_ENTRIES = 4000
"""Each write looks at every entry, so many small ones would slow it."""
_DIGEST_BYTES = 32


def folder() -> Path | None:
    """Return the folder, or None if the user wants nothing kept."""
    choice = os.environ.get("DIFFCLEAR_CACHE") or platformdirs.user_cache_dir("diffclear")
    return None if choice == "0" or is_plain() else Path(choice)


@functools.cache
def _software() -> bytes:
    return str(versions()).encode()


def entry(identity: bytes) -> Path | None:
    """Return the file for what has this `identity` under the software that is running."""
    name = hashlib.sha256(_software() + identity).hexdigest()
    place = folder()
    return None if place is None else place / f"{name}.program"


def _digest(path: Path, contents: bytes) -> bytes:
    """Return a checksum. It covers the name too, so an entry cannot pass for another."""
    return hashlib.sha256(path.name.encode() + contents).digest()


def read(path: Path) -> bytes | None:
    """Return an entry's contents, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    contents = stored[_DIGEST_BYTES:]
    if stored[:_DIGEST_BYTES] != _digest(path, contents):
        return None
    with suppress(OSError):
        path.touch()  # The entries that have been unused for longest go first.
    return contents


def write(path: Path, contents: bytes) -> None:
    # A draft that a kill leaves behind has an entry's ending, and so is evicted in time.
    draft = path.with_stem(uuid.uuid4().hex * 2)
    with suppress(OSError):
        # A program holds whatever data its function closed over.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.touch(mode=0o600)
        try:
            draft.write_bytes(_digest(path, contents) + contents)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _evict(path.parent)


def _evict(place: Path) -> None:
    """Delete the oldest entries beyond the limits. Other files in the folder are left alone."""
    entries = {path: path.stat() for path in place.glob("[0-9a-f]" * 64 + ".program")}
    total = 0
    newest_first = sorted(entries, key=lambda path: -entries[path].st_mtime)
    for rank, path in enumerate(newest_first):
        total += entries[path].st_size
        if total > _MOST_BYTES or rank >= _MOST_ENTRIES:
            path.unlink(missing_ok=True)
