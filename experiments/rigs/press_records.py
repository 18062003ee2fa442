"""The simulated monthly recordings of the example `press`, from the separate simulator.

python -m experiments.rigs.press_records
"""

import datetime
from pathlib import Path

import numpy as np

from experiments.rigs import records
from experiments.rigs.draws import Draw

FOLDER = Path(__file__).parents[2] / "configs" / "data" / "press"
FIRST, SEED = datetime.date(2026, 1, 5), 2

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    rng = np.random.default_rng(SEED)
    drawn = Draw("press", "off", SEED).gap("joints.ram_pin.clearance", 1e-4, 3e-4)
    for day in (0, 28, 63, 91):
        path = FOLDER / f"{FIRST + datetime.timedelta(day)}.csv"
        growth = (150e-6 + 0.5e-6 * day) / drawn
        print(path, records.write_visit(path, "press", "off", SEED, growth, rng, 1.5, 5000))
        path.write_text(path.read_text().replace(",ram", ",ram (m/s^2)", 1))
