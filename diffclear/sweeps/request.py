"""From the arguments of `sweep` to its design and its job, with every check that needs no run."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .._errors import InputError, converting, located, wrong_type
from .._fields import Flag, Number, Text
from ..mechanism.mechanism import Mechanism
from ..simulation.run import TIMES, require_model
from ..simulation.solver import Solver
from ..summaries.poincare import cycle_range
from .design import Design
from .job import SUMMARIES, Job
from .noise import SweepNoise
from .signals import Signals, coordinate_outputs

_MOST_BYTES = 10**12
_MOST_CYCLES = 1_000_000


class Request(NamedTuple):
    """A sweep that is ready to run: its values, what it computes, and the noise added to that."""

    design: Design
    job: Job
    noise: SweepNoise | None


def prepare(
    mechanism: Mechanism,
    parameters: Any,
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
) -> Request:
    require_model(mechanism, solver)
    for name, flag in (("paired", paired), ("trajectories", trajectories)):
        with located(name):
            Flag().convert(flag)
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise wrong_type(seed, "seed", "a whole number from 0 up")
    design, solver = Design(parameters, paired, samples, seed), solver or Solver()
    with located("start"):
        start = Number("s").convert(start)
    times = _times(times, start)
    wanted = _texts("summaries", summaries, Text(SUMMARIES)) if summaries is not None else ()
    if summaries is None and not trajectories:
        wanted = SUMMARIES[:2]
    listed = _texts("outputs", outputs, Text())
    if not (listed or mechanism.sensors):
        listed = tuple(coordinate_outputs(mechanism))
    job = Job(
        mechanism,
        solver,
        times,
        start,
        start + _seconds("settle", settle),
        None if period is None else _seconds("period", period),
        design.keys,
        listed,
        wanted,
        trajectories,
    )
    _check_keys(job, design)
    _check_summaries(job)
    _check_size(job, design)
    if "poincare" in wanted:
        job = _with_cycles(job, design)
        _check_size(job, design)
    with located("noise_seed"):
        noise = None if noise_seed is None else SweepNoise(noise_seed, design, job)
    return Request(design, job, noise)


def _check_size(job: Job, design: Design) -> None:
    if (size := design.count * job.least_bytes()) > _MOST_BYTES:
        raise InputError(
            f"would give {size / 1e9:,.0f} GB of results, and the limit is {_MOST_BYTES / 1e9:,.0f}"
            " GB. Use fewer values or samples, or keep only summaries, with trajectories = false.",
            "parameters",
        )


def _times(times: Any, start: float) -> np.ndarray:
    with converting(times, "times", TIMES):
        times = np.array(times, dtype=float)
    if times.ndim != 1 or len(times) == 0:
        raise InputError(f"must be {TIMES}, not shape {times.shape}.", "times")
    if not (np.all(np.diff(times, prepend=start) >= 0) and np.isfinite(times[-1] - start)):
        raise InputError("must be finite, in order, and not before the start.", "times")
    return times


def _texts(name: str, given: Any, spec: Text) -> tuple[str, ...]:
    with located(name):
        if isinstance(given, str) or not isinstance(given, Sequence):
            given = [given]
        return tuple(dict.fromkeys(map(spec.convert, given)))


def _seconds(name: str, given: Any) -> Any:
    with located(name):
        value = Number("s").convert(given)
        if not 0 <= value < np.inf:
            raise InputError(f"must be a time from 0 up, not {given!r}.")
    return value


def _check_keys(job: Job, design: Design) -> None:
    with located("parameters"):
        for key in design.keys:
            job.unit(key)
        # Some values may be invalid, and only fail their runs. If none is valid, say so now.
        errors = []
        for row in design.rows(np.unique(np.linspace(0, design.count - 1, 200).astype(int))):
            try:
                job.at(row)
                break
            except InputError as error:
                errors.append(error)
        if len(errors) == design.count:
            raise errors[0]
    for name in Signals(job.mechanism, job.outputs).units if job.trajectories else ():
        if name in design.keys:
            raise InputError(f"{name!r} is also a swept key. Remove it.", "outputs")


def _check_summaries(job: Job) -> None:
    if not (job.trajectories or job.summaries):
        raise InputError("is empty, so nothing would be kept. Name some.", "summaries")
    if job.summaries and not job.first < job.times[-1]:
        raise InputError("leaves no time to summarise. Shorten it, or run for longer.", "settle")
    if job.period is not None and not ("poincare" in job.summaries and job.period > 0):
        raise InputError('must be positive, and needs "poincare" among the summaries.', "period")
    for name in ("peaks", "contacts", "lyapunov") if job.solver.is_rigid else ():
        if name in job.summaries:
            problem = f'{name!r} needs a smooth solver, not method = "moreau". Change one of them.'
            raise InputError(problem, "summaries")
    if "deviation" in job.summaries:
        job.mechanism.without_play()


def _with_cycles(job: Job, design: Design) -> Job:
    """With room for the run that has the most Poincaré points."""

    def count(row: Any) -> Any:
        return cycle_range(job.period_at(row), job.start, job.first, job.times[-1])[1]

    counts = np.asarray(jax.jit(jax.vmap(count))(design.rows(np.arange(design.count))))
    most = np.max(counts[np.isfinite(counts)], initial=0)
    if not 1 <= most <= _MOST_CYCLES:
        problem = f"must give from 1 to {_MOST_CYCLES:,} Poincaré points in the run, not {most:g}."
        raise InputError(f"{problem} Change it or the duration.", "period")
    return dataclasses.replace(job, cycles=int(most))
