"""A mechanism as a function of a point, and the compiled solves that every estimator shares."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._fields import Real
from .._jax.programs import Program
from .._jax.tangents import push_forward
from ..dynamics.assembly import assemble
from ..dynamics.system import State, System
from ..mechanism.disturbances import Disturbances
from ..mechanism.mechanism import Mechanism
from ..simulation.sampling import SensorSamples, sample
from ..simulation.solve import Restart
from ..simulation.solver import Solver
from ..simulation.status import Status
from .parameters import Point, Scaling
from .weights import Embedding


class Model(eqx.Module):
    """A mechanism as a function of a point.

    The point has a coordinate for each of `keys`, then those of the learned weights, and then one
    for each coefficient of the `disturbances`.
    """

    mechanism: Mechanism
    solver: Solver
    scaling: Scaling
    keys: tuple[str, ...] = eqx.field(static=True)
    embedding: Embedding
    disturbances: Disturbances | None = None
    by_twists: bool = eqx.field(static=True, default=False)
    """Whether it is solved for the twists of its gears alone, which then need no initial state."""

    @property
    def size(self) -> int:
        return len(self.scaling.lower)

    def at(self, point: Point) -> Mechanism:
        """Return the mechanism with the values at `point`, which may be traced."""
        values = self.scaling.values(jnp.asarray(point))
        bounded, weights, factors = jnp.split(
            values, np.cumsum([len(self.keys), self.embedding.size]).tolist()
        )
        by_key = dict(zip(self.keys, bounded, strict=True)) | self.embedding(weights)
        mechanism = self.mechanism.with_values(by_key)
        if self.disturbances is None:
            return mechanism
        return mechanism.disturbed(self.disturbances.scaled(factors))


class SolveSpan(eqx.Module):
    """The settings of one solve: from `start` to `stop` (s), within a `budget` of steps.

    The sensors are read at `times`, and the states `lag` seconds earlier. Past `stop` both are NaN.
    Only a solve from the initial state with no budget serves every JAX transformation.
    """

    times: np.ndarray
    start: Real
    stop: Real
    lag: Real
    tolerance: Real
    budget: Real | None


def _solve(model: Model, point: Point, state: State | None, stretch: SolveSpan) -> SensorSamples:
    solver = dataclasses.replace(model.solver, tolerance=stretch.tolerance)
    restart = None if stretch.budget is None else Restart(state, stretch.budget)
    times = jnp.asarray(stretch.times)
    span = (stretch.start, stretch.stop)
    mechanism = model.at(point)
    state_times = times - stretch.lag
    return sample(mechanism, times, state_times, *span, solver, restart, by_twists=model.by_twists)


@Program
def advance(
    model: Model, point: Point, state: State | None, stretch: SolveSpan
) -> tuple[Float[Array, "times sensors"], Float[Array, "times state"], Array]:
    """Solve once, and return the sensors' readings, the states and the number of steps.

    A `state` of None stands for the mechanism's initial state.
    """
    run = _solve(model, point, state, stretch)
    return jnp.stack(list(run.sensors.values()), axis=1), run.states, run.status.steps


@Program
def advance_batch(
    model: Model, points: Point, states: State, starts: Array, stretch: SolveSpan
) -> Float[Array, "runs times sensors"]:
    """Return the readings of runs that each have a point, a state and a start (s)."""

    def readings(point: Point, state: State, start: Real) -> Array:
        return advance.traceable(model, point, state, dataclasses.replace(stretch, start=start))[0]

    return jax.vmap(readings)(points, states, starts)


@Program
def advance_with_tangents(
    model: Model,
    point: Point,
    directions: Float[Array, "point columns"],
    state: State,
    tangents: Array,
    stretch: SolveSpan,
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Return the Jacobians of the readings and of the last state, and then those two themselves.

    Each column moves the point along one of the `directions`, and the `state` along its `tangents`.
    """

    def perturbed(change: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        start = state + tangents @ change
        readings, states, _ = advance.traceable(model, point + directions @ change, start, stretch)
        return (readings, states[-1]), (readings, states[-1])

    columns = directions.shape[1]
    return push_forward(perturbed, jnp.zeros(columns), jnp.eye(columns))


@jax.jit
def solve_status(model: Model, point: Point, state: State | None, stretch: SolveSpan) -> Status:
    return _solve(model, point, state, stretch).status


@Program
def assembled_state(model: Model, point: Point, time: Real) -> State:
    """Return the assembled state at `time`, or NaN if there is none."""
    assembly = assemble(System(model.at(point)), time)
    return jnp.where((assembly.open_loop < 0) & assembly.is_seated, assembly.state, jnp.nan)
