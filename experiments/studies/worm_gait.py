"""The worm's gait in both solvers, and how the smooth one converges as its laws stiffen."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import diffclear as dc

WORM = dc.load(Path(__file__).parents[2] / "configs" / "worm.toml").mechanism
TIMES = np.linspace(0, 2, 2001)
LAWS = [(1e7, 1e-2), (1e8, 1e-3), (1e10, 1e-4), (1e12, 1e-5), (1e14, 1e-6)]


def travels(mechanism, solver):
    """Each segment's, in mm."""
    run = dc.simulate(mechanism, TIMES, solver)
    assert run.status.ok, run.status.message
    positions = np.column_stack(list(run.sensors.values()))
    return 1e3 * (positions - positions[0])


def per_cycle(travel):
    return (travel[-1] - travel[1000]).mean()


rigid = travels(WORM, dc.Solver(method="moreau", step=1e-6, max_steps=3_000_000))
print(f"rigid: {per_cycle(rigid):.3f} mm a cycle")
errors = []
for stiffness, speed in LAWS:
    values = {
        "laws.stops.stiffness": stiffness,
        "laws.stops.minimum_speed": 10 * speed,
        "laws.ground_friction.slip_speed": speed,
    }
    smooth = per_cycle(travels(WORM.with_values(values), dc.Solver(method="rodas4")))
    errors.append(100 * abs(smooth / per_cycle(rigid) - 1))
    print(f"stiffness {stiffness:.0e}, slip speed {speed:.0e}: {smooth:.3f} mm, {errors[-1]:.2f} %")

figure, (gait, limit) = plt.subplots(
    1, 2, figsize=(10, 3.8), width_ratios=(2, 1), layout="constrained"
)
gait.plot(TIMES, rigid, label=list(WORM.bodies))
gait.plot(TIMES, travels(WORM, dc.Solver()), "k:", linewidth=1)
gait.set(xlabel="time (s)", ylabel="travel (mm)", title="rigid (solid) and smooth (dotted)")
gait.legend(fontsize=8)
limit.loglog([stiffness for stiffness, _ in LAWS], errors, "o-")
limit.set(xlabel="stiffness of the stops (N/m^1.5)", ylabel="error in travel a cycle (%)")
figure.savefig(Path(__file__).parents[2] / "docs" / "images" / "worm.png", dpi=90)
