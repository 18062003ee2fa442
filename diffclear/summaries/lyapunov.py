"""The largest Lyapunov exponent, from an exact tangent that is rescaled at intervals.

The method is that of Benettin, Galgani, Giorgilli and Strelcyn (1980), doi:10.1007/BF02128236.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._fields import Real
from .._jax.tangents import push_forward
from ..dynamics.assembly import assemble
from ..dynamics.system import State, System
from ..mechanism.joints.base import JointState
from ..mechanism.mechanism import Mechanism
from ..simulation.integrate import integrate
from ..simulation.scales import error_scale
from ..simulation.solve import Restart
from ..simulation.solver import Solver
from ..simulation.status import Status

_SETTLING = 32
"""The number of spans before the measurement. The tangent is rescaled after each."""
_MEASURED = 256
"""The number of spans during it."""


def lyapunov_exponent(
    mechanism: Mechanism, solver: Solver, start: Real, first: Real, last: Real
) -> tuple[Array, Status]:
    """Return the mean rate (1/s) at which a small disturbance grows from time `first` to `last`.

    The run begins at `start`, and the tangent turns towards the fastest growth until `first`. The
    status is that of the first span to fail, in which case the rate is NaN.
    """
    system = System(mechanism)
    solver = dataclasses.replace(solver, gradients="forward")
    initial = assemble(system, start)[0]
    weights = _norm_weights(system)
    measured = jnp.linspace(first, last, _MEASURED + 1)
    edges = jnp.concatenate([jnp.linspace(start, first, _SETTLING, endpoint=False), measured])

    def follow(
        carry: tuple[State, State], span: tuple[Array, Array]
    ) -> tuple[tuple[State, State], tuple[Array, Status]]:
        """Advance the state and its tangent over one span, and give the log of the growth."""

        state, tangent = carry
        begin, end = span

        def advance(state: State) -> tuple[State, tuple[State, Status]]:
            restart = Restart(state, jnp.inf)
            solved = integrate(mechanism, end[None], begin, jnp.inf, solver, restart)
            return solved.states[0], (solved.states[0], solved.status)

        tangents, (state, status) = push_forward(advance, state, tangent[None])
        tangent = tangents[:, 0]
        size = jnp.linalg.norm(tangent * weights) + 1e-300
        # What has no weight need not shrink with the rest, and must not overflow.
        return (state, jnp.clip(tangent / size, -1e50, 1e50)), (jnp.log(size), status)

    direction = np.random.default_rng(0).standard_normal(len(initial))
    tangent = jnp.where(weights > 0, direction / weights, 0.0)
    _, (growths, statuses) = jax.lax.scan(follow, (initial, tangent), (edges[:-1], edges[1:]))
    # The slope of a fitted line ignores how the size swings within an impact or a cycle.
    ages = measured - measured.mean()
    exponent = ages @ jnp.cumsum(growths)[_SETTLING - 1 :] / (ages @ ages)
    status = jax.tree.map(lambda leaf: leaf[jnp.argmin(statuses.ok)], statuses)
    return jnp.where(status.ok, exponent, jnp.nan), status


def _norm_weights(system: System) -> State:
    """Return the weights of the tangent's norm: one over each position's or velocity's scale.

    They are zero for the states that are prescribed, or that belong to no joint's motion.
    """
    joints = []
    for name, state in system.initial_states.items():
        # A dependent joint's main coordinate, which is its last, is not free to be disturbed.
        main = 0.0 if name in system.dependent else 1.0
        joints.append(JointState(*(_ones_and(main, len(part)) for part in state)))
    is_weighed = system.pack(joints)
    return is_weighed / error_scale(system, 1.0, system.pack(system.initial_states.values()))


def _ones_and(last: float, count: int) -> tuple[float, ...]:
    """Return `count` numbers, which are all one but for the `last`."""
    return tuple(last if index == count - 1 else 1.0 for index in range(count))
