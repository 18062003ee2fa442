"""Finding the columns in a DataFrame, or in any nesting of arrays, structs and lists.

A matrix's columns are `name.1`, `name.2` and so on. A list of records gives a column for each
field.
"""

import dataclasses
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError, join_key
from ..units import is_unit
from .limits import check_table
from .table import Column, DataTable

_WIDEST = 1024
"""A matrix that is larger both ways is an image or the like, unless the file holds nothing else."""
_MOST_JOINTS = 64
_TIME = re.compile("(?i)^ts?$|time|stamp")
_NESTED = (Mapping, list, np.ndarray)


@dataclasses.dataclass
class Labelled:
    """An array that comes with its unit."""

    values: object
    unit: object


def from_nested(value: object, notes: Sequence[str] = ()) -> DataTable:
    """Make a table of every vector within `value`, each headed by the path that leads to it."""
    columns = list(columns_in(value)) or list(columns_in(value, widest=np.inf))
    if not columns:
        cure = "Save the signals as plain arrays, or a struct of them."
        raise InputError(f"holds no vectors of numbers. {cure}")
    return DataTable(columns, notes=notes)


def from_frame(frame: pd.DataFrame) -> DataTable:
    """Make a table of a DataFrame, and of each level of its index that is named or may be a time.

    Units may be in the headings, in a second level of them, or in `attrs["units"]`.
    """
    check_table(samples=len(frame), columns=len(frame.columns), values=frame.size)
    columns = []
    for label, series in [*_index_levels(frame), *frame.items()]:
        name, unit = label[:2] if isinstance(label, tuple) else (label, None)
        # pandas calls an empty heading "Unnamed: 3".
        if not unit or str(unit).startswith("Unnamed:"):
            unit = frame.attrs.get("units", {}).get(name)
        columns += columns_in(Labelled(series, unit), name=str(name))
    return DataTable(columns)


def _index_levels(frame: pd.DataFrame) -> Iterator[tuple[Hashable, pd.Series]]:
    """Yield the levels of the index that are named or may be times, unless they are columns too."""
    for number in range(frame.index.nlevels):
        level = frame.index.get_level_values(number)
        label = level.name or "time"
        if (level.name is not None or level.dtype.kind in "fMm") and label not in frame:
            yield label, level.to_series()


def columns_in(
    value: object, group: str = "", name: str = "", widest: float = _WIDEST
) -> Iterator[Column]:
    """Yield the columns within `value`, which is called `name` in the struct at path `group`.

    A matrix is passed over if both of its sides are longer than `widest`.
    """
    path = join_key(group, name)
    value = _regular(value)
    if isinstance(value, Labelled):
        for column in columns_in(value.values, group, name, widest):
            yield _in_unit(column, value.unit)
    elif isinstance(value, Mapping):
        yield from _columns_in_struct(value, path, name, widest)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufMmUO":
        if value.ndim == 2 and min(value.shape) <= widest:
            # The longer side is time.
            check_table(samples=max(value.shape), columns=min(value.shape), values=value.size)
            vectors = value if value.shape[0] < value.shape[1] else value.T
            yield from columns_in(_numbered(vectors), group, name, widest)
        elif value.ndim == 1 and len(value):
            label = path if name.isdecimal() else name  # A number alone says too little.
            column = Column.under(label or "1", value)
            yield dataclasses.replace(column, heading=path or "1", group=group)


def _columns_in_struct(struct: Mapping, path: str, name: str, widest: float) -> Iterator[Column]:
    """Yield the columns within the fields of a struct, one of which may give the others' units."""
    check_table(columns=sum(isinstance(item, _NESTED) for item in struct.values()))
    unit_keys = [key for key in struct if re.fullmatch("(?i)units?", str(key))]
    units = _regular(struct[unit_keys[0]]) if unit_keys else None
    for key, field in struct.items():
        if key in unit_keys:
            continue
        # A struct of values and their unit is one signal, and is called by its name.
        is_signal = unit_keys and name and re.fullmatch("(?i)values?|data", str(key))
        for column in columns_in(field, path, str(key), widest):
            if is_signal:
                own_name = column.heading.replace(f"{path}.{key}", name, 1)
                column = dataclasses.replace(column, name=own_name, alias=column.name)
            yield _in_unit(column, _unit_in_struct(units, str(key), column))


