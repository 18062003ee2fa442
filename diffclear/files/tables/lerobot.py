"""Reading LeRobot's data sets, of versions 2 and 3: Parquet files, and the names of their lists."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import InputError
from .binary import read_parquet
from .limits import check_bytes
from .table import Column, DataTable

INFO = Path("meta", "info.json")


def read_lerobot(folder: Path, file: Path | None = None) -> DataTable:
    """Read the data set in `folder`, or one `file` of it. Its episodes follow one another."""
    files = [file] if file else sorted(folder.glob("data/*/*.parquet"))
    if not files:
        raise InputError("is a LeRobot data set with no Parquet files in data/. Download them.")
    check_bytes(sum(path.stat().st_size for path in files))
    features = json.loads((folder / INFO).read_bytes())["features"]
    table = read_parquet(*files)
    return dataclasses.replace(
        table, columns=[_named(column, features) for column in table.columns]
    )


def _named(column: Column, features: dict[str, dict]) -> Column:
    """Call a place in a list by the name that its feature gives it, as well as by its number."""
    if column.heading == "timestamp":
        return dataclasses.replace(column, unit="s")
    feature = features.get(column.group)
    if feature is None or column.cells.dtype.kind != "f":
        return column
    # The format has no units, and many arms log degrees or a share of their range.
    column = dataclasses.replace(column, needs_unit=bool(np.any(np.abs(column.cells) > 2 * np.pi)))
    names = _in_order(feature.get("names") or [])
    if [len(names)] != feature.get("shape"):
        return column
    _, _, number = column.heading.rpartition(".")
    heading = f"{column.group}.{names[int(number) - 1]}"
    return dataclasses.replace(column, name=heading, heading=heading, alias=column.name)


def _in_order(names: Any) -> list[str]:
    """Flatten a feature's names: a list, `{"motors": [...]}`, or each name with its place."""
    if isinstance(names, dict):
        is_grouped = all(isinstance(item, list) for item in names.values())
        names = list(names.values()) if is_grouped else sorted(names, key=names.__getitem__)
    return np.hstack([*names, []]).tolist()
