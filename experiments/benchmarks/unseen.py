"""The scoreboard's fits of its "off" rigs at seed 16, in CPU time from cold, beside the release."""

import json
import tempfile
from pathlib import Path

import pandas as pd

from .common import python, versions


def main():
    seconds = {}
    for title, version in versions().items():
        with tempfile.TemporaryDirectory() as out:
            choice = "--only", "^(?!shipped).*-off$", "--out", out
            python("-m", "experiments.studies.scoreboard", 16, *choice, **version)
            # A version that refuses a drawing has no time for it.
            fitted = [result.parents[1] for result in Path(out).glob("*/fit/result.json")]
            seconds[title] = {
                case.name: json.loads((case / "score.json").read_text())["seconds"]
                for case in fitted
            }
    table = pd.DataFrame(seconds).sort_index()
    table.loc["median, where all fit"] = table.dropna().median()
    print(table.to_string(float_format="{:.0f}".format))
