"""Limits on the size of a recording, which each reader checks before it loads the samples."""

import math
from collections.abc import Iterable, Sequence

from ..._errors import InputError

MOST_BYTES = 10**9
MOST_SAMPLES = 50_000_000
MOST_COLUMNS = 4096
MOST_VALUES = 200_000_000
MOST_OBJECTS = 20_000_000
"""The limit on values in workbooks and JSON, whose parsers make a Python object of each."""

_CURE = "Export only the columns and the stretch of time that you need."


def check_bytes(size: int) -> None:
    """Refuse a file whose `size` in bytes, packed or unpacked, is past the limit."""
    if size > MOST_BYTES:
        raise InputError(f"holds {size:,} bytes, and the limit is {MOST_BYTES / 1e9:g} GB. {_CURE}")


def check_table(
    *, samples: int = 0, columns: int = 0, values: int = 0, most_values: int = MOST_VALUES
) -> None:
    """Refuse a table with too many samples in a column, columns, or values in all."""
    for count, most, what, cure in (
        (columns, MOST_COLUMNS, "columns", f"Save one sample to a row. {_CURE}"),
        (samples, MOST_SAMPLES, "rows of samples", _CURE),
        (values, most_values, "values", _CURE),
    ):
        if count > most:
            raise InputError(f"has {count:,} {what}, and the limit is {most:,}. {cure}")


def check_shapes(shapes: Iterable[Sequence[int]]) -> None:
    """Refuse arrays of these shapes, whose longest axes are time, if they are too large."""
    shapes = list(shapes)
    longest = max((max(shape, default=1) for shape in shapes), default=0)
    check_table(samples=longest, values=sum(map(math.prod, shapes)))


def check_lengths(lengths: Sequence[int]) -> None:
    """Refuse a table whose columns have these lengths, if it is too large."""
    check_table(samples=max(lengths, default=0), columns=len(lengths), values=sum(lengths))
