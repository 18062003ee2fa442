"""Fit the examples with beams, oil and wear to records that other programs made.

python -m experiments.studies.service_fits [SEED ...]

It prints the figures under "Joints in service" in docs/validation.md.
"""

import sys
import time
from pathlib import Path

import numpy as np

import diffclear
from experiments.rigs.service_records import sunk

CONFIGS = Path(__file__).parents[2] / "configs"


def wearing_in():
    """A probe on the shaft of `worn_pin.toml`, which the closed form wears in within 20 turns."""
    times, key = np.linspace(0, 2, 201), "joints.bush.wear.coefficient"
    depths = [51e-6 + sunk(slip, 2e-11) for slip in 20 * np.pi * (0.01 - 50e-6) * times]
    signal = np.random.default_rng(0).normal(-np.array(depths), 1e-6)
    probe = {"sensors.probe": {"measures": "joints.bush.eccentricity.y"}}
    mechanism = diffclear.load(CONFIGS / "worn_pin.toml", overrides=probe).mechanism
    recording = diffclear.Recording(times, {"probe": signal})
    return diffclear.Study(mechanism, recording, {key: (1e-12, 1e-10)})


def example(name, data=None, **beam):
    overrides = {f"bodies.arm2.beam.{key}": value for key, value in beam.items()}
    return diffclear.load(CONFIGS / f"{name}.toml", data, overrides=overrides)


STUDIES = {
    "rigid arm": example("manipulator", CONFIGS / "data" / "manipulator-rough.csv"),
    "flexible arm, one cell": example("flexible_arm"),
    "flexible arm, six cells": example("flexible_arm", cells=6),
    "boom": example("boom"),
    "oiled bearing": example("oiled_bearing"),
    "wearing in": wearing_in(),
}

for seed in map(int, sys.argv[1:] or [0]):
    for label, study in STUDIES.items():
        began, result = time.perf_counter(), diffclear.fit(study, seed=seed, progress=False)
        print(f"{label}, seed {seed}: {result.status}, {time.perf_counter() - began:.0f} s")
        for key, found in result.parameters.items():
            ends = " to ".join(f"{end:.4g}" for end in found.interval or ())
            print(f"  {key} {found.value:.4g} ({ends}){'' if found.usable else ', not usable'}")
        for name, sensor in result.sensors.items():
            print(
                f"  {name}: rms {sensor.rms:.3g}, {sensor.rms / sensor.noise:.3g} times the noise"
            )
        print(
            *(f"  {finding}\n" for finding in result.findings if "mode" in finding),
            end="",
            flush=True,
        )
