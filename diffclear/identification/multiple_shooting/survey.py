"""Free runs of the model: how fast they diverge, and which of them pass close to the data.

A running machine keeps to a small part of its state space. Free runs find that part by
themselves, so they are far better guesses than points in a box, and need no bounds.
"""

import dataclasses

import numpy as np

from ..._errors import ComputationError
from ...dynamics.system import System
from ...mechanism.joints.base import JointState
from ...simulation.batch import in_parallel
from ..forward import CHUNK, ForwardModel, Trajectory, Window
from ..parameters import PriorRows, Scaling, sobol_points
from ..problem import Problem
from .coordinates import StateCoordinates

_SHORTEST = 64
"""The fewest samples in a window, unless the user chooses its length."""

_SURVEYED = 4096
"""The most samples that the runs of a survey cover."""

_IMPULSIVE = ("m/s^2", "rad/s^2", "N", "N m")
"""Sensors in these units see impacts as short pulses."""


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """A recording's forward model, with what free runs have shown about it."""

    forward: ForwardModel
    scaling: Scaling
    prior: PriorRows
    impulsive: np.ndarray
    """A mask of the sensors that see impacts as short pulses."""
    movable: np.ndarray
    """A mask of the entries of the state that are not prescribed."""
    is_speed: np.ndarray
    """A mask of the movable entries that are velocities."""
    spread: np.ndarray
    """The standard deviation between runs of each entry of the state, in SI units."""
    steps: float
    """The solver's typical number of steps per sample."""
    length: int
    """The number of samples in a window."""

    def coordinates(self, window: Window) -> StateCoordinates:
        return StateCoordinates(self.forward, window, self.spread, self.movable)

    def count(self, window: Window) -> int:
        """Return how many values were measured in the window."""
        return int(self.forward.present[window.first : window.end].sum())

    @property
    def seconds(self) -> float:
        """The duration of a window (s)."""
        return float(np.ptp(self.forward.times) * self.length / (len(self.forward) - 1))


def survey(problem: Problem, index: int, rng: np.random.Generator) -> Survey:
    """Run the model freely along the recording of that index, and choose the windows' length.

    It also compiles what the windows will need.

    Raises:
        ComputationError: If fewer than two of the trial points can be simulated.
    """
    forward = problem.forwards[index]
    mechanism = problem.study.mechanism
    prior = problem.unknowns.prior.part(forward.used)
    points = sobol_points(8, prior, rng)
    movable, is_speed = _kinds_of_state(System(forward.model.at(points[0])))

    def compile_jacobian() -> None:
        window = Window(0, 1, points[0], forward.free_state(points[0], 0))
        coordinates = StateCoordinates(forward, window, np.ones(len(movable)), movable)
        forward.linearize(window, coordinates.place(points[0], np.zeros(coordinates.size))[1])

    def run_freely() -> Survey:
        end = min(len(forward), _SURVEYED)
        windows = in_parallel(lambda at: Window(0, end, at, forward.free_state(at, 0)), points)
        pairs = zip(windows, in_parallel(forward.run, windows), strict=True)
        runs = [(window, run) for window, run in pairs if np.isfinite(run.states).all()]
        if len(runs) < 2:
            raise ComputationError(
                "the trial points failed to simulate. Run `diffclear simulate` with values from "
                "within the bounds to see why."
            )
        states = np.array([run.states for _, run in runs])
        steps = [run.steps for _, run in runs]
        # An entry in which the runs never differ still needs a scale.
        least_spread = 1e-6 * np.abs(states).max((0, 1)) + 1e-12
        surveyed = Survey(
            forward=dataclasses.replace(forward, step_budget=8 * max(steps) + 1000),
            scaling=problem.unknowns.scaling.part(forward.used),
            prior=prior,
            impulsive=np.isin(list(mechanism.sensor_units().values()), _IMPULSIVE),
            movable=movable,
            is_speed=is_speed,
            spread=np.maximum(_typical_difference(states) / 2**0.5, least_spread),
            steps=float(np.median(steps)) / min(CHUNK, end),
            length=0,
        )
        length = _window_length(surveyed, runs, problem.study.window)
        return dataclasses.replace(surveyed, length=length)

    # The longest compilation goes on beside the runs.
    _, surveyed = in_parallel(lambda job: job(), (compile_jacobian, run_freely))
    assert surveyed is not None
    return surveyed


def _window_length(
    surveyed: Survey, runs: list[tuple[Window, Trajectory]], seconds: float | None
) -> int:
    """Return the samples in a window: those of the user's `seconds`, or too few to diverge in."""
    forward = surveyed.forward
    if seconds is None:
        divergences = in_parallel(lambda pair: _samples_to_diverge(surveyed, *pair), runs)
        length = max(min(np.quantile(divergences, 0.25) / 4, len(forward) / 8), _SHORTEST)
    else:
        length = max(seconds * (len(forward) - 1) / np.ptp(forward.times), 16)
    return int(min(length, len(forward)))


