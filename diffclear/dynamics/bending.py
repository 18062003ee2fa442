"""A beam's first mode, which depends on all that holds it and that it carries.

It follows from the mobility (the inverse mass matrix) along the beam's springs, in the pose at time
zero. Joints are free to move, except that their play is taken up and that a controller holds its
joint. Other beams and the meshes of gears count as rigid.
"""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..mechanism.algebra import stacked
from ..mechanism.holding import default_friction_speeds
from ..mechanism.mechanism import Mechanism
from .linear import eliminated
from .mobility import along, controlled_joints, mobility
from .multibody import Multibody
from .start.branches import closed_positions, time_of_drawing
from .start.freedoms import Freedoms

_BLOCKED = 1e-10
"""A motion with this share of the greatest mobility is one that a closed loop forbids."""


def lowered(mechanism: Mechanism) -> Mechanism:
    """Return the mechanism as the dynamics take it.

    Each shared law is copied into the parts that name it, friction gets its default speeds, and
    each beam becomes a chain of rigid pieces. A beam's damping ratio is met at its first mode.
    """
    whole = mechanism.unshared()
    speeds = default_friction_speeds(whole)
    if speeds:
        whole = whole.with_values(speeds)
    rigid = whole._with_rigid_pieces()
    if not mechanism.meshes:
        return rigid
    joints = dict(rigid.joints)
    chains = {}
    for name, frequencies in _first_frequencies(rigid).items():
        chains[name] = dataclasses.replace(rigid.chains[name], frequencies=frequencies)
        beam = mechanism.bodies[name].beam
        if beam and beam.damping_ratio is not None:
            # Damping in proportion to stiffness has the ratio `retardation * frequency / 2`.
            retardation = 2 * beam.damping_ratio / frequencies[0]
            for flexure in chains[name].flexures:
                joints[flexure] = dataclasses.replace(joints[flexure], retardation=retardation)
    return rigid._with_fields(joints=joints, chains=chains)


@eqx.filter_jit
def _first_frequencies(mechanism: Mechanism) -> dict[str, tuple[Array, Array]]:
    """Return each beam's first frequency (rad/s), with all play taken up and with it open."""
    time = time_of_drawing(mechanism)
    pose = closed_positions(Freedoms(mechanism), time).joints
    gives = []
    for name, joint in mechanism.joints.items():
        gives += [(name, give) for give in joint.gives()]
    directions = [along(mechanism, name, give.index) for name, give in gives]
    directions += [along(mechanism, name) for name in controlled_joints(mechanism)]
    matrix = mobility(Multibody(mechanism, time, pose, {}), directions)[:, :-1]
    places = np.arange(len(directions))
    is_play = np.isin(places, [i for i, (_, give) in enumerate(gives) if give.width is not None])

    def frequency(flexures: tuple[str, ...], is_open: np.ndarray) -> Array:
        inside = np.flatnonzero([name in flexures for name, _ in gives])
        # To lock a freedom is to eliminate the effort that holds it.
        is_locked = ~np.isin(places, inside) & ~is_open
        free = eliminated(matrix, is_locked).matrix
        # The eigenvalues of sqrt(K) M^-1 sqrt(K) are the squares of the natural frequencies.
        springs = [gives[place][1] for place in inside]
        scales = jnp.sqrt(stacked([spring.stiffness for spring in springs]))
        scaled = free[np.ix_(inside, inside)] * scales[:, None] * scales[None, :]
        squares, shapes = jnp.linalg.eigh(jax.lax.stop_gradient(scaled))
        first = shapes[:, jnp.argmax(squares > _BLOCKED * squares[-1])]
        # Rayleigh's quotient has the eigenvalue's derivative, even where a round shaft repeats it.
        return jnp.sqrt(first @ scaled @ first)

    frequencies = {}
    for name, chain in mechanism.chains.items():
        tight = frequency(chain.flexures, is_open=np.zeros_like(is_play))
        loose = frequency(chain.flexures, is_open=is_play)
        frequencies[name] = (tight, loose)
    return frequencies
