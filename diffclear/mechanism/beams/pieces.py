"""A mechanism with each beam replaced by rigid pieces and springs.

This is the rigid finite element method of Wittbrodt, Adamiec-Wójcik and Wojciech (2006). Each cell
has a spring at its middle, so a piece runs from the middle of one cell to the middle of the next.
While the beam is straight, every piece has the beam's frame, so points keep their coordinates.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..._fields import Real, derived
from ..algebra import IDENTITY, Vec, across, is_zero, mul, stacked, unstacked
from ..body import Body
from ..joints.base import AbstractJoint, Give
from ..joints.motions import ANGLE, TRAVEL, JointState, Motion
from ..outputs import XYZ
from ..parts import Parts
from ..points import Chain
from .beam import Beam
from .mesh import Mesh, attachments, beams, node_places, roller_cells

# Gauss-Lobatto quadrature with four points on [-1, 1], by which a piece's mass is sampled.
_POINTS = np.array([[-1, -(0.2**0.5), 0.2**0.5, 1]])
_WEIGHTS = np.array([[1 / 6, 5 / 6, 5 / 6, 1 / 6]])

_NEWTON_STEPS = 12


class Flexure(AbstractJoint):
    """The spring in one cell of a beam. Its dampers are `retardation` (s) times its `stiffness`.

    It may `stretch` along one of the beam's axes, and turns about its `axes`. Each is an index. If
    it `is_roller`, it stretches freely.
    """

    stretch: int | None = eqx.field(static=True, kw_only=True, metadata={"private": True})
    axes: tuple[int, ...] = eqx.field(static=True, kw_only=True, metadata={"private": True})
    starts_bent: bool = eqx.field(static=True, kw_only=True, metadata={"private": True})
    is_roller: bool = eqx.field(static=True, kw_only=True, metadata={"private": True})
    stiffness: tuple[Real, ...] = derived()
    retardation: Real | None = derived()

    def motions(self) -> tuple[Motion, ...]:
        names = tuple(XYZ[axis] for axis in self.axes)
        turns = Motion(ANGLE, tuple(IDENTITY.rows[axis] for axis in self.axes), names)
        if self.stretch is None:
            return (turns,)
        return Motion(TRAVEL, (IDENTITY.rows[self.stretch],)), turns

    def actuated(self) -> dict[str, int]:
        return {}

    def has_spring(self) -> bool:
        return False

    def gives(self) -> list[Give]:
        gives = [Give(index, stiffness=rate) for index, rate in enumerate(self.stiffness)]
        return gives[1:] if self.is_roller else gives

    def starts_seated(self) -> bool:
        return self.starts_bent

    def passive(self, state: JointState) -> Vec:
        lag = 0.0 if self.retardation is None else self.retardation
        strains = Vec(state.position) + Vec(state.velocity) * lag  # Kelvin-Voigt damping.
        return -Vec(map(mul, self.stiffness, strains))


def in_pieces(mechanism: Parts, meshes: Sequence[Mesh]) -> dict[str, object]:
    """Return the fields of the same mechanism with its beams cut into rigid pieces.

    The piece at a beam's origin keeps the body's name.
    """
    bodies = dict(mechanism.bodies)
    chains = {}
    flexures = {}
    parts = {"joints": dict(mechanism.joints), "contacts": dict(mechanism.contacts)}
    tree = mechanism.topology().tree
    for mesh in meshes:
        name = mesh.body
        beam = beams(mechanism)[mesh.body]
        nodes = node_places(mechanism, mesh)
        pieces = (name, *(f"{name}⟨{index}⟩" for index in range(1, mesh.cells + 1)))
        cuts = [(first + last) / 2 for first, last in itertools.pairwise(nodes)]
        bodies |= dict(zip(pieces, _pieces(mechanism.bodies[name], beam, cuts), strict=True))
        # Move each attachment to its piece, and find the joint and the node that carry the beam.
        holder = ""
        root = 0
        for node, end in zip(mesh.nodes, attachments(mechanism, name), strict=True):
            part = parts[end.group][end.name]
            parts[end.group][end.name] = dataclasses.replace(part, **{end.field: pieces[node]})
            if end.field == "child" and end.name in tree:
                holder = end.name
                root = node
        rollers = roller_cells(mechanism, mesh)
        flexures[holder] = dict(_flexures(beam, mesh, pieces, nodes, root, rollers))
        chains[name] = Chain(
            pieces,
            tuple(flexures[holder]),
            tuple(map(float, beam.along())),
            tuple(nodes),
            beam.length,
        )
    # Straight after the joint that carries their beam, so that the same joints close the loops.
    joints = {}
    for name, joint in parts["joints"].items():
        joints |= {name: joint, **flexures.get(name, {})}
    return {"bodies": bodies, "joints": joints, "contacts": parts["contacts"], "chains": chains}


@jax.jit
def _mass_moments(edges: Array, centre: Real, spread: Real) -> Array:
    """Return for each piece between the `edges` its share of the mass, and its mean and variance.

    All are in lengths of the beam. The density is the most even one (that of greatest entropy) with
    this `centre` and `spread`: the exponential of a parabola.
    """
    half = jnp.diff(edges)[:, None] / 2
    places = edges[:-1, None] + half * (1 + _POINTS)
    errors = places - centre, (places - centre) ** 2 - spread

    def masses(slopes: tuple[Real, Real]) -> Array:
        weights = half * _WEIGHTS * jnp.exp(slopes[0] * errors[0] + slopes[1] * errors[1])
        return weights / jnp.sum(weights)

    def improve(_: int, slopes: tuple[Real, Real]) -> tuple[Real, Real]:
        weights = masses(slopes)
        # Newton's step to make both errors vanish on average. (u, v) are those averages, and
        # [[a, b], [b, c]] is their Jacobian by the slopes, as it is at the root.
        x, y = errors
        u = jnp.sum(weights * x)
        v = jnp.sum(weights * y)
        a = jnp.sum(weights * (x * x))
        b = jnp.sum(weights * (x * y))
        c = jnp.sum(weights * (y * y))
        determinant = a * c - b**2
        return slopes[0] - (c * u - b * v) / determinant, slopes[1] - (a * v - b * u) / determinant

    weights = masses(jax.lax.fori_loop(0, _NEWTON_STEPS, improve, (0.0, 0.0)))
    shares = jnp.sum(weights, axis=1)
    means = jnp.sum(weights * places, axis=1) / shares
    variances = jnp.sum(weights * (places - means[:, None]) ** 2, axis=1) / shares
    return jnp.stack([shares, means, variances], axis=1)


def _pieces(body: Body, beam: Beam, cuts: list[Real]) -> Iterator[Body]:
    """Yield the bodies between the `cuts` (m), which together have the body's mass and inertia."""
    centre, spread = body.lengthwise(beam)
    tensor = body.inertia_tensor().rows
    edges = [0.0, *(cut / beam.length for cut in cuts), 1.0]
    # Each row has a piece's share of the mass, and the mean and the variance of its place.
    if body.inertia is None and body.center_of_mass is None:  # An even rod.
        rows = [(b - a, (a + b) / 2, (b - a) ** 2 / 12) for a, b in itertools.pairwise(edges)]
    else:
        entries = unstacked(_mass_moments(stacked(edges), centre, spread).ravel())
        rows = [entries[first : first + 3] for first in range(0, len(entries), 3)]
    whole = body.mass * beam.length**2
    aside = across(body.centre(), beam.along())
    has_products = isinstance(body.inertia, tuple) and len(body.inertia) == 6
    for share, mean, variance in rows:
        moments = [tensor[axis][axis] for axis in range(3)]
        # What the beam's length does not explain of a moment is the section's, and stays.
        for axis in beam.across():
            moments[axis] = jnp.maximum(moments[axis] - whole * spread, 0.0) + whole * variance
        if has_products:
            moments += [tensor[0][1], tensor[0][2], tensor[1][2]]
        yield Body(
            mass=body.mass * share,
            inertia=[share * moment for moment in moments],
            center_of_mass=_field(aside + beam.along() * (mean * beam.length)),
        )


