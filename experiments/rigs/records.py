"""Draws a machine's record, and pairs it with the config that its drawing gives."""

from pathlib import Path

import numpy as np

from .draws import Draw
from .engine import DT
from .machines import MACHINES

DRAWINGS = Path(__file__).with_name("drawings")

NO_TACHOMETER = """\
"joints.shaft.speed" = ["294 rpm", "306 rpm"]
"joints.shaft.initial.angle" = ["0 deg", "360 deg"]
"""


def write(folder, machine, variant, seed):
    """Write `machine.toml` and `record.csv` into a folder, and return the draw's truth."""
    draw = Draw(machine, variant, seed)
    signals, sampling = MACHINES[machine](draw)
    times = sampling.first + np.arange(round(sampling.length * sampling.rate) + 1) / sampling.rate
    rows = np.round(times / DT).astype(int)
    rng = draw.rng("noise")
    table = np.column_stack([values[rows] for values in signals.values()])
    table += sampling.noise * table.std(axis=0) * rng.normal(size=table.shape)
    is_kept = np.repeat(rng.random(len(rows)) >= sampling.dropped, 10)[: len(rows)]
    table = np.c_[(rows - rows[0] * sampling.from_zero) * DT, table][is_kept]
    header = ",".join(["time (s)", *signals])
    np.savetxt(folder / "record.csv", table, "%.6g", ",", header=header, comments="")

    config = (DRAWINGS / f"{'fourbar' if machine == 'tight' else machine}.toml").read_text()
    if "joints.shaft.speed" in draw.truth["parameters"]:
        config += NO_TACHOMETER
    (folder / "machine.toml").write_text(config)
    return draw.truth
