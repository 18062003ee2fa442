"""The arm of configs/data/arm.urdf under sampled PID control, simulated in MuJoCo.

Its gears are rigid, but for one with backlash. MuJoCo has no gear, so that one is a second hinge
with limits, beside the hinge that carries the rotor.
`python -m experiments.rigs.mujoco_arm FILE.csv` writes the log that configs/robot.toml fits.
"""

import sys
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

URDF = Path(__file__).parents[2] / "configs" / "data" / "arm.urdf"
JOINTS = ["waist", "shoulder", "elbow", "roll", "pitch", "twist"]
RATIOS = np.array([100, 120, 100, 60, 60, 40])
# All of these are as felt at the joints.
ROTORS = np.array([1.2, 1.7, 0.6, 0.08, 0.08, 0.03])
FRICTION = np.array([9.0, 12.0, 6.0, 1.8, 1.6, 0.9])
DAMPING = np.array([10.0, 12.0, 5.0, 1.0, 0.9, 0.4])
KP = np.array([6000.0, 12000.0, 4000.0, 300.0, 300.0, 100.0])
KI, KD = 8 * KP, KP / 30
PERIOD, SUBSTEPS, COUNTS = 2e-3, 20, 2**17
TORQUE_NOISE, GYRO_NOISE, GYRO_BIAS = 0.002, 1e-3, np.array([2e-3, -1e-3, 1.5e-3])


def build(loose, backlash, settling):
    """`settling` (s) is the time constant of the flanks' contact, which sets their stiffness."""
    spec = mujoco.MjSpec.from_file(str(URDF))
    spec.option.timestep, spec.option.integrator = (
        PERIOD / SUBSTEPS,
        mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
    )
    for name, rotor, friction, damping in zip(JOINTS, ROTORS, FRICTION, DAMPING, strict=True):
        joint = spec.joint(name)
        joint.armature, joint.frictionloss, joint.damping[0] = rotor, friction, damping
        joint.solref_friction, joint.limited = [1e-3, 1], False
        if name == loose:
            play = joint.parent.add_joint(name="play", axis=joint.axis, limited=True)
            play.range, play.solref_limit = [-backlash / 2, backlash / 2], [settling, 1]
    spec.body("tool").add_site(name="gyro")
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_GYRO, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="gyro"
    )
    return spec.compile()


def reference(times, rng):
    """Two sines for each joint, eased in from rest. They swing each gear's load both ways."""
    hertz = rng.uniform([[0.3], [0.9]], [[0.5], [1.3]], (2, 6))
    sizes = np.array([[0.7, 0.5, 0.7, 1.0, 0.9, 1.2], [0.15, 0.1, 0.15, 0.3, 0.3, 0.4]])
    waves = sizes * np.sin(2 * np.pi * (hertz * times[:, None, None] + rng.uniform(size=(2, 6))))
    ease = np.clip(times, 0, 1)[:, None]
    return waves.sum(axis=1) * ease**3 * (10 - 15 * ease + 6 * ease**2)


def record(
    loose="elbow",
    backlash=np.pi / 1800,
    seed=0,
    duration=6.0,
    settling=2e-3,
    gyro_gain=1.0,
    gyro_delay=0.0,
):
    """The log: each joint's reference, its motor's angle and torque, and the tool's gyro."""
    model, rng = build(loose, backlash, settling), np.random.default_rng(seed)
    data, places = mujoco.MjData(model), [model.joint(name).dofadr[0] for name in JOINTS]
    times = np.arange(round(duration / PERIOD) + 1) * PERIOD
    wanted, tick = reference(times, rng), 2 * np.pi / COUNTS / RATIOS
    mujoco.mj_forward(model, data)
    integral, last, rows = data.qfrc_bias[places], np.zeros(6), []
    for target in np.vstack([np.zeros((250, 6)), wanted]):  # It settles before the log begins.
        angles = np.round(data.qpos[places] / tick) * tick
        torques = KP * (target - angles) + integral - KD * (angles - last) / PERIOD
        integral, last = integral + PERIOD * KI * (target - angles), angles
        data.qfrc_applied[places] = torques
        mujoco.mj_forward(model, data)
        rows.append([*target * RATIOS, *angles * RATIOS, *torques / RATIOS, *data.sensordata])
        mujoco.mj_step(model, data, SUBSTEPS)
    rows = np.array(rows[250:])
    rows[:, 12:18] += TORQUE_NOISE * rng.standard_normal((len(rows), 6))
    rows[:, 18:] = gyro_gain * CubicSpline(times, rows[:, 18:])(times - gyro_delay)
    rows[:, 18:] += GYRO_BIAS + GYRO_NOISE * rng.standard_normal((len(rows), 3))
    kinds = ("reference [rad]", "angle [rad]", "torque [N m]")
    columns = [f"{name}_{kind}" for kind in kinds for name in JOINTS]
    log = pd.DataFrame(rows, columns=[*columns, *(f"gyro_{axis} [rad/s]" for axis in "xyz")])
    return pd.concat([pd.Series(times, name="time [s]"), log], axis=1)


if __name__ == "__main__":
    record().round(5).to_csv(sys.argv[1], index=False)
