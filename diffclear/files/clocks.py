"""Finding the clock of each signal: the column of a table that gives its sample times."""

import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from .._errors import InputError
from .tables.cells import DURATION, TIMESTAMP, first_filled
from .tables.table import Column, DataTable, normalised_name
from .units import is_unit

_NAMES = ("time", "t", "timestamp", "time stamp", "datetime", "date time", "zeit")
_NAMES += ("elapsed time", "elapsed")
_TIME_WORDS = {*_NAMES, "times", "stamp", "ts", "uptime", "temps", "tiempo", "tempo", "tijd", "tid"}
_COUNTING_UNITS = ("frame", "frames", "frame number", "sample", "samples")
_COUNTERS = (*_COUNTING_UNITS, "sample number", "index", "", "scan", "no", "no.", "nr", "n", "row")

# The ranks of weaker evidence that a column is a clock. Those of the `_NAMES` come before them.
_SUFFIXED_OR_DATED = 2 * len(_NAMES)
_IN_A_UNIT_OF_TIME = _SUFFIXED_OR_DATED + 1
_MENTIONS_TIME = _SUFFIXED_OR_DATED + 2

_UNITS = {
    "ns": "ns|nsecs?|nanos|nanoseconds?",
    "us": "[uµμ]s|[uµμ]secs?|micros|microseconds?",
    "ms": "ms|msecs?|millis|millisecs?|milliseconds?",
    "s": "s|secs?|seconds?",
    "min": "mins?|minutes?",
    "hour": "h|hrs?|hours?",
}
_UNIT_IN_A_NAME = re.compile(
    r"(?:^|[\W_]|(?<=[a-z])(?=[A-Z])|(?:^[tT]|(?i:time|stamp|zeit|elapsed))(?![sS]\b|s_))(\d*)"
    rf"(?i:{'|'.join(f'(?P<{unit}>{words})' for unit, words in _UNITS.items())})(?![a-zA-Z])"
)
_SUFFIXED = re.compile(
    rf"(?:(?:{'|'.join(_NAMES)})[\W_]*|(?=\w{{6}}))(?:{'|'.join(_UNITS.values())})\W*"
)
EPOCH = 1e8
"""A time (s) beyond this counts from a distant date, as Unix time does, not from a test's start."""


def unit_in_name(column: Column) -> str | None:
    """Return the unit that a name such as `time_ms`, `timeUs` or `millis` spells, or None.

    The ending of `ts` or `times` is only a plural.
    """
    match = _UNIT_IN_A_NAME.search(column.name)
    return match and f"{match[1]}{match.lastgroup}"


def is_counter(column: Column) -> bool:
    """Tell whether a column numbers the frames or the rows, judging by its heading."""
    if column.unit is None:
        return normalised_name(column.name) in _COUNTERS
    return column.unit in _COUNTING_UNITS


def is_dated(column: Column) -> bool:
    """Tell whether a column holds dates, times of day or durations, and not plain numbers."""
    if column.cells.dtype.kind not in "OU":
        return column.cells.dtype.kind in "Mm"
    first = str(first_filled(column.cells[:100])).strip()
    return bool(TIMESTAMP.fullmatch(first) or DURATION.fullmatch(first))


def _words(column: Column) -> list[str]:
    """Split a column's name into words and numbers, also where camel case joins them."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name)
    return re.findall(r"[^\W\d_]+|\d+", normalised_name(spaced))


def _opening(table: DataTable, column: Column) -> np.ndarray:
    """Return the numbers in a column's first 1,000 rows, or none if it holds anything else."""
    try:
        values = table.numbers(column, np.arange(min(len(column.cells), 1000)))
    except InputError:
        return np.empty(0)
    return values[~np.isnan(values)]


def _rises(table: DataTable, column: Column) -> bool:
    """Tell whether a column increases as a clock does, and as a period or a loop time does not."""
    steps = np.diff(_opening(table, column))
    return is_dated(column) or bool((steps > 0).sum() > 5 * (steps < 0).sum())


def time_columns(table: DataTable, signals: Collection[Column] = ()) -> dict[Column, int]:
    """Rank the columns that may hold times. The lower the rank, the surer the column is a clock.

    A usual name ranks first, then a name with a unit's suffix or dated cells, then a unit of time,
    and last a rising column whose name merely mentions time. `signals` are the columns that sensors
    read, which need stronger evidence.
    """
    ranks = {}
    for column in table.columns:
        rank = _rank(table, column, is_signal=column in signals)
        if rank is not None:
            ranks[column] = rank
    return ranks


def _rank(table: DataTable, column: Column, is_signal: bool) -> int | None:
    name = normalised_name(column.name)
    has_time_unit = column.unit and is_unit(column.unit, "s")
    if is_signal and column.unit and not has_time_unit:
        return None  # A sensor may have any name.
    if column.name == "T":  # It may also be a torque, so it ranks just after `t`.
        if column.unit is None or has_time_unit:
            return 2 * _NAMES.index(name) + 1
    elif name in _NAMES:
        return 2 * _NAMES.index(name)
    if _SUFFIXED.fullmatch(name) or is_dated(column):
        return _SUFFIXED_OR_DATED
    if has_time_unit and not is_counter(column):
        return _IN_A_UNIT_OF_TIME
    is_temperature = re.fullmatch(r"T[\W_]*\d+", column.name)
    if is_signal or column.unit or is_temperature:
        return None
    if _TIME_WORDS.intersection(_words(column)) and _rises(table, column):
        return _MENTIONS_TIME
    return None


