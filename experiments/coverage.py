"""How often the 95 % intervals hold the truth, over 100 whole fits to fresh noise.

python experiments/coverage.py manipulator | windows [DRAWS]
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np

import diffclear as dc


def manipulator():
    study = dc.load(Path(__file__).parents[1] / "configs" / "manipulator.toml")
    return study, dict(zip(study.parameters, (2e-4, 0.9, 0.1), strict=True)), study.times


def windows():
    """A journal that rattles chaotically in a shaken bearing, seen mid-run by one vibrometer."""
    pin = dc.Revolute(
        parent="table",
        child="journal",
        clearance=8e-4,
        initial={"eccentricity": (0.0, 0.0)},
        bearing_radius=0.01,
        contact=dc.Hertz(stiffness=1e9, restitution=0.5),
    )
    shaker = dc.Prismatic(child="table", motion=dc.Sine(amplitude=1e-3, frequency=20))
    mechanism = dc.Mechanism(
        bodies={name: dc.Body(mass=1.0, inertia=1e-4) for name in ("table", "journal")},
        joints={"shaker": shaker, "pin": pin},
        sensors={"speed": dc.VelocitySensor(body="journal", direction=(1.0, 0.5))},
        gravity=(0.0, -9.81),
    )
    truth = {"joints.pin.clearance": 4e-4, "joints.pin.contact.restitution": 0.8}
    bounds = dict(zip(truth, [(1e-4, 1e-3), (0.4, 0.95)], strict=True))
    study = dc.Study(mechanism, parameters=bounds, initial_state="unknown")
    return study, truth, 0.5 + np.arange(600) / 2000


study, truth, times = {"manipulator": manipulator, "windows": windows}[sys.argv[1]]()
clean = dc.simulate(study.mechanism.with_values(truth), times, dc.Solver(tolerance=1e-13)).sensors
results = []
for seed in range(int(sys.argv[2]) if len(sys.argv) > 2 else 100):
    rng = np.random.default_rng(seed)
    noisy = {name: s + 0.01 * s.std() * rng.normal(size=s.shape) for name, s in clean.items()}
    results.append(
        dc.fit(dataclasses.replace(study, recordings=dc.Recording(times, noisy)), seed=seed)
    )
    print(seed, results[-1].status, *results[-1].parameters.values(), file=sys.stderr)

print(f"{sum(result.status == 'ok' for result in results)} of {len(results)} fits are ok")
for key, true in truth.items():
    values = [result.values[key] for result in results]
    low, high = np.transpose([r.parameters[key].interval or (np.nan, np.nan) for r in results])
    print(
        f"{key}: held {np.sum((low <= true) & (true <= high))} times;",
        f"mean half-width {np.nanmean(high - low) / 2 / np.std(values):.2f} standard deviations",
    )
