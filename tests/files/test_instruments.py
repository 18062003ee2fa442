"""The timing and the units that binary and structured formats carry."""

import datetime
import json
import sys

import h5py
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pytest
from files.rigs import RECORDINGS, rig, saved, signals
from files.writers import save_matlab_73
from numpy.testing import assert_allclose
from scipy.io import savemat

import diffclear as dc

NAN, X, XY = np.nan, {"x": "m"}, {"x": "m", "y": "m"}
MOTION = {"position": "m", "speed": "m/s"}
PLAIN = [[0, 0.1, 0.2], [0.5, -1.25, 2]]


def test_a_gap_in_labviews_first_channel_keeps_its_row():
    times, position, speed = signals(RECORDINGS / "first-channel-gap.lvm", MOTION)
    assert_allclose([times, speed], [np.arange(6) / 10, np.arange(6)])
    assert_allclose(position, [0, 0.1, NAN, 0.3, 0.4, 0.5])


@pytest.mark.parametrize(
    ("name", "times"),
    [("milliseconds", np.arange(6) * 0.002), ("paused", [0, 0.5, 1, 5, 5.5, 6])],
)
def test_labviews_unit_of_time_and_its_pauses_are_kept(name, times):
    assert_allclose(signals(RECORDINGS / f"{name}.lvm", MOTION)[0], times)
    assert_allclose(dc.read_table(RECORDINGS / f"{name}.lvm")["time"], times)


def segment(rows, time="10:00:00,10:00:00", **tags):
    tags = {"Date": "2024/03/01,2024/03/01", "Time": time, "X0": "0,0", "Delta_X": "1,1"} | tags
    header = "".join(f"{tag},{cells}\n" for tag, cells in tags.items())
    return f",\nChannels,2\n{header}***End_of_Header***\nX_Value,x,y,Comment\n{rows}"


SPECIAL = "***Start_Special***\nPacket_Notes\n7,7,7\n***End_Special***\n"


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        (segment(",1,4\n,,5\n,,\n,3,6\n"), [[0, 1, 2, 3], [1, NAN, NAN, 3], [4, 5, NAN, 6]]),
        (segment(f",1,3,a\\2Cb\n{SPECIAL},2,4\n"), [[0, 1], [1, 2], [3, 4]]),
        (
            segment(",1,3\n,2,4\n", time="10:00:00,10:00:01"),
            [[0, 1, 2], [1, 2, NAN], [NAN, 3, 4]],
        ),
        (
            segment("0,1,5\n1,2,\n2,3,6\n3,4,\n", Samples="2,1", Delta_X="1,2"),
            [[0, 1, 2, 3], [1, 2, 3, 4], [5, NAN, 6, NAN]],
        ),
        (
            segment("0,1,4\n1,2,5\n2,3,\n", Samples="3,2", Delta_X="1,2"),
            [[0, 1, 2], [1, 2, 3], [4, NAN, 5]],
        ),
        (
            segment(",1,1\n,2,2\n") + segment(",3,3\n,4,4\n", "10:00:02.1,10:00:02.1", X0="2,2"),
            [[0, 1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4]],
        ),
        (
            segment(",1,1\n", Y_Unit_Label="m,m")
            + segment(",2,2\n", "10:00:07,10:00:07", Y_Unit_Label="m,mm"),
            [[0, 7], [1, 2], [1, 0.002]],
        ),
    ],
    ids=["gaps", "special", "staggered", "packets", "two rates", "carrying on", "single samples"],
)
def test_a_labview_file_is_read_as_its_specification_says(tmp_path, segments, expected):
    header = "LabVIEW Measurement,\nSeparator,Comma\nDate,2024/02/01\n***End_of_Header***\n"
    assert_allclose(signals(saved(tmp_path, header + segments), XY, time_unit="s"), expected)


def test_tdms_channels_begin_at_their_start_times():
    times, position, speed = signals(RECORDINGS / "staggered.tdms", MOTION)
    assert_allclose(times, np.arange(8) / 10)
    assert np.isnan(speed).tolist() == np.isnan(position[::-1]).tolist() == [1, 1, *[0] * 6]
    assert dc.read_table(RECORDINGS / "staggered.tdms")["speed"].first_valid_index() == 2
    assert signals(RECORDINGS / "staggered.tdms", {"speed": "m/s"})[0][0] == 0


@pytest.mark.parametrize(
    ("about", "times"),
    [
        ({"wf_increment": 0.1, "wf_start_offset": 2.0}, [2, 2.1, 2.2]),
        ({"wf_increment": 100.0, "wf_xunit_string": "ms"}, [0, 0.1, 0.2]),
        ({"wf_increment": 1.0}, [5, 6, 8]),
        ({}, [5, 6, 8]),
    ],
)
def test_a_tdms_channel_called_time_serves_only_those_without_timing(tmp_path, about, times):
    channels = [("other", "Time", [0, 9, 99], {}), ("rig", "Time", [5, 6, 8], {})]
    with nptdms.TdmsWriter(path := tmp_path / "run.tdms") as writer:
        for group, name, values, properties in (*channels, ("rig", "x", [1, 2, 3], about)):
            writer.write_segment(
                [nptdms.ChannelObject(group, name, np.array(values, float), properties)]
            )
    assert_allclose(signals(path, X), [times, [1, 2, 3]])


def test_excels_dates_keep_their_fractions_of_a_millisecond():
    times, _ = signals(RECORDINGS / "fast-dates.xlsx", {"speed": "m/s"})
    assert_allclose(times, 0.0004 * np.arange(12))


