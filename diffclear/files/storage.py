"""Reading text in whatever encoding it came, and writing files atomically."""

import codecs
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._errors import InputError


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.", file=path) from None
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError("is not a text file. Save it as text, in UTF-8.", file=path)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot be made a folder: {error.strerror}. Choose another place."
        raise InputError(problem, file=folder) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then replaces `path` in one step: it is never seen half written."""
    make_folder(path.parent)
    draft = path.parent / f".{uuid.uuid4().hex[:8]}.{path.name}"
    try:
        yield draft
        with draft.open("r+b") as stream:
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        problem = f"cannot be written: {error.strerror}. Choose another place."
        raise InputError(problem, file=path) from None
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
