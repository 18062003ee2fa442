"""Reading JSON and JSON Lines: a list of records, or a list for each column, at any depth."""

import json
import re
from typing import TextIO

from ..._errors import InputError
from .arrays import from_nested
from .cells import is_word
from .limits import MOST_OBJECTS, check_table
from .table import DataTable

_BETWEEN = re.compile(r"(?:[\s,\0]|//.*|```.*)*+")
OPENING = re.compile(_BETWEEN.pattern + r'(?:\{\s*["}]|\[\s*(?:[\[{]|"[^"]*"\s*,|[-\d.eE]+\s*,))')


def read_json(stream: TextIO) -> DataTable | None:
    """Read one or many JSON documents, or return None if JSON only precedes delimited text."""
    stream.seek(0)
    text = stream.read()
    check_table(0, 0, text.count(",") + text.count("}\n"), MOST_OBJECTS)
    decoder = json.JSONDecoder(object_hook=_unpacked)
    documents, notes, position = [], [], 0
    while (gap := _BETWEEN.match(text, position)) and (position := gap.end()) < len(text):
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
            notes.append(f"The last line, {error.lineno}, was cut off, and was not read.")
            break
        documents.append(document)
    return from_nested(_with_header(documents[0] if len(documents) == 1 else documents), notes)


def _unpacked(fields: dict[str, object]) -> object:
    """Turn an object in one of pandas' layouts into plain lists, and leave any other as it is."""
    names = fields.get("columns")
    for key in ("data", "rows", "values") if isinstance(names, list) else ():
        if isinstance(rows := fields.get(key), list) and isinstance(names, list):
            table = _with_header([[*map(str, names)], *rows])
            others = {name: value for name, value in fields.items() if name not in ("columns", key)}
            return others | table if isinstance(table, dict) else fields
    return [*fields.values()] if "0" in fields and all(map(str.isdecimal, fields)) else fields


def _with_header(rows: object) -> object:
    """Turn lists into named columns if the first holds their names."""
    if not isinstance(rows, list) or len(rows) < 2:
        return rows
    first, *others = rows
    is_header = isinstance(first, list) and all(map(is_word, first))
    if is_header and all(isinstance(row, list) and len(row) == len(first) for row in others):
        return dict(zip(first, map(list, zip(*others, strict=True)), strict=True))
    return rows
