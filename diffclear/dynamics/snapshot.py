"""What can be read of a mechanism before its forces are known, as a controller reads it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from jaxtyping import Array, PyTree

from .._errors import InputError, suggest
from .._fields import Real
from ..mechanism.algebra import Mat, Vec, stacked, vector
from ..mechanism.body import Frame
from ..mechanism.joints.readings import motion_readings
from ..mechanism.outputs import Output, find_output

if TYPE_CHECKING:
    from .posed import Posed


class KinematicSnapshot:
    """Positions, velocities and the parts' states. Each is traced only if something asks for it."""

    def __init__(self, posed: "Posed") -> None:
        self.posed, self.mechanism, self.time = posed, posed.mechanism, posed.time
        self._readings: dict[tuple[str, str], dict[str, Any]] = {}

    @property
    def frames(self) -> dict[str, Frame]:
        return self.posed.frames

    def __getitem__(self, key: str) -> Array:
        if not isinstance(key, str):
            raise InputError(f"expected a key such as 'joints.NAME.angle', not {key!r}.")
        group, _, name = key.partition(".")
        if group != "sensors":
            return stacked(entries(self.output(key)))
        if name not in self.mechanism.sensors:
            cure = suggest(name, self.mechanism.sensors)
            raise InputError(f"there is no sensor {name!r}. {cure}")
        if self.mechanism.sensors[name].delay is not None:
            raise InputError(
                f"the sensor {name!r} has a delay, which cannot be fed back. Read a sensor without "
                "one; a lowpass filter gives it a lag."
            )
        return stacked(self.reading(name))

    def reading(self, sensor: str) -> Real:
        """That of the sensor with this name, before any delay."""
        states = self.posed.declared.get(f"sensors.{sensor}", {})
        return self.mechanism.sensors[sensor].reading(self, states.get("lowpass", ()))

    def output(self, key: str) -> Any:
        """One of `Mechanism.outputs`, or a component of one."""
        key, index = find_output(key, self._catalogue)
        group, name, own = key.split(".", 2)
        if (group, name) not in self._readings:
            self._readings[group, name] = self._of_part(group, name)
        if own not in self._readings[group, name]:
            raise _algebraic_loop(key)
        value = self._readings[group, name][own]
        if index is None:
            return value
        return value.rows[index // 3][index % 3] if isinstance(value, Mat) else value[index]

    def acceleration_at(self, body: str, arm: Vec) -> Vec:
        raise _algebraic_loop(f"the acceleration of {body!r}")

    def holding_effort(self, joint: str) -> Real:
        return self.posed.holding.get(joint, 0.0)

    @cached_property
    def _catalogue(self) -> dict[str, Output]:
        return self.mechanism.outputs()

    def _of_part(self, group: str, name: str) -> dict[str, Any]:
        read = {"bodies": self._of_body, "joints": self._of_joint}.get(group, lambda _: {})
        states = self.posed.declared.get(f"{group}.{name}", {})
        if group == "forces":
            return {**self.mechanism.forces[name]._output_values(self, states), **states}
        return {**read(name), **states}

    def _centre(self, body: str) -> Vec:
        return self.frames[body].arm(vector(self.mechanism.bodies[body].center_of_mass))

    def _of_body(self, name: str) -> dict[str, Any]:
        frame, centre = self.frames[name], self._centre(name)
        spin = frame.angular_velocity
        return {
            "position": frame.position + centre,
            "velocity": frame.velocity_at(centre),
            "angle": frame.angle,
            "rotation": frame.rotation,
            "angular_velocity": spin[2] if self.mechanism.planar else spin,
        }

    def _of_joint(self, name: str) -> dict[str, Any]:
        axes = self.frames[self.mechanism.joints[name].parent].rotation
        return motion_readings(self.mechanism.joints[name], self.posed.states[name], axes)


def entries(value: Mat | Vec | Real) -> PyTree[Real]:
    """The scalars of an output, nested as its array is."""
    if isinstance(value, Mat):
        return [row.entries for row in value.rows]
    return value.entries if isinstance(value, Vec) else value


def _algebraic_loop(quantity: str) -> InputError:
    return InputError(
        f"a load cannot read {quantity}, which is worked out from the loads. Read positions and "
        "velocities of bodies and joints, or a sensor with a lowpass, or follow it with a state: "
        "`rates` can read every output."
    )
