"""The reader of a config's `[compare]` table, which lists variants of its model."""

import copy
import re
from collections.abc import Iterator

from .._errors import InputError, located, refuse_unknown
from .._fields import Text
from .config import Config
from .document import remove_value, set_value

_CHANGES = ("remove", "set", "parameters")


def candidates(config: Config) -> dict[str, Config]:
    """Return a copy of `config` for each `[compare.NAME]` table, with that table's changes made."""
    table = config.document.unwrap().get("compare")
    with located("compare", file=config.path):
        if not isinstance(table, dict) or len(table) < 2:
            raise InputError(
                "needs two or more candidates. Give each a [compare.NAME] table, which may be "
                "empty, or have remove, set and parameters."
            )
        return {name: _changed(config, name, changes) for name, changes in table.items()}


def _changed(config: Config, name: str, changes: object) -> Config:
    """Return a copy of `config` with a candidate's `remove`, `set` and `parameters` applied."""
    variant = copy.deepcopy(config)
    for table in ("compare", "sweep"):
        variant.document.pop(table, None)
    with located(name):
        if not re.fullmatch(r"\w[\w +-]*", name):
            raise InputError("also names a folder, so use only letters, digits, spaces, + and -.")
        if len(name.encode()) > 255:
            raise InputError("is too long to name a folder. Shorten it.")
        if not isinstance(changes, dict):
            raise InputError(f"expected a table, begun by [compare.NAME], not {changes!r}.")
        refuse_unknown(changes, _CHANGES)
        removed = changes.get("remove", [])
        with located("remove"):
            for key in removed if isinstance(removed, list) else [removed]:
                remove_value(variant.document, Text().convert(key))
        with located("set"):
            for key, value in _by_key(changes.get("set", {})):
                set_value(variant.document, key, value)
                # A value that is set is fixed, unless `parameters` frees it.
                variant.document.get("fit", {}).get("parameters", {}).pop(key, None)
        with located("parameters"):
            for key, bounds in _by_key(changes.get("parameters", {})):
                set_value(variant.document, f"fit.parameters.{key}", bounds)
    return variant


def _by_key(table: object) -> Iterator[tuple[str, object]]:
    """Yield the entries of a table, whose dotted keys must each be one quoted name."""
    if not isinstance(table, dict):
        raise InputError('expected a table, such as { "joints.pin.damping" = ... }.')
    for key, value in table.items():
        if "." not in key and isinstance(value, dict):
            raise InputError('needs its whole dotted key in "quotes".', key)
        yield key, value
