"""The options that say how a recording is read, and their checks."""

import codecs
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Literal

from .._errors import InputError, located
from .._fields import Flag, Number, Pair, Requirement, Spec, Text
from .._part import Part
from .units import is_unit


@dataclasses.dataclass(frozen=True)
class _ColumnNames(Spec):
    """A field that holds columns' names by sensor. With `or_one`, one name may serve them all.

    Or else `false` says that there is none.
    """

    or_one: bool = False

    def convert(self, value: object) -> object:
        if self.or_one and (isinstance(value, str) or value is False):
            return value
        if not isinstance(value, Mapping):
            table = 'sensors and their columns, as in { angle = "CH2" }'
            expected = f"text in quotes, or {table}" if self.or_one else table
            raise InputError(f"expected {expected}, not {value!r}.")
        for name, column in value.items():
            with located(name):
                Text().convert(column)
        return dict(value)


@dataclasses.dataclass(frozen=True)
class _RowFilter(Spec):
    """A field that holds, by column, the values which a row must have in order to be read."""

    def convert(self, value: object) -> object:
        if not isinstance(value, Mapping):
            raise InputError(f"expected columns and values, as in {{ test = 3 }}, not {value!r}.")
        return dict(value)


@dataclasses.dataclass(frozen=True)
class _RunLabel(Spec):
    """A field that picks one of several runs in a file, by its label or its number from 1."""

    def convert(self, value: object) -> object:
        is_label = isinstance(value, str) and any(map(str.isalnum, value))
        is_number = type(value) is int and value > 0  # A bool is no number here.
        if is_label or is_number:
            return value
        raise InputError(f'expected a label such as "Run 2", or a number from 1, not {value!r}.')


@dataclasses.dataclass(frozen=True)
class _Flags(Spec):
    """A field that holds true or false: one for every sensor and input, or one for each by name."""

    def convert(self, value: object) -> object:
        if isinstance(value, Mapping):
            return {name: Flag().convert(flag) for name, flag in value.items()}
        return Flag().convert(value)


@dataclasses.dataclass(frozen=True)
class _Encoding(Spec):
    """A field that holds the name of a text encoding."""

    def convert(self, value: object) -> object:
        name = str(Text().convert(value))
        try:
            "t".encode(name)
        except LookupError:
            cure = 'Write it like "cp1251", "shift_jis" or "gbk".'
            raise InputError(f"{name!r} is not a known encoding. {cure}") from None
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


class ReadOptions(Part):
    """The options for reading a file, which `read_recording` describes.

    They are keys of `[fit]`, and each of its recordings may override them.
    """

    time_column: str | Mapping[str, str] | Literal[False] | None = _ColumnNames(or_one=True).field(
        None
    )
    time_unit: str | None = Text().field(None)
    time_offset: float | None = Number("s").field(None)
    sample_rate: float | None = Number("Hz", above=0).field(None)
    time_range: tuple[float, float] | None = Pair("s").field(None)
    where: Mapping[str, object] | None = _RowFilter().field(None)
    start: float | None = Number("s").field(None)
    bandwidth: float | None = Number("Hz", above=0).field(None)
    sheet: str | None = Text().field(None)
    run: str | int | None = _RunLabel().field(None)
    columns: Mapping[str, str] | None = _ColumnNames().field(None)
    tachometer: str | None = Text().field(None)
    decimal: str | None = Text((".", ",")).field(None)
    encoding: str | None = _Encoding().field(None)
    day_first: bool | None = Flag().field(None)
    unwrap: bool | Mapping[str, bool] | None = _Flags().field(None)

    def requirements(self) -> Iterator[Requirement]:
        ordered = self.time_range is None or self.time_range[0] < self.time_range[1]
        yield Requirement("time_range", ordered, "must be [first, last], with the earlier first.")
        is_timed = self.time_column is not False or self.sample_rate is not None
        yield Requirement("time_column", is_timed, "is false, so give sample_rate.")
        known = self.time_unit is None or is_unit(self.time_unit, "s")
        yield Requirement("time_unit", known, 'must be a unit of time, such as "ms" or "frame".')
