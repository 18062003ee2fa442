"""The parts of a joint's reaction that press its surfaces together.

The terms are those that ANSYS lists for its joints; the formulas are reconstructed from statics.
"""

from collections.abc import Iterator, Sequence

import jax.numpy as jnp

from ..._fields import AxisOrVector, Real, Requirement
from ..._part import Part
from ...laws.friction import FrictionLaw
from ..algebra import IDENTITY, ZERO, Mat, Vec, direction, plane_axes
from ..surfaces import FrictionElement, NormalLoadTerm


def force_term(axes: Sequence[Vec], weight: Real = 1.0) -> NormalLoadTerm:
    """Make the term for the magnitude of the force in the span of some perpendicular `axes`."""
    return NormalLoadTerm(weight, tuple(Vec((*ZERO, *axis)) for axis in axes))


def moment_terms(
    axes: Sequence[Vec], arm: Real | None, centre: Vec = ZERO
) -> tuple[NormalLoadTerm, ...]:
    """Make the term for the force at `arm` (m) that carries the moment about `axes`.

    The moment is taken at `centre` from the child's pivot. An arm of None or zero carries nothing.
    """
    if arm is None:
        return ()
    weight = jnp.where(arm > 0, 1 / jnp.where(arm > 0, arm, 1.0), 0.0)
    components = tuple(Vec((*axis, *centre.cross(axis))) for axis in axes)
    return (NormalLoadTerm(weight, components),)


def sleeve_terms(
    across: Sequence[Vec], length: Real | None, centre: Vec = ZERO
) -> tuple[NormalLoadTerm, ...]:
    """Make the terms for a sleeve's radial load, and the bending on rings `length` (m) apart."""
    # Two rings each carry moment / length, which together is the moment at half that arm.
    arm = None if length is None else length / 2
    return (force_term(across), *moment_terms(across, arm, centre))


def sliding_sleeve_terms(
    axis: AxisOrVector, length: Real | None, bearing_on: str, travel: Real
) -> tuple[NormalLoadTerm, ...]:
    """Make the terms for a sleeve that has slid along `axis`. A bush in the parent stays put."""
    centre = direction(axis) * -travel if bearing_on == "parent" else ZERO
    return sleeve_terms(plane_axes(axis), length, centre)


def ball_friction(
    law: FrictionLaw, rows: Sequence[Vec], radius: Real, held: Sequence[Vec] = IDENTITY.rows
) -> FrictionElement:
    """Make the friction element of a ball that touches where its load points.

    The `rows` give its angular velocity, and the `held` directions span its load.
    """
    # The load is wanted as a whole vector, in the axes of the spin.
    projection = Mat(held).transpose().compose(Mat(held))
    return FrictionElement(
        law, tuple(row * radius for row in rows), (force_term(projection.rows),), is_ball=True
    )


def thrust_friction(
    law: FrictionLaw, axis: AxisOrVector, turn: Vec, radius: Real
) -> FrictionElement:
    """Make the friction element of an axial load, which resists the row `turn` at `radius` (m)."""
    return FrictionElement(law, (turn * radius,), (force_term((direction(axis),)),))


def friction_size_requirements(joint: Part, needed: str, *optional: str) -> Iterator[Requirement]:
    """Require the `needed` size if there is friction, and no `optional` one if there is none."""
    if getattr(joint, "friction", None) is None:
        for key in optional:
            problem = "acts only on the joint's friction. Add a friction law, or remove this key."
            yield Requirement(key, getattr(joint, key) is None, problem)
    elif needed:
        problem = "is missing. Friction needs the radius at which it acts."
        yield Requirement(needed, getattr(joint, needed) is not None, problem)
