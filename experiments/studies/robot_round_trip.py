"""Takes an arm that MuJoCo simulates through `init`, `design`, `fit` and `export`.

    python -m experiments.studies.robot_round_trip ur5 --gears gyro --out ur5-trip [--sines]

The arm is any six-axis URDF, or a name from example-robot-data. Two of its gears are loose. With
`--sines`, sines of the same length and limits are recorded and fitted in place of the design.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import subprocess
import sys
import time
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
from scipy.signal import savgol_filter

import diffclear as dc
from experiments.rigs.arm import PERIOD, Arm, bare_spec

PUBLISHED = {"ur5": "ur5_robot.urdf", "ur10": "ur10_robot.urdf", "kinova": "kinova.urdf"}
DURATION = 10.0


def command(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "diffclear", *map(str, arguments)], check=True)
    return time.perf_counter() - began


def sines(study, joints, rng, share=0.8):
    """Two sines for each joint about its start, eased in and out, as large as the limits allow."""
    times = np.linspace(0, DURATION, 2001)
    hertz = rng.uniform([[0.15], [0.5]], [[0.3], [0.9]], (2, len(joints)))
    phases = 2 * np.pi * (hertz * times[:, None, None] + rng.uniform(size=hertz.shape))
    ease = np.clip(np.minimum(times, DURATION - times), 0, 1)[:, None]
    waves = (np.sin(phases) / hertz).sum(axis=1) * ease**3 * (10 - 15 * ease + 6 * ease**2)
    speeds = np.gradient(waves, times, axis=0)
    accelerations = np.gradient(speeds, times, axis=0)
    for index, name in enumerate(joints):
        limits = study.limits[name]
        start = float(study.mechanism.joints[name].initial.angle)
        room = np.pi if limits.lower is None else min(start - limits.lower, limits.upper - start)
        sizes = (np.abs(each[:, index]).max() for each in (waves, speeds, accelerations))
        most = room, limits.speed, 4 * limits.speed
        waves[:, index] *= share * min(a / b for a, b in zip(most, sizes, strict=True))
        waves[:, index] += start
    return times, waves


def torque_errors(model, log, joints, extra=None):
    """The RMS error of MuJoCo's inverse dynamics along a log: in all, and while a joint slides.

    A joint that sticks holds whatever torque is applied, which no inverse dynamics can tell.
    """
    data = mujoco.MjData(model)
    places = [model.joint(name).dofadr[0] for name in joints]
    angles = log[[f"{name}_position [rad]" for name in joints]].to_numpy()
    motion = [savgol_filter(angles, 31, 4, order, PERIOD, axis=0) for order in range(3)]
    torques = savgol_filter(log[[f"{name}_torque [N m]" for name in joints]], 31, 4, axis=0)
    errors = []
    for *state, torque in list(zip(*motion, torques, strict=True))[::5]:
        data.qpos[places], data.qvel[places], data.qacc[places] = state
        mujoco.mj_inverse(model, data)
        needed = data.qfrc_inverse[places]
        if extra is not None:
            needed = needed + extra.extra_friction(state[1], extra.link_efforts(*state))
        errors.append(needed - torque)
    squares = np.square(errors)
    return np.sqrt([squares.mean(), squares[np.abs(motion[1][::5]) > 0.05].mean()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arm")
    parser.add_argument("--gears", default="gyro", choices=["gyro", "encoders"])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sines", action="store_true")
    parser.add_argument("--set", action="append", default=[], help="as for diffclear init")
    options = parser.parse_args()
    urdf, folder, rng = Path(options.arm), options.out, np.random.default_rng(options.seed)
    if options.arm in PUBLISHED:
        files = importlib.metadata.files("example-robot-data")
        urdf = next(file.locate() for file in files if file.name == PUBLISHED[options.arm])

    settings = [word for setting in options.set for word in ("--set", setting)]
    command("init", urdf, folder, "--gears", options.gears, *settings)
    config = folder / f"{urdf.stem}.toml"
    study = dc.load(config)
    loose = rng.choice(6, 2, replace=False).tolist()
    plays = dict(zip(loose, np.radians(rng.uniform(0.05, 0.2, 2)), strict=True))
    arm = Arm(str(urdf), plays, options.seed)
    if options.sines:
        times, positions = sines(study, arm.joints, np.random.default_rng([options.seed, 1]))
    else:
        motion = folder / "motion.csv"
        if not motion.exists():
            print(f"design: {command('design', config, '--out', motion):.0f} s")
        table = pd.read_csv(motion)
        times = table["time (s)"].to_numpy()
        positions = table[[f"{name}_reference (rad)" for name in arm.joints]].to_numpy()
    arm.record(times, positions).to_csv(folder / "log.csv", index=False)

    seconds = command("fit", config, "--data", folder / "log.csv", "--out", folder / "fit")
    command("export", folder / "fit" / "fitted.toml", "--out", folder / "robot.xml")
    estimates = json.loads((folder / "fit" / "result.json").read_text())["parameters"]
    print(f"\nThe fit took {seconds:.0f} s. Backlash in degrees:")
    for index, name in enumerate(arm.joints):
        found = estimates[f"joints.{name}_gear.backlash"]
        low, high = np.degrees(found["interval"] or (np.nan, np.nan))
        print(
            f"  {name:24} true {np.degrees(plays.get(index, 0)):.4f}, found "
            f"{np.degrees(found['value']):.4f} ({low:.4f} to {high:.4f}), usable {found['usable']}"
        )

    held_out = arm.record(*sines(study, arm.joints, np.random.default_rng([options.seed, 2]), 0.6))
    spec = importlib.util.spec_from_file_location("dynamics", folder / "robot_dynamics.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    exported = mujoco.MjModel.from_xml_path(str(folder / "robot.xml"))
    print("RMS torque error on a held-out motion in N m, in all and while a joint slides:")
    for title, model, extra in (
        ("the original file", bare_spec(str(urdf)).compile(), None),
        ("the export", exported, None),
        ("with its module", exported, module),
    ):
        errors = torque_errors(model, held_out, arm.joints, extra)
        print(f"  {title:18} {errors[0]:.3f}  {errors[1]:.3f}")


if __name__ == "__main__":
    main()
