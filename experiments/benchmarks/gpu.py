"""Sweeps of the manipulator's peaks and contacts on the GPU, against all the cores."""

import os
from functools import partial

import jax
import numpy as np

import diffclear

from .common import CLEARANCE, manipulator, seconds


def main():
    print(f"  {jax.devices('gpu')[0].device_kind}, {len(os.sched_getaffinity(0))} CPU cores")
    for count in (1, 1024, 16384):
        sizes = {CLEARANCE: np.linspace(0.2e-3, 0.4e-3, count)}
        sweep = partial(diffclear.sweep, manipulator(), sizes, [2.0], trajectories=False)
        tables, spans = [], []
        for device in ("gpu", "cpu"):
            run = partial(sweep, device=device, progress=False)
            spans.append(seconds(lambda run=run, tables=tables: tables.append(run())))
            spans.append(seconds(run))
        gpu, cpu = (table["joints.elbow.normal_force.peak"] for table in tables)
        print(
            f"  {count:6,} runs: GPU {spans[1]:.2f} s ({spans[0]:.1f} s at first), CPU "
            f"{spans[3]:.3g} s, ratio {spans[3] / spans[1]:.3g}; peaks differ by a median of "
            f"{float(abs(gpu / cpu - 1).median()):.0e}, {int((~tables[0].ok).sum())} failed",
            flush=True,
        )
