"""The time and the memory of `diffclear trend`, from cold and with nothing else running.

python -m experiments.benchmarks.trend_timing FOLDER

The records are of the separate simulator's press, 60 s at 10 kHz. The tenfold one is ten of them
end to end. Simulating them takes some minutes, and they are kept in the folder.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.rigs import records

LIMIT = "joints.ram_pin.clearance=0.4 mm"


def prepare(folder):
    (folder / "long").mkdir(parents=True, exist_ok=True)
    shutil.copy(records.DRAWINGS / "press.toml", folder)
    files = [folder / f"2026-{month + 1:02}-01.csv" for month in range(7)]
    for month, path in enumerate(files):
        if not path.exists():
            records.write_visit(
                path, "press", "off", 8, 1 + month / 20, np.random.default_rng(month)
            )
    long = folder / "long" / files[0].name
    if not long.exists():
        signal = np.tile(pd.read_csv(files[0]).ram, 10)
        table = pd.DataFrame({"time (s)": np.arange(len(signal)) / 1e4, "ram": signal})
        table.to_csv(long, index=False)
    return files, long


def measured(label, folder, files, out, *, is_cold):
    if is_cold:
        for name in ("cache", out):
            shutil.rmtree(folder / name, ignore_errors=True)
    command = [sys.executable, "-m", "diffclear", "trend", folder / "press.toml", *files]
    command += ["--limit", LIMIT, "--out", folder / out]
    environment = os.environ | {"DIFFCLEAR_CACHE": str(folder / "cache")}
    began = time.monotonic()
    with (folder / f"{label}.txt").open("w") as log:
        child = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    seconds, gigabytes = time.monotonic() - began, usage.ru_maxrss / 2**20
    print(f"{label:24}{seconds:5.0f} s {gigabytes:6.2f} GB", flush=True)
    return np.array([seconds, gigabytes])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    files, long = prepare(folder)
    measured("six records", folder, files[:6], "trend", is_cold=True)
    measured("and a seventh", folder, files, "trend", is_cold=False)
    short = measured("one of 60 s", folder, files[:1], "one", is_cold=True)
    tenfold = measured("one of 600 s", folder, [long], "one", is_cold=True)
    print(
        "The tenfold record takes {:.2f} times the time, and {:.2f} the memory.".format(
            *tenfold / short
        )
    )
