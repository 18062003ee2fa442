"""Where a beam is cut. That is structure, so it is decided while the values are still numbers.

The cuts fall so that each joint and contact is at a node, which is the middle of a rigid piece.
"""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._errors import InputError
from ..._fields import Axis, Real, Requirement, is_traced
from ..algebra import direction, is_zero, vector
from ..forces import Torque
from ..joints.base import AbstractJoint
from ..parts import Parts
from ..topology import coupled_joints
from .beam import MOST_CELLS, Beam

# The cells that put the sag and the first frequency of a span within 2 %.
_OVERHANG = 6  # It has a free end.
_SUPPORTED = 8  # It lies between two supports.
_CLAMPED = 16  # Both of those also hold its slope.

_SAME_NODE = 0.25
"""Points within this share of a cell have one node. A shorter cell would be needlessly stiff."""

_ENDS = {
    "joints": (("parent", "parent_at"), ("child", "child_at")),
    "contacts": (("body", "at"), ("plane_body", "plane_at")),
}
"""In each group of parts, the fields that name a body and a point of it."""


class Attachment(NamedTuple):
    """One end of a joint or a contact, at `place` (m) along a beam."""

    group: str
    name: str
    field: str
    key: str
    """The dotted key of the point at which it is attached."""
    place: Real


class Mesh(NamedTuple):
    """The division of one beam into cells, and whether it bends out of the xy plane."""

    body: str
    cells: int
    nodes: tuple[int, ...]
    """The node of each of the beam's `attachments`, from 0 at its origin to `cells` at its tip."""
    in_space: bool


class _Support(NamedTuple):
    place: float
    holds_the_slope: bool


def beams(mechanism: Parts) -> dict[str, Beam]:
    """Pick out the beams, by the names of their bodies."""
    return {name: body.beam for name, body in mechanism.bodies.items() if body.beam is not None}


def attachments(mechanism: Parts, body: str) -> list[Attachment]:
    """List the ends of joints and contacts that lie on this beam."""
    along = beams(mechanism)[body].along()
    attached = []
    for group, ends in _ENDS.items():
        for name, part in getattr(mechanism, group).items():
            for field, at in ends:
                if getattr(part, field) == body:
                    place = vector(getattr(part, at)) @ along
                    attached.append(Attachment(group, name, field, f"{group}.{name}.{at}", place))
    return attached


def on_beam(place: Real, length: Real) -> Real:
    """Clip a place (m) to the beam's ends. Beyond them, a point is on a rigid bracket."""
    return place if is_zero(place) else jnp.clip(place, 0.0, length)


def meshes(mechanism: Parts, earlier: Sequence[Mesh]) -> tuple[Mesh, ...]:
    """Cut each beam. Where the geometry is traced, keep the `earlier` cuts."""
    cut = []
    before = {mesh.body: mesh for mesh in earlier}
    for name, beam in beams(mechanism).items():
        attached = attachments(mechanism, name)
        old = before.get(name)
        geometry = [beam.length, *(end.place for end in attached)]
        if not any(map(is_traced, geometry)):
            cells, nodes = _cut(mechanism, beam, attached)
        elif old is not None and len(old.nodes) == len(attached):
            cells = old.cells
            nodes = old.nodes
        else:
            raise InputError(
                "cannot be cut into cells while it, or the place of a joint on it, is traced. "
                "Build the mechanism from numbers, and then change them by with_values.",
                f"bodies.{name}.beam.length",
            )
        cut.append(Mesh(name, cells, nodes, _bends_in_space(mechanism, beam, old)))
    return tuple(cut)


def _bends_in_space(mechanism: Parts, beam: Beam, old: Mesh | None) -> bool:
    if beam.bends == "space" or beam.index == 2:
        return True
    if beam.bends == "plane":
        return False
    loaded = is_loaded_out_of_plane(mechanism)
    if is_traced(loaded):
        return old is None or old.in_space
    return bool(loaded)


def is_loaded_out_of_plane(mechanism: Parts) -> Real:
    """Return whether a joint or a built-in load could load a body out of the xy plane."""
    if not all(joint.in_plane() for joint in mechanism.joints.values()):
        return True
    # The components that vanish in a plane: z of a force or a place, and x and y of a torque.
    across = [vector(mechanism.gravity)[2]]
    for part in (*mechanism.forces.values(), *mechanism.contacts.values()):
        if isinstance(part, Torque):
            across += _components(part.axis)[:2]
        if part.is_declared():  # In a user's part, these names may mean anything.
            for field in ("direction", "normal", "at", "other_at"):
                across.append(_components(getattr(part, field, None))[2])
    # `any` would fail on a traced value.
    return reduce(operator.or_, (entry != 0 for entry in across))


def _components(field: Axis | tuple[Real, ...] | None) -> list[Real]:
    return list(direction(field) if isinstance(field, Axis) else vector(field))


def _cut(mechanism: Parts, beam: Beam, attached: list[Attachment]) -> tuple[int, tuple[int, ...]]:
    """Choose the number of cells, and the node of each attachment."""
    places = [float(np.clip(end.place / beam.length, 0.0, 1.0)) for end in attached]
    cells = beam.cells or _default_cells(mechanism, attached, places)
    stations = _stations(places, near=_SAME_NODE / cells)
    counts = _cells_in_spans(np.diff(stations), cells)
    node_at_station = np.cumsum([0, *counts])
    nodes = (node_at_station[np.argmin(abs(stations - place))] for place in places)
    return int(counts.sum()), tuple(map(int, nodes))


