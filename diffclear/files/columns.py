"""Choosing the columns of a table that belong to a run, and the one that a sensor reads."""

import dataclasses
import itertools
import re

from .._errors import InputError
from .clocks import time_columns
from .scales import unit_ending
from .tables.table import Column, DataTable, normalised_name


def find_signal(table: DataTable, name: str) -> Column | None:
    """Find the column called `name`, or else the only one that adds a unit, as `name_mm` does."""
    suffixed = []
    for column in table.columns:
        ending = unit_ending(column.name)
        if ending and normalised_name(column.name[: ending.start()]) == normalised_name(name):
            suffixed.append(column)
    return table.find(name) or (suffixed[0] if len(suffixed) == 1 else None)


def select_run(table: DataTable, run: str | int | None) -> DataTable:
    """Return the table of one `run`, out of several that lie side by side.

    A label is sought in the headings, which lose it, and in the row above them. Columns that belong
    to no run are then kept too. A number counts the blocks of columns that begin with a time, from
    1. None selects the whole table.
    """
    if run is None:
        return table
    columns = _numbered_run(table, run) if isinstance(run, int) else _labelled_run(table, run)
    return dataclasses.replace(table, columns=columns)


def _numbered_run(table: DataTable, number: int) -> list[Column]:
    """Return a block of time columns, counted from 1, with the signals that follow it."""
    clocks = time_columns(table)
    blocks = [list(block) for _, block in itertools.groupby(table.columns, clocks.__contains__)]
    runs = [left + right for left, right in itertools.pairwise(blocks) if left[0] in clocks]
    if number > len(runs):
        problem = f"there is no run {number}: {len(runs)} blocks of columns begin with a time."
        raise InputError(f'{problem} Give its label, such as "Run {number}".', "fit.run")
    return [_unlabelled(column, f"run {number}") or column for column in runs[number - 1]]


def _labelled_run(table: DataTable, label: str) -> list[Column]:
    """Return the columns that have a `label`, after those that all the runs share."""
    own = []
    others = []
    for column in table.columns:
        if bare := _unlabelled(column, label):
            own.append(bare)
        else:
            others.append(column)
    if not own:
        shown = ", ".join(repr(column.heading) for column in table.columns[:12])
        raise InputError(f"no heading has the label {label!r}. They are {shown}.", "fit.run")

    names = {normalised_name(column.name) for column in own}
    shared = [column for column in others if normalised_name(column.name) not in names]
    if time_columns(dataclasses.replace(table, columns=own)):
        clocks = time_columns(table)
        shared = [column for column in shared if column not in clocks]
    return shared + own


def _unlabelled(column: Column, label: str) -> Column | None:
    """Return the column with `label` taken out of its heading, or None if it lacks that label.

    The label "Run 1" is found in "x (m) Run #1", but not in "Run 10".
    """
    pattern = r"[\W_]*".join(re.findall(r"[^\W\d_]+|\d+", label))
    marks = r"[\s:_./|,-]*"
    match = re.search(
        rf"{marks}(?:[(\[]{pattern}[)\]]|(?<![^\W_]){pattern}(?![^\W_])){marks}",
        column.heading,
        re.IGNORECASE,
    )
    if match is None:
        return column if re.fullmatch(pattern, column.caption, re.IGNORECASE) else None
    heading = f"{column.heading[: match.start()]} {column.heading[match.end() :]}".strip()
    if column.group:
        return dataclasses.replace(column, heading=heading)
    # A unit that came from a row of units is not in the heading.
    unit = column.unit if column.unit != Column.under(column.heading, ()).unit else None
    return dataclasses.replace(Column.under(heading, column.cells, unit), waveform=column.waveform)
