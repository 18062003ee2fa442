"""What a file states, what the user states, and what is only suggested."""

import datetime
import json

import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pytest
from files.rigs import saved
from numpy.testing import assert_allclose
from scipy.io import savemat

import diffclear as dc

COUNT = np.arange(20)
ANGLES = COUNT / 100
UNIX = 1_700_000_000


def wheel(column="angle", **sensor):
    return dc.Mechanism(
        bodies={"wheel": dc.Body(mass=1.0, inertia=0.1)},
        joints={"axle": dc.Revolute(child="wheel")},
        sensors={"s": dc.Encoder(joint="axle", column=column, **sensor)},
    )


def read(source, mechanism=None, **options):
    recording = dc.read_recording(source, mechanism or wheel(), **options)
    return recording.times, next(iter((recording.inputs or recording.signals).values()))


def table(folder, header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    return saved(folder, "\n".join([header, *rows, ""]))


@pytest.mark.parametrize("heading", ["ts", "times", "timestamps", "stamps", "time", "time (ms)"])
def test_a_stated_unit_of_time_is_used(tmp_path, heading):
    path = table(tmp_path, f"{heading},angle", COUNT, ANGLES)
    assert_allclose(read(path, time_unit="ms"), [COUNT / 1000, ANGLES])


@pytest.mark.parametrize(
    ("header", "times", "sensor", "options", "words"),
    [
        ("time (s),angle", COUNT, {}, {"time_unit": "ms"}, "'s' by its heading, but .* 'ms'"),
        ("time_us,angle", COUNT, {}, {"time_unit": "ms"}, "'us' by its heading"),
        ("t,angle (rad)", COUNT, {"unit": "deg"}, {}, "'rad' by the file, but .* 'deg'"),
        ("t (s),angle", COUNT / 1000, {}, {"sample_rate": 500}, "at 1000 Hz.*time_column = false"),
        ("time,angle", 10 * COUNT, {}, {}, r"10 s between samples.*fit\.time_unit"),
        ("timestamp,angle", 112_000_000 + 4000 * COUNT, {}, {}, "4000 s between samples"),
        ("ts,angle", 10**3 * UNIX + COUNT, {}, {}, 'time_unit, which is "ms"'),
        ("ts,angle", 10**9 * UNIX + COUNT, {}, {}, 'time_unit, which is "ns"'),
        ("t,angle_rpm", COUNT, {}, {}, "ends in 'rpm', which is not a unit like 'rad'"),
    ],
)
def test_a_conflict_or_a_doubt_is_refused(tmp_path, header, times, sensor, options, words):
    with pytest.raises(dc.InputError, match=words):
        read(table(tmp_path, header, times, ANGLES), wheel(**sensor), **options)


def test_a_files_times_can_be_ignored(tmp_path):
    path = table(tmp_path, "t (s),angle", COUNT / 30, ANGLES)
    assert_allclose(read(path, sample_rate=240, time_column=False)[0], COUNT / 240)


@pytest.mark.parametrize(
    ("heading", "unit", "factor"),
    [
        *(
            (name, None, np.pi / 180)
            for name in ("angle_deg", "angle_DEG", "angleDeg", "Angle_Deg")
        ),
        ("angle_mrad", None, 1e-3),
        ("angle_mdeg", None, np.pi / 180e3),
        ("angle_deg", "rad", 1),
        ("q[1]", "deg", np.pi / 180),
        ("arm/J1", None, 1),
        ("leg/L", "rad", 1),
    ],
)
def test_a_name_may_suggest_a_unit_or_only_look_like_one(tmp_path, heading, unit, factor):
    path = table(tmp_path, f"time,q[0],{heading}", COUNT, -ANGLES, ANGLES)
    assert_allclose(read(path, wheel(heading, unit=unit))[1], factor * ANGLES)


@pytest.mark.parametrize(("start", "first"), [(UNIX, 0), (5, 5)])
def test_rostopics_nanoseconds_are_exact_and_the_headers_clock_is_used(tmp_path, start, first):
    stamps = 10**9 * start + 10**7 * COUNT
    header = "%time,field.header.seq,field.header.stamp,field.name0,field.position0"
    path = table(tmp_path, header, stamps + 10**6 * (COUNT % 3), COUNT, stamps, ["j"] * 20, ANGLES)
    for column in ("field.position0", "j.position"):
        assert_allclose(read(path, wheel(column)), [first + COUNT / 100, ANGLES], rtol=1e-14)


def test_a_stamp_in_two_fields_is_one_time(tmp_path):
    whole, nanoseconds = np.divmod(10**7 * np.r_[50:150, 190:350], 10**9)
    times = whole + nanoseconds / 1e9 - 0.5
    stamps = ({"sec": UNIX + s, "nanosec": n} for s, n in np.c_[whole, nanoseconds].tolist())
    lines = (json.dumps({"header": {"stamp": stamp}, "angle": 0}) for stamp in stamps)
    log = saved(tmp_path, "\n".join(lines), "run.jsonl")
    text = table(tmp_path, "sec,nanosec,angle", UNIX + whole, nanoseconds, 0 * times)
    for found in (read(log), read(log, time_column="sec"), read(text)):
        assert_allclose(found[0], times, atol=1e-12)


def test_a_joint_is_followed_by_its_name_when_its_place_changes(tmp_path):
    states = [{"t": i / 100, "name": ["a", "b"], "position": [i / 100, 1.0]} for i in range(20)]
    for state in states[10:]:
        state["name"].reverse()
        state["position"].reverse()
    path = saved(tmp_path, "\n".join(map(json.dumps, states)))
    assert_allclose(read(path, wheel("a.position"))[1], ANGLES)
    with pytest.raises(dc.InputError, match=r"row 11.*holds the joint 'b' here.*a\.position"):
        read(path, wheel("position.1"))


def test_durations_keep_their_zero(tmp_path):
    frame = pd.DataFrame({"angle": ANGLES}, pd.to_timedelta(2 + ANGLES, "s").rename("time"))
    frame.to_parquet(tmp_path / "run.parquet")
    frame.to_csv(tmp_path / "run.csv")
    book = openpyxl.Workbook()
    for row in (["time", "angle"], *([datetime.timedelta(seconds=2 + x), x] for x in ANGLES)):
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    for suffix in ("parquet", "csv", "xlsx"):
        assert_allclose(read(tmp_path / f"run.{suffix}"), [2 + ANGLES, ANGLES])


def test_parquet_keeps_every_level_of_its_index_and_its_lists(tmp_path):
    index = pd.MultiIndex.from_arrays([[1] * 20, ANGLES], names=["run", "time"])
    frame = pd.DataFrame({"count": 3.0 * COUNT, "state": [*np.c_[-ANGLES, ANGLES]]}, index)
    frame.to_parquet(tmp_path / "run.parquet")
    assert_allclose(read(tmp_path / "run.parquet", wheel("state.2")), [ANGLES, ANGLES])


def test_a_structs_unit_is_that_of_its_data(tmp_path):
    savemat(tmp_path / "run.mat", {"time": ANGLES, "angle": {"Data": 5.0 * COUNT, "Unit": "deg"}})
    for column in ("angle", "angle.Data"):
        assert_allclose(read(tmp_path / "run.mat", wheel(column))[1], np.radians(5 * COUNT))


def test_an_error_in_a_workbook_is_no_gap(tmp_path):
    book = openpyxl.Workbook()
    for row in (["t", "angle"], [0, 0], [0.1, "#DIV/0!"], [0.2, 1]):
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    with pytest.raises(dc.InputError, match="line 3, column 'angle': '#DIV/0!'"):
        read(tmp_path / "run.xlsx")


def tdms(folder, *segments):
    with nptdms.TdmsWriter(path := folder / "run.tdms") as writer:
        for channels in segments:
            writer.write_segment([nptdms.ChannelObject("rig", *channel) for channel in channels])
    return path


def lvm(folder, step, **channels):
    tags = {"X_Dimension": "Time", "X0": "0", "Delta_X": step}
    header = "".join(tag + f"\t{text}" * len(channels) + "\n" for tag, text in tags.items())
    rows = pd.DataFrame({"X_Value": "", **channels}).to_csv(sep="\t", index=False)
    return saved(folder, f"LabVIEW Measurement\t\n***End_of_Header***\n{header}{rows}")


@pytest.mark.parametrize("name", ["Time", "Time (s)", "Time_s", "Zeit", "Elapsed Time"])
def test_a_channel_of_times_beats_labviews_step_of_one(tmp_path, name):
    channels = {name: COUNT / 1000, "angle": ANGLES}
    binary = tdms(tmp_path, [(*channel, {"wf_increment": 1.0}) for channel in channels.items()])
    for path in (binary, lvm(tmp_path, "1.000000", **channels)):
        assert_allclose(read(path), [COUNT / 1000, ANGLES])


def test_labviews_step_of_one_is_not_taken_for_a_second(tmp_path):
    path = tdms(tmp_path, [("angle", ANGLES, {"wf_increment": 1.0})])
    with pytest.raises(dc.InputError, match=r"step of 1.*fit\.sample_rate"):
        read(path)
    assert_allclose(read(path, sample_rate=50)[0], COUNT / 50)


def test_a_step_that_labview_rounded_is_noted_and_can_be_given(tmp_path):
    path = lvm(tmp_path, "0.000195", angle=ANGLES)
    assert "may be rounded" in dc.read_recording(path, wheel()).notes[0]
    assert_allclose(read(path, sample_rate=5120)[0], COUNT / 5120)


@pytest.mark.parametrize(("later", "step"), [(5, 1e-3), (0.02, 1e-2)])
def test_each_tdms_segment_has_its_own_stamp_and_step(tmp_path, later, step):
    def segment(seconds, step):
        stamp = np.datetime64("2024-01-01T10:00") + np.timedelta64(round(1e6 * seconds), "us")
        return [("angle", ANGLES, {"wf_increment": step, "wf_start_time": stamp})]

    times, _ = read(tdms(tmp_path, segment(0, 1e-3), segment(later, step)))
    assert_allclose(times, np.r_[COUNT / 1000, later + step * COUNT], atol=2e-6)


def test_tdms_counts_are_scaled_or_refused(tmp_path):
    def scaled(kind):
        scale = {"Scale_Type": kind, "Linear_Slope": 0.01, "Linear_Y_Intercept": 0.0}
        about = {f"NI_Scale[0]_{name}": value for name, value in scale.items()}
        about |= {"NI_Scaling_Status": "unscaled", "NI_Number_Of_Scales": 1, "wf_increment": 0.1}
        return tdms(tmp_path, [("angle", COUNT.astype("int16"), about)])

    assert_allclose(read(scaled("Linear"))[1], ANGLES)
    with pytest.raises(dc.InputError, match="kind of scale that cannot be read"):
        read(scaled("Reciprocal"))


def test_rigols_newer_layout_has_its_timing_in_the_header(tmp_path):
    path = table(tmp_path, "CH1(V),t0 = -0.01s, tInc = 1e-03s,", ANGLES, [","] * 20)
    found = read(path, wheel("CH1", calibration="1 rad/V"))
    assert_allclose(found, [COUNT / 1000 - 0.01, ANGLES], atol=1e-15)


SERVO = dc.Mechanism(
    bodies={"wheel": dc.Body(mass=1.0, inertia=0.1)},
    joints={"axle": dc.Revolute(child="wheel")},
    forces={"servo": dc.PID(joint="axle", kp=1.0, reference=dc.Measured(column="goal"))},
    sensors={"angle": dc.Encoder(joint="axle")},
)


@pytest.mark.parametrize(
    "levels", [(0, 200), (0, 350), (0, 360), (-120, 120, 20), (0, 200, 0, 200)]
)
def test_a_step_of_a_reference_is_not_unwrapped(tmp_path, levels):
    goal = np.repeat(levels, 10)
    path = table(tmp_path, "t (ms),goal (deg),angle", np.arange(len(goal)), goal, 0 * goal)
    assert_allclose(read(path, SERVO)[1], np.radians(goal))
    assert np.abs(np.diff(read(path, SERVO, unwrap={"goal": True})[1])).max() < np.pi


def test_a_gap_that_may_hide_a_turn_is_refused(tmp_path):
    times = np.r_[0:40, 55:100]
    path = table(tmp_path, "t (ms),angle (deg)", times, 20 * times % 360)
    with pytest.raises(dc.InputError, match=r"move at 0\.039 s may be either way.*fit\.unwrap"):
        read(path)
    assert_allclose(read(path, unwrap=False)[1], np.radians(20 * times % 360))
