"""Signals on clocks of their own, runs side by side in one file, and one run in two files."""

import json

import numpy as np
import pandas as pd
import pytest
import tomlkit
from files.rigs import RECORDINGS, rig, saved, signals
from numpy.testing import assert_allclose

import diffclear as dc
from diffclear.files.config import Config
from diffclear.files.sources import named_sources

NAN, XY = np.nan, {"x": "m", "y": "m"}
MERGED = [[0, 0.5, 1, 1.5], [1, NAN, 2, NAN], [NAN, 3, NAN, 4]]
MODEL = """
bodies.block = { mass = 1, inertia = 1 }
joints.rail = { type = "prismatic", child = "block" }
sensors.x = { measures = "joints.rail.position" }
sensors.y = { measures = "joints.rail.position" }
[fit]
"""


def test_each_sensor_is_read_on_the_clock_beside_it():
    arms = {"arm1 rate": "rad/s", "arm2 rate": "rad/s"}
    times, first, second = signals(RECORDINGS / "two-time-columns.csv", arms)
    assert_allclose(times, [0, 0.001, 0.002, 0.003, 0.01, 0.02])
    assert_allclose([first, second], [[1, 2, 3, 4, NAN, NAN], [5, NAN, NAN, NAN, 6, 7]])


@pytest.mark.parametrize(
    "text",
    [
        "time,x,time,y\n0,1,0.5,3\n1,2,1.5,4\n",
        "time,x,time.1,y\n0,1,0.5,3\n1,2,1.5,4\n",
        "t1 (s),x,t2 (ms),y\n0,1,500,3\n1,2,1500,4\n",
        "x,t1,y,t2\n1,0,3,0.5\n2,1,4,1.5\n",
        "laser time,x,camera time,y\n0,1,0.5,3\n1,2,1.5,4\n",
        "x time,y time,x,y\n0,0.5,1,3\n1,1.5,2,4\n",
        "time,x,time y,y\n0,1,0.5,3\n1,2,1.5,4\n",
        "time,x,time,y\n23:59:59,1,23:59:59.5,3\n00:00:00,2,00:00:00.5,4\n",
        "t,x,t,y\n1700000000,1,1700000000.5,3\n1700000001,2,1700000001.5,4\n",
        json.dumps({"a": {"t": [0, 1], "x": [1, 2]}, "b": {"y": [3, 4], "t": [0.5, 1.5]}}),
    ],
)
def test_a_clock_for_each_sensor_may_be_laid_out_in_any_usual_way(tmp_path, text):
    assert_allclose(signals(saved(tmp_path, text), XY), MERGED)


