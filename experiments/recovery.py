"""Fit the manipulator to records that Exudyn simulates across the bounds, with 1 % noise.

Needs the `benchmark` extra. Errors are printed as fractions of what is allowed: 0.5 % of the
clearance, 0.005 of restitution, and 10 % of the friction or 0.002.
"""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
from exudyn_models import manipulator, solve
from scipy.interpolate import CubicSpline
from scipy.stats import qmc

import diffclear

study = diffclear.load(Path(__file__).parents[1] / "configs" / "manipulator.toml")
objective = diffclear.Objective(study)
corners = itertools.product((0.05, 0.97), repeat=3)

for seed, point in enumerate([*qmc.Sobol(3, rng=0).random(16), *corners]):
    truth = np.array(list(objective.values(point).values()))
    settings = {"tolerance": 1e-12, "max_step": 2e-5, "gap_tolerance": 1e-11, "period": 1e-5}
    times, _, velocities = solve(manipulator(*truth), **settings)
    arm1 = velocities[:, 2] + velocities[:, 3]
    rates = CubicSpline(times, [arm1, arm1 + velocities[:, 6]], axis=1)(study.times)
    rates += (
        0.01 * rates.std(axis=1)[:, None] * np.random.default_rng(seed).normal(size=rates.shape)
    )
    recording = diffclear.Recording(study.times, {"arm1_rate": rates[0], "arm2_rate": rates[1]})

    result = diffclear.fit(dataclasses.replace(study, recordings=recording), seed=seed)
    allowed = [0.005 * truth[0], 0.005, max(0.1 * truth[2], 0.002)]
    errors = (list(result.values.values()) - truth) / allowed
    print(
        f"{truth[0] * 1e3:5.3f} mm  {truth[1]:.3f}  {truth[2]:.3f}   errors {errors.round(2)}",
        "found" if np.abs(errors).max() < 1 else "MISSED",
        result.status,
        *(warning.code for warning in result.warnings),
        flush=True,
    )
