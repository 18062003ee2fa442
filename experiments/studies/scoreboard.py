"""How often the default fit is usable, how often its intervals hold, and its CPU time.

python -m experiments.studies.scoreboard SEED... [--only PATTERN] [--out FOLDER]

Each case is fitted by `diffclear fit` on one core, with the defaults and no hint of its faults.
A case whose result is already in the folder is not fitted again. The pattern picks cases by name:

MACHINE-VARIANT   the machines of `rigs/machines.py`, exact, off and rough. They need a C compiler.
noise, foreign    a drawing with pure noise, and with another machine's record
shipped-RECORD    the recordings in configs/data, which Exudyn simulated
exudyn-MACHINE    random Exudyn rigs with faults, if the `benchmark` extra is installed
measured-RIG      real rigs, if DIFFCLEAR_REFERENCE_DATA names their folder
"""

import argparse
import importlib.util
import json
import os
import queue
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from diffclear import load  # Here, since importing JAX in one thread would trip SciPy in another.
from experiments.rigs import records
from experiments.rigs.machines import HELD_OUT, MACHINES

CONFIGS = Path(__file__).parents[2] / "configs"
KINDS = {"clearance": "play", "backlash": "play", "bearing_radius": "play"}
KINDS |= {"restitution": "restitution", "dynamic": "friction", "friction_force": "friction"}


def of_joint(joint, *values):
    fields = "clearance", "contact.restitution", "friction.dynamic"
    return {f"joints.{joint}.{field}": value for field, value in zip(fields, values, strict=False)}


SHIPPED = {
    "manipulator-gyros": ("manipulator", of_joint("elbow", 200e-6, 0.909, 0.1)),
    "manipulator-off": ("manipulator", of_joint("elbow", 140e-6, 0.75, 0.12)),
    "manipulator-rough": ("manipulator", of_joint("elbow", 430e-6, 0.7, 0.1)),
    "slider-crank-accelerometer": ("slider_crank", of_joint("wrist_pin", 500e-6, 0.909)),
    "crank-off": ("slider_crank", of_joint("wrist_pin", 620e-6, 0.8)),
    "crank-rough": ("slider_crank", of_joint("wrist_pin", 360e-6, 0.7)),
    "chain-off": (
        "loose_chain",
        of_joint("hinge1", 30e-6) | of_joint("hinge2", 250e-6) | of_joint("hinge3", 60e-6),
    ),
}
"""Each recording's config and truth. A restitution is the rebound ratio of a free impact."""

MEASURED = {
    "emps": (CONFIGS / "emps.toml", "emps/DATA_EMPS.mat", {"joints.axis.friction_force": 20.39}),
    "marble": (
        CONFIGS / "marble.toml",
        "marble/1-55-M.csv",
        {"contacts.paper.contact.restitution": 0.574},
    ),
    "gearbox": (
        CONFIGS / "gearbox.toml",
        "gearbox/torque-ramp.csv",
        {"joints.gear.stops.angle.backlash": np.radians(2.26)},
    ),
    "hoop-driven": (
        CONFIGS / "hoop_driven.toml",
        "ball-in-hoop/driven.csv",
        {"joints.race.bearing_radius": 95.85e-3},
    ),
    "hoop-orbit": (
        CONFIGS / "hoop_orbit.toml",
        "ball-in-hoop/orbit.csv",
        {"joints.race.bearing_radius": 94.2e-3},
    ),
}
"""Each real rig's config, its recording, and the reference value that docs/measured.md explains."""


# A case is a function that fills its folder, and returns its config, its recording and the truth.


def drawn(machine, variant, seed, folder):
    truth = records.write(folder, machine, variant, seed)["parameters"]
    return folder / "machine.toml", folder / "record.csv", truth


def impostor(kind, seed, folder):
    """The flap's drawing, with a record that has the flap's size but not its motion."""
    config, record, truth = drawn("flap", "off", seed, folder)
    table = pd.read_csv(record)
    other = np.random.default_rng(seed).normal(size=len(table))
    if kind == "foreign":
        other = pd.read_csv(drawn("press", "rough", seed, folder)[1]).ram.to_numpy()[: len(table)]
        drawn("flap", "off", seed, folder)
    own = table.trailing_edge
    table["trailing_edge"] = own.mean() + (other - other.mean()) * own.std() / other.std()
    table.to_csv(record, index=False)
    return config, record, dict.fromkeys(truth, np.nan)


def from_exudyn(mechanism, seed, folder):
    from experiments.rigs.exudyn_draws import draw

    rig = draw(mechanism, seed)
    config = CONFIGS / f"{mechanism}.toml"
    sensors = load(config, []).mechanism.sensors
    columns = {sensors[name].column or name: signal for name, signal in rig.signals.items()}
    pd.DataFrame({"time (s)": rig.times, **columns}).to_csv(folder / "record.csv", index=False)
    return config, folder / "record.csv", rig.truth


