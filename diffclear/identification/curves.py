"""What the fitted model did along each recording, for plots."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..dynamics.system import System
from ..mechanism.joints.motions import ECCENTRICITY, slices
from ..mechanism.mechanism import Mechanism
from .landscape import Landscape
from .problem import Problem
from .result import Curves, Orbit


class Followed(NamedTuple):
    """One recording's residuals, in units of the noise, and states. NaN where not followed."""

    residuals: np.ndarray
    states: np.ndarray


def in_one_run(problem: Problem, landscape: Landscape, point: np.ndarray) -> list[Followed]:
    followed = []
    for recording, own in zip(problem.study.recordings, landscape.passages(point), strict=True):
        within = (recording.times - recording.origin <= landscape.horizon)[:, None]
        followed.append(Followed(*(np.where(within, part[: len(within)], np.nan) for part in own)))
    return followed


def curves(problem: Problem, point: np.ndarray, followed: list[Followed]) -> dict[str, Curves]:
    study, found = problem.study, {}
    values = problem.unknowns.scaling.values(point)
    for recording, own, used in zip(
        study.recordings, followed, problem.unknowns.used_by, strict=True
    ):
        fitted = {
            name: recording.signals[name] + own.residuals[:, index] * noise
            for index, (name, noise) in enumerate(problem.noise.items())
            if name in recording.signals
        }
        mechanism = study.mechanism.with_values(
            dict(zip(study.parameters, values[used], strict=True))
        )
        found[recording.name] = Curves(recording, fitted, orbits(mechanism, own.states))
    return found


def orbits(mechanism: Mechanism, states: np.ndarray) -> Mapping[str, Orbit]:
    """Of each joint with a round clearance. The state vector begins with the joints' positions."""
    found, first = {}, 0
    for name, own in System(mechanism).given.items():
        for motion, part, _ in slices(mechanism.joints[name].motions()):
            if motion.kind == ECCENTRICITY and motion.components and motion.play is not None:
                found[name] = Orbit(states[:, first:][:, part], float(motion.play))
        first += len(own.position)
    return found
