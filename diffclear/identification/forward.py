"""The forward model: from values, a start state and a stretch of time to sensor readings.

Every estimator runs it. A recording with a known start is one window, whose state is the
mechanism's initial one. So is that of a machine which settles, after a run-in. Other windows go in
chunks of a fixed size, so that they all share one compilation, and time and memory grow only with
the length that is run.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from ..simulation.batch import in_parallel
from ..simulation.sampling import padded_count
from ..simulation.status import Status
from .model import Model, SolveSpan, advance, advance_with_tangents, assembled_state, solve_status
from .monitor import Monitor
from .rig.sensor_errors import COEFFICIENTS, SensorErrors

CHUNK = 256
"""The number of samples in one solve of a window that starts from a given state."""

_BLOCK = 512
"""The most samples in one solve of a prescribed motion, which bounds the memory that it takes."""

WIDEST = 24
"""The most columns of a Jacobian that one solve carries. Any set of them shares its compilation."""

_NUDGE = 1e-5
"""The step, in the unit cube, of the central differences of the initial state. Compiling its exact
derivatives would take as long as compiling those of the whole motion."""

_RUN_IN = (1.0, 3.0)
"""The fewest and the most cycles for which a machine settles before its recording begins."""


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
    The model's come first, then those of any sensor `errors`, and last that of any run-in.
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
    """A solve that takes more steps than this has diverged, and is given up."""
    errors: SensorErrors | None = None
    cycle: float = 0.0
    """The unit (s) of the run-in, or zero if there is none."""
    is_prescribed: bool = False
    """Whether the motion follows from the time alone, so that the initial state has no effect."""

    def __len__(self) -> int:
        return len(self.times)

    def at_tolerance(self, tolerance: float) -> "ForwardModel":
        """Return a copy that solves at another tolerance, with its step budget scaled to suit."""
        budget = self.step_budget * (self.tolerance / tolerance) ** 0.25
        return dataclasses.replace(self, tolerance=tolerance, step_budget=budget)

    def patient(self) -> "ForwardModel":
        """Return a copy with a larger budget, for solves at a point that has proved itself."""
        return dataclasses.replace(self, step_budget=5 * self.step_budget)

    def _stretch(self, times: np.ndarray, start: float, stop: float, lag: float) -> SolveSpan:
        return SolveSpan(times, *np.array([start, stop, lag, self.tolerance, self.step_budget]))

    def start(self, point: np.ndarray) -> float:
        """Return the time (s) at which a run leaves the initial state."""
        return float(self.origin - self.cycle * np.interp(point[-1], (0, 1), _RUN_IN))

    def starting_near(self, point: np.ndarray, time: float) -> np.ndarray:
        """Return a point with the run-in whose `start` is nearest to a `time` (s)."""
        cycles = (self.origin - time) / self.cycle
        return np.append(point[:-1], np.interp(cycles, _RUN_IN, (0, 1)))

    def initial_state(self, point: np.ndarray) -> np.ndarray:
        """Return the assembled state at the `start`, or NaN if there is none."""
        if self.model.by_twists:
            return np.zeros(0)
        return np.asarray(assembled_state(self.model, point[: self.model.size], self.start(point)))

    def _initial_tangent(self, point: np.ndarray, direction: np.ndarray) -> np.ndarray:
        step = _NUDGE * np.pad(direction, (0, len(point) - len(direction)))
        # A start that is only just possible has no derivative, and must not spoil the others.
        rise = self.initial_state(point + step) - self.initial_state(point - step)
        return np.nan_to_num(rise) / (2 * _NUDGE)

    @property
    def shared_length(self) -> int:
        """The samples of a solve, rounded up to a length whose programs other fits can use."""
        return padded_count(self.padded_length, tightly=True)

    def from_start(self, point: np.ndarray, end: int, length: int | None = None) -> SolveSpan:
        """Describe the solve from the initial state up to the sample `end`, in `length` samples."""
        return self._rows_from_start(point, np.arange(length or self.padded_length), end)

    def _rows_from_start(self, point: np.ndarray, rows: np.ndarray, end: int) -> SolveSpan:
        times = self.times[np.minimum(rows, len(self) - 1)]
        return self._stretch(times, self.start(point), self.times[max(end, 1) - 1], 0.0)

    def blocks(self, point: np.ndarray, end: int) -> list[tuple[SolveSpan, slice]]:
        """List the solves from the initial state up to the sample `end`, each with its samples.

        There is one, unless the motion is prescribed. Any block can then be read on its own.
        """
        length = min(self.shared_length, _BLOCK) if self.is_prescribed else self.shared_length
        blocks = []
        for first in range(0, max(end, 1), length):
            solve = self._rows_from_start(point, first + np.arange(length), end)
            blocks.append((solve, slice(first, min(first + length, end))))
        return blocks

    def _stretches(self, window: Window) -> Iterator[tuple[SolveSpan, int]]:
        """Yield each solve of a window, with the number of samples that it adds.

        Each ends where the next begins. The time limit is checked before each.
        """
        if window.state is None:
            for stretch, rows in self.blocks(window.point, window.end):
                self.monitor.check()
                yield stretch, rows.stop - rows.start
            return
        for first in range(window.first, window.end, CHUNK):
            self.monitor.check()
            times = self.times[np.minimum(np.arange(first, first + CHUNK + 1), window.end - 1)]
            stretch = self._stretch(times, times[0] - self.lag, np.inf, self.lag)
            yield stretch, min(CHUNK, window.end - first)

    def _weights(self, window: Window) -> np.ndarray:
        return self.present[window.first : window.end] / self.noise

    def _error_coefficients(self, point: np.ndarray) -> np.ndarray:
        """Return the coefficients of the sensors' errors, which run from -1 to 1."""
        first = self.model.size
        return 2 * point[first : first + COEFFICIENTS * len(self.noise)] - 1

    @np.errstate(invalid="ignore", over="ignore")  # A wild run is dropped by its result.
    def residuals(self, readings: np.ndarray, window: Window) -> np.ndarray:
        """Return the residuals of the model's `readings` along a window."""
        if self.errors is not None:
            readings = self.errors.applied(readings, self._error_coefficients(window.point))
        return (readings - self.measured[window.first : window.end]) * self._weights(window)

    def run(self, window: Window) -> Trajectory:
        """Simulate a window, and return its residuals and states."""
        readings = []
        states = []
        steps = 0
        state = self.initial_state(window.point) if window.state is None else window.state
        for stretch, count in self._stretches(window):
            chunk_readings, chunk_states, chunk_steps = map(
                np.asarray, advance(self.model, window.point[: self.model.size], state, stretch)
            )
            readings.append(chunk_readings[:count])
            states.append(chunk_states[:count])
            if not self.is_prescribed:
                state = chunk_states[-1]
            steps = max(steps, int(chunk_steps))
        residuals = self.residuals(np.concatenate(readings), window)
        return Trajectory(residuals, np.concatenate(states), steps)

    @np.errstate(invalid="ignore", over="ignore")
    def jacobian(self, point: np.ndarray, end: int, columns: np.ndarray) -> np.ndarray:
        """Return the derivatives of a run from the initial state, as `(times, sensors, columns)`.

        They are those of the residuals up to the sample `end`, by the coordinates in `columns`.
        """
        size = self.model.size
        width = min(size, WIDEST)
        # Steps that suit the derivatives too can be many more.
        blocks = self.patient().blocks(point, end)
        state = self.initial_state(point)
        places = np.flatnonzero(columns < size)
        jacobian = np.zeros((end, len(self.noise), len(columns)), order="F")
        readings = np.zeros((end, len(self.noise)))

        def solve(task: tuple[int, tuple[SolveSpan, slice]]) -> None:
            first, (stretch, rows) = task
            self.monitor.check()
            group = places[first : first + width]
            directions = np.eye(size)[:, columns[group]]
            tangents = np.zeros((len(state), width))
            if not self.is_prescribed:
                for column, direction in enumerate(directions.T):
                    tangents[:, column] = self._initial_tangent(point, direction)
            # A short group is padded to the full width, so that it needs no other compilation.
            directions = np.pad(directions, ((0, 0), (0, width - len(group))))
            (slopes, _), (values, _) = advance_with_tangents(
                self.model, point[:size], directions, state, tangents, stretch
            )
            count = rows.stop - rows.start
            jacobian[rows, :, group] = np.asarray(slopes)[:count, :, : len(group)]
            if first == 0:
                readings[rows] = np.asarray(values)[:count]

        # Even with no column of the model's, one pass is needed for the readings.
        group_starts = range(0, max(len(places), 1), width)
        in_parallel(solve, itertools.product(group_starts, blocks))
        if self.errors is not None:
            coefficients = self._error_coefficients(point)
            for place in places:  # One at a time, to save memory.
                jacobian[..., place] = self.errors.delayed(jacobian[..., place], coefficients)
            of_errors = 2 * self.errors.jacobian(readings)  # A coefficient spans 2 in the cube.
            is_error = (columns >= size) & (columns < size + of_errors.shape[2])
            jacobian[..., is_error] = of_errors[..., columns[is_error] - size]
        jacobian *= self._weights(Window(0, end, point))[..., None]
        return jacobian

    @np.errstate(invalid="ignore", over="ignore")
    def linearize(self, window: Window, tangents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals of a window with a state, and their Jacobian.

        The Jacobian is `(times, sensors, unknowns)`. It and the `tangents` have a column for
        each of the point's coordinates, and then one for each further unknown.
        """
        readings = []
        jacobians = []
        state = window.state
        directions = np.eye(len(window.point), tangents.shape[1])
        for stretch, count in self._stretches(window):
            (chunk_jacobian, tangents), (chunk_readings, state) = jax.device_get(
                advance_with_tangents(
                    self.model, window.point, directions, state, tangents, stretch
                )
            )
            readings.append(chunk_readings[:count])
            jacobians.append(chunk_jacobian[:count])
        jacobian = np.concatenate(jacobians) * self._weights(window)[..., None]
        return self.residuals(np.concatenate(readings), window), jacobian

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
        state = np.asarray(assembled_state(self.model, point, float(stretch.start)))
        return np.asarray(advance(self.model, point, state, stretch)[1])[-1]

    def status(self, window: Window) -> Status:
        """Return the status of a run from the initial state, which says why it fails if it does."""
        stretch = self.from_start(window.point, window.end)
        return solve_status(self.model, window.point[: self.model.size], None, stretch)