def find_counter(table: DataTable) -> Column | None:
    """Return the first named column that numbers the frames or the rows, or None."""
    return next((column for column in table.columns if is_counter(column) and column.name), None)


def find_clock(
    table: DataTable, signal: Column, ranks: dict[Column, int], notes: list[str]
) -> Column:
    """Choose the time column of `signal`, out of those that `time_columns` gave `ranks`.

    A column in the signal's group and of its length is preferred. Where several stand among the
    signals, each serves those beside it. A choice that the user might not expect is added to
    `notes`, and a tie between clocks that differ raises `InputError`.
    """
    if not ranks:
        return find_counter(table) or _first_column(table, signal, notes)
    clocks = _in_nearest_group(signal, list(ranks))
    clocks = [column for column in clocks if len(column.cells) == len(signal.cells)] or clocks
    surest = min(clocks, key=ranks.__getitem__)

    clocks = [column for column in clocks if column is surest or _rises(table, column)]
    beside = _beside(table, signal, clocks)
    namesakes = [column for column in beside if _is_named_for(column, signal)]
    clock, *others = sorted(namesakes or beside, key=ranks.__getitem__)
    rivals = [column for column in others if ranks[column] == ranks[clock]]
    if ranks[surest] < ranks[clock] and not namesakes and not _are_siblings(clock, surest):
        if _is_wall_clock(table, clock) != _is_wall_clock(table, surest):
            return surest  # A logger's date beside its stopwatch.
        rivals = [clock]
        clock = surest

    for rival in rivals:
        if not _agree(clock, rival):
            raise InputError(
                f"the time of {signal.name!r} could be {clock.heading!r} or {rival.heading!r}. "
                'Name it in fit.time_column, for all sensors or for each: { sensor = "column" }.'
            )
    if clock is not surest or ranks[clock] == _MENTIONS_TIME:
        notes.append(f"The time of {signal.name!r} was taken from {clock.heading!r}.")
    return clock


def _first_column(table: DataTable, signal: Column, notes: list[str]) -> Column:
    clock = next(column for column in (*table.columns, signal) if column.heading)
    notes.append(f"No column is named as the time, so the first, {clock.heading!r}, was taken.")
    return clock


def _in_nearest_group(signal: Column, clocks: list[Column]) -> list[Column]:
    """Keep the `clocks` of the innermost group round `signal` that has any, or else keep all."""
    enclosing = [
        clock
        for clock in clocks
        if not clock.group or f"{signal.group}.".startswith(f"{clock.group}.")
    ]
    depth = max((len(clock.group) for clock in enclosing), default=0)
    return [clock for clock in enclosing if len(clock.group) == depth] or clocks


def _beside(table: DataTable, signal: Column, clocks: Sequence[Column]) -> list[Column]:
    """Return the adjacent `clocks` just before `signal`, or after it if times follow signals."""
    if signal in clocks:
        return [signal]
    columns = [
        column
        for column in table.columns
        if column in clocks or column is signal or not is_counter(column)
    ]
    # Blocks of clocks alternate with blocks of other columns.
    blocks = [list(block) for _, block in itertools.groupby(columns, clocks.__contains__)]
    place = next(index for index, block in enumerate(blocks) if signal in block)
    times = [block for block in blocks if block[0] in clocks]
    # As in `x1, t1, x2, t2`.
    ends_in_a_clock = blocks[0] is not times[0] and blocks[-1] is times[-1]
    times_follow = ends_in_a_clock and _are_siblings(times[0][0], times[-1][0])
    return blocks[place + 1] if times_follow or place == 0 else blocks[place - 1]


def _is_named_for(clock: Column, signal: Column) -> bool:
    """Tell whether a clock is named after a signal, as `t2` is after `x2`."""
    label = {word for word in _words(clock) if not _SUFFIXED.fullmatch(f"t{word}")} - _TIME_WORDS
    return bool(label) and label <= {*_words(signal)}


def _are_siblings(one: Column, other: Column) -> bool:
    """Tell whether two names differ only in their numbers, as `time` and `time2` do."""
    return list(filter(str.isalpha, _words(one))) == list(filter(str.isalpha, _words(other)))


def _is_wall_clock(table: DataTable, column: Column) -> bool:
    """Tell whether a column holds written dates or durations, or else Unix times."""
    return is_dated(column) or bool(np.any(_opening(table, column)[:1] > EPOCH))


def _agree(one: Column, other: Column) -> bool:
    """Tell whether two time columns have the same unit and the same cells."""
    same_unit = (one.unit or unit_in_name(one)) == (other.unit or unit_in_name(other))
    return same_unit and pd.Series(one.cells).equals(pd.Series(other.cells))
