"""Writing files atomically, and only over their kind."""

import errno
import itertools
import os
import shutil
import stat
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from .._errors import InputError
from .._text import printable

_LOCK = ".diffclear.lock"
_MOST_LINKS = 40


class Kind(NamedTuple):
    """A kind of file: its `name`, such as "a report", and a `test` of a file's contents."""

    name: str
    test: Callable[[Path], bool]

    def is_at(self, path: Path) -> bool:
        """Tell whether a file of this kind lies at `path`. One that cannot be read is of none."""
        try:
            return not is_stream(path) and followed(path).is_file() and self.test(followed(path))
        except (OSError, ValueError, zipfile.BadZipFile):
            return False

    def unless(self, force: bool) -> "Kind":
        """Return what may be replaced: this kind, or anything if the user forces it."""
        return ANYTHING if force else self


ANYTHING = Kind("a file", lambda _: True)


def followed(path: Path) -> Path:
    """Return the absolute path with its symbolic links followed, whether or not it exists."""
    return Path(os.path.realpath(path))


def relative_path(path: Path, folder: Path) -> str:
    """Spell an absolute `path` as a file in `folder` would name it, with forward slashes.

    Symbolic links are followed in `folder`, but not in `path`.
    """
    with suppress(ValueError):  # On another Windows drive, it must stay absolute.
        path = Path(os.path.relpath(path, followed(folder)))
    return printable(path.as_posix())


def descriptor(path: Path) -> int | None:
    """Return the file descriptor that `path` stands for, as `/dev/stdout` does for 1, or None."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and followed(path.parent) == followed(Path("/dev/fd")):
            return int(path.name)
        try:
            path = path.parent / path.readlink()
        except OSError:
            break
    return None


def status_of(path: Path) -> os.stat_result:
    """Stat the file that writing to `path` would reach, even by way of `absent/..`."""
    try:
        return path.stat()
    except FileNotFoundError:
        return followed(path).stat()


def is_stream(path: Path) -> bool:
    """Tell whether `path` is a pipe, a device or an open file, which cannot be replaced."""
    try:
        mode = status_of(path).st_mode
    except OSError:
        return False
    return descriptor(path) is not None or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cure = "Make room there, or choose another place." if is_full else "Choose another place."
        raise InputError(f"cannot be written: {reason}. {cure}", file=path) from None


def make_folder(folder: Path) -> None:
    """Make a folder and its parents if they are missing, or raise `InputError`."""
    try:
        followed(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot be made a folder: {error.strerror}. Choose another place."
        raise InputError(problem, file=folder) from None


def _require_replaceable(path: Path, kind: Kind) -> None:
    """Raise `InputError` if `path` is a file that holds anything but this `kind`."""
    with writing_to(path):
        is_taken = not is_stream(path) and followed(path).is_file() and status_of(path).st_size > 0
    if is_taken and not kind.is_at(path):
        raise InputError(
            f"exists, and is not {kind.name} that diffclear wrote. Choose another name, or replace "
            "it with --force (in Python, force=True).",
            file=path,
        )


def check_writable(path: Path, kind: Kind) -> None:
    """Raise `InputError` unless a `kind` of file can be written at `path`. No trace is left."""
    with writing_to(path):
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(status_of(path).st_mode):
                raise InputError("is a folder. Name a file.", file=path)
            if not any(os.access(name, os.W_OK) for name in (path, followed(path))):
                raise InputError("is read-only. Make it writable, or name another.", file=path)
        if is_stream(path):
            return
        _require_replaceable(path, kind)
        # Only a trial shows a full disk, a quota, or a name that the file system refuses.
        target = followed(path)
        existing = next(folder for folder in target.parents if folder.exists())
        with tempfile.TemporaryDirectory(prefix=".diffclear-", dir=existing) as folder:
            trial = folder / target.relative_to(existing)
            trial.parent.mkdir(parents=True, exist_ok=True)
            trial.write_bytes(bytes(4096))
            _sync(trial)


def _sync(path: Path) -> None:
    """Flush a file to the disk."""
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file with the permissions of `path`, and remove it afterwards.

    It lies beside the target, so that a rename can publish it, unless `path` is a stream.
    """
    target = followed(path)
    folder = Path(tempfile.gettempdir()) if is_stream(path) else target.parent
    make_folder(folder)
    draft = folder / f".diffclear-{uuid.uuid4().hex[:12]}{path.suffix[:8]}"
    try:
        with writing_to(path):
            draft.touch(0o600 if is_stream(path) else 0o666, exist_ok=False)
            if target.is_file():
                with suppress(OSError):  # Not every file system has permissions.
                    shutil.copymode(target, draft)
                    if os.name == "posix":
                        # The group comes first, since only root may change the owner.
                        os.chown(draft, -1, target.stat().st_gid)
                        os.chown(draft, target.stat().st_uid, -1)
            yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


def _publish(draft: Path, path: Path) -> None:
    """Rename a finished draft to `path`, or copy its bytes there if `path` is a stream."""
    with writing_to(path):
        if not is_stream(path):
            draft.replace(followed(path))
            return
        number = descriptor(path)
        stream = path.open("wb") if number is None else os.fdopen(os.dup(number), "wb")
        with stream, draft.open("rb") as source:
            shutil.copyfileobj(source, stream)


def _set_aside(paths: Iterable[Path]) -> None:
    """Rename files that belong together, as `result.json` to `result.1.json`, by one free number.

    They stay in their folders, so the relative paths in them still hold.
    """
    files = [followed(path) for path in paths if ANYTHING.is_at(path)]
    for number in itertools.count(1):
        names = [file.with_name(f"{file.stem}.{number}{file.suffix}") for file in files]
        if not any(map(os.path.lexists, names)):
            for file, name in zip(files, names, strict=True):
                with writing_to(file):
                    file.rename(name)
            return


@contextmanager
def replacing(path: Path, kind: Kind, keep: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a draft to write, which then replaces `path` in one step if that is of its `kind`.

    The file is never seen half written, and is left as it was if the block raises. A symbolic link
    is followed, and a pipe or a device is given the finished draft's bytes. The files to `keep` are
    given numbered names once the draft is on the disk, just before it takes its place.
    """
    _require_replaceable(path, kind)
    with _draft(path) as draft:
        yield draft
        _sync(draft)
        _set_aside(keep)
        _publish(draft, path)


def write_text(path: Path, text: str, kind: Kind, keep: Iterable[Path] = ()) -> None:
    """Replace `path` with `text` in UTF-8, as `replacing` does."""
    with replacing(path, kind, keep) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


@contextmanager
def exclusive(folder: Path, *, temporary: bool = False) -> Iterator[None]:
    """Keep other runs of diffclear out of `folder`, which is made if need be.

    If it is empty at the end it is removed, provided that it is new or `temporary`.
    """
    with writing_to(folder):
        is_ours = temporary or not folder.exists()
    make_folder(folder)
    lock = filelock.FileLock(folder / _LOCK)
    with writing_to(folder):
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            problem = "is in use by another run of diffclear. Wait for it, or name another output."
            raise InputError(problem, file=folder) from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / _LOCK).unlink(missing_ok=True)
            if is_ours:
                folder.rmdir()
