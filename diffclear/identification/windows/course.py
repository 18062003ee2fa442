"""Runs along one recording from any sample and state.

They go in chunks of a fixed size, so every window and record shares one compilation, and time
and memory grow only with the length that is run.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._fields import Real
from ...dynamics.assembly import assemble
from ...dynamics.system import System
from ...mechanism.joints.base import JointState
from ...simulation.integrate import Restart
from ...simulation.programs import Program
from ...simulation.sampling import sample
from ..landscape import Model
from ..problem import Problem

CHUNK = 256

_IMPULSIVE = ("m/s^2", "rad/s^2", "N", "N m")
"""Sensors in these units see impacts as short pulses."""


@Program
def _start(model: Model, point: Any, time: Real) -> Any:
    state, open_loop = assemble(System(model.at(point)), time)
    return jnp.where(open_loop < 0, state, jnp.nan)


@Program
def _advance(model: Model, point: Any, state: Any, times: Any, lag: Real, effort: Any) -> Any:
    tolerance, budget = effort
    solver, restart = dataclasses.replace(model.solver, tolerance=tolerance), Restart(state, budget)
    run = sample(model.at(point), times, times - lag, times[0] - lag, np.inf, solver, restart)
    return jnp.stack(list(run.sensors.values()), axis=1), run.states, run.status.steps


@Program
def _advance_with_tangents(model: Model, point: Any, state: Any, tangents: Any, *rest: Any) -> Any:
    """`tangents` has a column for each unknown; the point's own come first."""

    def moved(change: Any) -> Any:
        trial = point + change[: len(point)]
        readings, states, _ = _advance.traceable(model, trial, state + tangents @ change, *rest)
        return (readings, states[-1]), (readings, states[-1])

    return jax.jacfwd(moved, has_aux=True)(jnp.zeros(tangents.shape[1]))


class Passage(NamedTuple):
    """Residuals in units of the noise: zero in gaps, and NaN from where the solve failed."""

    residuals: np.ndarray
    states: np.ndarray
    steps: int
    """The most that one chunk took."""


class Course:
    """Points here have one coordinate for each parameter of the study: the recording's own."""

    def __init__(self, problem: Problem, index: int) -> None:
        study, recording = problem.study, problem.study.recordings[index]
        self.used = problem.unknowns.used_by[index]
        self.model = problem.models[index]
        self.times, self.measured = recording.times, problem.measured(recording)
        self.present = np.isfinite(self.measured)
        self.noise = np.array(list(problem.noise.values()))
        self.tolerance = np.float64(study.solver.tolerance)
        self.usual_steps = np.inf
        """What a chunk takes at the study's tolerance. A run that takes far more has gone wild."""
        self._usual_tolerance = self.tolerance
        mechanism = study.mechanism
        self.impulsive = np.isin(list(mechanism.sensor_units().values()), _IMPULSIVE)
        self.is_driven = any(joint.is_driven() for joint in mechanism.joints.values())
        delays = [sensor.delay or 0.0 for sensor in mechanism.sensors.values()]
        delays += [p.bounds[1] for key, p in study.parameters.items() if key.endswith(".delay")]
        self.lag = np.float64(max(delays))
        """A sample's state is the one this long before it, so that every sensor's is to come."""
        self.movable, self.is_speed = _kinds_of_state(
            System(self.model.at(problem.point({})[self.used]))
        )

    def __len__(self) -> int:
        return len(self.times)

    def _effort(self) -> np.ndarray:
        finer = (self._usual_tolerance / self.tolerance) ** 0.25
        return np.array([self.tolerance, (8 * self.usual_steps + 1000) * finer])

    def _chunks(self, first: int, end: int) -> Iterator[tuple[np.ndarray, int]]:
        """Each chunk's times, which end on the next one's first, and how many are its own."""
        for start in range(first, end, CHUNK):
            rows = np.minimum(np.arange(start, start + CHUNK + 1), end - 1)
            yield self.times[rows], min(CHUNK, end - start)

    def _residuals(self, readings: list[np.ndarray], first: int, end: int) -> np.ndarray:
        errors = np.concatenate(readings) - self.measured[first:end]
        return np.where(self.present[first:end], errors, 0.0) / self.noise

    def assembled(self, point: np.ndarray, first: int, run_in: float = 0.0) -> np.ndarray:
        """The state at a sample, of a run that left the initial state `run_in` seconds before."""
        times = np.linspace(self.times[first] - run_in, self.times[first], CHUNK + 1)
        state = np.asarray(_start(self.model, point, times[0] - self.lag))
        return np.asarray(_advance(self.model, point, state, times, self.lag, self._effort())[1])[
            -1
        ]

    def run(self, point: np.ndarray, state: np.ndarray, first: int, end: int) -> Passage:
        readings, states, steps = [], [], 0
        for times, count in self._chunks(first, end):
            read, passed, spent = jax.device_get(
                _advance(self.model, point, state, times, self.lag, self._effort())
            )
            readings.append(read[:count])
            states.append(passed[:count])
            state, steps = passed[-1], max(steps, int(spent))
        return Passage(self._residuals(readings, first, end), np.concatenate(states), steps)

    def linearized(
        self, point: np.ndarray, state: np.ndarray, tangents: np.ndarray, first: int, end: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and their Jacobian, given the derivatives of the first state."""
        readings, slopes = [], []
        for times, count in self._chunks(first, end):
            (slope, tangents), (read, state) = jax.device_get(
                _advance_with_tangents(
                    self.model, point, state, tangents, times, self.lag, self._effort()
                )
            )
            readings.append(read[:count])
            slopes.append(slope[:count])
        weights = self.present[first:end] / self.noise
        return self._residuals(readings, first, end), np.concatenate(slopes) * weights[..., None]


def _kinds_of_state(system: System) -> tuple[np.ndarray, np.ndarray]:
    """Which entries of the state are not prescribed, and which of those are velocities."""

    def marked(position: float, velocity: float, other: float) -> np.ndarray:
        joints = []
        for name, own in system.given.items():
            driven = system.mechanism.joints[name].is_driven()
            groups = [
                (mark,) * (len(group) - driven) + (0.0,) * driven
                for mark, group in ((position, own.position), (velocity, own.velocity))
            ]
            joints.append(JointState(*groups))
        memory = jax.tree.map(lambda _: other, system.blank)._replace(jams=system.blank.jams)
        return np.asarray(system.pack(joints, memory)) > 0

    return marked(1.0, 1.0, 1.0), marked(0.0, 1.0, 0.0)
