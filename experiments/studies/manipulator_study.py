"""Liu and Bai's study of a space manipulator: counterparts of their figures 2 and 4 to 11.

    python -m experiments.studies.manipulator_study [hybrid | literal] [FOLDER]

It prints its figures. The pictures go to FOLDER, by default ./manipulator-study.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import spearmanr

import diffclear

law = sys.argv[1] if len(sys.argv) > 1 else "hybrid"
folder = Path(sys.argv[2] if len(sys.argv) > 2 else "manipulator-study")
folder.mkdir(parents=True, exist_ok=True)
CLEARANCE = "joints.elbow.clearance"
config = Path(__file__).parents[2] / "configs" / "manipulator_paper.toml"
study = diffclear.load(config, overrides={"joints.elbow.contact": law})

table = diffclear.sweep(study.mechanism, times=study.times, solver=study.solver, **study.sweep)
run = diffclear.simulate(study.mechanism.without_play(), study.times, study.solver)
ideal = {**run.sensors, **{f"joints.elbow.force.{x}": run[f"joints.elbow.force.{x}"] for x in "xy"}}
sizes = table[CLEARANCE].values
LABELS = {
    "arm2_angle": "angle of arm 2",
    "arm2_rate": "angular velocity of arm 2",
    "arm2_acceleration": "angular acceleration of arm 2",
    "tip_acceleration": "acceleration across the tip",
    "tip_y_acceleration": "acceleration of the tip along y",
    "joints.elbow.force.x": "elbow force along x",
    "joints.elbow.force.y": "elbow force along y",
}


def save(figure, name):
    figure.savefig(folder / f"{name}.png", dpi=80)
    plt.close(figure)


def against_ideal(axes, name, size):
    loose = table[name].sel({CLEARANCE: size})
    axes.plot(study.times, loose, lw=0.7, label=f"{size * 1e3:g} mm, simulated")
    axes.plot(study.times, ideal[name], "k--", lw=1, label="ideal")
    axes.set(xlabel="time (s)", ylabel=f"{LABELS[name]} ({loose.units})")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)


figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
slip = np.linspace(-1.5, 1.5, 1201)
axes.plot(slip, -study.mechanism.joints["elbow"].friction(slip))
axes.set(xlabel="slip speed (m/s)", ylabel="friction force over normal force")
axes.grid(alpha=0.3)
save(figure, "figure_2")

figure, panels = plt.subplots(3, 2, figsize=(11, 10), layout="constrained")
names = [name for name in LABELS if not name.startswith("tip_")]
for axes, name, number in zip(panels.flat, names, ("4", "5", "6", "7a", "7b"), strict=False):
    against_ideal(axes, name, sizes[-1])
    axes.set_title(f"figure {number}", loc="right")
panels[-1, -1].remove()
save(figure, "figures_4_to_7")

figure, panels = plt.subplots(1, len(sizes), figsize=(12, 3.3), layout="constrained")
for axes, size in zip(panels, sizes, strict=True):
    x, y = (1e3 * table[f"joints.elbow.eccentricity.{x}"].sel({CLEARANCE: size}) for x in "xy")
    axes.plot(x, y, lw=0.6)
    axes.add_patch(plt.Circle((0, 0), 1e3 * size, fill=False))
    axes.set(aspect=1, title=f"{size * 1e3:g} mm", xlabel="along arm 1 (mm)", ylabel="across (mm)")
    axes.locator_params(nbins=4)
save(figure, "figure_8")

for number, name in enumerate(("arm2_rate", "arm2_acceleration", "tip_y_acceleration"), 9):
    figure, panels = plt.subplots(2, 2, figsize=(11, 6.5), sharey=True, layout="constrained")
    for axes, size in zip(panels.flat, sizes, strict=True):
        against_ideal(axes, name, size)
    save(figure, f"figure_{number}")

# Four rattling runs could rise by chance, so the trend is judged on many more.
many = {CLEARANCE: np.geomspace(sizes[0], sizes[-1], 128)}
trend = diffclear.sweep(
    study.mechanism, many, study.times, trajectories=False, summaries=["peaks", "deviation"]
)
print(
    f"{'clearance (mm)':58}", *(f"{1e3 * size:8g}" for size in sizes), "  power  rank correlation"
)
rows = {
    f"{LABELS[name]}, deviation over the ideal's peak": (
        f"{name}.deviation",
        abs(ideal[name]).max(),
    )
    for name in study.mechanism.sensors
}
rows |= {f"{LABELS[name]}, peak": (f"{name}.peak", 1) for name in [*study.mechanism.sensors][1:]}
rows["contact force, peak"] = ("joints.elbow.normal_force.peak", 1)
for label, (name, scale) in rows.items():
    power = np.polyfit(np.log(many[CLEARANCE]), np.log(trend[name]), 1)[0]
    rank = spearmanr(many[CLEARANCE], trend[name]).statistic
    print(
        f"{label:58}",
        *(f"{v:8.3g}" for v in table[name].values / scale),
        f"{power:7.2f} {rank:5.2f}",
    )
for name in ("impacts", "free_flight_share", "impact_share", "sustained_share"):
    print(f"{name:58}", *(f"{value:8.3g}" for value in table[f"joints.elbow.{name}"].values))
print(
    "The ideal's peaks:",
    {name: float(f"{abs(signal).max():.3g}") for name, signal in ideal.items()},
)
