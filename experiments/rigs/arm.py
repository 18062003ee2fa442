"""Any six-axis URDF as MuJoCo simulates it under PID control, with reducers that are not ideal.

Each motor has Stribeck friction that also grows with its load. A loose gear is a second hinge with
limits. The links' masses differ from the file's. Everything is referred to the joints.
"""

import mujoco
import numpy as np
import pandas as pd
from lxml import etree
from scipy.interpolate import CubicSpline

PERIOD, SUBSTEPS = 2e-3, 10
MOTOR_TICK = 2 * np.pi / 4096 / 100
LINK_TICK = 2 * np.pi / 2**18
BANDWIDTH = 80.0  # Of the controller, in rad/s.
STRIBECK_SPEED = 0.1
GYRO_NOISE, GYRO_BIAS = 1e-3, np.array([2e-3, -1e-3, 1.5e-3])


def bare_spec(urdf):
    """The file as MuJoCo reads it, without its shapes."""
    root = etree.parse(urdf).getroot()
    for element in list(root.iter("visual", "collision", "gazebo", "transmission", "mujoco")):
        element.getparent().remove(element)
    spec = mujoco.MjSpec.from_string(etree.tostring(root, encoding="unicode"))
    spec.compiler.balanceinertia = True
    spec.compiler.fusestatic = False
    return spec


class Arm:
    """`plays` has the backlash (rad) of each loose gear, by its joint's index."""

    def __init__(self, urdf, plays, seed=0, settling=2e-3):
        self.rng = rng = np.random.default_rng(seed)
        spec = bare_spec(urdf)
        spec.option.timestep = PERIOD / SUBSTEPS
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self.joints = [joint.name for joint in spec.joints]
        ratings = np.array([joint.actfrcrange[1] for joint in spec.joints])
        count = len(ratings)
        self.dry = ratings * rng.uniform(0.03, 0.06, count)
        self.static = self.dry * rng.uniform(1.2, 1.5, count)
        self.viscous = ratings * rng.uniform(0.02, 0.04, count)
        self.load_share = rng.uniform(0.04, 0.1, count)
        self.rotors = ratings * rng.uniform(0.005, 0.012, count)
        self.torque_noise = 1e-3 * ratings
        for body in spec.bodies[1:]:
            body.mass *= rng.uniform(0.93, 1.07)
        for index, joint in enumerate(list(spec.joints)):
            joint.armature, joint.damping[0] = self.rotors[index], self.viscous[index]
            joint.frictionloss, joint.solref_friction = self.static[index], [1e-3, 1]
            joint.solimp_friction[:2] = 0.999
            joint.limited = joint.actfrclimited = False
            if index in plays:
                play = joint.parent.add_joint(name=f"{joint.name}_play", axis=joint.axis)
                play.limited, play.range = True, np.array([-0.5, 0.5]) * plays[index]
                play.solref_limit = [settling, 1]
        spec.joint(self.joints[-1]).parent.add_site(name="gyro")
        kinds = {"type": mujoco.mjtSensor.mjSENS_GYRO, "objtype": mujoco.mjtObj.mjOBJ_SITE}
        spec.add_sensor(objname="gyro", **kinds)
        self.model = spec.compile()
        self.motors = [self.model.joint(name).dofadr[0] for name in self.joints]
        self.plays = {i: self.model.joint(f"{self.joints[i]}_play").dofadr[0] for i in plays}

    def record(self, times, positions):
        """Follow the `positions`, which have a column for each joint, and return the log."""
        model, motors, data = self.model, self.motors, mujoco.MjData(self.model)
        reference = CubicSpline(times, positions)
        ticks = np.arange(round(times[-1] / PERIOD) + 1) * PERIOD
        data.qpos[motors] = positions[0]
        mujoco.mj_forward(model, data)
        integral, loads, rows = data.qfrc_bias[motors], np.zeros(model.nv), []
        kp = 0.5 * BANDWIDTH**2 * (self.rotors + 1 / model.dof_invweight0[motors]) / 2
        last = positions[0]
        for time in np.r_[np.zeros(500), ticks]:  # It settles before the log begins.
            angles = np.round(data.qpos[motors] / MOTOR_TICK) * MOTOR_TICK
            error = reference(time) - angles
            lag = reference(time, 1) - (angles - last) / PERIOD
            torques = kp * (error + 2 * lag / BANDWIDTH) + integral
            integral, last = integral + PERIOD * kp * BANDWIDTH / 8 * error, angles
            data.qfrc_applied[motors] = torques
            mujoco.mj_forward(model, data)
            links = data.qpos[motors]
            for index, place in self.plays.items():
                links[index] += data.qpos[place]
            rows.append([*angles, *torques, *links, *data.sensordata])
            mujoco.mj_rne(model, data, 1, loads)
            fall = np.exp(-((data.qvel[motors] / STRIBECK_SPEED) ** 2))
            level = self.dry + (self.static - self.dry) * fall
            model.dof_frictionloss[motors] = level + self.load_share * np.abs(loads[motors])
            mujoco.mj_step(model, data, SUBSTEPS)
        angles, torques, links, gyro = np.split(
            np.array(rows[500:]), np.arange(1, 4) * len(motors), 1
        )
        torques = torques + self.torque_noise * self.rng.standard_normal(torques.shape)
        links = np.round(links / LINK_TICK) * LINK_TICK
        gyro = gyro + GYRO_BIAS + GYRO_NOISE * self.rng.standard_normal(gyro.shape)
        columns = {"time [s]": ticks}
        for index, name in enumerate(self.joints):
            columns[f"{name}_position [rad]"] = angles[:, index]
            columns[f"{name}_torque [N m]"] = torques[:, index]
            columns[f"{name}_link [rad]"] = links[:, index]
        return pd.DataFrame(
            columns | {f"gyro_{a} [rad/s]": gyro[:, i] for i, a in enumerate("xyz")}
        )
