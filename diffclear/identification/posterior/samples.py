"""Samples of a posterior, with the figures that say whether to trust them."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray

R_HAT = 1.01
"""Chains whose R-hat is this or more have not mixed."""

EFFECTIVE_DRAWS = 400
"""With fewer, neither R-hat nor the ends of an interval can be relied on."""


class Marginal(NamedTuple):
    """One value's posterior: its median and central 95 %, in SI units, and its convergence."""

    median: float
    unit: str
    interval: tuple[float, float]
    r_hat: float
    """The rank-normalised split R-hat: the larger of that of the draws and of their spread."""
    ess_bulk: float
    """The effective sample size, for the median."""
    ess_tail: float
    """The same, for the 5 % and 95 % quantiles."""

    @property
    def has_converged(self) -> bool:
        return self.r_hat < R_HAT and min(self.ess_bulk, self.ess_tail) >= EFFECTIVE_DRAWS


@dataclasses.dataclass(frozen=True, eq=False)
class Sampling:
    """The draws of a fit's posterior, as arrays with a row for each chain."""

    values: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    """Of each parameter and uncertain value, in SI units."""
    statistics: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    """The sampler's own, such as `diverging`."""
    marginals: Mapping[str, Marginal]
    tolerance: float
    """The solver's."""

    @property
    def chains(self) -> int:
        return self.statistics["diverging"].shape[0]

    @property
    def draws(self) -> int:
        """Of each chain."""
        return self.statistics["diverging"].shape[1]

    @property
    def divergences(self) -> int:
        """How many trajectories were lost, where the density is too rough or the solve fails."""
        return int(self.statistics["diverging"].sum())

    @property
    def converged(self) -> bool:
        """Whether every R-hat and effective sample size passes, and no trajectory diverged."""
        return not self.divergences and all(own.has_converged for own in self.marginals.values())

    def summary(self) -> Mapping[str, object]:
        """All but the draws, for `result.json`."""
        names = ("converged", "chains", "draws", "divergences", "tolerance")
        return {name: getattr(self, name) for name in names} | {"parameters": self.marginals}

    def dataset(self) -> "xarray.Dataset":
        """A variable for each value. The sampler's statistics are coordinates along the draws."""
        import xarray  # It takes half a second.

        axes, variables = ("chain", "draw"), {}
        for name, own in self.marginals.items():
            figures = {"r_hat": own.r_hat, "ess_bulk": own.ess_bulk, "ess_tail": own.ess_tail}
            variables[name] = axes, self.values[name], {"units": own.unit or "1", **figures}
        coordinates = {"chain": np.arange(self.chains), "draw": np.arange(self.draws)}
        coordinates |= {name: (axes, own) for name, own in self.statistics.items()}
        notes = {"converged": int(self.converged), "divergences": self.divergences}
        notes |= {"inference_library": "blackjax", "tolerance": self.tolerance}
        return xarray.Dataset(variables, coordinates, notes)
