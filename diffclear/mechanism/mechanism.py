"""A whole mechanism, and the checks that its parts fit together."""

import contextlib
import copy
import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Self

import equinox as eqx
from jaxtyping import PyTree

from .. import _keys
from .._errors import InputError, join_key, located, require_type
from .._fields import OptionalVector, Real, Requirement, Vector, derived, is_traced
from .._memo import per_instance
from .._part import Named, Part
from ..laws.base import AbstractLaw
from .algebra import Vec, vector
from .band import Band
from .beams.mesh import Mesh, is_loaded_out_of_plane, mesh_requirements, meshes
from .beams.pieces import in_pieces
from .body import GROUND, Body
from .contacts import AbstractPlaneContact
from .disturbances import UNDISTURBED, Disturbances
from .forces import AbstractForce
from .inertia import require_possible_inertias
from .joints.base import AbstractJoint, Drive
from .joints.motions import JointState
from .joints.readings import joint_outputs
from .measured import Measured
from .names import check_body
from .outputs import Output, beam_outputs, body_outputs
from .points import Chain
from .sensors import AbstractSensor
from .shared import with_laws
from .states import AbstractStatefulPart, States
from .stiffness import is_stiff
from .surfaces import Interface
from .ties import Ties, check_ties, elastic_transmissions
from .topology import Topology, topology

_checks_inertias = ContextVar("checks_inertias", default=True)


@contextlib.contextmanager
def any_inertias() -> Iterator[None]:
    """Let a mechanism be built with impossible inertias, as moments fitted one by one can be."""
    before = _checks_inertias.set(False)
    try:
        yield
    finally:
        _checks_inertias.reset(before)


def _decided(default: object = None) -> Any:
    """Declare structure that a mechanism decides for itself from its values."""
    return eqx.field(
        default=default, kw_only=True, repr=False, static=True, metadata={"private": True}
    )


