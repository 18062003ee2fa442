"""Opening a file as text."""

import io
from pathlib import Path
from typing import TextIO

from .._errors import InputError

# A few headings are too little text to tell more code pages apart: "µm" is also good Japanese.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def open_text(path: Path, encoding: str | None = None) -> TextIO:
    """Open a file in Unicode, in Windows-1252 or in the given `encoding`, with any line breaks."""
    import chardet

    try:
        # A pipe cannot be read twice.
        stream = path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.", file=path) from None
    opening = stream.read(200_000).rstrip(b"\0\x1a")  # As a power cut or DOS leaves at the end.
    stream.seek(0)
    encoding = encoding or chardet.detect(opening, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        stream.close()
        raise InputError("is not a text file. Save it as text, in UTF-8.", file=path)
    return io.TextIOWrapper(stream, encoding, errors="replace")


def read_text(path: Path) -> str:
    """Return the whole text of a file, whose encoding `open_text` finds."""
    with open_text(path) as stream:
        return stream.read()