def test_a_second_clock_that_may_not_be_the_sensors_must_be_named(tmp_path):
    path = saved(tmp_path, "time,x,camera time,y\n0,1,0.5,3\n1,2,1.5,4\n")
    with pytest.raises(dc.InputError, match="could be 'time' or 'camera time'"):
        signals(path, XY)
    assert_allclose(signals(path, XY, time_column={"y": "camera time"}), MERGED)
    assert_allclose(signals(path, XY, time_column="time"), [[0, 1], [1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("header", "run"),
    [
        ("Run 10: Time (s),Run 10: x (m),Run 1: Time (ms),Run 1: x (mm)", "Run 1"),
        ("Time (s) Run #1,x (m) Run #1,Time (ms) Run #2,x (mm) Run #2", "Run 2"),
        ("Time (s) Run #1,x (m) Run #1,Time (ms) Run #2,x (mm) Run #2", 2),
        ("Time,x,Time,x\ns,m,ms,mm", 2),
        ("dry,,oiled,\nTime (s),x (m),Time (ms),x (mm)", "oiled"),
        ("Time (dry),x (dry),Time (oiled),x (oiled)\ns,m,ms,mm", "oiled"),
        ("n,dry x (m),Time (ms),oiled x (mm)", "oiled"),
    ],
)
def test_a_run_is_chosen_from_several_that_lie_side_by_side(tmp_path, header, run):
    path = saved(tmp_path, f"{header}\n0,9,0,1\n1,9,100,2\n2,9,,\n")
    assert_allclose(signals(path, {"x": "m"}, run=run), [[0, 0.1], [0.001, 0.002]])
    with pytest.raises(dc.InputError, match=r"fit\.run: no heading has the label 'Run 3'"):
        signals(path, {"x": "m"}, run="Run 3")


def test_columns_name_a_runs_signals_outright(tmp_path):
    path = saved(tmp_path, "t1,a1,t2,a2\n0,9,0,1\n1,9,0.1,2\n")
    assert_allclose(signals(path, {"x": "m"}, columns={"x": "a2"}), [[0, 0.1], [1, 2]])
    with pytest.raises(dc.InputError, match=r"fit\.columns\.z: there is no such sensor"):
        signals(path, {"x": "m"}, columns={"z": "a2"})


def test_two_files_of_one_run_keep_their_own_clocks(tmp_path):
    first = saved(tmp_path, "t,x\n2024-03-01 10:00:00,1\n2024-03-01 10:00:01,2\n", "a.csv")
    dated = pd.DataFrame(
        {"y": [3, 4]}, pd.Timestamp("2024-03-01 10:00") + pd.to_timedelta([0.5, 1.5], "s")
    )
    assert_allclose(signals([first, dated], XY), MERGED)
    counted = {"file": saved(tmp_path, "y\n3\n4\n"), "sample_rate": 1, "time_offset": 0.5}
    assert_allclose(signals([first, counted], XY), MERGED)
    with pytest.raises(dc.InputError, match=r"'x' ends at 1 s, before 'y' begins.*time_offset"):
        signals([first, counted | {"time_offset": 60}], XY)
    with pytest.raises(dc.InputError, match=r"a\.csv and .*run\.csv: there is no column 'z'"):
        signals([first, counted], {"z": "m"})


def test_a_heading_that_two_files_share_must_be_given_to_one(tmp_path):
    first, second = (saved(tmp_path, f"t,x\n{rows}", rows[2]) for rows in ("0,1\n1,2", "0,3\n1,4"))
    with pytest.raises(dc.InputError, match="2 files have a column for 'x'"):
        signals([first, second], XY)
    parts = [{"file": first, "columns": {"x": "x"}}, {"file": second, "columns": {"y": "x"}}]
    assert_allclose(signals(parts, XY), [[0, 1], [1, 2], [3, 4]])


def test_each_file_of_a_run_has_its_own_notes_and_one_for_each_assumed_unit(tmp_path):
    first = saved(tmp_path, "t (s),x,y,v\n0,1,2,3\n1,4,5,6\n", "a.csv")
    second = saved(tmp_path, "t (s),x,y,z\n0,1,2,3\n1,4,5,6\n", "b.csv")
    mechanism = rig({"x": "m", "y": "m", "v": "m/s", "p": "rad/s", "q": "rad/s", "r": "rad/s"})
    parts = [
        {"file": first, "columns": {"x": "x", "y": "y"}},
        {"file": second, "columns": {"p": "x", "q": "y", "r": "z"}},
    ]
    assert dc.read_recording(parts, mechanism).notes == (
        "In a.csv, the columns 'x' and 'y' have no unit, and were taken to be in m.",
        "In a.csv, the column 'v' has no unit, and was taken to be in m/s.",
        "In b.csv, the columns 'x', 'y' and 'z' have no unit, and were taken to be in rad/s.",
    )
    assert dc.read_recording(first, rig(XY)).notes == (
        "The columns 'x' and 'y' have no unit, and were taken to be in m.",
    )


def test_a_config_names_runs_and_the_files_of_one_run(tmp_path):
    saved(tmp_path, "A: t,A: x,B: t,B: x\n0,1,0,5\n1,2,1,6\n", "a.csv")
    saved(tmp_path, "t,y\n0,3\n1000,4\n", "b.csv")
    second = '{ file = "b.csv", time_unit = "ms", time_offset = "500 ms" }'
    data = f'data = [{{ file = [{{ file = "a.csv", run = "A" }}, {second}] }}]'
    held_out = 'validation = { file = "a.csv", run = "B", columns = { y = "x" } }'
    path = saved(tmp_path, f"{MODEL}{data}\n{held_out}", "rig.toml")
    study = dc.load(path)
    (recording,), (other,) = study.recordings, study.validation
    assert_allclose([recording.times, *recording.signals.values()], MERGED)
    assert (other.name, other.signals["y"].tolist()) == ("a, B", [5, 6])
    assert Config(path).files() == [tmp_path / "a.csv", tmp_path / "b.csv"]
    entries = [source.entry(lambda file: file.name) for source in Config(path).sources("data")]
    assert entries == tomlkit.parse(data).unwrap()["data"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"file": []}, "expected a file's name"),
        ({"file": ["a.csv", {"run": 1}]}, "expected a file's name"),
        ({"file": ["a.csv", {"file": "b.csv", "start": 0}]}, "belongs to the whole run"),
        ({"file": "a.csv", "runs": 1}, "Did you mean 'run'"),
    ],
)
def test_a_bad_entry_is_refused(tmp_path, entry, words):
    with pytest.raises(dc.InputError, match=words):
        named_sources(entry, tmp_path)
