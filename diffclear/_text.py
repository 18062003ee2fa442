"""Users' names, made safe to show."""

import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` with escapes for control characters, and for bytes of a path that are not text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
