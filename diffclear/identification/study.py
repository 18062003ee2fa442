"""Everything that a config describes."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _keys
from .._errors import InputError, located, require_type, suggest
from .._fields import Real, Text
from .._units import Unit, Units
from ..dynamics.outline import outline
from ..mechanism.cycle import at_pace
from ..mechanism.mechanism import Mechanism
from ..mechanism.names import check_body
from ..recordings.inputs import following, within_inputs
from ..recordings.recording import Recording
from ..robotics.limits import Limits
from ..simulation.solver import Solver
from .key_parts import KeyParts
from .parameters import Parameter
from .priors import Prior, Tolerance, resolve_priors
from .rig.inertias import deformation_priors, is_whole_body, uncertain_bodies


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """A mechanism with its recordings and the parameters to fit to them.

    `load` makes one from a config. To vary one, use `dataclasses.replace`.

    Args:
        mechanism: The model. Its measured inputs are made to follow the first recording.
        recordings: One `Recording` or several, whose signals are named for the sensors. They are
            stored as a tuple, and cut to the times at which the measured inputs were recorded.
        parameters: For each key to fit, its `(lower, upper)` bounds in SI units, or a `Parameter`,
            which is how each is stored. In place of bounds, None learns every number and array of a
            user's module under that key.
        solver: The settings of the time integration. A fit tightens its tolerance as needed.
        times: The times (s) at which `diffclear simulate` reports and `plan` samples, from the
            config's `[simulate]` table.
        validation: Recordings that are held out of the fit, and then checked against it.
        initial_state: "known" if the mechanism's initial values, or fitted keys, describe the start
            of each recording. "unknown" is for a machine that was already running, or is chaotic.
        window: The length (s) of the windows in which such a recording is fitted, if no one run
            follows it. By default it is chosen from the model.
        uncertain: For keys that are known only roughly, a share such as "5 %", a ratio such as
            `{"factor": 10}`, or a range `(lower, upper)`. A `*` in a key stands for any name. The
            key of a whole body, such as `"bodies.*"`, varies its mass, centre and inertia together.
            These add to the ordinary tolerances, or replace those of the same keys. `{}` is short
            for `exact`.
        exact: Whether the mechanism is the rig, but for the `parameters` and `uncertain` values.
            A fit then allows no ordinary tolerance, and looks for no fault.
        sweep: The config's `[sweep]` table, as keyword arguments for `diffclear.sweep`.
        limits: The `Limits` of hinges and slides by name, which `design` keeps to and `plan`
            checks. A config has them from its model file and its `[limits]` table.
        tool: The body at whose origin the gears' lost motion is added up. By default it is the
            last link.
        notes: Sentences on what was left out of a URDF or MJCF model, renamed or assumed.
        units: The units that the config is written in, which results are shown in. For each key
            it has a symbol and its size in SI units, as in `("mm", 1e-3)`.

    Raises:
        InputError: If a key is not the mechanism's, a bound is not a valid value, or a recording
            has a signal for which there is no sensor.
    """

    mechanism: Mechanism
    recordings: tuple[Recording, ...] = ()
    parameters: Mapping[str, Parameter] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    solver: Solver = dataclasses.field(default_factory=Solver)
    times: np.ndarray | None = None
    validation: tuple[Recording, ...] = ()
    initial_state: str = "known"
    window: float | None = None
    uncertain: Mapping[str, Tolerance] | None = None
    exact: bool = False
    sweep: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    limits: Mapping[str, Limits] = dataclasses.field(default_factory=dict, repr=False)
    tool: str | None = None
    notes: tuple[str, ...] = ()
    units: Units = dataclasses.field(default_factory=dict, repr=False)

    if TYPE_CHECKING:  # The constructor takes more types than the fields then hold.

        def __init__(
            self,
            mechanism: Mechanism,
            recordings: Recording | Iterable[Recording] = (),
            parameters: Mapping[str, Parameter | Sequence[float] | None] = {},
            *,
            solver: Solver = ...,
            times: np.ndarray | Sequence[float] | None = None,
            validation: Recording | Iterable[Recording] = (),
            initial_state: str = "known",
            window: float | None = None,
            uncertain: Mapping[str, Tolerance] | None = None,
            exact: bool = False,
            sweep: Mapping[str, Any] = {},
            limits: Mapping[str, Limits] = {},
            tool: str | None = None,
            notes: tuple[str, ...] = (),
            units: Units = ...,
        ) -> None: ...

    def __post_init__(self) -> None:
        require_type(self.mechanism, Mechanism, "mechanism", "a Mechanism")
        require_type(self.solver, Solver, "solver", "a Solver, such as Solver(tolerance=1e-8)")
        require_type(self.parameters, Mapping, "parameters", "a dict of keys and their bounds")
        require_type(self.window, int | float | None, "window", "a time in seconds")
        require_type(self.exact, bool, "exact", "True or False")
        require_type(self.limits, Mapping, "limits", "a dict of joints' names and their Limits")
        for name, limits in self.limits.items():
            require_type(limits, Limits, f"limits.{name}", "Limits(speed=...)")
        if self.tool is not None:
            with located("fit"):
                check_body("tool", self.tool, self.mechanism.bodies, or_ground=False)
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
        changed = {}
        for name in self._uncertain_bodies():
            body = self.mechanism.bodies[name]
            if body.deformation is None:
                changed[f"bodies.{name}"] = body.deformable()
        if changed:
            object.__setattr__(self, "mechanism", self.mechanism.with_values(changed))
        self.priors()  # This refuses any tolerance that is not valid.

    @property
    def is_exact(self) -> bool:
        """Whether only the `parameters` and the `uncertain` values may differ from the rig's."""
        return self.exact or self.uncertain == {}

    @property
    def is_running(self) -> bool:
        """Whether the recordings begin in mid-run, from a state that nothing in the study gives."""
        has_start = any(map(self.is_only_a_start, self.parameters))
        has_start |= any(recording.as_recorded.start is not None for recording in self.recordings)
        if self.initial_state != "unknown" or has_start:
            return False
        return not outline(self.mechanism).is_prescribed

    def signal(self, sensor: str) -> np.ndarray:
        """Return all that a sensor measured, with the recordings end to end and no gaps."""
        signals = [r.signals[sensor] for r in self.recordings if sensor in r.signals]
        if not signals:
            problem = "no recording has this signal. Add it, or remove the sensor."
            raise InputError(problem, f"sensors.{sensor}")
        values = np.concatenate(signals)
        return values[np.isfinite(values)]

    def shown_units(self) -> dict[str, Unit]:
        """Return `units`, with each sensor's signal in the unit that it was recorded in."""
        recorded = {
            f"sensors.{name}": unit
            for recording in reversed(self.recordings)
            for name, unit in recording.units.items()
        }
        return {key: Unit(*unit) for key, unit in {**self.units, **recorded}.items()}

    def _uncertain_bodies(self) -> dict[str, float]:
        with located("fit.uncertain"):
            if not isinstance(self.uncertain, Mapping | None):
                raise InputError(f"expected keys with their tolerances, not {self.uncertain!r}.")
            return uncertain_bodies(self.mechanism, self.uncertain or {}, self.parameters)

    def tolerances(self) -> dict[str, Tolerance]:
        """Return `uncertain` with its wildcards spelt out, other than those of whole bodies."""
        uncertain = self.uncertain or {}
        spelt = {}
        # The most general come first, so that the more specific replace them.
        for pattern in sorted(uncertain, key=lambda pattern: -pattern.count("*")):
            keys = [pattern] if is_whole_body(pattern) else _keys.matching(pattern, self._priors)
            spelt |= dict.fromkeys(keys, uncertain[pattern])
        return spelt

    def priors(self) -> dict[str, Prior]:
        """Return the prior of each `uncertain` key, other than those among the `parameters`."""
        return dict(self._priors)

    @cached_property
    def _priors(self) -> dict[str, Prior]:
        uncertain = self.uncertain or {}
        numbers = {key: tolerance for key, tolerance in uncertain.items() if not is_whole_body(key)}
        with located("fit.uncertain"):
            priors = resolve_priors(self.mechanism, numbers)
        priors |= deformation_priors(self._uncertain_bodies())
        bounded = self._bounded_keys()
        return {key: prior for key, prior in priors.items() if key not in bounded}

    def _bounded_keys(self) -> set[str]:
        return {key for key, parameter in self.parameters.items() if parameter.bounds is not None}

    def _checked(self, recordings: object) -> tuple[Recording, ...]:
        """Check one recording or several against the sensors, and give each a distinct name.

        Each is cut to the times at which the mechanism's measured inputs are known.
        """
        named: dict[str, Recording] = {}
        if not isinstance(recordings, Iterable) or isinstance(recordings, str | Mapping):
            recordings = [recordings]
        for recording in recordings:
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
            named[recording.name] = self._within_inputs(recording)
        return tuple(named.values())

    def _within_inputs(self, recording: Recording) -> Recording:
        return within_inputs(recording, self.mechanism, known_start=self.initial_state != "unknown")

    def _parameter(self, key: str, request: Parameter | tuple[float, float] | None) -> Parameter:
        """Return `request` as a `Parameter`, after checking it against the mechanism."""
        require_type(key, str, "", "keys such as 'joints.elbow.clearance'")
        with located(key):
            parameter = request if isinstance(request, Parameter) else Parameter(request)
        if parameter.bounds is None:
            if not self._user_values(key):
                if not any(f"{known}.".startswith(f"{key}.") for known in self.mechanism.values()):
                    _keys.entry(self.mechanism, key)  # This refuses a key that is unknown.
                problem = "needs the bounds (lower, upper). Only your own modules can do without."
                raise InputError(problem, key)
            return parameter
        own = self._user_values(key)
        is_one_number = key in own and np.ndim(own[key]) == 0
        if own and not is_one_number:
            raise InputError("is a module or an array, which takes no bounds. Give None.", key)
        _keys.entry(self.mechanism, key)  # This refuses a key that is unknown.
        for bound in parameter.bounds:
            try:
                self.mechanism.with_values({key: bound})
            except InputError as error:
                raise InputError(f"the bound {bound:g} is not valid: {error}", key) from None
        return parameter

    def _user_values(self, prefix: str) -> dict[str, Real]:
        """Return the numbers and arrays of users' modules that have this key, or lie under it."""
        return {
            key: entry.value
            for key, entry in _keys.entries(self.mechanism)
            if entry.is_own and entry.value is not None
            if f"{key}.".startswith(f"{prefix.removesuffix('.*')}.")
        }

    def learned_values(self) -> dict[str, Real]:
        """Return the starting values of all that is fitted without bounds, by key.

        A number that has separate bounds or a prior is not among them.
        """
        learned = {}
        for key, parameter in self.parameters.items():
            if parameter.bounds is None:
                learned |= self._user_values(key)
        if not learned:
            return {}
        others = {*self._bounded_keys(), *self.priors()}
        return {key: value for key, value in learned.items() if key not in others}

    def mechanism_for(self, recording: Recording) -> Mechanism:
        """Return the mechanism with its measured inputs following those of `recording`.

        Raises:
            InputError: If the recording lacks a column that the mechanism follows.
        """
        return following(self.mechanism, self._within_inputs(recording))

    def mechanism_behind(self, recording: Recording) -> Mechanism:
        """Return `mechanism_for(recording)`, with its sensors behind the recording's filter.

        Its signals are then comparable with those of a recording that `Recording.below` made.
        """
        mechanism = following(self.mechanism, recording, for_fit=True)
        if recording.timing is not None:
            mechanism = at_pace(mechanism, recording.pace)
        return mechanism if recording.band is None else mechanism.through(recording.band)

    def is_only_a_start(self, key: str) -> bool:
        """Whether `key` is an initial value that only guides the search for unknown states.

        Such a parameter is not reported as an estimate.
        """
        parts = KeyParts.of(key)
        if self.initial_state != "unknown" or parts.group != "joints" or parts.field != "initial":
            return False
        # On a joint that is driven at a speed, the initial position sets the phase for good.
        has_speed = getattr(self.mechanism.joints[parts.owner], "speed", None) is not None
        is_position = parts.fields[1:2] in (("angle",), ("position",))
        return not (has_speed and is_position)

    def require_unknowns(self) -> None:
        """Raise `InputError` unless there is something to fit, and a sensor to fit it by."""
        if self.solver.is_rigid:
            raise InputError(
                "the rigid solver cannot fit, since no tolerance controls its steps. Set this to "
                '"auto": the smooth laws can be fitted to a rigid record.',
                "solver.method",
            )
        if not self.parameters:
            raise InputError("is empty. List the keys to fit, with their bounds.", "fit.parameters")
        if not self.mechanism.sensors:
            raise InputError("a fit needs at least one sensor. Add one.", "sensors")

    def require_fit(self) -> None:
        """Raise `InputError` unless there is something to fit, and something to fit it to."""
        self.require_unknowns()
        if not self.recordings:
            raise InputError("there is no recording. Name a file here, or pass --data.", "fit.data")
        if len({r.band and float(r.band.bandwidth) for r in self.recordings}) > 1:
            raise InputError("must be the same for all the recordings.", "fit.bandwidth")
        for recording in self.validation:
            missing = [name for name in self.mechanism.sensors if name not in recording.signals]
            if missing:
                sensor = missing[0]
                problem = f"{recording.name} lacks the signal {sensor!r}. It needs every sensor's."
                raise InputError(problem, "fit.validation")
