"""What the text of a cell can be: a number, a moment or a gap."""

import re
from collections.abc import Sequence
from typing import Any

NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")
CLOCK = r"(?:\d+:)?\d{1,2}:\d\d(?:[.,]\d+)?"
MOMENT = re.compile(rf"(?:\d{{1,4}}[-./]\w{{1,3}}[-./]\d{{2,4}},?[T ]+)?{CLOCK}\s?[-+:\w]{{0,6}}")
MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--"})


def is_value(cell: Any) -> bool:
    """Whether it holds a number or a moment."""
    if not isinstance(cell, str):
        return cell is not None and cell == cell
    text = cell.strip()
    return bool(NUMBER.fullmatch(text) or MOMENT.fullmatch(text))


def is_missing(cell: Any) -> bool:
    return cell.strip().casefold() in MISSING if isinstance(cell, str) else not is_value(cell)


def count_values(row: Sequence[Any]) -> int:
    return sum(map(is_value, row))


def is_bare(row: Sequence[Any]) -> bool:
    """Whether it has values and no words."""
    return any(map(is_value, row)) and all(is_value(cell) or is_missing(cell) for cell in row)
