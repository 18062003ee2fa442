"""The sets in which a mechanism's contact and friction forces must lie."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp

from ..._errors import InputError, located
from ..._fields import Real
from ...dynamics.contact_forces import ContactSite
from ...dynamics.joint_friction import Bearing
from ...laws.friction import AbstractFriction, FrictionLaw, Limits
from ...mechanism.algebra import Vec, combination, norm, normalized
from .projection import TOUCHING, Block, project_friction, unilateral_block


def _limits(law: FrictionLaw | None, slip: Vec, key: str) -> Callable[[Vec], Limits]:
    """Return the friction's limits as a function of a trial force, after a step ended at `slip`.

    A force along that slip means that the surfaces have come to rest within this step, so it may
    reach the static limit.
    """
    with located(f"{key}.friction"):
        if not isinstance(law, AbstractFriction):
            raise InputError("the rigid solver needs a built-in friction law, not a function.")
        sliding = law.limits(norm(slip))
        resting = law.limits(0.0)
    # A law whose limits do not depend on the slip returns the very same values, and needs no blend.
    if all(a is b for a, b in zip(sliding, resting, strict=True)):
        return lambda trial: sliding

    def limits(trial: Vec) -> Limits:
        share = jnp.clip(4 * (normalized(trial)[0] @ normalized(slip)[0]), 0.0, 1.0)
        return Limits(*(a + share * (b - a) for a, b in zip(sliding, resting, strict=True)))

    return limits


def site_blocks(site: ContactSite, first: int, speeds: Sequence[Real]) -> list[Block]:
    """Return the blocks of a site's normal force and any friction, from the row `first`.

    `speeds` are those of all the rows at the end of the last step.
    """
    blocks = [unilateral_block(first, site.geometry.penetration > -TOUCHING)]
    rows = range(first + 1, first + len(site.rows()))
    if rows:
        limits = _limits(site.interface.friction, Vec(speeds[i] for i in rows), site.key)

        def project(forces: Vec, current: Vec, change: Vec) -> Vec:
            return project_friction(current, change, limits(current - change), forces[first])

        blocks.append(Block(rows, project))
    return blocks


def bearing_block(
    bearing: Bearing, first: int, speeds: Sequence[Real], influences: Sequence[Vec]
) -> Block:
    """Return the block of a bearing's friction, from the row `first`.

    `influences` has its load components without any of the forces, and then for a unit of each.
    """
    rows = range(first, first + len(bearing.element.rows))
    slip = Vec(speeds[i] for i in rows)

    def project(forces: Vec, current: Vec, change: Vec) -> Vec:
        components = combination(influences, (1.0, *forces))
        current = bearing.resisted(current, components)
        change = bearing.resisted(change, components)
        last_slip = bearing.resisted(slip, components)
        limits_for = _limits(bearing.element.law, last_slip, f"joints.{bearing.joint}")
        limits = limits_for(current - change)
        sense = bearing.sense(components)
        load = bearing.normal_load(components)
        force = project_friction(current * sense, change * sense, limits, load, bearing.element.cap)
        return force * sense

    return Block(rows, project)
