"""A study arranged for fitting: its unknowns, its data, and the noise that weighs them."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import jax
import numpy as np

from .. import _keys
from .._errors import InputError, located, suggest
from .._fields import Real, Role, Weights
from ..dynamics.outline import outline
from ..mechanism.cycle import at_pace
from ..mechanism.mechanism import Mechanism
from ..recordings.recording import Recording
from ..simulation.twists import only_twists
from .forward import ForwardModel, Trajectory, Window
from .key_parts import KeyParts
from .model import Model
from .monitor import Monitor
from .noise_scale import noise_scale
from .parameters import HELD, PriorRows, Unknowns
from .priors import DEVIATIONS
from .result import Checkpoint
from .rig.kinds import Fault, FaultKind
from .rig.rig import Rig
from .rig.sensor_errors import COEFFICIENTS, LONGEST_DELAY, SensorErrors
from .rig.timing import PHASE, roughly_timed, timing_priors
from .standstill import standstill
from .study import Study
from .weights import WeightCoordinates

_FINEST = 1e-3
"""No model is trusted below this share of a signal's spread."""


class Problem:
    """A study arranged for the estimators, with all by which its `rig` may differ from it.

    Its points have one coordinate for each of the `unknowns`, and its `forwards` give the residuals
    of each recording at a point.
    """

    def __init__(self, study: Study, monitor: Monitor | None = None) -> None:
        study.require_fit()
        self.study = study
        self.monitor = monitor or Monitor()
        self._mechanisms = [study.mechanism_behind(recording) for recording in study.recordings]
        # Twists are about a thousandth of the rigid motion, and they alone are modelled then.
        self.finest = _FINEST**2 if self.by_twists else _FINEST
        """The share of a signal's spread below which no model is trusted."""
        sensors = study.mechanism.sensors
        self.noise = {name: noise_scale(name, study, self.finest) for name in sensors}
        """Each sensor's noise in SI units. All residuals are divided by it."""
        self.standstills = [
            standstill(study, mechanism, recording)
            for mechanism, recording in zip(self._mechanisms, study.recordings, strict=True)
        ]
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
        self.forwards = [self._forward(index) for index in range(len(self.study.recordings))]
        """The forward model of each recording."""

    @property
    def size(self) -> int:
        """The number of coordinates in a point."""
        return len(self.unknowns.names)

    def bounds(self) -> dict[str, tuple[float, float]]:
        """Return the range that is searched for each reported estimate, by name, in SI units."""
        lower = self.unknowns.scaling.lower
        upper = self.unknowns.scaling.upper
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
        indices = unknowns.indices(self.rig.held)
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
        indices = self.unknowns.indices(keys)
        priors = [self.priors[key] for key in keys]
        # The inverse of a standard deviation, as a share of the limits that span the unit cube.
        weights = [DEVIATIONS * np.ptp(p.limits) / (p.upper - p.centre) for p in priors]
        return self.unknowns.prior.with_weights(indices, np.array(weights))

    @property
    def faults(self) -> list[Fault]:
        """All the faults that the rig may have."""
        keys_by_part: dict[tuple[FaultKind, str], list[str]] = {}
        for key, kind in self.rig.faults.items():
            owner = KeyParts.of(key).owner
            keys_by_part.setdefault((kind, owner), []).append(key)
        faults = [
            Fault(kind, owner, recording=0, indices=self.unknowns.indices(keys))
            for (kind, owner), keys in keys_by_part.items()
        ]
        for (effect, recording), indices in self.unknowns.effects.items():
            if effect.kind is not FaultKind.RUN_IN:
                faults.append(Fault(FaultKind(effect.kind), effect.owner, recording, indices))
        return faults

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
        is_play = self.has_role(Role.PLAY)
        return [index for index in self.reported if is_play[index]]

    def has_role(self, role: Role) -> np.ndarray:
        """Return a mask of the coordinates whose fields were declared with this `role`."""
        mask = np.zeros(self.size, bool)  # The effects, which come last, have no fields.
        mask[: len(self.entries)] = [entry.spec.role is role for entry in self.entries.values()]
        return mask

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

    def _forward(self, index: int) -> ForwardModel:
        """Build the forward model of the recording that has this index."""
        recordings = self.study.recordings
        recording = recordings[index]
        least_delays, most_delays = self._delay_bounds(index)
        measured = self._measured(index, least_delays)
        times = recording.times - recording.shift
        origin = recording.origin - recording.shift
        errors = None
        if self.rig.disturbances is not None:
            interval = min(recording.as_recorded.interval(name) for name in recording.signals)
            errors = SensorErrors.of(times, measured, interval, self.rig.rate)
        model = self._model(index, origin, times[-1] - origin)
        filter_reach = recording.band.reach if recording.band else 0.0
        return ForwardModel(
            model=jax.device_put(model),
            used=self.unknowns.used_by[index],
            times=times,
            measured=np.nan_to_num(measured),
            present=np.isfinite(measured),
            noise=np.array(list(self.noise.values())),
            origin=origin,
            padded_length=max(len(other.times) for other in recordings),
            lag=float(max(*most_delays, 0.0) + filter_reach),
            monitor=self.monitor,
            tolerance=float(model.solver.tolerance),
            errors=errors,
            cycle=self.rig.cycle,
            is_prescribed=outline(model.mechanism).is_prescribed,
        )

    def _model(self, index: int, origin: float, duration: float) -> Model:
        """Build the model of one recording, which lasts `duration` seconds from its `origin`."""
        used = self.unknowns.used_by[index]
        # The run-in and the sensors' errors come last in a point, and act outside the solve.
        if self.rig.cycle:
            used = used[:-1]
        disturbances = self.rig.disturbances
        if disturbances is not None:
            used = used[: -COEFFICIENTS * len(self.noise)]
            wanders = {
                name: wander._replace(start=np.float64(origin), duration=np.float64(duration))
                for name, wander in disturbances.wanders.items()
            }
            disturbances = disturbances._replace(wanders=wanders)
        return Model(
            self._mechanisms[index].with_values(self.rig.additions),
            dataclasses.replace(self.study.solver, gradients="forward"),
            self.unknowns.scaling.part(used),
            self.unknowns.model_keys,
            self.unknowns.weights.embedding,
            disturbances,
            self.by_twists,
        )

    def _delay_bounds(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the most delay (s) that each sensor may have in a recording."""
        keys = self.unknowns.model_keys
        scaling = self.unknowns.scaling.part(self.unknowns.used_by[index])
        least = []
        most = []
        for name, sensor in self.study.mechanism.sensors.items():
            key = f"sensors.{name}.delay"
            stated = sensor.delay or 0.0
            least.append(scaling.lower[keys.index(key)] if key in keys else stated)
            most.append(scaling.upper[keys.index(key)] if key in keys else stated)
        return np.array(least), np.array(most)

    def _measured(self, index: int, least_delays: np.ndarray) -> np.ndarray:
        """Return a recording's signals as `(times, sensors)`, with NaN for all that is left out."""
        recording = self.study.recordings[index]
        absent = np.full(len(recording.times), np.nan)
        measured = np.stack([recording.signals.get(name, absent) for name in self.noise], axis=1)
        if self.study.mechanism.measured_inputs():
            # The last readings of a sensor that leads answer to inputs that were never recorded.
            measured[recording.times[:, None] - least_delays > recording.times[-1]] = np.nan
            if np.isnan(measured).all():
                problem = f"a sensor's delay may lead by more than {recording.name} lasts."
                raise InputError(f"{problem} Raise its lower bound.", "fit.parameters")
        for name, is_stuck in self.standstills[index].items():
            measured[is_stuck, list(self.noise).index(name)] = np.nan
        return measured

    def count(self, horizon: float) -> int:
        """Count the values that were measured in the first `horizon` seconds of the recordings."""
        return int(np.searchsorted(self.ages, horizon, side="right"))

    def note(self, point: np.ndarray, mean_square: float, share: float) -> None:
        """Add a stage to the history: its residuals' `mean_square` on a `share` of the data."""
        named = self.reported_values(point)
        self.monitor.history.append(Checkpoint(float(np.sqrt(mean_square)), float(share), named))
        self.monitor.learned = self.learned_at(point)

    def reported_values(self, point: np.ndarray) -> dict[str, float]:
        """Return the values of the user's estimates at `point`, by name and in SI units."""
        values = self.unknowns.scaling.values(point)
        return {name: float(values[index]) for index, name in self.reported.items()}

    def learned_at(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """Return the values at `point` that have no bounds, by key."""
        values = self.unknowns.scaling.values(point)[self.unknowns.learned]
        arrays = self.unknowns.weights.embedding(values)
        return {key: np.asarray(array) for key, array in arrays.items()}

    def point(self, values: Mapping[str, Real]) -> np.ndarray:
        """Return the point that has these values. Any that are left out are the mechanism's."""
        unknowns = self.unknowns
        weights = self.unknowns.weights
        shapes = {} if weights.is_bounded else dict(weights.embedding.shapes)
        known = [*unknowns.fitted, *shapes, *self.priors]
        for name in values:
            if name not in known:
                raise InputError(f"is not being fitted. {suggest(name, known)}", name)
        nominal = self.mechanism.values()
        chosen = []  # In the order of the unknowns: parameters, weights, priors and effects.
        for index, (name, key) in enumerate(unknowns.fitted.items()):
            middle = (unknowns.scaling.lower[index] + unknowns.scaling.upper[index]) / 2
            chosen.append(values.get(name, nominal.get(key, middle)))
        for key, shape in shapes.items():
            with located(key):
                chosen += list(np.ravel(Weights(shape).convert(values.get(key, nominal[key]))))
        if weights.is_bounded:
            chosen += list(weights.start)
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
        fields = set()
        present = set()
        for key in self.rig.faults:
            parts = KeyParts.of(key)
            field = f"{parts.group}.{parts.owner}.{parts.field}"
            fields.add(field)
            if key in stated or abs(values[key]) > 1e-15:
                present.add(field)
        return fields - present

    def units(self) -> dict[str, str]:
        """Return the SI unit of each coordinate, by name."""
        return {name: entry.unit for name, entry in self.entries.items()}
