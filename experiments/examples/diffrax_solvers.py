"""diffrax both ways: its solvers inside `simulate`, and a mechanism inside `diffeqsolve`.

    python experiments/examples/diffrax_solvers.py

Each route runs a bouncing ball and a pendulum on a loose pin. The table gives its largest
difference from the default solver, as a share of each output's range.
"""

import diffrax
import numpy as np

import diffclear as dc

BALL = dc.Mechanism(
    bodies={"ball": dc.Body(mass=0.1, inertia=1e-5)},
    joints={"drop": dc.Prismatic(child="ball", axis="y", initial={"position": 0.05})},
    contacts={
        "floor": dc.PointContact(
            body="ball", normal="y", contact=dc.Hertz(stiffness=1e8, restitution=0.7)
        )
    },
    gravity=(0.0, -9.81),
)
PENDULUM = dc.Mechanism(
    bodies={"arm": dc.Body(mass=1.0, inertia=0.01, center_of_mass=(0.3, 0.0))},
    joints={
        "pin": dc.Revolute(
            child="arm",
            clearance=1e-4,
            bearing_radius=5e-3,
            contact=dc.Hertz(stiffness=1e9, restitution=0.6),
            friction=dc.TanhFriction(dynamic=0.1),
        )
    },
    gravity=(0.0, -9.81),
)
CASES = {
    "bouncing ball": (BALL, 0.45, ["joints.drop.position", "joints.drop.velocity"]),
    "loose pendulum": (PENDULUM, 0.3, ["joints.pin.eccentricity", "joints.pin.angular_velocity"]),
}
SOLVERS = (diffrax.Bosh3(), diffrax.Dopri5(), diffrax.Kvaerno5())


def by_simulate(mechanism, times, keys, tolerance, method="auto"):
    run = dc.simulate(mechanism, times, dc.Solver(method=method, tolerance=tolerance), outputs=keys)
    assert run.status.ok, run.status.message
    return run.outputs, run.status.steps


def by_diffeqsolve(mechanism, times, keys, tolerance):
    ode = dc.Ode(mechanism)
    solution = diffrax.diffeqsolve(
        ode.term,
        diffrax.Tsit5(),
        t0=times[0],
        t1=times[-1],
        dt0=None,
        y0=ode.initial_state(times[0]),
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=ode.controller(tolerance),
        max_steps=1_000_000,
    )
    return ode.outputs(solution.ts, solution.ys, keys), solution.stats["num_steps"]


def differences(mechanism, duration, keys, solvers=SOLVERS, tolerance=1e-9):
    """For each route, its difference from the default solver and its number of steps."""
    problem = mechanism, np.linspace(0, duration, 301), keys, tolerance
    runs = {"default": by_simulate(*problem)}
    runs |= {type(solver).__name__: by_simulate(*problem, solver) for solver in solvers}
    runs["diffeqsolve"] = by_diffeqsolve(*problem)
    default = runs["default"][0]
    return {
        name: (max(np.abs(found[k] - default[k]).max() / np.ptp(default[k]) for k in keys), steps)
        for name, (found, steps) in runs.items()
    }


if __name__ == "__main__":
    for title, case in CASES.items():
        print(title)
        for name, (difference, steps) in differences(*case).items():
            print(f"  {name:12} differs by {difference:.1e} in {steps:,} steps")
