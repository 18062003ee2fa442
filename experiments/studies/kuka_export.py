"""Fits a measured KUKA LWR4+ on one log, exports it, and tries the export in MuJoCo on another.

    python -m experiments.studies.kuka_export FOLDER OUT

FOLDER has kuka_lwr4.urdf and measurements_{1,2}.npz. docs/measured.md says where to get them.
"""

import subprocess
import sys
from pathlib import Path

import mujoco
import numpy as np
from scipy.signal import savgol_filter

folder, out = map(Path, sys.argv[1:])
urdf = folder / "kuka_lwr4.urdf"
for arguments in (
    ("init", urdf, out, "--data", folder / "measurements_1.npz"),
    ("fit", out / "kuka_lwr4.toml", "--out", out / "fit"),
    ("export", out / "fit" / "fitted.toml", "--out", out / "fitted.xml"),
    ("export", urdf, "--out", out / "original.xml"),  # MuJoCo refuses the file itself.
):
    subprocess.run([sys.executable, "-m", "diffclear", *map(str, arguments)], check=True)

log = np.load(folder / "measurements_2.npz")
step = np.median(np.diff(log["times"]))
times = np.arange(log["times"][0], log["times"][-1], step)
angles, torques = (
    np.transpose([np.interp(times, log["times"], column) for column in log[key].T])
    for key in ("positions", "torques")
)
window = round(0.2 / step) | 1
motion = [savgol_filter(angles, window, 3, order, step, axis=0) for order in range(3)]
torques = savgol_filter(torques, window, 3, axis=0)
for name in ("original", "fitted"):
    model = mujoco.MjModel.from_xml_path(str(out / f"{name}.xml"))
    data = mujoco.MjData(model)
    errors = []
    for *state, torque in zip(*motion, torques, strict=True):
        data.qpos, data.qvel, data.qacc = state
        mujoco.mj_inverse(model, data)
        errors.append(data.qfrc_inverse - torque)
    rms = np.sqrt(np.mean(np.square(errors), axis=0))
    print(f"{name}: {np.sqrt(np.mean(rms**2)):.3f} N m RMS; by joint {rms.round(2)}")
    print(f"  less each sensor's mean error: {np.sqrt(np.mean(np.var(errors, axis=0))):.3f} N m")
