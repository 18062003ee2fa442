"""A strain-wave gear with no play, which swings an arm. Its laws are not ours.

The hysteresis is that of Maxwell's slipping elements, and the spring has three straight slopes.
"""

import numpy as np
import pandas as pd

RATIO, INERTIA, WEIGHT = 100, 0.6, 15.0
KNEES, TORQUES = np.array([0, 4.4e-4, 1.2e-3, 1.0]), np.array([0, 7.0, 25.0, 2.9e4])
SLIPS, GRIPS = np.array([5e-5, 1.5e-4, 4e-4]), np.array([0.5, 0.5, 0.5])
ERROR = 1.5e-4

CONFIG = """
format = 1
gravity = [0, -10]
bodies.arm = { mass = 5, inertia = 0.15, center_of_mass = [0, -0.3] }
joints.axis = { type = "revolute", child = "arm" }
sensors.link = { type = "encoder", joint = "axis" }

[joints.gear]
type = "gear"
joint = "axis"
ratio = 100
motion = { signal = "measured", column = "motor" }
rating = "40 N m"
mesh_stiffness = "20 kN m/rad"
mesh_damping = "10 N m s/rad"
backlash = 0

[fit]
bandwidth = "25 Hz"
parameters = { "joints.gear.backlash" = [0, "10 arcmin"] }
"""


def record(play=0.0, duration=8.0, seed=0):
    step, every = 1e-4, 20
    times = np.arange(round(duration / step) + 1) * step
    ease = np.clip(times, 0, 1)
    waves = 0.6 * np.sin(1.1 * times) + 0.1 * np.sin(4.3 * times)
    motor = RATIO * waves * ease**3 * (10 - 15 * ease + 6 * ease**2)
    inputs = motor / RATIO + ERROR * np.sin(2 * motor + 0.7)
    angle, speed, last, bent, angles = inputs[0], 0.0, 0.0, np.zeros(3), []
    for position in inputs:
        twist = position - angle
        wound = np.sign(twist) * max(abs(twist) - play / 2, 0.0)
        bent = np.clip(bent + wound - last, -SLIPS, SLIPS)
        spring = np.sign(wound) * np.interp(abs(wound), KNEES, TORQUES)
        torque = spring + GRIPS @ (bent / SLIPS) + 15.0 * (wound - last) / step
        speed += step * (torque - WEIGHT * np.sin(angle)) / INERTIA
        angle, last = angle + step * speed, wound
        angles.append(angle - step * speed)
    noise = 5e-6 * np.random.default_rng(seed).standard_normal(len(times))
    columns = {"time [s]": times, "motor [rad]": motor, "link [rad]": angles + noise}
    return pd.DataFrame(columns)[::every]
