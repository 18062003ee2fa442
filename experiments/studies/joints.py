"""Simulate each example joint with other values, and fit them back from the bounds alone.

The records are diffclear's own, so this tests the search and not the physics.
Usage: python -m experiments.studies.joints [NOISE [NAME ...]]
The noise is a share of each signal.
"""

import dataclasses
import sys
import time
from pathlib import Path

import numpy as np

import diffclear as dc

FOLDER = Path(__file__).parents[2] / "configs" / "joints"
DRAWS = 4


def record(study, truth, noise, rng):
    run = dc.simulate(study.mechanism.with_values(truth), study.times, study.solver)
    assert run.status.ok, run.status.message
    return dc.Recording(
        study.times,
        {n: s + noise * np.std(s) * rng.standard_normal(len(s)) for n, s in run.sensors.items()},
    )


def main(noise="0", *names):
    for name in names or sorted(path.stem for path in FOLDER.glob("*.toml")):
        study, rng = dc.load(FOLDER / f"{name}.toml"), np.random.default_rng(0)
        # Each parameter visits each quarter of its range once.
        shares = {key: (rng.permutation(DRAWS) + 0.5) / DRAWS for key in study.parameters}
        for draw in range(DRAWS):
            truth = {
                key: np.interp(shares[key][draw], (0, 1), parameter.bounds)
                for key, parameter in study.parameters.items()
            }
            recording, began = record(study, truth, float(noise), rng), time.perf_counter()
            result = dc.fit(dataclasses.replace(study, recordings=recording), progress=False)
            error = max(abs(result.values[key] / value - 1) for key, value in truth.items())
            print(
                f"{name:15} {' '.join(f'{value:9.3g}' for value in truth.values()):30}"
                f"error {error:7.1e} {time.perf_counter() - began:5.0f} s  {result.status}",
                *(warning.code for warning in result.warnings),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
