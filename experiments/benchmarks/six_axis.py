"""A six-axis arm's fit from cold, against the release's cold fit of the manipulator.

First its twelve values of friction, from the drives' torques. Then the same with a gear in the
first axis whose backlash is unknown as well. diffclear simulated both records.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import tomlkit

import diffclear

from .common import CONFIGS, command, cores, release

ARM, RECORD = CONFIGS / "six_axis.toml", CONFIGS / "data" / "six-axis.csv"
FRICTION = {
    f"joints.j{axis}.{loss}": value
    for loss, values in (
        ("friction_torque", (9, 11, 7, 2.5, 2, 1.5)),
        ("damping", (14, 16, 10, 3, 2.5, 2)),
    )
    for axis, value in enumerate(values, 1)
}
BACKLASH = {"joints.gear.stops.angle.backlash": 2e-3}
NOISE = 0.2


def with_backlash(folder):
    """Writes the arm with a rotor and a loose gear in its first axis, and a record of it."""
    config = tomlkit.parse(ARM.read_text()).unwrap()
    config["bodies"]["rotor"] = {"mass": 1.0, "inertia": [0.3, 0.3, 0.5, 0, 0, 0]}
    config["joints"]["j1"]["child"] = "rotor"
    flanks = {"law": "hertz", "stiffness": 2e6, "restitution": 0.5}
    config["joints"]["gear"] = {
        "type": "revolute",
        "parent": "rotor",
        "child": "shoulder",
        "axis": [0, 0, 1],
        "damping": 20.0,
        "stops": {"angle": {"backlash": 5e-3, "contact": flanks}},
    }
    config["fit"]["data"] = "geared.csv"
    config["fit"]["parameters"] |= dict.fromkeys(BACKLASH, (2e-4, 1e-2))
    path = folder / "geared.toml"
    path.write_text(tomlkit.dumps(config))

    study, table = diffclear.load(path, RECORD), np.loadtxt(RECORD, delimiter=",", skiprows=1)
    rig = study.mechanism.with_values(FRICTION | BACKLASH)
    run = diffclear.simulate(rig, table[:, 0], diffclear.Solver(tolerance=1e-9))
    torques = np.transpose(list(run.sensors.values()))
    table[:, -6:] = torques + np.random.default_rng(0).normal(0, NOISE, torques.shape)
    header = RECORD.read_text().partition("\n")[0]
    np.savetxt(folder / "geared.csv", table, "%.7f", ",", header=header, comments="")
    return path


def main():
    with cores(2), tempfile.TemporaryDirectory() as name:
        folder, old = Path(name), release()
        manipulator = old / "configs" / "manipulator.toml"
        base, _ = command("fit", manipulator, "--out", folder / "old", cache=0, source=old)
        print(f"  the release's manipulator: {base:.1f} s")
        for title, config, truth in (
            ("friction", ARM, FRICTION),
            ("friction and backlash", with_backlash(folder), FRICTION | BACKLASH),
        ):
            spent, _ = command("fit", config, "--out", folder / title, cache=0)
            result = json.loads((folder / title / "result.json").read_text())
            error = max(abs(result["parameters"][key]["value"] / truth[key] - 1) for key in truth)
            print(f"  {title}: {spent:.1f} s, ratio {spent / base:.2f}; ", end="")
            print(f"{result['status']}, and the worst value is {error:.1%} off")
