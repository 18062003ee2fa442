"""`tolerance_study`: the percentiles, yield and sensitivities of a sweep's random builds."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from .._errors import InputError, located, require_type
from .._units import Unit, Units, display_unit
from ..identification.result import Estimate
from ..sweeps.limits import Limit, checked_limits, require_summary
from .sensitivity import SobolIndices, fewest_runs, sobol_indices

if TYPE_CHECKING:
    import xarray

PERCENTILES = (1, 5, 50, 95, 99)

_MOST_SHOWN = 6
"""How many responses a study shows by default, unless more than that have limits."""

_ROUNDING = 1e-9
"""A response whose spread is less than this share of its size is taken not to vary."""

_IRREGULAR = 0.5
"""A response is irregular if the parameters' smooth effects explain less than this share."""


class Variable(NamedTuple):
    """A parameter's `values` in every build, in the SI `unit`, and the unit to be `shown` in.

    `quantiles` describe the distribution that they were drawn from, if the sweep recorded it.
    """

    values: np.ndarray
    unit: str
    shown: Unit
    quantiles: np.ndarray | None = None


class Sensitivity(NamedTuple):
    """A parameter's Sobol' indices, which are shares of a response's variance.

    Attributes:
        total: The share that would go if the parameter were made exact. It includes interactions,
            so the totals of several parameters can add up to more than 1.
        interval: The 95 % interval of `total`. Its upper end takes in any variance that is not
            explained, since that could be any parameter's.
        first_order: The share that the parameter causes by itself.
    """

    total: float
    interval: tuple[float, float]
    first_order: float


@dataclasses.dataclass(frozen=True, eq=False)
class Response:
    """How one summary varies over the builds of a tolerance study.

    Attributes:
        values: Its value in every build, in SI units. It is NaN where the run failed, and a
            settling time is infinite where the signal did not settle.
        unit: Its SI unit.
        shown: The unit in which reports and plots give it.
        limit: The lower and upper limit in SI units, of which one may be infinite, or None.
        parameters: The drawn parameters, by key.
    """

    values: np.ndarray = dataclasses.field(repr=False)
    unit: str
    shown: Unit
    limit: tuple[float, float] | None
    parameters: Mapping[str, Variable] = dataclasses.field(repr=False)

    @cached_property
    def percentiles(self) -> dict[int, Estimate]:
        """The 1st, 5th, 50th, 95th and 99th percentile of the runs that succeeded.

        Each interval lies between two of the ordered values, and assumes no distribution. It is
        None where the runs are too few to bound it on both sides. A percentile is not `usable` if
        less than one run is expected beyond it.
        """
        ordered = np.sort(self.values[~np.isnan(self.values)])
        return {percent: _percentile(ordered, percent, self.unit) for percent in PERCENTILES}

    @property
    def passes(self) -> np.ndarray:
        """Whether each build keeps within the limit. One whose run failed does not."""
        lower, upper = self.limit or (-math.inf, math.inf)
        return (lower <= self.values) & (self.values <= upper)

    @property
    def within(self) -> Estimate | None:
        """The share of builds within the limit, with its 95 % interval. None without a limit."""
        return None if self.limit is None else _proportion(self.passes)

    @property
    def varies(self) -> bool:
        """Whether the finite values differ by more than rounding."""
        finite = self.values[np.isfinite(self.values)]
        return len(finite) > 1 and bool(np.ptp(finite) > _ROUNDING * np.abs(finite).max())

    @cached_property
    def _indices(self) -> SobolIndices | None:
        finite = np.isfinite(self.values)
        if not self.varies or finite.sum() < fewest_runs(len(self.parameters)):
            return None
        inputs = np.column_stack([parameter.values for parameter in self.parameters.values()])
        # Where some builds have no value, the rest are no longer a sample of the distributions.
        populations = [p.quantiles if finite.all() else None for p in self.parameters.values()]
        return sobol_indices(inputs[finite], self.values[finite], populations)

    @property
    def sensitivities(self) -> dict[str, Sensitivity]:
        """Each parameter's `Sensitivity` by key, with the one that matters most first.

        It is empty if the response does not vary, or the runs are too few for the parameters.
        """
        indices = self._indices
        if indices is None:
            return {}
        lowest = np.clip(indices.total - indices.margin, 0, 1)
        highest = np.clip(indices.total + indices.margin + 1 - indices.explained, 0, 1)
        found = {
            key: Sensitivity(
                total=float(indices.total[column]),
                interval=(float(lowest[column]), float(highest[column])),
                first_order=float(indices.first_order[column]),
            )
            for column, key in enumerate(self.parameters)
        }
        return dict(sorted(found.items(), key=lambda item: -item[1].total))

    @property
    def explained(self) -> float | None:
        """The share of the variance that the parameters' smooth effects explain.

        The rest comes from jumps or chaos, or is too fine for so few runs. It is None where there
        are no `sensitivities`.
        """
        return None if self._indices is None else self._indices.explained

    @property
    def drivers(self) -> tuple[str, ...]:
        """The parameter that matters most, and any that the runs cannot tell from it.

        It is empty if no parameter is shown to have an effect.
        """
        indices = self._indices
        if indices is None:
            return ()
        # Another parameter is as much a driver if its interval reaches the leader's.
        floor = (indices.total - indices.margin)[np.argmax(indices.total)]
        ceilings = dict(zip(self.parameters, indices.total + indices.margin, strict=True))
        return tuple(key for key in self.sensitivities if ceilings[key] >= floor > 0)


