"""The mechanisms that are timed, and ways to time them on a noisy machine."""

import contextlib
import dataclasses
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

import diffclear

CONFIGS = Path(__file__).parents[2] / "configs"
CLEARANCE = "joints.elbow.clearance"
TRUTH = {
    CLEARANCE: 2e-4,
    "joints.elbow.contact.restitution": 0.9,
    "joints.elbow.friction.dynamic": 0.1,
}
STUDY = diffclear.load(CONFIGS / "manipulator.toml")


def manipulator(clearance=2e-4):
    return STUDY.mechanism.with_values(TRUTH | {CLEARANCE: clearance})


def slider_crank(clearance):
    """Without its accelerometer, whose filter the rival does not have to integrate."""
    mechanism = diffclear.load(CONFIGS / "slider_crank.toml", []).mechanism
    values = {"clearance": clearance, "contact.restitution": 0.9}
    values["contact.stiffness"] = 66101983978.96845
    mechanism = mechanism.with_values({f"joints.wrist_pin.{k}": v for k, v in values.items()})
    return dataclasses.replace(mechanism, sensors={})


def seconds(function):
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def best_of(rounds, *functions):
    """The least time of each, taken in turns so that all meet the same disturbances."""
    return np.min([[seconds(function) for function in functions] for _ in range(rounds)], axis=0)


@contextlib.contextmanager
def cores(count):
    """Holds every thread of this process, and any new process, to that many cores."""

    def pin(chosen):
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), chosen)

    before = os.sched_getaffinity(0)
    pin(sorted(before)[:count])
    try:
        yield
    finally:
        pin(before)


def command(*arguments, cache):
    """The seconds and the peak memory (GB) of a diffclear command."""
    environment = os.environ | {"DIFFCLEAR_CACHE": str(cache)}
    line, start = [sys.executable, "-m", "diffclear", *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(line, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{line} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
