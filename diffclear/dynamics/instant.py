"""A mechanism at one time and state with all its forces, and what a run reports of it."""

import abc
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce

import jax.numpy as jnp

from .._fields import Condition, Real
from ..laws.contact import NormalForce
from ..laws.friction import Components, FrictionLaw, is_sliding
from ..mechanism.algebra import Vec, add, norm
from ..mechanism.joints.readings import effort_readings
from ..mechanism.joints.transmission import AbstractTransmission
from ..mechanism.outputs import OutputValue
from ..mechanism.points import Point, Share
from .contact_forces import ContactForce, ContactSite, deflection_scale, sites, smooth_force
from .forward import ForwardDynamics
from .joint_friction import Bearing, FrictionForce, JointFriction, bearings, solve_joint_friction
from .multibody import AppliedLoad, DynamicsSolution
from .snapshot import KinematicSnapshot
from .spatial import motion_at, split

_AT_REST = 1e-6
"""The slip (m/s) that the rigid solver's iteration may leave in surfaces that stick."""


class AbstractInstant(KinematicSnapshot, abc.ABC):
    """A snapshot that also has the accelerations, the reactions and the contact forces.

    A subclass says where the contact and friction forces come from.
    """

    def __init__(self, dynamics: ForwardDynamics) -> None:
        super().__init__(dynamics)
        self.dynamics = dynamics

    @property
    @abc.abstractmethod
    def contact_forces(self) -> Sequence[ContactForce]:
        """The force at each of the `sites`."""

    @property
    @abc.abstractmethod
    def friction_forces(self) -> Sequence[FrictionForce]:
        """The friction in each of the `bearings`."""

    @abc.abstractmethod
    def is_sliding(
        self, law: FrictionLaw, slip: Components, deflection_rate: Components
    ) -> Condition:
        """Return whether surfaces slide, as against stick or creep."""

    def deflection(self, joint: str) -> Real:
        """Return the deflection (m) of a joint's friction law, or zero if that has no state."""
        return 0.0

    @cached_property
    def sites(self) -> list[ContactSite]:
        return sites(self.dynamics)

    @cached_property
    def bearings(self) -> list[Bearing]:
        return bearings(self.dynamics)

    @cached_property
    def _contact_loads(self) -> list[AppliedLoad]:
        pairs = zip(self.sites, self.contact_forces, strict=True)
        return [load for site, force in pairs for load in site.applied_loads(force)]

    @cached_property
    def _friction_loads(self) -> list[AppliedLoad]:
        pairs = zip(self.bearings, self.friction_forces, strict=True)
        return [bearing.applied_load(force.friction) for bearing, force in pairs]

    @cached_property
    def _solution(self) -> DynamicsSolution:
        return self.dynamics.motion(self._contact_loads + self._friction_loads)

    @cached_property
    def _reactions_and_drives(self) -> tuple[dict[str, Vec], dict[str, Real]]:
        return self.dynamics.reactions_and_drives(self._solution)

    def joint_accelerations(self, name: str) -> tuple[Real, ...]:
        """Return the accelerations along all of a joint's freedoms, a prescribed one included."""
        free = self._solution.accelerations.joints[name]
        if name in self.dynamics.prescribed:
            return (*free, self.dynamics.prescribed[name])
        return tuple(free)

    def acceleration_of(self, point: Point) -> Vec:
        def of_share(share: Share) -> Vec:
            _, linear = split(motion_at(self._solution.accelerations.bodies[share.body], share.arm))
            return linear + share.frame.centripetal(share.arm)

        return point.blend(of_share)

    def _of_part(self, group: str, name: str) -> dict[str, OutputValue]:
        return super()._of_part(group, name) | self._of_interfaces(f"{group}.{name}.")

    def _of_body(self, name: str) -> dict[str, OutputValue]:
        turning, _ = split(self._solution.accelerations.bodies[name])
        return super()._of_body(name) | {
            "acceleration": self.acceleration_of(self._centre(name)),
            "angular_acceleration": turning[2] if self.mechanism.planar else turning,
        }

    def _of_joint(self, name: str) -> dict[str, OutputValue]:
        joint = self.mechanism.joints[name]
        reactions, drives = self._reactions_and_drives
        state = self.dynamics.states[name]
        reaction = reactions[name]
        nothing = Vec((0.0,) * len(state.velocity))
        friction = sum((load for at, _, load in self._friction_loads if at == name), nothing)
        readings = super()._of_joint(name)
        readings |= effort_readings(joint, self.joint_accelerations(name), friction)
        if isinstance(joint, AbstractTransmission):
            readings[f"output_{joint.output_effort}"] = reaction[0]
        else:
            readings["torque"], readings["force"] = split(reaction)
        readings["deflection"] = self.deflection(name)
        if joint.has_friction():
            readings |= self._of_friction(name, reactions)
        actuation = {effort: self.dynamics.actuation(name, effort) for effort in joint.actuated()}
        if name in drives and joint.effort:
            actuation[joint.effort] = add(actuation[joint.effort], drives[name])
        readings |= {f"drive_{effort}": value for effort, value in actuation.items()}
        return readings

    def _of_friction(self, joint: str, reactions: Mapping[str, Vec]) -> dict[str, Real]:
        """Read a joint's friction: whether any element slides, and the largest coefficient."""
        sliding: list[Real] = []
        coefficients: list[Real] = [0.0]
        for bearing, force in zip(self.bearings, self.friction_forces, strict=True):
            if bearing.joint != joint:
                continue
            components = bearing.load_components(reactions)
            slip = bearing.slip(components)
            sliding.append(1.0 * self.is_sliding(bearing.element.law, slip, force.deflection_rate))
            if bearing.element.field == "friction":
                coefficients.append(_coefficient(force.friction, bearing.normal_load(components)))
        return {
            "sliding": reduce(jnp.maximum, sliding, 0.0),
            "friction_coefficient": reduce(jnp.maximum, coefficients, 0.0),
        }

    def _of_interfaces(self, prefix: str) -> dict[str, OutputValue]:
        """Read the contact sites whose keys start with `prefix`. Labelled ones form a vector."""
        readings: dict[str, OutputValue] = {}
        labelled: dict[str, Components] = {}
        for site, force in zip(self.sites, self.contact_forces, strict=True):
            if not f"{site.key}.".startswith(prefix):
                continue
            values = {
                "penetration": jnp.maximum(site.geometry.penetration, 0.0),
                "normal_force": force.normal,
                "friction_force": _signed_magnitude(force.friction),
                "slip": _signed_magnitude(site.slip()),
            }
            law = site.interface.friction
            if law is not None:
                sliding = self.is_sliding(law, site.slip(), force.deflection_rate)
                values["sliding"] = 1.0 * jnp.logical_and(sliding, force.normal != 0)
                values["friction_coefficient"] = _coefficient(force.friction, abs(force.normal))
            for name, value in values.items():
                key = f"{site.key}.{name}".removeprefix(prefix)
                if site.interface.labels:
                    labelled[key] = (*labelled.get(key, ()), value)
                    readings[key] = labelled[key]
                else:
                    readings[key] = value
        return readings


