"""A mechanism as lines and marks in a plane. A spatial one is seen from a corner."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Float
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._fields import Real
from ..dynamics.assembly import assemble
from ..dynamics.system import System
from ..mechanism.algebra import IDENTITY, Vec, direction, plane_axes, vector
from ..mechanism.beams.beam import Beam
from ..mechanism.body import GROUND
from ..mechanism.forces import AbstractLink
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import AbstractBodySensor, AbstractSensor, Accelerometer, Gyro, LoadCell
from .canvas import BLUE, GREEN, GREY, RED

Points = Float[np.ndarray, "frames points 2"]
LocalPoint: TypeAlias = Vec | Sequence[Real] | None
"""A point in a body's frame. None is its origin."""

_CORNER = np.array([[0.866, -0.5, 0.0], [0.211, 0.366, 0.906]])
"""The picture's two axes in the world's, for a view that is turned by 30° and tilted by 25°."""
_ANGLES = np.linspace(0, 2 * np.pi, 49)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class Stroke(NamedTuple):
    """A line through `points` in each frame, with any `marker` at them, and a `name` to show."""

    points: Points
    color: str
    name: str = ""
    width: float = 1.0
    dashes: str = "-"
    marker: str = ""
    size: float = 5.0
    fill: str | None = None

    def draw(self, axes: Axes) -> Line2D:
        """Draw the first frame."""
        (line,) = axes.plot(*self.points[0].T, color=self.color, lw=self.width, ls=self.dashes)
        line.set(marker=self.marker, ms=self.size, mfc=self.fill or self.color, mew=self.width)
        line.set_solid_capstyle("round")
        return line


def as_array(entries: Iterable[Real]) -> np.ndarray:
    return np.array([*entries], dtype=float)


@jax.jit(static_argnames="rigid")
def _initial_pose(mechanism: Mechanism, start: Real, rigid: bool) -> dict[str, Array]:
    system = System(mechanism, rigid=rigid)
    wanted = (".position", ".rotation", ".shape")
    keys = [
        key for key in mechanism.outputs() if key.startswith("bodies.") and key.endswith(wanted)
    ]
    return system.outputs(start, assemble(system, start).state, keys)


