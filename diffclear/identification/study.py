"""Everything that a config describes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from .. import _keys
from .._errors import InputError, located, suggest
from ..mechanism.mechanism import Mechanism
from ..simulation.solver import Solver
from .parameters import Parameter
from .recording import Recording


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """A mechanism with its recordings and unknowns. Vary one with `dataclasses.replace`.

    - `recordings`: one `Recording` or several, whose signals are named for the sensors.
    - `parameters`: for each key to fit, its `(lower, upper)` bounds or a `Parameter`.
    - `times` (s): where `diffclear simulate` reports, from the config's `[simulate]` table.
    """

    mechanism: Mechanism
    recordings: Any = ()
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    solver: Solver = dataclasses.field(default_factory=Solver)
    times: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "recordings", self._checked(self.recordings))
        with located("fit.parameters"):
            parameters = {key: self._parameter(key, item) for key, item in self.parameters.items()}
        object.__setattr__(self, "parameters", parameters)

    def _checked(self, recordings: Any) -> tuple[Recording, ...]:
        """The recordings, each under a name of its own."""
        named: dict[str, Recording] = {}
        for recording in [recordings] if isinstance(recordings, Recording) else recordings:
            if not isinstance(recording, Recording):
                raise InputError(f"expected a Recording, not {type(recording)}.", "recordings")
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
        _keys.entry(self.mechanism, key)
        with located(key):
            parameter = given if isinstance(given, Parameter) else Parameter(given)
        for bound in parameter.bounds:
            try:
                self.mechanism.with_values({key: bound})
            except InputError as error:
                raise InputError(f"the bound {bound:g} is not valid: {error}", key) from None
        return parameter

    def require_fit(self) -> None:
        """Raise `InputError` unless there is something to fit, and something to fit it to."""
        if not self.parameters:
            raise InputError("is empty. List the keys to fit, with their bounds.", "fit.parameters")
        if not self.mechanism.sensors:
            raise InputError("a fit needs at least one sensor. Add one.", "sensors")
        if not self.recordings:
            raise InputError("there is no recording. Name a file here, or pass --data.", "fit.data")
