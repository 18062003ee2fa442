"""The mechanisms that are timed, and ways to time them on a noisy machine."""

import atexit
import contextlib
import dataclasses
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import diffclear

ROOT = Path(__file__).resolve().parents[2]
RELEASE = os.environ.get("BASELINE", "623bde9")
CONFIGS = ROOT / "configs"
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


@functools.cache
def release():
    """A checkout of the release that this source is compared with."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    subprocess.run(["git", "archive", "-o", folder / "source.tar", RELEASE], cwd=ROOT, check=True)
    subprocess.run(["tar", "-xf", "source.tar"], cwd=folder, check=True)
    shutil.rmtree(folder / "experiments")  # They would hide these scripts.
    return folder


def versions():
    """The arguments of `python` for the release, for this source, and for it on a later JAX."""
    found = {"release": {"source": release()}, "now": {}}
    if newest := os.environ.get("NEWEST"):
        found["newest JAX"] = {"executable": newest}
    return found


def python(*arguments, source=ROOT, executable=sys.executable, cache=0, may_fail=False):
    """The seconds, peak memory (GB) and output of a fresh Python with diffclear from `source`."""
    paths = os.pathsep.join(map(str, (source, ROOT)))
    environment = os.environ | {"PYTHONPATH": paths, "DIFFCLEAR_CACHE": str(cache)}
    environment["PYTHONSAFEPATH"] = "1"  # Or the present folder's diffclear would come first.
    line, start = [executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    # A fit that is in doubt exits with 1.
    allowed = (0, 1) if "fit" in arguments else (0,)
    if os.waitstatus_to_exitcode(status) not in allowed and not may_fail:
        raise RuntimeError(f"{line} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output


def command(*arguments, **version):
    """The seconds and the peak memory (GB) of a diffclear command."""
    return python("-m", "diffclear", *arguments, **version)[:2]
