"""The work that a search may do. It is counted in solver steps, so no result depends on a clock."""

import dataclasses
import math

from .misfit import Misfit
from .stretch import Stretch

_WORK = 2e8
"""The work that a search plans for, as solver steps times states. A core needs about a minute."""

_SEVERAL_PLAYS = 2.0
"""It plans for this many times as much with several plays. Each can stand in for the others, which
gives the misfit false minima."""

_LANES_GAIN = 2.5
"""How many runs in vector lanes cost as much as one alone."""

_COLUMN_COST = 0.6
"""The cost of one column of an exact Jacobian, in runs."""

_TRIALS = 4
"""The runs that a descent typically makes between two Jacobians."""


@dataclasses.dataclass
class Budget:
    """An account of the work, given that of one run along the `whole` of the recordings."""

    whole: float
    is_batched: bool
    effort: float = 1.0
    """The share of the usual work that is planned."""
    _charges: list[float] = dataclasses.field(default_factory=list)

    def charge(self, share: float) -> None:
        self._charges.append(share)

    @property
    def spent(self) -> float:
        """The share of the planned work that is done, in whatever order the threads did it."""
        return math.fsum(self._charges)

    def of_run(self, stretch: Stretch) -> float:
        """Return the share of the planned work that one run along a stretch takes."""
        problem = stretch.problem
        run_in = 2 * problem.rig.cycle
        planned = self.effort * _WORK * (_SEVERAL_PLAYS if len(problem.plays) > 1 else 1.0)
        return self.whole * (stretch.horizon + run_in) / (problem.duration + run_in) / planned

    def of_trial(self, stretch: Stretch) -> float:
        """Return the share for one of many runs."""
        return self.of_run(stretch) / (_LANES_GAIN if self.is_batched else 1.0)

    def of_jacobian(self, stretch: Stretch, columns: int) -> float:
        return columns * self.of_run(stretch) * (1.0 if stretch.by_secants else _COLUMN_COST)

    def of_step(self, misfit: Misfit) -> float:
        """Return the share for one step of a descent."""
        stretch = misfit.stretch
        return self.of_jacobian(stretch, int(misfit.moving.sum())) + _TRIALS * self.of_run(stretch)

    def trials(self, stretch: Stretch, share: float) -> int:
        """Return how many trial runs a `share` of the planned work pays for."""
        return int(share / self.of_trial(stretch))

    def steps(self, misfit: Misfit, share: float, *, most: int) -> int:
        """Return how many steps of a descent a `share` of the work pays for, but at least one."""
        return int(min(max(share / self.of_step(misfit), 1), most))
