"""`sweep`: run a mechanism over many values of its parameters."""

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import InputError
from .._progress import progress_bar
from ..mechanism.mechanism import Mechanism
from ..simulation.devices import find_device
from ..simulation.solver import Solver
from .ledger import Ledger, partial_folder
from .request import prepare
from .runner import Runner
from .workers import results, workers_for

if TYPE_CHECKING:
    import xarray

_LOADED_WHOLE = 2**28


def sweep(
    mechanism: Mechanism,
    parameters: Mapping[str, Any],
    times: Any,
    solver: Solver | None = None,
    *,
    paired: bool = False,
    samples: int | None = None,
    seed: int = 0,
    outputs: Sequence[str] = (),
    trajectories: bool = True,
    summaries: Sequence[str] | None = None,
    start: float = 0.0,
    settle: float = 0.0,
    period: float | None = None,
    out: str | PathLike[str] | None = None,
    device: str | None = None,
    client: Any = None,
    progress: bool = True,
) -> "xarray.Dataset":
    """Simulate `mechanism` from `start` to `times` (s) for each combination of `parameters`.

    - `parameters`: for each key, a list of SI values or a distribution from `scipy.stats`. Lists
      form a grid unless they are `paired`. Distributions are drawn `samples` times, from `seed`.
    - `outputs`: keys of a run's outputs to report beside the sensors.
    - `trajectories`: whether to keep those signals at every time.
    - `summaries`: any of "peaks", "contacts", "deviation", "lyapunov" and "poincare". Without
      trajectories the default is the first two. They leave out the first `settle` seconds.
    - `period` (s): between Poincaré points; by default that of the slowest drive.
    - `out`: a netCDF file to write. A sweep that was stopped resumes when it is given the same.
    - `device`: "cpu" or "gpu"; by default JAX's own choice.
    - `client`: a Dask client or a scheduler's address, to run on a cluster.

    A run that fails gives a warning: its `ok` is False, and its `status` says why.
    """
    from . import table  # xarray takes half a second to import.

    design, job = prepare(
        mechanism,
        parameters,
        times,
        solver,
        paired=paired,
        samples=samples,
        seed=seed,
        outputs=outputs,
        trajectories=trajectories,
        summaries=summaries,
        start=start,
        settle=settle,
        period=period,
    )
    path = None if out is None else Path(out)
    if path is not None and path.is_dir():
        raise InputError("is a folder. Name a file, such as sweep.nc.", file=path)
    here = find_device(device if client is None else "cpu")
    with progress_bar(progress) as report:
        runner = Runner(job, here, design.count)
        layout, digest = runner.layout(), hashlib.sha256()
        if path is not None:
            digest.update(f"{runner.fingerprint()} {design.sizes} {list(layout)}".encode())
            digest.update(design.rows(np.arange(design.count)).tobytes())
        shapes = {name: measure.value for name, measure in layout.items()}
        ledger = Ledger(shapes, design.count, path and partial_folder(path), digest.hexdigest())
        left = np.flatnonzero(~ledger.done)
        done = design.count - len(left)
        place = workers_for(runner, client, device)
        try:
            with place as workers, closing(results(workers, design.rows, left)) as finished:
                for runs, values in finished:
                    ledger.record(runs, values)
                    done += len(runs)
                    failed = f", {len(ledger.failures):,} failed" if ledger.failures else ""
                    report(f"{done:,} of {design.count:,} runs{failed}", done / design.count)
        finally:
            ledger.save()

    result = table.labelled(design, job, layout, ledger)
    if path is not None:
        table.write_table(path, result)
        result = table.read_table(path, lazily=ledger.size > _LOADED_WHOLE)
        ledger.discard()
    if ledger.failures:
        run = min(ledger.failures)
        values = zip(design.keys, design.rows(np.array([run]))[0], strict=True)
        warnings.warn(
            f"{len(ledger.failures):,} of {design.count:,} runs failed; see `ok` and `status`. At "
            f"{', '.join(f'{key} = {value:.6g}' for key, value in values)}: {ledger.failures[run]}",
            stacklevel=2,
        )
    return result
