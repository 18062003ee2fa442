"""The README's claims about simulated machines, at their bounds. They take an hour of one core."""

import json
import os
import queue
import re
import shutil
import sys

import pandas as pd
import pytest
from models import ROOT

pytestmark = [
    pytest.mark.study,
    pytest.mark.skipif(not shutil.which("cc"), reason="the simulator needs a C compiler"),
    pytest.mark.skipif(sys.platform != "linux", reason="the scoreboard pins its fits to cores"),
]


@pytest.fixture(autouse=True)
def experiments(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def scored_machines(folder):
    """The scoreboard's rows for its off and rough rigs."""
    from experiments.studies import scoreboard

    cores = queue.Queue()
    cores.put(min(os.sched_getaffinity(0)))
    machines = "|".join(scoreboard.MACHINES)
    rows = []
    for case in scoreboard.cases([16, 17]):
        if re.fullmatch(f"({machines})-(off|rough)", case[0]):
            rows += scoreboard.fitted(folder, cores, *case)
    return pd.DataFrame(rows)


def is_struck(folder, row):
    result = json.loads((folder / f"{row.case}-{row.seed}/fit/result.json").read_text("utf-8"))
    return not any("never struck" in warning["message"] for warning in result["warnings"])


def test_machines_that_differ_from_their_drawings(tmp_path):
    table = scored_machines(tmp_path)
    rigs = table.case.str.split("-").str[1]
    errors = table.error.abs().groupby([rigs, table.kind]).median()
    assert errors["off", "play"] < 0.005
    assert errors["off", "friction"] < 0.005
    assert errors["rough", "play"] < 0.02
    assert errors["rough", "friction"] < 0.05

    held = table[table.usable].groupby("kind").held.mean()
    assert held["play"] > 0.85
    assert held["friction"] > 0.9

    restitutions = table[table.kind == "restitution"].itertuples()
    usable = [row.usable for row in restitutions if is_struck(tmp_path, row)]
    assert sum(usable) > len(usable) / 3


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("machine", ["press", "fourbar", "slowcrank"])
def test_the_date_of_a_limit_is_within_its_interval(tmp_path, machine, seed):
    from experiments.studies import trend_study

    folder = tmp_path / f"{machine}-off-{seed}"
    assert trend_study.scored(folder, machine, "off", seed)["holds"]