@dataclasses.dataclass(frozen=True, eq=False)
class ToleranceStudy:
    """What `tolerance_study` found. `write_report` and `plot.tolerance_study` show it.

    Attributes:
        responses: A `Response` for every summary that is one number a build, by name.
        main: The names of the responses that reports and plots show in full.
        parameters: The drawn parameters, by key.
        case: The values of any keys that were swept on a grid, and are fixed in this study.
        failures: Why each failed run failed, by its number.
    """

    responses: Mapping[str, Response] = dataclasses.field(repr=False)
    main: tuple[str, ...]
    parameters: Mapping[str, Variable] = dataclasses.field(repr=False)
    case: Mapping[str, Variable] = dataclasses.field(repr=False)
    failures: Mapping[int, str] = dataclasses.field(repr=False)

    @property
    def builds(self) -> int:
        """How many builds were drawn."""
        return len(next(iter(self.parameters.values())).values)

    @property
    def within(self) -> Estimate | None:
        """The share of builds within all the limits at once, or None if there are no limits.

        Its 95 % interval is Clopper and Pearson's. A build whose run failed counts as outside.
        """
        passes = [response.passes for response in self.responses.values() if response.limit]
        return _proportion(np.all(passes, axis=0)) if passes else None

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences on what limits the study: failed runs, too few runs and irregular responses."""
        return tuple(self._warnings())

    def _warnings(self) -> Iterator[str]:
        if self.failures:
            yield (
                f"{len(self.failures):,} of {self.builds:,} runs FAILED. They are left out of the "
                "percentiles and sensitivities, and count as outside any limit. The first: "
                f"{next(iter(self.failures.values()))}"
            )
        needed = fewest_runs(len(self.parameters))
        if self.builds - len(self.failures) < needed:
            yield f"The runs are too few to rank the parameters. Raise samples to {needed} or more."
        irregular = []
        for name in self.main:
            response = self.responses[name]
            if unsettled := int(np.isinf(response.values).sum()):
                yield (
                    f"{name}: {unsettled:,} of {self.builds:,} builds did not settle, and are left "
                    "out of its sensitivities. Run for longer, or widen settling_band."
                )
            if response.explained is not None and response.explained < _IRREGULAR:
                irregular.append(name)
        if irregular:
            yield (
                "Smooth effects of the parameters explain less than half of the variance of "
                f"{', '.join(irregular)}. The rest is jumps or chaos, or needs more samples."
            )


def tolerance_study(
    table: "xarray.Dataset",
    limits: Mapping[str, Limit] | None = None,
    *,
    names: Sequence[str] | None = None,
    units: Units | None = None,
) -> ToleranceStudy:
    """Analyse a sweep over random builds: their spread, their yield, and what matters most.

    Args:
        table: What `sweep` returns, or `xarray.open_dataset` of its file. Its parameters must have
            been drawn from distributions, and it must have summaries. If it also has a grid,
            choose one point of that, as in `table.isel({key: 0})`.
        limits: For some summaries by name, the greatest magnitude that is allowed, or
            `(lower, upper)` with None for an open end, in SI units. They replace any that the sweep
            was given.
        names: The summaries to show in full. By default these are the ones with limits, and then
            those of the sensors and listed outputs, up to six in all.
        units: The units to show values in, such as a study's `units`.

    Raises:
        InputError: If the table has no random builds or no summaries, or a name is not in it.
    """
    from ..sweeps.table import LIMITS, SIGNAL, checked_table  # xarray is slow to import.

    table = checked_table(table)
    require_type(units, Mapping | None, "units", "units by key, such as study.units")
    units = units or {}
    summaries = _summaries(table)
    if limits is None:
        limits = {n: tuple(v.attrs[LIMITS]) for n, v in summaries.items() if LIMITS in v.attrs}
    ranges = checked_limits(limits, summaries)

    parameters = {}
    case = {}
    for key, array in table.coords.items():
        if "units" in array.attrs and array.dims == ("sample",):
            parameters[str(key)] = _variable(array, units)
        elif "units" in array.attrs and not array.dims:
            case[str(key)] = _variable(array, units)

    is_ok = table["ok"].values
    responses = {}
    for name, array in summaries.items():
        variable = _variable(array, units)
        values = np.where(is_ok, variable.values, np.nan)
        responses[name] = Response(
            values, variable.unit, variable.shown, ranges.get(name), parameters
        )

    if names is None:
        listed = {name for name, array in summaries.items() if SIGNAL in array.attrs}
        names = _main_responses(responses, listed)
    names = [names] if isinstance(names, str) else names
    require_type(names, Sequence, "names", "a list of summaries' names")
    for name in names:
        with located(f"names.{name}"):
            require_summary(name, responses)
    failures = {int(run): str(table["status"].values[run]) for run in np.flatnonzero(~is_ok)}
    return ToleranceStudy(responses, tuple(names), parameters, case, failures)


def _summaries(table: "xarray.Dataset") -> dict[str, "xarray.DataArray"]:
    """Return the variables that are one number a build, if the table is of random builds alone."""
    if "sample" not in table["ok"].dims:
        problem = "has no random builds. Sweep over distributions, with a number of samples."
        raise InputError(problem, "table")
    grid = [axis for axis in table["ok"].dims if axis != "sample"]
    if grid:
        axis = grid[0]
        problem = f"has a grid along {axis!r}. Choose one point, as in table.isel({{{axis!r}: 0}})."
        raise InputError(problem, "table")
    summaries = {
        str(name): variable
        for name, variable in table.data_vars.items()
        if variable.dims == ("sample",) and "units" in variable.attrs
    }
    if not summaries:
        raise InputError('has no summaries. Sweep with some, such as ["peaks", "final"].', "table")
    return summaries


def _variable(array: "xarray.DataArray", units: Units) -> Variable:
    from ..sweeps.table import QUANTILES, SIGNAL, unit_of

    values = np.asarray(array.values, float)
    unit = unit_of(array)
    # A summary is shown in the unit of its signal, unless it is a time.
    keys = [str(array.name)]
    if SIGNAL in array.attrs and not keys[0].endswith(".settling_time"):
        keys += [f"sensors.{array.attrs[SIGNAL]}", array.attrs[SIGNAL]]
    key = next((key for key in keys if key in units), keys[0])
    typical = np.abs(values[np.isfinite(values)]).max(initial=0.0)
    shown = display_unit(units, key, unit, typical)
    return Variable(values, unit, shown, array.attrs.get(QUANTILES))


def _main_responses(responses: Mapping[str, Response], listed: set[str]) -> list[str]:
    """Choose those with limits, then the `listed` signals' or, failing these, the contacts'."""
    limited = [name for name, response in responses.items() if response.limit]
    others = [name for name in responses if name not in limited]
    informative = [name for name in others if responses[name].varies] or others
    preferred = (
        [name for name in informative if name in listed and not name.endswith("rms_deviation")]
        or [name for name in informative if name.endswith((".normal_force.peak", ".impacts"))]
        or informative
    )
    preferred.sort(key=lambda name: not name.endswith((".final", ".settling_time")))
    return limited + preferred[: max(_MOST_SHOWN - len(limited), 0)]


def _percentile(ordered: np.ndarray, percent: int, unit: str) -> Estimate:
    count = len(ordered)
    share = percent / 100
    if not count:
        return Estimate(math.nan, unit, None, usable=False)
    # A build that never settled is infinite, and would make the interpolation NaN.
    highest = ordered[math.ceil(share * (count - 1))]
    value = highest if np.isinf(highest) else np.quantile(np.minimum(ordered, highest), share)
    # The number of values below the true percentile is binomial, whatever their distribution.
    low, high = scipy.stats.binom.ppf([0.025, 0.975], count, share).astype(int)
    is_bounded = low > 0 and high < count
    interval = (float(ordered[low - 1]), float(ordered[high])) if is_bounded else None
    return Estimate(float(value), unit, interval, usable=count * min(percent, 100 - percent) >= 100)


def _proportion(passes: np.ndarray) -> Estimate:
    low, high = scipy.stats.binomtest(int(passes.sum()), len(passes)).proportion_ci()
    return Estimate(float(passes.mean()), "", (float(low), float(high)))
