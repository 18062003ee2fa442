"""A whole mechanism, and the checks that its parts fit together."""

from collections.abc import Mapping
from typing import Any, Self

from .. import _keys
from .._errors import InputError, located
from .._fields import Named, Part, Real, Vector
from .body import GROUND, Body
from .forces import AbstractForce, check_body
from .joints.base import AbstractJoint
from .sensor import MATRIX, XYZ, Output, Sensor


class Mechanism(Part):
    """Bodies, the joints that hang them from `"ground"`, their loads and their sensors.

    Each is a mapping from names. `gravity` (m/s^2) is a vector in world axes, and is absent
    unless given. A mechanism is an immutable pytree whose leaves are its numbers.
    """

    bodies: Mapping[str, Body] = Named(Body).field()
    joints: Mapping[str, AbstractJoint] = Named(AbstractJoint).field({})
    forces: Mapping[str, AbstractForce] = Named(AbstractForce).field({})
    sensors: Mapping[str, Sensor] = Named(Sensor).field({})
    gravity: Any = Vector("m/s^2").field(None)

    def __check_init__(self) -> None:
        if not self.bodies:
            raise InputError("is empty. Add at least one body.", "bodies")
        if GROUND in self.bodies:
            raise InputError("this name is the fixed world's. Choose another.", f"bodies.{GROUND}")
        for name, joint in self.joints.items():
            with located(f"joints.{name}"):
                check_body("parent", joint.parent, self.bodies, or_ground=True)
                check_body("child", joint.child, self.bodies, or_ground=False)
        self.tree()
        for name, force in self.forces.items():
            with located(f"forces.{name}"):
                force.check_names(self.bodies, self.joints)
        self.sensor_units()

    def with_values(self, values: Mapping[str, Real]) -> Self:
        """A copy with new numbers, in SI units, by key. They may be traced."""
        return _keys.replace(self, values)

    def values(self) -> dict[str, Real]:
        """Every number of the mechanism, in SI units, by key."""
        return {key: entry.value for key, entry in _keys.entries(self) if entry.value is not None}

    @property
    def planar(self) -> bool:
        """Whether the joints keep every body parallel to the xy plane."""
        return all(joint.in_plane() for joint in self.joints.values())

    def tree(self) -> list[str]:
        """The joints' names, ordered so that each comes after the one that holds its parent."""
        holders: dict[str, str] = {}
        for name, joint in self.joints.items():
            if joint.child in holders:
                raise InputError(
                    f"{joint.child!r} is already the child of joint {holders[joint.child]!r}. "
                    "A body has one parent: swap parent and child, or open the loop.",
                    f"joints.{name}.child",
                )
            holders[joint.child] = name
        for body in self.bodies:
            if body not in holders:
                raise InputError(
                    f'is joined to nothing that holds it. Add a joint with child = "{body}"; '
                    'a "planar" or "free" joint to "ground" lets it float.',
                    f"bodies.{body}",
                )
        reached = [GROUND]
        for body in reached:
            reached += [joint.child for joint in self.joints.values() if joint.parent == body]
        for body in self.bodies:
            if body not in reached:
                raise InputError(
                    'no chain of joints leads from it to "ground". Change a joint\'s parent.',
                    f"bodies.{body}",
                )
        return [holders[body] for body in reached[1:]]

    def outputs(self) -> dict[str, Output]:
        """Everything that a run reports, by key."""
        turning = () if self.planar else XYZ
        of_body = {
            "position": Output("m", XYZ),
            "velocity": Output("m/s", XYZ),
            "acceleration": Output("m/s^2", XYZ),
            **({"angle": Output("rad")} if self.planar else {}),
            "rotation": Output("", MATRIX),
            "angular_velocity": Output("rad/s", turning),
            "angular_acceleration": Output("rad/s^2", turning),
        }
        outputs = {
            f"bodies.{name}.{key}": output
            for name in self.bodies
            for key, output in of_body.items()
        }
        reaction = {"force": Output("N", XYZ), "torque": Output("N m", XYZ)}
        for name, joint in self.joints.items():
            for key, output in (joint.outputs() | reaction).items():
                outputs[f"joints.{name}.{key}"] = output
        return outputs

    def sensor_units(self) -> dict[str, str]:
        """The SI unit of each sensor."""
        outputs = self.outputs()
        units = {}
        for name, sensor in self.sensors.items():
            with located(f"sensors.{name}.measures"):
                units[name] = sensor.si_unit(outputs)
        return units
