"""A table that is written in any format reads back the same, unless it is past a limit."""

import numpy as np
import pytest
from files.rigs import rig, saved
from files.writers import CHANNELS, WRITERS
from hypothesis import given, settings
from hypothesis import strategies as st

import diffclear as dc
from diffclear.files.tables import limits

RIG = rig({"x": "m", "y": "m"}, unit="m")
NAMES = {"wav": {"x": "1", "y": "2"}} | {
    kind: {"x": "x.position", "y": "y.position"} for kind in CHANNELS
}
ROUNDING = {"xlsx": (1e-15, 0), "uff": (1e-5, 0)} | dict.fromkeys(CHANNELS, (0, 1e-9))
"""The relative and absolute errors of what is written: 16 digits, 6 digits, and nanoseconds."""
VALUES = st.floats(-1e9, 1e9) | st.integers(-2000, 2000).map(float) | st.just(np.nan)


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(1, 4000), VALUES, VALUES), min_size=1, max_size=20))
def test_a_table_reads_back_as_it_was_written(tmp_path_factory, kind, rows):
    steps, x, y = np.array([*rows, (1, 0.5, 0.5), (1, 0.5, 0.5)]).T
    columns = {"t": np.cumsum(steps) / 1024, "x": x.copy(), "y": y.copy()}
    if kind in ("uff", *CHANNELS):  # One has no gaps, and in a bag a gap is no sample.
        columns = {name: np.nan_to_num(values) for name, values in columns.items()}
    if kind == "wav":  # It has a rate, and no times.
        columns["t"] = np.arange(len(steps)) / 1024
    path = tmp_path_factory.mktemp("run") / f"run.{kind}"
    WRITERS[kind](path, columns)
    recording = dc.read_recording(path, RIG, columns=NAMES.get(kind))
    found = [recording.times, *recording.signals.values()]
    np.testing.assert_allclose(found, [*columns.values()], *ROUNDING.get(kind, (0, 0)))


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    ("limit", "words"), [("MOST_SAMPLES", "rows of samples"), ("MOST_COLUMNS", "columns")]
)
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, kind, limit, words):
    columns = {name: np.arange(30) / 8 for name in "tabcdefg"}
    WRITERS[kind](path := tmp_path / f"run.{kind}", columns)
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(dc.InputError, match=rf"has \d+ {words}, and the limit is 5\."):
        dc.read_table(path)


def test_a_header_of_many_columns_over_many_rows_is_refused_unread(tmp_path):
    header = ",".join(f"c{index}" for index in range(2000))
    with pytest.raises(dc.InputError, match="values, and the limit is 200,000,000"):
        dc.read_table(saved(tmp_path, f"{header}\n" + "1,2\n" * 200_000))
