"""The speeds over which dry friction builds up, where they were left out.

Smooth friction creeps under a load, so the default is a speed too small to notice. Two places
differ. A law across a joint's play keeps its own default. A joint that follows a logged motion
cannot creep, and the log's noise hides the direction of a speed that small.
"""

import jax
import jax.numpy as jnp

from .._fields import Real
from ..laws.friction import HOLDING_SPEED, AbstractFriction
from .algebra import total
from .joints.axis import AbstractAxisJoint
from .measured import Measured
from .mechanism import Mechanism

_SLOW_SHARE = 0.05
"""A logged joint's friction builds up within this share of its top speed, however slow that is."""


def default_friction_speeds(mechanism: Mechanism) -> dict[str, Real]:
    """Return each such speed by its key, for a mechanism whose parts hold their laws."""
    laws: dict[str, object] = {}
    for name, contact in mechanism.contacts.items():
        laws[f"contacts.{name}.friction"] = contact.friction
    for name, joint in mechanism.joints.items():
        for key, law in joint.holding_frictions().items():
            laws[f"joints.{name}.{key}"] = law
    speeds: dict[str, Real] = {}
    for key, law in laws.items():
        if isinstance(law, AbstractFriction) and law.holds_by_default():
            speeds[f"{key}.slip_speed"] = HOLDING_SPEED
    for name, top_speed in _logged_top_speeds(mechanism).items():
        joint = mechanism.joints[name]
        if isinstance(joint, AbstractAxisJoint) and joint.holds_by_default():
            speed = jnp.clip(_SLOW_SHARE * top_speed, HOLDING_SPEED, joint.standstill_speed())
            speeds[f"joints.{name}.friction_speed"] = speed
    return speeds


def _logged_top_speeds(mechanism: Mechanism) -> dict[str, Real]:
    """Return the greatest speed of each joint that follows logged motions, or through gears."""
    ties = mechanism.ties()
    speeds = {}
    for name in ties.driven:
        motion = getattr(mechanism.joints[name], "motion", None)
        if isinstance(motion, Measured) and motion.knots is not None:
            # A piece's linear coefficient is its slope at the knot where it begins.
            slopes = jax.lax.stop_gradient(motion.polynomials[:, -2])
            speeds[name] = jnp.max(jnp.abs(slopes)) * abs(motion.gain)
    followers = {
        name: total(abs(share) * speeds.get(drive, 0.0) for drive, share in relation.shares.items())
        for name, relation in ties.relations.items()
        if name in ties.prescribed and relation.shares.keys() & speeds.keys()
    }
    return speeds | followers
