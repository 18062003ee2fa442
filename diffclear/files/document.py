"""Searching and editing a config's TOML document by dotted key, while keeping its comments."""

import re
from collections.abc import Iterator, MutableMapping

import tomlkit
from tomlkit.exceptions import TOMLKitError

from .._errors import InputError, join_key, located
from .._fields import COMPONENTS
from .syntax import TOO_DEEP, check_depth, refuse_decimal_commas

_FITTED = "fit.parameters."
_SWEPT = "sweep.parameters."
_UNCERTAIN = "fit.uncertain."
RANGE = ("from", "to", "count", "spacing")
"""The keys of a swept parameter's range."""
_OF_A_PART = re.compile(
    r"([\w.]*\b(?:bodies|joints|contacts|forces|sensors|laws)\.(?:[^.=]|=(?!\s*\{))+\.[\w.]+\s*)"
    r"(=)(.*)"
)
"""Matches a setting below a part, whose name may itself hold an equals sign."""


def parse_setting(setting: str) -> tuple[str, object]:
    """Split a command line's `KEY=VALUE` into the key and its value.

    A value that is not valid TOML, such as `0.2 mm`, is returned as text.
    """
    match = _OF_A_PART.fullmatch(setting)
    key, equals, text = map(str.strip, match.groups() if match else setting.partition("="))
    if not (key and equals and text):
        problem = f'expected KEY=VALUE, such as "joints.elbow.clearance=0.2 mm", not {setting!r}.'
        raise InputError(problem, "--set")
    try:
        value = tomlkit.parse(f"value = {text}").unwrap()["value"]
    except RecursionError:
        raise InputError(TOO_DEEP, key) from None
    except TOMLKitError:
        return key, text
    with located(key):
        refuse_decimal_commas(text)
    return key, value


def set_value(document: tomlkit.TOMLDocument, key: str, value: object) -> None:
    """Set a dotted key in place, and make the tables above it if they are missing.

    Under `fit.parameters`, `sweep.parameters` and `fit.uncertain`, the rest of the key names one
    entry, dots and all. A key that ends in an index or a component sets that element of a list.
    """
    with located(key[:80]):
        check_depth(value, levels_above=key.count(".") + 1)
    if key.startswith((_FITTED, _SWEPT)):
        path, value = _parameter_entry(document, key, value)
    elif key.startswith(_UNCERTAIN):
        path = ["fit", "uncertain", key.removeprefix(_UNCERTAIN).strip("\"'")]
    else:
        path = key.split(".")
    node: object = document
    for depth, name in enumerate(path):
        last = depth == len(path) - 1
        if isinstance(node, list) and last:
            _set_component(node, name, value, key)
        elif not isinstance(node, MutableMapping):
            problem = f"cannot be set, since {'.'.join(path[:depth])} holds one value. Set that."
            if isinstance(node, str) and node in document.get("laws", {}):
                problem = f"that law is shared. Set laws.{node}.{name} instead."
            raise InputError(problem, key)
        elif last:
            node[name] = _inline(value)
        else:
            if name not in node:
                node[name] = tomlkit.table() if depth == 0 else tomlkit.inline_table()
            node = node[name]


def _parameter_entry(
    document: tomlkit.TOMLDocument, key: str, value: object
) -> tuple[list[str], object]:
    """Return the path of a fitted or swept parameter, and its whole entry once `key` is set.

    The key may end in one option of the entry, such as `bounds`, and the others are then kept.
    """
    table, _, rest = key.split(".", 2)
    name, _, option = rest.rpartition(".")
    options = ("bounds", "per_recording") if table == "fit" else RANGE
    if option not in options:
        return [table, "parameters", rest.strip("\"'")], value
    name = name.strip("\"'")
    entry = document.unwrap().get(table, {}).get("parameters", {}).get(name, {})
    if not isinstance(entry, dict):
        entry = {"bounds": entry} if table == "fit" else {}
    return [table, "parameters", name], entry | {option: value}


def remove_value(document: tomlkit.TOMLDocument, key: str) -> None:
    """Remove a dotted key from the model, and any fitted parameters at or below it."""
    *path, last = key.split(".")
    node: object = document
    for name in path:
        node = node.get(name) if isinstance(node, MutableMapping) else None
    fitted: MutableMapping[str, object] = document.get("fit", {}).get("parameters", {})
    names = [name for name in fitted if f"{name}.".startswith(f"{key}.")]
    if isinstance(node, MutableMapping) and last in node:
        del node[last]
    elif not names:
        raise InputError("is not in the config, so it cannot be removed.", key)
    for name in names:
        del fitted[name]


def texts_within(node: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text in plain tables and lists, with its dotted key. Items are numbered."""
    if isinstance(node, str):
        yield key, node
    elif isinstance(node, dict | list):
        for name, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from texts_within(item, join_key(key, str(name)))


def _inline(value: object) -> object:
    """Convert the dicts within `value` to inline tables, which may stand anywhere in a document."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({name: _inline(item) for name, item in value.items()})
    return table


def _set_component(vector: list[object], name: str, value: object, key: str) -> None:
    """Set one element by its index or its component's name, which may lengthen the vector."""
    if name.isdecimal() and int(name) < len(vector):
        vector[int(name)] = value
    elif name in COMPONENTS:
        index = COMPONENTS.index(name)
        length = 6 if index > 2 else index + 1  # Beyond x, y and z, all six must be there.
        vector.extend([0.0] * (length - len(vector)))
        vector[index] = value
    else:
        raise InputError("no such component. Use .x, .y or .z, or an index from 0.", key)
