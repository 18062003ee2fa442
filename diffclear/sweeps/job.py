"""What a sweep does with one row of values: the function that is compiled."""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from .. import _keys
from .._fields import Real
from ..dynamics.system import State, System
from ..mechanism.mechanism import Mechanism
from ..simulation.adaptive import Watcher
from ..simulation.solver import Solver
from ..simulation.status import Status
from ..summaries.lyapunov import lyapunov_exponent
from ..summaries.peaks import PeakWatcher
from ..summaries.poincare import drive_period, section_times
from ..summaries.regimes import Regimes, RegimeWatcher
from ..summaries.settling import SETTLING_BAND, settling_time
from .selection import CONTACT_SUMMARIES, Selection
from .signals import Series, Signals, coordinate_outputs, motion_outputs

Row = Float[Array | np.ndarray, " keys"]
"""One run's value for each swept key."""

_RESERVED = ("time", "cycle", "run", "sample", "ok", "status", "steps")
"""The axes of a sweep's table, and the variables that describe each run."""


class Measure(eqx.Module):
    """One variable of a sweep's table for one run: a number, or a series along `axis`."""

    value: Array
    unit: str = eqx.field(static=True)
    axis: tuple[str, ...] = eqx.field(static=True, default=())


class RunResult(NamedTuple):
    """The variables of one run by name, and how its solves ended."""

    measures: Mapping[str, Measure]
    statuses: Mapping[str, Status]
    """Each solve's status, under the words that introduce its failure. The main one is first."""


class _Watchers(NamedTuple):
    """Several watchers that act as one, and keep what they see under their names."""

    members: Mapping[str, Watcher]

    def begin(self, time: Real, state: State) -> dict[str, PyTree]:
        return {name: watcher.begin(time, state) for name, watcher in self.members.items()}

    def see(
        self,
        seen: dict[str, PyTree],
        t0: Real,
        t1: Real,
        path: Callable[[Real], State],
        kept: Array,
    ) -> dict[str, PyTree]:
        members = self.members.items()
        return {name: watcher.see(seen[name], t0, t1, path, kept) for name, watcher in members}


