"""A sweep of 1,024 clearances of the manipulator, with the settings that hold 0.1 %."""

import multiprocessing
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import diffclear

from .common import CLEARANCE, CONFIGS, best_of, command, cores, manipulator
from .rival import MANIPULATOR, exudyn_run, fastest

SIZES = np.linspace(0.05e-3, 0.4e-3, 1024)
EVERY = 16
"""Exudyn runs only this share of the clearances."""


def _rival(settings, size):
    return exudyn_run(MANIPULATOR, MANIPULATOR.theirs(size), settings)


def main():
    (settings, solver), times = fastest(MANIPULATOR, 1e-3), MANIPULATOR.times
    sweep = partial(
        diffclear.sweep, manipulator(), {CLEARANCE: SIZES}, times, solver, progress=False
    )
    swept = sweep()["arm2_rate"].values
    looped = [diffclear.simulate(manipulator(s), times, solver).sensors["arm2_rate"] for s in SIZES]
    print(f"  against a plain loop: {np.abs(swept - looped).max() / np.abs(swept).max():.1e}")

    def on_one_core():
        with cores(1):
            sweep()

    with cores(2), multiprocessing.get_context("spawn").Pool(2) as pool:
        rival = partial(pool.map, partial(_rival, settings), SIZES[EVERY // 2 :: EVERY], 1)
        theirs, two, one = best_of(3, rival, sweep, on_one_core)
    print(f"  two cores: Exudyn {len(SIZES) / EVERY / theirs:.1f} runs/s, ", end="")
    print(f"ours {len(SIZES) / two:.0f} runs/s, ratio {theirs * EVERY / two:.1f}")
    print(f"  two cores against one: {one / two:.2f}")

    with tempfile.TemporaryDirectory() as folder:
        changes = [
            "--set=sweep.trajectories=false",
            f"--set=sweep.parameters.{CLEARANCE}={{from=5e-5, to=4e-4, count=2000}}",
            "--set=sweep.parameters.joints.elbow.contact.restitution=[0.5, 0.6, 0.7, 0.8, 0.9]",
        ]
        out = Path(folder, "many.nc")
        spent, memory = command(
            "sweep", CONFIGS / "manipulator.toml", "--out", out, *changes, cache=0
        )
    print(f"  10,000 runs of summaries from the command line: {spent:.0f} s, {memory:.2f} GB")
