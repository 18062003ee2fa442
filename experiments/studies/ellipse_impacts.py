"""Restitution and friction from 1,718 measured impacts of an ellipse; see docs/measured.md.

    python -m experiments.studies.ellipse_impacts data_ellipse.mat

The file has only the states before and after each impact, so this is a fit of one's own: every
impact is simulated, and least squares takes its Jacobian from JAX.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import least_squares

import diffclear

MASS, GYRATION, SEMI_AXES = 0.0364, 0.0192, np.array([0.035, 0.025])
KEYS = ("contacts.floor.contact.restitution", "contacts.floor.friction.dynamic")

table = diffclear.read_table(sys.argv[1])
before, after = (
    table[[f"data.{name}.{column}" for column in (3, 4, 5, 6)]].to_numpy(copy=True)
    for name in ("states_i", "states_f")
)
for states in (before, after):
    states[:, 1] *= -1  # The file's x runs the other way from what its angles and spins imply.

ellipse = diffclear.Mechanism(
    bodies={"ellipse": diffclear.Body(mass=MASS, inertia=MASS * GYRATION**2)},
    joints={"flight": diffclear.Planar(child="ellipse")},
    contacts={
        "floor": diffclear.EllipseContact(
            body="ellipse",
            semi_axes=tuple(SEMI_AXES),
            normal="y",
            contact=diffclear.Hertz(stiffness=1e9, restitution=0.5, damping="exact"),
            friction=diffclear.TanhFriction(dynamic=0.3, slip_speed=0.02),
        )
    },
)


def rebound(values, state):
    """The velocities 1 ms after a touch, when even the slowest impact is over."""
    angle, across, up, spin = state
    height = jnp.hypot(SEMI_AXES[0] * jnp.sin(angle), SEMI_AXES[1] * jnp.cos(angle)) + 1e-5
    start = {"position.y": height, "velocity.x": across, "velocity.y": up}
    start |= {"angle": angle, "angular_velocity": spin}
    start = {f"joints.flight.initial.{key}": value for key, value in start.items()}
    run = diffclear.simulate(
        ellipse.with_values(start | dict(zip(KEYS, values, strict=True))), [1e-3]
    )
    return jnp.append(run["joints.flight.velocity"][0], run["joints.flight.angular_velocity"][0])


def residuals(values):
    """In m/s: the spin's is multiplied by the radius of gyration."""
    rebounds = jax.lax.map(lambda state: rebound(values, state), before)
    return ((rebounds - after[:, 1:]) * np.array([[1, 1, GYRATION]])).ravel()


found = least_squares(
    jax.jit(residuals), [0.3, 0.5], jax.jit(jax.jacfwd(residuals)), ([0.05, 0.01], [1, 1])
)
# A sandwich estimate, since an impact's three errors go together and some are outliers.
errors, slopes = found.fun.reshape(-1, 3), found.jac.reshape(-1, 3, 2)
scores, inverse = np.einsum("ns,nsp->np", errors, slopes), np.linalg.inv(found.jac.T @ found.jac)
margins = 1.96 * np.sqrt(np.diag(inverse @ scores.T @ scores @ inverse))
for key, value, margin in zip(KEYS, found.x, margins, strict=True):
    print(f"{key} = {value:.3f} +- {margin:.3f}")
print("RMS error (m/s, m/s, rad/s):", np.sqrt(np.mean(errors**2, axis=0)) / [1, 1, GYRATION])
