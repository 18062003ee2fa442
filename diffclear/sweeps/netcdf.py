"""A sweep's table as a netCDF file, which cannot hold every name as it is."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import xarray

from ..storage.kinds import SWEEP
from ..storage.writing import replacing

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_FORBIDDEN = re.compile("[/\0]")
_NAME = "long_name"
"""The attribute that keeps a name which had to be changed."""
_IS_SWEPT = "swept"
"""The attribute of a coordinate that could not be marked as one."""


class _DeferringFile(io.FileIO):
    """Holds back a failure to write until it is closed. HDF5 crashes the process if it sees one."""

    failure: OSError | None = None

    def write(self, data: "ReadableBuffer", /) -> int:
        whole = memoryview(data).cast("B")
        left = whole
        try:
            while left and self.failure is None:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.failure is not None:
            raise self.failure


def destination(path: Path, table: xarray.Dataset) -> Path:
    """Return where `table` belongs: at `path`, or beside a sweep there of which less has failed."""
    if table["ok"].all() or not SWEEP.is_at(path):
        return path
    with xarray.open_dataset(path, engine="h5netcdf") as earlier:
        is_worse = float(table["ok"].mean()) < float(earlier["ok"].mean())
    return path.with_name(f"{path.stem}.failed{path.suffix}") if is_worse else path


def write_table(path: Path, table: xarray.Dataset, force: bool = False) -> None:
    """Write `table`, with `%2F` for each slash in a name. `restored` undoes that."""
    stored = table.copy()
    renamed = {}
    for name, variable in stored.variables.items():
        name = str(name)
        if _FORBIDDEN.search(name):
            escaped = _FORBIDDEN.sub(lambda found: quote(found[0], safe=""), name)
            while escaped in table.variables or escaped in renamed.values():
                escaped += "_"
            renamed[name] = escaped
            variable.attrs[_NAME] = name
        # netCDF lists a variable's coordinates with spaces between them.
        if name in table.coords and name not in table.dims and re.search(r"\s", name):
            variable.attrs[_IS_SWEPT] = 1
    marked = [name for name, variable in stored.variables.items() if _IS_SWEPT in variable.attrs]
    stored = stored.reset_coords(marked).rename(renamed)
    # Ctrl-C is raised only in the main thread, where HDF5 would take it for a failure to write.
    with (
        replacing(path, SWEEP.unless(force)) as draft,
        _DeferringFile(draft, "w+") as file,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(lambda: stored.to_netcdf(file, engine="h5netcdf")).result()


def restored(table: xarray.Dataset) -> xarray.Dataset:
    """Give a table that was read from a file the names and coordinates that it had at first."""
    whole = table.copy()
    names = {}
    swept = []
    for name, variable in whole.variables.items():
        if _FORBIDDEN.search(str(variable.attrs.get(_NAME, ""))) and "%" in str(name):
            names[name] = variable.attrs.pop(_NAME)
        if variable.attrs.pop(_IS_SWEPT, False):
            swept.append(name)
    whole = whole.set_coords(swept).rename(names)
    whole.set_close(table.close)
    return whole


def read_table(path: Path, *, lazily: bool) -> xarray.Dataset:
    """Read back the table that `write_table` was given."""
    read = xarray.open_dataset if lazily else xarray.load_dataset
    return restored(read(path, engine="h5netcdf"))
