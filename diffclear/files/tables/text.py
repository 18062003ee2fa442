"""Finding the separator, the header and the decimal mark of delimited text, and reading it.

All three are judged from the opening lines. `delimited_stream.py` then parses the whole file.
"""

import csv
import itertools
import re
from collections.abc import Collection, Sequence
from typing import TextIO

from ..._errors import InputError
from .cells import Notation, count_values, is_remark, is_value, is_word, proven_marks
from .delimited_stream import (
    ANY_SPACES,
    LONGEST_LINE,
    UNCLOSED_QUOTE,
    SampleStream,
    read_blocks,
    rest_of_line,
)
from .header import HEAD_ROWS, Header, find_header, width
from .limits import check_table
from .samples import assemble_table
from .scopes import scope_header, timed_by_settings
from .table import DataTable

# In order of preference. A comma may also be a decimal mark, and a space may stand in any text.
_SEPARATORS = ("\t", ";", "|", ",", " ")


def read_delimited(
    stream: TextIO, line_count: int, wanted: Collection[str], decimal: str | None
) -> DataTable:
    """Read a table of `line_count` lines. The `wanted` columns help to find its header."""
    lines = _opening_lines(stream)
    separator = _separator(lines)
    starts, rows = _split(lines, separator)
    # Too wide a table is refused before each of its cells is examined for a header.
    last_rows = [row for row in rows if any(row)][-2:]
    check_table(columns=min(map(width, last_rows), default=0))

    header = scope_header(rows) or find_header(rows, wanted)
    start = starts[header.first]
    sample_lines = lines[start - 1 :]
    samples = [row for row in rows[header.first :] if count_values(row) and not is_remark(row)]
    notes = []
    if _has_row_names(header, samples, sample_lines[0]):
        notes.append("The first column has no heading, and was taken for R's names of the rows.")
        header = header._replace(
            headings=["", *header.headings],
            units=["", *header.units],
            captions=["", *header.captions],
        )
    # The last column may lack a heading, if the header ends in a separator.
    widest = max(map(width, [header.headings, *samples]))
    header = header._replace(headings=header.headings[:widest])

    count = len(header.headings)
    length = line_count - start + 1
    check_table(samples=length, columns=count, values=length * count)
    notation = Notation(decimal, stated=True) if decimal else _notation(samples, separator)
    if separator == " " and not _is_singly_spaced(sample_lines[:20], count):
        separator = ANY_SPACES

    text = SampleStream(stream, start, separator, count, notes)
    table = assemble_table(header, read_blocks(text, header, notation), notation, notes)
    return timed_by_settings(table, rows)


def _opening_lines(stream: TextIO) -> list[str]:
    """Read the lines in which the header is sought. There are fewer of them if they are long."""
    stream.seek(0)
    text = stream.read(LONGEST_LINE) + rest_of_line(stream)
    lines = text.replace("\0", "").split("\n")
    return [f"{line}\n" for line in lines[:HEAD_ROWS]]


def _separator(lines: Sequence[str]) -> str:
    """Choose the first separator that splits about as many lines into values as any other does."""
    scores = {mark: sum(_score(line, mark) for line in lines[-200:]) for mark in _SEPARATORS}
    best = max(scores.values())
    if best > 0:
        return next(mark for mark, score in scores.items() if score >= 0.8 * best)
    # There is one column, or one of numbers among others of words.
    for line in (lines[0], lines[len(lines) // 2]):
        for mark in _SEPARATORS:
            if mark != " " and mark in line:
                return mark
    return "\t"


def _score(line: str, separator: str) -> int:
    """Give 2 to a line that splits into several values, 1 if words are among them, and else 0."""
    line = line[:2000].strip(" \n")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    if count_values(cells) < 2:
        return 0
    return 1 if any(map(is_word, cells)) else 2


def _split(lines: Sequence[str], separator: str) -> tuple[list[int], list[list[str]]]:
    """Split the opening lines into rows. Returns the line on which each begins, and its cells."""
    tidied = [_tidied(line, separator) for line in lines]
    reader = csv.reader(tidied, delimiter=separator, skipinitialspace=True)
    starts = [1]
    rows = []
    try:
        for row in reader:
            starts.append(reader.line_num + 1)
            rows.append(_regrouped(row) if separator == " " else row)
    except csv.Error:
        raise InputError(UNCLOSED_QUOTE, f"line {starts[-1]}") from None
    return starts, rows


def _tidied(line: str, separator: str) -> str:
    if is_remark(line) and line.count('"') % 2:
        line = line.replace('"', "")  # A stray quote would swallow the lines below.
    if separator == " ":
        line = line.replace("\t", " ").strip(" \n") + "\n"
    return line


def _regrouped(words: list[str]) -> list[str]:
    """Rejoin each unit to its name in a header split at spaces, and drop its comment mark."""
    is_row_of_units = all(word[:1] in "([" for word in words)
    if is_row_of_units or any(map(is_value, words)):
        return words
    if words[0] in "#%":
        words = words[1:]
    headings = words[:1] or [""]
    for before, word in itertools.pairwise(words):
        if word.startswith(("(", "[")) and not before.endswith((")", "]")):
            headings[-1] += f" {word}"
        else:
            headings.append(word)
    return headings


def _is_singly_spaced(lines: Sequence[str], count: int) -> bool:
    """Tell whether each space parts two of the `count` columns, so that cells may be empty."""
    spaces = {line.count(" ") for line in lines if line.strip()}
    return spaces == {count - 1}


def _has_row_names(header: Header, samples: Sequence[Sequence[str]], line: str) -> bool:
    """Tell whether each row begins with a name that has no heading, as R's `write.table` writes."""
    whole = samples[:-1] or samples  # The last may be cut off.
    if {len(row) for row in whole} != {len(header.headings) + 1}:
        return False
    if not any(row[-1] for row in samples):
        return False  # The rows only end in a separator.
    is_quoted = line.startswith('"') and line.count('"') < 2 * len(samples[0])
    is_counted = all(row[0] == str(number) for number, row in enumerate(samples, 1))
    return is_quoted or (is_counted and "." in "".join(row[1] for row in samples))


def _notation(samples: Sequence[Sequence[str]], separator: str) -> Notation:
    """Return the decimal mark that the opening `samples` prove, or that their separator implies."""
    columns = [
        [cell.strip() for cell in cells] for cells in itertools.zip_longest(*samples, fillvalue="")
    ]
    proven = set().union(*map(proven_marks, columns))
    if "." in proven:  # If both are, the columns that have commas are parsed later, each alone.
        return Notation(".")
    if "," in proven:
        return Notation(",")
    # Semicolons go with decimal commas.
    if separator == ";" or (separator != "," and any(map(_may_count_thousands, columns))):
        return Notation("")
    return Notation(".")


def _may_count_thousands(cells: Sequence[str]) -> bool:
    """Tell whether a column's points may group thousands, as when it runs from 980 to 1.010."""
    text = f" {' '.join(cells)} "
    return "." in text and re.search(r" -?\d{3} ", text) is not None