class Mechanism(Part):
    """Bodies, the joints that hang them from `"ground"`, and their contacts, loads and sensors.

    A mechanism is an immutable pytree whose leaves are its numbers. Each number has a dotted key,
    such as `joints.elbow.clearance`, for `values` and `with_values`. Any part may also be given as
    a dict of its fields, as in a config.

    Args:
        bodies: Each `Body` by name. The name "ground" is taken by the fixed world.
        joints: The joints by name. Each body is the child of at least one, and further ones close
            loops.
        contacts: The contacts between a body and a plane, by name.
        forces: The forces, torques, motors and controllers, by name.
        sensors: The sensors by name.
        laws: Contact and friction laws by name, which several parts can share by giving that name
            in place of a law.
        gravity: The acceleration of gravity (m/s^2) in world axes, as two or three numbers. By
            default there is none.

    Raises:
        InputError: If a value is out of range, or the parts do not fit together. The message names
            the key.
    """

    bodies: Mapping[str, Body] = Named(Body, most=1000).field()
    joints: Mapping[str, AbstractJoint] = Named(AbstractJoint, most=2000).field({})
    contacts: Mapping[str, AbstractPlaneContact] = Named(AbstractPlaneContact, most=2000).field({})
    forces: Mapping[str, AbstractForce] = Named(AbstractForce, most=5000).field({})
    sensors: Mapping[str, AbstractSensor] = Named(AbstractSensor, most=5000).field({})
    laws: Mapping[str, AbstractLaw] = Named(AbstractLaw, most=2000).field({})
    gravity: OptionalVector = Vector("m/s^2").field(None)
    band: Band | None = derived()
    """Within a fit, the filter that the recording has passed, and that the sensors pass too."""
    disturbances: Disturbances | None = derived()
    """Within a fit, what acts on the rig beside its parts."""
    meshes: tuple[Mesh, ...] = _decided(())
    """Where each beam is to be cut."""
    is_stiff: bool | None = _decided()
    """Whether its dampers or its dry friction need an implicit solver."""
    is_loaded_across: bool | None = _decided()
    """Whether anything can load a body out of the xy plane, and so press a pin along its axis."""
    chains: Mapping[str, Chain] = derived()
    """The rigid pieces that stand for each beam, once the beams are cut."""

    def __check_init__(self) -> None:
        if not self.bodies:
            raise InputError("is empty. Add at least one body.", "bodies")
        if GROUND in self.bodies:
            raise InputError("this name is the fixed world's. Choose another.", f"bodies.{GROUND}")
        for name, joint in self.joints.items():
            with located(f"joints.{name}"):
                check_body("parent", joint.parent, self.bodies, or_ground=True)
                check_body("child", joint.child, self.bodies, or_ground=True)
                if joint.holds_body and joint.child == joint.parent:
                    raise InputError("is also the parent. A joint needs two bodies.", "child")
        self.topology()  # For its errors, as are `zero_states` and `sensor_units` below.
        check_ties(self.joints)
        for name, contact in self.contacts.items():
            with located(f"contacts.{name}"):
                contact.check_names(self.bodies)
        for name, force in self.forces.items():
            with located(f"forces.{name}"):
                force.check_names(self.bodies, self.joints)
                force.zero_states()
        object.__setattr__(self, "meshes", meshes(self, self.meshes))
        self._decide_structure()
        self.sensor_units()
        if _checks_inertias.get():
            require_possible_inertias(self.bodies, self.joints, self.bodies)

    def _decide_structure(self) -> None:
        """Make the choices that follow from values. While those are traced, earlier ones stand."""
        across = is_loaded_out_of_plane(self)
        if is_traced(across):
            # With no earlier choice, assume the general case.
            across = self.is_loaded_across is None or self.is_loaded_across
        object.__setattr__(self, "is_loaded_across", bool(across))
        # A plain copy, since the constructor would come back here.
        with_own_laws = copy.copy(self)
        vars(with_own_laws).update(self._with_laws())
        object.__setattr__(self, "is_stiff", is_stiff(with_own_laws, self.is_stiff))

    def requirements(self) -> Iterator[Requirement]:
        if self.meshes:
            yield from mesh_requirements(self, self.meshes)

    def _with_laws(self) -> dict[str, PyTree]:
        return with_laws({"joints": self.joints, "contacts": self.contacts}, self.laws)

    def unshared(self) -> Self:
        """Return a copy in which each part holds its laws, and each body its deformed inertia."""
        whole = self.with_deformed_bodies()
        return whole._with_fields(laws={}, **self._with_laws()) if self.laws else whole

    def with_deformed_bodies(self) -> Self:
        """Return a copy with each body's `deformation` applied to its mass, centre and inertia."""
        changed = {
            f"bodies.{name}": body.deformed()
            for name, body in self.bodies.items()
            if body.deformation is not None
        }
        return self.with_values(changed) if changed else self

    def with_values(self, values: Mapping[str, object]) -> Self:
        """Return a copy with new numbers. It can be differentiated, and used under `jax.jit`.

        Args:
            values: The new numbers in SI units, by dotted key. They may be traced. A key may also
                name a whole vector or part, and None takes an optional value out.

        Returns:
            The changed mechanism. Unless its structure differs, simulating it compiles nothing new.

        Raises:
            InputError: If a key is unknown, or a value that is not traced is out of range.
        """
        require_type(values, Mapping, "values", "a dict of keys and numbers")
        for key in values:
            require_type(key, str, "values", "keys such as 'bodies.arm.mass'")
        with any_inertias():
            changed = _keys.replace(self, values)
        # Fits and sweeps vary the moments one by one, so only an inertia given whole is checked.
        given = [
            name
            for name in changed.bodies
            if f"bodies.{name}" in values or f"bodies.{name}.inertia" in values
        ]
        require_possible_inertias(changed.bodies, changed.joints, given)
        return changed

    def _with_fields(self, **fields: object) -> Self:
        """Return a copy with parts that are derived from those which were checked."""
        with any_inertias():
            return dataclasses.replace(self, **fields)

    def _with_rigid_pieces(self) -> Self:
        """Return a copy in which each beam is a chain of rigid bodies, with the same outputs."""
        return self._with_fields(**in_pieces(self, self.meshes)) if self.meshes else self

    def through(self, band: Band) -> Self:
        """Return a copy whose sensors are read through `band`, and so only at its times."""
        return eqx.tree_at(
            lambda mechanism: mechanism.band, self, band, is_leaf=lambda node: node is None
        )

    def disturbed(self, disturbances: Disturbances) -> Self:
        """Return a copy on which these `disturbances` act too."""
        other = copy.copy(self)
        object.__setattr__(other, "disturbances", disturbances)
        return other

    def drive(self, joint: str, time: Real) -> Drive:
        """Return the motion at this `time` (s) of a joint that is prescribed."""
        return (self.disturbances or UNDISTURBED).drive(joint, self.joints[joint], time)

    def passive_efforts(self, joint: str, state: JointState) -> Vec:
        """Return what a joint's springs, dampers and disturbances exert along its freedoms."""
        disturbing = (self.disturbances or UNDISTURBED).efforts(joint, self.joints[joint], state)
        return sum(disturbing, Vec(self.joints[joint].passive(state)))

    def gravity_at(self, time: Real) -> Vec:
        """Return gravity (m/s^2) as it is felt on the ground, which may be shaken."""
        return vector(self.gravity) - (self.disturbances or UNDISTURBED).floor_acceleration(time)

    def without_play(self) -> Self:
        """Return the ideal mechanism, with no clearance or backlash, nor friction across one.

        Sensors of what has gone, such as an eccentricity, are left out.
        """
        whole = self.unshared()
        joints = {}
        for name, joint in whole.joints.items():
            with located(f"joints.{name}"):
                joints[name] = joint.without_play().without_backlash()
        ideal = whole._with_fields(joints=joints, sensors={})
        sensors = {}
        for name, sensor in self.sensors.items():
            with contextlib.suppress(InputError):
                sensor.si_unit(ideal)  # It raises if what the sensor reads has gone.
                sensors[name] = sensor
        return ideal._with_fields(sensors=sensors)

    def with_rigid_gears(self, sensors: Collection[str] = ()) -> Self:
        """Return a copy with rigid gears, and with only these `sensors`.

        A gear stays elastic if the motions on both its sides are prescribed, as on a test bench.
        """
        prescribed = self.ties().prescribed
        joints = dict(self.joints)
        for name, gear in elastic_transmissions(self.joints).items():
            is_on_a_bench = name in prescribed and gear.joint in prescribed
            if not is_on_a_bench:
                joints[name] = gear.rigid()
        kept = {name: self.sensors[name] for name in sensors}
        return self._with_fields(joints=joints, sensors=kept)

    def values(self) -> dict[str, Real]:
        """Return every number in SI units, and each array of a user's module, by dotted key."""
        return {key: entry.value for key, entry in _keys.entries(self) if entry.value is not None}

    @property
    def planar(self) -> bool:
        """Whether the joints and the beams keep every body parallel to the xy plane."""
        bends_out = any(mesh.in_space for mesh in self.meshes)
        return not bends_out and all(joint.in_plane() for joint in self.joints.values())

    def topology(self) -> Topology:
        """Split the joints into a spanning tree and those that close loops."""
        return topology(self.bodies, self.joints)

    def ties(self) -> Ties:
        """Work out which coordinates the gears, mimics and prescribed motions determine."""
        return Ties(self.joints)

    def interfaces(self, states: Mapping[str, States] | None = None) -> dict[str, Interface]:
        """Return every place where parts can touch, by the prefix of its outputs.

        The parts' `states`, by key, may move those places, as wear does.
        """
        states = states or {}
        interfaces = {}
        for name, joint in self.joints.items():
            for prefix, interface in joint.interfaces(states.get(f"joints.{name}")).items():
                interfaces[join_key("joints", name, prefix)] = interface
        for name, contact in self.contacts.items():
            interfaces[f"contacts.{name}"] = contact.interface(self.planar)
        return interfaces

    def stateful_parts(self) -> dict[str, AbstractStatefulPart]:
        """Return the parts that declare states, by key."""
        parts = {}
        for group in ("joints", "contacts", "forces", "sensors"):
            for name, part in getattr(self, group).items():
                if isinstance(part, AbstractStatefulPart) and part.states():
                    parts[f"{group}.{name}"] = part
        return parts

    def measured_inputs(self) -> dict[str, tuple[Measured, str]]:
        """Return the signals that follow a recording, by key, each with its SI unit."""
        return {k: (part, unit) for k, part, unit in _keys.walk(self) if isinstance(part, Measured)}

    def outputs(self) -> dict[str, Output]:
        """List everything that a run can report, by key, each with its `unit` and `components`."""
        return dict(self._listed_outputs())

    @per_instance
    def _listed_outputs(self) -> dict[str, Output]:
        # A beam reports as one body, whether it has been cut yet or not.
        cells = {mesh.body: mesh.cells for mesh in self.meshes}
        hidden = set()
        for name, chain in (self.chains or {}).items():
            cells[name] = len(chain.flexures)
            hidden.update(chain.pieces[1:], chain.flexures)

        outputs = {}

        def add(prefix: str, listed: Mapping[str, Output]) -> None:
            outputs.update({f"{prefix}.{key}": output for key, output in listed.items()})

        of_any_body = body_outputs(self.planar)
        for name in self.bodies:
            if name not in hidden:
                add(f"bodies.{name}", of_any_body)
            if name in cells:
                add(f"bodies.{name}", beam_outputs(cells[name]))
        for name, joint in self._with_laws()["joints"].items():
            if name not in hidden:
                add(f"joints.{name}", joint_outputs(joint))
        for prefix, interface in self.interfaces().items():
            add(prefix, interface.outputs())
        for name, force in self.forces.items():
            add(f"forces.{name}", force._outputs(self.joints))
        return outputs

    def sensor_units(self) -> dict[str, str]:
        """Return the SI unit of each sensor, by name."""
        units = {}
        for name, sensor in self.sensors.items():
            with located(f"sensors.{name}"):
                units[name] = sensor.si_unit(self)
        return units

    def signal_units(self) -> dict[str, str]:
        units = {f"sensors.{name}": unit for name, unit in self.sensor_units().items()}
        for name, force in self.forces.items():
            units[f"forces.{name}"] = force._signal_of(vars(force), self.joints)
        return units
