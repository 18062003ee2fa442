"""The kinds of file that diffclear writes, and how each is told from its contents.

A file is replaced only by another of its kind. Names do not count, since users choose them.
"""

import json
import zipfile
from pathlib import Path

from .writing import Kind

FITTED_BY = "Fitted by diffclear."
"""How the comment begins at the top of a fitted config or model."""
EXPORTED_BY = "Exported by diffclear."
"""How it begins in a model that comes of no fit, and in the module beside any."""
SIMULATED_BY = "simulated by diffclear"
"""How a sweep's attribute `source` begins."""
LAW_FORMAT_KEY = "diffclear format"
TABLE_MARK = "e+0000"
"""The exponent of the first number in a table's last row.

No instrument writes four digits there, and every reader takes them. So it tells a simulation from a
measurement without a line of comment, which other programs would have to skip.
"""
WEAR_HEADING = "cycles,"

_MOST_BYTES = 2**20


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_MOST_BYTES)


def _tail(path: Path) -> bytes:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - _MOST_BYTES, 0))
        return stream.read()


def _is_table(path: Path, *, of_wear: bool) -> bool:
    last_row = _tail(path).rstrip().rpartition(b"\n")[2]
    is_marked = last_row.partition(b",")[0].endswith(TABLE_MARK.encode())
    return is_marked and _head(path).startswith(WEAR_HEADING.encode()) == of_wear


def _is_json_with(path: Path, key: str) -> bool:
    contents = json.loads(path.read_bytes()) if _head(path).startswith(b"{") else {}
    return {"diffclear", key} <= contents.keys()


def _is_model(path: Path) -> bool:
    return any(f"<!-- {mark}".encode() in _head(path) for mark in (FITTED_BY, EXPORTED_BY))


def _is_law(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{LAW_FORMAT_KEY}.npy" in archive.namelist()


def _is_sweep(path: Path) -> bool:
    import h5netcdf  # It is slow to import.

    with h5netcdf.File(path, "r") as file:
        return str(file.attrs.get("source", "")).startswith(SIMULATED_BY)


def _is_posterior(path: Path) -> bool:
    import h5netcdf

    with h5netcdf.File(path, "r") as file:
        return {"posterior", "sample_stats"} <= set(file.groups)


RUN = Kind("a simulated run", lambda path: _is_table(path, of_wear=False))
WEAR = Kind("a forecast of wear", lambda path: _is_table(path, of_wear=True))
RESULT = Kind("a fit's result", lambda path: _is_json_with(path, "parameters"))
COMPARISON = Kind("a comparison", lambda path: _is_json_with(path, "candidates"))
TREND = Kind("a trend", lambda path: _is_json_with(path, "limits"))
TREND_FITS = Kind("a trend's fits", lambda path: _head(path).startswith(b'{"diffclear"'))
CONFIG = Kind("a fitted config", lambda path: _head(path).startswith(f"# {FITTED_BY}".encode()))
MODEL = Kind("a fitted model", _is_model)
MODULE = Kind(
    "an exported module", lambda path: _head(path).startswith(f"# {EXPORTED_BY}".encode())
)
REPORT = Kind("a report", lambda path: b": diffclear report</title>" in _head(path))
POSTERIOR = Kind("a fit's samples", _is_posterior)
SWEEP = Kind("a sweep", _is_sweep)
LAW = Kind("a saved law", _is_law)
PLOT = Kind("a plot", lambda path: b"Matplotlib" in _head(path) + _tail(path))
ANIMATION = Kind("an animation", lambda path: _head(path).startswith(b"GIF8"))
