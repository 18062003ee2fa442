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
    names: Any = feature.get("names") or []
    if isinstance(names, dict):  # As { "motors": [...] }, or each name with its place.
        names = (
            [*names.values()]
            if all(isinstance(item, list) for item in names.values())
            else sorted(names, key=names.__getitem__)
        )
    names = np.hstack([*names, []]).tolist()
    if [len(names)] != feature.get("shape"):
        return column
    name = names[int(column.heading.rpartition(".")[2]) - 1]
    return dataclasses.replace(
        column, name=f"{column.group}.{name}", heading=f"{column.group}.{name}", alias=column.name
    )
