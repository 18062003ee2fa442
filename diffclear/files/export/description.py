"""A mechanism as both formats see it: links on simple joints, and what each joint is given."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ..._errors import InputError
from ...dynamics.assembly import assemble
from ...dynamics.system import System
from ...mechanism.algebra import as_numpy, vector
from ...mechanism.body import GROUND, Body
from ...mechanism.joints.base import AbstractJoint
from ...mechanism.joints.motions import ROTATION, Motion, slices
from ...mechanism.mechanism import Mechanism
from ...robotics.arm import Arm
from ...robotics.limits import Limits
from ..robots.tables import unused_name
from .drives import Resistance, resistances

ENDLESS = 1e9
"""Both formats need a number for each end of a range, and this stands for none."""


class Inertial(NamedTuple):
    """A body's mass, its centre, and its inertia tensor about that."""

    mass: float
    centre: np.ndarray
    tensor: np.ndarray

    @classmethod
    def of(cls, body: Body) -> "Inertial":
        return cls(float(body.mass), as_numpy(body.centre()), as_numpy(body.inertia_tensor()))

    def times(self, share: float) -> "Inertial":
        return Inertial(share * self.mass, self.centre, share * self.tensor)


class Freedom(NamedTuple):
    """A "hinge", a "slide" or a "ball": a joint, or a part of one that has several."""

    name: str
    kind: str
    index: int
    """The place of its first velocity among those of its joint."""
    start: float
    limits: Limits


