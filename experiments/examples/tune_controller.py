"""Design by gradient: a controller's gains are tuned to soften the impacts in a loose gear.

A motor turns a load through 1 degree of backlash. From stiff gains, the peak force between the
teeth is cut as far as it can be while the load still follows its reference within 2 degrees RMS.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import diffclear as dc


class PID(dc.AbstractForce):
    """A motor under PID control of its own angle."""

    joint: str
    reference: dc.Table
    kp: float
    ki: float
    kd: float

    def error(self, now):
        return self.reference(now.time) - now[f"joints.{self.joint}.angle"]

    def states(self):
        return {"integral": 0.0}

    def rates(self, now, states):
        return {"integral": self.error(now)}

    def exert(self, now, states):
        speed = now[f"joints.{self.joint}.angular_velocity"]
        torque = self.kp * self.error(now) + self.ki * states["integral"] - self.kd * speed
        yield dc.JointTorque(joint=self.joint, value=torque)


REFERENCE = dc.Table(times=(0.0, 0.2, 1.0), values=(0.0, 0.5, 0.5))
TEETH = dc.Stop(
    backlash=np.radians(1), radius=0.02, contact=dc.Hertz(stiffness=2e7, restitution=0.5)
)
DRIVE = dc.Mechanism(
    bodies={"rotor": dc.Body(mass=0.5, inertia=0.004), "load": dc.Body(mass=2.0, inertia=0.01)},
    joints={
        "motor": dc.Revolute(child="rotor"),
        "gear": dc.Revolute(parent="rotor", child="load", damping=0.01, stops={"angle": TEETH}),
    },
    forces={"pid": PID("motor", REFERENCE, kp=80.0, ki=20.0, kd=0.15)},
)
ALLOWED = np.radians(2)
GAINS = [f"forces.pid.{gain}" for gain in ("kp", "ki", "kd")]
FORCE, ANGLE = "joints.gear.stops.angle.normal_force", "bodies.load.angle"


def performance(log_gains, samples=6001, tolerance=1e-7):
    """The peak force (N) between the teeth, and the load's RMS tracking error (rad)."""
    drive = DRIVE.with_values(dict(zip(GAINS, jnp.exp(log_gains), strict=True)))
    times = np.linspace(0, 0.6, samples)
    run = dc.simulate(drive, times, dc.Solver(tolerance=tolerance), outputs=[FORCE, ANGLE])
    error = run[ANGLE] - jax.vmap(REFERENCE)(times)
    return jnp.max(run[FORCE]), jnp.sqrt(jnp.mean(error**2))


def cost(log_gains):
    peak, error = performance(log_gains)
    return jnp.log(peak) + 5 * jax.nn.relu(error / ALLOWED - 1)


def tune(steps=60):
    """The logarithms of the gains at the start, and of the best that were found."""
    start, rng = np.log([DRIVE.values()[key] for key in GAINS]), np.random.default_rng(0)
    descend = jax.jit(jax.value_and_grad(cost))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.15, steps), b1=0.7)
    point, state, tried = start, optimizer.init(start), []
    for spread in np.linspace(0.3, 0.02, steps):
        # Each rattle is a ripple in the cost. The median gradient of nearby designs sees past them.
        nearby = point + spread * rng.standard_normal((7, 3))
        values, gradients = zip(*map(descend, nearby), strict=True)
        tried += zip(np.array(values), nearby, strict=True)
        update, state = optimizer.update(np.median(gradients, axis=0), state)
        point = np.asarray(point + update)
    return start, min(tried, key=lambda pair: pair[0])[1]


if __name__ == "__main__":
    for name, point in zip(("before", "after"), tune(), strict=True):
        peak, error = performance(point, 60_001, 1e-10)  # Checked by a finer and tighter solve.
        gains = ", ".join(f"{gain:.3g}" for gain in np.exp(point))
        print(f"{name}: gains {gains}; peak {peak:.0f} N; error {np.degrees(error):.3f} deg")
