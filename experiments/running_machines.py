"""Clearances from simulated mid-run records with 1 % noise, by multiple shooting.

python experiments/running_machines.py seeds | truths | four-bar | length
"""

import dataclasses
import resource
import sys
import time
from pathlib import Path

import numpy as np

import diffclear

CONFIGS = Path(__file__).parents[1] / "configs"
CLEARANCE, RESTITUTION = "joints.wrist_pin.clearance", "joints.wrist_pin.contact.restitution"


def mid_run(study, truth, seed, times=None):
    """The study with a noisy record that begins when the machine has run for a while."""
    times = 0.37 * study.times[-1] + (study.times if times is None else times)
    run = diffclear.simulate(
        study.mechanism.with_values(truth), times, diffclear.Solver(tolerance=1e-10)
    )
    assert run.status.ok, run.status.message
    rng = np.random.default_rng(seed)
    noisy = {n: s + 0.01 * s.std() * rng.normal(size=s.shape) for n, s in run.sensors.items()}
    return dataclasses.replace(study, recordings=diffclear.Recording(times, noisy))


def report(study, truth, seed):
    start = time.perf_counter()
    result = diffclear.fit(study, seed=seed)
    print(
        *(f"{value:.4g}: {result.values[key] / value - 1:+.3%}" for key, value in truth.items()),
        f"covered {result.windows.coverage:.0%}",
        f"{time.perf_counter() - start:.0f} s",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB",
        result.status,
        *(warning.code for warning in result.warnings),
        sep="   ",
        flush=True,
    )


def seeds():
    """The shipped record, which Exudyn simulated."""
    study = diffclear.load(CONFIGS / "slider_crank.toml")
    for seed in range(10):
        report(study, {CLEARANCE: 5e-4, RESTITUTION: 0.9}, seed)


def truths():
    study = diffclear.load(CONFIGS / "slider_crank.toml")
    pairs = [(0.25e-3, 0.75), (0.9e-3, 0.95), (0.25e-3, 0.95), (0.9e-3, 0.75)]
    for seed, pair in enumerate(pairs):
        truth = dict(zip((CLEARANCE, RESTITUTION), pair, strict=True))
        report(mid_run(study, truth, seed), truth, seed)


def four_bar():
    study = diffclear.load(CONFIGS / "four_bar.toml")
    for seed, pair in enumerate([(0.4e-3, 0.2e-3), (0.15e-3, 0.3e-3)]):
        truth = dict(zip(study.parameters, pair, strict=True))
        report(mid_run(study, truth, seed), truth, seed)


def length():
    """The first fit only compiles. Memory is the peak of the process so far."""
    study, truth = (
        diffclear.load(CONFIGS / "slider_crank.toml"),
        {CLEARANCE: 5e-4, RESTITUTION: 0.9},
    )
    for samples in (3000, 3000, 30000):
        print(samples, "samples", end="   ")
        report(mid_run(study, truth, 0, np.arange(samples) * 1e-5), truth, 0)


if __name__ == "__main__":
    {"seeds": seeds, "truths": truths, "four-bar": four_bar, "length": length}[sys.argv[1]]()