class Link(NamedTuple):
    """A joint without its play, and the coordinates with which it starts."""

    name: str
    joint: AbstractJoint
    start: tuple[float, ...]
    freedoms: list[Freedom]

    @property
    def pivot(self) -> np.ndarray:
        """The joint's place in the child's frame."""
        return as_numpy(vector(self.joint.child_at))

    def zero(self) -> tuple[float, ...]:
        """Return the position in which every coordinate is zero."""
        parts = (motion.stored([0.0] * len(motion.axes)) for motion in self.joint.motions())
        return tuple(float(entry) for part in parts for entry in part)

    def pose(self, position: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return the child's origin and rotation in the parent's frame."""
        placement = self.joint.placement(position)
        rotation = as_numpy(placement.rotation) @ as_numpy(self.joint.mounting().rotation)
        pivot = as_numpy(vector(self.joint.parent_at) + placement.shift)
        return pivot - rotation @ self.pivot, rotation

    def axis(self, freedom: Freedom, position: Sequence[float]) -> np.ndarray:
        """Return a hinge's or a slide's axis in the child's frame."""
        angular, linear = self.joint.placement(position).freedoms[freedom.index]
        return self.pose(position)[1].T @ as_numpy(angular + linear)

    def moved(self, position: Sequence[float], values: Mapping[str, float]) -> list[float]:
        """Return `position`, with the `values` of its hinges and slides by name."""
        moved = list(position)
        for _, positions, velocities in slices(self.joint.motions()):
            for freedom in self.freedoms:
                if freedom.kind != "ball" and velocities.start <= freedom.index < velocities.stop:
                    moved[positions.start + freedom.index - velocities.start] = values[freedom.name]
        return moved


class Description:
    """The links of a mechanism, of which those in `loops` close one, and its joints' values."""

    def __init__(self, mechanism: Mechanism, limits: Mapping[str, Limits]) -> None:
        arm = Arm(mechanism)
        mechanism = arm.mechanism
        self.arm = arm
        self.mechanism = mechanism
        self._limits = limits
        self.bodies = {name: Inertial.of(body) for name, body in mechanism.bodies.items()}
        topology = mechanism.topology()
        ideal = {name: joint.without_play() for name, joint in mechanism.joints.items()}
        starts = _starts(mechanism, ideal)
        self._names = set(mechanism.joints)
        self.tree = [self._link(name, ideal[name], starts[name]) for name in topology.tree]
        self.loops = [self._link(name, ideal[name], starts[name]) for name in topology.loops]

        own = resistances(arm, limits)
        self.resistances = {name: own[name] for name in arm.axes}
        """By joint, with those of any gears that drive it alone."""
        self.coupled: dict[str, Resistance] = {}
        """By gear, those of the gears that turn with several joints."""
        for name, gear in arm.gears.items():
            if gear.coupling:
                self.coupled[name] = own[name]
            elif gear.joint in self.resistances:
                felt = own[name].through(float(gear.reduction()))
                self.resistances[gear.joint] = self.resistances[gear.joint].plus(felt)

    def starts(self) -> dict[str, float]:
        """Return the coordinate with which each freedom starts, by its name."""
        links = self.tree + self.loops
        return {freedom.name: freedom.start for link in links for freedom in link.freedoms}

    def new_name(self, wanted: str) -> str:
        """Return a name for a joint that the mechanism does not have, and reserve it."""
        name = unused_name(wanted, self._names)
        self._names.add(name)
        return name

    def _link(self, name: str, joint: AbstractJoint, start: tuple[float, ...]) -> Link:
        # At first each freedom is called by its coordinate, such as "angle".
        labelled = []
        for motion, positions, velocities in slices(joint.motions()):
            labels = ["ball"] if motion.kind == ROTATION else motion.names()
            for count, label in enumerate(labels):
                index = velocities.start + count
                value = start[positions.start + count]
                labelled.append(Freedom(label, _kind(motion), index, value, Limits()))

        # The main freedom takes the joint's name and limits, and any others get new names.
        has_main = len(labelled) == 1 or name in self.arm.axes
        freedoms = []
        for freedom in labelled:
            is_main = has_main and freedom.name == labelled[-1].name
            limits = self._limits.get(name, Limits()) if is_main else Limits()
            stop = joint.stops.get(freedom.name)
            if stop is not None:
                limits = Limits(**stop.limits(), speed=limits.speed, effort=limits.effort)
            own_name = name if is_main else self.new_name(f"{name}_{freedom.name}")
            freedoms.append(freedom._replace(name=own_name, limits=limits))
        return Link(name, joint, start, freedoms)

    def held(self, *fields: str) -> set[str]:
        """Return the keys that every format holds, and these `fields` of the joints and gears.

        A friction is held only if it is a plain level.
        """
        keys = set()
        for name in self.bodies:
            keys |= keys_below(f"bodies.{name}", "mass", "center_of_mass", "inertia")
        for link in self.tree:
            joint = f"joints.{link.name}"
            keys |= keys_below(joint, "parent_at", "child_at", "child_rotation", "axis", "mimic")
            for label in link.joint.stops:
                keys |= keys_below(f"{joint}.stops.{label}", "lower", "upper", "backlash")
        values = self.mechanism.values()
        for name, drive in self.arm.drives.items():
            if name not in self.coupled:
                own = keys_below(f"joints.{name}", drive.friction_field, "damping", *fields)
                keys |= own & values.keys()
        return keys

    def in_world(self, positions: Mapping[str, Sequence[float]]) -> dict[str, Inertial]:
        """Return each body's mass in world axes, for the `positions` of the tree's joints."""
        poses = {GROUND: (np.zeros(3), np.eye(3))}
        for link in self.tree:
            origin, rotation = poses[link.joint.parent]
            shift, turn = link.pose(positions[link.name])
            poses[link.joint.child] = origin + rotation @ shift, rotation @ turn
        return {name: placed(body, *poses[name]) for name, body in self.bodies.items()}


def keys_below(owner: str, *fields: str) -> set[str]:
    return {f"{owner}.{field}" for field in fields}


def placed(body: Inertial, origin: np.ndarray, rotation: np.ndarray) -> Inertial:
    """Express a body's mass in the frame in which its own has this pose."""
    return Inertial(body.mass, origin + rotation @ body.centre, rotation @ body.tensor @ rotation.T)


def _kind(motion: Motion) -> str:
    if motion.kind == ROTATION:
        return "ball"
    return "hinge" if motion.kind.turns else "slide"


def _starts(
    mechanism: Mechanism, ideal: Mapping[str, AbstractJoint]
) -> dict[str, tuple[float, ...]]:
    """Return the initial position of each `ideal` joint, with any loop closed."""
    for name, joint in ideal.items():
        if type(joint).placement is not AbstractJoint.placement:
            problem = "is no hinge, slide or ball, nor a chain of them, so it cannot be exported."
            raise InputError(problem, f"joints.{name}")
    states = {name: joint.initial_state() for name, joint in ideal.items()}
    if mechanism.topology().loops:
        rigid = {
            f"bodies.{name}.beam": None for name, body in mechanism.bodies.items() if body.beam
        }
        still = dict.fromkeys(mechanism.measured_inputs(), 0.0)
        bare = {"joints": ideal, "sensors": {}, "forces": {}, "gravity": None}
        system = System(mechanism.with_values(still).with_values(bare | rigid))
        assembly = jax.jit(lambda: assemble(system, 0.0))()
        if assembly.open_loop >= 0:
            problem = "closes a loop that cannot be closed. Run diffclear check."
            raise InputError(problem, f"joints.{system.loops[int(assembly.open_loop)]}")
        states = system.dynamics(0.0, system.unpack(assembly.state)[0]).states
    return {name: tuple(map(float, states[name].position)) for name in ideal}


def numerals(values: object) -> str:
    """Write numbers for an attribute, to 15 digits and with spaces between them."""
    # Adding zero turns -0.0 into 0.0.
    return " ".join(f"{value + 0.0:.15g}" for value in np.ravel(np.asarray(values, float)))
