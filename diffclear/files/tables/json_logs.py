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
"""What may stand between documents: spaces, commas, comments and Markdown's fences."""
OPENING = re.compile(_BETWEEN.pattern + r'(?:\{\s*["}]|\[\s*(?:[\[{]|"[^"]*"\s*,|[-\d.eE]+\s*,))')


def read_json(stream: TextIO) -> DataTable | None:
    """Read one or many JSON documents, or return None if JSON only precedes delimited text."""
    stream.seek(0)
    text = stream.read()
    check_table(values=text.count(",") + text.count("}\n"), most_values=MOST_OBJECTS)
    decoder = json.JSONDecoder(object_hook=_unpacked)
    documents = []
    notes = []
    position = _next_document(text, 0)
    while position < len(text):
        if len(documents) == 1 and text[position] not in "{[":
            return None
        try:
            document, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if not (documents and _is_cut_off(text[position:], error.pos - position)):
                problem = f"is not valid JSON ({error.msg}). Correct it, or save it again."
                raise InputError(problem, f"line {error.lineno}") from None
            notes.append(f"The last line, {error.lineno}, was cut off, and was not read.")
            break
        documents.append(document)
        position = _next_document(text, end)
    contents = documents[0] if len(documents) == 1 else documents
    return from_nested(_with_header(contents), notes)


def _next_document(text: str, position: int) -> int:
    gap = _BETWEEN.match(text, position)
    return gap.end() if gap else position


def _is_cut_off(rest: str, fault: int) -> bool:
    """Tell whether the `rest` of a file, which fails to parse at `fault`, is an unfinished line."""
    rest = rest.rstrip()
    is_whole = rest.endswith(("}", "]")) and fault < len(rest)
    return not is_whole and "\n" not in rest


def _unpacked(fields: dict[str, object]) -> object:
    """Turn an object in one of pandas' layouts into plain lists, and leave any other as it is."""
    names = fields.get("columns")
    if isinstance(names, list):
        for key in ("data", "rows", "values"):
            rows = fields.get(key)
            if not isinstance(rows, list):
                continue
            table = _with_header([[str(name) for name in names], *rows])
            others = {name: value for name, value in fields.items() if name not in ("columns", key)}
            return others | table if isinstance(table, dict) else fields
    is_keyed_by_row = "0" in fields and all(key.isdecimal() for key in fields)
    return list(fields.values()) if is_keyed_by_row else fields


def _with_header(rows: object) -> object:
    """Turn lists into named columns if the first holds their names."""
    if not isinstance(rows, list) or len(rows) < 2:
        return rows
    first, *others = rows
    is_header = isinstance(first, list) and all(map(is_word, first))
    if is_header and all(isinstance(row, list) and len(row) == len(first) for row in others):
        return {name: [row[index] for row in others] for index, name in enumerate(first)}
    return rows
