"""A warm manipulator run beside Exudyn's, on one core each. Needs the `benchmark` extra.

Exudyn gets its fastest settings, from a grid, that keep the eccentricity within 1 % of the
clearance at all three clearances. diffclear runs at its defaults and reports every output.
"""

import itertools
import os
import time
from pathlib import Path

import jax
import numpy as np
from exudyn_manipulator import build, exudyn, solve
from scipy.interpolate import CubicHermiteSpline

import diffclear

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

CLEARANCES = (0.05e-3, 0.1e-3, 0.2e-3)
study = diffclear.load(Path(__file__).parents[1] / "configs" / "manipulator.toml")


def timed(function, repeats):
    """The last result and the least time."""
    spans = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = jax.block_until_ready(function())
        spans.append(time.perf_counter() - start)
    return result, min(spans)


def converged(clearance):
    settings = {"tolerance": 1e-13, "max_step": 5e-5, "gap_tolerance": 1e-12, "period": 1e-5}
    times, positions, velocities = solve(build(clearance, 0.9, 0.1), **settings)
    return CubicHermiteSpline(times, positions[:, 4:6], velocities[:, 4:6])


references = {clearance: converged(clearance) for clearance in CLEARANCES}


def error(clearance, times, eccentricity):
    return np.linalg.norm(eccentricity - references[clearance](times), axis=1).max() / clearance


def exudyn_run(clearance, settings, repeats=1):
    model = build(clearance, 0.9, 0.1)
    (times, positions, _), seconds = timed(lambda: solve(model, **settings), repeats)
    return seconds, error(clearance, times, positions[:, 4:6])


def diffclear_run(clearance):
    values = {"clearance": clearance, "contact.restitution": 0.9, "friction.dynamic": 0.1}
    mechanism = study.mechanism.with_values({f"joints.elbow.{k}": v for k, v in values.items()})
    run, seconds = timed(lambda: diffclear.simulate(mechanism, study.times), 20)
    return seconds, error(clearance, study.times, run["joints.elbow.eccentricity"])


reliable = []
for choice in itertools.product((1e-7, 1e-8, 1e-9), (1e-3, 2e-3, 5e-3), (1e-5, 1e-6, 1e-7, 1e-9)):
    settings = dict(zip(("tolerance", "max_step", "gap_tolerance"), choice, strict=True))
    try:
        seconds, errors = np.transpose([exudyn_run(size, settings) for size in CLEARANCES])
    except exudyn.SolverError:
        continue
    if errors.max() < 0.01:
        reliable.append((seconds.sum(), settings))
fastest = min(reliable, key=lambda pair: pair[0])[1]

print(f"Exudyn's fastest reliable settings: {fastest}")
print("clearance   Exudyn (error)      diffclear (error)    ratio")
for clearance in CLEARANCES:
    (theirs, their_error), (ours, our_error) = (
        exudyn_run(clearance, fastest, 5),
        diffclear_run(clearance),
    )
    print(
        f"{clearance * 1e3:4.2f} mm   {theirs * 1e3:5.0f} ms ({their_error:.0e})   "
        f"{ours * 1e3:5.1f} ms ({our_error:.0e})   {theirs / ours:6.1f}"
    )