def _field(point: Vec) -> tuple[Real, ...]:
    """Convert a point to a part's field, leaving out a z that is zero by structure."""
    return point.entries[: 2 if is_zero(point[2]) else 3]


def _flexures(
    beam: Beam, mesh: Mesh, pieces: tuple[str, ...], nodes: list[Real], root: int, rollers: set[int]
) -> Iterator[tuple[str, Flexure]]:
    """Yield each cell's spring with its name, outwards from the piece at the `root`."""
    rigidities = _rigidities(beam, mesh)
    toward_tip = [(node, node + 1) for node in range(root, mesh.cells)]
    toward_origin = [(node, node - 1) for node in range(root, 0, -1)]
    for inner, outer in toward_tip + toward_origin:
        at = _field(beam.along() * ((nodes[inner] + nodes[outer]) / 2))
        size = abs(nodes[outer] - nodes[inner])
        is_roller = min(inner, outer) in rollers
        axial = 0.0 if is_roller else beam.axial_stiffness
        stretch = () if axial is None else (axial,)
        flexure = Flexure(
            parent=pieces[inner],
            child=pieces[outer],
            parent_at=at,
            child_at=at,
            is_roller=is_roller,
            starts_bent=not beam.starts_straight,
            stretch=beam.index if stretch else None,
            axes=tuple(rigidities),
            # EA / l, GJ / l and EI / l, for a cell of length l.
            stiffness=tuple(rigidity / size for rigidity in (*stretch, *rigidities.values())),
        )
        yield f"{pieces[0]}⟨{inner}-{outer}⟩", flexure


def _rigidities(beam: Beam, mesh: Mesh) -> dict[int, Real]:
    """Return GJ or EI (N m^2) by the index of each axis about which the cells can turn."""
    rigidities = {}
    if beam.torsional_stiffness is not None:
        rigidities[beam.index] = beam.torsional_stiffness
    bending = beam.bending_stiffness
    pair = bending if isinstance(bending, tuple) else (bending, bending)
    rigidities.update(zip(beam.across(), pair, strict=True))
    return rigidities if mesh.in_space else {2: rigidities[2]}
