"""Which signals and summaries a sweep reports, and the name and unit of each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._errors import located
from .._fields import Text
from ..mechanism.mechanism import Mechanism
from .signals import Signals, coordinate_outputs, load_outputs, motion_outputs

SUMMARIES = ("peaks", "contacts", "deviation", "lyapunov", "poincare", "final", "settling")
CONTACT_SUMMARIES = ("impacts", "free_flight_share", "impact_share", "sustained_share")


class ScalarSummary(NamedTuple):
    """One number for each run, in the SI `unit`.

    `signal` names the sensor or listed output that it summarises. It is empty for the loads and
    motions that are summarised without being listed.
    """

    unit: str
    signal: str = ""


class Selection(NamedTuple):
    """The keys of the `outputs` to report beside the sensors, and the kinds of `summaries`."""

    outputs: tuple[str, ...]
    summaries: tuple[str, ...]

    def scalars(self, mechanism: Mechanism) -> dict[str, ScalarSummary]:
        """Return the summaries that are one number for each run, by name. It traces nothing."""
        listed = Signals(mechanism, self.outputs).units
        return {
            name: ScalarSummary(unit, signal if signal in listed else "")
            for name, unit, signal in self._scalars(mechanism)
        }

    def _scalars(self, mechanism: Mechanism) -> Iterator[tuple[str, str, str]]:
        if "peaks" in self.summaries:
            for name, unit in self.peak_signals(mechanism).units.items():
                yield f"{name}.peak", unit, name
        if "contacts" in self.summaries:
            for key in mechanism.interfaces():
                yield from ((f"{key}.{summary}", "", "") for summary in CONTACT_SUMMARIES)
        if "deviation" in self.summaries:
            loose, ideal = self.compared_signals(mechanism)
            for name, unit in loose.units.items():
                # Without its play a mechanism may be planar, and not report turns out of its plane.
                if name in ideal.units or name.startswith("bodies."):
                    yield f"{name}.deviation", unit, name
                    yield f"{name}.rms_deviation", unit, name
        if "lyapunov" in self.summaries:
            yield "lyapunov_exponent", "1/s", ""
        for name, unit in Signals(mechanism, self.outputs).units.items():
            if "final" in self.summaries:
                yield f"{name}.final", unit, name
            if "settling" in self.summaries:
                yield f"{name}.settling_time", "s", name

    def peak_signals(self, mechanism: Mechanism) -> Signals:
        """Return the signals whose greatest magnitudes are sought. Vectors stay whole."""
        return Signals(mechanism, (*self.outputs, *load_outputs(mechanism)), split=False)

    def compared_signals(self, mechanism: Mechanism) -> tuple[Signals, Signals]:
        """Return the signals that "deviation" compares: the mechanism's, and its ideal's."""
        loose = Signals(mechanism, (*self.outputs, *motion_outputs(mechanism)))
        return loose, Signals(mechanism.without_play(), loose.outputs, if_any=True)


def select(
    mechanism: Mechanism, outputs: object, summaries: object, trajectories: object
) -> Selection:
    """Check the arguments of `sweep` that have these names, and fill in their defaults."""
    if summaries is None:
        summaries = () if trajectories else ("peaks", "contacts")
    kinds = _texts("summaries", summaries, Text(SUMMARIES))
    keys = _texts("outputs", outputs, Text())
    if not (keys or mechanism.sensors):
        keys = tuple(coordinate_outputs(mechanism))
    return Selection(keys, kinds)


def _texts(argument: str, texts: object, spec: Text) -> tuple[str, ...]:
    with located(argument):
        if isinstance(texts, str) or not isinstance(texts, Sequence):
            texts = [texts]
        return tuple(dict.fromkeys(map(spec.convert, texts)))
