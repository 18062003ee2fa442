"""What every joint provides to the dynamics. Most of it follows from the joint's `motions`."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ..._errors import InputError, suggest
from ..._fields import (
    Direction,
    Flag,
    OptionalPerAxis,
    OptionalVector,
    Real,
    Reals,
    Requirement,
    Text,
    Vector,
)
from ..._part import Named, Nested, Part
from ...laws.friction import state_size
from ..algebra import Vec, Z, direction, quaternion, rotation_about, rotation_of, unit_row
from ..body import GROUND
from ..outputs import Output, OutputValue
from ..states import AbstractStatefulPart, States
from ..surfaces import ContactGeometry, FrictionElement, Interface
from .motions import (
    ANGLE,
    ROTATION,
    TRAVEL,
    CoordinateNames,
    Freedom,
    JointState,
    Motion,
    Placement,
    bias_acceleration,
    coordinate_unit,
    place,
    slices,
)
from .stops import Stop

_OF_PLAY = {
    "clearance",
    "journal_radius",
    "bearing_radius",
    "bearing_length",
    "contact",
    "friction",
    "oil",
    "wear",
    "eccentricity",
    "eccentricity_rate",
}
"""The fields of a loose joint, and of its start, that its ideal counterpart does not take over."""


class Drive(NamedTuple):
    """The prescribed motion of a joint's last coordinate."""

    position: Real
    velocity: Real
    acceleration: Real


class Tie(NamedTuple):
    """A joint's main coordinate, as `shares` of other joints' coordinates plus a `constant`."""

    shares: Mapping[str, Real]
    constant: Real


class Give(NamedTuple):
    """A freedom that only gives under load: across a `width` of play, or against a `stiffness`."""

    index: int
    width: Real | None = None
    stiffness: Real = 0.0


def _along(kind: CoordinateNames, axes: Sequence[str | Sequence[Real]]) -> Motion:
    """Make a motion of one kind from the axes that a user's joint names."""
    if not 1 <= len(axes) <= 3:
        raise InputError(f"expected one, two or three axes, not {len(axes)}.", "motions")
    units = tuple(direction(Direction().convert(axis)) for axis in axes)
    if len(axes) == 1:
        return Motion(kind, units)
    return Motion(kind, units, ("first", "second", "third")[: len(axes)])


