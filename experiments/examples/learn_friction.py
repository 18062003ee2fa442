"""A network learns a Stribeck curve from simulated records, while the mass is fitted too.

python experiments/examples/learn_friction.py [FOLDER]

With a folder, it writes the report and the learned law there.
"""

import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import diffclear as dc

MASS, LAW = 2.0, "joints.axis.friction_force"
STRIBECK = dc.StribeckFriction(
    static=6.0, dynamic=4.0, stribeck_speed=0.08, viscous=3.0, slip_speed=0.008
)


class NeuralFriction(eqx.Module):
    """Odd, smooth and dissipative whatever its weights. The network sees numbers of about one."""

    mlp: eqx.nn.MLP

    def __call__(self, speed):
        level = jax.nn.softplus(self.mlp(jnp.log(jnp.hypot(speed, 0.005) / 0.05)))
        return 5.0 * level * jnp.tanh(speed / 0.005)


def slide(mass, friction):
    return dc.Mechanism(
        bodies={"carriage": dc.Body(mass=mass, inertia=1.0)},
        joints={"axis": dc.Prismatic(child="carriage", friction_force=friction)},
        forces={"motor": dc.JointForce(joint="axis", value=dc.Measured(column="force"))},
        sensors={"speed": dc.Sensor(measures="joints.axis.velocity", noise=5e-4)},
    )


def record(amplitude, frequency, duration, seed):
    times = np.linspace(0, duration, round(200 * duration) + 1)
    inputs = {"force": amplitude * np.sin(2 * np.pi * frequency * times)}
    rig = dc.Study(slide(MASS, STRIBECK), dc.Recording(times, {"speed": times}, inputs=inputs))
    run = dc.simulate(rig.mechanism, times, dc.Solver(tolerance=1e-9), noise_seed=seed)
    return dc.Recording(times, run.sensors, inputs=inputs, name=f"{amplitude:g} N")


def learn(recordings, width=16):
    """The fit, and the learned force's worst relative error over the speeds that were seen."""
    mlp = eqx.nn.MLP("scalar", "scalar", width, 2, jnp.tanh, key=jax.random.key(0))
    parameters = {"bodies.carriage.mass": (0.5, 5.0), LAW: None}
    result = dc.fit(dc.Study(slide(3.0, NeuralFriction(mlp)), recordings, parameters))
    curve = result.laws[LAW]
    moving = curve.inputs != 0
    return result, np.abs(curve.outputs[moving] / STRIBECK(curve.inputs[moving]) - 1).max()


if __name__ == "__main__":
    # One record creeps, one sticks and slips, and one slides. A law is learned where it is seen.
    drives = [(3.0, 0.25), (7.0, 0.5), (12.0, 1.0)]
    result, error = learn([record(*drive, 4.0, seed) for seed, drive in enumerate(drives)])
    mass, speeds = result.parameters["bodies.carriage.mass"], result.laws[LAW].inputs
    print(f"{result.status}: mass {mass.value:.4f} kg, in {np.round(mass.interval, 4)}")
    print(f"friction within {error:.1%}, at speeds of up to {np.abs(speeds).max():.2f} m/s")
    for folder in map(Path, sys.argv[1:]):
        dc.write_report(result, folder / "report.html", title="A learned Stribeck curve")
        dc.save_law(folder / "friction.npz", result.mechanism.joints["axis"].friction_force)
