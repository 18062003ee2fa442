"""What the fitted model did along each recording, for plots."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..dynamics.system import System
from ..mechanism.joints.motions import ECCENTRICITY, slices
from ..mechanism.mechanism import Mechanism
from .forward import Trajectory
from .problem import Problem
from .result import Curves, Orbit


def curves(
    problem: Problem, point: np.ndarray, trajectories: Sequence[Trajectory]
) -> dict[str, Curves]:
    found = {}
    for index, (recording, run) in enumerate(
        zip(problem.study.recordings, trajectories, strict=True)
    ):
        residuals = np.where(problem.forwards[index].present, run.residuals, np.nan)
        fitted = {
            name: recording.signals[name] + residuals[:, column] * noise
            for column, (name, noise) in enumerate(problem.noise.items())
            if name in recording.signals
        }
        journals = orbits(problem.mechanism_at(point, index), run.states)
        found[recording.name] = Curves(recording, fitted, journals)
    return found


def orbits(mechanism: Mechanism, states: np.ndarray) -> Mapping[str, Orbit]:
    """Of each joint with a round clearance. The state vector begins with the joints' positions."""
    found, first, system = {}, 0, System(mechanism)
    for name, state in system.given.items():
        for motion, part, _ in slices(system.mechanism.joints[name].motions()):
            if motion.kind == ECCENTRICITY and motion.components and motion.play is not None:
                found[name] = Orbit(states[:, first:][:, part], float(motion.play))
        first += len(state.position)
    return found
