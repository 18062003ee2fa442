"""The forward model: from values, a start state and a stretch of time to sensor readings.

Both kinds of shooting run it. A recording with a known start is one window, whose state is the
mechanism's initial one. Other windows go in chunks of a fixed size, so that they all share one
compilation, and time and memory grow only with the length that is run.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._fields import Real
from ..dynamics.assembly import assemble
from ..dynamics.system import State, System
from ..mechanism.mechanism import Mechanism
from ..simulation.programs import Program
from ..simulation.sampling import SensorSamples, sample
from ..simulation.solve import Restart
from ..simulation.solver import Solver
from ..simulation.status import Status
from ..simulation.tangents import push_forward
from .monitor import Monitor
from .parameters import Point, Scaling
from .weights import Embedding

CHUNK = 256
"""The number of samples in one solve of a window that starts from a given state."""


class Model(eqx.Module):
    """A mechanism as a function of a point.

    The point has a coordinate for each of `keys`, followed by those of the learned weights.
    """

    mechanism: Mechanism
    solver: Solver
    scaling: Scaling
    keys: tuple[str, ...] = eqx.field(static=True)
    embedding: Embedding

    def at(self, point: Point) -> Mechanism:
        """Return the mechanism with the values at `point`, which may be traced."""
        values = self.scaling.values(jnp.asarray(point))
        learned = self.embedding(values[len(self.keys) :]) if self.embedding.shapes else {}
        bounded = dict(zip(self.keys, values[: len(self.keys)], strict=True))
        return self.mechanism.with_values(bounded | learned)


class SolveSpan(eqx.Module):
    """The settings of one solve: from `start` to `stop` (s), within a `budget` of steps.

    The sensors are read at `times`, and the states `lag` seconds earlier. Past `stop` both are NaN.
    """

    times: np.ndarray
    start: Real
    stop: Real
    lag: Real
    tolerance: Real
    budget: Real


def _solve(model: Model, point: Point, state: State | None, stretch: SolveSpan) -> SensorSamples:
    solver = dataclasses.replace(model.solver, tolerance=stretch.tolerance)
    restart = None if state is None else Restart(state, stretch.budget)
    times, span = jnp.asarray(stretch.times), (stretch.start, stretch.stop)
    return sample(model.at(point), times, times - stretch.lag, *span, solver, restart)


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
def _advance_with_tangents(
    model: Model, point: Point, state: State | None, tangents: Array | None, stretch: SolveSpan
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Return the Jacobians of the readings and of the last state, and then those two themselves.

    `tangents` is the Jacobian of the start `state`, whose first columns belong to the point.
    """

    def perturbed(change: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        start = None if state is None or tangents is None else state + tangents @ change
        readings, states, _ = advance.traceable(model, point + change[: len(point)], start, stretch)
        return (readings, states[-1]), (readings, states[-1])

    columns = len(point) if tangents is None else tangents.shape[1]
    if state is None:
        return jax.jacfwd(perturbed, has_aux=True)(jnp.zeros(columns))
    return push_forward(perturbed, jnp.zeros(columns), jnp.eye(columns))


@jax.jit
def _status(model: Model, point: Point, state: State | None, stretch: SolveSpan) -> Status:
    return _solve(model, point, state, stretch).status


@Program
def _assemble(model: Model, point: Point, time: Real) -> State:
    """Return the assembled state at `time`, or NaN if there is none."""
    assembly = assemble(System(model.at(point)), time)
    return jnp.where((assembly.open_loop < 0) & assembly.is_seated, assembly.state, jnp.nan)


class Window(NamedTuple):
    """A shooting window: the samples from `first` up to `end`, with what is needed to run it.

    That is a `point`, and the `state` at `first`. A state of None is the mechanism's initial state,
    at the recording's start.
    """

    first: int
    end: int
    point: np.ndarray
    state: np.ndarray | None = None


class Trajectory(NamedTuple):
    """A run through a window, with one row for each sample, and NaN from where it failed."""

    residuals: np.ndarray
    """The model less the measurement, divided by the sensor's noise. It is zero in gaps."""
    states: np.ndarray
    steps: int
    """The largest number of steps that one solve took."""


@dataclasses.dataclass(frozen=True, eq=False)
class ForwardModel:
    """The model along one recording, with the measurements that it is compared with.

    Its points have only the coordinates that this recording depends on, whose indices are `used`.
    """

    model: Model
    used: np.ndarray
    times: np.ndarray
    measured: np.ndarray
    """The measurements in SI units, as `(times, sensors)`, with zero in gaps."""
    present: np.ndarray
    """Which entries of `measured` are not gaps."""
    noise: np.ndarray
    origin: float
    """The time (s) of the initial state."""
    padded_length: int
    """The samples in the longest recording. All are padded to it, and share a compilation."""
    lag: float
    """The longest sensor delay (s). A window's state is that long before its first sample."""
    monitor: Monitor
    tolerance: float
    step_budget: float = np.inf
    """A chunk that takes more steps than this has diverged, and is given up."""

    def __len__(self) -> int:
        return len(self.times)

    def at_tolerance(self, tolerance: float) -> "ForwardModel":
        """Return a copy that solves at another tolerance, with its step budget scaled to suit."""
        budget = self.step_budget * (self.tolerance / tolerance) ** 0.25
        return dataclasses.replace(self, tolerance=tolerance, step_budget=budget)

    def _stretch(self, times: np.ndarray, start: float, stop: Real, lag: float) -> SolveSpan:
        stop = stop if isinstance(stop, Array) else np.float64(stop)
        settings = map(np.float64, (lag, self.tolerance, self.step_budget))
        return SolveSpan(times, np.float64(start), stop, *settings)

    def from_start(self, stop: Real) -> SolveSpan:
        """Describe the solve from the initial state until `stop` (s), which may be traced."""
        rows = np.minimum(np.arange(self.padded_length), len(self) - 1)
        return self._stretch(self.times[rows], self.origin, stop, 0.0)

    def _stretches(self, window: Window) -> Iterator[tuple[SolveSpan, int]]:
        """Yield each solve of a window, with the number of samples that it adds.

        Each ends where the next begins. The time limit is checked before each.
        """
        if window.state is None:
            self.monitor.check()
            yield self.from_start(self.times[max(window.end, 1) - 1]), window.end
            return
        for first in range(window.first, window.end, CHUNK):
            self.monitor.check()
            times = self.times[np.minimum(np.arange(first, first + CHUNK + 1), window.end - 1)]
            stretch = self._stretch(times, times[0] - self.lag, np.inf, self.lag)
            yield stretch, min(CHUNK, window.end - first)

    def _weights(self, window: Window) -> np.ndarray:
        return self.present[window.first : window.end] / self.noise

    def _residuals(self, readings: list[np.ndarray], window: Window) -> np.ndarray:
        errors = np.concatenate(readings) - self.measured[window.first : window.end]
        return errors * self._weights(window)

    def run(self, window: Window) -> Trajectory:
        """Simulate a window, and return its residuals and states."""
        readings, states, steps, state = [], [], 0, window.state
        for stretch, count in self._stretches(window):
            chunk_readings, chunk_states, chunk_steps = map(
                np.asarray, advance(self.model, window.point, state, stretch)
            )
            readings.append(chunk_readings[:count])
            states.append(chunk_states[:count])
            state, steps = chunk_states[-1], max(steps, int(chunk_steps))
        return Trajectory(self._residuals(readings, window), np.concatenate(states), steps)

    def linearize(
        self, window: Window, tangents: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a window's residuals, and their Jacobian as `(times, sensors, unknowns)`.

        A window with a state needs that state's `tangents`: a column for each of the point's
        coordinates, and then one for each further unknown.
        """
        readings, jacobians, state = [], [], window.state
        for stretch, count in self._stretches(window):
            (chunk_jacobian, tangents), (chunk_readings, state) = jax.device_get(
                _advance_with_tangents(self.model, window.point, state, tangents, stretch)
            )
            readings.append(chunk_readings[:count])
            jacobians.append(chunk_jacobian[:count])
        with np.errstate(invalid="ignore", over="ignore"):
            jacobian = np.concatenate(jacobians) * self._weights(window)[..., None]
        return self._residuals(readings, window), jacobian

    def mean_square(self, window: Window, since: int = 0) -> float:
        """Return the mean square residual from the sample `since` on, or infinity on failure."""
        since = max(since, window.first)
        residuals = self.run(window).residuals[since - window.first :]
        count = max(self.present[since : window.end].sum(), 1)
        return float(np.nan_to_num(np.sum(residuals**2) / count, nan=np.inf))

    def restarted(self, window: Window, first: int) -> Window:
        """Return the window that continues the same run from the later sample `first`."""
        state = self.run(window._replace(end=first + 1)).states[-1]
        return window._replace(first=first, state=state)

    def free_state(self, point: np.ndarray, first: int, run_in: float = 0.0) -> np.ndarray:
        """Return the state at sample `first` of a run that began `run_in` seconds before it."""
        times = np.linspace(self.times[first] - run_in, self.times[first], CHUNK + 1)
        stretch = self._stretch(times, times[0] - self.lag, np.inf, self.lag)
        state = np.asarray(_assemble(self.model, point, stretch.start))
        return np.asarray(advance(self.model, point, state, stretch)[1])[-1]

    def status(self, window: Window) -> Status:
        """Return the status of a run from the initial state, which says why it fails if it does."""
        stretch, _ = next(self._stretches(window))
        return _status(self.model, window.point, None, stretch)