@pytest.mark.parametrize(
    "stamp",
    [
        lambda since: datetime.datetime(2024, 3, 1, 23, 59, 59, 999_000) + since,
        lambda since: (datetime.datetime(2024, 3, 1, 10) + since).time(),
        lambda since: since,
    ],
    ids=["across midnight", "times of day", "durations"],
)
def test_any_kind_of_excel_time_is_good_to_two_microseconds(tmp_path, stamp):
    book = openpyxl.Workbook()
    for row in (["t", "x"], *([stamp(datetime.timedelta(0, 0, 125 * i)), i] for i in range(20))):
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    assert_allclose(signals(tmp_path / "run.xlsx", X)[0], 125e-6 * np.arange(20), atol=2.1e-6)


def test_text_in_a_workbook_is_not_taken_for_decimals_without_proof(tmp_path):
    pd.DataFrame({"t": [0, 0.5], "x": [980, "1.010"]}).to_excel(tmp_path / "run.xlsx", index=False)
    with pytest.raises(dc.InputError, match="thousands separator"):
        signals(tmp_path / "run.xlsx", X)
    assert_allclose(signals(tmp_path / "run.xlsx", X, decimal=",")[1], [980, 1010])


def test_text_among_a_workbooks_numbers_may_prove_its_own_mark(tmp_path):
    cells = [0.5, "\N{MINUS SIGN}1.25", 2]
    pd.DataFrame({"t": PLAIN[0], "x": cells}).to_excel(tmp_path / "run.xlsx", index=False)
    assert_allclose(signals(tmp_path / "run.xlsx", X), PLAIN)


def test_a_picoscope_file_is_timed_by_its_start_and_interval(tmp_path):
    variables = {"Tstart": -0.1, "Tinterval": 0.1, "Length": 3, "A": np.float32([[1], [2], [3]])}
    savemat(tmp_path / "run.dat", variables, appendmat=False, format="4")
    found = signals(tmp_path / "run.dat", {"A": "m"}, {"calibration": "2 mm/V"})
    assert_allclose(found, [[-0.1, 0, 0.1], [0.002, 0.004, 0.006]])


@pytest.mark.parametrize("version", [5, 7.3])
@pytest.mark.parametrize(
    ("shape", "column", "options"),
    [
        ("cells", "log.2", {"time_column": "log.1"}),
        ("runs", "log.2.x", {}),
        ("runs", "x", {"run": "log.2"}),
        ("records", "x", {}),
    ],
)
def test_matlabs_cells_and_struct_arrays_are_read(tmp_path, version, shape, column, options):
    times, values = np.array(PLAIN)
    if shape == "cells":
        log = np.array([times, values, "remark"], object)
    else:
        rows = (
            [(times + 5, 0 * values), (times, values)]
            if shape == "runs"
            else zip(times, values, strict=True)
        )
        log = np.array(list(rows), [("t", object), ("x", object)])
    (savemat if version == 5 else save_matlab_73)(tmp_path / "run.mat", {"log": log})
    assert_allclose(signals(tmp_path / "run.mat", {column: "m"}, **options), PLAIN)


def test_a_square_matrix_has_the_same_columns_in_matlab_73(tmp_path):
    with h5py.File(tmp_path / "run.mat", "w") as file:
        file["Y"] = np.array([[0.0, 5], [1, 6]]).T
    assert dc.read_table(tmp_path / "run.mat")["Y.2"].tolist() == [5, 6]


def test_a_loggers_json_is_read_past_its_settings():
    times, position = signals(RECORDINGS / "logger.json", {"position": "m"})
    assert_allclose([times, position], [0.005 * np.arange(6), 0.01 * np.arange(6) ** 2])
    assert (
        len(signals(RECORDINGS / "logger.json", {"position": "m"}, where={"enabled": True})[0]) == 3
    )


def lines(record, *before):
    return "".join(json.dumps(line) + "\n" for line in (*before, *map(record, *PLAIN)))


FRAME = pd.DataFrame(dict(zip("tx", PLAIN, strict=True)))


@pytest.mark.parametrize(
    "text",
    [
        *(
            FRAME.to_json(orient=orient)
            for orient in ("records", "columns", "index", "split", "table")
        ),
        json.dumps([["t", "x"], *FRAME.values.tolist()], indent=2),
        json.dumps({"units": {"x": "mm"}, "log": {"t": PLAIN[0], "x": [500, -1250, 2000]}}),
        json.dumps({"t": PLAIN[0], "x": {"unit": "mm", "values": [500, -1250, 2000]}}),
        lines(lambda t, x: {"t": f"2024-03-01T10:00:0{t:.1f}Z", "x": str(x)}),
        lines(lambda t, x: {"time_ms": 1e3 * t, "cart": {"x": x, "v": [1, 2]}}, {"rig": 7}),
        lines(lambda t, x: {"t": t, "x": {"value": 1e3 * x, "unit": "mm"}}),
        lines(lambda t, x: {"t": t, "x": 1e3 * x}, {"units": {"x": "mm"}}),
        lines(lambda t, x: {"t": t, "x": x, "q": [1, 2, 3, 4, 5, 6]}),
        lines(lambda t, x: {"t": t, "x": x}) + '{"t": 0.3, "x": 1',
    ],
    ids=lambda text: text[:30],
)
def test_json_is_read_in_any_usual_layout(tmp_path, text):
    assert_allclose(signals(saved(tmp_path, text), X), PLAIN)


def test_bad_json_is_refused_at_its_line(tmp_path):
    with pytest.raises(dc.InputError, match="line 2: is not valid JSON"):
        signals(saved(tmp_path, '{"t": 0}\n{"t": 1,,}\n{"t": 2}\n'), X)


def test_parquet_names_the_extra_that_it_needs(tmp_path, monkeypatch):
    FRAME.to_parquet(tmp_path / "run.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(dc.InputError, match=r"pip install 'diffclear\[parquet\]'"):
        dc.read_recording(tmp_path / "run.parquet", rig(X))