def _typical_difference(runs: np.ndarray) -> np.ndarray:
    """Return each column's median RMS difference between two of `(runs, times, columns)`."""
    return np.median(np.sqrt(np.mean(np.diff(runs, axis=0) ** 2, axis=1)), axis=0)


def _samples_to_diverge(surveyed: Survey, window: Window, run: Trajectory) -> int:
    """Return how many samples a small error in the state takes to grow a hundredfold."""
    first = window.end // 8
    window = window._replace(first=first, state=run.states[first])
    coordinates = surveyed.coordinates(window)
    error = np.full(coordinates.size, 3e-4 / np.sqrt(max(coordinates.size, 1)))
    state, _ = coordinates.place(window.point, error)
    other = surveyed.forward.run(window._replace(state=state))
    apart = np.linalg.norm((other.states - run.states[first:]) / surveyed.spread, axis=1) > 3e-2
    # Runs part for a moment at every impact. They have diverged once they mostly stay apart.
    tally = np.cumsum(np.r_[0, np.where(apart, 1, -1)])
    return int(np.argmin(tally))


def _kinds_of_state(system: System) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the state's entries that are not prescribed, and one of their velocities."""

    def marked(position: float, velocity: float, other: float) -> np.ndarray:
        joints = []
        for name, state in system.initial_states.items():
            positions = [position] * len(state.position)
            velocities = [velocity] * len(state.velocity)
            if name in system.dependent:  # Its last coordinate follows a drive or another joint.
                positions[-1:] = [0.0]
                velocities[-1:] = [0.0]
            joints.append(JointState(tuple(positions), tuple(velocities)))
        memory = system.layout.filled(declared=other, deflections=other, impact_speeds=other)
        return np.asarray(system.pack(joints, memory)) > 0

    return marked(1.0, 1.0, 1.0), marked(0.0, 1.0, 0.0)


def closest_windows(
    surveyed: Survey, starts: list[Window], first: int, end: int, length: int, count: int
) -> list[Window]:
    """Return the `count` windows of `length` samples where runs from `starts` best match the data.

    They begin between the samples `first` and `end`, and the best comes first.
    """
    forward = surveyed.forward
    stop = min(end + length, len(surveyed.forward))
    openings = np.arange(min(first, stop - length), stop - length + 1, max(length // 4, 1))

    def follow(start: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a run's misfit and state at each opening, and each sensor's mean residual."""
        residuals, states, _ = forward.run(start._replace(end=stop))
        present = forward.present[start.first : stop]
        offsets = residuals.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
        residuals = residuals - offsets * present
        # Integrated, a pulse that is a little late is still close to the record's.
        residuals[:, surveyed.impulsive] = np.cumsum(residuals[:, surveyed.impulsive], axis=0)
        rows = np.maximum(openings - start.first, 0)
        misfits = np.array([residuals[row : row + length].var(axis=0) for row in rows])
        return np.nan_to_num(misfits, nan=np.inf), states[rows], offsets

    misfits, states, offsets = map(np.array, zip(*in_parallel(follow, starts), strict=True))
    misfits += np.where(surveyed.impulsive, length / 6, 1.0)  # What noise alone would give.
    with np.errstate(invalid="ignore"):
        scores = np.log(misfits / np.quantile(misfits, 0.3, axis=0, method="lower")).mean(axis=2)
    # The best few runs at each opening, so that one lucky stretch cannot take every place.
    per_opening = max(2, count // len(openings) + 1)
    matches = []
    for runs in np.argsort(scores, axis=0)[:per_opening]:
        for at, run in enumerate(runs):
            if scores[run, at] < np.inf:
                matches.append((scores[run, at], run, at))
    windows = []
    for _, run, at in sorted(matches)[:count]:
        opening = int(openings[at])
        point = _without_bias(surveyed, starts[run].point, offsets[run])
        windows.append(Window(opening, opening + length, point, states[run, at]))
    return windows


def _without_bias(surveyed: Survey, point: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the point with each fitted bias set so that its sensor's mean residual is zero."""
    model = surveyed.forward.model
    values = surveyed.scaling.values(point)
    biases = np.nan_to_num(offsets * surveyed.forward.noise)
    for sensor, bias in zip(model.mechanism.sensors, biases, strict=True):
        key = f"sensors.{sensor}.bias"
        if key in model.keys:
            values[model.keys.index(key)] -= bias
    return surveyed.scaling.point(values)
