"""Finds the loose gear of arms that MuJoCo simulates, with several sets of sensors.

Each log has its own motion and noise. The first fit includes compiling, as does the first with each
other set of sensors. Name cases by their numbers to run only those.
"""

import dataclasses
import sys
import time
from pathlib import Path

import numpy as np

import diffclear as dc
from experiments.rigs.mujoco_arm import DAMPING, FRICTION, JOINTS, RATIOS, ROTORS, record

CONFIG = Path(__file__).parents[2] / "configs" / "robot_backlash.toml"


def one_axis(study):
    """A single rate, about an axis that is skew to the tool's."""
    gyro = dc.Gyro(body="tool", axis=(1, 1, 1), column="skew")
    uncertain = {
        key.replace("gyro_x", "gyro"): tolerance for key, tolerance in study.uncertain.items()
    }
    uncertain = {key: tolerance for key, tolerance in uncertain.items() if "gyro_" not in key}
    return study.mechanism.with_values({"sensors": {"gyro": gyro}}), uncertain


def torques_only(study):
    """The friction and the rotors are taken to be known within 10 %, from an earlier fit."""
    values = {"sensors": {f"{n}_torque": dc.DriveSensor(joint=f"{n}_gear") for n in JOINTS}}
    uncertain = {key: tolerance for key, tolerance in study.uncertain.items() if "mesh" in key}
    for field, levels in (
        ("friction_torque", FRICTION / RATIOS),
        ("damping", DAMPING / RATIOS**2),
        ("rotor_inertia", ROTORS / RATIOS**2),
    ):
        values |= {
            f"joints.{n}_gear.{field}": level for n, level in zip(JOINTS, levels, strict=True)
        }
        uncertain[f"joints.*.{field}"] = "10 %"
    return study.mechanism.with_values(values), uncertain


CASES = [
    *((joint, 0.1, None, {}) for joint in JOINTS),
    (None, 0.0, None, {}),
    ("shoulder", 0.03, None, {}),
    ("waist", 0.1, None, {"settling": 5e-3}),
    ("elbow", 0.1, None, {"gyro_gain": 1.01, "gyro_delay": 1e-3}),
    ("elbow", 0.1, one_axis, {}),
    ("elbow", 0.1, torques_only, {}),
    ("pitch", 0.1, torques_only, {}),
]


def main():
    for seed in map(int, sys.argv[1:] or range(len(CASES))):
        loose, degrees, sensors, faults = CASES[seed]
        log = record(loose, np.radians(degrees), seed + 1, **faults)
        log["skew [rad/s]"] = log.filter(like="gyro").sum(axis=1) / np.sqrt(3)
        began, study = time.perf_counter(), dc.load(CONFIG, log)
        if sensors:
            mechanism, uncertain = sensors(study)
            recording = dc.read_recording(log, mechanism, bandwidth=20.0)
            study = dataclasses.replace(
                study, mechanism=mechanism, recordings=recording, uncertain=uncertain
            )
        result = dc.fit(study, progress=False)
        first, second, *_ = sorted(result.parameters.items(), key=lambda item: -item[1].value)
        low, high = np.degrees(first[1].interval or (np.nan, np.nan))
        setting = f"{sensors.__name__ if sensors else 'gyro'} {faults or ''}"
        print(
            f"{seed} {loose} {degrees} deg, {setting}: "
            f"{first[0].split('.')[1]} {np.degrees(first[1].value):.4f} ({low:.4f} to {high:.4f}), "
            f"next {np.degrees(second[1].value):.4f}, {result.status} "
            f"{sorted({warning.code for warning in result.warnings})}, "
            f"{time.perf_counter() - began:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
