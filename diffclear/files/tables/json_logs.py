"""JSON, and JSON Lines: a list of records, or a list for each column, at any depth."""

import json
import re
from collections.abc import Mapping
from typing import TextIO

from ..._errors import InputError
from .arrays import from_nested
from .cells import is_value
from .limits import MOST_OBJECTS, check_table
from .table import DataTable

_BETWEEN = re.compile(r"(?:[\s,\0]|//.*|```.*)*+")
OPENING = re.compile(_BETWEEN.pattern + r'(?:\{\s*["}]|\[\s*(?:[\[{]|"[^"]*"\s*,|[-\d.eE]+\s*,))')


def read_json(stream: TextIO) -> DataTable | None:
    """The table, unless the JSON is only a preamble to delimited text."""
    stream.seek(0)
    blocks = iter(lambda: stream.read(2**20) + stream.readline(4096), "")
    check_table(0, 0, sum(own.count(",") + own.count("}\n") for own in blocks), MOST_OBJECTS)
    stream.seek(0)
    text = stream.read()
    decoder, documents, notes, position = json.JSONDecoder(object_hook=_unpacked), [], [], 0
    while (position := _BETWEEN.match(text, position).end()) < len(text):  # type: ignore
        if len(documents) == 1 and text[position] not in "{[":
            return None
        try:
            document, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            rest = text[position:].rstrip()
            is_whole = rest.endswith(("}", "]")) and error.pos < position + len(rest)
            if not documents or is_whole or "\n" in rest:
                problem = f"is not valid JSON ({error.msg}). Correct it, or save it again."
                raise InputError(problem, f"line {error.lineno}") from None
            line = text.count("\n", 0, position) + 1
            notes.append(f"The last line, {line}, was cut off, and was not read.")
            break
        documents.append(document)
    return from_nested(_with_header(documents[0] if len(documents) == 1 else documents), notes)


def _unpacked(fields: dict[str, object]) -> object:
    """An object in one of pandas' layouts as plain lists, and any other as it is."""
    names = fields.get("columns")
    for key in ("data", "rows", "values") if isinstance(names, list) else ():
        if isinstance(rows := fields.get(key), list) and isinstance(names, list):
            table = _with_header([[*map(str, names)], *rows])
            others = {name: own for name, own in fields.items() if name not in ("columns", key)}
            return others | table if isinstance(table, dict) else fields
    if "0" in fields and all(map(str.isdecimal, fields)):
        return list(fields.values())
    return fields


def _with_header(rows: object) -> object:
    """Rows of which the first names the columns, by column. Records lose a first of settings."""
    if not isinstance(rows, list) or len(rows) < 2:
        return rows
    first, *others = rows
    if isinstance(first, Mapping) and isinstance(units := first.get("units"), Mapping):
        return {"units": units, "": others if first.keys() - others[0] else rows}
    is_header = isinstance(first, list) and all(
        isinstance(c, str) and not is_value(c) for c in first
    )
    if is_header and all(isinstance(row, list) and len(row) == len(first) for row in others):
        return dict(zip(first, map(list, zip(*others, strict=True)), strict=True))
    return rows