def cases(seeds):
    """Yield each case's name, its seed and its function."""
    for seed in seeds:
        for machine in MACHINES:
            for variant in ("exact", "off", "rough"):
                yield f"{machine}-{variant}", seed, partial(drawn, machine, variant, seed)
        for kind in ("noise", "foreign"):
            yield kind, seed, partial(impostor, kind, seed)
        if importlib.util.find_spec("exudyn"):
            for mechanism in ("manipulator", "slider_crank", "loose_chain"):
                yield f"exudyn-{mechanism}", seed, partial(from_exudyn, mechanism, seed)
    for name, (config, truth) in SHIPPED.items():
        files = CONFIGS / f"{config}.toml", CONFIGS / "data" / f"{name}.csv"
        yield f"shipped-{name}", 0, lambda _, case=(*files, truth): case
    if folder := os.environ.get("DIFFCLEAR_REFERENCE_DATA"):
        for name, (config, data, truth) in MEASURED.items():
            case = config, Path(folder, "measured", data), truth
            yield f"measured-{name}", 0, lambda _, case=case: case


def fitted(out, cores, name, seed, prepare):
    """Fit a case unless that is done, and return a row for each value that has a known truth."""
    folder = out / f"{name}-{seed}"
    score = folder / "score.json"
    if not score.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        config, data, truth = prepare(folder)
        command = [sys.executable, "-m", "diffclear", "fit", config, "--data", data]
        core = cores.get()
        with (folder / "log.txt").open("w") as log:
            pinned = ["taskset", "-c", str(core), *command, "--out", folder / "fit"]
            *_, usage = os.wait4(subprocess.Popen(pinned, stdout=log, stderr=log).pid, 0)
        score.write_text(json.dumps({"truth": truth, "seconds": usage.ru_utime + usage.ru_stime}))
        cores.put(core)
    found = list(rows(name, seed, folder, **json.loads(score.read_text())))
    for row in found:
        line = (
            "{case:32} {seed:4} {kind:12} {error:+8.1%} ±{width:<7.1%} {verdict:9}{seconds:4.0f} s"
        )
        print(line.format(**row), row["estimator"], flush=True)
    return found


def rows(name, seed, folder, truth, seconds):
    """Score each value. Errors and half-widths are shares of it, but absolute for a restitution."""
    file = folder / "fit" / "result.json"
    result = json.loads(file.read_text()) if file.exists() else {"parameters": {}}
    for key, true in truth.items():
        kind = KINDS.get(key.rpartition(".")[2])
        if kind is None or (file.exists() and key not in result["parameters"]):
            continue
        estimate = result["parameters"].get(key, {"usable": False, "value": np.inf})
        usable = estimate["usable"]
        estimate = estimate.get("rebound") or estimate
        low, high = estimate["interval"] if usable else (-np.inf, np.inf)
        scale = true if true and kind != "restitution" else 1.0
        yield {
            "case": name,
            "seed": seed,
            "kind": "no play" if true == 0 and kind == "play" else kind,
            "usable": usable,
            "held": usable and low <= true <= high,
            "verdict": "unusable" if not usable else "holds" if low <= true <= high else "MISSES",
            "error": (estimate["value"] - true) / scale,
            "width": (high - low) / 2 / scale,
            "seconds": seconds,
            "estimator": result.get("estimator", "failed"),
        }


def summary(table):
    """Group the rows. A value that is not usable counts as infinitely wide."""
    parts = table.case.str.split("-")
    is_drawn = parts.str[0].isin(MACHINES)
    is_held_out = parts.str[0].isin([machine.__name__ for machine in HELD_OUT])
    group = parts.str[1].where(is_drawn, parts.str[0]) + np.where(is_held_out, ", held out", "")
    return (
        table.assign(group=group, error=table.error.abs())
        .groupby(["group", "kind"])
        .agg(
            count=("usable", "size"),
            usable=("usable", "sum"),
            held=("held", "sum"),
            error=("error", "median"),
            half_width=("width", "median"),
            seconds=("seconds", "median"),
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--only", default="")
    parser.add_argument("--out", type=Path, default=Path("scoreboard"))
    options = parser.parse_args()
    cores = queue.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    chosen = [case for case in cases(options.seeds) if re.search(options.only, case[0])]
    with ThreadPoolExecutor(cores.qsize()) as pool:
        scored = list(pool.map(lambda case: fitted(options.out, cores, *case), chosen))
    print(summary(pd.DataFrame([row for found in scored for row in found])).round(4).to_string())
