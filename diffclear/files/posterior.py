"""Writing posterior samples to a netCDF file, in the groups that ArviZ reads."""

from pathlib import Path

import xarray

from ..storage import kinds
from ..storage.writing import replacing


def write_posterior(path: Path, posterior: xarray.Dataset, force: bool) -> None:
    """Write the groups `posterior` and `sample_stats`, with `%2F` for each slash in a name.

    The root holds the values too, since `xarray.open_dataset` looks nowhere else.
    """
    statistics = [name for name in posterior.coords if name not in posterior.dims]
    samples = posterior.reset_coords()
    names = {name: str(name).replace("/", "%2F") for name in samples.data_vars}
    samples = samples.rename({old: new for old, new in names.items() if old != new})
    values = samples.drop_vars(statistics)
    groups = {"/": values, "posterior": values, "sample_stats": samples[statistics]}
    # In memory, because HDF5 crashes the process if it sees a write fail.
    contents = xarray.DataTree.from_dict(groups).to_netcdf(
        engine="h5netcdf", write_inherited_coords=True
    )
    with replacing(path, kinds.POSTERIOR.unless(force)) as draft:
        draft.write_bytes(contents)
