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
"""With fewer effective draws, neither R-hat nor the ends of an interval can be relied on."""


class Marginal(NamedTuple):
    """The posterior of one value, with the diagnostics that say whether its chains converged.

    The diagnostics are those of Vehtari and others (2021), doi:10.1214/20-BA1221.

    Args:
        median: The median of the draws, in SI units.
        unit: The SI unit, which is empty for a pure number.
        interval: The 2.5 % and 97.5 % quantiles of the draws.
        r_hat: The rank-normalised split R-hat, as the larger of that of the draws and that of their
            spread. It is 1 for chains that agree.
        ess_bulk: The effective sample size for the median.
        ess_tail: The effective sample size for the 5 % and 95 % quantiles.
    """

    median: float
    unit: str
    interval: tuple[float, float]
    r_hat: float
    ess_bulk: float
    ess_tail: float

    @property
    def has_converged(self) -> bool:
        """Whether R-hat is under 1.01, and both effective sample sizes are at least 400."""
        return self.r_hat < R_HAT and min(self.ess_bulk, self.ess_tail) >= EFFECTIVE_DRAWS


@dataclasses.dataclass(frozen=True, eq=False)
class Sampling:
    """The draws of a fit's posterior, which `fit(study, samples=...)` gives as `result.sampling`.

    Args:
        values: The draws of each parameter and uncertain value, by name and in SI units. Each array
            has the shape `(chains, draws)`.
        statistics: The sampler's statistics in the same shape, under ArviZ's names, such as
            `diverging`.
        marginals: The median, interval and convergence diagnostics of each value, by name.
        tolerance: The solver's tolerance while sampling, which may be tighter than the fit's.
    """

    values: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    statistics: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    marginals: Mapping[str, Marginal]
    tolerance: float

    @property
    def chains(self) -> int:
        """The number of chains."""
        return self.statistics["diverging"].shape[0]

    @property
    def draws(self) -> int:
        """The number of draws in each chain, after its warm-up."""
        return self.statistics["diverging"].shape[1]

    @property
    def divergences(self) -> int:
        """The number of trajectories lost, where the density is too rough or the solve fails."""
        return int(self.statistics["diverging"].sum())

    @property
    def converged(self) -> bool:
        """Whether every R-hat and effective sample size passes, and no trajectory diverged."""
        return not self.divergences and all(
            marginal.has_converged for marginal in self.marginals.values()
        )

    def summary(self) -> Mapping[str, object]:
        """Return everything but the draws, as `result.json` holds it."""
        names = ("converged", "chains", "draws", "divergences", "tolerance")
        return {name: getattr(self, name) for name in names} | {"parameters": self.marginals}

    def dataset(self) -> "xarray.Dataset":
        """Return the draws as an xarray dataset, with the dimensions `chain` and `draw`.

        Each value is a variable, with its unit and diagnostics as attributes. The sampler's
        statistics are coordinates.
        """
        import xarray  # It takes half a second.

        axes = ("chain", "draw")
        variables = {}
        for name, marginal in self.marginals.items():
            figures = {
                "r_hat": marginal.r_hat,
                "ess_bulk": marginal.ess_bulk,
                "ess_tail": marginal.ess_tail,
            }
            variables[name] = axes, self.values[name], {"units": marginal.unit or "1", **figures}
        coordinates = {"chain": np.arange(self.chains), "draw": np.arange(self.draws)}
        coordinates |= {name: (axes, series) for name, series in self.statistics.items()}
        notes = {"converged": int(self.converged), "divergences": self.divergences}
        notes |= {"inference_library": "blackjax", "tolerance": self.tolerance}
        return xarray.Dataset(variables, coordinates, notes)
