"""How often a trend's date holds the truth, and how often it raises a false alarm.

python -m experiments.studies.trend_study FOLDER MACHINE-VARIANT-SEED...

Each history is of one of the rigs of `rigs/machines.py`, such as `press-off-3`, whose play grows by
a tenth of its first size in every 30 days. It is recorded five times, each at another speed and
phase, and once more with no growth. The limit is reached on day 240. Records and fits that are
already in the folder are kept. Each history needs about a minute of one core.
"""

import contextlib
import datetime
import io
import json
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from diffclear.cli import app
from experiments.rigs import records

FIRST = datetime.date(2026, 1, 1)
GROWTHS = {0: 1.0, 30: 1.1, 60: 1.2, 90: 1.3, 120: 1.4, 1: 1.0}
"""The play on each day of a record, over its first size. The last is the one with no growth."""
LIMIT, LAST_DAY = 1.8, 240
SECONDS = 4.0


def day(number):
    return FIRST + datetime.timedelta(number)


def recorded(folder, machine, variant, seed):
    """Write a history unless it is there. Return the key of its play, and that's first size."""
    truth = folder / "truth.json"
    if not truth.exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(records.DRAWINGS / f"{machine}.toml", folder / "machine.toml")
        if "initial_state" not in (folder / "machine.toml").read_text():
            raise SystemExit(f"{machine} starts from rest, and is no running machine.")
        rng = np.random.default_rng(zlib.crc32(folder.name.encode()))
        for number, growth in GROWTHS.items():
            path = folder / f"{day(number)}.csv"
            values = records.write_visit(path, machine, variant, seed, growth, rng, SECONDS)
        truth.write_text(json.dumps(values))
    return max(json.loads(truth.read_text()).items(), key=lambda item: "clearance" in item[0])


def trend(folder, days, limit):
    """Run `diffclear trend` in this process, which then compiles once for each machine."""
    files = [str(folder / f"{day(number)}.csv") for number in days]
    command = ["trend", str(folder / "machine.toml"), *files, "--limit", limit]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        app([*command, "--out", str(folder / "trend")], standalone_mode=False)
    return json.loads((folder / "trend" / "trend.json").read_text())


def scored(folder, machine, variant, seed):
    key, size = recorded(folder, machine, variant, int(seed))
    limit = f"{key}={LIMIT * size}"
    whole = trend(folder, list(GROWTHS)[:-1], limit)
    forecast = whole["limits"][key]
    early, late = (
        (datetime.date.fromisoformat(end) - FIRST).days if end else side * np.inf
        for side, end in zip((-1, 1), forecast["interval"], strict=True)
    )
    still, grown = (trend(folder, (0, n), limit)["changes"].get(key, {}) for n in (1, 30))
    last = whole["records"][-1]["parameters"][key]
    return {
        "history": folder.name,
        "usable": forecast["usable"],
        "holds": forecast["usable"] and early <= LAST_DAY <= late,
        "early": early - LAST_DAY,
        "late": late - LAST_DAY,
        "set aside": len(whole["set_aside"]),
        "detected": grown.get("real", False),
        "false alarm": still.get("real", False),
        "repeat %": 100 * still.get("value", np.nan) / size,
        "repeatability %": 50 * np.ptp(still.get("interval", [np.nan])) / size,
        "accuracy %": 50 * np.ptp(last["interval"] or [np.nan]) / last["value"],
    }


if __name__ == "__main__":
    out, *names = sys.argv[1:]
    rows = []
    for name in names:
        rows.append(scored(Path(out, name), *name.split("-")))
        print(*(f"{v:.3g}" if isinstance(v, float) else v for v in rows[-1].values()), flush=True)
    table = pd.DataFrame(rows).set_index("history")
    print(table.round(3).to_string(), table.select_dtypes(bool).sum().to_string(), sep="\n\n")
