"""What the fitted model did along each recording, for plots."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..dynamics.bending import lowered
from ..mechanism.joints.motions import ECCENTRICITY, slices
from ..mechanism.mechanism import Mechanism
from .forward import Trajectory
from .problem import Problem
from .result import Curves, Orbit


def curves(
    problem: Problem, point: np.ndarray, trajectories: Sequence[Trajectory]
) -> dict[str, Curves]:
    """Return the model's signals and journal orbits along each recording, by its name."""
    by_recording = {}
    for index, recording in enumerate(problem.study.recordings):
        run = trajectories[index]
        residuals = np.where(problem.forwards[index].present, run.residuals, np.nan)
        fitted = {
            name: recording.signals[name] + residuals[:, column] * noise
            for column, (name, noise) in enumerate(problem.noise.items())
            if name in recording.signals
        }
        journals = orbits(problem.mechanism_at(point, index), run.states)
        by_recording[recording.name] = Curves(recording, fitted, journals)
    return by_recording


def orbits(mechanism: Mechanism, states: np.ndarray) -> Mapping[str, Orbit]:
    """Return the journal's path in each joint that has a round clearance, by the joint's name.

    `states` has a row for each sample, and each row begins with the joints' positions.
    """
    by_joint = {}
    first = 0
    for name, joint in lowered(mechanism).joints.items():
        for motion, part, _ in slices(joint.motions()):
            if motion.kind == ECCENTRICITY and motion.components and motion.play is not None:
                by_joint[name] = Orbit(states[:, first:][:, part], float(motion.play))
        first += len(joint.initial_state().position)
    return by_joint
