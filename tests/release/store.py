"""Fill `data/` from the diffclear that is imported, which must be a release's checkout."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import snapshots
from snapshots import DATA

import diffclear

RELEASE = Path(diffclear.__file__).parents[1]
OSCILLATOR = DATA / "oscillator"


def write_json(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (DATA / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def store_configs():
    numbers = {}
    for path in sorted((RELEASE / "configs").rglob("*.toml")):
        name = path.relative_to(RELEASE / "configs").as_posix()
        shutil.copyfile(path, DATA / "configs" / name)
        numbers[name] = snapshots.config_numbers(path)
    write_json("configs.json", numbers)


def store_programs():
    def blocks(page, language):
        return "\n\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S))

    programs = DATA / "programs"
    for page in (RELEASE / "README.md", *(RELEASE / "docs").glob("*.md")):
        if program := blocks(page, "python"):
            (programs / f"{page.stem.lower()}.txt").write_text(program, "utf-8")
    (programs / "flap.toml").write_text(blocks(RELEASE / "docs" / "tutorial.md", "toml"), "utf-8")


def store_results():
    truth = {"joints.rail.stiffness": 300, "joints.rail.damping": 1.5}
    study = diffclear.load(OSCILLATOR / "oscillator.toml", data=[], overrides=truth)
    travel = diffclear.simulate(study.mechanism, study.times).sensors["travel"]
    for seed, name in enumerate(("fitted-to.csv", "held-out.csv")):
        noise = np.random.default_rng(seed).normal(0, 0.003, len(travel))
        rows = np.column_stack([study.times, travel + noise])
        np.savetxt(OSCILLATOR / name, rows, "%.5f", ",", header="time [s],travel [m]", comments="")
    for line in (snapshots.FIT, snapshots.COMPARE, snapshots.SWEEP):
        snapshots.run_command(line, OSCILLATOR)
    for report in list(OSCILLATOR.rglob("report.html")):
        report.unlink()
    write_json("fitted_model.json", snapshots.fitted_model(OSCILLATOR / "fit" / "fitted.toml"))


if __name__ == "__main__":
    write_json("names.json", snapshots.public_names())
    write_json("commands.json", snapshots.commands())
    write_json("tuples.json", snapshots.result_tuples())
    store_configs()
    store_programs()
    store_results()
