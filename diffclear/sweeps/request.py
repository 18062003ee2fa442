"""From the arguments of `sweep` to its design and its job, with every check that needs no run."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from .._errors import InputError, converting, located, suggest, wrong_type
from .._fields import Flag, Number, Real
from ..mechanism.measured import require_recorded
from ..mechanism.mechanism import Mechanism
from ..simulation.run import TIMES, require_model
from ..simulation.solver import Solver
from ..summaries.poincare import cycle_range
from ..summaries.settling import SETTLING_BAND
from .design import Design, Values
from .job import Job, Row
from .limits import Limit, checked_limits
from .noise import SweepNoise
from .selection import select
from .signals import Signals

_MOST_BYTES = 10**12
_MOST_CYCLES = 1_000_000
_FEWEST_SETTLING_SAMPLES = 20


class Request(NamedTuple):
    """A sweep that is ready to run: its values, what it computes, and the noise added to that."""

    design: Design
    job: Job
    noise: SweepNoise | None
    limits: Mapping[str, tuple[float, float]]


def prepare(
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
) -> Request:
    """Check the arguments of `sweep`, which describes them. Raises `InputError` if one is bad."""
    require_model(mechanism, solver)
    for name, flag in (("paired", paired), ("trajectories", trajectories)):
        with located(name):
            Flag().convert(flag)
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise wrong_type(seed, "seed", "a whole number from 0 up")
    design = Design(parameters, paired, samples, seed)
    solver = solver or Solver()
    with located("start"):
        origin = Number("s").convert(start)
    sample_times = _times(times, origin)
    first = origin + _seconds("settle", settle)
    section_period = None if period is None else _seconds("period", period)
    selection = select(mechanism, outputs, summaries, trajectories)
    job = Job(
        mechanism=mechanism,
        solver=solver,
        times=sample_times,
        start=origin,
        first=first,
        period=section_period,
        keys=design.keys,
        outputs=selection.outputs,
        summaries=selection.summaries,
        trajectories=trajectories,
    )
    require_recorded(mechanism, origin, job.times[-1])
    _check_keys(job, design)
    _check_summaries(job)
    _check_size(job, design)  # This comes first, since `_with_cycles` visits every run.
    if settling_band is not None:
        with located("settling_band"):
            job = dataclasses.replace(job, settling_band=_settling_band(job, settling_band))
    if "poincare" in job.summaries:
        job = _with_cycles(job, design)
        _check_size(job, design)
    with located("noise_seed"):
        noise = None if noise_seed is None else SweepNoise(noise_seed, design, job)
    ranges = {} if limits is None else checked_limits(limits, job.selection.scalars(mechanism))
    if ranges and samples is None:
        problem = "need builds that are drawn at random. Give a key a distribution, and samples."
        raise InputError(problem, "limits")
    return Request(design, job, noise, ranges)


def _check_size(job: Job, design: Design) -> None:
    size = design.count * job.least_bytes()
    if size > _MOST_BYTES:
        raise InputError(
            f"would give {size / 1e9:,.0f} GB of results, and the limit is {_MOST_BYTES / 1e9:,.0f}"
            " GB. Use fewer values or samples, or keep only summaries, with trajectories = false.",
            "parameters",
        )


def _times(times: ArrayLike, start: Real) -> np.ndarray:
    with converting(times, "times", TIMES):
        times = np.array(times, dtype=float)
    if times.ndim != 1 or len(times) == 0:
        raise InputError(f"must be {TIMES}, not shape {times.shape}.", "times")
    if not (np.all(np.diff(times, prepend=start) >= 0) and np.isfinite(times[-1] - start)):
        raise InputError("must be finite, in order, and not before the start.", "times")
    return times


def _seconds(argument: str, seconds: object) -> Real:
    with located(argument):
        value = Number("s").convert(seconds)
        if not 0 <= value < np.inf:
            raise InputError(f"must be a time from 0 up, not {seconds!r}.")
    return value


def _settling_band(job: Job, band: object) -> Real | dict[str, Real]:
    if "settling" not in job.summaries:
        raise InputError('has no effect without "settling" among the summaries. Add that.')
    if not isinstance(band, Mapping):
        share = Number().convert(band)
        if not 0 < share < 1:
            raise InputError(f"must be a share between 0 and 1, such as {SETTLING_BAND}.")
        return share
    signals = Signals(job.mechanism, job.outputs).units
    widths = {}
    for name, width in band.items():
        with located(str(name)):
            if name not in signals:
                cure = suggest(str(name), signals)
                raise InputError(f"is not a sensor or a listed output. {cure}")
            width = Number().convert(width)
            if not width > 0:
                raise InputError("must be greater than 0.")
        widths[name] = width
    return widths


def _check_keys(job: Job, design: Design) -> None:
    with located("parameters"):
        for key in design.keys:
            job.unit(key)  # This raises if the model has no such key.
        # Some values may be invalid, and only fail their runs. If none is valid, say so now.
        errors = []
        for row in design.spread_rows():
            try:
                job.at(row)
                break
            except InputError as error:
                errors.append(error)
        if len(errors) == design.count:
            raise errors[0]
    if job.trajectories:
        for name in Signals(job.mechanism, job.outputs).units:
            if name in design.keys:
                raise InputError(f"{name!r} is also a swept key. Remove it.", "outputs")


def _check_summaries(job: Job) -> None:
    if not (job.trajectories or job.summaries):
        raise InputError("is empty, so nothing would be kept. Name some.", "summaries")
    if job.summaries and not job.first < job.times[-1]:
        raise InputError("leaves no time to summarise. Shorten it, or run for longer.", "settle")
    if job.period is not None and not ("poincare" in job.summaries and job.period > 0):
        raise InputError('must be positive, and needs "poincare" among the summaries.', "period")
    if "settling" in job.summaries and len(job.times) < _FEWEST_SETTLING_SAMPLES:
        problem = (
            f"'settling' is read from the samples, and needs {_FEWEST_SETTLING_SAMPLES} or more."
        )
        raise InputError(f"{problem} Sample several times in each swing.", "summaries")
    for name in ("peaks", "contacts", "lyapunov"):
        if job.solver.is_rigid and name in job.summaries:
            problem = f'{name!r} needs a smooth solver, not method = "moreau". Change one of them.'
            raise InputError(problem, "summaries")
    if "deviation" in job.summaries:
        job.mechanism.without_play()  # Any refusal comes now, and not while the job is traced.


def _with_cycles(job: Job, design: Design) -> Job:
    """Return the job with room for the run that has the most Poincaré points."""

    def count(row: Row) -> Array:
        return cycle_range(job.period_at(row), job.start, job.first, job.times[-1])[1]

    counts = np.asarray(jax.jit(jax.vmap(count))(design.rows(np.arange(design.count))))
    most = np.max(counts[np.isfinite(counts)], initial=0)
    if not 1 <= most <= _MOST_CYCLES:
        problem = f"must give from 1 to {_MOST_CYCLES:,} Poincaré points in the run, not {most:g}."
        raise InputError(f"{problem} Change it or the duration.", "period")
    return dataclasses.replace(job, cycles=int(most))