class SmoothInstant(AbstractInstant):
    """An instant whose forces follow from the smooth laws.

    Args:
        dynamics: The mechanism at this time and state.
        laws: The contact law of each interface, from `normal_laws`.
        impact_speeds: For each site, the speed at which it last closed or next will.
        deflections: The friction laws' states, for the sites and then for the bearings.
        onset_factors: For each site, the `onset_factor` of `smooth_force`. It may be empty.
    """

    def __init__(
        self,
        dynamics: ForwardDynamics,
        laws: Mapping[str, NormalForce],
        impact_speeds: Sequence[Real],
        deflections: Sequence[Components],
        onset_factors: Sequence[Real] = (),
    ) -> None:
        super().__init__(dynamics)
        self._laws = laws
        self._impact_speeds = impact_speeds
        self._onset_factors = onset_factors or [None] * len(impact_speeds)
        self._site_deflections = deflections[: len(impact_speeds)]
        self._bearing_deflections = deflections[len(impact_speeds) :]

    @cached_property
    def contact_forces(self) -> list[ContactForce]:
        states = zip(
            self.sites,
            self._impact_speeds,
            self._site_deflections,
            self._onset_factors,
            strict=True,
        )
        return [
            smooth_force(site, self._laws[site.key], speed, deflection, factor)
            for site, speed, deflection, factor in states
        ]

    @cached_property
    def _joint_friction(self) -> JointFriction:
        return solve_joint_friction(
            self.dynamics, self.bearings, self._bearing_deflections, self._contact_loads
        )

    @property
    def friction_forces(self) -> list[FrictionForce]:
        return self._joint_friction.forces

    def is_sliding(
        self, law: FrictionLaw, slip: Components, deflection_rate: Components
    ) -> Condition:
        return is_sliding(law, slip, deflection_rate)

    def is_jammed(self, joint: str) -> Condition:
        """Return whether the joint's friction has no consistent solution."""
        return self._joint_friction.is_jammed.get(joint, False)

    def deflection(self, joint: str) -> Real:
        """Return the deflection (m) of the first of a joint's friction elements that has one."""
        for bearing, state in zip(self.bearings, self._bearing_deflections, strict=True):
            if bearing.joint == joint and state:
                return _signed_magnitude(state) * deflection_scale(bearing.element.law)
        return 0.0


class RigidInstant(AbstractInstant):
    """An instant with the forces that the rigid solver found, for the sites and then bearings."""

    def __init__(self, dynamics: ForwardDynamics, forces: Sequence[Components]) -> None:
        super().__init__(dynamics)
        self._forces = forces

    @cached_property
    def contact_forces(self) -> list[ContactForce]:
        # A site's first row is its normal, and the others are its tangents.
        return [ContactForce(force[0], force[1:]) for force in self._forces[: len(self.sites)]]

    @cached_property
    def friction_forces(self) -> list[FrictionForce]:
        return [FrictionForce(force) for force in self._forces[len(self.sites) :]]

    def is_sliding(
        self, law: FrictionLaw, slip: Components, deflection_rate: Components
    ) -> Condition:
        return norm(Vec(slip)) > _AT_REST


def _coefficient(friction: Components, load: Real) -> Real:
    """Return the ratio of friction to normal load, or zero where there is no load."""
    return norm(Vec(friction)) / jnp.where(load > 0, load, jnp.inf)


def _signed_magnitude(components: Components) -> Real:
    """Return a single component with its sign, or the length of several."""
    return components[0] if len(components) == 1 else norm(Vec(components))
