"""Reading LabVIEW's text files.

This follows National Instruments' "Specification for the LabVIEW Measurement File (.lvm)". Blocks
of samples alternate with headers. Each row of a header is a tag, with a value for each column.
"""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..units import conversion, is_unit, respelt
from .cells import Notation, parse_dates
from .limits import check_table
from .segments import Segment, join_segments
from .table import Column, DataTable

_SPECIAL = re.compile(r"(?ms)^\*\*\*Start_Special\*\*\*.*?^\*\*\*End_Special\*\*\*[^\n]*\n")
_HEADER = re.compile(r"(?m)^((?:(?!NaN|Inf)[A-Za-z*].*\n)+)")
_ROUNDED_STEP = re.compile(r"0[.,]00\d{3}[1-9]")
"""A step that needs all of its six decimals, and so has at most four digits."""


class _Tags:
    """The settings in force. Each holds until a later header gives it again."""

    def __init__(self) -> None:
        self.rows: dict[str, Sequence[str]] = {}

    def update(self, header: str, separator: str) -> None:
        split_lines = (line.split(separator) for line in header.splitlines())
        rows = {row[0]: row for row in split_lines}
        if "Channels" in rows:  # The file's own date and time are not a channel's.
            self.rows |= {"Date": (), "Time": ()}
        self.rows |= rows

    def text(self, tag: str, column: int) -> str:
        """Return a tag's value for a column, with its hexadecimal escapes undone."""
        row = self.rows.get(tag, ())
        text = row[column].strip() if column < len(row) else ""
        return re.sub(r"\\([0-9A-F]{2})", lambda code: chr(int(code[1], 16)), text)

    def number(self, tag: str, column: int) -> float:
        return float(self.text(tag, column).replace(",", ".") or 0)

    def headings(self) -> list[str]:
        return [self.text("X_Value", column) for column in range(len(self.rows["X_Value"]))]

    def decimal_mark(self) -> str:
        # The first version of the format does not state it.
        implied = "," if "," in self.text("Delta_X", 1) else "."
        return self.text("Decimal_Separator", 1) or implied

    def unit(self, column: int) -> str | None:
        label = self.text("Y_Unit_Label", column)
        if not label and self.text("Y_Dimension", column).endswith("Potential"):
            label = "V"
        return (label if is_unit(label) else label.lower()) or None

    def time_unit(self, column: int, leader: int) -> str:
        """Return the unit of a channel's X values, which must be times."""
        label = self.text("X_Unit_Label", column)
        dimension = self.text("X_Dimension", column)
        unit = respelt(label or self.text("X_Unit_Label", leader) or "s", "s")
        if dimension not in ("", "Time") or not is_unit(unit, "s"):
            raise InputError(
                f"is plotted against {label or dimension!r}, and not time. Save the time signal.",
                f"column {self.text('X_Value', column)!r}",
            )
        return unit

    def stamp(self, column: int) -> str:
        return f"{self.text('Date', column)} {self.text('Time', column)}".strip()


def read_lvm(text: str) -> DataTable:
    """Read each channel of a text file as a column with its timing."""
    declared = re.search(r"(?m)^Separator(.)", text)
    separator = declared[1] if declared else "\t"
    notes = []
    if not text.endswith("\n") and _is_short(text, separator):
        text = text[: text.rfind("\n") + 1]
        notes.append("The last line was cut off, and was not read.")

    # Channels may share a name, so each is known by that and by how many namesakes precede it.
    channels = collections.defaultdict(list)
    tags = _Tags()
    line = 1
    _, *parts = _HEADER.split(_SPECIAL.sub("", text))
    for header, body in zip(parts[::2], parts[1::2], strict=True):
        tags.update(header, separator)
        line += header.count("\n")
        samples = body.rstrip(f"{separator} \n\0")
        if samples and "X_Value" in tags.rows:
            namesakes = collections.Counter()
            for name, segment in _segments(tags, samples, separator, line, notes):
                channels[name, namesakes[name]].append(segment)
                namesakes[name] += 1
        line += body.count("\n")
    if not channels:
        raise InputError("is a LabVIEW file with no samples. Is it the right file?")

    columns = []
    for (name, _), segments in channels.items():
        stamps = parse_dates(pd.Series([segment.stamp for segment in segments], dtype=object))
        dated = [part._replace(stamp=stamp) for part, stamp in zip(segments, stamps, strict=True)]
        columns.append(join_segments(name, dated, notes))
    return DataTable(columns, notes=notes)


def _is_short(text: str, separator: str) -> bool:
    """Tell whether the last line lacks cells, or some of LabVIEW's fixed number of decimals."""
    # Without their signs, whole parts and comments, all complete lines have one length.
    *_, before, last = (re.sub(r"-?\d*(?=[.,])", "", line) for line in text[-10_000:].split("\n"))
    uncommented = re.sub(rf"{separator}[^\d.,].*", "", before)
    return len(last.rstrip(separator)) < len(uncommented)


def _segments(
    tags: _Tags, samples: str, separator: str, line: int, notes: list[str]
) -> Iterator[tuple[str, Segment]]:
    """Split the `samples` that begin on `line` into channels, and yield each with its name."""
    names = tags.headings()
    decimal = tags.decimal_mark()
    frame = _parsed(samples, len(names), separator, decimal)
    rows = np.arange(len(frame))
    table = DataTable([], line + rows, Notation(decimal))

    def numbers(column: int) -> np.ndarray:
        return table.numbers(Column.under(names[column], frame.iloc[:, column]))

    axes = [column for column, name in enumerate(names) if name == "X_Value"]
    for axis, end in itertools.pairwise([*axes, len(names)]):
        sharing = [
            column for column in range(axis + 1, end) if names[column] not in ("", "Comment")
        ]
        # An X column, or the lack of one, belongs to the first channel that has the most samples.
        leader = max(sharing, key=lambda column: tags.number("Samples", column), default=axis)
        packet = int(tags.number("Samples", leader)) or len(rows)
        x = numbers(axis)
        if np.isnan(x).all():
            x = tags.number("X0", leader) + tags.number("Delta_X", leader) * rows
            step = tags.text("Delta_X", leader)
            if _ROUNDED_STEP.fullmatch(step):
                notes.append(f"The step of {step} s may be rounded. If so, give fit.sample_rate.")

        for column in sharing:
            values = numbers(column)
            times = x
            lag = tags.number("X0", column) - tags.number("X0", leader)
            interval = tags.number("Delta_X", column)
            if interval and (lag or interval != tags.number("Delta_X", leader)):
                # The channel keeps its own time within each packet, which the leader begins.
                in_packet = rows % packet
                times = x[rows - in_packet] + lag + interval * in_packet
                times[np.isnan(values)] = np.nan
            timed = np.isfinite(times)
            seconds = times[timed] * conversion(tags.time_unit(column, leader), "s")
            stamp = tags.stamp(leader if packet == 1 else column)
            yield names[column], Segment(values[timed], seconds, stamp, tags.unit(column))


def _parsed(samples: str, count: int, separator: str, decimal: str) -> pd.DataFrame:
    """Parse a block of samples into `count` columns, however many cells its rows have."""
    length = samples.count("\n")
    check_table(samples=length, columns=count, values=length * count)
    full_width_header = f"{separator * count}-\n"
    return pd.read_csv(
        io.StringIO(full_width_header + samples),
        sep=separator,
        decimal=decimal,
        quoting=csv.QUOTE_NONE,
        usecols=range(count),
        index_col=False,
        low_memory=False,
    )
