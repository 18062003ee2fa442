"""Fit the smooth worm to records of the rigid one, with noise of 1 % of each signal."""

import dataclasses
import time
from pathlib import Path

import numpy as np

import diffclear as dc

study = dc.load(Path(__file__).parents[2] / "configs" / "worm.toml")
rigid, rng = dataclasses.replace(study.solver, method="moreau"), np.random.default_rng(0)

for values in [(0.2, 0.6, 0.4), (0.12, 0.8, 0.6), (0.3, 0.5, 0.25), (0.5, 0.25, 0.7)]:
    truth = dict(zip(study.parameters, values, strict=True))
    run = dc.simulate(study.mechanism.with_values(truth), study.times, rigid)
    noisy = {n: x + 0.01 * np.std(x) * rng.standard_normal(len(x)) for n, x in run.sensors.items()}
    began = time.perf_counter()
    result = dc.fit(dataclasses.replace(study, recordings=dc.Recording(study.times, noisy)))
    found = ", ".join(f"{value:.4f}" for value in result.values.values())
    codes = sorted({warning.code for warning in result.warnings})
    print(
        f"{values}: {found} in {time.perf_counter() - began:.0f} s,",
        result.status,
        *codes,
        flush=True,
    )
