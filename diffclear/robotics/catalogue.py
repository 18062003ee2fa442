"""A reducer's figures as its maker states them, from the loop of twist against torque.

The input is locked, and the output's load is cycled slowly between plus and minus its rating.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from .._fields import Real, ensured
from ..mechanism.joints.transmission import AbstractTransmission, Gear
from .arm import or_zero

LOST_MOTION_SHARE = 0.03
"""The share of the rating at which lost motion is stated, unless a gear names another load."""

_POINTS = 4001

FIELDS = (
    *("backlash", "mesh_stiffness", "mesh_stiffening"),
    *("hysteresis", "hysteresis_growth", "hysteresis_travel"),
)
"""The fields of a gear that shape its loop."""


class LoopFigures(NamedTuple):
    """What is read from the loop. Its midline lies halfway between its two branches."""

    lost_motion: Real
    """The midline's twist from minus to plus the stated load."""
    hysteresis_loss: Real
    """The loop's width at no load."""
    low_stiffness: Real
    """The midline's slope from that load to half of the rating."""
    high_stiffness: Real
    """Its slope from there to the rating."""


def lost_motion_load(gear: AbstractTransmission) -> Real:
    default = LOST_MOTION_SHARE * ensured(gear.rating)
    return default if gear.lost_motion_load is None else gear.lost_motion_load


def loop_values(gear: AbstractTransmission) -> dict[str, Real]:
    """Return the numbers that `loop_figures` takes, for an elastic gear that has a rating."""
    values = {field: or_zero(getattr(gear, field)) for field in FIELDS}
    values["hysteresis_travel"] = gear.rise_travel()
    return {**values, "rating": ensured(gear.rating), "lost_motion_load": lost_motion_load(gear)}


@jax.jit
def loop_figures(values: dict[str, Any]) -> LoopFigures:
    """Read the figures from the loop of a gear that has these `loop_values`."""
    gear = Gear(joint="output", rotor_inertia=1.0, **values)
    rating = values["rating"]
    travel = gear.rise_travel()

    # Dahl's state has a closed form: in a steady cycle it reaches tanh(twist / travel) at the tips.
    twists = jnp.linspace(0, 1, _POINTS) * (
        values["backlash"] / 2 + rating / values["mesh_stiffness"]
    )
    at_tips = gear.spring(twists) + jnp.tanh(twists / travel) * gear.hysteresis_level(twists)
    tip = jnp.interp(rating, at_tips, twists)
    twists = jnp.linspace(-tip, tip, _POINTS)
    state = (1 + jnp.tanh(tip / travel)) * jnp.exp((twists - tip) / travel) - 1
    unloading = gear.spring(twists) + state * gear.hysteresis_level(twists)

    def midline(load: Real) -> Real:
        """The loading branch is the unloading one, turned half round."""
        return (jnp.interp(load, unloading, twists) - jnp.interp(-load, unloading, twists)) / 2

    load = values["lost_motion_load"]
    knee = rating / 2
    return LoopFigures(
        lost_motion=2 * midline(load),
        # A mesh without friction has no load anywhere in its play, so this is read at its edge.
        hysteresis_loss=2 * jnp.maximum(jnp.interp(1e-12 * rating, unloading, twists), 0.0),
        low_stiffness=(knee - load) / (midline(knee) - midline(load)),
        high_stiffness=(rating - knee) / (tip - midline(knee)),
    )