def _unit_in_struct(units: object, key: str, column: Column) -> object:
    """Return the unit that a struct's `units` give its field `key`: by name, or one for all."""
    if isinstance(units, Mapping):
        return units.get(key, units.get(column.name))
    stated = _texts_in(units)
    if not stated or not (column.alias or is_unit(stated[0])):
        return None
    # A unit of time belongs to the clock, and any other to the signals.
    is_clock = bool(_TIME.search(key))
    return stated if is_clock == is_unit(stated[0], "s") else None


def _texts_in(value: object) -> list[str]:
    return [item for item in np.ravel(np.array(value, object)) if isinstance(item, str)]


def _in_unit(column: Column, unit: object) -> Column:
    """Give a column the unit that its file states, once or in each record."""
    units = set(_texts_in(unit)) - {""}
    if len(units) > 1:
        raise InputError(f"changes its unit: {sorted(units)}. Use one.", f"column {column.name!r}")
    stated = units.pop() if units else None
    if column.unit and stated in (None, "-"):
        return column
    return dataclasses.replace(column, unit=stated)


def _regular(value: object) -> object:
    """Recast lists, series and structured arrays as mappings or plain arrays."""
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return {field: value[field] for field in value.dtype.names}
        value = np.squeeze(value)
        if value.dtype == object and value.ndim:
            value = value.tolist()
    if isinstance(value, list):
        if not _are_rows(value):
            return _numbered(value)
        value = pd.Series(value, dtype=object)
    if not isinstance(value, pd.Series):
        return value
    nested = [item for item in value if isinstance(item, _NESTED)] if value.dtype == object else []
    if not nested:
        return _cells(value.infer_objects())
    rows = [item if isinstance(item, _NESTED) else () for item in value]
    return _by_field(rows) if isinstance(nested[0], Mapping) else _by_place(rows)


def _by_field(records: Sequence[Any]) -> dict[Hashable, pd.Series]:
    """Turn a record for each sample into a series for each field."""
    count = len(set().union(*records))
    check_table(samples=len(records), columns=count, values=len(records) * count)
    return dict(pd.DataFrame([dict(record) for record in records]).items())


def _by_place(rows: Sequence[Any]) -> dict[str, object] | None:
    """Turn a list for each sample into a series for each place, unless the lists are too long."""
    count = max(map(len, rows))
    if count > _WIDEST:
        return None
    check_table(samples=len(rows), columns=count, values=len(rows) * count)
    return _numbered(pd.Series(cells, dtype=object) for cells in itertools.zip_longest(*rows))


def _cells(series: pd.Series) -> np.ndarray:
    """Return a series as an array of one of NumPy's own types."""
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series.to_numpy()
    if series.dtype.kind in "iuf":
        return series.to_numpy(float, na_value=np.nan)
    return series.to_numpy(object, na_value=None)


def _are_rows(items: Sequence[object]) -> bool:
    """Tell whether each item of a list holds one sample, and not the vectors of a run."""

    def longest(item: object) -> int:
        if isinstance(item, Mapping):
            return max(map(longest, item.values()), default=0)
        return len(item) if isinstance(item, list) else getattr(item, "size", 0)

    last = items[-1] if items and isinstance(items[-1], Mapping) else {}
    times = [item for key, item in last.items() if _TIME.search(str(key)) or key == "header"]
    size = max(map(longest, [*items[:1], *items[-10:]]), default=0)
    # A few records of one instant each may still hold a value for each of many joints.
    is_instant = bool(times) and max(map(longest, times)) <= 1 and size <= _MOST_JOINTS
    return is_instant or size < max(len(items), 2)


def _numbered(items: Iterable[object]) -> dict[str, object]:
    """Name the items "1", "2" and so on."""
    return {str(index): item for index, item in enumerate(items, 1)}
