"""A study arranged for fitting: its unknowns, its data, and the noise that weighs them."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial

import jax
import numpy as np

from .. import _keys
from .._errors import InputError, located, suggest
from .._fields import Real, Role, Weights
from ..dynamics.outline import outline
from ..mechanism.cycle import at_pace
from ..mechanism.mechanism import Mechanism
from ..recordings.noise import noise_level
from ..recordings.recording import Recording
from ..simulation.twists import only_twists
from .forward import ForwardModel, Trajectory, Window
from .model import Model
from .monitor import Monitor
from .parameters import HELD, PriorRows, Unknowns
from .priors import DEVIATIONS
from .result import Checkpoint
from .rig.kinds import Fault, FaultKind
from .rig.rig import Rig
from .rig.sensor_errors import LONGEST_DELAY, SensorErrors
from .rig.timing import PHASE, roughly_timed, timing_priors
from .standstill import standstill
from .study import Study
from .weights import WeightCoordinates

_FINEST = 1e-3


class Problem:
    """A study arranged for the estimators, with all by which its `rig` may differ from it.

    Its points have one coordinate for each of the `unknowns`, and its `forwards` give the residuals
    of each recording at a point.
    """

    def __init__(self, study: Study, monitor: Monitor | None = None) -> None:
        study.require_fit()
        self.study = study
        self.monitor = monitor or Monitor()
        self._mechanisms = list(map(study.mechanism_behind, study.recordings))
        # Twists are about a thousandth of the rigid motion, and they alone are modelled then.
        self.finest = _FINEST**2 if self.by_twists else _FINEST
        """The share of a signal's spread below which no model is trusted."""
        sensors = study.mechanism.sensors
        self.noise = {name: _noise_scale(name, study, self.finest) for name in sensors}
        """Each sensor's noise in SI units. All residuals are divided by it."""
        self.standstills = list(map(partial(standstill, study), self._mechanisms, study.recordings))
        """For each recording, the samples of each drive sensor that are left out as stuck."""
        self._arrange(Rig(), WeightCoordinates.of(study.learned_values()))
        self.reported = {
            index: name
            for index, (name, key) in enumerate(self.unknowns.fitted.items())
            if not study.is_only_a_start(key)
        }
        """The names of the coordinates that are the user's estimates, by index."""
        ages = [np.repeat(f.times - f.origin, f.present.sum(axis=1)) for f in self.forwards]
        self.ages = np.sort(np.concatenate(ages))
        """The time (s) of every measured value since its recording's start, in increasing order."""
        self.duration = float(self.ages[-1])

    def _arrange(self, rig: Rig, weights: WeightCoordinates) -> None:
        """Set all that depends on the rig, and on the coordinates of the learned values."""
        self.rig = rig
        self.mechanism = self.study.mechanism.with_values(rig.additions)
        """The study's mechanism, with what the rig adds to it."""
        self.unknowns = self._unknowns(weights)
        self.priors = self.unknowns.priors
        entries = dict(_keys.entries(self.mechanism))
        self.entries = {name: entries[key] for name, key in self.unknowns.keys.items()}
        """The declaration of each coordinate that is a value of the mechanism, by its name."""
        self.forwards = list(map(self._forward, range(len(self._mechanisms)), self._mechanisms))
        """The forward model of each recording."""

    @property
    def size(self) -> int:
        """The number of coordinates in a point."""
        return len(self.unknowns.names)

    def bounds(self) -> dict[str, tuple[float, float]]:
        """Return the range that is searched for each reported estimate, by name, in SI units."""
        lower, upper = self.unknowns.scaling.lower, self.unknowns.scaling.upper
        return {name: (float(lower[i]), float(upper[i])) for i, name in self.reported.items()}

    def nominal_values(self) -> dict[str, float]:
        """Return the value that the model had before the fit, for each estimate that had one."""
        values = self.study.mechanism.values()
        keys = {name: self.unknowns.keys[name] for name in self.reported.values()}
        return {name: float(values[key]) for name, key in keys.items() if key in values}

    def _unknowns(self, weights: WeightCoordinates) -> Unknowns:
        study = self.study
        effects = list(self.rig.effects(study.mechanism.sensors))
        shared = {**study.priors(), **self.rig.priors}
        for key in timing_priors(study.mechanism, study.recordings[0]):
            shared.pop(key, None)  # The recording has said more of it.
        timings = [self.rig.timing_priors(study, recording) for recording in study.recordings]
        priors = [shared | timing for timing in timings]
        unknowns = Unknowns(
            study.parameters, priors, study.recordings, weights, effects, separate=timings[0]
        )
        indices = np.array(list(map(unknowns.names.index, self.rig.held)), int)
        unknowns.prior = unknowns.prior.with_weights(indices, HELD)
        for (effect, _), indices in unknowns.effects.items():
            if effect.kind is FaultKind.RUN_IN:
                unknowns.prior = unknowns.prior.with_weights(indices, 0.0)
            if effect.kind is FaultKind.DELAY:
                unknowns.prior = unknowns.prior.with_weights(indices, self._delay_weight())
        return unknowns

    def _delay_weight(self) -> float:
        """Return the weight of a delay's prior: within a sample, and within a drive's phase."""
        recordings = [r.as_recorded for r in self.study.recordings]
        interval = min(r.interval(name) for r in recordings for name in r.signals)
        samples = min(1.0, PHASE / self.rig.rate / interval)
        return 2 * DEVIATIONS * LONGEST_DELAY / samples

    @property
    def stated_prior(self) -> PriorRows:
        """The unknowns' prior, with each fault that has a key allowed its tolerance."""
        keys = [key for key in self.rig.held if key in self.rig.faults]
        indices = np.array(list(map(self.unknowns.names.index, keys)), int)
        priors = [self.priors[key] for key in keys]
        weights = [DEVIATIONS * np.ptp(p.limits) / (p.upper - p.centre) for p in priors]
        return self.unknowns.prior.with_weights(indices, np.array(weights))

    @property
    def faults(self) -> list[Fault]:
        """All the faults that the rig may have."""
        by_part: dict[tuple[FaultKind, str], list[int]] = {}
        for key, kind in self.rig.faults.items():
            by_part.setdefault((kind, key.split(".")[1]), []).append(self.unknowns.names.index(key))
        return [
            *(Fault(*part, 0, np.array(indices)) for part, indices in by_part.items()),
            *(
                Fault(FaultKind(effect.kind), effect.owner, recording, indices)
                for (effect, recording), indices in self.unknowns.effects.items()
                if effect.kind is not FaultKind.RUN_IN
            ),
        ]

    @property
    def searched(self) -> np.ndarray:
        """A mask of the coordinates whose range is too wide for a descent to cross alone."""
        mask = self.unknowns.prior.weights == 0
        is_timing = self.is_timing
        for key, prior in self.priors.items():
            index = self.unknowns.names.index(key)
            is_wide = prior.lower >= 0 and prior.upper > 2 * prior.lower
            mask[index] |= is_wide and not is_timing[index] and key not in self.rig.faults
        for recording, used in zip(self.study.recordings, self.unknowns.used_by, strict=True):
            roughly = roughly_timed(self.study.mechanism, recording)
            for key, index in zip(self.unknowns.model_keys, used, strict=False):
                mask[index] |= key in roughly
        return mask

    @property
    def is_timing(self) -> np.ndarray:
        """A mask of the speeds and phases that each recording has for itself."""
        return self.unknowns.is_separate & np.isin(self.unknowns.names, list(self.priors))

    @property
    def copies(self) -> float:
        """How many excerpts there are of each recording. The model errs alike in all of them."""
        recordings = self.study.recordings
        return len(recordings) / len({recording.source for recording in recordings})

    @property
    def plays(self) -> list[int]:
        """The indices of the fitted clearances and backlashes."""
        return [i for i, name in self.reported.items() if self.entries[name].spec.role is Role.PLAY]

    def on(self, rig: Rig, weights: WeightCoordinates | None = None) -> "Problem":
        """Return the same problem on another rig, whose unknowns follow the study's own.

        It may have other coordinates for the learned `weights` too.
        """
        other = copy.copy(self)
        other._arrange(rig, weights or self.unknowns.weights)
        return other

    def starting_point(self, prior: PriorRows) -> np.ndarray:
        """Return the point of the mechanism's own values, but for those that have a `prior`."""
        has_prior = prior.weights > 0
        has_prior[self.unknowns.learned] = ~prior.free[self.unknowns.learned]
        return np.where(has_prior, prior.centre, self.point({}))

    def runs(self, point: np.ndarray) -> list[Trajectory]:
        """Return the run from the initial state along the whole of each recording."""
        return [f.run(Window(0, len(f), point[f.used])) for f in self.forwards]

    def with_models(self, changes: Iterable[Mapping[str, object]]) -> "Problem":
        """Return the same problem, with these `changes` to the fields of each recording's model."""
        other = copy.copy(self)
        other.forwards = []
        for forward, fields in zip(self.forwards, changes, strict=True):
            model = dataclasses.replace(forward.model, **jax.device_put(fields))
            other.forwards.append(dataclasses.replace(forward, model=model))
        return other

    def with_inputs(self, recordings: Sequence[Recording]) -> "Problem":
        """Return the same problem, with the model following these recordings' inputs instead."""
        mechanisms = map(self.study.mechanism_behind, recordings)
        return self.with_models(
            {"mechanism": m.with_values(self.rig.additions)} for m in mechanisms
        )

    @cached_property
    def is_prescribed(self) -> bool:
        """Whether nothing is integrated, so that the solver's tolerance has no effect."""
        return outline(self.mechanism_at(self.point({}))).is_prescribed

    @cached_property
    def by_twists(self) -> bool:
        """Whether only the twists of an arm's gears are integrated, about its rigid motion."""
        return only_twists(self._mechanisms[0])

    @property
    def has_unknown_state(self) -> bool:
        """Whether the initial state must be found. A machine that follows its motors has none."""
        return self.study.initial_state == "unknown" and not (self.is_prescribed or self.by_twists)

    def _forward(self, index: int, mechanism: Mechanism) -> ForwardModel:
        """Build the forward model of one recording, whose inputs `mechanism` already follows."""
        study, unknowns = self.study, self.unknowns
        recording, used = study.recordings[index], unknowns.used_by[index]
        keys = unknowns.model_keys
        scaling = unknowns.scaling.part(used)
        solver = dataclasses.replace(study.solver, gradients="forward")
        absent = np.full(len(recording.times), np.nan)
        measured = np.stack([recording.signals.get(name, absent) for name in self.noise], axis=1)
        bounds = dict(zip(keys, zip(scaling.lower, scaling.upper, strict=True), strict=False))
        delays = [
            bounds.get(f"sensors.{name}.delay", (sensor.delay or 0.0,) * 2)
            for name, sensor in study.mechanism.sensors.items()
        ]
        least_delays, most_delays = np.array(delays).T
        if study.mechanism.measured_inputs():
            # The last readings of a sensor that leads answer to inputs that were never recorded.
            measured[recording.times[:, None] - least_delays > recording.times[-1]] = np.nan
            if np.isnan(measured).all():
                problem = f"a sensor's delay may lead by more than {recording.name} lasts."
                raise InputError(f"{problem} Raise its lower bound.", "fit.parameters")
        for name, is_stuck in self.standstills[index].items():
            measured[is_stuck, list(self.noise).index(name)] = np.nan
        times = recording.times - recording.shift
        origin = recording.origin - recording.shift
        disturbances = self.rig.disturbances
        errors = None
        size = len(used) - bool(self.rig.cycle)
        if disturbances is not None:
            span = {"start": origin, "duration": times[-1] - origin}
            span = {field: np.float64(seconds) for field, seconds in span.items()}
            wanders = {name: part._replace(**span) for name, part in disturbances.wanders.items()}
            disturbances = disturbances._replace(wanders=wanders)
            interval = min(map(recording.as_recorded.interval, recording.signals))
            errors = SensorErrors.of(times, measured, interval, self.rig.rate)
            size -= 3 * len(self.noise)
        model = Model(
            mechanism.with_values(self.rig.additions),
            solver,
            scaling.part(np.arange(size)),
            keys,
            unknowns.weights.embedding,
            disturbances,
            self.by_twists,
        )
        return ForwardModel(
            model=jax.device_put(model),
            used=used,
            times=times,
            measured=np.nan_to_num(measured),
            present=np.isfinite(measured),
            noise=np.array(list(self.noise.values())),
            origin=origin,
            padded_length=max(len(other.times) for other in study.recordings),
            lag=float(max(*most_delays, 0.0) + (recording.band.reach if recording.band else 0.0)),
            monitor=self.monitor,
            tolerance=float(solver.tolerance),
            errors=errors,
            cycle=self.rig.cycle,
            is_prescribed=outline(model.mechanism).is_prescribed,
        )

    def count(self, horizon: float) -> int:
        """Count the values that were measured in the first `horizon` seconds of the recordings."""
        return int(np.searchsorted(self.ages, horizon, side="right"))

    def note(self, point: np.ndarray, mean_square: float, share: float) -> None:
        """Add a stage to the history: its residuals' `mean_square` on a `share` of the data."""
        values = self.unknowns.scaling.values(point)
        named = {name: float(values[index]) for index, name in self.reported.items()}
        self.monitor.history.append(Checkpoint(float(np.sqrt(mean_square)), float(share), named))
        self.monitor.learned = self.learned_at(point)

    def learned_at(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """Return the values at `point` that have no bounds, by key."""
        values = self.unknowns.scaling.values(point)[self.unknowns.learned]
        arrays = self.unknowns.weights.embedding(values)
        return {key: np.asarray(array) for key, array in arrays.items()}

    def point(self, values: Mapping[str, Real]) -> np.ndarray:
        """Return the point that has these values. Any that are left out are the mechanism's."""
        unknowns, weights = self.unknowns, self.unknowns.weights
        shapes = {} if weights.is_bounded else dict(weights.embedding.shapes)
        known = [*unknowns.fitted, *shapes, *self.priors]
        for name in values.keys() - known:
            raise InputError(f"is not being fitted. {suggest(name, known)}", name)
        nominal = self.mechanism.values()
        chosen = []
        for index, (name, key) in enumerate(unknowns.fitted.items()):
            middle = (unknowns.scaling.lower[index] + unknowns.scaling.upper[index]) / 2
            chosen.append(values.get(name, nominal.get(key, middle)))
        for key, shape in shapes.items():
            with located(key):
                chosen += list(np.ravel(Weights(shape).convert(values.get(key, nominal[key]))))
        chosen += list(weights.start) if weights.is_bounded else []
        chosen += [values.get(key, prior.centre) for key, prior in self.priors.items()]
        chosen += [0.0] * (self.size - len(chosen))
        return unknowns.scaling.point(chosen)

    def mechanism_at(self, point: np.ndarray, recording: int = 0) -> Mechanism:
        """Return the mechanism with the point's values, as the recording of that index has them."""
        values = self.unknowns.scaling.values(point)[self.unknowns.used_by[recording]]
        pairs = zip(self.unknowns.model_keys, values, strict=False)
        bounded = {key: value for key, value in pairs if not self.study.is_only_a_start(key)}
        mechanism = self.mechanism
        if (timing := self.study.recordings[recording].timing) is not None:
            mechanism = at_pace(mechanism, timing.pace)
        mechanism = mechanism.with_values(bounded | self.learned_at(point))
        return mechanism.with_values(dict.fromkeys(self._absent(bounded))).with_deformed_bodies()

    def _absent(self, values: Mapping[str, float]) -> set[str]:
        """Return the keys of the fields that only stand for faults, and whose `values` are zero."""
        stated = self.study.mechanism.values()
        fields = {key: ".".join(key.split(".")[:3]) for key in self.rig.faults}
        present = {fields[key] for key in fields if key in stated or abs(values[key]) > 1e-15}
        return set(fields.values()) - present

    def units(self) -> dict[str, str]:
        """Return the SI unit of each coordinate, by name."""
        return {name: entry.unit for name, entry in self.entries.items()}


def _noise_scale(name: str, study: Study, finest: float) -> float:
    """Return a sensor's noise in SI units, with its rounding and after any filter.

    An estimated noise has a floor, so that a noise-free signal still has a scale.
    """
    study.signal(name)  # This refuses a sensor that has none.
    sensor = study.mechanism.sensors[name]
    recordings = [recording for recording in study.recordings if name in recording.signals]
    signals = [recording.as_recorded.signals[name] for recording in recordings]
    share = np.mean([recording.noise_share(name) for recording in recordings])
    if sensor.noise is not None:
        return float(share * np.hypot(sensor.noise, (sensor.resolution or 0.0) / np.sqrt(12)))
    noise = share * np.sqrt(np.mean([noise_level(signal) ** 2 for signal in signals]))
    pooled = np.concatenate(signals)
    return float(
        max(noise, finest * np.nanstd(pooled)) or finest * np.nanmax(np.abs(pooled)) or 1.0
    )
