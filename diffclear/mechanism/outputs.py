"""The names of what a run reports."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from .._errors import InputError, suggest
from .._fields import Real
from .algebra import Mat, Vec

OutputValue: TypeAlias = Real | Sequence[Real] | Vec | Mat
"""An output at one instant, with any vector or matrix held as separate scalars."""


class Output(NamedTuple):
    """A quantity that a run reports. A scalar has no `components`."""

    unit: str
    components: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        if self.components == MATRIX:
            return (3, 3)
        return (len(self.components),) if self.components else ()


XY = ("x", "y")
XYZ = ("x", "y", "z")
MATRIX = tuple(row + column for row in XYZ for column in XYZ)


def body_outputs(planar: bool) -> dict[str, Output]:
    """List what a run reports of any body. In a plane, its turning is a scalar about z."""
    outputs = {
        "position": Output("m", XYZ),
        "velocity": Output("m/s", XYZ),
        "acceleration": Output("m/s^2", XYZ),
    }
    if planar:
        outputs["angle"] = Output("rad")
    turning = () if planar else XYZ
    outputs["rotation"] = Output("", MATRIX)
    outputs["angular_velocity"] = Output("rad/s", turning)
    outputs["angular_acceleration"] = Output("rad/s^2", turning)
    return outputs


def beam_outputs(cells: int) -> dict[str, Output]:
    """List what a run reports of a beam, beyond what it does of any body."""
    shape = tuple(f"{axis}{node}" for node in range(cells + 1) for axis in XYZ)
    return {
        "deflection": Output("m", XYZ),
        "shape": Output("m", shape),
        "frequency": Output("Hz"),
        "loose_frequency": Output("Hz"),
    }


def find_output(key: str, outputs: Mapping[str, Output]) -> tuple[str, int | None]:
    """Return the output that `key` names, and the index of its component if it names one."""
    if key in outputs:
        return key, None
    name, _, component = key.rpartition(".")
    if name in outputs and component in outputs[name].components:
        return name, outputs[name].components.index(component)
    if name in outputs and component == "z" and outputs[name].unit.startswith("rad"):
        return name, None  # In a plane, rotation about z is reported as a scalar.
    known = [f"{name}.{part}" for name, output in outputs.items() for part in output.components]
    raise InputError(f"a run has no output {key!r}. {suggest(key, [*outputs, *known])}")
