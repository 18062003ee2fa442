"""Sensors: which output of a run stands for which column of a recording."""

from collections.abc import Mapping
from typing import NamedTuple

from .._errors import InputError, suggest
from .._fields import Part, Text


class Output(NamedTuple):
    """A quantity that a run reports. A scalar has no `components`."""

    unit: str
    components: tuple[str, ...] = ()


XY = ("x", "y")
XYZ = ("x", "y", "z")
MATRIX = tuple(row + column for row in XYZ for column in XYZ)


def find_output(key: str, outputs: Mapping[str, Output]) -> tuple[str, int | None]:
    """The output that `key` names, and the index of its component if it names one."""
    if key in outputs:
        return key, None
    name, _, component = key.rpartition(".")
    if name in outputs and component in outputs[name].components:
        return name, outputs[name].components.index(component)
    if name in outputs and component == "z" and outputs[name].unit.startswith("rad"):
        return name, None  # In a plane, rotation about z is reported as a scalar.
    known = [f"{name}.{part}" for name, output in outputs.items() for part in output.components]
    raise InputError(f"a run has no output {key!r}. {suggest(key, [*outputs, *known])}")


class Sensor(Part):
    """One scalar output of a run, such as `measures="bodies.arm.angular_velocity"`.

    `column` is its name in data files, by default the sensor's own. `unit` is that column's
    unit, for files whose header gives none.
    """

    measures: str = Text().field()
    column: str | None = Text().field(None)
    unit: str | None = Text().field(None)

    def si_unit(self, outputs: Mapping[str, Output]) -> str:
        name, index = find_output(self.measures, outputs)
        components = outputs[name].components
        if components and index is None:
            raise InputError(
                f"{name!r} has several components. Name one, such as '{name}.{components[-1]}'."
            )
        return outputs[name].unit