class Scene:
    """The parts of a mechanism in some frames of its motion.

    `read` gives a run's output by key, with the frames along its first axis. `size` is the extent
    (m) of the links as they are seen.
    """

    def __init__(self, mechanism: Mechanism, read: Callable[[str], np.ndarray]) -> None:
        self.mechanism = mechanism
        self.read = read
        self.view = np.eye(2, 3) if mechanism.planar else _CORNER
        self._frames = len(read(f"bodies.{next(iter(mechanism.bodies))}.position"))
        links = np.concatenate([stroke.points for stroke in self.links()], axis=1)
        self.size = float(np.ptp(links.reshape(-1, 2), axis=0).max()) or 0.1

    @classmethod
    def at_start(cls, mechanism: Mechanism, start: Real, rigid: bool) -> "Scene":
        """Make one frame of the assembled mechanism, without compiling a solve."""
        pose = _initial_pose(mechanism, start, rigid)
        return cls(mechanism, lambda key: np.asarray(pose[key])[None])

    def place(self, body: str, *points: LocalPoint) -> Points:
        """Return points that are fixed in a body, as they are seen in each frame."""
        local = np.array([as_array(vector(point)) for point in points])
        if body == GROUND:
            return np.broadcast_to(local @ self.view.T, (self._frames, len(local), 2))
        if (beam := self.mechanism.bodies[body].beam) is not None:
            return self._on_beam(body, local, beam) @ self.view.T
        local -= as_array(
            self.mechanism.bodies[body].centre()
        )  # A body's position is its centre's.
        turned = np.einsum("fij,pj->fpi", self.read(f"bodies.{body}.rotation"), local)
        return (self.read(f"bodies.{body}.position")[:, None] + turned) @ self.view.T

    def _shape(self, beam: str) -> np.ndarray:
        return self.read(f"bodies.{beam}.shape").reshape(self._frames, -1, 3)

    def _on_beam(self, body: str, local: np.ndarray, beam: Beam) -> np.ndarray:
        """Follow the beam's centre line, and from there the axes of its root."""
        axis = as_array(beam.along())
        length = beam.length
        shape = self._shape(body)
        along = np.clip(local @ axis, 0, length)
        cells = np.linalg.norm(np.diff(shape[0], axis=0), axis=1)
        nodes = np.r_[0, np.cumsum(cells)] * length / cells.sum()
        # Interpolating each node's unit vector gives that node's weight in every point.
        weights = np.array([np.interp(along, nodes, unit) for unit in np.eye(len(nodes))])
        aside = local - np.outer(along, axis)
        turned = np.einsum("fij,pj->fpi", self.read(f"bodies.{body}.rotation"), aside)
        return np.einsum("fni,np->fpi", shape, weights) + turned

    def joint_place(self, name: str) -> Points:
        """Return where a joint is. A gear or a screw is at the first joint that it drives."""
        joint = self.mechanism.joints[name]
        if not joint.holds_body and (tie := joint.tie()) is not None:
            return self.joint_place(next(iter(tie.shares)))
        return self.place(joint.child if joint.holds_body else GROUND, joint.child_at)

    def sensor_place(self, name: str) -> Points | None:
        """Return where a sensor is, or None if it names no body, joint, contact or force."""
        return self._part_place(self.mechanism.sensors[name])

    def _part_place(self, part: object) -> Points | None:
        mechanism = self.mechanism
        output = getattr(part, "measures", "")
        if (body := getattr(part, "body", None)) in mechanism.bodies:
            at = getattr(part, "at", None)
            # A gyro reads the same all over a rigid body. Other sensors default to its origin.
            if at is None and (isinstance(part, Gyro) or not isinstance(part, AbstractBodySensor)):
                at = mechanism.bodies[str(body)].centre()
            return self.place(str(body), at)
        for name in mechanism.joints:
            if name == getattr(part, "joint", None) or output.startswith(f"joints.{name}."):
                return self.joint_place(name)
        for name, body in mechanism.bodies.items():
            if output.startswith(f"bodies.{name}."):
                return self.place(name, body.centre())
        for group, members in (("contacts", mechanism.contacts), ("forces", mechanism.forces)):
            for name, member in members.items():
                if output.startswith(f"{group}.{name}."):
                    return self._part_place(member)
        return None

    def links(self) -> Iterator[Stroke]:
        """Yield each body as spokes from its centre of mass, and each joint as a pin."""
        for name in self.mechanism.bodies:
            yield from self._body_strokes(name)
        yield from self._joint_strokes()

    def _attachments(self, body: str) -> list[LocalPoint]:
        """List the points of a body at which joints, contacts, forces and sensors act."""
        mechanism = self.mechanism
        joints = mechanism.joints.values()
        points: list[LocalPoint] = [joint.parent_at for joint in joints if joint.parent == body]
        points += [joint.child_at for joint in joints if joint.child == body]
        for group in (mechanism.contacts, mechanism.forces, mechanism.sensors):
            for part in group.values():
                at = getattr(part, "at", None)
                if getattr(part, "body", "") == body and at:
                    points.append(at)
        return points

    def _body_strokes(self, name: str) -> Iterator[Stroke]:
        body = self.mechanism.bodies[name]
        ends = self._attachments(name)
        if body.beam is None:
            spokes = [point for end in ends for point in (body.center_of_mass, end)]
            yield Stroke(self.place(name, *spokes), BLUE, width=3)
        else:
            # A beam is its centre line, with a stub to each point that lies off that.
            yield Stroke(self._shape(name) @ self.view.T, BLUE, width=3)
            axis = body.beam.along()
            for end in ends:
                foot = axis * np.clip(vector(end) @ axis, 0, body.beam.length)
                yield Stroke(self.place(name, foot, end), BLUE, width=3)
        if body.mass > 0:
            yield Stroke(self.place(name, body.centre()), BLUE, name, marker="s", size=7)

    def _joint_strokes(self) -> Iterator[Stroke]:
        for name, joint in self.mechanism.joints.items():
            if not joint.holds_body:
                continue
            on_parent = self.place(joint.parent, joint.parent_at)
            on_child = self.joint_place(name)
            yield Stroke(np.concatenate([on_parent, on_child], axis=1), GREY, dashes=":")
            if joint.parent == GROUND:
                marker = {"torque": "^", "force": "_"}.get(joint.effort, "+")
                yield Stroke(on_parent, GREY, width=3, marker=marker, size=13)
            if joint.motions():
                yield Stroke(on_child, "black", name, marker="o", fill="white")

    def surfaces(self) -> Iterator[Stroke]:
        """Yield the outline and the plane of each contact, and the line of each spring."""
        for name, contact in self.mechanism.contacts.items():
            centre = as_array(vector(contact.at))
            reaches = [contact.reach(Vec((*map(float, ray), 0.0)), IDENTITY) for ray in _CIRCLE]
            rim = [list(centre + as_array(reach)) for reach in reaches]
            yield Stroke(self.place(contact.body, *rim), RED)
            if self.mechanism.planar:
                along = np.cross(as_array(direction(contact.normal)), [0, 0, 1])
            else:
                along = as_array(plane_axes(contact.normal)[0])
            middle = as_array(vector(contact.plane_at))
            ends = [list(middle + side * self.size * along) for side in (-1, 1)]
            yield Stroke(self.place(contact.plane_body, *ends), GREY, name, width=2)
        for link in self.mechanism.forces.values():
            if isinstance(link, AbstractLink):
                ends = self.place(link.body, link.at), self.place(link.other_body, link.other_at)
                yield Stroke(np.concatenate(ends, axis=1), "tab:green", dashes="--")

    def sensors(self) -> Iterator[Stroke]:
        """Yield a diamond for each sensor that has a place."""
        for name in self.mechanism.sensors:
            if (place := self.sensor_place(name)) is not None:
                yield Stroke(place, GREEN, name, width=1.4, marker="D", size=9, fill="none")

    def sensor_axes(self) -> Iterator[Stroke]:
        """Yield an arrow along each sensor's axis, or a dot for one that is seen end on."""
        for name, sensor in self.mechanism.sensors.items():
            place = self.sensor_place(name)
            axis = self._sensor_axis(sensor)
            if place is None or axis is None:
                continue
            shaft = 0.13 * self.size * axis
            if np.abs(axis).max() < 0.05:
                yield Stroke(place, GREEN, marker="o", size=3)
                continue
            across = shaft[..., ::-1] * np.array([1.0, -1.0])
            barbs = [0.75 * shaft + side * across for side in (0.12, -0.12)]
            outline = np.concatenate([0 * shaft, shaft, barbs[0], shaft, barbs[1]], axis=1)
            yield Stroke(place + outline, GREEN, width=1.4)

    def _sensor_axis(self, sensor: AbstractSensor) -> Points | None:
        """Return a unit vector along a sensor's axis as it is seen, or None if it has no axis."""
        body = GROUND
        axis = getattr(sensor, "direction", None)
        if isinstance(sensor, Accelerometer | Gyro):
            body = sensor.body
            axis = sensor.axis
        if isinstance(sensor, LoadCell):
            body = getattr(self.mechanism.joints[sensor.joint], sensor.frame, GROUND)
        if axis is None or not sensor.is_declared():
            return None
        along = np.tile(as_array(direction(axis)), (self._frames, 1))
        if body != GROUND:
            along = np.einsum("fij,fj->fi", self.read(f"bodies.{body}.rotation"), along)
        return (along @ self.view.T)[:, None]

    def paths(self) -> Iterator[Stroke]:
        """Yield the path of each joint and each sensor through all the frames, as one frame."""
        for name in self.mechanism.joints:
            yield Stroke(self.joint_place(name).swapaxes(0, 1), GREY, width=0.8)
        for name in self.mechanism.sensors:
            if (place := self.sensor_place(name)) is not None:
                yield Stroke(place.swapaxes(0, 1), GREEN, width=0.8)

    def clearances(self) -> dict[str, float]:
        """Return the clearance (m) of each joint that holds a body and has one."""
        return {
            name: float(joint.motions()[0].play or 0)
            for name, joint in self.mechanism.joints.items()
            if joint.holds_body and joint.play() is not None
        }

    def journals(self, magnify: float) -> Iterator[Stroke]:
        """Yield each clearance as a circle, `magnify` times its size, and its journal as a dot."""
        for name, clearance in self.clearances().items():
            offset = (self.read(f"joints.{name}.world_eccentricity") @ self.view.T)[:, None]
            centre = self.joint_place(name) - offset
            yield Stroke(centre + magnify * clearance * _CIRCLE, RED)
            yield Stroke(centre + magnify * offset, RED, marker="o", size=4)