class Job(eqx.Module):
    """A function from a `Row` of values for the `keys` to a `RunResult`.

    The run goes from `start` to the last of `times`, and summaries cover the time from `first`.
    `period` separates the Poincaré points, for which there is room for so many `cycles`.
    """

    mechanism: Mechanism
    solver: Solver
    times: np.ndarray
    start: Real
    first: Real
    period: Real | None
    keys: tuple[str, ...] = eqx.field(static=True)
    outputs: tuple[str, ...] = eqx.field(static=True)
    summaries: tuple[str, ...] = eqx.field(static=True)
    trajectories: bool = eqx.field(static=True)
    cycles: int = eqx.field(static=True, default=0)
    settling_band: Real | dict[str, Real] = SETTLING_BAND
    """A share for all the signals, or a half-width for each of some, in its SI unit."""

    @property
    def selection(self) -> Selection:
        return Selection(self.outputs, self.summaries)

    @property
    def needs_samples(self) -> bool:
        """Whether the signals are read at every one of `times`, and not only at the last."""
        return self.trajectories or not {"deviation", "settling"}.isdisjoint(self.summaries)

    def unit(self, key: str) -> str:
        """Return the SI unit of a swept key. Raises `InputError` if the model has no such key."""
        root = {"solver": self.solver} if key.startswith("solver.") else self.mechanism
        return _keys.scalar(root, key).unit

    def at(self, row: Row) -> tuple[Mechanism, Solver]:
        """Return the mechanism and the solver with the values of one run."""
        values = dict(zip(self.keys, row, strict=True))
        settings = {key: values.pop(key) for key in self.keys if key.startswith("solver.")}
        solver = _keys.replace({"solver": self.solver}, settings)["solver"]
        return self.mechanism.with_values(values), solver

    def period_at(self, row: Row) -> Real:
        """Return the time (s) between one run's Poincaré points."""
        return drive_period(self.at(row)[0]) if self.period is None else self.period

    def least_bytes(self) -> int:
        """Return the size of one run's trajectories and Poincaré points, without tracing it."""
        samples = self.cycles + (len(self.times) if self.trajectories else 0)
        return 8 * (1 + samples * len(Signals(self.mechanism, self.outputs).units))

    def __call__(self, row: Row) -> RunResult:
        mechanism, solver = self.at(row)
        system = System(mechanism, rigid=solver.is_rigid)
        last = self.times[-1]
        listed = Signals(mechanism, self.outputs)
        compared = motion_outputs(mechanism) if "deviation" in self.summaries else []
        sectioned = coordinate_outputs(mechanism) if "poincare" in self.summaries else []
        peaking = self.selection.peak_signals(mechanism)
        watchers = self._watchers(system, peaking)

        # One solve gives the signals for all the summaries, but for two that need one of their own.
        times = jnp.asarray(self.times if self.needs_samples else self.times[-1:])
        section = jnp.zeros(0)
        if sectioned:
            section = section_times(self.period_at(row), self.start, self.first, last, self.cycles)
        signals = Signals(mechanism, (*self.outputs, *compared, *sectioned))
        watcher = _Watchers(watchers) if watchers else None
        series, at_section, status, seen = signals.at(times, section, self.start, solver, watcher)

        # JAX sorts the keys of a plain dict, but keeps the order of these.
        statuses = OrderedDict({"": status})
        measures = OrderedDict()

        scalars = dict(self._ends(times, series, listed))
        if "peaks" in watchers:
            names = (f"{name}.peak" for name in peaking.units)
            scalars.update(zip(names, seen["peaks"].highest, strict=True))
        if "contacts" in watchers:
            scalars.update(_regime_summaries(mechanism, seen["contacts"], last - self.first))
        if compared:
            loose, ideal = self.selection.compared_signals(mechanism)
            nominal = ideal.at(times, section[:0], self.start, solver)
            statuses["without its play, "] = nominal.status
            for name in loose.units:
                error = series[name] - nominal.at_times.get(name, 0.0)
                scalars |= _deviations(name, error, times >= self.first)
        if "lyapunov" in self.summaries:
            exponent, own_status = lyapunov_exponent(
                mechanism, solver, self.start, self.first, last
            )
            scalars["lyapunov_exponent"] = exponent
            statuses["for the Lyapunov exponent, "] = own_status

        summaries = {
            name: Measure(scalars[name], summary.unit)
            for name, summary in self.selection.scalars(mechanism).items()
        }
        if sectioned:
            summaries["poincare_time"] = Measure(section, "s", ("cycle",))
            for name, unit in Signals(mechanism, (*self.outputs, *sectioned)).units.items():
                summaries[f"{name}.poincare"] = Measure(at_section[name], unit, ("cycle",))

        if self.trajectories:
            measures.update(self._trajectories(series, listed, taken={*_RESERVED, *summaries}))
        for name, measure in summaries.items():
            value = jnp.where(status.ok, measure.value, np.nan)  # A failed run has no summaries.
            measures[name] = dataclasses.replace(measure, value=value)
        return RunResult(measures, statuses)

    def _watchers(self, system: System, peaking: Signals) -> dict[str, Watcher]:
        """Return the watchers of the summaries that must see every step, and not only samples."""
        last = self.times[-1]
        watchers: dict[str, Watcher] = {}
        if "peaks" in self.summaries:
            read = peaking.magnitudes(system)
            watchers["peaks"] = PeakWatcher(read, self.first, last, system.has_breaks)
        if "contacts" in self.summaries and system.gap_count:
            watchers["contacts"] = RegimeWatcher(system, self.first, last)
        return watchers

    def _trajectories(
        self, series: Series, listed: Signals, taken: set[str]
    ) -> Iterator[tuple[str, Measure]]:
        """Yield each listed signal's variable. One whose name is `taken` gets a longer one."""
        for name, unit in listed.units.items():
            variable = f"sensors.{name}" if name in taken else name
            yield variable, Measure(series[name], unit, ("time",))

    def _ends(self, times: Array, series: Series, listed: Signals) -> Iterator[tuple[str, Array]]:
        """Yield the final value and the settling time of each signal, if they are wanted."""
        for name in listed.units:
            if "final" in self.summaries:
                yield f"{name}.final", series[name][-1]
            if "settling" in self.summaries:
                band, is_share = self._band_of(name)
                time = settling_time(times, series[name], self.start, band, is_share)
                yield f"{name}.settling_time", time

    def _band_of(self, signal: str) -> tuple[Real, bool]:
        """Return a signal's settling band, and whether that is a share and not a half-width."""
        if not isinstance(self.settling_band, dict):
            return self.settling_band, True
        if signal in self.settling_band:
            return self.settling_band[signal], False
        return SETTLING_BAND, True


def _regime_summaries(
    mechanism: Mechanism, regimes: Regimes, duration: Real
) -> Iterator[tuple[str, Array]]:
    """Yield each contact's count of impacts, and the share of the time that each regime takes."""
    for index, key in enumerate(mechanism.interfaces()):
        touching = regimes.touching[index] / duration
        sustained = regimes.sustained[index] / duration
        free = jnp.maximum(1 - touching, 0.0)
        in_impact = touching - sustained
        values = regimes.impacts[index], free, in_impact, sustained
        for summary, value in zip(CONTACT_SUMMARIES, values, strict=True):
            yield f"{key}.{summary}", value


def _deviations(
    name: str, error: Float[Array, " times"], counted: Bool[Array, " times"]
) -> dict[str, Array]:
    """Return the largest and the RMS `error` of a signal, over the samples that are `counted`."""
    error = jnp.where(counted, error, 0.0)
    rms = jnp.sqrt(jnp.sum(error**2) / jnp.sum(counted))
    largest = jnp.where(jnp.isnan(rms), jnp.nan, jnp.max(jnp.abs(error)))
    return {f"{name}.deviation": largest, f"{name}.rms_deviation": rms}
