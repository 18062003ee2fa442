"""The recordings that a config names, and how each is to be read."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import InputError, located, suggest
from .._fields import Text
from ..identification.recording import Recording
from ..mechanism.mechanism import Mechanism
from .parts import build
from .recordings import recording_of
from .rows import Reading

READING_KEYS = ("where", *Reading.specs())


class Source(NamedTuple):
    """A file or a data frame, with the keys that it has beside those of `[fit]`."""

    data: Any
    own: Mapping[str, Any]

    def read(self, fit: Mapping[str, Any], mechanism: Mechanism, inputs_only: bool) -> Recording:
        options, where = reading({**fit, **self.own})
        return recording_of(self.data, mechanism, options, where, inputs_only=inputs_only)


def reading(table: Mapping[str, Any]) -> tuple[Reading, Mapping[str, Any]]:
    with located("fit"):
        where = table.get("where", {})
        if not isinstance(where, dict):
            raise InputError(
                f"expected columns and values, as in {{ test = 3 }}, not {where!r}.", "where"
            )
        return build(Reading, {key: table[key] for key in Reading.specs() if key in table}), where


def given_sources(data: Any) -> list[Source]:
    items = data if isinstance(data, list | tuple) else [data]
    return [Source(Path(item) if isinstance(item, str | PathLike) else item, {}) for item in items]


def named_sources(named: Any, folder: Path) -> list[Source]:
    """Each entry is a file's name, or a table. The `data` of one without a `file` is None."""
    sources = []
    for entry in named if isinstance(named, list) else [named]:
        own = dict(entry) if isinstance(entry, dict) else {"file": entry}
        for key in own.keys() - {"file", *READING_KEYS}:
            raise InputError(f"unknown key. {suggest(key, ['file', *READING_KEYS])}", key)
        name = Text().convert(own.pop("file")) if "file" in own else None
        sources.append(Source(name and folder / name.replace("\\", "/"), own))
    return sources
