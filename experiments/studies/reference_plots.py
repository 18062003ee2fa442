"""Draw the figures of docs/modelling.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import diffclear as dc

ROOT = Path(__file__).parents[2]
BODY = dc.Body(mass=1.0, inertia=1e-4)
STEEL = {"youngs_modulus": 207e9, "restitution": 0.5}
CONTACTS = {
    "hertz": dc.Hertz(**STEEL),
    "liu": dc.Liu(**STEEL, length=0.02),
    "bai-zhao": dc.BaiZhao(**STEEL, length=0.02),
    "kelvin-voigt": dc.KelvinVoigt(stiffness=1e8, restitution=0.5, mass=1.0),
    "impact": dc.Impact(stiffness=3e10, damping=5e3, damping_depth=5e-6),
}
DAMPINGS = [
    "exact",
    "hunt-crossley",
    "lankarani-nikravesh",
    "bai-zhao",
    "flores",
    "carvalho-martins",
    "hu-guo",
]
PEAKED = {"static": 0.3, "dynamic": 0.2}
CURVES = {
    "tanh": dc.TanhFriction(dynamic=0.2),
    "ramp": dc.RampFriction(dynamic=0.2),
    "static-dynamic": dc.StaticDynamicFriction(**PEAKED, dynamic_speed=4e-3),
    "stribeck": dc.StribeckFriction(**PEAKED, stribeck_speed=2e-3, viscous=3.0),
    "brown-mcphee": dc.BrownMcPheeFriction(**PEAKED),
}
WITH_STATE = {
    "dahl": dc.DahlFriction(dynamic=0.2, stiffness=2e4),
    "lugre": dc.LuGreFriction(**PEAKED, stribeck_speed=1e-3, stiffness=2e4),
    "stiction": dc.StictionFriction(**PEAKED),
}


def strike(contact):
    """A 1 kg journal that meets its bearing at 0.1 m/s."""
    start = {"eccentricity": (3.95e-4, 0.0), "eccentricity_rate": (0.1, 0.0)}
    pin = dc.Revolute(
        child="b", clearance=4e-4, bearing_radius=0.01, contact=contact, initial=start
    )
    return dc.Mechanism(bodies={"b": BODY}, joints={"pin": pin})


def contact_laws(loops, rebounds):
    times = np.linspace(0, 1e-3, 2001)
    for name, contact in CONTACTS.items():
        run = dc.simulate(strike(contact), times)
        loops.plot(1e6 * run["joints.pin.penetration"], run["joints.pin.normal_force"], label=name)
    loops.set(xlabel="penetration (µm)", ylabel="force (N)", title="1 kg at 0.1 m/s")
    nominal = np.linspace(0.1, 1, 19)
    for damping in DAMPINGS:
        mechanism = strike(dc.Hertz(**STEEL, damping=damping))
        runs = (
            dc.simulate(mechanism.with_values({"joints.pin.contact.restitution": e}), [3e-3])
            for e in nominal
        )
        ratios = [-run["joints.pin.eccentricity_rate.x"][0] / 0.1 for run in runs]
        rebounds.plot(nominal, ratios, label=damping)
    rebounds.set(xlabel="restitution", ylabel="rebound ratio", title="damping laws")


def friction_laws(curves, loops):
    slips = np.linspace(-2e-3, 8e-3, 501)
    for name, law in CURVES.items():
        curves.plot(1e3 * slips, law(slips), label=name)
    curves.set(xlabel="slip (mm/s)", ylabel="coefficient", title="without a state")
    for name, law in WITH_STATE.items():
        rail = dc.Prismatic(child="b", friction=law, motion=dc.Sine(amplitude=1e-4, frequency=4))
        mechanism = dc.Mechanism(bodies={"b": BODY}, joints={"rail": rail}, gravity=(0, -1))
        run = dc.simulate(mechanism, np.linspace(0.25, 0.5, 2001))
        loops.plot(
            1e6 * run["joints.rail.position"], -run["joints.rail.friction_force"], label=name
        )
    loops.set(xlabel="travel (µm)", ylabel="coefficient", title="with a state, shaken at 4 Hz")


def joints():
    figure, grid = plt.subplots(5, 3, figsize=(10, 11), layout="constrained")
    paths = sorted((ROOT / "configs" / "joints").glob("*.toml"))
    for axes, path in zip(grid.flat, paths, strict=False):
        study = dc.load(path)
        name, unit = next(iter(study.mechanism.sensor_units().items()))
        (key,) = [key for key in study.parameters if "restitution" in key] or [*study.parameters][
            -1:
        ]
        value = study.mechanism.values()[key]
        for level in (value, 1.4 * value):
            run = dc.simulate(study.mechanism.with_values({key: level}), study.times)
            axes.plot(run.times, run.sensors[name], label=f"{key.rpartition('.')[2]} {level:.2g}")
        axes.set(title=path.stem, xlabel="time (s)", ylabel=f"{name} ({unit})")
        axes.ticklabel_format(axis="y", scilimits=(-2, 3))
        axes.legend(fontsize=7)
    for axes in grid.flat[len(paths) :]:
        axes.remove()
    return figure


def pair(draw):
    figure, both = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    draw(*both)
    for axes in both:
        axes.legend(fontsize=8)
        axes.grid(alpha=0.3)
    return figure


if __name__ == "__main__":
    folder = ROOT / "docs" / "images"
    folder.mkdir(exist_ok=True)
    pair(contact_laws).savefig(folder / "contact_laws.png", dpi=90)
    pair(friction_laws).savefig(folder / "friction_laws.png", dpi=90)
    joints().savefig(folder / "joints.png", dpi=90)
