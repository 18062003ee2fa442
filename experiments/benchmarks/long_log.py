"""The fit of a six-axis arm to ten minutes of its log at 500 Hz, which diffclear simulated.

The config gives no bandwidth.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import diffclear

from .common import CONFIGS, command, cores, versions

RATIOS = {"waist": 100, "shoulder": 120, "elbow": 100, "roll": 60, "pitch": 60, "twist": 40}
TIMES = np.arange(600 * 500) / 500


def write_log(config):
    """Write the config's log, in which each parameter is a third of its bound, and return those."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"time [s]": TIMES})
    for joint, ratio in RATIOS.items():
        frequencies = rng.uniform(0.8, 1.2, 3) * [0.1, 0.3, 0.7]
        waves = np.sin(2 * np.pi * np.outer(TIMES, frequencies) + rng.uniform(0, 6, 3))
        log[f"{joint}_angle [rad]"] = ratio * waves @ [0.4, 0.2, 0.1]
        log[f"{joint}_torque [N m]"] = rng.normal(size=len(TIMES))
    path = config.parent / "data" / "arm-log.csv"
    log.to_csv(path, index=False, float_format="%.7f")

    study = diffclear.load(config)
    truth = {key: parameter.bounds[1] / 3 for key, parameter in study.parameters.items()}
    arm = study.mechanism.with_values(truth)
    for name, torque in diffclear.simulate(arm, TIMES, outputs=()).sensors.items():
        log[f"{name} [N m]"] = torque + 0.02 * np.std(torque) * rng.normal(size=len(TIMES))
    log.to_csv(path, index=False, float_format="%.5f")
    return truth


def main():
    with cores(2), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data").mkdir()
        shutil.copy(CONFIGS / "data" / "arm.urdf", folder / "data")
        config = Path(shutil.copy(CONFIGS / "robot.toml", folder))
        config.write_text(config.read_text().replace('bandwidth = "10 Hz"', ""))
        truth = write_log(config)
        for title, version in list(versions().items())[1:]:
            span, memory = command("fit", config, "--out", folder / title, **version)
            fitted = json.loads((folder / title / "result.json").read_text())["parameters"]
            errors = [abs(fitted[key]["value"] / truth[key] - 1) for key in truth]
            print(f"  {title}: {span:.0f} s, {memory:.2f} GB; errors up to {max(errors):.1%}")
