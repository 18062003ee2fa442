"""Everything that a config describes."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import _keys
from .._errors import InputError, located, require_type, suggest
from .._fields import Real, Text
from ..mechanism.mechanism import Mechanism
from ..simulation.solver import Solver
from .inertias import deformation_priors, is_whole_body, uncertain_bodies
from .parameters import Parameter
from .priors import Prior, Tolerance, resolve_priors
from .recording import Recording

_SMOOTHING = 3.0
"""Within a bandwidth, a measured motion is by default smoothed at so many times that."""


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """A mechanism with its recordings and unknowns. Vary one with `dataclasses.replace`.

    - `recordings`: one `Recording` or several, whose signals are named for the sensors.
    - `parameters`: for each key to fit, its `(lower, upper)` bounds or a `Parameter`. In place of
      bounds, None learns every number and array of a user's own module under that key.
    - `validation`: recordings that are held out of the fit, and then checked against it.
    - `initial_state`: "known" if the mechanism's, or fitted keys, describe the start of each
      recording. "unknown" for a machine that was already running, or is chaotic: the recordings
      are then fitted in windows of `window` seconds, by default chosen from the model.
    - `uncertain`: for keys that are known only roughly, a share such as "5 %", a ratio such as
      `{"factor": 10}`, or a range `(lower, upper)`. A `*` in a key stands for any name. A body's
      own key, such as `"bodies.*"`, varies its mass, centre and inertia together. With None,
      a fit that cannot reach the noise allows ordinary tolerances by itself; with `{}`, none.
    - `times` (s): where `diffclear simulate` reports, from the config's `[simulate]` table.
    - `sweep`: the config's `[sweep]` table, as keyword arguments for `diffclear.sweep`.
    - `notes`: what was left out of a URDF or MJCF model, renamed or assumed.
    """

    mechanism: Mechanism
    recordings: Any = ()
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    solver: Solver = dataclasses.field(default_factory=Solver)
    times: Any = None
    validation: Any = ()
    initial_state: str = "known"
    window: float | None = None
    uncertain: Mapping[str, Tolerance] | None = None
    sweep: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_type(self.mechanism, Mechanism, "mechanism", "a Mechanism")
        require_type(self.solver, Solver, "solver", "a Solver, such as Solver(tolerance=1e-8)")
        require_type(self.parameters, Mapping, "parameters", "a dict of keys and their bounds")
        require_type(self.window, int | float | None, "window", "a time in seconds")
        object.__setattr__(self, "recordings", self._checked(self.recordings))
        object.__setattr__(self, "validation", self._checked(self.validation))
        if self.recordings:
            object.__setattr__(self, "mechanism", self.mechanism_for(self.recordings[0]))
        with located("fit.initial_state"):
            Text(("known", "unknown")).convert(self.initial_state)
        if self.window is not None and not (self.initial_state == "unknown" and self.window > 0):
            raise InputError('must be positive, and needs initial_state = "unknown".', "fit.window")
        with located("fit.parameters"):
            parameters = {key: self._parameter(key, item) for key, item in self.parameters.items()}
        object.__setattr__(self, "parameters", parameters)
        bodies = {name: self.mechanism.bodies[name] for name in self._uncertain_bodies()}
        changed = {
            f"bodies.{n}": b.deformable() for n, b in bodies.items() if b.deformation is None
        }
        if changed:
            object.__setattr__(self, "mechanism", self.mechanism.with_values(changed))
        self.priors()

    def _uncertain_bodies(self) -> dict[str, float]:
        with located("fit.uncertain"):
            if not isinstance(self.uncertain, Mapping | None):
                raise InputError(f"expected keys with their tolerances, not {self.uncertain!r}.")
            return uncertain_bodies(self.mechanism, self.uncertain or {}, self.parameters)

    def priors(self) -> dict[str, Prior]:
        """What is assumed of each `uncertain` key, other than those among the `parameters`."""
        numbers = {k: own for k, own in (self.uncertain or {}).items() if not is_whole_body(k)}
        with located("fit.uncertain"):
            priors = resolve_priors(self.mechanism, numbers)
        priors |= deformation_priors(self._uncertain_bodies())
        bounded = [key for key, own in self.parameters.items() if own.bounds is not None]
        return {key: prior for key, prior in priors.items() if key not in bounded}

    def _checked(self, recordings: Any) -> tuple[Recording, ...]:
        """The recordings, each under a name of its own."""
        named: dict[str, Recording] = {}
        is_listed = isinstance(recordings, Iterable) and not isinstance(recordings, str | Mapping)
        for recording in recordings if is_listed else [recordings]:
            if not isinstance(recording, Recording):
                accepted = "a Recording or several, as read_recording returns for a file"
                raise InputError(f"expected {accepted}, not {type(recording)}.", "recordings")
            for signal in recording.signals:
                if signal not in self.mechanism.sensors:
                    cure = suggest(signal, self.mechanism.sensors)
                    raise InputError(f"there is no sensor {signal!r}. {cure}", recording.name)
            if recording.name in named:
                recording = dataclasses.replace(
                    recording, name=f"{recording.name} {len(named) + 1}"
                )
            named[recording.name] = recording
        return tuple(named.values())

    def _parameter(self, key: str, given: Any) -> Parameter:
        require_type(key, str, "", "keys such as 'joints.elbow.clearance'")
        with located(key):
            parameter = given if isinstance(given, Parameter) else Parameter(given)
        if parameter.bounds is None:
            if not self._own_values(key):
                if not any(f"{known}.".startswith(f"{key}.") for known in self.mechanism.values()):
                    _keys.entry(self.mechanism, key)
                problem = "needs the bounds (lower, upper). Only your own modules can do without."
                raise InputError(problem, key)
            return parameter
        if (own := self._own_values(key)) and np.ndim(own.get(key, ())):
            raise InputError("is a module or an array, which takes no bounds. Give None.", key)
        _keys.entry(self.mechanism, key)
        for bound in parameter.bounds:
            try:
                self.mechanism.with_values({key: bound})
            except InputError as error:
                raise InputError(f"the bound {bound:g} is not valid: {error}", key) from None
        return parameter

    def _own_values(self, prefix: str) -> dict[str, Real]:
        """The numbers and arrays of users' modules, with this key or under it."""
        return {
            key: entry.value
            for key, entry in _keys.entries(self.mechanism)
            if entry.is_own and f"{key}.".startswith(f"{prefix.removesuffix('.*')}.")
        }

    def learned_values(self) -> dict[str, Real]:
        """The starting values of all that is fitted without bounds, by key.

        A number that has bounds or a prior of its own is not among them.
        """
        learned = {}
        for key, parameter in self.parameters.items():
            learned |= self._own_values(key) if parameter.bounds is None else {}
        bounded = [key for key, own in self.parameters.items() if own.bounds is not None]
        others = {*bounded, *(self.priors() if learned else ())}
        return {key: value for key, value in learned.items() if key not in others}

    def mechanism_for(self, recording: Recording) -> Mechanism:
        """The mechanism with its measured inputs following `recording`."""
        bound, band, recording = {}, recording.band, recording.unfiltered or recording
        for key, (signal, unit) in self.mechanism.measured_inputs().items():
            if signal.column not in recording.inputs:
                cure = suggest(signal.column, recording.inputs)
                raise InputError(f"{recording.name} has no input {signal.column!r}. {cure}", key)
            samples = recording.times, recording.inputs[signal.column]
            # Noise in a motion's acceleration would fold into the band, if it were left in.
            cutoff = _SMOOTHING * band.bandwidth if band and key.endswith(".motion") else None
            bound[key] = signal.following(*samples, is_motion=unit in ("m", "rad"), cutoff=cutoff)
        return self.mechanism.with_values(bound)

    def mechanism_behind(self, recording: Recording) -> Mechanism:
        """The same, with its sensors read through any filter that `recording` has been through."""
        mechanism = self.mechanism_for(recording)
        return mechanism if recording.band is None else mechanism.through(recording.band)

    def is_only_a_start(self, key: str) -> bool:
        """Whether `key` merely says where the search for unknown states should look."""
        group, name, *rest = (*key.split("."), "", "")
        if self.initial_state != "unknown" or group != "joints" or rest[0] != "initial":
            return False
        sets_the_phase = getattr(self.mechanism.joints[name], "speed", None) is not None
        return not (sets_the_phase and rest[1] in ("angle", "position"))

    def require_fit(self) -> None:
        """Raise `InputError` unless there is something to fit, and something to fit it to."""
        if self.solver.is_rigid:
            raise InputError(
                "the rigid solver's gradients miss the timing of impacts, so it cannot fit. Set "
                'this to "auto": the smooth laws can be fitted to a rigid record.',
                "solver.method",
            )
        if not self.parameters:
            raise InputError("is empty. List the keys to fit, with their bounds.", "fit.parameters")
        if not self.mechanism.sensors:
            raise InputError("a fit needs at least one sensor. Add one.", "sensors")
        if not self.recordings:
            raise InputError("there is no recording. Name a file here, or pass --data.", "fit.data")
        if len({r.band and float(r.band.bandwidth) for r in self.recordings}) > 1:
            raise InputError("must be the same for all the recordings.", "fit.bandwidth")
        for recording in self.validation:
            for sensor in self.mechanism.sensors.keys() - recording.signals.keys():
                problem = f"{recording.name} lacks the signal {sensor!r}. It needs every sensor's."
                raise InputError(problem, "fit.validation")