def _stations(places: list[float], near: float) -> np.ndarray:
    """Return where there must be nodes, from 0 to 1. Places that are `near` share one."""
    stations = [0.0]
    for place in sorted(places):
        if stations[-1] + near < place < 1 - near:
            stations.append(place)
    return np.array([*stations, 1.0])


def _cells_in_spans(spans: np.ndarray, cells: int) -> np.ndarray:
    """Share out at least so many `cells`, and enough that none is over twice their mean length."""
    counts = np.ones(len(spans), dtype=int)
    while counts.sum() < cells or np.max(spans / counts) * counts.sum() > 2:
        # Rounded, so that of spans which are equal but for rounding, the first is always chosen.
        longest = np.argmax(np.round(spans / counts, 9))
        counts[longest] += 1
    return counts


def _default_cells(mechanism: Parts, attached: list[Attachment], places: list[float]) -> int:
    """Choose enough cells for the longest span between supports, or beyond the last.

    A support is a joint that carries the beam or is in a loop.
    """
    in_loops = set().union(*coupled_joints(mechanism.topology(), mechanism.joints))
    supports = []
    for end, place in zip(attached, places, strict=True):
        if end.group == "joints" and (end.field == "child" or end.name in in_loops):
            supports.append(_Support(place, _holds_the_slope(mechanism.joints[end.name])))
    supports.sort()
    # Each span's length as a share of the beam's, with the cells that it needs.
    spans: list[tuple[float, float]] = [
        (supports[0].place, _OVERHANG),
        (1 - supports[-1].place, _OVERHANG),
    ]
    for first, last in itertools.pairwise(supports):
        clamped_ends = first.holds_the_slope + last.holds_the_slope
        cells = _SUPPORTED + (_CLAMPED - _SUPPORTED) * clamped_ends / 2
        spans.append((last.place - first.place, cells))
    length, cells = max(spans)
    return min(math.ceil(cells / length - 0.25), MOST_CELLS)


def _holds_the_slope(joint: AbstractJoint) -> bool:
    return not any(motion.kind.turns and motion.play is None for motion in joint.motions())


def roller_cells(mechanism: Parts, mesh: Mesh) -> set[int]:
    """Pick a cell that may lengthen freely, in each span whose ends one rigid body holds.

    A span that cannot stretch could not bend there at all. So it is simply supported, as in the
    linear theory of beams, unless it has an `axial_stiffness`.
    """
    beam = beams(mechanism)[mesh.body]
    joints = mechanism.joints
    if beam.axial_stiffness is not None:
        return set()
    held: dict[str, set[int]] = {}  # The nodes that each rigid body keeps from sliding.
    for node, end in zip(mesh.nodes, attachments(mechanism, mesh.body), strict=True):
        if end.group != "joints" or _slides(joints[end.name]):
            continue
        joint = joints[end.name]
        other = joint.parent if end.field == "child" else joint.child
        if other not in beams(mechanism):
            held.setdefault(_welded_to(mechanism, other), set()).add(node)
    rollers = set()
    for nodes in held.values():
        rollers.update(node - 1 for node in sorted(nodes)[1:])  # The last cell of each span.
    return rollers


def _slides(joint: AbstractJoint) -> bool:
    """Return whether a joint can travel by more than its play."""
    return any(not motion.kind.turns and motion.play is None for motion in joint.motions())


def _welded_to(mechanism: Parts, body: str) -> str:
    """Follow the welds from a body towards the ground, and return the last rigid body reached."""
    for name in reversed(mechanism.topology().tree):
        joint = mechanism.joints[name]
        if joint.child == body and not joint.motions() and joint.parent not in beams(mechanism):
            body = joint.parent
    return body


def node_places(mechanism: Parts, mesh: Mesh) -> list[Real]:
    """Return how far along the beam (m) each node is. The nodes move with the attachments."""
    length = beams(mechanism)[mesh.body].length
    known: dict[int, Real] = {0: 0.0, mesh.cells: length}
    attached = list(zip(mesh.nodes, attachments(mechanism, mesh.body), strict=True))
    for node, end in reversed(attached):  # Of several at one node, the first places it.
        known[node] = on_beam(end.place, length)
    places = [known[0]]
    for first, last in itertools.pairwise(sorted(known)):
        step = (known[last] - known[first]) / (last - first)
        places += [known[first] + step * index for index in range(1, last - first)]
        places.append(known[last])
    return places


def mesh_requirements(mechanism: Parts, meshes: Sequence[Mesh]) -> Iterator[Requirement]:
    """Require that values which were traced when the beams were cut still suit the cuts."""
    if not any(map(is_traced, jax.tree.leaves(mechanism))):
        return
    problem = "has moved too far for the beam's cells. Build the mechanism anew with this value."
    for mesh in meshes:
        beam = beams(mechanism)[mesh.body]
        key = f"bodies.{mesh.body}.beam"
        places = node_places(mechanism, mesh)
        cell = beam.length / mesh.cells
        yield Requirement(key, (places[0] < cell) & (places[-1] > beam.length - cell), problem)
        for first, last in itertools.pairwise(places):
            yield Requirement(key, (last > first) & (last - first < 3 * cell), problem)
        for node, end in zip(mesh.nodes, attachments(mechanism, mesh.body), strict=True):
            is_near = abs(on_beam(end.place, beam.length) - places[node]) < cell
            yield Requirement(end.key, is_near, problem)
        if beam.bends is None and not mesh.in_space:
            is_flat = jnp.logical_not(is_loaded_out_of_plane(mechanism))
            yield Requirement(f"{key}.bends", is_flat, 'must be "space" for these loads.')
