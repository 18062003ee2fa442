"""`sweep`: run a mechanism over many values of its parameters."""

import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import require_type
from .._progress import note, progress_bar
from ..files.storage import check_writable, exclusive, is_stream
from ..mechanism.mechanism import Mechanism
from ..simulation.devices import find_device
from ..simulation.solver import Solver
from .ledger import Ledger, check_room, partial_folder
from .request import Request, prepare
from .runner import Runner
from .workers import Workers, results, workers_for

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
    noise_seed: int | None = None,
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
    - `noise_seed`: with one, the sensors' trajectories get their `noise` and `resolution`, as in
      `simulate`. Each run's noise is its own. Outputs and summaries stay exact.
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
    require_type(out, str | PathLike | None, "out", 'a path, such as "sweep.nc"')
    request = prepare(
        mechanism,
        parameters,
        times,
        solver,
        paired=paired,
        samples=samples,
        seed=seed,
        noise_seed=noise_seed,
        outputs=outputs,
        trajectories=trajectories,
        summaries=summaries,
        start=start,
        settle=settle,
        period=period,
    )
    design, job, _ = request
    path = None if out is None else Path(out)
    if path is not None:
        check_writable(path)
    # A pipe or a device has no folder beside it, and cannot be read back.
    folder = None if path is None or is_stream(path) else partial_folder(path)
    here = find_device(device if client is None else "cpu")
    with nullcontext() if folder is None else exclusive(folder, temporary=True):
        check_room(design.count * job.least_bytes(), folder)
        with progress_bar(progress) as report:
            runner = Runner(job, here, design.count)
            ledger = _ledger(request, runner, folder)
            if progress and ledger.done.any():
                note(f"Resuming from {folder}")
            with ledger.recording(), workers_for(runner, client, device) as workers:
                _run(request, runner, workers, ledger, report)
        result = _table(request, runner, ledger, path)
    if ledger.failures:
        run = min(ledger.failures)
        values = zip(design.keys, design.rows(np.array([run]))[0], strict=True)
        warnings.warn(
            f"{len(ledger.failures):,} of {design.count:,} runs failed; see `ok` and `status`. At "
            f"{', '.join(f'{key} = {value:.6g}' for key, value in values)}: {ledger.failures[run]}",
            stacklevel=2,
        )
    return result


def _ledger(request: Request, runner: Runner, folder: Path | None) -> Ledger:
    """A new ledger, or the one that this very sweep left in `folder`."""
    design, _, noise = request
    layout, digest = runner.layout(), hashlib.sha256()
    if folder is not None:
        digest.update(f"{runner.fingerprint()} {design.sizes} {list(layout)}".encode())
        for axis, values in design.coordinates.values():
            digest.update(axis.encode() + values.tobytes())
        if noise is not None:
            digest.update(f"noise_seed {noise.seed}".encode())
    shapes = {name: measure.value for name, measure in layout.items()}
    return Ledger(shapes, design.count, folder, digest.hexdigest())


def _run(
    request: Request,
    runner: Runner,
    workers: Workers,
    ledger: Ledger,
    report: Callable[[str, float], None],
) -> None:
    """Record every run that the ledger lacks."""
    (design, _, noise), layout = request, runner.layout()
    left = np.flatnonzero(~ledger.done)
    done = design.count - len(left)
    with closing(results(workers, design.rows, left)) as finished:
        for runs, values in finished:
            ledger.record(runs, values if noise is None else noise.add(runs, values, layout))
            done += len(runs)
            failed = f", {len(ledger.failures):,} failed" if ledger.failures else ""
            report(f"{done:,} of {design.count:,} runs{failed}", done / design.count)


def _table(request: Request, runner: Runner, ledger: Ledger, path: Path | None) -> "xarray.Dataset":
    """The finished results. With a `path` they are written there, and the ledger's files go."""
    from . import netcdf, table  # xarray takes half a second to import.

    result = table.labelled(request, runner.layout(), ledger)
    if path is None:
        return result
    with ledger.explaining():
        netcdf.write_table(path, result)
    if ledger.folder is not None:
        result = netcdf.read_table(path, lazily=ledger.size > _LOADED_WHOLE)
        ledger.discard()
    return result
