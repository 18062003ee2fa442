"""A mechanism with each beam replaced by rigid pieces and springs.

This is the rigid finite element method of Wittbrodt, Adamiec-Wójcik and Wojciech. Each cell has a
spring at its middle, so a piece runs from the middle of one cell to the middle of the next. While
the beam is straight, every piece has the beam's own frame, so points on it keep their coordinates.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from ..._fields import Real, derived
from ..algebra import IDENTITY, Vec, mul, total
from ..body import Body
from ..joints.base import AbstractJoint, JointState
from ..joints.motions import ANGLE, TRAVEL, Motion
from ..outputs import XYZ
from ..points import Chain
from .beam import Beam
from .mesh import Mesh, attachments, beams, node_places

if TYPE_CHECKING:
    from ..mechanism import Mechanism

_GAUSS = tuple(zip(*np.polynomial.legendre.leggauss(3), strict=True))
"""Exact for the second moment of a parabolic density."""


class Flexure(AbstractJoint):
    """The spring in one cell of a beam. Its dampers are `retardation` (s) times its `stiffness`."""

    stretches: bool = eqx.field(static=True, kw_only=True, metadata={"private": True})
    axes: tuple[int, ...] = eqx.field(static=True, kw_only=True, metadata={"private": True})
    stiffness: tuple[Real, ...] = derived()
    retardation: Real | None = derived()

    def motions(self) -> tuple[Motion, ...]:
        names = tuple(XYZ[axis] for axis in self.axes)
        turns = Motion(ANGLE, tuple(IDENTITY.rows[axis] for axis in self.axes), names)
        return (Motion(TRAVEL, IDENTITY.rows[:1]), turns) if self.stretches else (turns,)

    def actuated(self) -> dict[str, int]:
        return {}

    def passive(self, state: JointState) -> Vec:
        lag = 0.0 if self.retardation is None else self.retardation
        return -Vec(map(mul, self.stiffness, Vec(state.position) + Vec(state.velocity) * lag))


def in_pieces(mechanism: "Mechanism") -> dict[str, object]:
    """The fields of the same mechanism without beams. The piece at an origin keeps its name."""
    bodies, chains, flexures = dict(mechanism.bodies), {}, {}
    parts = {"joints": dict(mechanism.joints), "contacts": dict(mechanism.contacts)}
    tree = mechanism.topology().tree
    for mesh in mechanism.meshes:
        name, beam, nodes = mesh.body, beams(mechanism)[mesh.body], node_places(mechanism, mesh)
        pieces = (name, *(f"{name}⟨{index}⟩" for index in range(1, mesh.cells + 1)))
        cuts = [(first + last) / 2 for first, last in itertools.pairwise(nodes)]
        bodies |= dict(zip(pieces, _pieces(mechanism.bodies[name], beam, cuts), strict=True))
        holder, root = "", 0
        for node, own in zip(mesh.nodes, attachments(mechanism, name), strict=True):
            part = parts[own.group][own.name]
            parts[own.group][own.name] = dataclasses.replace(part, **{own.field: pieces[node]})
            if own.field == "child" and own.name in tree:
                holder, root = own.name, node
        flexures[holder] = dict(_flexures(beam, mesh, pieces, nodes, root))
        chains[name] = Chain(pieces, tuple(flexures[holder]), tuple(nodes), beam.length)
    # Straight after the joint that carries their beam, so that the same joints close the loops.
    joints = {}
    for name, joint in parts["joints"].items():
        joints |= {name: joint, **flexures.get(name, {})}
    return {"bodies": bodies, "joints": joints, "contacts": parts["contacts"], "chains": chains}


def _pieces(body: Body, beam: Beam, cuts: list[Real]) -> Iterator[Body]:
    """Together they have the body's mass, centre and inertia."""
    (_, *aside), (centre, spread) = body.centre(), body.lengthwise(beam)
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = body.inertia_tensor().rows
    slender = body.mass * spread * beam.length**2
    for first, last in itertools.pairwise([0.0, *cuts, beam.length]):
        middle, half = (first + last) / 2, (last - first) / 2
        samples = [
            (half * x, weight * beam.density(centre, spread, (middle + half * x) / beam.length))
            for x, weight in _GAUSS
        ]
        zeroth, arm, second = (total(w * x**n for x, w in samples) for n in range(3))
        share, arm = zeroth * half / beam.length, arm / zeroth
        own = body.mass * share * (second / zeroth - arm**2)
        moments = [share * xx, *(own + share * jnp.maximum(m - slender, 0.0) for m in (yy, zz))]
        has_products = isinstance(body.inertia, tuple) and len(body.inertia) == 6
        yield Body(
            mass=body.mass * share,
            inertia=moments + [share * product for product in (xy, xz, yz) if has_products],
            center_of_mass=(middle + arm, *aside[: len(body.center_of_mass or "xy") - 1]),
        )


def _flexures(
    beam: Beam, mesh: Mesh, pieces: tuple[str, ...], nodes: list[Real], root: int
) -> Iterator[tuple[str, Flexure]]:
    """By name, outwards from the piece at the `root`."""
    bending = beam.bending_stiffness
    about_y, about_z = bending if isinstance(bending, tuple) else (bending, bending)
    rigidities = {0: beam.torsional_stiffness, 1: about_y} if mesh.in_space else {}
    rigidities = {axis: own for axis, own in rigidities.items() if own is not None} | {2: about_z}
    stretch = () if beam.axial_stiffness is None else (beam.axial_stiffness,)
    outwards = [(i, i + 1) for i in range(root, mesh.cells)]
    for inner, outer in outwards + [(i, i - 1) for i in range(root, 0, -1)]:
        at, size = ((nodes[inner] + nodes[outer]) / 2, 0.0), abs(nodes[outer] - nodes[inner])
        yield (
            f"{pieces[0]}⟨{inner}-{outer}⟩",
            Flexure(
                parent=pieces[inner],
                child=pieces[outer],
                parent_at=at,
                child_at=at,
                keep_initial=True,
                stretches=bool(stretch),
                axes=tuple(rigidities),
                stiffness=tuple(own / size for own in (*stretch, *rigidities.values())),
            ),
        )
