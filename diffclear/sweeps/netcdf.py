"""A sweep's table as a netCDF file, which cannot hold every name as it is."""

import re
from pathlib import Path
from urllib.parse import quote

import xarray

from ..files.storage import replacing

_FORBIDDEN = re.compile("[/\0]")
_NAME, _IS_SWEPT = "long_name", "swept"
"""The attributes for a name that had to be changed, and a coordinate that could not be marked."""


def write_table(path: Path, table: xarray.Dataset) -> None:
    """Write `table`, with `%2F` for each slash in a name. `restored` undoes that."""
    stored, renamed = table.copy(), {}
    for name, variable in stored.variables.items():
        name = str(name)
        if _FORBIDDEN.search(name):
            escaped = _FORBIDDEN.sub(lambda found: quote(found[0], safe=""), name)
            while escaped in table.variables or escaped in renamed.values():
                escaped += "_"
            renamed[name], variable.attrs[_NAME] = escaped, name
        # netCDF lists a variable's coordinates with spaces between them.
        if name in table.coords and name not in table.dims and re.search(r"\s", name):
            variable.attrs[_IS_SWEPT] = 1
    marked = [name for name, variable in stored.variables.items() if _IS_SWEPT in variable.attrs]
    stored = stored.reset_coords(marked).rename(renamed)
    with replacing(path) as draft:
        stored.to_netcdf(draft, engine="h5netcdf")


def restored(table: xarray.Dataset) -> xarray.Dataset:
    """A table that was read from a file, with the names and coordinates that the sweep gave it."""
    whole, names, swept = table.copy(), {}, []
    for name, variable in whole.variables.items():
        if _FORBIDDEN.search(str(variable.attrs.get(_NAME, ""))) and "%" in str(name):
            names[name] = variable.attrs.pop(_NAME)
        if variable.attrs.pop(_IS_SWEPT, False):
            swept.append(name)
    whole = whole.set_coords(swept).rename(names)
    whole.set_close(table.close)
    return whole


def read_table(path: Path, *, lazily: bool) -> xarray.Dataset:
    """The table that `write_table` was given."""
    read = xarray.open_dataset if lazily else xarray.load_dataset
    return restored(read(path, engine="h5netcdf"))
