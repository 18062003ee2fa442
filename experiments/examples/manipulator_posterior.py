"""NUTS on the manipulator's simulated record, against the fit's own intervals.

The model is taken as exact, since every tolerance would be sampled too and take far longer.
Needs the `sampling` extra. It draws manipulator-posterior.png.
"""

import dataclasses
from pathlib import Path

import numpy as np

import diffclear

CONFIG = Path(__file__).parents[2] / "configs" / "manipulator.toml"


def sample(study, samples=500):
    """The fit, and the width of each posterior interval over that of the fit's."""
    result = diffclear.fit(dataclasses.replace(study, exact=True), samples=samples, time_limit=None)
    ratios = {}
    for name, found in result.sampling.marginals.items():
        fitted = result.parameters[name].interval
        ratios[name] = np.ptp(found.interval) / np.ptp(fitted)
        print(name)
        print("  fit        {:.9g} to {:.9g}".format(*fitted))
        print("  posterior  {:.9g} to {:.9g}".format(*found.interval))
        print(f"  width ratio {ratios[name]:.3f}, R-hat {found.r_hat:.4f}", end=", ")
        print(f"effective draws {found.ess_bulk:.0f} (bulk) and {found.ess_tail:.0f} (tail)")
    steps = float(result.posterior["n_steps"].mean())
    print(f"{result.sampling.divergences} divergences, {steps:.1f} gradients a draw", end=", ")
    print(f"tolerance {result.sampling.tolerance:.0e}, status {result.status}")
    print(*(warning.message for warning in result.warnings), sep="\n")
    return result, ratios


if __name__ == "__main__":
    result, _ = sample(diffclear.load(CONFIG))
    diffclear.plot.corner(result).savefig("manipulator-posterior.png", dpi=130)