class AbstractJoint(AbstractStatefulPart):
    """The base class of joints, each of which holds a child body on a parent.

    A subclass declares its numbers as fields, which then have keys and can be fitted. It must
    provide `motions()`, which it composes from `self.slides(...)` and `self.turns(...)`. It may
    also provide:

    - `passive(state)`, for springs and dampers;
    - a field `initial`, which maps "position", "velocity", "angle" and "angular_velocity" to their
      starting values, and without which the joint starts at rest at zero;
    - a class attribute `kind`, by which a config can then name it.

    Stops, actuators, sensors and closed loops then work with it. The other methods serve the
    built-in joints.

    Args:
        parent: The name of the body that carries the joint.
        child: The name of the body that the joint holds.
        parent_at: The joint's place (m) in the parent's frame. By default it is the origin.
        child_at: The joint's place (m) in the child's frame. By default it is the origin.
        child_rotation: The child's turn (rad) when the joint's coordinates are zero, as an angle
            about z or a rotation vector. By default its axes are the parent's.
        stops: A `Stop` for any of the joint's coordinates, by a name such as "angle" or
            "position_x".
        keep_initial: Whether to close a loop by adjusting other joints' initial values rather than
            these.
    """

    tag = "type"
    holds_body = True
    """Whether it joins two bodies. A motor's shaft does not."""

    parent: str = Text().field(GROUND)
    child: str = Text().field()
    parent_at: OptionalVector = Vector("m").field(None)
    child_at: OptionalVector = Vector("m").field(None)
    child_rotation: OptionalPerAxis = Vector("rad", sizes=(1, 3)).field(None)
    stops: Mapping[str, Stop] = Named(Stop, unit_of=coordinate_unit).field({})
    keep_initial: bool = Flag().field(False)

    def __post_init__(self) -> None:
        super().__post_init__()
        initial = getattr(self, "initial", None)
        if not isinstance(initial, Part):
            return
        # A start that was left out is zero, except in backlash, where the weight decides it.
        zeros = {}
        for name in (ANGLE.position, TRAVEL.position):
            is_left_out = getattr(initial, name, 0.0) is None
            if is_left_out and not self._is_slack(name):
                zeros[name] = 0.0
        if zeros:
            object.__setattr__(self, "initial", dataclasses.replace(initial, **zeros))

    def _is_slack(self, coordinate: str) -> bool:
        """Return whether a coordinate has backlash, and no stated start within it."""
        has_backlash = coordinate in self.stops and self.stops[coordinate].backlash is not None
        initial = getattr(self, "initial", None)
        return has_backlash and getattr(initial, coordinate, 0.0) is None

    @abc.abstractmethod
    def motions(self) -> tuple[Motion, ...]:
        """Return the joint's motions as a tuple, such as `(self.slides("x"), self.turns("z"))`.

        Their order is that of the joint's coordinates. The main motion, which an actuator drives
        and an `Encoder` reads, comes last.
        """

    @staticmethod
    def slides(*axes: str | Sequence[Real]) -> Motion:
        """Make a motion that travels along one to three of the parent's `axes`.

        Each is "x", "y", "z" or a vector. A run reports the coordinates as `position`.
        """
        return _along(TRAVEL, axes)

    @staticmethod
    def turns(*axes: str | Sequence[Real]) -> Motion:
        """Make a motion that turns about one to three `axes`, each carrying the later ones.

        Each is "x", "y", "z" or a vector. A run reports the coordinates as `angle`.
        """
        return _along(ANGLE, axes)

    def play(self) -> Interface | None:
        """Describe the contacts across the joint's clearance, or return None if it has none."""
        return None

    def without_play(self) -> "AbstractJoint":
        """Return the joint with no clearance, nor the contact and friction across one."""
        return self

    def recast(self, kind: type["AbstractJoint"]) -> "AbstractJoint":
        """Return an ideal joint of another `kind`, with those fields of this one that suit it."""
        shared = (kind.specs().keys() & self.specs().keys()) - _OF_PLAY - {"stops"}
        fields = {name: getattr(self, name) for name in shared}
        initial = kind.specs()["initial"]
        assert isinstance(initial, Nested)
        starts = initial.family.specs().keys() - _OF_PLAY
        fields["initial"] = {name: getattr(fields["initial"], name) for name in starts}
        ideal = kind(**fields)
        # The stops come last, since only the new joint can say which coordinates are left.
        names = ideal._coordinate_names()
        stops = {name: stop for name, stop in self.stops.items() if name in names}
        return dataclasses.replace(ideal, stops=stops)

    def without_backlash(self) -> "AbstractJoint":
        """Return the joint with any backlash taken out, which locks that coordinate.

        Raises:
            InputError: If the backlash is not on the main coordinate of a hinge or a slide.
        """
        for name, stop in self.acting_stops().items():
            if stop.backlash is not None:
                raise InputError(
                    "can be taken out only where it is on the main coordinate of a hinge or a "
                    "slide. Use such a joint, or give lower and upper to keep the stop.",
                    f"stops.{name}.backlash",
                )
        return self

    def rubs(self, position: Sequence[Real]) -> Iterable[FrictionElement]:
        """Return the friction elements of a joint without play, at this `position`."""
        return ()

    def has_friction(self) -> bool:
        """Return whether `rubs` gives any friction elements."""
        return getattr(self, "friction", None) is not None and self.play() is None

    def thrust_rubs(self) -> Iterable[FrictionElement]:
        """Return the friction element of a loose pin's axial load, which its play lacks."""
        return ()

    def holding_frictions(self) -> dict[str, object]:
        """Return the fields that may hold friction other than across the play, by their keys."""
        fields: dict[str, object] = {}
        for name, stop in self.acting_stops().items():
            fields[f"stops.{name}.friction"] = stop.friction
        if self.play() is None:
            fields["friction"] = getattr(self, "friction", None)
        return fields

    def deflection_unit(self) -> str | None:
        """Return the unit of the first friction law's state, or None if no law has one."""
        has_state = self.play() is None and state_size(getattr(self, "friction", None), 1)
        return "m" if has_state else None

    def passive(self, state: JointState) -> Vec:
        """Compute the efforts of the joint's springs and dampers.

        Args:
            state: The joint's `position` (m or rad) and `velocity`, as tuples in the order of its
                motions.

        Returns:
            The force (N) or torque (N m) on the child along each freedom. A subclass may return any
            sequence.
        """
        return Vec((0.0,) * len(state.velocity))

    def has_spring(self) -> bool:
        """Return whether `passive` may load the joint at rest, other than through its `gives`."""
        springs = (getattr(self, key, None) for key in ("stiffness", "angular_stiffness"))
        return not self.is_declared() or any(spring is not None for spring in springs)

    def gives(self) -> list[Give]:
        """List the freedoms that only take up play, or deflect."""
        motions = enumerate(self.freedom_motions())
        return [Give(index, motion.play) for index, motion in motions if motion.play is not None]

    def starts_seated(self) -> bool:
        """Return whether the start of the `gives` is left to the steady loads."""
        for motion in self.motions():
            if motion.play is not None:
                names = motion.kind.position, motion.kind.velocity
                if any(self._initial(name) is not None for name in names):
                    return False
        return True

    def floats(self) -> bool:
        """Return whether motion lifts the joint off its seat, as an oil film does."""
        return False

    def armature(self) -> Real:
        """Return the inertia that acts on the main coordinate alone, as a geared rotor's does."""
        return 0.0

    def tie(self) -> Tie | None:
        """Return how the main coordinate follows other joints, or None if it does not."""
        return None

    def steady_speed(self) -> Real | None:
        """Return the prescribed speed, if there is one and it is constant."""
        return None

    def acting_stops(self) -> Mapping[str, Stop]:
        """Return the stops, but for one that gives way to the motion that is prescribed."""
        main = self.motions()[-1].names()[-1] if self.is_driven() else None
        stops = self.stops.items()
        return {name: stop for name, stop in stops if name != main or not stop.unless_prescribed}

    def is_driven(self) -> bool:
        """Return whether the motion of the main coordinate is prescribed."""
        return False

    def drive(self, time: Real) -> Drive:
        """Evaluate that prescribed motion at this `time` (s)."""
        raise NotImplementedError

    def requirements(self) -> Iterator[Requirement]:
        for name, stop in self.acting_stops().items():
            yield from self._stop_requirements(name, stop)

    def _stop_requirements(self, name: str, stop: Stop) -> Iterator[Requirement]:
        key = f"stops.{name}"
        known = self._coordinate_names()
        problem = f"this joint has no such coordinate. {suggest(name, known)}"
        yield Requirement(key, name in known, problem)

        problem = "this coordinate's motion is prescribed, so nothing can stop it. Remove one."
        yield Requirement(key, not self.is_driven() or name != known[-1], problem)

        if name.startswith(ROTATION.position):
            limits = stop.limits()
            holds = len(limits) == 2 and (limits["lower"] > -3.0) & (limits["upper"] < 3.0)
            problem = "a rotation vector wraps round, so give both limits, within 3 rad of 0."
            yield Requirement(key, holds, problem)

        turns = coordinate_unit(name) == "rad"
        problem = "applies only to an angle. Remove it."
        yield Requirement(f"{key}.radius", turns or stop.radius is None, problem)

        problem = "applies only to the angle of a hinge that holds a body. Remove it."
        yield Requirement(f"{key}.at", stop.at is None or self._has_flanks(name), problem)

        problem = "in a stop on a slide acts along the joint's other slides, and it has none."
        can_slip = stop.friction is None or turns or bool(self._other_slides(name))
        yield Requirement(f"{key}.friction", can_slip, problem)

    def _coordinate_names(self) -> list[str]:
        """List the name by which a stop calls each coordinate, in order."""
        return [name for motion in self.motions() for name in motion.names()]

    def _has_flanks(self, coordinate: str) -> bool:
        """Return whether a stop on this coordinate can act at a point."""
        return False

    def _stop_radius(self, stop: Stop) -> Real:
        """Return the penetration (m) of a stop's flanks for a unit of its coordinate."""
        return stop.arm()

    def _outputs(self) -> dict[str, Output]:
        """List what a run reports of this kind of joint, beyond what it does of any."""
        return {}

    def _output_values(self, state: JointState, states: States) -> dict[str, OutputValue]:
        """Compute the values of `_outputs`."""
        return {}

    def signal_units(self) -> dict[str, str]:
        return {f"stops.{name}": coordinate_unit(name) for name in self.stops}

    def _initial(self, name: str) -> Real | Reals | list[Real] | None:
        initial = getattr(self, "initial", None) or {}  # Each type has its own table.
        return initial.get(name) if isinstance(initial, Mapping) else getattr(initial, name)

    def initial_values(self, motion: Motion, name: str) -> Sequence[Real]:
        """Return the entry `name` of `initial`, with a number for each axis of `motion`."""
        values = self._initial(name)
        if values is None:
            return (0.0,) * len(motion.axes)
        return tuple(values) if isinstance(values, tuple | list) else (values,)

    def initial_state(self) -> JointState:
        """Return the coordinates and velocities with which the joint starts."""
        position = []
        velocity = []
        for motion in self.motions():
            position += motion.stored(self.initial_values(motion, motion.kind.position))
            velocity += self.initial_values(motion, motion.kind.velocity)
        return JointState(tuple(position), tuple(velocity))

    def coordinates(self, position: Sequence[Real]) -> list[Real]:
        """Convert a stored position to one coordinate for each freedom."""
        coordinates = []
        for motion, positions, _ in slices(self.motions()):
            coordinates += motion.coordinates(position[positions])
        return coordinates

    def placement(self, position: Sequence[Real]) -> Placement:
        """Compute the child's pose on the parent and the joint's freedoms, at this `position`."""
        return place(self.motions(), position)

    def swing(self, state: JointState, placement: Placement) -> Freedom:
        """Compute the child's bias acceleration in the parent's axes, at steady velocities."""
        return bias_acceleration(self.motions(), placement, state.velocity)

    def position_rate(self, state: JointState) -> Sequence[Real]:
        """Compute the rate of each stored coordinate, which for a ball is a quaternion's."""
        rates = []
        for motion, positions, velocities in slices(self.motions()):
            rates += motion.position_rate(state.position[positions], state.velocity[velocities])
        return rates

    def freedom_motions(self) -> list[Motion]:
        """Return the motion that each freedom belongs to."""
        return [motion for motion in self.motions() for _ in motion.axes]

    def rows(self, kind: CoordinateNames) -> tuple[Vec, ...]:
        """Return the Jacobian rows that pick out the velocities of one kind."""
        motions = self.freedom_motions()
        return tuple(unit_row(i, len(motions)) for i, m in enumerate(motions) if m.kind == kind)

    def actuated(self) -> dict[str, int]:
        """Return the index of the freedom that a "force" or a "torque" drives, main one last."""
        return {
            motion.kind.effort: velocities.start
            for motion, _, velocities in slices(self.motions())
            if motion.kind in (TRAVEL, ANGLE) and len(motion.axes) == 1
        }

    @property
    def effort(self) -> str:
        """The effort that an actuator exerts along the main axis: "force", "torque" or ""."""
        efforts = list(self.actuated())
        return efforts[-1] if efforts else ""

    def interfaces(self, states: States | None = None) -> dict[str, Interface]:
        """Describe the contacts of the clearance and the stops, by the prefix of their outputs.

        They may depend on the joint's `states`, which are by default the initial ones.
        """
        play = self.play()
        interfaces = {}
        if play is not None:
            # A loose joint's first motion is the one across its clearance.
            interfaces[""] = play._replace(width=self.motions()[0].play)
        for name, stop in self.acting_stops().items():
            touches = partial(self._stop_touches, name)
            span = stop.width()
            width = None if span is None else span * self._stop_radius(stop)
            lever = self._stop_radius(stop) if coordinate_unit(name) == "rad" else None
            interfaces[f"stops.{name}"] = Interface(
                stop.contact, stop.friction, touches, tuple(stop.limits()), width=width, lever=lever
            )
        return interfaces

    def _stop_touches(self, name: str, position: Sequence[Real]) -> list[ContactGeometry]:
        """Compute the geometry of each limit of the stop on the coordinate `name`."""
        motion, positions, velocities = next(
            part for part in slices(self.motions()) if name in part.motion.names()
        )
        index = motion.names().index(name)
        row: list[Real] = [0.0] * len(self.freedom_motions())
        row[velocities] = motion.coordinate_row(position[positions], index)
        coordinate = motion.coordinates(position[positions])[index]
        stop = self.stops[name]
        if stop.friction is not None and motion.kind.turns:
            tangents = (Vec(row) * stop.arm(),)  # As in a gear mesh, it resists the turn itself.
        else:
            tangents = self._other_slides(name)
        touches = stop.touches(coordinate, Vec(row), tangents)
        return [touch._replace(is_slack=self._is_slack(name)) for touch in touches]

    def _other_slides(self, stop: str) -> tuple[Vec, ...]:
        """Return the rows of the slides along which a stop on a slide can have friction."""
        if coordinate_unit(stop) != "m":
            return ()
        names = self._coordinate_names()
        return tuple(
            unit_row(index, len(names))
            for index, name in enumerate(names)
            if coordinate_unit(name) == "m" and name != stop
        )

    def moves_in_plane(self) -> bool:
        """Return whether, by structure, the freedoms lie in the parent's xy plane."""
        return all(motion.in_plane() for motion in self.motions())

    def in_plane(self) -> bool:
        """Return whether the joint keeps the child's xy plane parallel to the parent's."""
        is_turned_out = isinstance(self.child_rotation, tuple)  # One number is a turn about z.
        return self.moves_in_plane() and not is_turned_out

    def mounting(self) -> Placement:
        """Return the fixed turn that `child_rotation` gives."""
        turn = self.child_rotation
        if turn is None:
            return Placement()
        if isinstance(turn, tuple):
            return Placement(rotation=rotation_of(quaternion(Vec(turn))))
        return Placement(rotation=rotation_about(Z, turn), angle=turn)
