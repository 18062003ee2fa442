"""`sweep`: run a mechanism over many values of its parameters."""

import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._errors import require_type
from .._jax.devices import find_device
from .._progress import note, progress_bar
from ..mechanism.mechanism import Mechanism
from ..simulation.solver import Solver
from ..storage.kinds import SWEEP
from ..storage.writing import check_writable, exclusive, is_stream
from .cluster import Client
from .design import Values
from .ledger import Ledger, check_room, partial_folder
from .limits import Limit
from .request import Request, prepare
from .runner import Runner
from .workers import Workers, results, workers_for

if TYPE_CHECKING:
    import xarray

_LOADED_WHOLE = 2**28
"""A table of more bytes than this is returned as an open file, and not read into memory."""


def sweep(
    mechanism: Mechanism,
    parameters: Mapping[str, Values],
    times: ArrayLike,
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
    settling_band: float | Mapping[str, float] | None = None,
    limits: Mapping[str, Limit] | None = None,
    out: str | PathLike[str] | None = None,
    force: bool = False,
    device: str | None = None,
    client: Client | None = None,
    progress: bool = True,
) -> "xarray.Dataset":
    """Simulate a mechanism for many values of its parameters, on a grid or drawn at random.

    Args:
        mechanism: The model, whose other values stay as they are.
        parameters: For each key, a list of values in SI units or a frozen distribution from
            `scipy.stats`. Lists form a grid.
        times: When to read the signals (s). The last is the end of each run.
        solver: How to integrate. By default, `Solver()`.
        paired: Whether the lists advance together along one axis, and form no grid.
        samples: How many times to draw from the distributions.
        seed: Chooses the draws.
        noise_seed: With one, the sensors' trajectories get their `noise` and `resolution`, as in
            `simulate`. Each run's noise is its own. Outputs and summaries stay exact.
        outputs: Keys of a run's outputs to report beside the sensors.
        trajectories: Whether to keep those signals at every time.
        summaries: Any of "peaks", "contacts", "deviation", "lyapunov", "poincare", "final" and
            "settling". Without trajectories the default is the first two.
        start: The time (s) of the initial state.
        settle: How much of the start (s) the summaries leave out. A settling time leaves out none.
        period: The time (s) between Poincaré points. By default, that of the slowest drive.
        settling_band: How near its final value a settled signal stays. It is a share of the largest
            departure, by default 0.02, or a half-width in SI units for some signals by name.
        limits: What a good build keeps within, as for `tolerance_study`. The table keeps them.
        out: A netCDF file to write. A sweep that was stopped resumes when it is given the same.
            An earlier sweep there is replaced, unless a larger share of this one's runs fail. This
            one then goes beside it, as `NAME.failed.nc`.
        force: Whether to replace a file at `out` that is not a sweep.
        device: "cpu" or "gpu". By default, JAX's own choice.
        client: A Dask client or a scheduler's address, to run on a cluster.
        progress: Whether to show a progress bar.

    Returns:
        A table with a variable for each signal and summary, whose attribute `units` is its SI unit.
            A run that fails gives a warning: its `ok` is False, and its `status` says why.

    Raises:
        InputError: If an argument is bad, or the results would not fit in memory or on the disk.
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
        settling_band=settling_band,
        limits=limits,
    )
    design = request.design
    job = request.job
    path = None if out is None else Path(out)
    if path is not None:
        check_writable(path, SWEEP.unless(force))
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
        result = _table(request, runner, ledger, path, force)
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
    """Begin a ledger, or open the one that this very sweep left in `folder`."""
    design = request.design
    noise = request.noise
    layout = runner.layout()
    digest = hashlib.sha256()
    if folder is not None:
        digest.update(f"{runner.fingerprint()} {design.sizes} {list(layout)}".encode())
        for axis, values in design.coordinates.values():
            digest.update(axis.encode() + values.tobytes())
        if noise is not None:
            digest.update(f"noise_seed {noise.seed}".encode())
    shapes = {name: slot.shape for name, slot in layout.items()}
    return Ledger(shapes, design.count, folder, digest.hexdigest())


def _run(
    request: Request,
    runner: Runner,
    workers: Workers,
    ledger: Ledger,
    report: Callable[[str, float], None],
) -> None:
    """Record every run that the ledger lacks."""
    design = request.design
    noise = request.noise
    layout = runner.layout()
    left = np.flatnonzero(~ledger.done)
    done = design.count - len(left)
    with closing(results(workers, design.rows, left)) as finished:
        for runs, values in finished:
            ledger.record(runs, values if noise is None else noise.add(runs, values, layout))
            done += len(runs)
            failed = f", {len(ledger.failures):,} failed" if ledger.failures else ""
            report(f"{done:,} of {design.count:,} runs{failed}", done / design.count)


def _table(
    request: Request, runner: Runner, ledger: Ledger, path: Path | None, force: bool
) -> "xarray.Dataset":
    """Label the finished results. With a `path`, write them there and remove the ledger."""
    from . import netcdf, table  # xarray takes half a second to import.

    result = table.labelled(request, runner.layout(), ledger)
    if path is None:
        return result
    target = netcdf.destination(path, result)
    with ledger.explaining():
        netcdf.write_table(target, result, force)
    if target != path:
        warnings.warn(
            f"{path} is kept, since less of it failed. This sweep is in {target}.", stacklevel=3
        )
    if ledger.folder is not None:
        result = netcdf.read_table(target, lazily=ledger.size > _LOADED_WHOLE)
        ledger.discard()
    return result
